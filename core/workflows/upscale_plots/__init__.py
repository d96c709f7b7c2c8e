"""Interpolate the measurements of field plots to maps, with prediction intervals."""
