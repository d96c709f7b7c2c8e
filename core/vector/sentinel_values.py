"""Sentinel values such as -9999, which mean "not measured" among a field's measurements."""

import numpy as np

from ..raster.sentinels import is_sentinel

# A candidate is a sentinel if it exceeds the most extreme measurement by one of these factors.
NEGATIVE_FACTOR = 2
POSITIVE_FACTOR = 3  # larger, because measurements often have a long upper tail
REPEATED_FACTOR = 1.25  # smaller, because the extreme of real measurements is seldom repeated


def find_sentinel_values(values: np.ndarray) -> np.ndarray:
    """Return a mask of the common nodata codes in `values` that are far from all other values.

    For example, 999 is a sentinel among percentages, but a measurement among elevations.
    """
    is_candidate = is_sentinel(values)
    measurements = values[~is_candidate & ~np.isnan(values)]
    min_value = measurements.min(initial=0)
    max_magnitude = abs(measurements).max() if measurements.size else np.inf
    sentinels = []
    for value, count in zip(*np.unique(values[is_candidate], return_counts=True), strict=True):
        if value < 0:
            is_outlier = value < min_value * (REPEATED_FACTOR if count > 1 else NEGATIVE_FACTOR)
        else:
            is_outlier = value > max_magnitude * (REPEATED_FACTOR if count > 1 else POSITIVE_FACTOR)
        if is_outlier:
            sentinels.append(value)
    return np.isin(values, sentinels)
