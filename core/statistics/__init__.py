"""Multivariate statistics of raster bands: moments, samples, distances and normalization."""
