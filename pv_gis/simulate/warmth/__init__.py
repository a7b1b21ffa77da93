"""Whole plants as numbers, without rendering, from which the warmth net learns."""
