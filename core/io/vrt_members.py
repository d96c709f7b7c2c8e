"""List the files that a GDAL virtual dataset (VRT) refers to. Only QGIS uses this module."""

from osgeo import gdal


def list_vrt_members(path: str) -> list[str]:
    """Return the source files of a raster or vector VRT, or [] if `path` is not a readable VRT."""
    if not path.lower().endswith(".vrt"):
        return []
    with gdal.ExceptionMgr(useExceptions=False):
        dataset = gdal.OpenEx(path)
        return dataset.GetFileList()[1:] if dataset else []
