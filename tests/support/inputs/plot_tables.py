"""Twelve plots as cells, UTM coordinates and degrees, with fixtures that write them."""

import numpy as np
import pandas
import pyproj
import pytest

from landgrain.core import open_raster
from tools.files import UTM, write_raster

RANDOM = np.random.default_rng(0)
CELLS = np.column_stack(np.divmod(RANDOM.choice(1600, 12, replace=False), 40))
X, Y = 300_015 + 30 * CELLS[:, 1], 7_299_985 - 30 * CELLS[:, 0]
LON, LAT = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(X, Y)
COVER = RANDOM.uniform(5, 95, 12).round(1)


@pytest.fixture
def image(tmp_path):
    """The path of a random raster with 2 bands of 40 x 40 cells."""
    return write_raster(tmp_path / "image.tif", np.random.default_rng(1).random((2, 40, 40)))


@pytest.fixture
def grid(image):
    """The `Grid` of the `image` raster."""
    return open_raster(image).grid


@pytest.fixture
def csv(tmp_path):
    """A function that writes its keyword arguments as CSV columns, and returns the path."""

    def write_csv(separator=",", **columns):
        pandas.DataFrame(columns).to_csv(tmp_path / "plots.csv", sep=separator, index=False)
        return tmp_path / "plots.csv"

    return write_csv
