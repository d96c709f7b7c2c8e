"""The workflow behind the public function `find_patches`."""
