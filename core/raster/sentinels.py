"""Values that software commonly writes for nodata, in rasters and in tables."""

import numpy as np

_NINES = [10.0**digits - 1 for digits in range(3, 11)]
_NINES_WITH_DECIMALS = np.add.outer([999, 9999, 99999], [0.9, 0.99, 0.999]).ravel()
_EITHER_SIGN = np.concatenate([_NINES, _NINES_WITH_DECIMALS, [2**15 - 1, 2**31 - 1, 1e20, 1e30]])
_NEGATIVE_ONLY = -np.array([99, 99.9, 99.99, 777, 888, 6666, 7777, 8888, 9998, 2**15, 2**31])
_FLOAT64_SENTINELS = np.concatenate(
    [_EITHER_SIGN, -_EITHER_SIGN, _NEGATIVE_ONLY, [2**16 - 1, 2**32 - 1]]
)
# The sorted sentinels, each both as Float64 and rounded to Float32.
SENTINELS = np.union1d(_FLOAT64_SENTINELS, _FLOAT64_SENTINELS.astype(np.float32))
# Magnitudes from NetCDF's default fill value up to any rounding of the largest Float32.
FLOAT_SENTINEL_RANGE = 9.9e36, 3.41e38


def is_sentinel(values: np.ndarray) -> np.ndarray:
    """Return a mask of the `values` that are common nodata codes, such as -9999.

    The caller decides whether they can be measurements.
    """
    magnitudes = abs(values)
    low, high = FLOAT_SENTINEL_RANGE
    return np.isin(values, SENTINELS) | ((magnitudes >= low) & (magnitudes <= high))
