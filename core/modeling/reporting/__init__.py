"""Report sections that all supervised models share."""
