"""The HTML report of `evaluate_proxy`, and the parts that the report of `land_use_proxy` reuses."""

from __future__ import annotations

from ...modeling.reporting.sections import build_excluded_section
from ...palettes import PROXY_COLOURS
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import plot_class_map
from ...report.page import Picture, Report, Section
from .evaluation import Evaluation

SIGNIFICANCE_LEVEL = 0.05


def build_evaluation_report(evaluation: Evaluation, preview: Preview, show_plots: bool) -> Report:
    """Build the HTML report that tests a binary land-use map against known sites."""
    sections = [
        Section("Map", plot_proxy_map(preview, evaluation if show_plots else None)),
        build_hits_section(evaluation),
        build_excluded_section(evaluation.excluded, "Sites"),
    ]
    return Report(
        "Evaluation of a land-use proxy",
        [summarize_evaluation(evaluation)],
        sections,
        [citations.LAND_USE],
        is_not_significant(evaluation),
    )


def is_not_significant(evaluation: Evaluation) -> bool:
    """Return whether the P value for all sites together exceeds SIGNIFICANCE_LEVEL."""
    return bool(evaluation.table["p"][-1] > SIGNIFICANCE_LEVEL)


def summarize_evaluation(evaluation: Evaluation) -> str:
    """Return report sentences that compare the number of sites near a match with chance."""
    _, site_count, hit_count, p_value = evaluation.table.rows()[-1]
    comparison = "no better" if is_not_significant(evaluation) else "better"
    return (
        f"{hit_count} of {site_count} sites lie within {evaluation.sites.buffer:g} m of a match, "
        f"where chance would give {evaluation.chance * site_count:.1f}. That is {comparison} than "
        f"chance (P = {p_value:.2g}).{evaluation.grouping_note}"
    )


def plot_proxy_map(preview: Preview, evaluation: Evaluation | None) -> Picture:
    """Plot the binary land-use map, with the known sites of `evaluation` if it is given.

    Sites within the buffer distance of a matching cell are marked as hit, and others as missed.
    """
    markers = {}
    if evaluation:
        markers = {
            "hit": evaluation.sites.centres[evaluation.is_used & evaluation.hit],
            "missed": evaluation.sites.centres[evaluation.is_used & ~evaluation.hit],
        }
    legend = dict(zip(("no match", "match"), PROXY_COLOURS, strict=True))
    return plot_class_map("Proxy", preview, legend, 0, 0, markers)


def build_hits_section(evaluation: Evaluation) -> Section:
    """Return a report section on how many known sites lie near a match, with P values by type."""
    return Section(
        "Hits",
        f"A random location is hit with a probability of {evaluation.chance:.3g}. P is the "
        "probability of at least this many hits by chance. Sites within twice the buffer of each "
        "other are not independent, so a permutation test moves them to random locations as a "
        "group. P is valid only if MIN_SIMILARITY was chosen before looking at these sites.",
        evaluation.table,
    )
