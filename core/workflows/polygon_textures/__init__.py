"""The workflow behind the public function `polygon_textures`."""
