"""The QGIS plugin class and its Processing provider."""
