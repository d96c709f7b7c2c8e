"""A two-band image with plots, and a fixture that writes variants of the image."""

import numpy as np
import pytest
from scipy import ndimage

from tools.files import TRANSFORM, write_raster

WEST, NORTH = TRANSFORM[0], TRANSFORM[3]
RNG = np.random.default_rng(0)
IMAGE = 3000 + 4000 * ndimage.gaussian_filter(RNG.normal(size=(2, 90, 90)), (0, 2, 2))
PLOTS = RNG.integers(5, 85, (40, 2))


@pytest.fixture
def write_image(tmp_path):
    """A function `(name, cells, cell_size, west)` that writes a GeoTIFF and returns its path."""

    def write_named_image(name, cells, cell_size=30, west=WEST):
        return write_raster(
            tmp_path / f"{name}.tif", cells, (west, cell_size, 0, NORTH, 0, -cell_size)
        )

    return write_named_image
