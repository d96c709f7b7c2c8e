"""The HTML report of `land_use_proxy`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ...modeling.reporting.sections import build_excluded_section
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import plot_heat_map, plot_lines, plot_map
from ...report.page import Report, Section
from ...vector.table import Table
from ..evaluate_proxy.report import (
    build_hits_section,
    is_not_significant,
    plot_proxy_map,
    summarize_evaluation,
)
from .rules import Rules
from .workflow import LandUseResult

MAX_PLOTTED_MATRICES = 4
MAX_TABULATED_AREAS = 8


def build_proxy_report(
    result: LandUseResult, previews: Mapping[str, Preview], show_plots: bool
) -> Report:
    """Build the HTML report of a land-use map: its similarity, rules and test against sites."""
    rules = result.model.rules
    evaluation = result.evaluation
    article = "a" if len(rules) > 1 else "the"
    summary = [
        f"{result.matched:.3g}% of the area has the composition and arrangement of classes of "
        f"{article} training area, at a similarity of {result.model.estimator.min_similarity:g} "
        "or more."
    ]
    if result.warning:
        summary.append(result.warning)
    sections = [
        Section(
            "Maps",
            plot_proxy_map(previews["OUTPUT"], evaluation if show_plots else None),
            plot_map("Similarity", previews["SIMILARITY"], limits=(0, 1)),
        )
    ]
    if evaluation:
        summary.append(summarize_evaluation(evaluation))
        sections.append(build_hits_section(evaluation))
    else:
        summary.append("No sites were given, so the map has not been tested.")
    sections += [
        _build_threshold_section(result),
        _build_rules_section(result),
        _build_area_comparison_section(rules),
        build_excluded_section(result.excluded, "Training areas"),
    ]
    if evaluation:
        sections.append(build_excluded_section(evaluation.excluded, "Sites"))
    is_poor = bool(result.warning or (evaluation and is_not_significant(evaluation)))
    return Report("Land-use proxy", summary, sections, [citations.LAND_USE], is_poor)


def _build_threshold_section(result: LandUseResult) -> Section:
    """Build the report section that compares alternative values of MIN_SIMILARITY.

    It shows the percent of the area that matches each, and the number of known sites near a match.
    """
    thresholds = list(result.matched_by_threshold)
    matched_percents = list(result.matched_by_threshold.values())
    series = {"area matched": matched_percents}
    columns = {
        "minimum similarity": [f"{threshold:g}" for threshold in thresholds],
        "percent matched": matched_percents,
    }
    if evaluations := list(result.evaluation_by_threshold.values()):
        total_rows = [evaluation.table.rows()[-1] for evaluation in evaluations]
        _, site_counts, hit_counts, p_values = zip(*total_rows, strict=True)
        hit_probabilities = [evaluation.chance for evaluation in evaluations]
        series["sites hit"] = [100 * hit_count / max(site_counts[0], 1) for hit_count in hit_counts]
        series["hit by chance"] = [100 * probability for probability in hit_probabilities]
        columns |= {"hits": list(hit_counts), "chance": hit_probabilities, "P": list(p_values)}
    return Section(
        "Choosing the minimum similarity",
        "A lower value finds more of the land use, and more false positives. If you choose it "
        "from these sites, test the map on other sites.",
        plot_lines(
            "What each value matches", thresholds, series, ("minimum similarity", "percent")
        ),
        Table(columns),
    )


def _build_rules_section(result: LandUseResult) -> Section:
    """Return a report section with the training areas' distance matrices and class proportions."""
    class_map = result.class_map
    columns = {
        "class": class_map.classes.astype(np.int64),
        "image (%)": 100 * class_map.areas[:-1] / class_map.areas.sum(),
    }
    for rules in result.model.rules[:MAX_TABULATED_AREAS]:
        proportions = _expand_class_proportions(rules, class_map.classes)
        columns[f"feature {rules.feature_id} (%)"] = 100 * proportions
    heat_maps = [
        plot_heat_map(
            f"Feature {rules.feature_id}",
            rules.distances,
            [f"{value:.0f}" for value in rules.classes],
            ("to class", "from class"),
        )
        for rules in result.model.rules[:MAX_PLOTTED_MATRICES]
    ]
    return Section(
        "The rules of the land use",
        "Each entry of a matrix is the largest distance, in metres, from a training cell of the "
        "row's class to the nearest cell of the column's class. The table has the percent of the "
        "image, and of each training area, that each class covers.",
        *heat_maps,
        Table(columns),
    )


def _expand_class_proportions(rules: Rules, classes: np.ndarray) -> np.ndarray:
    """Return the proportion of each of `classes` in a training area, with 0 for absent classes."""
    return np.bincount(
        np.searchsorted(classes, rules.classes), rules.class_proportions, len(classes)
    )


def _build_area_comparison_section(rules_by_area: Sequence[Rules]) -> Section:
    """Compare the class composition of the training areas by their percentage similarity."""
    if len(rules_by_area) < 2:
        return Section("")
    classes = np.unique(np.concatenate([rules.classes for rules in rules_by_area]))
    proportions = np.array([_expand_class_proportions(rules, classes) for rules in rules_by_area])
    overlaps = 100 * np.array([np.minimum(row, proportions).sum(axis=1) for row in proportions])
    median_overlap = np.median(overlaps[np.triu_indices(len(rules_by_area), 1)])
    return Section(
        "How alike the training areas are",
        f"Two training areas typically have {median_overlap:.0f}% of their class composition in "
        "common. An area that has little in common with the rest may be another land use.",
        plot_heat_map(
            "Class composition in common (%)",
            overlaps,
            [str(rules.feature_id) for rules in rules_by_area],
            ("feature", "feature"),
        ),
    )
