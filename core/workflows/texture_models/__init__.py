"""Forest attributes from image texture, by an exhaustive search of linear models."""
