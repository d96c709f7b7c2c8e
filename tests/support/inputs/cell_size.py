"""Rasters and helpers shared by the unit and QGIS tests of CELL_SIZE."""

import numpy as np

from landgrain import core
from landgrain.core.api.inputs import load_inputs
from landgrain.core.feedback import Feedback
from landgrain.core.modeling.inference.settings import ApplySettings
from landgrain.core.raster.engine import Engine
from tools.files import TRANSFORM

X, Y = TRANSFORM[0], TRANSFORM[3]
RNG = np.random.default_rng(0)
LANDSAT = RNG.random((2, 12, 16)).astype("f4")


def make_transform(size, x=X, y=Y):
    """Return a north-up geotransform with cell size `size` and top left corner (`x`, `y`)."""
    return x, size, 0, y, 0, -size


def load_stack(image, tile_side=None, **options):
    """Load the layers `image` as a workflow does with `options`, and return them as a `Map`."""
    source = load_inputs(ApplySettings(image=image, model="", **options), Feedback()).image
    with Engine(tile_side=tile_side) as engine:
        return core.Map.from_sources(engine, source)
