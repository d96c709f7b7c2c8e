"""The public function `time_series`: smoothing, gap filling and phenology metrics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...jit import compile_kernel
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.masks import apply_user_mask
from ...raster.source import MAX_BANDS, Source, View
from .loading import open_daily_values
from .observation_weights import WEIGHT_HALO, compute_observation_weights, get_weight_window
from .phenology import (
    DAYS_PER_YEAR,
    PHENOLOGY_METRICS,
    WORKSPACE_SIZE,
    compute_phenology_metrics,
    find_peak_days,
    find_periodic_lanes,
)
from .settings import SeriesSettings
from .smoothing import (
    LANE_COUNT,
    ROW_SIZE,
    SmootherDesign,
    allocate_batch,
    get_curve_offset,
    load_batch,
    locate_between_knots,
    restore_units,
    reweight_outliers,
    solve_curves,
)

DAY = np.timedelta64(1, "D")
MIN_PERIODIC_DAYS = 330  # in days; a series of at least this span may be treated as periodic
# The periodic curve is fitted to the observations of all years, by day of the year. To avoid edge
# effects, they are repeated before 1 January and after 31 December, for the longer of
# OVERLAP_FACTOR * SMOOTHING days and OVERLAP_DATE_COUNT median intervals between observations.
OVERLAP_FACTOR = 6
OVERLAP_DATE_COUNT = 3


@expose_function(SeriesSettings, "image")
def time_series(settings: SeriesSettings, engine: Engine) -> Map:
    """Smooth a series and fill its gaps, as (date, row, column) with a band every `step` days.

    The method is a robust Whittaker smoother. `details.season()` returns the phenology metrics.

    >>> dates = np.arange("2024-01-01", "2025-01-01", 10, "datetime64[D]")
    >>> ndvi = np.sin(np.linspace(0, np.pi, 37))[:, None, None] * np.ones((4, 5))
    >>> time_series(ndvi, dates=dates, step=120).names
    ('2024-01-01', '2024-04-30', '2024-08-28', '2024-12-26')
    """
    result = prepare_smoothing(settings, engine)
    return Map.from_sources(engine, result.build_source(series=True, season=False), details=result)


class SmoothingPlan(NamedTuple):
    """The smoother designs and output dates, which all cells share."""

    full_series: SmootherDesign  # the smoother of the observations in date order
    year: SmootherDesign  # the smoother by day of the year; `full_series` if not `periodic`
    periodic: bool  # whether the series spans at least MIN_PERIODIC_DAYS
    multi_year: bool
    first_knot: int  # the first knot of `year` within the calendar year
    last_knot: int  # the last knot of `year` within the calendar year
    knots: np.ndarray  # (output date,): the preceding knot of `full_series`
    fractions: np.ndarray  # (output date,): the position between that knot and the next, 0 to 1

    @classmethod
    def from_days(
        cls, days: np.ndarray, output_days: np.ndarray, smoothing: float
    ) -> SmoothingPlan:
        """Build the smoothers of the series and, if it covers a year, of its annual cycle.

        `days` (observations) and `output_days` count from 1 January of the first year. `smoothing`
        is in days.
        """
        ends, bands = (days.min(), days.max()), np.arange(len(days))
        full_series = year = SmootherDesign.from_days(days, bands, ends, smoothing)
        first_knot, last_knot, periodic = (
            0,
            len(full_series.days) - 1,
            bool(np.ptp(days) >= MIN_PERIODIC_DAYS),
        )
        if periodic:
            interval = float(np.median(np.diff(np.sort(days % DAYS_PER_YEAR))))
            overlap = min(
                max(OVERLAP_FACTOR * smoothing, OVERLAP_DATE_COUNT * interval), DAYS_PER_YEAR
            )
            repeated_days = (
                days % DAYS_PER_YEAR + DAYS_PER_YEAR * np.array([[-1], [0], [1]])
            ).ravel()
            in_range = abs(repeated_days - DAYS_PER_YEAR / 2) <= DAYS_PER_YEAR / 2 + overlap
            year = SmootherDesign.from_days(
                repeated_days[in_range],
                np.tile(bands, 3)[in_range],
                (-overlap, DAYS_PER_YEAR + overlap),
                smoothing,
            )
            first_knot, last_knot = np.flatnonzero((year.days >= 0) & (year.days < DAYS_PER_YEAR))[
                [0, -1]
            ].tolist()
        multi_year = bool(np.ptp(days) > DAYS_PER_YEAR)
        return cls(
            full_series,
            year,
            periodic,
            multi_year,
            first_knot,
            last_knot,
            *locate_between_knots(full_series.days, output_days),
        )


@dataclass(frozen=True)
class Smoothing:
    """The `details` of `time_series`, from which both of its outputs are computed lazily."""

    source: Source  # the clear values, with a band for each date
    mask: Source | None
    plan: SmoothingPlan
    names: tuple[str, ...]

    def build_source(self, series: bool, season: bool) -> Source:
        """Return a source with smoothed bands if `series`, and phenology metrics if `season`."""

        def smooth_and_mask(full_extent: Source) -> Source:
            """Return the lazily smoothed raster, with MASK applied if it has phenology metrics."""
            smoothed = _SmoothedSource(full_extent, self, series, season)
            return apply_user_mask(smoothed, self.mask) if self.mask and season else smoothed

        return self.source.derive_from_full_extent(smooth_and_mask)

    def season(self, threads: int | None = None) -> Map:
        """Return the phenology metrics, as (metric, row, column)."""
        with Engine(threads) as engine:
            return Map.from_sources(engine, self.build_source(series=False, season=True))


def prepare_smoothing(settings: SeriesSettings, engine: Engine) -> Smoothing:
    """Open and check the series, and plan its smoothing. No curve is fitted yet."""
    source = open_daily_values(settings, engine)
    dates = np.array(source.names, "datetime64[D]")
    output_dates = np.arange(dates.min(), dates.max() + DAY, settings.step * DAY)
    require(
        len(output_dates) <= MAX_BANDS,
        f"{dates.min()} to {dates.max()} makes {len(output_dates):,} bands at this "
        f"STEP, and the limit "
        f"is {MAX_BANDS:,}. Raise STEP.",
    )
    engine.feedback.info(f"{len(dates)} dates, from {dates.min()} to {dates.max()}.")
    new_year = dates.min().astype("datetime64[Y]")
    days, output_days = (
        (date_array - new_year).astype(float) for date_array in (dates, output_dates)
    )
    plan = SmoothingPlan.from_days(days, output_days, settings.smoothing)
    return Smoothing(source, settings.mask, plan, tuple(map(str, output_dates)))


class _SmoothedSource(View):
    """A lazy view with the smoothed bands, followed by the phenology metrics."""

    def __init__(self, source: Source, smoothing: Smoothing, series: bool, season: bool) -> None:
        super().__init__(source)
        self.plan = smoothing.plan
        date_names = smoothing.names if series else ()
        self.date_count = len(date_names)
        self.names = date_names + (PHENOLOGY_METRICS if season else ())
        self.halo = self.halo + WEIGHT_HALO
        self.scratch_bytes = source.cell_bytes + 10 * len(source.names)
        # Each tile also reads a margin of WEIGHT_HALO cells, which would dominate smaller tiles.
        self.min_tile_side = min(256 if len(source.names) <= 100 else 64, self.max_tile_side)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the smoothed dates, then the phenology metrics, as (band, row, column)."""
        read_window = get_weight_window(window)
        cells = self.source.read(read_window)
        out = np.empty((len(self.names), window.cell_count), np.float32)
        initial_weights = compute_observation_weights(window, cells).reshape(-1, window.cell_count)
        cells = np.ascontiguousarray(cells[window.get_slices_in(read_window)]).reshape(
            -1, window.cell_count
        )
        _smooth_cells(
            cells, initial_weights, self.plan, out[: self.date_count], out[self.date_count :]
        )
        return out.reshape(-1, *window.shape)


@compile_kernel
def _smooth_cells(
    cells: np.ndarray,
    initial_weights: np.ndarray,
    plan: SmoothingPlan,
    series: np.ndarray,
    season: np.ndarray,
) -> None:
    """Smooth each cell's time series robustly, and compute its phenology metrics.

    `cells` and `initial_weights` are (date, cell). The results are written to `series` (output
    date, cell) and `season` (metric, cell). An output without rows is skipped.
    """
    batch, residuals = allocate_batch(len(cells)), np.empty((len(cells), LANE_COUNT), np.float32)
    system = np.empty(
        max(len(plan.full_series.penalty), len(plan.year.penalty)) * ROW_SIZE, np.float32
    )
    metrics = np.empty(len(PHENOLOGY_METRICS) * LANE_COUNT, np.float32)
    periodic_metrics = np.empty(len(PHENOLOGY_METRICS) * LANE_COUNT, np.float32)
    is_periodic, workspace = (
        np.full(LANE_COUNT, plan.multi_year),
        np.empty(WORKSPACE_SIZE, np.float32),
    )
    last_knot = len(plan.full_series.days) - 1
    for start in range(0, cells.shape[1], LANE_COUNT):
        load_batch(cells, initial_weights, start, batch)
        solve_curves(plan.full_series, batch, system)
        reweight_outliers(plan.full_series, system, batch, residuals)
        if len(series) or not plan.multi_year:
            solve_curves(plan.full_series, batch, system)
            find_peak_days(system, plan.full_series.days, 0, last_knot, metrics)
            restore_units(plan.full_series, system, batch)
        for date in range(len(series)):
            left_values, right_values = (
                system[get_curve_offset(plan.knots[date]) :],
                system[get_curve_offset(plan.knots[date] + 1) :],
            )
            out_row, fraction = series[date, start : start + LANE_COUNT], plan.fractions[date]
            for x in range(out_row.size):
                out_row[x] = left_values[x] + (right_values[x] - left_values[x]) * fraction
        if not len(season):
            continue
        if plan.periodic and not plan.multi_year:
            find_periodic_lanes(system, plan.full_series, batch, workspace, is_periodic)
        if not is_periodic.all():
            compute_phenology_metrics(system, plan.full_series.days, 0, last_knot, False, metrics)
        if plan.periodic:
            solve_curves(plan.year, batch, system)
            # Search one extra knot at each end, to find a peak that lies across the year boundary,
            # between `plan.last_knot` and `plan.first_knot`.
            find_peak_days(
                system, plan.year.days, plan.first_knot - 1, plan.last_knot + 1, periodic_metrics
            )
            restore_units(plan.year, system, batch)
            compute_phenology_metrics(
                system, plan.year.days, plan.first_knot, plan.last_knot, True, periodic_metrics
            )
        for band in range(len(season) - 1):
            out_row, offset = season[band, start : start + LANE_COUNT], band * LANE_COUNT
            for x in range(out_row.size):
                out_row[x] = periodic_metrics[offset + x] if is_periodic[x] else metrics[offset + x]
        out_row = season[-1, start : start + LANE_COUNT]
        for x in range(out_row.size):
            out_row[x] = batch.clear_counts[x]
