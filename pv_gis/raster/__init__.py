"""Opening rasters and reading them as metric tiles and module crops. Only this package knows formats, CRSs and units."""
