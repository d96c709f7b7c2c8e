"""Detect undeclared nodata in one band: sentinel values, such as -9999, and repeated outliers.

Detection runs once, on a `LatticeSample`, so its result is the same for every tile and worker.
"""

from __future__ import annotations

import numpy as np

from ..feedback import log_info_once
from .sample import is_continuous
from .sentinels import SENTINELS

Range = tuple[float, float]  # inclusive lower and upper limit

MAX_VALID_MAGNITUDE = 9e19  # A value of this magnitude or more is always nodata.
MAX_PERCENT = 100
MIN_OUTLIER_REPEATS = 4
# The minimum distance between a sentinel and the other values, as a multiple of their range
# (extended to include 0). It is larger for a sentinel that does not occur in the sample, because
# the sample may also have missed valid measurements near that sentinel.
MIN_OBSERVED_GAP = 0.2
MIN_UNOBSERVED_GAP = 4


def find_sentinel_ranges(band: np.ndarray, raw_type: np.dtype, include_255: bool) -> list[Range]:
    """Return the (low, high) ranges of common nodata codes, such as -9999, to mask in a band.

    A code qualifies if it is too far from the sampled values `band` to be a measurement.
    """
    limits = np.finfo(raw_type) if raw_type.kind == "f" else np.iinfo(raw_type)
    candidates = np.append(SENTINELS, 255) if include_255 else SENTINELS
    candidates = candidates[(candidates >= limits.min) & (candidates <= limits.max)]
    sentinels = set(candidates.astype(band.dtype).tolist())
    ranges = (
        [(-np.inf, -MAX_VALID_MAGNITUDE), (MAX_VALID_MAGNITUDE, np.inf)]
        if raw_type.kind == "f"
        else []
    )
    values = band[abs(band) < MAX_VALID_MAGNITUDE]
    # Remove sentinels from both ends of the distribution, until its extremes are ordinary values.
    observed: set[float] = set()
    while values.size and (extremes := {float(values.min()), float(values.max())} & sentinels):
        observed |= extremes
        values = values[~np.isin(values, list(extremes))]
    if not values.size:
        return ranges + [(value, value) for value in sorted(sentinels) if not -9999 < value < 32767]

    # In a class map, a positive sentinel can be a class code.
    is_measurement = is_continuous(
        np.where(np.isin(band, list(observed)), np.nan, band) if observed else band
    )
    low = min(float(values.min()), 0)
    high = max(float(values.max()), 0)
    percentile_99 = float(np.quantile(values[:: values.size // 20_000 + 1], 0.99))
    # In long-tailed data, such as counts, a large positive value can be valid.
    has_long_tail = high - percentile_99 > percentile_99 - low
    for sentinel in sorted(sentinels):
        if (sentinel > -999 and not is_measurement) or (sentinel == 255 and high > MAX_PERCENT):
            continue
        gap = max(low - sentinel, sentinel - high) / (high - low or 1)
        if sentinel in observed or sentinel <= -9999 or 255 < sentinel == limits.max:
            is_nodata = gap > MIN_OBSERVED_GAP or sentinel < 2 * low
        else:
            is_nodata = gap > MIN_UNOBSERVED_GAP and (sentinel < 0 or not has_long_tail)
        if is_nodata:
            ranges.append((sentinel, sentinel))
    return ranges


def find_repeated_outliers(band: np.ndarray) -> list[float]:
    """Return a repeated minimum or maximum of over ten times the magnitude of all other values."""
    values = band[~np.isnan(band)]
    if not values.size:
        return []
    outliers = []
    for extreme in (values.min(), values.max()):
        other_values = values[values != extreme]
        if (
            values.size - MIN_OUTLIER_REPEATS >= other_values.size > 0
            and abs(extreme) / 10 > abs(other_values).max()
            and is_continuous(np.where(band == extreme, np.nan, band))
        ):
            outliers.append(float(extreme))
    return outliers


def widen_float_limit(nodata: float) -> Range:
    """Return the range of stored values that match `nodata`.

    A value near the limits of Float32 matches a wide range, because programs round it differently.
    """
    if abs(nodata) > 1e38:
        return (-np.inf, -1e38) if nodata < 0 else (1e38, np.inf)
    return nodata, nodata


def log_undeclared_nodata(label: str, description: str) -> None:
    log_info_once(
        f"{label} has {description}. Those cells count as nodata; DETECT_FILL=false keeps them."
    )
