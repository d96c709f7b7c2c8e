"""Decide whether values that already are cover are percent or fractions, and convert them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...errors import require
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import Source
from ...statistics.band_statistics import sample_pixels

METRES_BY_UNIT_PATTERN = {
    r"m|met(er|re)s?": 1.0,
    r"(us|international|intl)?[ _-]?(survey)?[ _]?(ft|foot|feet)[ _]?(us)?": 0.3048,
    r"dm|decimet(er|re)s?": 0.1,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
}
PERCENT_NAME_PATTERN = re.compile(
    r"%|percent(?!ile)|^((tree|canopy|woody|shrub)[ _]?)?cover$", re.I
)
# A raster without metadata counts as percent only if its maximum is at least this. The maximum of
# heights in feet or decimetres seldom lies between this and 100.
MIN_PEAK_PERCENT = 95


@dataclass(frozen=True)
class CoverScale:
    """Converts cover to percent. Out-of-range values, such as cloud flags, become nodata."""

    full_cover: float  # the value that means complete cover: 1 or 100
    names = ("cover",)

    @classmethod
    def from_max_value(cls, max_value: float, units: str | None, label: str) -> CoverScale:
        """Return the scale for `units` ("fraction" or "percent"), which defaults to percent.

        `max_value` is the largest of the values from 0 to 100. Raises `InputError` if it is from 0
        to 1 and `units` is None, because the units are then ambiguous.
        """
        require(
            units or not 0 <= max_value <= 1,
            f"The cover in {label} lies wholly within 0 to 1, so it may be a fraction or a low "
            "percent. Set COVER_UNITS to fraction or percent.",
        )
        return cls(1 if units == "fraction" else 100)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Convert `cells` to percent, with NaN for values outside 0 to `full_cover`."""
        is_in_range = (cells >= 0) & (cells <= self.full_cover)
        return np.where(is_in_range, cells * (100 / self.full_cover), np.nan)

    def warn_out_of_range(self, value_count: int, label: str, engine: Engine) -> None:
        """Warn that `value_count` values of the layer `label` are not valid cover, if any."""
        if value_count:
            engine.feedback.warn(
                f"{value_count:,} values of {label} lie outside 0 to {self.full_cover:g}. They are "
                "assumed to be flags, and treated as nodata."
            )


def count_percent_majority(values: np.ndarray) -> int:
    """Return the number of `values` in (1, 100] minus the number in (0, 1].

    A positive result indicates percent. Results for the blocks of a raster can be summed.
    """
    percent_count = int(((values > 1) & (values <= 100)).sum())
    fraction_count = int(((values > 0) & (values <= 1)).sum())
    return percent_count - fraction_count


def format_fraction_error(label: str) -> str:
    """Return the error message for cover that is declared as a fraction but looks like percent."""
    return (
        f"The cover is declared as a fraction, but most non-zero values of {label} are above 1. "
        "Set COVER_UNITS to percent."
    )


def get_metres_per_unit(reference: Source) -> float | None:
    """Return the length of the unit that the first band declares, or None if it is no length."""
    unit = reference.band_info[0].unit.strip().lower()
    for pattern, metres in METRES_BY_UNIT_PATTERN.items():
        if re.fullmatch(pattern, unit):
            return metres
    return None


def infer_cover_scale(
    references: Sequence[Source], units: str | None, engine: Engine
) -> CoverScale:
    """Return the conversion to percent for rasters that already hold cover values.

    It scans all `references`, and raises `InputError` if their values contradict `units` ("percent"
    or "fraction") or, without `units`, are ambiguous.
    """
    assumed_scale = CoverScale(1 if units == "fraction" else 100)
    maxima = []  # (largest cover value, label) of each reference
    for reference in references:
        task = partial(_summarize_block, reference, assumed_scale)
        summaries = list(engine.map_blocks(task, reference, 0.05 / len(references)))
        block_maxima, out_of_range_counts, percent_majorities = np.array(summaries).T
        require(
            units != "fraction" or percent_majorities.sum() <= 0,
            format_fraction_error(reference.label),
        )
        maxima.append((block_maxima.max(), reference.label))
        assumed_scale.warn_out_of_range(int(out_of_range_counts.sum()), reference.label, engine)
    # The smallest positive maximum decides, because even one reference that may hold fractions
    # makes the units ambiguous.
    positive_maxima = [(value, label) for value, label in maxima if value > 0]
    max_value, label = min(positive_maxima, default=max(maxima))
    require(
        max_value >= 0,
        f"No value of {label} is a cover. Give a rule: WOODY, THRESHOLD or EXAMPLES.",
    )
    scale = CoverScale.from_max_value(max_value, units, label)
    for reference, (reference_max, _) in zip(references, maxima, strict=True):
        require(
            units or _is_unambiguously_percent(reference, reference_max, engine),
            f"{reference.label} may hold heights or classes, not percent cover. Give THRESHOLD for "
            "heights, WOODY for classes, or COVER_UNITS=percent if it is cover.",
        )
    return scale


def _is_unambiguously_percent(reference: Source, max_value: float, engine: Engine) -> bool:
    """Return whether the metadata, or else the values, show that `reference` is percent cover.

    `max_value` is its largest value from 0 to 100.
    An in-memory array is assumed to be cover, since its caller passed it without a rule.
    """
    band = reference.band_info[0]
    if band.categories or get_metres_per_unit(reference):
        return False
    is_in_memory = not any(leaf.file_bands for leaf in reference.get_leaf_sources())
    is_named_percent = any(map(PERCENT_NAME_PATTERN.search, (band.unit, band.name)))
    if is_in_memory or max_value == 0 or is_named_percent:
        return True
    if max_value < MIN_PEAK_PERCENT:
        return False
    distinct_values = np.unique(sample_pixels(reference, engine, 50_000, 0).cells)
    values_in_range = distinct_values[(distinct_values >= 0) & (distinct_values <= 100)]
    # A canopy height raster in feet has values slightly above 100. A percent cover raster does not:
    # its flag values, such as 255, lie far above 100.
    continues_above_100 = ((distinct_values > 100.5) & (distinct_values < 110)).any()
    is_binary_mask = set(values_in_range) <= {0, 100}
    return is_binary_mask or (len(values_in_range) > 45 and not continues_above_100)


def _summarize_block(
    reference: Source, scale: CoverScale, window: Window
) -> tuple[float, int, int]:
    """Return three statistics of a cover raster in `window`, from which its unit is inferred.

    They are the largest valid cover, the number of values outside the range of `scale`, and the
    number of values in (1, 100] minus that in (0, 1].
    """
    cells = reference.read(window)
    is_out_of_range = (cells < 0) | (cells > scale.full_cover)
    max_value = np.max(cells, initial=-np.inf, where=~is_out_of_range & ~np.isnan(cells))
    return float(max_value), int(is_out_of_range.sum()), count_percent_majority(cells)
