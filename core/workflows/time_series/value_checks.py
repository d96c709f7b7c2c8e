"""Checks that a series has no undeclared flag values, and that all dates share one scale.

Each check takes a (band, cell) sample of the clear values.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...errors import InputError, require

OVERRIDE_HINT = "If they are measurements as they stand, set DETECT_FILL=false."
# At most this many of the lowest, or of the highest, distinct values can be flags (quality codes).
MAX_FLAG_COUNT = 16
# Outliers count as flags only if there are this many other distinct values per outlier. With
# fewer, the outliers may be valid measurements too.
MIN_LEVELS_PER_FLAG = 4
# The minimum distance from a flag to the nearest measurement, as a fraction of the measurements'
# range.
MIN_FLAG_GAP = 0.5
# The flag values of 8-bit MODIS and Copernicus products whose valid range is 0 to 100.
BYTE_FLAGS = range(200, 256)
# The largest absolute value expected of an unscaled vegetation index or reflectance.
MAX_INDEX_MAGNITUDE = 1.5
# Two groups of dates are tested for different scales if their typical absolute values differ by
# at least this factor.
MIN_MAGNITUDE_GAP = 8
# The smallest median ratio of cell values on consecutive dates that indicates a scale change.
MIN_SCALE_RATIO = 30
# Replaces MIN_SCALE_RATIO if both groups of dates are within MAX_INDEX_MAGNITUDE, because index
# values near 0 give large ratios without any scale change.
MIN_INDEX_SCALE_RATIO = 1000
# A larger ratio is not a scale factor: it means that the lower values are 0 plus rounding error.
MAX_SCALE_RATIO = 1e6
# A scale factor multiplies all cells equally, so the interquartile range of their log ratios must
# be at most this fraction of the median log ratio.
MAX_RATIO_SPREAD = 0.2


def require_no_flags(
    sample: np.ndarray, scalings: Sequence[tuple[float, float]], source_label: str
) -> None:
    """Raise `InputError` if `sample` (band, cell) seems to hold nodata or quality codes.

    These are a few recurring values far from all the others. `scalings` holds the (scale, offset)
    applied to each band, so that the message can name the values as they are stored.
    """
    levels = np.unique(sample[~np.isnan(sample)])
    flags: list[float] = []
    for direction in (-1, 1, -1):  # recheck the high end: low outliers inflate the value range
        count = _count_outer_flags(sample, levels[::direction])
        flags += levels[::direction][:count].tolist()
        levels = levels[::direction][count:][::direction]
    stored_values = set()
    for flag in flags:
        for band_index in np.flatnonzero((sample == flag).any(axis=1)).tolist():
            scale, offset = scalings[band_index]
            value = (flag - offset) / scale
            stored_values.add(value if (scale, offset) == (1, 0) else float(f"{value:.6g}"))
    listed = ",".join(f"{value:.7g}" for value in sorted(stored_values))[:150]
    require(
        not flags,
        f"{source_label[:100]} has values that look like flags, far from its other values "
        f"({levels[0]:.4g} to {levels[-1]:.4g}). To exclude them, set NODATA={listed}. "
        f"{OVERRIDE_HINT}",
    )


def _count_outer_flags(sample: np.ndarray, levels: np.ndarray) -> int:
    """Return how many leading elements of `levels` are quality codes rather than measurements.

    `levels` holds the distinct values of `sample` (band, cell), in ascending or descending order.
    """
    for count in range(min(MAX_FLAG_COUNT, len(levels) - 1), 0, -1):
        outer, inner = levels[:count], levels[count:]
        gap, inner_range = abs(outer[-1] - inner[0]), abs(inner[0] - inner[-1])
        min_gap = _get_min_gap(outer[-1], inner)
        if min_gap == np.inf or gap < min_gap * inner_range:
            continue
        is_percent = inner.min() >= -10 and inner.max() <= 110
        if is_percent and np.isin(outer, BYTE_FLAGS).all():
            return count
        recurs = np.count_nonzero((sample == outer[-1]).any(axis=1)) > 1
        if recurs and len(inner) >= MIN_LEVELS_PER_FLAG * max(count, 2):
            return count
    return 0


def _get_min_gap(value: float, measurements: np.ndarray) -> float:
    """Return how far `value` must lie from `measurements` to count as a quality code.

    The distance is a fraction of the measurements' range. It is infinite for a plausible value.
    """
    if abs(measurements).max() <= 1:  # an index or a fraction
        return np.inf if -1 < value <= 1 else MIN_FLAG_GAP
    if measurements.max() <= 100 and 0 <= value <= 100:  # possibly a percentage
        return np.inf if value in (0, 100) else 2 * MIN_FLAG_GAP
    return MIN_FLAG_GAP


def require_one_scale(sample: np.ndarray, dates: Sequence[str], source_label: str) -> None:
    """Raise `InputError` if all cells jump by one large factor between two groups of dates."""
    has_values = (abs(sample) > 0).any(axis=1)
    order = [index for index in np.argsort(dates, kind="stable") if has_values[index]]
    values, ordered_dates = abs(sample[order]), np.array(dates)[order]
    magnitudes = np.array([np.quantile(band[band > 0], 0.9) for band in values])
    for lower, upper in pairwise(np.unique(magnitudes)):
        if upper < MIN_MAGNITUDE_GAP * lower and not lower <= MAX_INDEX_MAGNITUDE < upper:
            continue
        is_high = magnitudes >= upper
        log_ratios = _compute_boundary_log_ratios(values, is_high)
        lower_quartile, median, upper_quartile = np.quantile(
            log_ratios, (0.25, 0.5, 0.75), method="nearest"
        )
        min_ratio = MIN_SCALE_RATIO if upper > MAX_INDEX_MAGNITUDE else MIN_INDEX_SCALE_RATIO
        is_scale = np.log(min_ratio) <= median <= np.log(MAX_SCALE_RATIO)
        if is_scale and upper_quartile - lower_quartile <= MAX_RATIO_SPREAD * median:
            raise InputError(
                f"The dates of {source_label[:100]} are on different scales. Values are about "
                f"{np.median(magnitudes[is_high]):.4g} on {_format_dates(ordered_dates[is_high])}, "
                f"but {np.median(magnitudes[~is_high]):.4g} on "
                f"{_format_dates(ordered_dates[~is_high])}. Rescale one group of dates in INPUT, "
                f"or declare the scale of its files. {OVERRIDE_HINT}"
            )


def _compute_boundary_log_ratios(values: np.ndarray, is_high: np.ndarray) -> np.ndarray:
    """Return each cell's ln(high / low) between consecutive dates at which `is_high` changes.

    `values` is (date, cell), and `is_high` marks the dates with much larger values than the rest.
    """
    log_ratios = []
    for index in np.flatnonzero(is_high[:-1] != is_high[1:]):
        high, low = values[[index, index + 1] if is_high[index] else [index + 1, index]]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.log(high / low)
            if np.isnan(ratios).all():  # no cell is clear on both dates
                ratios = np.log(high / np.nanmedian(low))
        log_ratios.append(ratios[~np.isnan(ratios)])
    return np.concatenate(log_ratios)


def _format_dates(dates: np.ndarray) -> str:
    """Join `dates` for an error message, abbreviating a list of more than four."""
    if len(dates) <= 4:
        return ", ".join(dates)
    return f"{len(dates)} dates ({dates[0]}, {dates[1]}, ..., {dates[-1]})"
