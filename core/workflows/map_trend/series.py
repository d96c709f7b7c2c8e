"""The yearly values whose trend is mapped: a band itself, or the predictions of a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...modeling.area_estimation.net_change import SYSTEMATIC_ERROR_FRACTION, Shrinkage
from ...modeling.inference.change_response import fit_response, predict_fields
from ...modeling.inference.date_series import NORMALIZATION_NOTES, DateSeries, align_dates
from ...modeling.inference.input_alignment import NORMALIZATION_HINT, rasterize_stable_areas
from ...modeling.inference.prediction import resolve_supervised_model
from ...raster.engine import Engine
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.source import Source
from ...raster.stack import Stack, resample_to_grid
from ...statistics.band_statistics import NoValidCellError, sample_pixels
from ...statistics.radiometric_normalization import Basis, fit_normalization
from ..time_series.acquisitions import find_acquisitions
from ..time_series.band_labels import BandLabel, split_variable_tokens
from ..time_series.loading import open_daily_values
from .dating import clip_like, expand_years, split_by_date
from .line_fit import fit_lines
from .settings import TrendSettings
from .significance import MAX_P_VALUE
from .years import Calendar, YearlyValues, convert_to_decimal_year

SAMPLE_COUNT = 2000
DEFAULT_FIELD = "value"
BAND_NOTE = (
    "The dates were compared as they are. An offset of one year counts as an error of all its "
    "cells, but a steady drift of the sensor would count as a trend."
)
CALIBRATED_NOTE = "Unchanged cells are equal at all dates, so the dates were compared as they are."
FLUCTUATION_NOTE = (
    "The dates differ over the whole raster, with no steady direction. The maps take that for "
    "illumination, and the zones' intervals also allow for real change. "
)
DRIFT_NOTE = (
    "The whole raster shifts steadily over the years. The maps take that for real change, and the "
    "zones' intervals also allow for a drift of the sensor. "
)


@dataclass(frozen=True)
class YearlySeries:
    """Yearly values, and what is known of their systematic errors."""

    source: Source  # a band for each field and year, in that order
    calendar: Calendar
    fields: Sequence[str]
    units: Sequence[str]  # the unit of each field; blank if unknown
    normalization_note: str
    shrinkage: Shrinkage
    # (2, field): the least and the most that another normalization would add to a mapped slope.
    bias_bounds: np.ndarray
    # The relative standard error of a mapped slope that all years share. A model's response to
    # change varies with the vegetation, so in one zone it may exceed the real change.
    relative_error: float = 0.0


def open_yearly_series(settings: TrendSettings, engine: Engine) -> YearlySeries:
    """Date, mask and normalize INPUT, and apply MODEL if there is one."""
    settings = expand_years(settings)
    open_series = _open_band_series if settings.model is None else _open_model_series
    return open_series(settings, engine)


def _open_band_series(settings: TrendSettings, engine: Engine) -> YearlySeries:
    """Return the series of one variable of INPUT. It is normalized only on request."""
    image = settings.image
    acquisitions = find_acquisitions(image, settings.dates, settings.variable)
    fields = [_find_variable_name([acquisition.label for acquisition in acquisitions])]
    units = [image.band_info[acquisitions[0].band_index].unit]
    daily_values = open_daily_values(settings, engine)
    stable_mask = rasterize_stable_areas(settings.stable_areas, image)
    method = settings.normalization
    note = BAND_NOTE
    values, date_names = daily_values.full_extent, list(daily_values.names)
    if method == "majority" or (method == "auto" and stable_mask):
        dates = {}
        for band, date in enumerate(daily_values.names):
            dates[date] = daily_values.full_extent.select_bands([band])
            dates[date].label = f"INPUT on {date}"
        dates = _drop_empty_dates(dates, engine)
        sample = sample_pixels(Stack([*dates.values()]), engine, SAMPLE_COUNT, 0, allow_nodata=True)
        # The reference is the date with the least nodata.
        reference = list(dates.values())[np.isnan(sample.cells).sum(axis=1).argmin()]
        normalized = [
            fit_normalization(source, reference, engine, [0], method, stable_mask).apply(source)
            for source in dates.values()
        ]
        values, date_names = Stack(normalized), list(dates)
        note = NORMALIZATION_NOTES["stable areas" if stable_mask else "majority"]
    calendar = Calendar.from_dates(date_names, False, engine.feedback)
    if len(calendar.date_indices) < len(date_names):
        values = values.select_bands(calendar.date_indices)
    source = clip_like(image, YearlyValues(values, fields, calendar))
    no_shrinkage = Shrinkage(np.ones(1), np.zeros(1))
    return YearlySeries(source, calendar, fields, units, note, no_shrinkage, np.zeros((2, 1)))


def _find_variable_name(labels: Sequence[BandLabel]) -> str:
    """Return the words that all band names share, or else all layer names, such as "ndvi"."""
    for texts in ([label.name for label in labels], [label.layer_name for label in labels]):
        first_tokens, *other_tokens = map(split_variable_tokens, texts)
        common_tokens = set(first_tokens).intersection(*other_tokens)
        if tokens := [token for token in first_tokens if token in common_tokens]:
            return "_".join(tokens)
    return DEFAULT_FIELD


def _open_model_series(settings: TrendSettings, engine: Engine) -> YearlySeries:
    """Return the predictions of MODEL for each year, with classes in percent."""
    model = resolve_supervised_model(settings.model)
    dates = _drop_empty_dates(split_by_date(settings, model.inputs.names), engine)
    calendar = Calendar.from_dates(list(dates), True, engine.feedback)
    stable_mask = rasterize_stable_areas(settings.stable_areas, settings.image)
    method = settings.normalization
    aligned = align_dates(
        [*dates.values()], model, engine, method, stable_mask, settings.check_bands
    )
    model = aligned.model
    fields = model.target.fields
    bias_bounds = np.zeros((2, len(fields)))
    is_normalized = True
    if method != "auto" or stable_mask:
        basis: Basis = "stable areas" if stable_mask else "majority"
        note = NORMALIZATION_NOTES["none" if method == "none" else basis]
    elif all(item.basis != "undetermined" for item in aligned.normalizations.values()):
        # Normalization could only remove a part of a gradual change.
        note, is_normalized = CALIBRATED_NOTE, False
    else:
        # Two dates cannot separate illumination from a change of the whole raster. Many dates can,
        # because illumination has no trend.
        times = np.array(list(map(convert_to_decimal_year, dates)))
        removed = fit_lines(_compute_removed_differences(aligned, engine), times)
        is_normalized = not (abs(removed.slope) > removed.compute_margin(1 - MAX_P_VALUE)).any()
        note = (FLUCTUATION_NOTE if is_normalized else DRIFT_NOTE) + NORMALIZATION_HINT
        margin = removed.compute_margin(settings.confidence_level)
        shifts = removed.slope + np.array([-margin, margin]) if is_normalized else [-removed.slope]
        bias_bounds = np.array([np.min(shifts, axis=0).clip(max=0), np.max(shifts, axis=0).clip(0)])

    reference = aligned.dates[aligned.reference_index]
    predictor = FunctionPredictor(fields, partial(predict_fields, model))
    maps = []
    for index, date in enumerate(aligned.dates):
        image = (aligned.get_normalized(index) if is_normalized else date).full_extent
        features = model.compute_features(image, engine)
        maps.append(
            resample_to_grid(PredictedSource(features, [predictor]), reference.full_extent.grid)
        )
    source = clip_like(reference, YearlyValues(Stack(maps), fields, calendar))
    pair = aligned.pair_with_reference(max(aligned.normalizations))
    shrinkage = fit_response(pair, engine).shrinkage
    units = [unit or "" for unit in model.target.units]
    return YearlySeries(
        source, calendar, fields, units, note, shrinkage, bias_bounds, SYSTEMATIC_ERROR_FRACTION
    )


def _drop_empty_dates(dates: Mapping[str, Source], engine: Engine) -> dict[str, Source]:
    """Return `dates` without those that have no valid cell, and log a warning for each."""
    valid_dates = {}
    for date, source in dates.items():
        try:
            sample_pixels(source.full_extent, engine, 1, 0)
            valid_dates[date] = source
        except NoValidCellError:
            if not valid_dates and date == list(dates)[-1]:
                raise
            engine.feedback.warn(f"{date} is omitted: all its cells are nodata or cloud.")
    return valid_dates


def _compute_removed_differences(aligned: DateSeries, engine: Engine) -> np.ndarray:
    """Return the mean prediction before normalization minus that after it, as (field, date)."""
    model = aligned.model
    differences = []
    for index, date in enumerate(aligned.dates):
        features = [
            model.compute_features(source.full_extent, engine)
            for source in (date, aligned.get_normalized(index))
        ]
        raw, normalized = np.split(sample_pixels(Stack(features), engine, SAMPLE_COUNT, 0).cells, 2)
        difference = predict_fields(model, raw) - predict_fields(model, normalized)
        differences.append(difference.mean(axis=1, dtype=np.float64))
    return np.transpose(differences)
