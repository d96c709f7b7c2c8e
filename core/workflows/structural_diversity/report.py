"""The report of structural diversity: its map at each scale."""

import numpy as np

from ...palettes import MAGMA
from ...raster.preview import Preview, compute_display_range
from ...report import citations
from ...report.figures import plot_map
from ...report.page import Report, Section, format_number
from ...vector.table import Table
from .diversity_map import DiversityResult
from .settings import DiversitySettings

TITLE = "Structural diversity"
HIGH_PERCENTILE = 95


def build_diversity_report(
    result: DiversityResult, settings: DiversitySettings, preview: Preview
) -> Report:
    """Show the map of each window size, and the cells that are high at several scales."""
    is_valid = ~np.isnan(preview.cells).any(axis=0)
    if not is_valid.any():
        summary = ["No cell has a value in every window. Choose smaller ones, or lower MIN_VALID."]
        return Report(TITLE, summary, [], [citations.DIVERSITY], is_warning=True)
    values, window_sizes = preview.cells[:, is_valid].astype(float), settings.window_sizes
    medians, thresholds = np.percentile(values, [50, HIGH_PERCENTILE], axis=1)
    is_wide = preview.window.width > 2 * preview.window.height
    pictures = [
        plot_map(
            f"Window {window_size}",
            preview,
            band,
            MAGMA,
            compute_display_range(preview.cells[band], (0, HIGH_PERCENTILE), low=0),
            width=3.1 if len(window_sizes) > 1 and not is_wide else 6.4,
        )
        for band, window_size in enumerate(window_sizes)
    ]
    metric = settings.metric.replace("_", " ")
    summary = [
        f"The {metric} of the whole raster as one window is {format_number(result.domain_value)}."
    ]
    sections = [
        Section(
            "The map at each scale",
            *pictures,
            f"Each colour scale runs from 0 to that map's {HIGH_PERCENTILE}th "
            f"percentile. The table "
            f"summarizes {is_valid.sum():,} evenly spaced cells that have a value in every window.",
            Table(
                {
                    "window": list(window_sizes),
                    "median": medians,
                    f"{HIGH_PERCENTILE}th percentile": thresholds,
                }
            ),
        )
    ]
    if len(window_sizes) > 1:
        scale_counts = Preview(preview.window, 1)
        scale_counts.cells[0], scale_counts.cells[0, is_valid] = (
            np.nan,
            (values > thresholds[:, None]).sum(axis=0),
        )
        summary.append(
            f"{np.mean(scale_counts.cells[0, is_valid] == len(window_sizes)):.1%} of "
            f"the map is among the highest "
            f"{100 - HIGH_PERCENTILE}% at all {len(window_sizes)} scales."
        )
        picture = plot_map(
            "Scales at which a cell is high",
            scale_counts,
            0,
            MAGMA,
            (0, len(window_sizes)),
            width=6.4,
        )
        text = "Features that stand out in every window persist across scales."
        sections.append(Section("Across scales", picture, text))
    else:
        summary.append("To see which features persist across scales, set WINDOWS, such as 7,13,25.")
    return Report(TITLE, summary, sections, [citations.DIVERSITY])
