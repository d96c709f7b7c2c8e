"""The HTML report of `classify`."""

from __future__ import annotations

import copy
from collections.abc import Mapping

import numpy as np

from ...modeling.reporting.response_section import build_response_section
from ...modeling.reporting.sections import (
    CROSS_VALIDATION_TEXT,
    build_excluded_section,
    build_importance_section,
    describe_methods,
    describe_training_data,
    plot_applicability,
    summarize_area_mean,
)
from ...palettes import choose_land_cover_colours
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import plot_class_map
from ...report.page import Report, Section
from ...vector.table import Table
from .workflow import ClassificationResult

SCORE_HEADERS = ("class", "samples", "producer's accuracy", "user's accuracy")


def build_classification_report(
    result: ClassificationResult, previews: Mapping[str, Preview]
) -> Report:
    confusion = result.confusion
    target = result.model.target
    # The map's colours are looked up by class index, not by class code.
    index_preview = copy.copy(previews["OUTPUT"])
    class_indices = np.searchsorted(target.codes, index_preview.cells)
    index_preview.cells = np.where(np.isnan(index_preview.cells), np.nan, class_indices)
    colours = dict(zip(target.fields, choose_land_cover_colours(target.fields), strict=True))
    accuracy_rows = [
        {
            "method": run.method,
            "folds": run.split_strategy,
            "overall accuracy": result.compute_confusion(run).accuracy,
        }
        for run in result.validation.runs
        if run.method != "mean"
    ]
    sections = [
        Section(
            "Maps",
            plot_class_map("Classes", index_preview, colours, first=0),
            *plot_applicability(result, previews["APPLICABILITY"]),
        ),
        Section(
            "Accuracy",
            "Producer's accuracy is the proportion of a true class that is mapped correctly. "
            "User's accuracy is the proportion of a mapped class that is correct. Samples are "
            "weighted by their sampling weights or, without those, by the area of their class.",
            Table(dict(zip(SCORE_HEADERS, confusion.scores.columns.values(), strict=True))),
            CROSS_VALIDATION_TEXT,
            Table.from_rows(accuracy_rows),
        ),
        Section(
            "Confusion matrix",
            "Counts of the validation samples. Rows are true classes, and columns mapped classes.",
            confusion.matrix,
        ),
        build_importance_section(result, together=True),
        build_response_section(result),
        build_excluded_section(result.validation.samples.excluded, "Examples"),
    ]
    summary = [
        *summarize_area_mean(result, previews),
        result.describe_accuracy(),
        *result.describe_auc(),
        *result.list_warnings(),
        describe_training_data(result),
    ]
    references = (citations.FOLDS, citations.APPLICABILITY, citations.RESPONSE_CURVES)
    return Report(
        "Classes",
        summary,
        sections,
        references,
        confusion.accuracy <= confusion.baseline_accuracy,
        describe_methods(result),
    )
