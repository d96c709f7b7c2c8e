"""Connected-component labelling of rasters of any size."""
