"""The HTML report of `map_communities`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...modeling.dataset.field_units import format_field_label
from ...modeling.reporting.sections import (
    build_excluded_section,
    build_importance_section,
    describe_methods,
    describe_training_data,
    plot_applicability,
)
from ...palettes import GREENS
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import (
    Chart,
    plot_class_map,
    plot_composite_map,
    plot_map,
    plot_observed_vs_predicted,
)
from ...report.page import Picture, Report, Section
from ...text_format import format_list
from ...vector.table import Table
from .composition import AXIS_NAMES, DIVERSITY_NAMES
from .model import DIVERSITY_FIELDS
from .result import MIN_SCORED_PLOT_COUNT, CommunityResult

MAX_SUMMARIZED_TYPES = 6
AXIS_SPECIES_COUNT = 3  # the number of species listed for each end of an ordination axis
METHOD_TEXT = (
    "The ordination is a principal component analysis of the Hellinger-transformed abundances. The "
    "vegetation types are k-means clusters of the same data, initialized by Ward's method. Both "
    "were fitted again in each fold, with the number of types held fixed."
)


def build_community_report(result: CommunityResult, previews: Mapping[str, Preview]) -> Report:
    """Build the report, whose summary opens with the vegetation types and their areas."""
    fit = result.fit
    codes = previews["TYPES"].cells[0]
    area_fractions = np.array([np.sum(codes == code) for code in result.types], float)
    area_fractions /= max(area_fractions.sum(), 1)
    warning_flags, accuracy_sentences = zip(*result.describe_accuracy(), strict=True)
    # Exclude the fields after `type_fields` from the importance, because noise from rare species
    # would dominate a mean over all fields.
    importance = replace(
        fit.importance, mse_increase=fit.importance.mse_increase[:, : result.model.type_fields.stop]
    )
    sections = [
        _build_types_section(result, previews["TYPES"], area_fractions),
        _build_ordination_section(result, previews["OUTPUT"]),
        _build_diversity_section(result, previews["DIVERSITY"]),
        _build_species_section(result, previews),
        _build_validation_section(result, previews["APPLICABILITY"]),
        build_importance_section(replace(fit, importance=importance), together=True),
        build_excluded_section(fit.validation.samples.excluded),
    ]
    summary = [
        _describe_types(result, area_fractions),
        *accuracy_sentences,
        describe_training_data(fit),
    ]
    references = (
        citations.ORDINATION,
        citations.INDICATOR_SPECIES,
        citations.FOLDS,
        citations.APPLICABILITY,
    )
    method = f"{METHOD_TEXT} {describe_methods(fit)}"
    return Report("Plant communities", summary, sections, references, any(warning_flags), method)


def _describe_types(result: CommunityResult, area_fractions: np.ndarray) -> str:
    """Return a sentence that lists the largest types with their fraction of the map."""
    names = list(result.types.values())
    largest = np.argsort(-area_fractions, kind="stable")[:MAX_SUMMARIZED_TYPES]
    items = [f"type {names[index]} ({area_fractions[index]:.0%})" for index in largest]
    species_count = result.matrix.abundances.any(axis=0).sum()
    return (
        f"The {len(result.samples):,} plots, with {species_count:,} species, form {len(names)} "
        f"vegetation types. The largest on the map: {'; '.join(items)}."
    )


def _build_types_section(
    result: CommunityResult, preview: Preview, area_fractions: np.ndarray
) -> Section:
    model = result.model
    plot_types = result.plot_types
    richness = result.samples.values[:, DIVERSITY_FIELDS[0]]
    types = {
        "type": list(result.types.values()),
        "percent of the map": 100 * area_fractions,
        "plots": [int(np.sum(plot_types == code)) for code in result.types],
        "species per plot": [richness[plot_types == code].mean() for code in result.types],
        "AUC": result.scores["auc"][model.type_fields],
    }
    indicators = result.indicators
    headers = ("type", "species", "indicator value", "frequency")
    colours = dict(zip(map(str, result.types), model.type_colours, strict=True))
    return Section(
        "Vegetation types",
        plot_class_map("Vegetation types", preview, colours),
        _plot_ordination(result),
        Table(types),
        "These percentages count cells. For areas that are corrected for the map's errors, with "
        "confidence intervals, classify the plots' types with 'Classify land cover', and give its "
        "model to 'Estimate means and totals'.",
        "An indicator value (IndVal) is 1 for a species that occurs in every plot of a type and "
        "nowhere else. Frequency is the fraction of the type's plots that have the species.",
        Table(dict(zip(headers, indicators.columns.values(), strict=False))),
    )


def _plot_ordination(result: CommunityResult) -> Picture:
    """Plot the training plots on the first two axes, coloured by type."""
    chart = Chart("The plots in the ordination", 4.7, 4.3)
    for code, colour in zip(result.types, result.model.type_colours, strict=True):
        x, y = result.samples.values[result.plot_types == code, :2].T
        chart.axes.scatter(x, y, 20, colour, edgecolors="black", linewidths=0.3, label=str(code))
    chart.set_axis_labels(*AXIS_NAMES[:2])
    chart.add_legend(columns=8)
    return chart.to_picture()


def _build_ordination_section(result: CommunityResult, preview: Preview) -> Section:
    ordination = result.ordination

    def list_extreme_species(loadings: np.ndarray) -> str:
        """List the species with the highest positive `loadings`."""
        columns = np.argsort(-loadings, kind="stable")[:AXIS_SPECIES_COUNT]
        return format_list(
            result.matrix.species[column] for column in columns if loadings[column] > 0
        )

    axes = {
        "axis": AXIS_NAMES,
        "colour": ("red", "green", "blue"),
        "percent of variance": 100 * ordination.explained_fractions,
        "species at the low end": list(map(list_extreme_species, -ordination.loadings.T)),
        "species at the high end": list(map(list_extreme_species, ordination.loadings.T)),
    }
    return Section(
        "Ordination",
        "The axes are the main gradients of species composition. Cells of similar colour have "
        "similar species.",
        plot_composite_map("Ordination axes", preview, result.model.axis_limits),
        Table(axes),
    )


def _build_diversity_section(result: CommunityResult, preview: Preview) -> Section:
    run = result.fit.validation.primary
    return Section(
        "Diversity",
        "Each cell has the value that one plot of the surveyed size is expected to have there.",
        *(plot_map(name, preview, band, width=3.1) for band, name in enumerate(DIVERSITY_NAMES)),
        *(
            plot_observed_vs_predicted(
                name, run.samples.values[:, field], run.predictions[:, field]
            )
            for name, field in zip(DIVERSITY_NAMES, DIVERSITY_FIELDS, strict=True)
        ),
    )


def _build_species_section(result: CommunityResult, previews: Mapping[str, Preview]) -> Section:
    """Tabulate the scores, with the most frequent species first, and map the species if few."""
    scores = result.scores
    fields = np.array(result.model.species_fields, np.int64)
    pictures = []
    if "SPECIES_MAP" not in result.list_unreported_outputs():
        for band, (name, unit) in enumerate(
            zip(scores["field"][fields], scores["unit"][fields], strict=True)
        ):
            label = format_field_label("abundance", unit)
            label = "probability of presence" if result.matrix.is_presence else label
            pictures.append(
                plot_map(name, previews["SPECIES_MAP"], band, GREENS, width=3.1, unit=label)
            )
    fields = fields[np.argsort(-scores["presences"][fields], kind="stable")]
    columns = {
        "name": scores["field"][fields],
        "presences": scores["presences"][fields].astype(np.int64),
        "AUC": scores["auc"][fields],
    }
    if not result.matrix.is_presence:
        columns |= {"R²": scores["r2"][fields], "RMSE": scores["rmse"][fields]}
    return Section(
        "Functional groups" if result.has_groups else "Species",
        *pictures,
        "AUC is the probability that the map is higher at a plot with the species than at one "
        f"without it: 0.5 is chance, and 1 is perfect. With under {MIN_SCORED_PLOT_COUNT} "
        "presences, the scores are unstable and biased low.",
        Table(columns),
    )


def _build_validation_section(result: CommunityResult, applicability: Preview) -> Section:
    rows = [
        {"method": run.method, "folds": run.split_strategy}
        | {"accuracy of the types": result.compute_type_accuracy(run)}
        | {
            f"R² {run.samples.fields[field]}": run.score(field).r2
            for field in (0, *DIVERSITY_FIELDS)
        }
        for run in result.fit.validation.runs
    ]
    return Section(
        "Validation",
        "In each fold, the ordination and the types are fitted to the training plots alone. A test "
        "plot is then projected onto those axes, and assigned to the nearest of those types. "
        "Spatial folds measure the accuracy of the map; random folds overstate it if plots are "
        "clustered. The method 'mean' predicts the mean, or commonest type, of the other folds.",
        Table.from_rows(rows),
        *plot_applicability(result.fit, applicability),
    )
