"""Compute each cell's predicted difference and its change class, from two dates and a model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ...errors import require
from ...modeling.inference.change_response import Response, predict_fields
from ...modeling.inference.date_series import DatePair, split_dates
from ...modeling.inference.input_alignment import list_measured_bands
from ...modeling.training.supervised_model import SupervisedModel
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.source import Source, View
from ...raster.stack import Stack
from ...statistics.band_statistics import PixelSample
from ...statistics.radiometric_normalization import sample_stable_cells
from ...statistics.radiometric_regression import MIN_CELL_COUNT
from .change_statistics import BandDifferences, ChangeScore, NoiseModels, compute_focal_max

LOSS = -1
GAIN = 1
UNKNOWN = 2
# An internal class for weak evidence of change: +0.25 towards gain and -0.25 towards loss. It
# widens the bounds on the changed area, and is 0 in the output raster.
POSSIBLE_CHANGE = 0.25
MAX_SAMPLE_COUNT = 40_000
MAX_SAMPLE_VALUE_COUNT = 4_000_000  # cells times bands
# A field's threshold is a multiple of a quantile of its absolute differences on stable cells.
THRESHOLD_QUANTILE = 0.8
THRESHOLD_FACTOR = 1.5
MIN_THRESHOLD = 0.02  # in standard deviations of the map
# A cell next to a changed cell may count as POSSIBLE_CHANGE if its spectral difference exceeds this
# fraction of the noise threshold.
MIN_POSSIBLE_CHANGE_SCORE = 0.7
# The assumed relative error of the stable cells' mean difference, when it is applied to other
# cells.
BIAS_RELATIVE_ERROR = 0.5
BLOCK_SIDE = 16  # the side in cells of blocks whose mean differences are assumed to be independent
# A difference above the change threshold is still trusted slightly outside the area of
# applicability (AOA): while the dissimilarity index is at most FAR_OUTSIDE_THRESHOLD_FACTOR times
# the AOA threshold, or at most FAR_OUTSIDE_MIN_INDEX, since dense plots make the AOA threshold very
# small.
FAR_OUTSIDE_THRESHOLD_FACTOR = 2
FAR_OUTSIDE_MIN_INDEX = 0.5
# At a higher dissimilarity, the spectral change vector must also have a cosine similarity of at
# least MIN_COSINE with `Response.direction`, and imply a change of at most MAX_RANGE_MULTIPLE times
# the range of the plots' values. Clouds cause larger changes.
MIN_COSINE = 0.5
MAX_RANGE_MULTIPLE = 4


class StableStatistics(NamedTuple):
    """Statistics of the predicted difference on stable cells. Each has one element per field."""

    thresholds: np.ndarray  # an absolute difference must exceed this to be gain or loss
    # The mean predicted difference on unchanged cells, which noise makes nonzero in a nonlinear
    # model.
    bias: np.ndarray
    cell_variance: np.ndarray
    # The variance of the mean differences of square blocks of side BLOCK_SIDE.
    block_variance: np.ndarray
    mean_variance: np.ndarray  # the variance of `bias`, as an estimate for all cells


@dataclass(frozen=True)
class _FieldPredictor:
    """Predicts the model's fields (classes in percent), followed by extrapolation levels.

    A level is 0 inside the area of applicability, 1 outside it, and 2 far outside it.
    """

    model: SupervisedModel

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.model.target.fields, *self.model.applicability.names[1::3])

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return the predictions for `cells` (feature, n), then rows on how far they extrapolate.

        Those rows are 0 inside the area of applicability, 1 outside it, and 2 far outside it.
        """
        applicability = self.model.applicability
        bands_by_area = applicability(cells).reshape(-1, 3, cells.shape[1])
        _, dissimilarity, inside = bands_by_area.swapaxes(0, 1)
        far_thresholds = [
            [max(FAR_OUTSIDE_THRESHOLD_FACTOR * area.threshold, FAR_OUTSIDE_MIN_INDEX)]
            for area in applicability.areas
        ]
        extrapolation_levels = 1 - inside + (dissimilarity > far_thresholds)
        return np.vstack([predict_fields(self.model, cells), extrapolation_levels])


def classify_change(dates: DatePair, response: Response, engine: Engine) -> ChangeClasses:
    """Return a lazy raster of each field's predicted difference and change class (gain or loss).

    The noise and the thresholds that a change must exceed are estimated on unchanged cells.
    """
    model = dates.model
    normalization = dates.normalization
    measured_bands = list_measured_bands(model)
    band_count = len(model.inputs.names)
    sample_size = min(MAX_SAMPLE_COUNT, MAX_SAMPLE_VALUE_COUNT // (2 * band_count))

    def select_measured_bands(pair: Source) -> Source:
        """Return the two-date stack `pair` without its categorical bands."""
        indices = [*measured_bands, *(band_count + band for band in measured_bands)]
        return pair.select_bands(indices) if model.class_bands else pair

    def subtract_dates(pair: Source) -> BandDifferences:
        """Return the standardized band differences between the two dates stacked in `pair`."""
        return BandDifferences(select_measured_bands(pair), response.band_std)

    def compare_dates(pair: Source, is_predicted: bool = True) -> Source:
        """Stack both dates' predictions or features, the change score and its 3 x 3 maximum."""
        sources = [model.compute_features(date, engine) for date in split_dates(pair)]
        if is_predicted:
            sources = [PredictedSource(source, [_FieldPredictor(model)]) for source in sources]
        change_score = ChangeScore(subtract_dates(pair), noise_models)
        return Stack([*sources, _WithFocalMax(change_score)])

    # Noise is measured beyond AREA too, because AREA may contain only changed cells.
    stable_pair = dates.stack(normalization.stable_match).full_extent
    stable_mask = normalization.stable_mask
    differences = sample_stable_cells(
        subtract_dates(stable_pair), stable_mask, engine, sample_size
    ).cells
    require(
        differences.shape[1] >= MIN_CELL_COUNT,
        "BEFORE and AFTER share too few valid cells. Give two dates of the same area.",
    )
    with threadpool_limits(1, "blas"):
        noise_models = engine.run(NoiseModels.fit, differences)
    # The sampler reads many more cells than it keeps, so only the kept ones are predicted.
    stable_features = compare_dates(stable_pair, is_predicted=False)
    sample = sample_stable_cells(stable_features, stable_mask, engine, sample_size)
    stable_statistics = engine.run(_summarize_stable_cells, sample, model, response)
    pair = dates.stack(normalization.match)
    comparison = pair.derive_from_full_extent(compare_dates)
    return ChangeClasses(
        comparison, select_measured_bands(pair), model.target.fields, stable_statistics, response
    )


def _summarize_stable_cells(
    sample: PixelSample, model: SupervisedModel, response: Response
) -> StableStatistics:
    """Estimate the noise of the predicted difference between two dates, and change thresholds.

    The rows of `sample.cells` are the features of the earlier date, those of the later date, the
    spectral change score and its 3 x 3 maximum. Only cells without spectral change in their 3 x 3
    neighbourhood are used.
    """
    before, after = (
        predict_fields(model, np.ascontiguousarray(features))
        for features in np.split(sample.cells[:-2], 2)
    )
    focal_max_score = sample.cells[-1]
    is_stable = focal_max_score <= max(1, focal_max_score.min())
    differences = (after - before)[:, is_stable].astype(float)
    thresholds = THRESHOLD_FACTOR * np.quantile(abs(differences), THRESHOLD_QUANTILE, axis=1)
    thresholds = np.maximum(thresholds, MIN_THRESHOLD * response.map_std)
    if model.target.has_classes:  # the difference of a class is 0 or 100
        thresholds = np.minimum(thresholds, 50)
    _, block_indices, cell_counts = np.unique(
        sample.pixel_indices[is_stable] // BLOCK_SIDE,
        axis=0,
        return_inverse=True,
        return_counts=True,
    )
    block_sums = np.array([np.bincount(block_indices.ravel(), field) for field in differences])
    bias = differences.mean(axis=1)
    block_means = block_sums / cell_counts - bias[:, None]
    weights = cell_counts / cell_counts.sum()
    block_variance = (block_means**2 * weights).sum(axis=1)
    mean_variance = (BIAS_RELATIVE_ERROR * bias) ** 2 + block_variance * (weights**2).sum()
    return StableStatistics(
        thresholds.astype(np.float32), bias, differences.var(axis=1), block_variance, mean_variance
    )


class _WithFocalMax(View):
    """A single-band source, followed by its 3 x 3 maximum."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.names = (*source.names, "focal_max")
        self.halo = source.halo + 1

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as (2, row, column): the source's band, and its 3 x 3 maximum."""
        cells = self.source.read(window.expand_by(1))
        return np.vstack([cells[:, 1:-1, 1:-1], compute_focal_max(cells)])


class ChangeClasses(View):
    """The difference and the change class of each field, followed by the excess of each field.

    A change class is LOSS, 0, GAIN, UNKNOWN or a signed POSSIBLE_CHANGE. The excess is the change
    that the model may miss outside its area of applicability, in the unit of the field.
    """

    def __init__(
        self,
        comparison: Source,
        pair: Source,
        fields: tuple[str, ...],
        stable_statistics: StableStatistics,
        response: Response,
    ) -> None:
        """Set up the lazy classification of change in the model's `fields`.

        `comparison` stacks each date's predictions and extrapolation levels, then the spectral
        change score and its 3 x 3 maximum. `pair` stacks the continuous bands of both normalized
        dates. `stable_statistics` has the thresholds from unchanged cells, and `response` describes
        how the predictions respond to changes in the bands.
        """
        super().__init__(comparison)
        self.pair = pair
        self.stable_statistics = stable_statistics
        self.response = response
        self.dtype = np.float32
        names = [f"{field}_{band}" for field in fields for band in ("change", "verdict")]
        self.names = (*names, *(f"{field}_excess" for field in fields))

    def read_inside(self, window: Window) -> np.ndarray:
        """Compute the change bands of `window`, as (3 * field, row, column).

        Each field has its predicted difference and its change class, in alternating bands. The last
        bands hold, by field, the change that the model may miss outside its area of applicability.
        """
        cells = self.source.read_inside(window)
        thresholds = self.stable_statistics.thresholds
        field_count = len(thresholds)
        before, after = np.split(cells[:-2], 2)
        score, focal_max_score = cells[-2:]
        difference = after[:field_count] - before[:field_count]
        extrapolation_level = np.maximum(before[field_count:], after[field_count:])
        bands_changed = score > 1
        exceeds_threshold = abs(difference) > thresholds[:, None, None]
        borders_change = (focal_max_score > 1) & (score > MIN_POSSIBLE_CHANGE_SCORE)
        sign = np.sign(difference)
        change_class = np.select(
            [
                bands_changed & exceeds_threshold,
                bands_changed | (borders_change & exceeds_threshold),
            ],
            [sign, POSSIBLE_CHANGE * sign],
        )
        out = np.zeros((3 * field_count, *window.shape), np.float32)
        is_extrapolated = bands_changed & (extrapolation_level > 0).any(axis=0)
        if is_extrapolated.any():
            is_unknown, excess = self._assess_extrapolation(
                self.pair.read_inside(window)[:, is_extrapolated],
                difference[:, is_extrapolated],
                exceeds_threshold[:, is_extrapolated],
                extrapolation_level[:, is_extrapolated],
            )
            out[2 * field_count :, is_extrapolated] = excess
            change_class[:, is_extrapolated] = np.where(
                is_unknown, UNKNOWN, change_class[:, is_extrapolated]
            )
        out[: 2 * field_count : 2] = difference
        out[1 : 2 * field_count : 2] = change_class
        out[:, np.isnan(difference).any(axis=0) | np.isnan(score)] = np.nan
        return out

    def _assess_extrapolation(
        self,
        pair_cells: np.ndarray,
        difference: np.ndarray,
        exceeds_threshold: np.ndarray,
        extrapolation_level: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Assess changed cells that lie outside the area of applicability.

        Returns two (field, cell) arrays: whether the direction of change is unknown, and the amount
        of change that the model may miss, in the unit of the field.
        """
        response = self.response
        before, after = np.split(pair_cells.astype(float), 2)
        projection = np.zeros(difference.shape)
        squared_length = np.zeros(difference.shape[1])
        # A loop, unlike a matrix product, sums the bands in the same order for every tile size.
        for band in np.flatnonzero(response.band_std):
            band_difference = (after[band] - before[band]) / response.band_std[band]
            projection += response.direction[:, band, None] * band_difference
            squared_length += band_difference**2
        # Convert the spectral change vector to the unit of the field: its full length, and its
        # component along the field's spectral direction, signed like the predicted difference.
        direction_norm = np.linalg.norm(response.direction, axis=1, keepdims=True) + 1e-30
        component = np.sign(difference) * projection / direction_norm**2
        length = np.sqrt(squared_length) / direction_norm
        value_range = response.value_range[:, None]
        is_aligned = (component >= MIN_COSINE * length) & (
            component <= MAX_RANGE_MULTIPLE * value_range
        )
        is_outside = extrapolation_level > 0
        is_trusted = exceeds_threshold & ((extrapolation_level < 2) | is_aligned)
        is_unknown = is_outside & ~is_trusted
        missed_change = (
            np.minimum(component, value_range) - abs(difference) / response.shrinkage.slope[:, None]
        )
        excess = np.where(is_unknown, np.minimum(length, value_range), missed_change.clip(0))
        return is_unknown, np.where(is_outside, excess, 0)


def build_change_mask(change_classes: Source, field_index: int) -> Source:
    """Return a raster that is 1 where the field's class is LOSS, GAIN or UNKNOWN."""
    predictor = FunctionPredictor(("changed",), partial(_is_changed, 2 * field_index + 1))
    return PredictedSource(change_classes, [predictor])


def _is_changed(band_index: int, cells: np.ndarray) -> np.ndarray:
    """Return a (1, cell) mask of where the class in band `band_index` is LOSS, GAIN or UNKNOWN."""
    return abs(cells[band_index : band_index + 1]) >= 1
