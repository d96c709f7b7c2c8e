"""K-means clustering of every valid cell of a raster stack."""
