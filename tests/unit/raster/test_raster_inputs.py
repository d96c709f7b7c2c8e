"""Raster files in any format or nodata convention give the same result as the plain array."""

import numpy as np

from landgrain.core import open_raster
from tools.files import read_raster


def test_black_collar_of_a_real_orthophoto_is_nodata(data):
    source = open_raster(data / "kootenay/ortho_rgb.tif")
    black = ~read_raster(data / "kootenay/ortho_rgb.tif").any(axis=0)
    collar = black.cumprod(axis=1) | black[:, ::-1].cumprod(axis=1)[:, ::-1]
    np.testing.assert_array_equal(np.isnan(source.read(source.grid.window)[0]), collar)
