from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.palettes import CHANGE_CLASS_STYLES
from ..core.workflows.map_change.settings import ChangeSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import (
    Parameter,
    declare_raster_output,
    declare_report_output,
    declare_table_output,
)
from .shared.styles import RasterOutput, apply_outline_style, create_class_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class MapChange(Algorithm):
    title = tr("Map change between two dates")
    summary = tr("Maps gain and loss beyond noise and illumination, with their hectares.")
    help_text = tr(
        "Give two dates of the same area and season, and a model of that season in any "
        "year. A cell counts as changed only if it differs by more than unchanged cells do.\n\n"
        "Plots that were measured at both dates give a design-based net change, which holds "
        "whatever the illumination. "
        "Stable areas drive the relative radiometric normalization, which separates "
        "illumination from a change of the whole raster, and so narrow the confidence "
        "intervals. A minimum mapping unit removes small patches, such as shadows that moved."
    )
    keywords = tr(
        "change detection, encroachment, clearing, deforestation, disturbance, regrowth, "
        "monitoring, radiometric normalization, pseudo-invariant features, minimum mapping "
        "unit, confidence interval, remeasured plots, permanent plots"
    )
    toolbox_group = groups.REPORT
    required_libraries = ("numba", "scipy", "threadpoolctl")
    settings_class = ChangeSettings
    main_parameter_names = (
        "BEFORE AFTER MODEL PLOTS BEFORE_FIELD AFTER_FIELD STABLE_AREAS MIN_AREA ZONES ZONE_FIELD"
    )

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the change raster, table of area estimates and report."""
        return [
            declare_raster_output(
                "OUTPUT",
                tr("Change"),
                tr(
                    "The bands FIELD_change and FIELD_verdict: -1 loss, 0 none, 1 gain, 2 changed "
                    "in an unknown direction."
                ),
            ),
            declare_table_output(
                "ESTIMATES",
                tr("Hectares of change"),
                tr("For each zone and field, with the net change and its confidence interval."),
                by_default=True,
            ),
            declare_report_output(),
        ]

    def run_job(self, job: Job) -> None:
        """Detect change between the dates, and write the raster, area estimates and report."""
        from ..core.workflows.map_change.workflow import detect_change

        result = detect_change(job.settings, job.engine)
        legend = {
            value: (colour if value else "transparent", tr(label))
            for value, (colour, label) in CHANGE_CLASS_STYLES.items()
        }
        previews = job.write_rasters(
            [result.map], {"OUTPUT": RasterOutput(create_class_style(legend, 2))}
        )
        job.write_table("ESTIMATES", lambda: result.estimates, apply_outline_style)
        if job["REPORT"]:
            from ..core.workflows.map_change.report import build_change_report

            job.write_report(build_change_report(result, previews["OUTPUT"]))
