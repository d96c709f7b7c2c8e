"""Draw a probability sample of plots that is balanced over space and over the band values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...api.decorators import expose_function
from ...errors import require
from ...modeling.area_estimation.stratified_sample import MIN_STRATUM_PLOTS
from ...raster.crs import compute_lon_lat
from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...statistics.band_statistics import BandStatistics
from ...vector.locating import locate_features, read_cells
from ...vector.plan_columns import PLAN_REFERENCE_FIELD, PLAN_STRATUM_FIELD, PLAN_WEIGHT_FIELD
from ...vector.strata import Strata, compute_stratum_areas, open_strata
from ...vector.table import Table, make_unique_names
from .allocation import allocate_plots
from .candidates import (
    SpacingConstraint,
    compute_candidate_counts,
    draw_stratified_candidates,
    draw_unstratified_candidates,
)
from .sample_size import ErrorForecast, build_error_forecast
from .selection import select_plots
from .settings import DEFAULT_PLOT_COUNT, MAX_STRATUM_COUNT, PlanSettings


@expose_function(PlanSettings, "image", "count")
def plan_plots(settings: PlanSettings, engine: Engine) -> Table:
    """The plots in their `order`, with their `weight` in hectares. Its `cells` locate them.

    With `strata`, each plot has its `stratum`. The column `reference` is empty, for observations.
    An array's cells are 1 metre wide; `ArraySource(image, grid)` says otherwise.

    >>> plan_plots(np.random.default_rng(0).random((3, 40, 50)), 20).cells.shape
    (20, 2)
    """
    return make_plan(settings, engine).table


@dataclass(frozen=True)
class Plan:
    table: Table
    hectares: float  # the area in which a plot could be drawn
    excluded_hectares: float  # the area within MIN_SPACING of an existing plot
    band_statistics: BandStatistics
    values: np.ndarray  # (band, plot): the band values at the new plots
    existing_centres: np.ndarray  # (n, 2) rows and columns of the existing plots
    strata: Strata | None
    stratum_indices: np.ndarray  # (plot,)
    forecast: ErrorForecast | None  # None without MODEL or USERS_ACCURACY

    @property
    def coverage_summary(self) -> str:
        """Report text with the hectares that the sample represents, and those it excludes."""
        summary = (
            f"The sample represents {_format_hectares(self.hectares)}, the sum of its weights."
        )
        if self.strata and self.strata.unstratified_hectares:
            outside = _format_hectares(self.strata.unstratified_hectares)
            summary += f" It excludes {outside} of INPUT outside STRATA."
        if not self.excluded_hectares:
            return summary
        total = self.hectares + self.excluded_hectares
        return (
            f"{summary} Of the whole {_format_hectares(total)}, MIN_SPACING to the existing plots "
            f"excludes {_format_hectares(self.excluded_hectares)} "
            f"({self.excluded_hectares / total:.0%}), about which the sample gives no information."
        )


def _format_hectares(hectares: float) -> str:
    return f"{hectares:,.0f} ha" if hectares >= 100 else f"{hectares:.3g} ha"


def make_plan(settings: PlanSettings, engine: Engine) -> Plan:
    """Choose the sample size, allocate it to the strata, and draw the plots with their weights."""
    source = settings.image
    existing_centres = _locate_existing_plots(settings, engine)
    strata = _load_strata(settings, engine)
    forecast = build_error_forecast(settings, strata, len(existing_centres), engine)
    plot_count = settings.count or DEFAULT_PLOT_COUNT
    if forecast and settings.target_error:
        plot_count = engine.run(forecast.find_plot_count, settings.target_error)

    spacing = SpacingConstraint.from_plots(
        CellMetrics(source.grid), existing_centres, settings.min_spacing
    )
    if strata:
        plot_counts = _allocate_to_strata(settings, strata, plot_count)
        candidates = draw_stratified_candidates(
            source, strata, plot_counts, spacing, settings.seed, engine
        )
    else:
        plot_counts = np.array([plot_count], np.int64)
        candidates = draw_unstratified_candidates(
            source, plot_count, spacing, settings.seed, engine
        )
    capacities = np.array([len(cells) for cells in candidates.cells], np.int64)
    _require_capacity(settings, strata, plot_counts, capacities)

    rng = np.random.default_rng(settings.seed)
    existing_cells = np.floor(existing_centres).astype(np.int64)
    existing_cells = existing_cells[
        ((existing_cells >= 0) & (existing_cells < source.grid.window.shape)).all(axis=1)
    ]
    max_existing_count = compute_candidate_counts(plot_counts).sum()
    existing_cells = existing_cells[rng.permutation(len(existing_cells))[:max_existing_count]]
    selection = select_plots(source, candidates, plot_counts, existing_cells, rng, engine)

    centres = selection.cells + 0.5
    longitude, latitude = compute_lon_lat(source.grid, centres)
    columns = {
        "order": np.arange(1, plot_count + 1, dtype=np.int64),
        "weight": selection.weights,
        "latitude": latitude,
        "longitude": longitude,
        PLAN_WEIGHT_FIELD: selection.weights.copy(),
    }
    if strata:
        columns[PLAN_STRATUM_FIELD] = np.array(strata.names)[selection.stratum_indices]
    columns[PLAN_REFERENCE_FIELD] = np.full(plot_count, None, object)
    hectares = float(candidates.hectares.sum())
    plan = Plan(
        Table(columns, centres, grid=source.grid),
        hectares,
        candidates.total_hectares - hectares if settings.min_spacing else 0.0,
        candidates.band_statistics,
        read_cells(source, selection.cells, engine),
        existing_centres,
        strata,
        selection.stratum_indices,
        forecast,
    )
    engine.feedback.info(plan.coverage_summary)
    if forecast:
        engine.feedback.info(engine.run(forecast.describe_error, plot_count))
    return plan


def _locate_existing_plots(settings: PlanSettings, engine: Engine) -> np.ndarray:
    """Return the (n, 2) fractional rows and columns of the features of PLOTS."""
    if not settings.plots:
        return np.empty((0, 2))
    centres, _, reasons = locate_features(settings.plots, settings.image.grid, 1)
    if all(reasons):
        engine.feedback.warn(f"No feature of {settings.plots.label} lies on the area.")
    return centres[~np.isnan(centres).any(axis=1)]


def _load_strata(settings: PlanSettings, engine: Engine) -> Strata | None:
    """Measure and validate the strata of STRATA, or return None if it is empty."""
    if settings.strata is None:
        return None
    source = open_strata(settings.strata, settings.strata_field, settings.image.grid)
    strata = compute_stratum_areas(source, settings.image, engine)
    require(
        len(strata.names) <= MAX_STRATUM_COUNT,
        f"STRATA has {len(strata.names):,} strata, and the limit is {MAX_STRATUM_COUNT}. Merge "
        "classes, or group polygons with STRATA_FIELD.",
    )
    index = int(strata.cell_counts.argmin())
    require(
        strata.cell_counts[index] >= MIN_STRATUM_PLOTS,
        f"Stratum {strata.names[index][:40]} of STRATA has one valid cell, and its variance needs "
        f"{MIN_STRATUM_PLOTS} plots. Merge it with another stratum, or exclude it with MASK.",
    )
    # The layer identifies a stratum by its name, so classes with equal names get a suffix.
    return strata._replace(names=make_unique_names(strata.names))


def _allocate_to_strata(settings: PlanSettings, strata: Strata, plot_count: int) -> np.ndarray:
    """Return the plot count (stratum,) of each stratum, or raise `InputError` if none is valid."""
    min_count = MIN_STRATUM_PLOTS * len(strata.names)
    require(
        plot_count >= min_count,
        f"COUNT is {plot_count}, but each of the {len(strata.names)} strata needs "
        f"{MIN_STRATUM_PLOTS} plots for its variance. Raise COUNT to {min_count}, or merge strata.",
    )
    counts = allocate_plots(settings.allocation, plot_count, strata.hectares, strata.cell_counts)
    _require_capacity(settings, strata, counts, strata.cell_counts)
    return counts


def _require_capacity(
    settings: PlanSettings, strata: Strata | None, plot_counts: np.ndarray, capacities: np.ndarray
) -> None:
    """Raise `InputError` if any of `plot_counts` (stratum,) exceeds its count of eligible cells."""
    index = int((plot_counts - capacities).argmax())
    capacity, plot_count = capacities[index], plot_counts[index]
    remedy = "Raise TARGET_ERROR" if settings.target_error else "Lower COUNT"
    if settings.min_spacing:
        remedy += ", lower MIN_SPACING"
    if strata:
        message = (
            f"Stratum {strata.names[index][:40]} of STRATA has room for {capacity:,} new plots, "
            f"and ALLOCATION={settings.allocation} gives it {plot_count:,} of "
            f"{plot_counts.sum():,}. {remedy}, change ALLOCATION, or merge it with another stratum."
        )
    else:
        requirement = "TARGET_ERROR needs" if settings.target_error else "COUNT is"
        message = (
            f"The area has room for about {capacity:,} new plots, and {requirement} "
            f"{plot_count:,}. {remedy}, or widen AREA."
        )
    require(capacity >= plot_count, message)
