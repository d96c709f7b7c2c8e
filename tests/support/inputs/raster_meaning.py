"""Inputs and helpers for the tests of band units, palettes, longitudes and names."""

import numpy as np
import pytest

from landgrain.core.feedback import Feedback
from tests.support.inputs.nodata_detection import make_smooth_field
from tests.support.stacks import open_stack
from tools.files import TRANSFORM, write_raster

X, Y = TRANSFORM[0], TRANSFORM[3]
FINE_TRANSFORM = (X, 3, 0, Y, 0, -3)
HEIGHTS = make_smooth_field(-15, 25, "f4")[0].clip(0)


def read_stack(*layers):
    """Stack `layers`, and return all their cells as a (band, row, column) array."""
    source = open_stack([(layer, "") for layer in layers], Feedback())
    return source.read(source.grid.window)


@pytest.fixture
def global_rasters(tmp_path):
    """The same global raster with longitudes from -180, and with longitudes from 0."""
    cells = make_smooth_field(0, 30, "f4", shape=(90, 180))
    return [
        write_raster(tmp_path / f"{index}.tif", shifted_cells, (west, 2, 0, 90, 0, -2), "EPSG:4326")
        for index, (west, shifted_cells) in enumerate(
            [(-180, cells), (0, np.roll(cells, 90, axis=2))]
        )
    ]
