"""One solver for shifts, and its uses: RGB rasters, flight blocks, drawings and earlier surveys."""
