"""The workflow behind the public function `glcm_textures`."""
