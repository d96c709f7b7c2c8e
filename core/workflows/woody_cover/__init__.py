"""Map woody cover over a coarse raster, trained on fine reference rasters or on plots."""
