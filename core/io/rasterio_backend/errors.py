"""Give the errors of rasterio the type that those of pyogrio, pyproj and osgeo have."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from xml.etree.ElementTree import ParseError  # nosec B405

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import CRSError, RasterioError


@contextmanager
def raise_gdal_errors(config_options: Mapping[str, str]) -> Iterator[None]:
    """On this thread, apply `config_options` and raise GDAL's errors as `RuntimeError`."""
    try:
        with rasterio.Env(**config_options):
            yield
    except (RasterioError, CRSError, CPLE_BaseError, ParseError) as error:
        # rasterio's read and write errors have a generic text; GDAL's message is in `__cause__`.
        raise RuntimeError(str(error.__cause__ or error)) from error
