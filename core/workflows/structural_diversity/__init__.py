"""The workflow behind the public function `structural_diversity`."""
