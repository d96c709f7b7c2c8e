"""The HTML report of `map_trend`."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...modeling.dataset.field_units import PERCENT, format_field_label
from ...modeling.reporting.area_summary import format_with_interval
from ...palettes import ACCENT_COLOUR, CHANGE_COLOURS, PRIMARY_COLOUR, TREND_CLASS_STYLES
from ...raster.preview import Preview, compute_display_range
from ...report import citations
from ...report.figures import Chart, plot_class_map, plot_intervals, plot_lines, plot_map
from ...report.page import Picture, Report, Section
from ...text_format import format_level, format_number
from ...vector.table import Table, make_unique_names
from .scan import BAND_SUFFIXES, TREND_BAND
from .significance import FALSE_DISCOVERY_RATE, MAX_P_VALUE, MIN_SIGNIFICANT_YEAR_COUNT
from .workflow import TrendResult

MAX_PLOTTED_FIELDS = 6
MAX_PLOTTED_ZONES = 10
METHOD = (
    "Each cell's trend is its Theil-Sen slope, tested by Mann-Kendall at a false discovery rate of "
    f"{FALSE_DISCOVERY_RATE:.0%} and p of at most {MAX_P_VALUE}. Each zone's trend is the "
    "least-squares slope of its yearly means, with Student's t interval."
)


def build_trend_report(result: TrendResult, preview: Preview) -> Report:
    series, table = result.yearly, result.estimates
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows()]
    field_count = len(series.fields)
    summary, charts, maps = [], [], []
    for field_index in range(min(field_count, MAX_PLOTTED_FIELDS)):
        *zone_rows, whole_area_row = rows[field_index::field_count]
        summary.append(_summarize_trend(whole_area_row, result))
        charts.append(_plot_whole_area(whole_area_row, result))
        charts += _plot_zones([row for row in zone_rows if row["slope"] is not None], result)
        maps += _plot_maps(whole_area_row, preview, field_index * len(BAND_SUFFIXES), result)
    explanations = [
        f"Slopes are per year, with their {format_level(result.level)} confidence intervals. Each "
        "year is one observation, however large the zone. Rising and falling count only the cells "
        "whose own trend is significant, so they omit weak trends, which the zone's slope includes."
    ]
    if (series.shrinkage.slope < 1).any():
        fractions = ", ".join(
            f"{fraction:.0%} for {field}"
            for field, fraction in zip(series.fields, series.shrinkage.slope, strict=True)
        )
        explanations.append(
            f"A model maps only a part of a real change: by cross-validation, {fractions}. The "
            "zones' slopes are corrected for that. The maps and yearly means are not."
        )
    sections = [
        Section("Series", *charts),
        Section("Maps", *maps),
        Section("Zones", *explanations, Table.from_rows(list(map(_format_row, rows)))),
    ]
    summary += filter(None, [series.normalization_note, result.unmapped_note])
    is_warning = bool(series.bias_bounds.any())
    return Report("Trend over years", summary, sections, [citations.TREND], is_warning, METHOD)


def _format_slope_unit(unit: str) -> str:
    return f"{'percentage points' if unit == PERCENT else unit} per year".strip()


def _summarize_trend(row: dict[str, Any], result: TrendResult) -> str:
    """Return the sentences that state the trend in one `row` of ESTIMATES."""
    years = result.yearly.calendar.years
    direction = "rose" if row["lower"] > 0 else "fell" if row["upper"] < 0 else "had no clear trend"
    slope = format_with_interval((row["slope"], row["lower"], row["upper"]), "", result.level)
    rising, falling, broken = (
        format_number(row[name]) for name in ("rising_ha", "falling_ha", "break_ha")
    )
    hectares = (
        f"Of {format_number(row['area_ha'])} mapped ha, {rising} ha are rising and {falling} ha "
        f"are falling, and {broken} ha had an abrupt break."
    )
    if len(years) < MIN_SIGNIFICANT_YEAR_COUNT:
        hectares = f"Hectares that rise or fall need at least {MIN_SIGNIFICANT_YEAR_COUNT} years."
    return (
        f"{row['field']} {direction} from {years[0]} to {years[-1]}. The slope of its mean, in "
        f"{_format_slope_unit(row['unit'] or 'its units')}, is {slope}. {hectares}"
    )


def _get_yearly_means(row: dict[str, Any], years: np.ndarray) -> np.ndarray:
    """Return the mean of each of `years`, from one `row` of the table ESTIMATES."""
    return np.array([row[f"mean_{year}"] for year in years], float)


def _plot_whole_area(row: dict[str, Any], result: TrendResult) -> Picture:
    """Plot the yearly means in `row`, with their least-squares line."""
    years, times = result.yearly.calendar.years, result.yearly.calendar.times
    means = _get_yearly_means(row, years)
    line = row["mapped_slope"] * times
    chart = Chart(f"{row['field']}: mean of the whole area", 4.7, 3.1)
    chart.axes.plot(years, means, "o-", color=PRIMARY_COLOUR, markersize=4, label="yearly mean")
    chart.axes.plot(years, line + np.nanmean(means - line), color=ACCENT_COLOUR, label="trend")
    chart.axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    chart.set_axis_labels("year", format_field_label(row["field"], row["unit"]))
    chart.add_legend()
    return chart.to_picture()


def _plot_zones(rows: list[dict[str, Any]], result: TrendResult) -> list[Picture]:
    """Plot the yearly means and the slopes of the largest zones in `rows`, which share a field."""
    if not rows:
        return []
    subject = "by zone" if len(rows) <= MAX_PLOTTED_ZONES else "of the largest zones"
    rows = sorted(rows, key=lambda row: -row["area_ha"])[:MAX_PLOTTED_ZONES]
    field, unit, years = rows[0]["field"], rows[0]["unit"], result.yearly.calendar.years
    names = make_unique_names(row["zone"] for row in rows)
    means = {name: _get_yearly_means(row, years) for name, row in zip(names, rows, strict=True)}
    slopes = [np.array([row[name] for row in rows]) for name in ("slope", "lower", "upper")]
    labels = "year", format_field_label(field, unit)
    return [
        plot_lines(f"{field}: mean {subject}", years.tolist(), means, labels),
        plot_intervals(f"{field}: slope {subject}", names, slopes, _format_slope_unit(unit)),
    ]


def _plot_maps(
    row: dict[str, Any], preview: Preview, slope_band: int, result: TrendResult
) -> list[Picture]:
    """Plot the slope, trend class and break year of the field whose bands start at `slope_band`."""
    field, years = row["field"], result.yearly.calendar.years
    _, limit = compute_display_range(abs(preview.cells[slope_band]), (0, 98))
    legend = {label: colour for colour, label in TREND_CLASS_STYLES.values()}
    unit = _format_slope_unit(row["unit"])
    pictures = [
        plot_map(
            f"{field}: slope", preview, slope_band, CHANGE_COLOURS, (-limit, limit), unit=unit
        ),
        plot_class_map(f"{field}: significant trend", preview, legend, slope_band + TREND_BAND, -1),
    ]
    if row["break_ha"]:
        band = slope_band + BAND_SUFFIXES.index("break_year")
        limits = years[1], years[-1]
        pictures.append(plot_map(f"{field}: year of a break", preview, band, limits=limits))
    return pictures


def _format_row(row: dict[str, Any]) -> dict[str, object]:
    """Return the report's columns for a `row` of ESTIMATES, with limits merged into text."""

    def format_estimate(names: tuple[str, ...], unit: str) -> str:
        """Format the columns `names` (value, lower, upper) of the row as one text, with `unit`."""
        value, lower, upper = (format_number(row[name]) for name in names)
        return value if row[names[0]] is None else f"{value} ({lower} to {upper}) {unit}"

    columns = {
        "zone": row["zone"],
        "field": row["field"],
        "mapped, ha": row["area_ha"],
        "slope": format_estimate(("slope", "lower", "upper"), _format_slope_unit(row["unit"])),
        **{f"{name}, ha": row[f"{name}_ha"] for name in ("rising", "falling", "break")},
    }
    total = format_estimate(("total", "total_lower", "total_upper"), row["total_unit"])
    return columns | {"change of the total": total if row["unit"] else format_number(None)}
