"""Transformers that derive an estimator's features from raster bands, and that a model saves."""
