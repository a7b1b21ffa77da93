"""Fault classes from the RGB raster and from photos."""
