"""Check the versions of Python and GDAL. This module must load on any Python 3 that QGIS ships."""

import sys

from .text import tr

MIN_PYTHON_VERSION = (3, 10)
MIN_GDAL_VERSION = (3, 8)


def is_python_too_old() -> bool:
    return tuple(sys.version_info[:2]) < MIN_PYTHON_VERSION


def check_platform_versions() -> str:
    """Return an error message if Python or GDAL is too old or GDAL is missing, and otherwise ""."""
    message = tr(
        "Landgrain needs Python {}.{} and GDAL {}.{}, or later, but this QGIS has {}. Install a "
        "QGIS that comes with newer ones."
    )
    min_versions = (*MIN_PYTHON_VERSION, *MIN_GDAL_VERSION)
    if is_python_too_old():
        return message.format(*min_versions, "Python {}.{}".format(*sys.version_info[:2]))

    # The core package can be imported only after the check of the Python version.
    from ...core.io.gdal_version import get_gdal_version

    gdal_version = get_gdal_version()
    if gdal_version is None:
        return tr("Landgrain needs GDAL's Python bindings, which this QGIS lacks. Install them.")
    if tuple(map(int, gdal_version.split(".")[:2])) < MIN_GDAL_VERSION:
        return message.format(*min_versions, f"GDAL {gdal_version}")
    return ""
