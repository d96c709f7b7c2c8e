"""Supervised classification of land cover or other classes from training samples."""
