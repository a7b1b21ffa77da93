"""Modules as arrays, the frame of metres, overlaps and lattices."""
