"""Select the back end that reads and writes files.

`osgeo_backend` calls GDAL's own Python bindings, which QGIS ships but pip cannot install.
`rasterio_backend` calls rasterio, pyogrio and pyproj, whose wheels bundle their own GDAL and PROJ.
Where the package `osgeo` exists it is always selected, so QGIS never loads a second GDAL.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

BACKEND_NAME = "osgeo" if find_spec("osgeo") else "rasterio"


def import_backend_module(module_name: str) -> ModuleType:
    """Return a module of the selected back end. Both back ends define the same names in it."""
    return import_module(f".{BACKEND_NAME}_backend.{module_name}", __package__)
