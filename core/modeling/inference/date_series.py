"""Images of two or more dates, aligned with a model and normalized to one reference date."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import cast

import numpy as np

from ...errors import require
from ...raster.dates import parse_date
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.resample import find_overlap_window
from ...raster.source import Source, View
from ...raster.stack import Stack, resample_to_grid
from ...statistics.radiometric_normalization import Basis, Normalization, fit_normalization
from ...statistics.radiometric_regression import NormalizedView, RadiometricTransform
from ..training.supervised_model import SupervisedModel
from .input_alignment import (
    NORMALIZATION_HINT,
    align_bands,
    append_class_bands,
    check_band_ranges,
    compute_training_distance,
    list_measured_bands,
    locate_model,
    normalize_to_training_pixels,
)
from .input_validation import CHECK_BANDS_HINT

DAYS_PER_YEAR = 365.25
MAX_SEASON_GAP_DAYS = 91  # a quarter of a year
NORMALIZATION_NOTES: dict[Basis, str] = {
    "stable areas": "Radiometric normalization and noise come from STABLE_AREAS.",
    "equal cells": "Unchanged cells are equal at both dates, so the dates are calibrated alike.",
    "none": "The dates were compared without radiometric normalization.",
    "majority": "Radiometric normalization assumes that most of the raster is unchanged "
    "(NORMALIZATION=majority).",
    "undetermined": "The dates differ over the whole raster, and the images cannot show whether "
    "that is illumination or real change. The map and the estimates take it for illumination, "
    f"and the intervals allow for both explanations. {NORMALIZATION_HINT}",
}


@dataclass(frozen=True)
class DatePair:
    """Two dates, of which one is the reference, and the normalization of the other to it."""

    before: Source  # `before` and `after` are not yet normalized to each other
    after: Source
    is_before_reference: bool
    normalization: Normalization
    model: SupervisedModel
    # The relative standard error of the gain from the reference date to the training raster.
    gain_error: float

    def stack(self, match: RadiometricTransform | None) -> Source:
        """Stack the bands of both dates on the grid of `before`, with nodata where either has it.

        The radiometric transform `match` is applied to the date that is not the reference.
        """
        before = self.before.full_extent
        after = self.after.full_extent
        if match is not None and self.is_before_reference:
            after = NormalizedView(after, match)
        elif match is not None:
            before = NormalizedView(before, match)
        pair = _JointlyMasked(Stack([before, resample_to_grid(after, before.grid)]))
        return self.before.derive_from_full_extent(lambda _: pair)


@dataclass(frozen=True)
class DateSeries:
    """Dates with the model's bands and cell size, and the normalization of each to the reference.

    The reference date is the one most similar to the model's training raster.
    """

    dates: tuple[Source, ...]  # each on its own grid, and not yet normalized to the reference
    reference_index: int
    # The normalization of each other date to the reference date, by date index.
    normalizations: dict[int, Normalization]
    # The model, with its training grid located relative to the reference date.
    model: SupervisedModel
    # The relative standard error of the gain that normalized the reference date to the training
    # raster, or 0 if it needed no normalization.
    gain_error: float

    def get_normalized(self, index: int) -> Source:
        """Return the date `index` with the radiometry of the reference date, on its own grid."""
        date = self.dates[index]
        return date if index == self.reference_index else self.normalizations[index].apply(date)

    def pair_with_reference(self, index: int) -> DatePair:
        """Return the reference date and the other date `index`, in the order of `dates`."""
        before, after = (self.dates[i] for i in sorted((index, self.reference_index)))
        is_before_reference = self.reference_index < index
        normalization = self.normalizations[index]
        return DatePair(
            before, after, is_before_reference, normalization, self.model, self.gain_error
        )


def align_dates(
    dates: Sequence[Source],
    model: SupervisedModel,
    engine: Engine,
    method: str = "auto",
    stable_mask: Source | None = None,
    check_bands: bool = True,
) -> DateSeries:
    """Align cloud-masked `dates` with `model`, which may be of any year, and normalize them.

    `method` is the value of NORMALIZATION, and `stable_mask` is nonzero on unchanged ground. Only
    the first date needs the model's categorical bands.
    """
    first_date = dates[0]
    for date in dates[1:]:
        require(
            find_overlap_window(date.grid, first_date.grid).cell_count,
            f"{first_date.label} and {date.label} do not overlap. Check their CRSs and extents.",
        )
    if check_bands:
        _check_seasons(dates)
    is_calibrated = method == "none"
    aligned = [
        align_bands(append_class_bands(date, first_date, model), model, engine, check_bands, True)
        for date in dates
    ]
    distances = [compute_training_distance(date, model, engine) for date in aligned]
    reference_index = int(np.argmin(distances))
    reference = aligned[reference_index]
    located_model = locate_model(reference, model, engine, check_bands, is_calibrated=True)
    gain_error = 0.0
    if not is_calibrated:
        training_match, gain_error = normalize_to_training_pixels(
            reference, located_model, engine, check_bands
        )
        if training_match is not None:
            # The same transform for every date preserves the cells that are equal at two dates.
            aligned = [_apply_transform(date, training_match) for date in aligned]
            reference = aligned[reference_index]
    check_band_ranges(reference, model, engine, check_bands)
    bands = list_measured_bands(model)
    normalizations = {}
    for index, date in enumerate(aligned):
        if index != reference_index:
            normalization = fit_normalization(date, reference, engine, bands, method, stable_mask)
            check_band_ranges(normalization.apply(date), model, engine, check_bands)
            normalizations[index] = normalization
    located_model = cast(SupervisedModel, located_model)
    return DateSeries(tuple(aligned), reference_index, normalizations, located_model, gain_error)


def split_dates(pair: Source) -> list[Source]:
    """Split a raster that stacks the bands of two dates into the earlier and the later image."""
    indices = np.arange(len(pair.names), dtype=np.int64).reshape(2, -1)
    return [pair.select_bands(bands) for bands in indices.tolist()]


def _check_seasons(dates: Sequence[Source]) -> None:
    """Raise `InputError` if the acquisition dates of two images are of different seasons.

    An image is checked only if its names or metadata give one acquisition date.
    """
    acquisitions = []
    for image in dates:
        days = {info.date[:10] or parse_date(info.layer_name) for info in image.band_info} - {""}
        if len(days) == 1:
            acquisitions.append((image.label, days.pop()))
    for (label, day), (other_label, other_day) in combinations(acquisitions, 2):
        days_apart = (np.datetime64(other_day) - np.datetime64(day)).astype(float) % DAYS_PER_YEAR
        season_gap = min(days_apart, DAYS_PER_YEAR - days_apart)
        require(
            season_gap <= MAX_SEASON_GAP_DAYS,
            f"{label} is of {day} and {other_label} of {other_day}, which are {season_gap:.0f} "
            f"days apart in the year (limit: {MAX_SEASON_GAP_DAYS}), so phenology would be mapped "
            f"as change. Give images of the same season, {CHECK_BANDS_HINT}",
        )


def _apply_transform(date: Source, match: RadiometricTransform) -> Source:
    """Return `date` with the gain and offset `match` applied, within and beyond AREA."""
    return date.derive_from_full_extent(lambda full_extent: NormalizedView(full_extent, match))


class _JointlyMasked(View):
    """Sets both dates to nodata where either is, so that focal statistics use the same cells."""

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window`, with NaN in all bands of a cell that is nodata in any band."""
        cells = self.source.read_inside(window)
        if (is_nodata := np.isnan(cells)).any():
            np.copyto(cells, np.nan, where=is_nodata.any(axis=0))
        return cells
