"""The report sections that all cross-validated models have in common."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ...palettes import GREENS, GREY, MAGMA, VIRIDIS
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import plot_bars, plot_class_map, plot_map, plot_observed_vs_predicted
from ...report.page import Picture, Report, Section, format_number
from ...text_format import format_level, format_list
from ...vector.features import MAX_LISTED_IDS
from ...vector.locating import Exclusion
from ...vector.table import Table
from ..dataset.field_units import format_field_label, format_unit_suffix
from ..training.cross_validation import OutOfFoldPredictions
from ..training.fit_result import FitResult
from .area_summary import summarize_fit
from .response_section import build_response_section

MAX_PLOTTED_FIELDS = 12
MAX_PLOTTED_VARIABLES = 16
MAX_REPORTED_IDS = 1000
APPLICABILITY_CLASSES = {"outside": GREY, "inside": "#bfe3d0"}
CROSS_VALIDATION_TEXT = (
    "Spatial cross-validation keeps test plots as far from the training plots as the map's cells "
    "are, so it measures the accuracy of the map. Random cross-validation, as in the published "
    "studies, overstates accuracy if plots are clustered, because of spatial autocorrelation. All "
    "model selection was repeated within each fold."
)


def _describe_cross_validation(predictions: OutOfFoldPredictions) -> str:
    """Return a phrase such as "10-fold spatial cross-validation"."""
    fold_count = np.asarray(predictions.samples.folds).max() + 1
    if predictions.split_strategy == "random":
        return f"{fold_count}-fold random cross-validation"
    return f"{fold_count}-fold spatial cross-validation"


def describe_methods(fit: FitResult) -> str:
    """Return a paragraph for the methods section of a paper."""
    predictions = fit.validation.headline
    validation_method = _describe_cross_validation(predictions)
    if predictions.split_strategy != "random":
        validation_method += " (kNNDM)"
    text = (
        f"The model, {fit.description}, was fitted on {len(predictions.samples):,} {fit.unit} and "
        f"validated by {validation_method}, with all fitting repeated in each fold."
    )
    if fit.model.distributions:
        text += (
            f" The {format_level(fit.model.confidence_level)} prediction intervals are quantiles "
            "of a predictive distribution: a censored regression of the observed on the "
            "cross-validated values, after a normalizing transform of both."
        )
    return text


def build_fit_report(
    title: str,
    fit: FitResult,
    previews: Mapping[str, Preview],
    citation: str,
    extra_sections: Sequence[Section] = (),
    warnings: Sequence[str] = (),
) -> Report:
    """Build the report of a regression, with a workflow's `extra_sections` and `warnings`."""
    validation = fit.validation
    field_indices = range(len(fit.model.target.fields))
    excluded_section = Section("")
    if fit.unit == "plots":
        excluded_section = build_excluded_section(validation.samples.excluded)
    sections = [
        _build_maps_section(fit, previews),
        _build_accuracy_section(fit),
        _build_interval_section(fit),
        build_importance_section(fit),
        build_response_section(fit),
        *extra_sections,
        excluded_section,
    ]
    summary = [
        *summarize_area_mean(fit, previews),
        *(_describe_accuracy(fit, field_index) for field_index in field_indices),
        *warnings,
        describe_training_data(fit),
    ]
    has_warning = bool(warnings) or not all(map(validation.outperforms_baseline, field_indices))
    references = (citation, citations.FOLDS, citations.APPLICABILITY, citations.RESPONSE_CURVES)
    return Report(title, summary, sections, references, has_warning, describe_methods(fit))


def summarize_area_mean(fit: FitResult, previews: Mapping[str, Preview]) -> list[str]:
    """Return sentences on the mean of the mapped area, with its confidence interval."""
    return summarize_fit(fit.model, previews, fit.feature_source.grid, MAX_PLOTTED_FIELDS, fit.unit)


def _describe_accuracy(fit: FitResult, field_index: int) -> str:
    """Compare one field's scores with those of the mean baseline and the reference method."""
    validation = fit.validation
    field = fit.model.target.fields[field_index]
    score = validation.primary.score(field_index)
    baseline_score = validation.primary_baseline.score(field_index)
    if not score.n:
        return f"{field} has values in one fold only, so its map is not validated."
    if np.isnan(score.r2):
        return f"{field} is the same in all {fit.unit}, so there is nothing to predict."
    unit = format_unit_suffix(fit.model.target.units[field_index])
    error_text = (
        f"a root mean square error (RMSE) of {format_number(score.rmse)}{unit}, against "
        f"{format_number(baseline_score.rmse)}{unit} for predicting the mean"
    )
    reference_text = ""
    if validation.reference_run and not validation.has_probability_test:
        reference_r2 = validation.reference_run.score(field_index).r2
        reference_text = f" The published method has R² {reference_r2:.2f} on the same folds."
    if validation.outperforms_baseline(field_index):
        weakness_text = " That is weak." if score.r2 < 0.25 else ""
        return (
            f"{field}: the map explains {score.r2:.0%} of the variance (R²), with {error_text}."
            f"{weakness_text}{reference_text}"
        )
    return (
        f"{field}: the map is no better than the mean (R² {score.r2:.2f}), with {error_text}. Do "
        f"not rely on it.{reference_text}"
    )


def describe_training_data(fit: FitResult) -> str:
    """Return a sentence on which samples the scores come from, and where the scores apply."""
    if fit.validation.has_probability_test:
        return (
            f"These scores come from {len(fit.validation.primary.samples):,} test plots of a "
            "probability sample, weighted by their sampling weights."
        )
    predictions = fit.validation.headline
    return (
        f"These scores come from {_describe_cross_validation(predictions)} of "
        f"{len(predictions.samples):,} {fit.unit}. They apply to the {math.floor(fit.covered)}% of "
        f"the map that is inside the area of applicability, where cells resemble those {fit.unit}."
    )


def _build_maps_section(fit: FitResult, previews: Mapping[str, Preview]) -> Section:
    """Build the section with maps of the predictions, interval widths and applicability."""
    target = fit.model.target
    level = format_level(fit.model.confidence_level)
    interval_widths = copy.copy(previews["INTERVAL"])
    interval_widths.cells = interval_widths.cells[1::2] - interval_widths.cells[::2]
    colours, limits = (GREENS, (0, 100)) if target.is_cover else (VIRIDIS, None)
    pictures = []
    for band, name in enumerate(target.names[:MAX_PLOTTED_FIELDS]):
        unit = format_field_label(name, target.output_units[band])
        pictures.append(plot_map(name, previews["OUTPUT"], band, colours, limits, unit=unit))
        if band < min(len(interval_widths.cells), 3):
            title = f"{name}: width of the {level} prediction interval"
            pictures.append(plot_map(title, interval_widths, band, MAGMA, unit=unit))
        if "EXCEEDANCE" in previews and band < len(target.fields):
            title = f"{name}: probability of a value above {fit.model.cutoff:g}"
            exceedance = previews["EXCEEDANCE"]
            pictures.append(plot_map(title, exceedance, band, MAGMA, (0, 1), unit="probability"))
    return Section("Maps", *pictures, *plot_applicability(fit, previews["APPLICABILITY"]))


def plot_applicability(fit: FitResult, preview: Preview) -> list[Picture]:
    """Plot the band `inside` of each area of applicability, with the plot locations."""
    applicability = fit.model.applicability
    centres = fit.validation.samples.centres
    titles = ["Area of applicability"]
    if len(applicability.areas) > 1:
        titles = [f"Area of applicability: {field}" for field in applicability.fields[:6]]
    points = {fit.unit: centres} if fit.show_plots and len(centres) <= 1000 else {}
    return [
        plot_class_map(title, preview, APPLICABILITY_CLASSES, 3 * field_index + 2, 0, points)
        for field_index, title in enumerate(titles)
    ]


def fit_regression_line(run: OutOfFoldPredictions, field_index: int = 0) -> tuple[float, float]:
    """Return the slope and intercept of the regression of predictions on observations."""
    is_valid = ~np.isnan(run.residuals[:, field_index])
    observed = run.samples.values[is_valid, field_index]
    predicted = run.predictions[is_valid, field_index]
    if not is_valid.any() or not np.ptp(observed):
        return np.nan, np.nan
    slope = np.cov(observed, predicted, bias=True)[0, 1] / observed.var()
    return float(slope), float(predicted.mean() - slope * observed.mean())


def _build_accuracy_section(fit: FitResult) -> Section:
    """Build the section with observed-versus-predicted plots and the table of scores."""
    validation = fit.validation
    scores = fit.scores
    fields = validation.samples.fields[:MAX_PLOTTED_FIELDS]
    runs = [validation.headline]
    if validation.reference_run and len(fields) <= 3:
        runs.append(validation.reference_run)
    lines = [
        fit_regression_line(run, field_index)
        for field_index in range(len(validation.samples.fields))
        for run in validation.runs
    ]
    slopes, intercepts = np.round(lines, 10).T
    return Section(
        "Accuracy",
        *(
            plot_observed_vs_predicted(
                f"{field}: {'published method' if run is validation.reference_run else run.method}",
                run.samples.values[:, field_index],
                run.predictions[:, field_index],
                fit_regression_line(run, field_index),
                fit.model.target.units[field_index],
            )
            for field_index, field in enumerate(fields)
            for run in runs
        ),
        "The solid line is the regression of predicted on observed values. A slope below 1 means "
        "that the map overestimates low values and underestimates high values.",
        f"{CROSS_VALIDATION_TEXT} The method 'mean' predicts the mean of the other folds, and R² "
        "is 1 - SSE / SST.",
        Table(
            {
                **scores.columns,
                "bias": scores["bias"].round(10),
                "slope": slopes,
                "intercept": intercepts,
            }
        ),
    )


def _build_interval_section(fit: FitResult) -> Section:
    """Tabulate the coverage of the prediction interval, overall and by third of the predictions."""
    is_covered = fit.compute_interval_coverage()
    group_names = ("all", "lowest third", "middle third", "highest third")
    rows = []
    for field_index, field in enumerate(fit.model.target.fields):
        valid_indices = np.flatnonzero(~np.isnan(is_covered[:, field_index]))
        predictions = fit.validation.headline.predictions[valid_indices, field_index]
        order = valid_indices[np.argsort(predictions, kind="stable")]
        groups = [order, *np.array_split(order, 3)]
        coverages = {
            name: 100 * is_covered[group, field_index].mean() if len(group) else np.nan
            for name, group in zip(group_names, groups, strict=True)
        }
        rows.append({"field": field} | coverages)
    return Section(
        f"The {format_level(fit.model.confidence_level)} prediction interval",
        "The interval is calibrated on the cross-validation errors. To test it, each fold gets an "
        f"interval from the other folds. The table gives the percent of the {fit.unit} whose "
        "observed value lies inside it, overall and for each third of the predicted values.",
        Table.from_rows(rows),
    )


def build_importance_section(fit: FitResult, together: bool = False) -> Section:
    """Plot the permutation importance for each field, or averaged over the fields if `together`."""
    names = np.array(fit.importance.names)
    mse_increase = fit.importance.mse_increase
    importance_by_title = (
        {"Importance": mse_increase.mean(axis=1)}
        if together
        else dict(zip(fit.importance.fields, mse_increase.T, strict=True))
    )
    pictures = []
    for title, values in list(importance_by_title.items())[:6]:
        order = np.argsort(-values, kind="stable")[:MAX_PLOTTED_VARIABLES]
        label = "fraction of the variance lost when permuted"
        pictures.append(plot_bars(title, names[order].tolist(), values[order], label))
    return Section(
        "Permutation importance",
        "Each band is permuted together with its focal statistics. Correlated bands share their "
        "importance.",
        *pictures,
    )


def build_excluded_section(exclusions: Sequence[Exclusion], feature_name: str = "Plots") -> Section:
    """Build the report section that lists the ids of excluded vector features, by reason.

    A reason with at most MAX_LISTED_IDS features is omitted, since its warning lists them all.
    """
    ids_by_reason = defaultdict(list)
    for feature_id, reason in exclusions:
        ids_by_reason[reason].append(feature_id)
    paragraphs = [
        f"{len(ids):,} features, {reason}: {format_list(ids, MAX_REPORTED_IDS)}."
        for reason, ids in ids_by_reason.items()
        if len(ids) > MAX_LISTED_IDS
    ]
    return Section(f"{feature_name} excluded", *paragraphs)
