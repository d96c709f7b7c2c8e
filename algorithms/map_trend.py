"""The Processing algorithm maptrend."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.palettes import CHANGE_COLOURS, GREENS
from ..core.workflows.map_trend.settings import TrendSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import (
    Parameter,
    declare_raster_output,
    declare_report_output,
    declare_table_output,
)
from .shared.styles import RasterOutput, apply_outline_style, create_ramp_style
from .shared.text import tr

if TYPE_CHECKING:
    import numpy as np
    from qgis.core import QgsRasterRenderer

    from .shared.job import Job


class MapTrend(Algorithm):
    title = tr("Map a trend over years")
    summary = tr("Maps slow trends and abrupt breaks, and estimates the trend of each zone.")
    help_text = tr(
        "Give images of the same season in three or more years: one band each, such as NDVI, or "
        "the bands of a model. Six years are needed for a significant trend in a single cell, and "
        "ten or more are advisable.\n\n"
        "Each cell gets a Theil-Sen slope and a Mann-Kendall test. The confidence interval of a "
        "zone allows for wet, dry or hazy years, which affect all its cells together. Stable "
        "areas remove such differences, and so narrow the intervals."
    )
    keywords = tr(
        "monitoring, woody encroachment, greening, browning, degradation, disturbance, time "
        "series, theil-sen, mann-kendall, false discovery rate, breakpoint"
    )
    toolbox_group = groups.REPORT
    required_libraries = ("numba", "scipy", "threadpoolctl")
    settings_class = TrendSettings
    main_parameter_names = "INPUT MODEL DATES CLOUDS STABLE_AREAS ZONES ZONE_FIELD"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the trend raster, yearly maps, table of zones and report."""
        return [
            declare_raster_output(
                "OUTPUT",
                tr("Trend"),
                tr(
                    "The bands FIELD_slope (per year), FIELD_lower, FIELD_upper, FIELD_trend (-1 "
                    "falling, 0 not significant, 1 rising), FIELD_break_year and FIELD_break_size."
                ),
            ),
            declare_raster_output(
                "SERIES", tr("Yearly maps"), tr("A band for each field and year.")
            ),
            declare_table_output(
                "ESTIMATES",
                tr("Trend by zone"),
                tr(
                    "For each zone and field: the mean of each year, the slope with its confidence "
                    "interval, and the hectares that are rising and falling."
                ),
                by_default=True,
            ),
            declare_report_output(),
        ]

    def run_job(self, job: Job) -> None:
        """Fit the trends, and write the rasters, the estimates by zone and the report."""
        from ..core.workflows.map_trend.workflow import estimate_trend

        result = estimate_trend(job.settings, job.engine)
        sources = [result.map]
        outputs = {"OUTPUT": RasterOutput(_create_slope_renderer, band_count=len(result.map.names))}
        if job["SERIES"]:
            sources.append(result.yearly.source)
            band_count = len(result.yearly.source.names)
            outputs["SERIES"] = RasterOutput(create_ramp_style(GREENS), band_count=band_count)
        previews = job.write_rasters(sources, outputs)
        job.write_table("ESTIMATES", lambda: result.estimates, apply_outline_style)
        if job["REPORT"]:
            from ..core.workflows.map_trend.report import build_trend_report

            job.write_report(build_trend_report(result, previews["OUTPUT"]))


def _create_slope_renderer(preview: np.ndarray) -> QgsRasterRenderer:
    """Create a diverging colour ramp that is centred on a slope of 0."""
    from ..core.raster.preview import compute_display_range

    _, limit = compute_display_range(abs(preview), (0, 98))
    return create_ramp_style(CHANGE_COLOURS, low=-limit, high=limit)(preview)
