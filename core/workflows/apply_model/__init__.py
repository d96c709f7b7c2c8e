"""The workflow behind the public function `apply_model`."""
