"""A fixture that makes GDAL raise exceptions in the tests of raster inputs."""

import pytest
from osgeo import gdal


@pytest.fixture(autouse=True)
def gdal_exceptions():
    """Make GDAL raise Python exceptions during the test."""
    with gdal.ExceptionMgr():
        yield
