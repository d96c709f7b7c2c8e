"""The workflow behind the public function `time_series`: gap filling and phenology metrics."""
