"""Map how well field plots represent a raster, and propose locations for new plots."""
