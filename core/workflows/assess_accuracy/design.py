"""Determine the strata and weights of the plots, for the whole area and for a zone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import require
from ...modeling.area_estimation.stratified_sample import MIN_STRATUM_PLOTS, StratifiedSample
from ...raster.source import Source
from ...text_format import format_list, format_number
from ...vector.area_table import NO_CLASS, AreaTable
from ...vector.labels import fold_label
from ...vector.plan_columns import find_plan_strata, find_plan_weights
from ...vector.strata import get_class_names
from .reference_plots import MAX_LISTED_ITEMS, ReferencePlots
from .settings import AssessmentSettings

# The sum of the weights may differ from the map's area by this fraction of the area, plus
# MAX_WEIGHT_SUM_ERRORS standard errors of that sum.
WEIGHT_SUM_TOLERANCE = 0.05
MAX_WEIGHT_SUM_ERRORS = 3.0  # measured in standard errors
# Polygons seldom follow a raster's edge exactly, so this fraction of the map may have no stratum.
MAX_UNSTRATIFIED_FRACTION = 0.005
# A zone gets no estimate if more than this fraction of its area is in map classes that have too few
# plots in that zone.
MAX_SYNTHETIC_FRACTION = 0.2


class MapClasses(NamedTuple):
    """The classes of the map, and those of the used plots. A quantity has a single class."""

    codes: np.ndarray  # (map class,) ascending
    names: Sequence[str]  # the map's classes, followed by those that only the reference has
    hectares: np.ndarray  # (class,) as mapped
    plot_indices: np.ndarray  # (used plot,) the class that the map has at each plot


class Design(NamedTuple):
    """The sampling design of the used plots."""

    sample: StratifiedSample
    stratum_names: Sequence[str]
    mapped_fractions: np.ndarray  # (stratum, class) the fraction of a stratum in each map class
    description: str  # a phrase that completes the report's "The plots were analysed as ..."


def select_design(
    settings: AssessmentSettings,
    plots: ReferencePlots,
    classes: MapClasses,
    strata: Source | None,
    table: AreaTable,
) -> Design:
    """Return the design that STRATA, a plan or the weights declare, in that order of priority.

    `table` has the rows of the whole area. Without a declaration, the map's classes are the strata.
    """
    is_used = plots.is_used
    weights = np.ones(is_used.sum()) if plots.weights is None else plots.weights[is_used]
    if plots.weights is not None:
        _require_weight_sum(plots.weights * plots.is_inside, table, "the map")
    if strata:
        return _build_declared_design(strata, plots, weights, classes, table)
    if plots.weights is None:
        return _stratify_by_map_class(weights, classes)
    if plan_strata := find_plan_strata(settings.plots):
        stratum_labels = np.array(plan_strata, object)
        mapped_names = [classes.names[index] for index in classes.plot_indices]
        if list(map(fold_label, stratum_labels[is_used])) == list(map(fold_label, mapped_names)):
            return _stratify_by_map_class(weights, classes)
        # Where AREA or MASK excludes plots, the weights no longer give the areas of the strata.
        if plots.is_inside.all():
            return _stratify_by_labels(stratum_labels, plots, classes, "the strata of its plan")
        return _post_stratify(weights, classes)
    if np.ptp(weights) == 0 or find_plan_weights(settings.plots) is not None:
        return _post_stratify(weights, classes)
    _, weight_counts = np.unique(weights, return_counts=True)
    class_weight_pairs = set(zip(classes.plot_indices.tolist(), weights.tolist(), strict=True))
    if len(class_weight_pairs) == len(set(classes.plot_indices.tolist())):
        for index, name in enumerate(classes.names[: len(classes.codes)]):
            is_in_class = plots.is_inside & (plots.mapped == classes.codes[index])
            rows = select_rows(table, table.class_codes == classes.codes[index])
            if is_in_class.any():
                _require_weight_sum(plots.weights * is_in_class, rows, f"class {name[:30]}")
        return _stratify_by_map_class(weights, classes)
    if weight_counts.min() >= MIN_STRATUM_PLOTS and plots.is_inside.all():
        weight_labels = [f"weight {weight:.10g}" for weight in plots.weights]
        return _stratify_by_labels(
            np.array(weight_labels, object), plots, classes, "a stratum for each distinct weight"
        )
    return _post_stratify(weights, classes)


def select_rows(table: AreaTable, rows: np.ndarray) -> AreaTable:
    """Return the rows of `table` that the mask or indices `rows` select."""
    return AreaTable(*(column[rows] for column in table))


def _require_weight_sum(weights: np.ndarray, table: AreaTable, region: str) -> None:
    """Raise `InputError` unless `weights` sum to the hectares or cells of the rows in `table`.

    `weights` has an entry for each feature, with 0 for those outside `region`.
    """
    weight_sum, hectares = weights.sum(), table.hectares.sum()
    sampling_margin = MAX_WEIGHT_SUM_ERRORS * np.sqrt(len(weights)) * weights.std()
    require(
        any(
            abs(weight_sum - total) <= WEIGHT_SUM_TOLERANCE * total + sampling_margin
            for total in (hectares, table.cell_counts.sum())
        ),
        f"The sampling weights do not fit the map: they sum to {format_number(weight_sum)} in "
        f"{region}, which has {format_number(hectares)} ha. WEIGHT_FIELD must hold the hectares "
        "that each plot represents. Keep every plot of the sample in PLOTS, and set AREA and MASK "
        "to the land that was sampled.",
    )


def _build_design(
    stratum_indices: np.ndarray,
    weights: np.ndarray,
    hectares: np.ndarray,
    names: Sequence[str],
    description: str,
) -> Design:
    """Return the design for `hectares` (stratum, class). A stratum with too few plots raises."""
    plot_counts = np.bincount(stratum_indices, minlength=len(names))
    sparse_strata = [
        f"{name[:30]} ({count})"
        for name, count in zip(names, plot_counts, strict=True)
        if count < MIN_STRATUM_PLOTS
    ]
    require(
        not sparse_strata,
        f"Each stratum needs at least two plots, and these have fewer: "
        f"{format_list(sparse_strata, MAX_LISTED_ITEMS)}. PLOTS was read as {description}. Add "
        "plots, exclude those strata with MASK, or give the sample's own STRATA or WEIGHT_FIELD.",
    )
    stratum_hectares = hectares.sum(axis=1)
    sample = StratifiedSample(stratum_indices, weights, stratum_hectares / stratum_hectares.sum())
    return Design(sample, names, hectares / stratum_hectares[:, None], description)


def _build_declared_design(
    strata: Source,
    plots: ReferencePlots,
    weights: np.ndarray,
    classes: MapClasses,
    table: AreaTable,
) -> Design:
    """Return the design of the parameter STRATA, whose areas are measured on the map."""
    is_stratified = table.stratum_codes != NO_CLASS
    unstratified_fraction = table.hectares[~is_stratified].sum() / table.hectares.sum()
    require(
        unstratified_fraction <= MAX_UNSTRATIFIED_FRACTION,
        f"{unstratified_fraction:.1%} of the map is outside STRATA, so no plot represents it. "
        "Extend the strata, or set AREA or MASK to them.",
    )
    table = select_rows(table, is_stratified)
    codes, row_strata = np.unique(table.stratum_codes, return_inverse=True)
    names = get_class_names(strata, codes)
    hectares = np.zeros((len(codes), len(classes.names)))
    hectares[row_strata, np.searchsorted(classes.codes, table.class_codes)] = table.hectares
    plot_codes = np.asarray(plots.stratum_codes)
    if plots.weights is not None:
        for index, name in enumerate(names):
            is_in_stratum = plots.is_inside & (plot_codes == codes[index])
            if is_in_stratum.any():
                rows = select_rows(table, row_strata == index)
                _require_weight_sum(plots.weights * is_in_stratum, rows, f"stratum {name[:30]}")
    stratum_indices = np.searchsorted(codes, plot_codes[plots.is_used])
    description = f"a stratified random sample, with the strata of {strata.label}"
    return _build_design(stratum_indices, weights, hectares, names, description)


def _stratify_by_map_class(weights: np.ndarray, classes: MapClasses) -> Design:
    """Return the design whose strata are the map's classes. A quantity has a single stratum."""
    class_count = len(classes.codes)
    description = "a stratified random sample, with the map's classes as strata"
    return _build_design(
        classes.plot_indices,
        weights,
        np.diag(classes.hectares)[:class_count],
        classes.names[:class_count],
        description if class_count > 1 else "a simple random sample",
    )


def _stratify_by_labels(
    labels: np.ndarray, plots: ReferencePlots, classes: MapClasses, strata_text: str
) -> Design:
    """Return the design whose strata are the features' `labels`, with their weights as areas."""
    all_weights = np.asarray(plots.weights)
    names = sorted(set(labels[all_weights > 0]))
    stratum_hectares = np.array([all_weights[labels == name].sum() for name in names])
    stratum_indices = np.searchsorted(np.array(names, object), labels[plots.is_used])
    # The map classes within each stratum are known only at its plots. Add one pseudo-plot with the
    # class proportions of the entire map, so that no mapped class has zero area in a stratum.
    class_counts = np.tile(classes.hectares / classes.hectares.sum(), (len(names), 1))
    np.add.at(class_counts, (stratum_indices, classes.plot_indices), 1)
    hectares = class_counts * (stratum_hectares / class_counts.sum(axis=1))[:, None]
    description = f"a stratified random sample, with {strata_text}"
    return _build_design(stratum_indices, all_weights[plots.is_used], hectares, names, description)


def _group_sparse_classes(classes: MapClasses) -> np.ndarray:
    """Return (post-stratum, class) memberships: classes with too few plots join the commonest."""
    plot_counts = np.bincount(classes.plot_indices, minlength=len(classes.names))
    groups = np.arange(len(plot_counts), dtype=np.int64)
    groups[plot_counts < MIN_STRATUM_PLOTS] = plot_counts.argmax()
    return np.unique(groups)[:, None] == groups


def _post_stratify(weights: np.ndarray, classes: MapClasses) -> Design:
    """Return the design of a weighted sample whose weights are scaled to each map class's area."""
    memberships = _group_sparse_classes(classes)
    hectares = memberships * classes.hectares
    names = [" + ".join(np.array(classes.names)[row > 0]) for row in hectares]
    description = "a probability sample with sampling weights"
    if len(classes.codes) > 1:
        description += ", post-stratified by map class"
    stratum_indices = memberships.argmax(axis=0)[classes.plot_indices]
    return _build_design(stratum_indices, weights, hectares, names, description)


def post_stratify_zone(
    design: Design, classes: MapClasses, members: np.ndarray, class_hectares: np.ndarray
) -> tuple[np.ndarray, StratifiedSample, np.ndarray] | None:
    """Post-stratify a zone's plots, the indices `members`, by its mapped `class_hectares`.

    A map class with too few plots in the zone uses its plots of the whole area. Returns the plot
    indices, their sample and the mapped fractions (stratum, class), or None if such classes cover
    over `MAX_SYNTHETIC_FRACTION` of the zone.
    """
    memberships = _group_sparse_classes(classes)
    plot_groups = memberships.argmax(axis=0)[classes.plot_indices]
    hectares = memberships * class_hectares
    proportions = hectares.sum(axis=1) / hectares.sum()
    is_synthetic = np.bincount(plot_groups[members], minlength=len(hectares)) < MIN_STRATUM_PLOTS
    if proportions[is_synthetic].sum() > MAX_SYNTHETIC_FRACTION:
        return None
    groups = np.flatnonzero(proportions)
    is_selected = is_synthetic[plot_groups]
    is_selected[members] = True
    indices = np.flatnonzero(is_selected & (proportions[plot_groups] > 0))
    sample = StratifiedSample(
        np.searchsorted(groups, plot_groups[indices]),
        design.sample.area_weights[indices],
        proportions[groups],
        is_synthetic[groups],
    )
    return indices, sample, hectares[groups] / hectares[groups].sum(axis=1, keepdims=True)
