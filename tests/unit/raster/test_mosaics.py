"""An output path that ends in `.vrt` is written as a mosaic of GeoTIFF parts."""

import numpy as np
import pytest

from landgrain.core import InputError, glcm_textures
from landgrain.core.raster.engine import Engine
from tests.support.inputs.mosaics import CELLS, small_parts, vrt_path  # noqa: F401
from tools.files import read_raster
from tools.harness import LocalDask


def test_a_map_without_a_georeference_is_saved_as_a_mosaic(vrt_path):
    textures = glcm_textures(CELLS)
    textures.save(vrt_path)
    np.testing.assert_array_equal(read_raster(vrt_path), textures)


def test_directory_that_workers_cannot_access_raises_an_error(tmp_path):
    with LocalDask() as dask:
        dask.add_workers(1)
        with Engine(scheduler=dask.address) as engine, pytest.raises(InputError, match="same path"):
            engine.require_shared_directory(tmp_path / "elsewhere" / "temporary")
