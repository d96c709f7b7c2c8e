"""An image, an L-shaped study area, and plots inside and outside that area."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from tools.files import make_box_wkt, write_raster, write_vector

RNG = np.random.default_rng(0)
IMAGE = gaussian_filter(RNG.random((3, 70, 90)), (0, 1.5, 1.5)).astype("f4")
AREA = np.zeros((70, 90), bool)
AREA[10:50, 20:45] = AREA[30:50, 45:80] = True
BOUNDS = np.s_[..., 10:50, 20:80]
SHAPES = [make_box_wkt(10, 20, 50, 45), make_box_wkt(30, 40, 50, 80)]
CLIPPED = np.where(AREA, IMAGE, np.nan)[BOUNDS]
PLOTS = RNG.permutation(np.argwhere(np.ones_like(AREA)))[:120]
INSIDE = AREA[tuple(PLOTS.T)]
VALUES = IMAGE[0][tuple(PLOTS.T)] * 100


@pytest.fixture
def files(tmp_path):
    """The INPUT and AREA parameters: the paths of `IMAGE` and of the L-shaped study area."""
    return {
        "INPUT": write_raster(tmp_path / "image.tif", IMAGE),
        "AREA": write_vector(tmp_path / "area.gpkg", SHAPES),
    }
