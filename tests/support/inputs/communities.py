"""A vegetation survey with three known types, which follow the first band of an image."""

import numpy as np
from scipy import ndimage

_random = np.random.default_rng(0)
IMAGE = ndimage.gaussian_filter(_random.normal(size=(2, 40, 50)), (0, 3, 3)).astype(np.float32)
TRUE_TYPES = np.digitize(IMAGE[0], np.quantile(IMAGE[0], [1 / 3, 2 / 3]))
PLOTS = np.column_stack(np.divmod(_random.choice(2000, 45, replace=False), 50))
PLOT_TYPES = TRUE_TYPES[tuple(PLOTS.T)]
# The first three species each grow in one type, and the last grows in all.
SPECIES = ("sedge", "heather", "birch", "moss")
COVER = np.column_stack(
    [
        (PLOT_TYPES[:, None] == np.arange(3)) * _random.integers(80, 160, (45, 3)) / 2,
        _random.integers(1, 20, 45) / 2,
    ]
)
COVER_BY_SPECIES = dict(zip(SPECIES, COVER.T, strict=True))
