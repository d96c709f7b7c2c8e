"""Hectares of gain and loss, and the net change of each zone, with confidence intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ...modeling.area_estimation.estimators import MODEL_BASED, Means
from ...modeling.area_estimation.net_change import SYSTEMATIC_ERROR_FRACTION
from ...modeling.area_estimation.total_units import convert_to_total_unit
from ...modeling.dataset.field_units import UPPER_BOUNDS
from ...modeling.dataset.target import Target
from ...modeling.inference.change_response import Response, ShiftBounds
from ...vector.zone_areas import ZoneAreas
from ...vector.zone_means import ZoneMeans
from .change_classes import BLOCK_SIDE, GAIN, LOSS, UNKNOWN, StableStatistics
from .change_statistics import FALSE_ALARM_RATE

# Model errors are spatially autocorrelated, so this many changed cells count as one observation.
CELLS_PER_INDEPENDENT_ERROR = 25
# The minimum standard error as a fraction of the gross change, even if the model's RMSE is 0.
MIN_RELATIVE_ERROR = 0.05
# The pseudo-plots on changed cells whose variance `_widen_plot_margins` adds.
PRIOR_CHANGED_PLOT_COUNT = 2
# Remeasured plots have usually trained the model too, which makes their residuals too small. This
# fraction of the variance of their change is added to that of the residuals.
OVERFIT_VARIANCE_FRACTION = 0.1


class PlotEstimate(NamedTuple):
    """The net change (zone, 1) that remeasured plots give for one field of the model."""

    field_index: int
    means: Means
    change_variance: float  # the variance of the measured change among the plots


class ChangeStatistics(NamedTuple):
    """Change statistics, either per cell as (field, cell) or as zone means, as (zone, field).

    The first seven are indicators of 1 or 0, so their means are fractions of the zone.
    """

    gain: np.ndarray
    loss: np.ndarray
    unknown: np.ndarray
    certain_gain: np.ndarray  # a gain under every plausible normalization
    certain_loss: np.ndarray
    possible_gain: np.ndarray
    possible_loss: np.ndarray
    difference: np.ndarray  # the predicted difference, or 0 where the class is UNKNOWN
    gross_difference: np.ndarray  # the absolute difference in cells of gain and loss
    squared_difference: np.ndarray  # the squared predicted difference
    missed_gain: np.ndarray  # the gain that the model may miss outside its area of applicability
    missed_loss: np.ndarray


@dataclass(frozen=True)
class CellStatistics:
    """A predictor that converts the bands of `ChangeClasses` to those of `ChangeStatistics`."""

    fields: tuple[str, ...]
    thresholds: np.ndarray
    shift: ShiftBounds | None  # None unless the normalization is undetermined

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"{name} {field}" for name in ChangeStatistics._fields for field in self.fields
        )

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Convert the change bands `cells` (band, n) to the per-cell values that zones average.

        The result has a row for each field within each attribute of `ChangeStatistics`, such as the
        indicators of gain and loss and the predicted difference.
        """
        paired_band_count = 2 * len(self.fields)
        difference = cells[:paired_band_count:2]
        change_class = cells[1:paired_band_count:2]
        excess = cells[paired_band_count:]
        is_gain = change_class == GAIN
        is_loss = change_class == LOSS
        is_unknown = change_class == UNKNOWN
        certain_gain = is_gain
        certain_loss = is_loss
        possible_gain = change_class > 0  # includes UNKNOWN
        possible_loss = (change_class < 0) | is_unknown
        if self.shift is not None:
            min_difference = difference + self.shift.lower[:, None]
            max_difference = difference + self.shift.upper[:, None]
            thresholds = self.thresholds[:, None]
            certain_gain = is_gain & (min_difference > thresholds)
            certain_loss = is_loss & (max_difference < -thresholds)
            possible_gain |= max_difference > thresholds
            possible_loss |= min_difference < -thresholds
        statistics = ChangeStatistics(
            gain=is_gain,
            loss=is_loss,
            unknown=is_unknown,
            certain_gain=certain_gain,
            certain_loss=certain_loss,
            possible_gain=possible_gain,
            possible_loss=possible_loss,
            difference=difference * ~is_unknown,
            gross_difference=abs(difference) * (is_gain | is_loss),
            squared_difference=difference**2,
            missed_gain=excess * (is_gain | is_unknown),
            missed_loss=excess * (is_loss | is_unknown),
        )
        return np.vstack(statistics)


def compute_estimates(
    zone_means: ZoneMeans,
    areas: ZoneAreas,
    target: Target,
    response: Response,
    stable_statistics: StableStatistics,
    shift: ShiftBounds,
    level: float,
    plot_estimate: PlotEstimate | None,
) -> dict[str, Any]:
    """Estimate each zone's hectares of gain and loss, and its net change, with intervals.

    Returns the columns of the output table ESTIMATES, as arrays that broadcast to (zone, field).
    """
    z_score = float(ndtri((1 + level) / 2))
    means = ChangeStatistics(*np.split(zone_means.means, len(ChangeStatistics._fields), axis=1))
    cell_counts = zone_means.cell_counts.clip(1)[:, None]
    net, lower, upper = _estimate_net_change(
        means, cell_counts, response, stable_statistics, shift, level
    )
    estimators = np.where(np.isnan(net), "", MODEL_BASED).astype(object)
    plot_counts = np.zeros(net.shape, np.int64)
    if plot_estimate:
        field, plot_means, _ = plot_estimate
        margins = _widen_plot_margins(plot_estimate, means, cell_counts, response, z_score)
        net[:, field] = plot_means.mean[:, 0]
        lower[:, field], upper[:, field] = net[:, field] - margins[0], net[:, field] + margins[1]
        estimators[:, field] = plot_means.estimator[:, 0]
        plot_counts[:, field] = plot_means.plots[:, 0]
    max_change = np.array([UPPER_BOUNDS.get(unit, np.inf) for unit in target.units])
    net, lower, upper = (values.clip(-max_change, max_change) for values in (net, lower, upper))
    unit_factors, total_units = zip(
        *map(convert_to_total_unit, target.units, target.fields), strict=True
    )
    # The unmapped area of a zone may be one homogeneous patch, so its mean change gets the margin
    # of a single cell.
    cell_margin = (
        z_score
        * np.sqrt(np.maximum(means.squared_difference, means.squared_difference[-1]))
        / response.shrinkage.slope
    )
    totals = areas.compute_totals(
        [values * unit_factors for values in (net, lower, upper)],
        [(lower - cell_margin) * unit_factors, (upper + cell_margin) * unit_factors],
    )
    return {
        "area_ha": areas.mapped_ha,
        **_estimate_hectares(means, cell_counts, areas, z_score),
        "net": net,
        "lower": lower,
        "upper": upper,
        "unit": np.array(target.units, object),
        "zone_ha": areas.zone_ha,
        **dict(zip(("total", "total_lower", "total_upper"), totals, strict=True)),
        "mapped_total": net * unit_factors * areas.mapped_ha,
        "total_unit": np.array(total_units, object),
        "estimator": estimators,
        "plots": plot_counts,
    }


def _estimate_hectares(
    means: ChangeStatistics, cell_counts: np.ndarray, areas: ZoneAreas, z_score: float
) -> dict[str, np.ndarray]:
    """Return the hectares of each change class, with bounds for gain and loss.

    They refer to the mapped part of each zone or, with UNMAPPED=extrapolate, to the whole zone.
    """
    false_alarm_rate = FALSE_ALARM_RATE / 2  # half of the false alarms are gains, and half losses
    max_false_alarm_fraction = false_alarm_rate + z_score * np.sqrt(false_alarm_rate / cell_counts)
    is_extrapolated = areas.unmapped == "extrapolate"
    columns: dict[str, np.ndarray] = {}
    for name, fraction, certain, possible in (
        ("gain", means.gain, means.certain_gain, means.possible_gain),
        ("loss", means.loss, means.certain_loss, means.possible_loss),
    ):
        fractions = fraction, (certain - max_false_alarm_fraction).clip(0), possible
        hectares: Any = [values * areas.mapped_ha for values in fractions]
        if is_extrapolated:
            hectares = areas.compute_totals(fractions, (0, 1))
            hectares = hectares[0], fractions[1] * areas.mapped_ha, hectares[2]
        columns.update(zip((f"{name}_ha", f"{name}_lower", f"{name}_upper"), hectares, strict=True))
    columns["unknown_ha"] = means.unknown * (areas.zone_ha if is_extrapolated else areas.mapped_ha)
    return columns


def _estimate_net_change(
    means: ChangeStatistics,
    cell_counts: np.ndarray,
    response: Response,
    stable_statistics: StableStatistics,
    shift: ShiftBounds,
    level: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean change (zone, field), and its lower and upper confidence limits.

    The mean predicted difference is corrected for its bias on stable cells, and for shrinkage.
    Each limit adds three errors in quadrature: that of the slope, the margin from noise and model
    error, and the change missed outside the area of applicability.
    """
    z_score = ndtri((1 + level) / 2)
    zone_margin = z_score * shift.cell_std * np.sqrt((1 - cell_counts / cell_counts[-1]).clip(0))
    bias_bounds = np.array([shift.lower - zone_margin, shift.upper + zone_margin])
    margin = z_score * _estimate_standard_error(means, cell_counts, response, stable_statistics)
    margins = np.hypot(margin, [means.missed_loss, means.missed_gain]) * response.shrinkage.slope
    difference = means.difference - stable_statistics.bias * (1 - means.unknown)
    return response.shrinkage.estimate_change(difference, margins, level, bias_bounds)


def _estimate_standard_error(
    means: ChangeStatistics,
    cell_counts: np.ndarray,
    response: Response,
    stable_statistics: StableStatistics,
) -> np.ndarray:
    """Return the standard error (zone, field) of the mean change between two dates.

    It combines the noise measured on unchanged cells with the model's error on changed cells.
    """
    block_counts = (cell_counts / BLOCK_SIDE**2).clip(1)
    variance = stable_statistics.mean_variance + stable_statistics.block_variance / block_counts
    variance = (
        variance + stable_statistics.cell_variance / cell_counts
    ) / response.shrinkage.slope**2
    return np.sqrt(variance + _estimate_model_variance(means, cell_counts, response))


def _estimate_model_variance(
    means: ChangeStatistics, cell_counts: np.ndarray, response: Response
) -> np.ndarray:
    """Return the variance (zone, field) of the mean change from model error on changed cells."""
    changed_fraction = means.gain + means.loss
    error = changed_fraction * _estimate_cell_error(means, response)
    independent_count = (changed_fraction * cell_counts / CELLS_PER_INDEPENDENT_ERROR).clip(1)
    gross_change = means.gross_difference / response.shrinkage.slope
    variance = error**2 * (SYSTEMATIC_ERROR_FRACTION**2 + 1 / independent_count)
    return variance + (MIN_RELATIVE_ERROR * gross_change) ** 2


def _estimate_cell_error(means: ChangeStatistics, response: Response) -> np.ndarray:
    """Return the standard error (zone, field) of the change of one cell of gain or loss.

    The cell has an independent model error at each date, capped at the size of its change.
    """
    gross_change = means.gross_difference / response.shrinkage.slope
    cell_change = gross_change / np.maximum(means.gain + means.loss, 1e-30)
    return np.minimum(np.sqrt(2) * response.rmse, cell_change)


def _widen_plot_margins(
    plot_estimate: PlotEstimate,
    means: ChangeStatistics,
    cell_counts: np.ndarray,
    response: Response,
    z_score: float,
) -> np.ndarray:
    """Return the margins (2, zone) below and above the plots' estimate of net change.

    The errors are concentrated in changed cells, which the plots may miss. A model-assisted zone
    therefore gets the variance of a few more plots on such cells. Any other zone gets the model's
    error on its own changed cells, which the pooled errors of the plots understate.
    """
    field, plot_means, change_variance = plot_estimate
    plot_counts = plot_means.plots.clip(1)
    changed_fraction = means.gain + means.loss + means.unknown
    changed_plot_count = PRIOR_CHANGED_PLOT_COUNT * (changed_fraction * plot_counts).clip(max=1)
    plot_variance = changed_plot_count * (_estimate_cell_error(means, response) / plot_counts) ** 2
    plot_variance += OVERFIT_VARIANCE_FRACTION * change_variance / plot_counts
    model_variance = _estimate_model_variance(means, cell_counts, response)
    variance = np.where(plot_means.assisted, plot_variance, model_variance)[:, field]
    missed_change = np.array([means.missed_loss, means.missed_gain]) * ~plot_means.assisted
    margins = np.array([plot_means.mean - plot_means.lower, plot_means.upper - plot_means.mean])
    return np.sqrt(margins[..., 0] ** 2 + z_score**2 * variance + missed_change[..., field] ** 2)
