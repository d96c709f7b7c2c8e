from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.palettes import GREENS
from ..core.workflows.time_series.settings import SeriesSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, declare_raster_output
from .shared.styles import RasterOutput, create_ramp_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class TimeSeries(Algorithm):
    title = tr("Smooth a time series")
    summary = tr("Smooths a cloudy time series, fills its gaps, and derives phenology metrics.")
    help_text = tr(
        "A Whittaker smoother fits a curve to the cloud-free dates of each cell. Outliers, such as "
        "clouds that the mask missed, get less weight.\n\n"
        "Both outputs can be the input of the mapping tools, where the timing of greenness "
        "distinguishes vegetation types. For several years, the phenology metrics describe a "
        "typical year."
    )
    keywords = tr("phenology, ndvi, gap filling, whittaker, green-up, season, clouds, dates")
    toolbox_group = groups.PREPARE
    settings_class = SeriesSettings
    main_parameter_names = "INPUT CLOUDS DATES STEP"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the smoothed time series and phenology rasters."""
        return [
            declare_raster_output("OUTPUT", tr("Smoothed series"), tr("A band for each step.")),
            declare_raster_output(
                "SEASON",
                tr("Phenology metrics"),
                tr(
                    "The bands mean, least, peak and amplitude; greenup, peak_day and senescence, "
                    "as days of the year; and clear_dates."
                ),
                by_default=True,
            ),
        ]

    def run_job(self, job: Job) -> None:
        """Write the smoothed series, and its phenology metrics if SEASON is requested."""
        from ..core.workflows.time_series.phenology import PHENOLOGY_METRICS
        from ..core.workflows.time_series.workflow import prepare_smoothing

        smoothing = prepare_smoothing(job.settings, job.engine)
        outputs = {
            "OUTPUT": RasterOutput(create_ramp_style(GREENS), band_count=len(smoothing.names))
        }
        if job["SEASON"]:
            outputs["SEASON"] = RasterOutput(
                create_ramp_style(GREENS), band_count=len(PHENOLOGY_METRICS)
            )
        job.write_rasters(
            [smoothing.build_source(series=True, season=bool(job["SEASON"]))], outputs
        )
