"""Apply a saved model to another raster: align and validate the input, then predict."""
