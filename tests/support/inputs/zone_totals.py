"""A small scene of 1 ha cells with a known biomass, for the tests of totals by zone."""

import numpy as np
from scipy import ndimage

from landgrain.core import ArraySource, Grid, upscale_plots

SIDE = 60
GRID = Grid(SIDE, SIDE, (0, 100, 0, 100 * SIDE, 0, -100))


def make_field(rng, sigma):
    """Return a Gaussian random field with mean 0 and standard deviation 1."""
    field = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), sigma)
    return (field - field.mean()) / field.std()


def make_scene(rng):
    """Return a random predictor band and a correlated biomass raster in t/ha."""
    band = make_field(rng, 6)
    return band, 150 + 40 * band + 12 * make_field(rng, 2)


def make_source(band):
    """Wrap the 2D array `band` as a single-band raster source on `GRID`."""
    return ArraySource(band[None], GRID)


def fit_model(band, fields, rng, **options):
    """Fit a model on 40 random valid cells. `fields` maps each field name to its true raster."""
    cells = rng.choice(np.argwhere(~np.isnan(band)), 40, replace=False)
    values = {name: raster[tuple(cells.T)] for name, raster in fields.items()}
    result = upscale_plots(make_source(band), cells, values, method="kriging", threads=1, **options)
    return result.details.model
