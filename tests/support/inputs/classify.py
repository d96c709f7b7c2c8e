"""Inputs shared by the unit and QGIS tests of classify."""

import numpy as np
from scipy import ndimage

RANDOM = np.random.default_rng(0)
TRUTH = ndimage.gaussian_filter(RANDOM.normal(size=(3, 80, 80)), (0, 7, 7)).argmax(axis=0)
# The first two classes differ only in their variance, which is a texture.
IMAGE = 100 + 30 * (TRUTH == 2) + RANDOM.normal(size=(2, 80, 80)) * np.where(TRUTH == 1, 12, 3)
CELLS = np.column_stack(np.divmod(RANDOM.choice(6400, 200, replace=False), 80))
