"""A categorical soil raster, and plots whose cover depends on its class."""

import numpy as np

from tests.support.inputs.area import IMAGE

RNG = np.random.default_rng(0)
SOIL = np.kron(RNG.integers(0, 5, (14, 18)), np.ones((5, 5), np.int64))
SOIL[:10, :10] = 5  # a class that contains no plot
TRUTH = np.array([10, 60, 20, 80, 5, 0])[SOIL] + 20 * IMAGE[0]
PLOTS = RNG.permutation(np.argwhere(SOIL < 5))[:90]
FIELDS = {"cover": TRUTH[tuple(PLOTS.T)]}
