"""Reject an input raster whose values are not comparable with the training raster's."""

from __future__ import annotations

import numpy as np

from ...errors import InputError, require
from ...raster.engine import Engine
from ...raster.source import Source
from ...statistics.band_statistics import sample_pixels
from ...statistics.radiometric_normalization import compute_shift, find_equal_cells
from ...statistics.radiometric_regression import RadiometricTransform
from ..base.input_schema import InputSchema
from ..base.model import Model

RANGE_SAMPLE_SIZE = 10_000
MAX_OUT_OF_RANGE_FRACTION = 0.05
# The input is taken to have other units than the training raster if the magnitude and range of all
# bands, or of one band, differ by more than these factors. One band alone needs a larger factor,
# because a homogeneous part of a scene also narrows the range of some bands.
MAX_SCALE_RATIO_ALL_BANDS = 8
MAX_SCALE_RATIO_ONE_BAND = 40
MAX_RADIOMETRIC_SHIFT = 0.2  # standard deviations of a band
MATCH_TO_HINT = (
    "If that is illumination or the sensor, give the training raster as MATCH_TO. If it is real "
    "change, set NORMALIZATION=none"
)
CHECK_BANDS_HINT = "or set CHECK_BANDS=false to map anyway."


def check_ranges(source: Source, inputs: InputSchema, engine: Engine, strict: bool) -> None:
    """Compare each band's range with its training range, and warn where the model extrapolates.

    With `strict`, ranges that suggest different units raise `InputError`.
    """
    cells = sample_pixels(source, engine, RANGE_SAMPLE_SIZE, 0, allow_nodata=True).cells.astype(
        float
    )
    low, high = InputSchema.compute_ranges(cells)
    has_other_units = _detect_unit_mismatch(low, high, inputs)
    outside_fractions = ((inputs.low > cells.T) | (inputs.high < cells.T)).mean(axis=0)
    band = has_other_units.argmax() if has_other_units.any() else outside_fractions.argmax()
    training_range = f"the model was fitted on {inputs.low[band]:.4g} to {inputs.high[band]:.4g}"
    require(
        not (strict and has_other_units.any()),
        f"Band {source.names[band]} of {source.label} ranges from {low[band]:.4g} to "
        f"{high[band]:.4g}, but {training_range}. Give it the same units, {CHECK_BANDS_HINT}",
    )
    if outside_fractions[band] > MAX_OUT_OF_RANGE_FRACTION:
        engine.feedback.warn(
            f"About {outside_fractions[band]:.0%} of band {source.names[band]} lies outside the "
            f"range of the training raster: {training_range}. The model extrapolates there."
        )


def _detect_unit_mismatch(low: np.ndarray, high: np.ndarray, inputs: InputSchema) -> np.ndarray:
    """Flag each band whose range is far from its training range, or on a very different scale."""
    training_width = inputs.high - inputs.low
    width = high - low
    with np.errstate(all="ignore"):
        training_magnitude = np.maximum(abs(inputs.low), abs(inputs.high))
        magnitude_ratio = training_magnitude / np.maximum(abs(low), abs(high))
        shrink_ratio = np.where(high > low, np.minimum(magnitude_ratio, training_width / width), 1)
        growth_ratio = np.where(
            training_width > 0, np.minimum(1 / magnitude_ratio, width / training_width), 1
        )
    range_gap = np.maximum(low - inputs.high, inputs.low - high)
    is_disjoint = (range_gap > training_width / 2) & (training_width > 0)
    scale_ratio = np.maximum(shrink_ratio, growth_ratio)
    are_all_rescaled = (scale_ratio > MAX_SCALE_RATIO_ALL_BANDS).all()
    return is_disjoint | (scale_ratio > MAX_SCALE_RATIO_ONE_BAND) | are_all_rescaled


def find_shifted_band(cells: np.ndarray, training_cells: np.ndarray) -> tuple[int, float] | None:
    """Return the index and shift of the band most shifted from the training raster, or None.

    `cells` and `training_cells` (band, n) are values at the reference pixels. If some pixels are
    equal on both dates, the shift is real change and is accepted.
    """
    shifts = compute_shift(RadiometricTransform.fit(cells, training_cells), cells)
    sampling_error = 3 * np.median(abs(cells - training_cells), axis=1) / np.sqrt(cells.shape[1])
    deviations = training_cells.std(axis=1)
    excess = (shifts - sampling_error) / np.where(deviations > 0, deviations, np.inf)
    band = excess.argmax()
    differing_bands = np.flatnonzero((cells != training_cells).any(axis=1)).tolist()
    if excess[band] <= MAX_RADIOMETRIC_SHIFT or find_equal_cells(
        cells, training_cells, differing_bands
    ):
        return None
    return int(band), float(shifts[band])


def check_radiometric_shift(cells: np.ndarray, training_cells: np.ndarray, source: Source) -> None:
    """Raise `InputError` if a band of `cells` (band, n) is shifted from `training_cells`."""
    if shifted_band := find_shifted_band(cells, training_cells):
        band, shift = shifted_band
        raise InputError(
            f"Band {source.names[band]} of {source.label} has a radiometric shift of about "
            f"{shift:.3g} from the training raster (limit: {MAX_RADIOMETRIC_SHIFT} "
            f"standard deviations). {MATCH_TO_HINT}, {CHECK_BANDS_HINT}"
        )


def check_class_codes(
    cells: np.ndarray, training_cells: np.ndarray, source: Source, model: Model
) -> None:
    """Raise `InputError` unless most reference pixels keep their code in each categorical band."""
    for band in model.class_bands:
        require(
            np.mean(cells[band] == training_cells[band]) > 0.5,
            f"Most cells of {source.names[band]} have a different class than in the training "
            f"raster. Give it the same codes, {CHECK_BANDS_HINT}",
        )
