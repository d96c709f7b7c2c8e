"""The HTML report of `woody_cover`."""

from __future__ import annotations

from collections.abc import Mapping

from ...modeling.reporting.sections import build_fit_report
from ...raster.preview import Preview
from ...report import citations
from ...report.page import Report, Section
from .workflow import WoodyCoverResult


def build_woody_cover_report(result: WoodyCoverResult, previews: Mapping[str, Preview]) -> Report:
    sections = []
    warnings = []
    if scores := result.examples:
        misclassified = scores.missed
        sections.append(
            Section(
                "Woody or not on the photos",
                f"{scores.summary} The model's cross-validation scores and prediction intervals "
                "treat the photos' cover as true, so they exclude the errors of that cover. Add "
                "examples similar to any misclassified ones.",
                misclassified if misclassified.rows() else "No example was misclassified.",
            )
        )
        if scores.warning:
            warnings.append(scores.warning)
    return build_fit_report("Woody cover", result, previews, citations.WOODY, sections, warnings)
