"""The workflow behind the public function `spatial_folds`."""
