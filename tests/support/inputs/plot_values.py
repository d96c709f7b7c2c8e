"""A synthetic landscape with a known field, for the tests of what plot values mean."""

import numpy as np

from tests.support.inputs.upscaling import draw_random_cells, make_smooth_image

SIDE = 60
IMAGE = make_smooth_image(11, 3, SIDE)
IMAGE = (IMAGE - IMAGE.mean(axis=(1, 2), keepdims=True)) / IMAGE.std(axis=(1, 2), keepdims=True)
BIOMASS = np.maximum(120 + 30 * IMAGE[0] + np.random.default_rng(5).normal(0, 9, (SIDE, SIDE)), 1)
PLOTS = draw_random_cells(2, 60, SIDE)
FAST_OPTIONS = {"method": "kriging", "threads": 1}


def read_plots(raster, plots=PLOTS):
    """Return the values of the 2D `raster` at the (row, column) pairs `plots`."""
    return raster[plots[:, 0], plots[:, 1]]


def compute_r2(truth, estimate):
    return 1 - np.mean((np.asarray(estimate) - truth) ** 2) / truth.var()
