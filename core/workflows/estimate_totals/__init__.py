"""Means and totals of zones, from a saved model."""
