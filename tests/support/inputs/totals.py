"""An image, a true raster and random plots, for the tests of `estimate_totals`."""

import numpy as np
from scipy import ndimage


def make_random_field(rng, scale, shape=(60, 80)):
    """Return noise smoothed with a Gaussian sigma of `scale`, with standard deviation 1."""
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), scale, mode="wrap")
    return smooth / smooth.std()


RNG = np.random.default_rng(0)
IMAGE = np.array([make_random_field(RNG, 2), make_random_field(RNG, 3)])
TRUTH = 200 + 20 * IMAGE[0] + 6 * make_random_field(RNG, 4) + RNG.normal(0, 6, (60, 80))
PLOTS = np.column_stack(np.divmod(RNG.choice(4800, 70, replace=False), 80))
