"""A robust Whittaker smoother (Eilers 2003) for unevenly spaced dates.

The curve is piecewise linear between evenly spaced knots. It minimizes the weighted squared
residuals, plus a curvature penalty and a small slope penalty that prevents overshoot in long
gaps. docs/time-series.md has the formula.

The kernels solve a batch of `LANE_COUNT` cells at once, with one cell per SIMD lane. `system` is
a flattened (knot, 3, lane) array of the banded normal equations: the diagonal, the first
off-diagonal and the right-hand side. Solving replaces the right-hand side with the curve.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...jit import compile_inline, compile_kernel

LANE_COUNT = 128
# The normal equations are a flat (knot, 3, cell) array. These are the offsets of the diagonal, the
# off-diagonal and the right-hand side within one spline knot's row, and the size of that row.
DIAGONAL, OFF_DIAGONAL, VALUE, ROW_SIZE = 0, LANE_COUNT, 2 * LANE_COUNT, 3 * LANE_COUNT
PADDING_ROWS = 2  # rows at either end, so that the first and last knots need no special case
KNOT_SPACING = 1.0  # the distance between spline knots, in multiples of SMOOTHING
MAX_KNOT_INTERVALS = 4000
SLOPE_DECAY_LENGTH = 4  # a slope decays over this many multiples of SMOOTHING in a gap
RIDGE = 1e-5  # ridge penalty, relative to the curvature penalty; stabilizes float32 in long gaps
HALF_WEIGHT_RESIDUAL = 4  # a residual of this many mean absolute residuals halves a value's weight
# A value with a low initial weight regains at least half of the full weight if its residual is
# below HALF_WEIGHT_RESIDUAL / RESTORE_FACTOR mean absolute residuals.
RESTORE_FACTOR = 2


class SmootherDesign(NamedTuple):
    """The knots, the positions of the observations between them, and the penalty matrix."""

    days: np.ndarray  # (knot,): the day of each knot
    bands: np.ndarray  # (observation,): the input band of each observation
    knots: np.ndarray  # (observation,): the index of the preceding knot
    fractions: np.ndarray  # (observation,): the position between that knot and the next, 0 to 1
    penalty: np.ndarray  # (padded knot, 3): the diagonal and the first two off-diagonals

    @classmethod
    def from_days(
        cls, days: np.ndarray, bands: np.ndarray, ends: tuple[float, float], smoothing: float
    ) -> SmootherDesign:
        """Build the spline knots and roughness penalty of a Whittaker smoother.

        Observation i is input band `bands[i]`, on `days[i]`. The knots run from day `ends[0]` to
        day `ends[1]`, about `smoothing` days apart.
        """
        span = ends[1] - ends[0]
        knot_count = (
            int(np.clip(math.ceil(span / (KNOT_SPACING * smoothing)), 4, MAX_KNOT_INTERVALS)) + 1
        )
        knots, spacing = np.linspace(*ends, knot_count), span / (knot_count - 1)
        curvature_weight = smoothing**4 * len(days) / span / spacing**3
        slope_weight = curvature_weight * (spacing / (SLOPE_DECAY_LENGTH * smoothing)) ** 2
        penalty = np.zeros((knot_count + 2 * PADDING_ROWS, 3))
        for weight, stencil in (
            (curvature_weight, (1, -2, 1)),
            (slope_weight, (1, -1)),
            (RIDGE * curvature_weight, (1,)),
        ):
            for i, j in zip(*np.triu_indices(len(stencil)), strict=True):
                rows = slice(PADDING_ROWS + i, PADDING_ROWS + i + knot_count - len(stencil) + 1)
                penalty[rows, j - i] += weight * stencil[i] * stencil[j]
        return cls(
            knots.astype(np.float32),
            bands.astype(np.int64),
            *locate_between_knots(knots, days),
            penalty.astype(np.float32),
        )


def locate_between_knots(knots: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the knot before each day, and the day's fraction of that interval."""
    positions = np.interp(days, knots, np.arange(len(knots)))
    previous_knots = np.minimum(positions.astype(np.int64), len(knots) - 2)
    return previous_knots, (positions - previous_knots).astype(np.float32)


class CellBatch(NamedTuple):
    """The observations of `LANE_COUNT` cells, and statistics of each cell as (lane,)."""

    values: np.ndarray  # (band, lane): centred on the cell's mean, and 0 where nodata
    weights: np.ndarray  # (band, lane): 0 where nodata
    clear_counts: np.ndarray
    mean: np.ndarray
    low: np.ndarray  # the minimum of the uncentred values
    high: np.ndarray  # the maximum of the uncentred values
    scale: np.ndarray  # scratch space for the residual scale
    total: np.ndarray  # scratch space for sums of weights


@compile_kernel
def allocate_batch(band_count: int) -> CellBatch:
    """Return a zero-filled `CellBatch` for LANE_COUNT cells with `band_count` bands."""
    per_band, per_cell = (
        np.zeros((2, band_count, LANE_COUNT), np.float32),
        np.zeros((6, LANE_COUNT), np.float32),
    )
    return CellBatch(
        per_band[0],
        per_band[1],
        per_cell[0],
        per_cell[1],
        per_cell[2],
        per_cell[3],
        per_cell[4],
        per_cell[5],
    )


@compile_inline
def load_batch(
    cells: np.ndarray, initial_weights: np.ndarray, start: int, batch: CellBatch
) -> None:
    """Copy the time series of `LANE_COUNT` cells, from index `start`, into `batch`.

    `cells` and `initial_weights` are (date, cell). Each cell's values are centred on their mean,
    and its weights are normalized to a mean of 1. Nodata gets weight 0.
    """
    count, mean, low, high, total = (
        batch.clear_counts,
        batch.mean,
        batch.low,
        batch.high,
        batch.total,
    )
    zero = np.float32(0)
    for x in range(LANE_COUNT):
        count[x], mean[x], low[x], high[x], total[x] = 0, 0, np.inf, -np.inf, 0
    for band in range(len(cells)):
        values, weights = batch.values[band], batch.weights[band]
        band_values, band_weights = (
            cells[band, start : start + LANE_COUNT],
            initial_weights[band, start : start + LANE_COUNT],
        )
        for x in range(band_values.size):
            value, weight = band_values[x], band_weights[x]
            values[x], weights[x] = value, weight if value == value else zero
        for x in range(LANE_COUNT):
            value, minimum, maximum = values[x], low[x], high[x]
            low[x] = value if value < minimum else minimum
            high[x] = value if value > maximum else maximum
        for x in range(LANE_COUNT):
            value = values[x]
            count[x] += np.float32(value == value)
            mean[x] += value if value == value else zero
        for x in range(LANE_COUNT):
            total[x] += weights[x]
    for x in range(LANE_COUNT):
        mean[x], total[x] = mean[x] / count[x], count[x] / total[x]
    for band in range(len(cells)):
        values, weights = batch.values[band], batch.weights[band]
        for x in range(LANE_COUNT):
            centred = values[x] - mean[x]
            values[x] = centred if centred == centred else zero
            weights[x] *= total[x]


@compile_inline
def solve_curves(design: SmootherDesign, batch: CellBatch, system: np.ndarray) -> None:
    """Fit a Whittaker smoother to the weighted time series of each cell in `batch`.

    `system` is the flat (knot, 3, cell) workspace of the pentadiagonal normal equations.
    Afterwards, its right-hand sides hold the smoothed curves at the spline knots.
    """
    penalty, one = design.penalty, np.float32(1)
    for knot in range(len(penalty)):
        row, diagonal, off_diagonal = system[knot * ROW_SIZE :], penalty[knot, 0], penalty[knot, 1]
        for x in range(LANE_COUNT):
            row[DIAGONAL + x], row[OFF_DIAGONAL + x], row[VALUE + x] = diagonal, off_diagonal, 0
    for observation in range(len(design.bands)):
        values, weights = (
            batch.values[design.bands[observation]],
            batch.weights[design.bands[observation]],
        )
        row, fraction = (
            system[(design.knots[observation] + PADDING_ROWS) * ROW_SIZE :],
            design.fractions[observation],
        )
        for x in range(LANE_COUNT):
            left_weight, right_weight, value = (
                weights[x] * (one - fraction),
                weights[x] * fraction,
                values[x],
            )
            row[DIAGONAL + x] += left_weight * (one - fraction)
            row[OFF_DIAGONAL + x] += left_weight * fraction
            row[VALUE + x] += left_weight * value
            row[ROW_SIZE + DIAGONAL + x] += right_weight * fraction
            row[ROW_SIZE + VALUE + x] += right_weight * value
    # Forward Gaussian elimination, which stores the inverse of each pivot on the diagonal.
    for knot in range(len(design.days)):
        row, far_penalty, next_far_penalty = (
            system[knot * ROW_SIZE :],
            penalty[knot, 2],
            penalty[knot + 1, 2],
        )
        for x in range(LANE_COUNT):
            second_factor, off_diagonal = (
                far_penalty * row[DIAGONAL + x],
                row[ROW_SIZE + OFF_DIAGONAL + x],
            )
            first_factor = off_diagonal * row[ROW_SIZE + DIAGONAL + x]
            pivot = (
                row[2 * ROW_SIZE + DIAGONAL + x]
                - first_factor * off_diagonal
                - second_factor * far_penalty
            )
            row[2 * ROW_SIZE + DIAGONAL + x] = one / pivot
            row[2 * ROW_SIZE + OFF_DIAGONAL + x] -= first_factor * next_far_penalty
            row[2 * ROW_SIZE + VALUE + x] -= (
                first_factor * row[ROW_SIZE + VALUE + x] + second_factor * row[VALUE + x]
            )
    for knot in range(len(design.days) + PADDING_ROWS - 1, PADDING_ROWS - 1, -1):
        row, far_penalty = system[knot * ROW_SIZE :], penalty[knot, 2]
        for x in range(LANE_COUNT):
            solved_terms = (
                row[OFF_DIAGONAL + x] * row[ROW_SIZE + VALUE + x]
                + far_penalty * row[2 * ROW_SIZE + VALUE + x]
            )
            row[VALUE + x] = (row[VALUE + x] - solved_terms) * row[DIAGONAL + x]


@compile_inline
def get_curve_offset(knot: int) -> int:
    """Return the index, in the smoother's flat workspace, of the fitted values at spline `knot`."""
    return (knot + PADDING_ROWS) * ROW_SIZE + VALUE


@compile_inline
def reweight_outliers(
    design: SmootherDesign, system: np.ndarray, batch: CellBatch, residuals: np.ndarray
) -> None:
    """Update `batch.weights` from the residuals of the smoothed curves, for a robust refit.

    Observations far from their curve in `system` lose weight, and those close to it regain weight.
    `residuals` (date, cell) is scratch space.
    """
    scale, total, one = batch.scale, batch.total, np.float32(1)
    for x in range(LANE_COUNT):
        scale[x], total[x] = 1e-30, 0
    for band in range(len(residuals)):
        knot, fraction = design.knots[band], design.fractions[band]
        left_values, right_values = (
            system[get_curve_offset(knot) :],
            system[get_curve_offset(knot + 1) :],
        )
        values, weights, band_residuals = batch.values[band], batch.weights[band], residuals[band]
        for x in range(LANE_COUNT):
            band_residuals[x] = abs(
                values[x] - left_values[x] - (right_values[x] - left_values[x]) * fraction
            )
        for x in range(LANE_COUNT):
            weight = weights[x] if weights[x] < one else one
            weights[x] = weight
            scale[x] += band_residuals[x] * weight
            total[x] += weight
    for x in range(LANE_COUNT):
        scale[x] = total[x] / (np.float32(HALF_WEIGHT_RESIDUAL) * scale[x])
    for band in range(len(residuals)):
        weights, band_residuals = batch.weights[band], residuals[band]
        for x in range(LANE_COUNT):
            squared = band_residuals[x] * scale[x] * (band_residuals[x] * scale[x])
            reduced_weight = weights[x] / (one + squared * squared)
            restored_weight = np.float32(weights[x] > 0) / (
                one + np.float32(RESTORE_FACTOR**4) * squared * squared
            )
            weights[x] = restored_weight if restored_weight > reduced_weight else reduced_weight


@compile_inline
def restore_units(design: SmootherDesign, system: np.ndarray, batch: CellBatch) -> None:
    """Add each cell's mean back to its smoothed curve in `system`, and clip to its data range."""
    mean, low, high = batch.mean, batch.low, batch.high
    for knot in range(len(design.days)):
        curve = system[get_curve_offset(knot) :]
        for x in range(LANE_COUNT):
            value = curve[x] + mean[x]
            value = low[x] if value < low[x] else value
            curve[x] = high[x] if value > high[x] else value
