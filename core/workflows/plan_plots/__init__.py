"""Draw a spatially balanced probability sample of field plots."""
