"""The HTML report of `representativeness`."""

from __future__ import annotations

import numpy as np

from ...modeling.reporting.sections import APPLICABILITY_CLASSES, build_excluded_section
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import plot_class_map, plot_histogram, plot_map
from ...report.page import Report, Section
from ...vector.table import Table
from .workflow import RepresentativenessResult

CITATIONS = (citations.UPSCALING, citations.APPLICABILITY)
MIN_ADEQUATE_COVERED_PERCENT = 50


def build_representativeness_report(
    result: RepresentativenessResult, preview: Preview, show_plots: bool
) -> Report:
    proposed_kinds = result.proposed["kind"]
    proposed_cells = np.asarray(result.proposed.cells)
    markers = {
        "plots": result.samples.centres if show_plots else np.empty((0, 2)),
        "gap": proposed_cells[proposed_kinds == "gap"],
        "check": proposed_cells[proposed_kinds == "check"],
    }
    summary = [
        f"The {len(result.samples):,} plots represent {result.covered:.1f}% of the area. Inside "
        "this area of applicability, a cell is about as similar to its nearest plot as the plots "
        "are to each other.",
        f"{len(markers['gap'])} gap plots are proposed where they would add the most to that "
        f"area, and {len(markers['check'])} check plots to validate a map inside it.",
    ]
    sections = [
        Section(
            "Maps",
            plot_map("Dissimilarity index", preview, 1),
            plot_class_map("Area of applicability", preview, APPLICABILITY_CLASSES, 2, 0, markers),
        ),
        _build_dissimilarity_section(result),
        _build_proposal_section(result),
        build_excluded_section(result.samples.excluded),
    ]
    is_poor = result.covered < MIN_ADEQUATE_COVERED_PERCENT
    return Report("How well the plots represent the area", summary, sections, CITATIONS, is_poor)


def _build_dissimilarity_section(result: RepresentativenessResult) -> Section:
    threshold = result.applicability.threshold
    _, dissimilarity, _ = result.applicability(result.band_statistics.cells)
    return Section(
        "Dissimilarity",
        "The dissimilarity index is the distance to the nearest plot in standardised bands, "
        "divided by the mean distance between plots. A cell is inside the area of applicability "
        f"if its index is at most {threshold:.3g}.",
        plot_histogram("Cells by index", dissimilarity, threshold, "dissimilarity index"),
    )


def _build_proposal_section(result: RepresentativenessResult) -> Section:
    """Build the report section that lists the proposed new plots with their coordinates."""
    proposed_cells = np.asarray(result.proposed.cells)
    if not len(proposed_cells):
        return Section("Proposed plots", "None.")
    x, y = result.map.grid.to_map(*proposed_cells.T)
    coordinates = {"x": [f"{value:.10g}" for value in x], "y": [f"{value:.10g}" for value in y]}
    return Section("Proposed plots", Table({**result.proposed.columns, **coordinates}))
