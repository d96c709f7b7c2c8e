"""Report the version of GDAL. Unlike the other modules here, this one imports without GDAL."""


def get_gdal_version() -> str | None:
    """Return a version such as "3.10.2", or None if GDAL's Python bindings cannot be imported."""
    try:
        from osgeo import gdal
    except ImportError:
        return None
    return gdal.__version__
