"""The HTML report of `map_change`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from ...modeling.area_estimation.estimators import MODEL_ASSISTED
from ...modeling.dataset.field_units import PERCENT, format_field_label, format_unit_suffix
from ...modeling.inference.date_series import NORMALIZATION_NOTES
from ...modeling.reporting.area_summary import format_with_interval
from ...modeling.reporting.sections import MAX_PLOTTED_FIELDS
from ...palettes import CHANGE_CLASS_STYLES, CHANGE_COLOURS
from ...raster.preview import Preview, compute_display_range
from ...report.figures import plot_class_map, plot_intervals, plot_map
from ...report.page import Picture, Report, Section, format_number
from ...text_format import format_level
from ...vector.table import Table
from .workflow import ChangeResult

GAIN_COLUMNS = ("gain_ha", "gain_lower", "gain_upper")
LOSS_COLUMNS = ("loss_ha", "loss_lower", "loss_upper")
MAX_MAPPED_FIELDS = 6
MAX_PLOTTED_ZONES = 30
UNDETERMINED_WARNING = (
    "The images alone cannot separate illumination from a change of the whole area, so the "
    "confidence interval is wide. To narrow it, give STABLE_AREAS or PLOTS."
)
UNDETERMINED_MAP_NOTE = (
    "The dates differ over the whole raster. The map takes that for illumination, and the bounds "
    "of the hectares allow for real change. To narrow them, give STABLE_AREAS."
)


def build_change_report(result: ChangeResult, preview: Preview) -> Report:
    target = result.model.target
    legend = {label: colour for colour, label in CHANGE_CLASS_STYLES.values()}
    pictures = []
    for field_index, field in enumerate(target.fields[:MAX_MAPPED_FIELDS]):
        difference_band = 2 * field_index
        class_band = difference_band + 1
        _, max_difference = compute_display_range(abs(preview.cells[difference_band]), (0, 99.8))
        colour_limit = max(max_difference, 2 * result.thresholds[field_index])
        colour_range = (-colour_limit, colour_limit)
        unit = _format_change_unit(target.units[field_index]).strip(" ()")
        title = format_field_label(f"{field}: difference", unit)
        pictures += [
            plot_class_map(f"{field}: change class", preview, legend, class_band, -1, width=4.7),
            plot_map(title, preview, difference_band, CHANGE_COLOURS, colour_range, width=4.7),
        ]
    threshold_columns = {
        "field": np.array(target.fields),
        "unit": np.array([_format_change_unit(unit).strip() for unit in target.units]),
        "threshold": result.thresholds,
        "slope": result.slopes,
    }
    sections = [
        Section("Net change", *_plot_net_change(result)),
        Section("Maps", *pictures),
        Section(
            "Hectares and net change",
            "The lower bound of an area excludes the expected false alarms, and the upper bound "
            "includes the uncertain cells. "
            f"Net change is that of the zone's mean, with its {format_level(result.level)} "
            "confidence interval.",
            _format_estimates(result.estimates),
        ),
        Section(
            "How change was classified",
            "A cell has a gain or loss if its bands differ by more than those of unchanged ground "
            "do, and its prediction by more than the threshold below. It is unknown if it changed "
            "to or from something unlike the plots, and the direction is uncertain.",
            "A model shrinks differences. The slope is the part of a real change that its map "
            "shows, by cross-validation. Without plots, net change is the mean difference "
            "divided by the slope.",
            "On fine photos, shadows that moved and roofs or crowns that lean another way also "
            "count as change. They show as thin strips along edges.",
            Table(threshold_columns),
        ),
    ]
    rows = result.whole_area_rows
    is_undetermined = result.normalization == "undetermined"
    is_wide = is_undetermined and not all(row["plots"] for row in rows)
    rows.sort(key=lambda row: not row["plots"])  # the field with remeasured plots comes first
    summary = [_summarize_field_change(row, result.level) for row in rows[:MAX_PLOTTED_FIELDS]]
    if result.plot_estimate:
        summary.insert(1, _describe_plot_estimate(rows[0]))
    if is_wide:
        summary.insert(3 if result.plot_estimate else 1, UNDETERMINED_WARNING)
    if is_undetermined and not is_wide:
        summary.append(UNDETERMINED_MAP_NOTE)
    else:
        summary.append(NORMALIZATION_NOTES[result.normalization])
    if result.unmapped_note:
        summary.append(result.unmapped_note)
    return Report("Change between two dates", summary, sections, (), is_wide)


def _plot_net_change(result: ChangeResult) -> list[Picture]:
    """Chart each field's net change with its confidence interval, in the area and its zones."""
    target = result.model.target
    field_count = len(target.fields)
    pictures = []
    for index, field in enumerate(target.fields[:MAX_MAPPED_FIELDS]):
        # The whole area is the last row of the table, and the first of the chart.
        zones, *limits = (
            np.roll(result.estimates[name][index::field_count], 1)[: MAX_PLOTTED_ZONES + 1]
            for name in ("zone", "net", "lower", "upper")
        )
        title = f"{field}: net change, {format_level(result.level)} confidence interval"
        label = _format_change_unit(target.units[index]).strip(" ()") or "later minus earlier"
        pictures.append(plot_intervals(title, list(zones), limits, label, reference=0))
    return pictures


def _describe_plot_estimate(row: dict) -> str:
    """Return a sentence on how the plots estimated the net change in the whole-area `row`."""
    text = f"The net change of {row['field']} comes from {row['plots']} remeasured plots."
    if row["estimator"] == MODEL_ASSISTED:
        return f"{text} It is design-based, and holds whatever the radiometry of the images."
    return (
        f"{text} They do not look like a probability sample of the area, so it is model-based. A "
        "plan from planplots avoids that."
    )


def _format_change_unit(unit: str | None) -> str:
    """Return the unit suffix for a difference: percent becomes " percentage points"."""
    return " percentage points" if unit == PERCENT else format_unit_suffix(unit or "")


def _format_with_bounds(value_and_bounds: Iterable[float | None], unit: str = "") -> str:
    """Format (value, lower, upper) as text such as "12 ha (10 to 15)"."""
    value, lower, upper = value_and_bounds
    if value is None:
        return format_number(value)
    return f"{format_number(value)}{unit} ({format_number(lower)} to {format_number(upper)})"


def _format_estimates(estimates: Table) -> Table:
    """Merge each estimate and its bounds into one text column, so that the table fits the page."""

    def format_column(names: tuple[str, ...], units: Iterable[str]) -> list[str]:
        """Format the columns `names` (value, lower, upper) as text such as "12 (10 to 15)"."""
        rows = Table({name: estimates[name] for name in names}).rows()
        return list(map(_format_with_bounds, rows, units))

    total_units = (f" {unit}" for unit in estimates["total_unit"])
    return Table(
        {
            "zone": estimates["zone"],
            "field": estimates["field"],
            "zone, ha": estimates["zone_ha"],
            "mapped, ha": estimates["area_ha"],
            "gain, ha": format_column(GAIN_COLUMNS, repeat("")),
            "loss, ha": format_column(LOSS_COLUMNS, repeat("")),
            "unknown, ha": estimates["unknown_ha"],
            "net change": format_column(
                ("net", "lower", "upper"), map(_format_change_unit, estimates["unit"])
            ),
            "estimator": estimates["estimator"],
            "total change": format_column(("total", "total_lower", "total_upper"), total_units),
        }
    )


def _summarize_field_change(row: dict, level: float) -> str:
    """Return report sentences on the net change, gain and loss in one row of the estimates."""
    limits = row["net"], row["lower"], row["upper"]
    net_change = format_with_interval(limits, _format_change_unit(row["unit"]), level)
    text = f"{row['field']}: the mean changed by {net_change}"
    if row["lower"] <= 0 <= row["upper"]:
        text += ", which may be no change at all"
    gain = _format_with_bounds([row[name] for name in GAIN_COLUMNS], " ha")
    loss = _format_with_bounds([row[name] for name in LOSS_COLUMNS], " ha")
    text += f". Of {format_number(row['area_ha'])} ha, {gain} gained and {loss} lost."
    if row["unknown_ha"]:
        text += f" {format_number(row['unknown_ha'])} ha changed in an unknown direction."
    return text
