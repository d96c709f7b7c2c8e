"""Make GDAL raise its errors.

GDAL's settings are shared with all of QGIS, so they are changed only within a context manager.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from osgeo import gdal, ogr, osr


@contextmanager
def raise_gdal_errors(config_options: Mapping[str, str]) -> Iterator[None]:
    """On this thread, apply `config_options` and raise GDAL's errors as `RuntimeError`."""
    with (
        gdal.ExceptionMgr(),
        ogr.ExceptionMgr(),
        osr.ExceptionMgr(),
        gdal.quiet_errors(),
        gdal.config_options(config_options),
    ):
        yield


def close_output_dataset(dataset: gdal.Dataset) -> None:
    """Close a dataset that was opened for writing, and survive a failure of its final flush."""
    try:
        dataset.Close()
    finally:
        # If Close() fails, as on a full disk, GDAL 3.10 frees the dataset a second time on garbage
        # collection and crashes. Giving up ownership of the pointer prevents that.
        if dataset.this is not None:
            dataset.thisown = False
