"""Input loading, and the decorator that makes a workflow a public function."""
