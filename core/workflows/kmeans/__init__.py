"""The workflow behind the public function `kmeans`."""
