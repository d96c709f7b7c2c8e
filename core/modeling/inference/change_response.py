"""How a model's prediction responds to a real change, and to a shift of the bands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from ...raster.engine import Engine
from ...raster.source import Source
from ...raster.stack import Stack
from ...statistics.band_statistics import sample_pixels
from ..area_estimation.net_change import Shrinkage
from ..training.supervised_model import SupervisedModel
from .date_series import DatePair, split_dates
from .input_alignment import list_measured_bands

SAMPLE_COUNT = 3000
MIN_SLOPE = 0.2
# The relative error of the attenuation, 1 - slope. The slope is estimated from variation among
# plots, which need not resemble change over time.
SLOPE_RELATIVE_ERROR = 0.25
RIDGE_PENALTY = 1e-4
# The largest real change that a difference in illumination is assumed to cancel, in standard
# deviations of the predicted map.
MAX_HIDDEN_CHANGE = 1.5
MIN_RESIDUAL_DEGREES_OF_FREEDOM = 2  # of the regression that separates illumination from change
SAMPLE_PATCH_COUNT = 100  # the approximate effective size of the autocorrelated cell sample


@dataclass(frozen=True)
class Response:
    """How the predictions respond to change, in the reported unit of each field.

    Arrays are (field,) or (field, measured band), except `band_mean` and `band_std`.
    """

    shrinkage: Shrinkage
    rmse: np.ndarray  # the root mean square error in cross-validation
    value_range: np.ndarray  # the maximum minus the minimum of the plots' values
    map_std: np.ndarray  # the standard deviation of the map
    band_mean: np.ndarray  # (measured band,)
    band_std: np.ndarray  # (measured band,): the standard deviation of each band
    gradient: np.ndarray  # the slopes of a linear regression of the prediction on the bands
    direction: np.ndarray  # the slope of each standardized band regressed on the prediction


class ShiftBounds(NamedTuple):
    """The range of what another plausible normalization would add to each field's difference."""

    lower: np.ndarray
    upper: np.ndarray
    # The standard deviation among cells of the amount that another normalization would add.
    cell_std: np.ndarray


def predict_fields(model: SupervisedModel, features: np.ndarray) -> np.ndarray:
    """Predict the fields from (feature, cell) values, as (field, cell), with classes in percent."""
    target = model.target
    return (
        target.extract_field_values(model.get_predictors()["OUTPUT"](features))
        * target.display_scale
    )


def fit_response(dates: DatePair, engine: Engine) -> Response:
    """Estimate how the model's predictions respond to real change and to shifts of the bands.

    The estimates come from cross-validation and a random sample of the reference image.
    """
    model = dates.model
    reference, other_date = split_dates(dates.stack(dates.normalization.match).full_extent)
    if not dates.is_before_reference:
        reference, other_date = other_date, reference
    sources = [
        reference,
        model.compute_features(reference, engine),
        model.compute_features(other_date, engine),
    ]
    bands, features, other_features = _sample_same_cells(sources, engine)
    predictions = predict_fields(model, features).astype(float)
    bands = bands[list_measured_bands(model)].astype(float)
    band_std = bands.std(axis=1)
    map_std = predictions.std(axis=1)
    standardized = (bands.T - bands.mean(axis=1)) / np.where(band_std > 0, band_std, np.inf)
    covariance = np.einsum("fn,nb->fb", predictions, standardized) / len(standardized)
    correlation = np.einsum("na,nb->ab", standardized, standardized) / len(standardized)
    gradient = np.linalg.solve(correlation + RIDGE_PENALTY * np.eye(len(bands)), covariance.T).T
    slope, slope_error, rmse, value_range = _summarize_cross_validation(model, map_std)
    dynamic_fraction = _estimate_dynamic_fraction(model, features, other_features, predictions)
    slope = (slope * dynamic_fraction).clip(MIN_SLOPE, 1)
    shrinkage_error = SLOPE_RELATIVE_ERROR * slope * (1 - slope)
    slope_error = np.hypot(slope_error * dynamic_fraction, shrinkage_error)
    return Response(
        Shrinkage(slope, np.hypot(slope_error, dates.gain_error * slope)),
        rmse,
        value_range,
        map_std,
        bands.mean(axis=1),
        band_std,
        gradient / np.where(band_std > 0, band_std, np.inf),
        covariance / np.where(map_std > 0, map_std**2, np.inf)[:, None],
    )


def estimate_shift_bounds(
    dates: DatePair, response: Response, engine: Engine, level: float
) -> ShiftBounds:
    """Bound the error that the radiometric normalization may cause in the mean difference.

    The difference is the later minus the earlier date, and `level` is the confidence level.
    """
    z_score = ndtri((1 + level) / 2)
    model = dates.model
    normalization = dates.normalization
    zeros = np.zeros(len(response.shrinkage.slope))
    bands = list_measured_bands(model)
    if normalization.basis in ("none", "majority"):
        return ShiftBounds(zeros, zeros, zeros)
    date_index, sign = (1, 1) if dates.is_before_reference else (0, -1)
    raw, normalized = (
        split_dates(dates.stack(match))[date_index] for match in (None, normalization.match)
    )
    if normalization.basis == "stable areas":
        cells = sample_pixels(normalized, engine, SAMPLE_COUNT, 0).cells.astype(float)
        errors = ((cells.T - normalization.stable_mean) * normalization.gain_error).T[bands]
        margin = z_score * np.linalg.norm(response.gradient * errors.mean(axis=1), axis=1)
        cell_std = np.linalg.norm(response.gradient * errors.std(axis=1), axis=1)
        return ShiftBounds(-margin, margin, cell_std)
    cells = sample_pixels(raw, engine, SAMPLE_COUNT, 0).cells.astype(float)
    # What the normalization removed from the difference, in each band and cell.
    band_shifts = sign * (cells - normalization.match(cells))[bands]
    cell_std = np.einsum("fb,bn->fn", response.gradient, band_shifts).std(axis=1)
    sampling_error = z_score * cell_std / np.sqrt(SAMPLE_PATCH_COUNT)
    removed_change = _convert_band_shift(band_shifts.mean(axis=1), response)
    plausible_shifts = [zeros, removed_change - sampling_error, removed_change + sampling_error]
    if normalization.basis == "undetermined":
        plausible_shifts += _bound_hidden_change(
            band_shifts.mean(axis=1), normalization.shift[bands], response, level
        )
    if normalization.minority_match is not None:
        offsets = normalization.minority_match(cells) - normalization.match(cells)
        plausible_shifts.append(sign * response.gradient @ offsets.mean(axis=1)[bands])
    return ShiftBounds(np.min(plausible_shifts, axis=0), np.max(plausible_shifts, axis=0), cell_std)


def _convert_band_shift(mean_shift: np.ndarray, response: Response) -> np.ndarray:
    """Return the mapped difference (field,) if the bands' `mean_shift` were all real change.

    The gradient amplifies shifts in directions that no real change takes, so the result is at most
    the change that would move the bands by the same distance.
    """
    distance = np.linalg.norm(mean_shift / np.where(response.band_std, response.band_std, np.inf))
    limit = distance / (np.linalg.norm(response.direction, axis=1) + 1e-30)
    return (response.gradient @ mean_shift).clip(-limit, limit)


def _bound_hidden_change(
    mean_shift: np.ndarray, rms_shift: np.ndarray, response: Response, level: float
) -> list[np.ndarray]:
    """Return the limits (field,) of a mapped difference that illumination may have cancelled.

    `mean_shift` and `rms_shift` (band,) are what the normalization removed. Real change moves the
    bands along `response.direction`, and illumination by a common gain, a common offset and an
    independent term for each band. Given enough bands, a regression separates the two. Otherwise,
    illumination is assumed to be about as large as the shift.
    """
    probability = (1 + level) / 2
    shrinkage = response.shrinkage
    limit = np.minimum(
        ndtri(probability) * np.linalg.norm(response.gradient * rms_shift, axis=1),
        MAX_HIDDEN_CHANGE
        * response.map_std
        * shrinkage.compute_lower_slope(level)
        / shrinkage.slope,
    )
    bands = np.flatnonzero((rms_shift > 0) & (response.band_std > 0))
    degrees_of_freedom = len(bands) - 3
    if degrees_of_freedom < MIN_RESIDUAL_DEGREES_OF_FREEDOM:
        return [-limit, limit]
    band_std = response.band_std[bands]
    illumination = np.column_stack([np.ones(len(bands)), response.band_mean[bands] / band_std])
    vectors = np.column_stack([mean_shift[bands] / band_std, response.direction[:, bands].T])
    vectors -= illumination @ np.linalg.lstsq(illumination, vectors, rcond=None)[0]
    shift, directions = vectors[:, :1], vectors[:, 1:]
    squared_norms = (directions**2).sum(axis=0) + 1e-30
    change = (shift * directions).sum(axis=0) / squared_norms
    residual_variance = ((shift - change * directions) ** 2).sum(axis=0) / degrees_of_freedom
    margin = stdtrit(degrees_of_freedom, probability) * np.sqrt(residual_variance / squared_norms)
    return [(change - margin).clip(-limit, limit), (change + margin).clip(-limit, limit)]


def _sample_same_cells(sources: list[Source], engine: Engine) -> list[np.ndarray]:
    """Read the same random cells from each source, as one (band, n) array per source."""
    cells = sample_pixels(Stack(sources), engine, SAMPLE_COUNT, 0).cells
    return np.split(cells, np.cumsum([len(source.names) for source in sources[:-1]]))


def _summarize_cross_validation(model: SupervisedModel, map_std: np.ndarray) -> np.ndarray:
    """Return four statistics of the out-of-fold predictions, as (4, field).

    They are the regression slope of predicted on observed values, its robust standard error, the
    RMSE, and the range of the observed values.
    """
    rows = []
    for index, field_std in enumerate(map_std):
        pairs = np.empty((2, 0))
        if model.out_of_fold:
            pairs = np.array(
                [model.out_of_fold.observed[:, index], model.out_of_fold.predictions[:, index]]
            )
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)].astype(float) * model.target.display_scale
        observed, predicted = pairs
        if len(observed) < 3 or not np.ptp(observed):
            # Without usable cross-validation records, assume a slope of 1 with a large error.
            rows.append([1, 0.5, field_std, 4 * field_std])
            continue
        x = observed - observed.mean()
        y = predicted - predicted.mean()
        slope = (x * y).sum() / (x * x).sum()
        slope_error = np.sqrt(((x * (y - slope * x)) ** 2).sum()) / (x * x).sum()
        rmse = np.sqrt(np.mean((observed - predicted) ** 2))
        rows.append([slope, slope_error, rmse, np.ptp(observed)])
    return np.transpose(rows)


def _estimate_dynamic_fraction(
    model: SupervisedModel,
    features: np.ndarray,
    other_features: np.ndarray,
    predictions: np.ndarray,
) -> np.ndarray:
    """Return the fraction (field,) of the map's variation that is due to time-varying features.

    These are the rows of `features` (feature, cell) that differ in `other_features`, from the other
    date. Static features, such as coordinates and elevation, improve the cross-validation scores
    but cannot show change.
    """
    is_dynamic = (features != other_features).any(axis=1)
    if is_dynamic.all() or not is_dynamic.any():
        return np.ones(len(predictions))
    # Shuffle the time-varying features among the cells. The sample is in random order, so rolling
    # it by one cell suffices.
    mixed_features = np.where(is_dynamic[:, None], np.roll(features, 1, axis=1), features)
    total_differences = np.roll(predictions, 1, axis=1) - predictions
    dynamic_differences = predict_fields(model, mixed_features) - predictions
    return (
        (dynamic_differences * total_differences).sum(axis=1)
        / ((total_differences * total_differences).sum(axis=1) + 1e-300)
    ).clip(0, 1)
