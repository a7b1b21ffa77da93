"""Detectors: a tile in, outlines and scores out."""
