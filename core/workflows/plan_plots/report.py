"""The HTML report of a sampling plan."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...raster.preview import Preview
from ...report.figures import ACCENT_COLOUR, PRIMARY_COLOUR, Chart, plot_map
from ...report.page import Picture, Report, Section, format_number
from ...vector.plan_columns import PLAN_REFERENCE_FIELD, PLAN_WEIGHT_FIELD
from ...vector.table import Table
from .sample_size import ErrorForecast
from .settings import ALLOCATIONS, MAX_PLOT_COUNT
from .workflow import Plan

CURVE_POINT_COUNT = 14
CURVE_SIZE_RATIO = 4  # the curve spans this factor below and above the planned sample size


def build_plan_report(plan: Plan, preview: Preview, show_plots: bool) -> Report:
    """Build the HTML report of a field sampling plan: its map, balance and list of plots."""
    weights = plan.table["weight"]
    source = plan.band_statistics.source
    cells = np.asarray(plan.table.cells)
    min_weight = format_number(weights.min())
    max_weight = format_number(weights.max())
    weight_range = min_weight if min_weight == max_weight else f"{min_weight} to {max_weight}"
    summary = [
        f"{len(weights):,} plots were drawn from {format_number(plan.hectares)} ha, as a "
        "spatially balanced sample that also covers the values of the bands. Each plot represents "
        f"{weight_range} ha.",
        plan.coverage_summary,
        "Measure each plot at its planned location, and keep the layer's fields, which the totals "
        "need. If time may run short, follow the order: the first half, or quarter, is also a "
        "spatially balanced sample.",
    ]
    if plan.forecast:
        summary.insert(1, plan.forecast.describe_error(len(weights)))
    points = {"planned": cells}
    if show_plots:
        points["existing"] = plan.existing_centres
    balance = {
        "band": np.array(source.names),
        "mean of the area": plan.band_statistics.moments.mean,
        "weighted mean of the plots": plan.values @ weights / weights.sum(),
        "standard error of random plots": np.sqrt(
            plan.band_statistics.moments.squared_deviations
            / plan.band_statistics.valid_cell_count
            / len(weights)
        ),
    }
    plots = {name: _format_coordinate_column(plan.table, name) for name in plan.table.columns}
    del plots[PLAN_WEIGHT_FIELD], plots[PLAN_REFERENCE_FIELD]
    sections = [
        Section("Map", plot_map(source.names[0], preview, points=points, width=7)),
        *([_build_strata_section(plan, plan.strata.names)] if plan.strata else []),
        *([_build_forecast_section(plan.forecast, len(weights))] if plan.forecast else []),
        Section("Balance", "How well the plots represent each band's mean.", Table(balance)),
        Section("Plots", Table(plots)),
    ]
    return Report("Plan of field plots", summary, sections, ())


def _build_strata_section(plan: Plan, names: list[str]) -> Section:
    """Tabulate the area, plot count and mean weight of the strata with these `names`."""
    hectares = np.bincount(plan.stratum_indices, plan.table["weight"])
    plot_counts = np.bincount(plan.stratum_indices).astype(np.int64)
    columns = {
        "stratum": names,
        "area (ha)": hectares,
        "area (%)": 100 * hectares / hectares.sum(),
        "plots": plot_counts,
        "hectares per plot": hectares / plot_counts,
    }
    return Section("Strata", Table(columns))


def _build_forecast_section(forecast: ErrorForecast, plot_count: int) -> Section:
    """Plot and tabulate the expected error against the sample size, around `plot_count`."""
    min_count = max(plot_count // CURVE_SIZE_RATIO, forecast.min_plot_count)
    max_count = min(max(plot_count, min_count) * CURVE_SIZE_RATIO, MAX_PLOT_COUNT)
    counts = np.geomspace(min_count, max_count, CURVE_POINT_COUNT).round().astype(np.int64)
    counts = np.union1d(counts, [max(plot_count, min_count)])
    errors = {
        allocation: np.transpose(
            [
                replace(forecast, allocation=allocation).predict_errors(int(count))
                for count in counts
            ]
        )
        for allocation in (ALLOCATIONS if forecast.strata else [forecast.allocation])
    }
    text = (
        f"The error is the half-width of the {100 * forecast.confidence_level:g}% confidence "
        f"interval, in percent of {forecast.simulator.estimand}. The line is the median of "
        f"simulated surveys, and the band holds 8 of 10. Both assume {forecast.variance_source}."
    )
    columns = {"plots": counts} | {
        f"error (%), {allocation}" if forecast.strata else "error (%)": medians
        for allocation, (_, medians, _) in errors.items()
    }
    picture = _plot_error_curve(counts, errors, forecast.allocation, plot_count)
    return Section("Error against sample size", text, picture, Table(columns))


def _plot_error_curve(
    counts: np.ndarray, errors: dict[str, np.ndarray], allocation: str, plot_count: int
) -> Picture:
    """Plot the `errors` (quantile, count) of each allocation, and mark the plan's `plot_count`."""
    chart = Chart("Error against sample size", 7, 3.6)
    lower, medians, upper = errors[allocation]
    chart.axes.fill_between(counts, lower, upper, color=PRIMARY_COLOUR, alpha=0.2, linewidth=0)
    label = allocation if len(errors) > 1 else "expected error"
    chart.axes.plot(counts, medians, color=PRIMARY_COLOUR, label=label)
    alternatives = [name for name in errors if name != allocation]
    for name, line_style in zip(alternatives, ("--", ":"), strict=False):
        chart.axes.plot(counts, errors[name][1], line_style, color="grey", label=name)
    chart.axes.axvline(plot_count, color=ACCENT_COLOUR, label=f"this plan: {plot_count:,} plots")
    chart.axes.set_ylim(bottom=0)
    chart.set_axis_labels("Plots", "Half-width (% of the estimate)")
    chart.add_legend()
    return chart.to_picture()


def _format_coordinate_column(table: Table, name: str) -> np.ndarray:
    """Return column `name` of `table`, as text with six decimals if it is latitude or longitude.

    The report's default rounding of numbers would move plots by kilometres.
    """
    return np.char.mod("%.6f", table[name]) if name in ("latitude", "longitude") else table[name]
