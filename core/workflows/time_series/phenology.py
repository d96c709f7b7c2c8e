"""Phenology metrics of a smoothed curve: its levels, and its green-up, peak and senescence days.

The kernels process a batch of cells; see `smoothing` for the layout of `system`. Their output
`out` is a flattened (metric, lane) array.
"""

from __future__ import annotations

import numpy as np

from ...jit import compile_inline
from .smoothing import LANE_COUNT, ROW_SIZE, CellBatch, SmootherDesign, get_curve_offset

PHENOLOGY_METRICS = (
    "mean",
    "least",
    "peak",
    "amplitude",
    "greenup",
    "peak_day",
    "senescence",
    "clear_dates",
)
DAYS_PER_YEAR = 365.25
# The start index of each metric in the kernels' flat (metric, cell) output array. PEAK_KNOT is
# scratch space for the index of the spline knot at which a curve is highest.
MEAN, MINIMUM, PEAK, AMPLITUDE, GREENUP, PEAK_DAY, SENESCENCE, PEAK_KNOT = (
    index * LANE_COUNT for index in range(8)
)
# The start index of each statistic in the flat (statistic, cell) scratch array of
# `find_periodic_lanes`, and that array's size.
LOW, HIGH, MAX_STEP, FIRST_DAY, LAST_DAY, WORKSPACE_SIZE = (
    index * LANE_COUNT for index in range(6)
)
END_TOLERANCE = 0.15  # noise between the ends of a periodic curve, relative to its amplitude


@compile_inline
def find_peak_days(
    system: np.ndarray, days: np.ndarray, first_knot: int, last_knot: int, out: np.ndarray
) -> None:
    """Find the day on which each cell's smoothed time series peaks, by parabolic interpolation.

    `system` holds the curves of `LANE_COUNT` cells at the spline knots `days`, and the search
    covers `first_knot` to `last_knot`. The days are written to `out[PEAK_DAY:]`. Call this before
    `restore_units`, which may clip the top of a curve to a plateau.
    """
    for x in range(LANE_COUNT):
        out[PEAK + x], out[PEAK_KNOT + x] = -np.inf, first_knot
    for knot in range(first_knot, last_knot + 1):
        curve, index = system[get_curve_offset(knot) :], np.float32(knot)
        for x in range(LANE_COUNT):
            value, peak = curve[x], out[PEAK + x]
            out[PEAK_KNOT + x] = index if value > peak else out[PEAK_KNOT + x]
            out[PEAK + x] = value if value > peak else peak
    # Refine the day to the vertex of the parabola through the highest knot and its neighbours.
    for x in range(LANE_COUNT):
        peak_knot = int(out[PEAK_KNOT + x])
        before, after = (
            system[get_curve_offset(peak_knot - 1) + x],
            system[get_curve_offset(peak_knot + 1) + x],
        )
        curvature = 2 * out[PEAK + x] - before - after
        is_interior = 0 < peak_knot < len(days) - 1 and curvature > 0
        shift = min(max((after - before) / (2 * curvature), -0.5), 0.5) if is_interior else 0.0
        out[PEAK_DAY + x] = days[peak_knot] + shift * (days[1] - days[0])


@compile_inline
def compute_phenology_metrics(
    system: np.ndarray,
    days: np.ndarray,
    first_knot: int,
    last_knot: int,
    closed: bool,
    out: np.ndarray,
) -> None:
    """Write each cell's mean, minimum, peak, amplitude, and green-up, peak and senescence days.

    `system` holds the smoothed curves of `LANE_COUNT` cells at the spline knots `days`, of which
    `first_knot` to `last_knot` are used. A `closed` curve is periodic. `out` is a flat (metric,
    cell) array, and must already hold the result of `find_peak_days`. Green-up and senescence are
    the days on which a curve crosses half its amplitude. A missing crossing or peak is NaN.
    """
    half, spacing, year = np.float32(0.5), days[1] - days[0], np.float32(DAYS_PER_YEAR)
    wrap_gap = days[first_knot] + year - days[last_knot] if closed else np.float32(0)
    _compute_curve_levels(system, first_knot, last_knot, wrap_gap / spacing, out)
    # Until the last loop, GREENUP and SENESCENCE hold days relative to the peak.
    for x in range(LANE_COUNT):
        out[AMPLITUDE + x] = out[PEAK + x] - out[MINIMUM + x]
        out[GREENUP + x], out[SENESCENCE + x] = -np.inf, np.inf
    period = year if closed else np.float32(np.inf)
    for knot in range(first_knot, last_knot + closed):
        wraps = knot == last_knot
        start_values, end_values = (
            system[get_curve_offset(knot) :],
            system[get_curve_offset(first_knot if wraps else knot + 1) :],
        )
        day, length = days[knot], wrap_gap if wraps else spacing
        for x in range(LANE_COUNT):
            threshold = out[MINIMUM + x] + half * out[AMPLITUDE + x]
            start_excess, end_excess = start_values[x] - threshold, end_values[x] - threshold
            crossing = day + length * start_excess / (start_excess - end_excess) - out[PEAK_DAY + x]
            earlier = crossing - period if crossing > 0 else crossing
            later = crossing + period if crossing < 0 else crossing
            rises = (start_excess < 0) & (end_excess >= 0) & (earlier > out[GREENUP + x])
            falls = (start_excess >= 0) & (end_excess < 0) & (later < out[SENESCENCE + x])
            out[GREENUP + x] = earlier if rises else out[GREENUP + x]
            out[SENESCENCE + x] = later if falls else out[SENESCENCE + x]
    for x in range(LANE_COUNT):
        peak_day, peak = out[PEAK_DAY + x], out[PEAK + x]
        # A non-periodic curve whose maximum is at its first or last knot may peak outside the
        # observed period, so its peak day is NaN.
        highest_end = max(
            system[get_curve_offset(first_knot) + x], system[get_curve_offset(last_knot) + x]
        )
        has_peak = peak > (out[MINIMUM + x] if closed else highest_end)
        out[GREENUP + x] = _to_day_of_year(peak_day + out[GREENUP + x])
        out[SENESCENCE + x] = _to_day_of_year(peak_day + out[SENESCENCE + x])
        out[PEAK_DAY + x] = _to_day_of_year(peak_day) if has_peak else np.nan


@compile_inline
def find_periodic_lanes(
    system: np.ndarray,
    design: SmootherDesign,
    batch: CellBatch,
    workspace: np.ndarray,
    is_periodic: np.ndarray,
) -> None:
    """Set `is_periodic` for each cell of `batch` whose one-year curve ends where it starts.

    `system` holds the smoothed curves. A curve counts as periodic if its steepest slope would cover
    the difference of its ends in the days from the last observation to the first one of the next
    year. Otherwise the cell changed during the year, and joining the ends would create a false
    green-up or senescence day.
    """
    last_knot, spacing = len(design.days) - 1, design.days[1] - design.days[0]
    start, end = system[get_curve_offset(0) :], system[get_curve_offset(last_knot) :]
    for x in range(LANE_COUNT):
        workspace[LOW + x] = workspace[HIGH + x] = start[x]
        workspace[MAX_STEP + x] = 0
        workspace[FIRST_DAY + x], workspace[LAST_DAY + x] = np.inf, -np.inf
    for knot in range(last_knot):
        curve = system[get_curve_offset(knot) :]
        for x in range(LANE_COUNT):
            value, low, high = curve[ROW_SIZE + x], workspace[LOW + x], workspace[HIGH + x]
            step, max_step = abs(value - curve[x]), workspace[MAX_STEP + x]
            workspace[LOW + x] = value if value < low else low
            workspace[HIGH + x] = value if value > high else high
            workspace[MAX_STEP + x] = step if step > max_step else max_step
    for band in range(len(design.bands)):
        weights = batch.weights[band]
        day = design.days[design.knots[band]] + design.fractions[band] * spacing
        for x in range(LANE_COUNT):
            first_day, last_day = workspace[FIRST_DAY + x], workspace[LAST_DAY + x]
            workspace[FIRST_DAY + x] = day if (weights[x] > 0) & (day < first_day) else first_day
            workspace[LAST_DAY + x] = day if (weights[x] > 0) & (day > last_day) else last_day
    for x in range(LANE_COUNT):
        gap_steps = (workspace[FIRST_DAY + x] + DAYS_PER_YEAR - workspace[LAST_DAY + x]) / spacing
        tolerance = END_TOLERANCE * (workspace[HIGH + x] - workspace[LOW + x])
        # The comparison is false for a cell without observations (NaN), so that cell counts as
        # periodic and does not trigger the computation of non-periodic metrics.
        ends_differ = abs(end[x] - start[x]) > workspace[MAX_STEP + x] * gap_steps + tolerance
        is_periodic[x] = not ends_differ


@compile_inline
def _compute_curve_levels(
    system: np.ndarray, first_knot: int, last_knot: int, wrap_gap: float, out: np.ndarray
) -> None:
    """Write the time-weighted mean, minimum and maximum of each cell's smoothed curve to `out`.

    `system` holds the curves at evenly spaced spline knots, and `out` is a flat (metric, cell)
    array. `wrap_gap` is the distance from `last_knot` to `first_knot` of the next year, in knot
    spacings, or 0 for a curve that is not periodic.
    """
    curve = system[get_curve_offset(first_knot) :]
    for x in range(LANE_COUNT):
        out[MEAN + x] = 0
        out[MINIMUM + x] = out[PEAK + x] = curve[x]
    for knot in range(first_knot, last_knot + 1):
        curve = system[get_curve_offset(knot) :]
        weight = np.float32(
            ((1 + wrap_gap) / 2 if knot in (first_knot, last_knot) else 1)
            / (last_knot - first_knot + wrap_gap)
        )
        for x in range(LANE_COUNT):
            value, minimum, peak = curve[x], out[MINIMUM + x], out[PEAK + x]
            out[MEAN + x] += weight * value
            out[MINIMUM + x] = value if value < minimum else minimum
            out[PEAK + x] = value if value > peak else peak


@compile_inline
def _to_day_of_year(day: float) -> float:
    """Convert days since 1 January to a 1-based day of the year. An infinite `day` gives NaN."""
    return day - np.floor(day / DAYS_PER_YEAR) * DAYS_PER_YEAR + 1
