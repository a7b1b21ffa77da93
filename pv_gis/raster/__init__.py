"""Rasters as metric tiles and module crops. Only this package knows formats, CRSs and units."""
