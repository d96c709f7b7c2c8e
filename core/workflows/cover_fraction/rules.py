"""Convert reference rasters to percent woody by a rule: THRESHOLD, WOODY, EXAMPLES or none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...errors import require
from ...products.reflectance import check_reflectance_parameter
from ...raster.area_mean import AreaMean
from ...raster.engine import Engine
from ...raster.grid import Grid, Window
from ...raster.predicted import PredictedSource, Predictor
from ...raster.resample import find_overlap_window
from ...raster.source import Source
from ...statistics.band_statistics import sample_pixels
from .cover_units import get_metres_per_unit, infer_cover_scale
from .examples import ExampleScores, label_photos
from .settings import RuleSettings, parse_class_ranges


class ReferenceCovers(NamedTuple):
    sources: Sequence[AreaMean]  # the percent cover on the coarse grid, one source per reference
    examples: ExampleScores | None  # None unless the rule is EXAMPLES


class _AggregatedCover(AreaMean):
    """The area-weighted mean of a fine raster of percent woody, on a coarse grid."""

    def __init__(self, woody_percent: Source, grid: Grid) -> None:
        super().__init__(woody_percent, grid)
        self.names = ("cover",)

    def read_inside(self, window: Window) -> np.ndarray:
        """Read the mean percent cover of the coarse cells in `window`, clipped to 0 to 100."""
        return super().read_inside(window).clip(0, 100)


@dataclass(frozen=True)
class _ValueRangeRule:
    """Predicts 100 for a value in any of the inclusive `ranges`, and 0 for any other value."""

    ranges: Sequence[tuple[float, float]]
    names = ("woody",)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return 100 where `cells` lie in one of `ranges`, 0 elsewhere, and NaN for nodata."""
        is_woody = np.zeros(cells.shape, bool)
        # The bounds take the dtype of the cells, so that a threshold of 2.1 equals a Float32 2.1.
        for low, high in np.array(self.ranges, cells.dtype):
            is_woody |= (cells >= low) & (cells <= high)
        return np.where(np.isnan(cells), np.float32(np.nan), is_woody * np.float32(100))


def compute_reference_covers(settings: RuleSettings, grid: Grid, engine: Engine) -> ReferenceCovers:
    """Convert each fine reference raster to percent woody cover on the coarse `grid`, lazily.

    `settings` decides which fine cells are woody: by a threshold, a class list or training samples.
    Without any of these, the references already hold cover.
    """
    examples = settings.examples
    rules = {"WOODY": settings.woody, "THRESHOLD": settings.threshold, "EXAMPLES": examples}
    rule_names = [name for name, value in rules.items() if value is not None]
    require(
        len(rule_names) <= 1,
        f"{' and '.join(rule_names)} are mutually exclusive rules. Give only one.",
    )
    references = _select_overlapping_references(settings, grid, engine)
    if settings.woody is not None:
        references = [reference.as_classes() for reference in references]
    for reference in references:
        require(
            examples or not _nodata_masks_open_ground(reference, settings, engine),
            f"The nodata value of {reference.label} is 0, which hides its open ground. Untick it "
            "under Layer Properties > Transparency, or give the file another nodata value.",
        )
        if settings.threshold is not None:
            check_reflectance_parameter("THRESHOLD", settings.threshold, reference)
        sample_pixels(reference, engine, 1, 0)  # raises InputError if every cell is nodata

    if examples is not None:
        woody_sources, scores = label_photos(references, examples, settings, engine)
    else:
        predictors = _build_rule_predictors(references, settings, engine)
        woody_sources = [
            PredictedSource(reference, [predictor])
            for reference, predictor in zip(references, predictors, strict=True)
        ]
        scores = None
    return ReferenceCovers([_AggregatedCover(source, grid) for source in woody_sources], scores)


def _select_overlapping_references(
    settings: RuleSettings, grid: Grid, engine: Engine
) -> list[Source]:
    """Return the reference rasters that overlap `grid`, and warn about the others."""
    references = []
    for reference in settings.reference:
        require(
            settings.examples or len(reference.names) == 1,
            f"{reference.label} has {len(reference.names)} bands. Give EXAMPLES for a photo, or "
            "a raster of one band.",
        )
        if find_overlap_window(reference.grid, grid).cell_count:
            references.append(reference)
        else:
            engine.feedback.warn(
                f"Left out {reference.label}, which lies outside the coarse raster."
            )
    require(
        references,
        "No reference overlaps the coarse raster. Check their extents, and that each has a CRS.",
    )
    for reference in references:
        if bool(reference.grid.crs) != bool(grid.crs):
            engine.feedback.warn(
                f"{reference.label} or the coarse raster has no CRS, so both are assumed to have "
                "the same CRS."
            )
    return references


def _nodata_masks_open_ground(reference: Source, settings: RuleSettings, engine: Engine) -> bool:
    """Return whether `reference` declares 0 as nodata although 0 means "not woody" in it."""
    if not reference.band_info[0].has_zero_as_nodata:
        return False
    if settings.woody is None:
        return settings.threshold is None or settings.threshold > 0
    # 0 is the usual nodata value of a class map. It is a mistake only in a binary mask, which is
    # recognized by all valid cells having one woody class.
    classes = sample_pixels(reference, engine, 50_000, 0).cells
    rule = _ValueRangeRule(parse_class_ranges(settings.woody))
    return bool(np.ptp(classes) == 0 and rule(classes).all())


def _build_rule_predictors(
    references: Sequence[Source], settings: RuleSettings, engine: Engine
) -> Sequence[Predictor]:
    """Return, for each reference, the function that converts its values to percent woody."""
    if settings.woody is not None:
        return [_ValueRangeRule(parse_class_ranges(settings.woody))] * len(references)
    if settings.threshold is not None:
        return [
            _ValueRangeRule([(settings.threshold / (get_metres_per_unit(reference) or 1), np.inf)])
            for reference in references
        ]
    return [infer_cover_scale(references, settings.get_cover_units(), engine)] * len(references)
