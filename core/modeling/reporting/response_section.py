"""The report section with the response curves of the most important variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from ...palettes import GREY, PRIMARY_COLOUR, choose_land_cover_colours
from ...report.figures import Chart, format_label
from ...report.page import Picture, Section
from ..dataset.field_units import format_field_label
from ..training.fit_result import FitResult
from ..training.response_curves import ResponseCurve

MAX_FIGURES = 6  # the report has one figure for each field, up to this count
MAX_PANELS = 4  # a figure has one panel for each variable, up to this count
MAX_LINES = 10  # a panel has one line for each predicted class, up to this count
MAX_CLASS_LABELS = 16
MAX_RUG_MARKS = 300


def build_response_section(fit: FitResult) -> Section:
    """Plot a figure for each field, or one figure with a line for each predicted class."""
    target = fit.model.target
    if target.has_classes:
        largest_classes = np.argsort(-np.asarray(fit.class_proportions), kind="stable")[:MAX_LINES]
        palette = choose_land_cover_colours(target.fields)
        colours = {target.fields[index]: palette[index] for index in sorted(largest_classes)}
        figures = [("Classes", "effect (probability)", colours)]
    else:
        figures = [
            (field, format_field_label("effect", unit), {field: PRIMARY_COLOUR})
            for field, unit in zip(target.fields[:MAX_FIGURES], target.units, strict=False)
        ]
    pictures = [
        _plot_panels(title, panels, effect_label, colours)
        for title, effect_label, colours in figures
        if (panels := _select_panels(fit.response_analysis.curves, list(colours)))
    ]
    text = (
        "Accumulated local effects show how the prediction changes with one variable while the "
        "others stay as they are. An effect of 0 is the average, and the variables with the "
        f"largest effects come first. The marks along the axis are the {fit.unit}: where they are "
        "sparse, the curve is uncertain. The curves describe the model and do not prove a cause. "
        "Correlated bands share their effect."
    )
    return Section("Response curves", text, *pictures) if pictures else Section("")


def _select_panels(
    curves: Sequence[ResponseCurve], fields: Sequence[str]
) -> list[list[ResponseCurve]]:
    """Group the curves of `fields` by variable, and return the groups with the largest effects."""
    curves_by_variable = defaultdict(list)
    for curve in curves:
        if curve.field in fields:
            curves_by_variable[curve.variable.rows].append(curve)

    def sum_variances(panel: Sequence[ResponseCurve]) -> float:
        return sum(curve.effect_deviation**2 for curve in panel)

    panels = filter(sum_variances, curves_by_variable.values())
    return sorted(panels, key=sum_variances, reverse=True)[:MAX_PANELS]


def _plot_panels(
    title: str,
    panels: Sequence[Sequence[ResponseCurve]],
    effect_label: str,
    colours: Mapping[str, str],
) -> Picture:
    """Plot `panels` side by side on one effect axis. `colours` is keyed by field."""
    column_count = len(panels) + 1  # the number of columns in the legend
    legend_row_count = -(-len(colours) // column_count) if len(colours) > 1 else 0
    has_class_labels = any(curves[0].class_names for curves in panels)
    # Sizes are in inches. Fixed margins avoid the extra drawing pass of an automatic layout.
    bottom_margin = (1.2 if has_class_labels else 0.55) + 0.22 * legend_row_count
    width, height = 1 + 2.15 * len(panels), bottom_margin + 2.1
    chart = Chart(f"{title}: response curves", width, height)
    chart.axes.remove()
    chart.figure.set_layout_engine(None)
    chart.figure.suptitle(format_label(title, 30), fontsize=10)
    margins = {
        "left": 0.85 / width,
        "right": 1 - 0.15 / width,
        "bottom": bottom_margin / height,
        "top": 1 - 0.3 / height,
    }
    (all_axes,) = chart.figure.subplots(
        1, len(panels), sharey=True, squeeze=False, gridspec_kw=margins
    )
    all_axes[0].locator_params("y", nbins=5)
    for axes, curves in zip(all_axes, panels, strict=True):
        _draw_panel(axes, curves, colours)
    all_axes[0].set_ylabel(format_label(effect_label, 30), fontsize=9)
    if legend_row_count:
        handles = [
            Line2D([], [], color=colour, label=format_label(field, 20))
            for field, colour in colours.items()
        ]
        chart.figure.legend(
            handles=handles, loc="lower center", ncols=column_count, fontsize=8, frameon=False
        )
    return chart.to_picture()


def _draw_panel(axes: Any, curves: Sequence[ResponseCurve], colours: Mapping[str, str]) -> None:
    """Draw the `curves` of one variable: lines with a rug, or points if it is categorical."""
    variable, class_names = curves[0].variable, curves[0].class_names
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    if class_names:
        for curve in curves:
            axes.plot(curve.effects, "o", color=colours[curve.field], markersize=5)
        step = -(-len(class_names) // MAX_CLASS_LABELS)
        labels = [format_label(name, 14) for name in class_names[::step]]
        axes.set_xticks(range(0, len(class_names), step), labels, rotation=50, ha="right")
    else:
        for curve in curves:
            axes.plot(curve.values, curve.effects, color=colours[curve.field])
        values = np.sort(curves[0].sample_values)
        rug = values[
            np.linspace(0, len(values) - 1, min(len(values), MAX_RUG_MARKS), dtype=np.int64)
        ]
        axes.vlines(rug, 0, 0.04, "black", linewidth=0.4, transform=axes.get_xaxis_transform())
        axes.locator_params("x", nbins=4)
    axes.margins(y=0.1)
    axes.set_xlabel(format_label(format_field_label(variable.name, variable.unit), 28), fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
