"""A spatially autocorrelated image for the tests of sampling plans."""

import numpy as np
from scipy import ndimage

IMAGE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, 40, 50)), (0, 2, 2))
# The classes 1 to 3 of the first band, which cover 5, 35 and 60 percent of the cells.
STRATA = 1 + np.digitize(IMAGE[0], np.quantile(IMAGE[0], [0.05, 0.4]))
