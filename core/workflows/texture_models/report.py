"""The report of texture models, with the source study's Table 4 and Figure 2."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...modeling.dataset.field_units import format_field_label
from ...modeling.dataset.target import Target
from ...modeling.estimators.linear import LinearPredictor
from ...modeling.reporting.sections import MAX_PLOTTED_FIELDS, build_fit_report
from ...palettes import ACCENT_COLOUR, GREY, PRIMARY_COLOUR
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import Chart, plot_lines
from ...report.page import Picture, Report, Section
from ...vector.table import Table
from .window_selection import WindowComparison
from .workflow import TextureFitResult

SIGNIFICANCE_LEVEL = 0.05


def build_texture_report(result: TextureFitResult, previews: Mapping[str, Preview]) -> Report:
    """Build the common report of a fit, with sections on the linear models and window sizes."""
    sections = [_build_best_models_section(result)]
    warnings = []
    estimator = result.model.estimator
    if isinstance(estimator, LinearPredictor):
        sections.insert(0, _build_equations_section(result, estimator))
        warnings = _list_significance_warnings(result, estimator)
    if result.scales:
        sections.insert(0, _build_window_section(result.scales, result.model.target))
    title = "Forest attributes from texture"
    report = build_fit_report(title, result, previews, citations.TEXTURE, sections, warnings)
    if result.scales:
        return report._replace(summary=[*report.summary, *result.scales.format_summaries()])
    return report


def _build_window_section(scales: WindowComparison, target: Target) -> Section:
    """Return a report section with the cross-validated R2 and RMSE of each window size."""
    labels = list(map(format_field_label, target.fields, target.units))
    table, fields = scales.table, scales.window_predictions[0].samples.fields[:MAX_PLOTTED_FIELDS]
    series = {field: table["r2"][table["field"] == field] for field in fields}
    headers = ("field", "window", "R²", "RMSE", "folds won")
    columns = dict(zip(headers, table.columns.values(), strict=True))
    columns["field"] = np.repeat(labels, len(scales.window_sizes))
    return Section(
        "Cross-validation score by window",
        "Each window size is cross-validated separately, with the same method, plots and folds. "
        "The map uses the best size for each field. The best of several scores is optimistic, so "
        "the map's own score repeats the selection within each fold (nested cross-validation).",
        plot_lines(
            "Each window alone",
            scales.window_sizes,
            series,
            ("window (cells)", "cross-validated R²"),
        ),
        Table(columns),
    )


def _list_significance_warnings(result: TextureFitResult, estimator: LinearPredictor) -> list[str]:
    """Return a warning for each field whose model is intercept-only or not significant."""
    table, warnings = result.models, []
    for field, linear_model in zip(result.model.target.fields, estimator.models, strict=True):
        rows = np.flatnonzero([name == field for name in table["field"]])
        if not len(rows):
            continue
        size = len(linear_model.variables)
        fit_rows = [
            row
            for row in rows
            if table["criterion"][row] == "r2" and size in (0, table["terms"][row])
        ]
        p_value = table["p"][fit_rows].min()
        if not size:
            significance_note = (
                f" The best fits are no better than chance (P = {p_value:.2g})."
                if p_value > SIGNIFICANCE_LEVEL
                else ""
            )
            warnings.append(
                f"No texture predicts {field} reliably in cross-validation, so its map is the "
                f"mean.{significance_note}"
            )
        elif p_value > SIGNIFICANCE_LEVEL:
            warnings.append(
                f"The model of {field} is no better than chance: the permutation test gives "
                f"P = {p_value:.2g}."
            )
    return warnings


def _build_equations_section(result: TextureFitResult, estimator: LinearPredictor) -> Section:
    """Return a report section with the regression equation of each field."""
    names = result.feature_source.names
    rows = [
        {
            "field": field,
            "fitted scale": linear_model.scale,
            "model": f"{linear_model.coefficients[0]:.4g}"
            + "".join(
                f" {slope:+.4g} {names[index]}"
                for index, slope in zip(
                    linear_model.variables, linear_model.coefficients[1:], strict=True
                )
            ),
        }
        for field, linear_model in zip(result.model.target.fields, estimator.models, strict=True)
    ]
    return Section(
        "The models behind the maps",
        "Each is the smallest model whose cross-validation error, with the search repeated in "
        "every fold, is within one standard error of the best. Predictions are clipped to the "
        "range of the plots.",
        Table.from_rows(rows),
    )


def _build_best_models_section(result: TextureFitResult) -> Section:
    """Return a report section with the scores of the best linear models for each term count."""
    table = result.models
    if not len(table["field"]):
        return Section("")
    columns = {
        "field": table["field"],
        "terms": table["terms"],
        "best by": np.where(table["criterion"] == "r2", "R²", "R² cv"),
        "variables": [names.replace(",", ", ") for names in table["variables"]],
        "R²": table["r2"],
        "P": table["p"],
        "R² by chance": table["null_median"],
        "R² cv": table["r2_cv"],
        "AICc": [
            f"{value:.1f}{'*' if is_near_best else ''}"
            for value, is_near_best in zip(table["aicc"], table["within_2_aicc"], strict=True)
        ],
    }
    return Section(
        "The best models of each size",
        f"The best of {sum(result.candidates):,} candidate models, scored on the fitted scale. P "
        "and the median R² by chance come from a permutation test that repeats the search. R² cv "
        "is from leave-two-out cross-validation, and * marks an AICc within 2 of the best. Both "
        "ignore the variable selection, so they are optimistic.",
        _plot_r2_by_size(table),
        Table(columns),
    )


def _plot_r2_by_size(table: Table) -> Picture:
    """Plot the fitted, cross-validated and permutation R2 against the number of model terms."""
    chart = Chart("R² by model size: median and range of the fields", 5.2, 3.3)
    series_styles = [
        ("descriptive", "r2", "r2", PRIMARY_COLOUR, "D-"),
        ("predictive", "r2_cv", "r2_cv", ACCENT_COLOUR, "o--"),
        ("null", "r2", "null_median", GREY, "^-"),
    ]
    for index, (label, criterion, column, colour, line_format) in enumerate(series_styles):
        is_valid = (table["criterion"] == criterion) & ~np.isnan(table[column])
        if len(sizes := np.unique(table["terms"][is_valid])):
            low, median, high = np.transpose(
                [
                    np.quantile(table[column][is_valid & (table["terms"] == size)], [0, 0.5, 1])
                    for size in sizes
                ]
            )
            chart.axes.errorbar(
                sizes + 0.05 * (index - 1),
                median,
                [median - low, high - median],
                fmt=line_format,
                color=colour,
                capsize=3,
                label=label,
            )
    chart.axes.set_xticks(np.unique(table["terms"]))
    chart.set_axis_labels("variables in the model", "R²")
    chart.add_legend()
    return chart.to_picture()
