"""Training data: plots with the raster values under them, their folds, and their fields."""
