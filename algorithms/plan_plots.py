"""The Processing algorithm planplots."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ..core.workflows.plan_plots.settings import PlanSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import (
    Parameter,
    declare_file_output,
    declare_report_output,
    declare_table_output,
)
from .shared.styles import apply_labels
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class PlanPlots(Algorithm):
    title = tr("Plan field plots")
    summary = tr("Draws a spatially balanced sample of plots that covers the band values too.")
    help_text = tr(
        "It needs no existing plots. Set the study area or the mask to the land that you can "
        "reach. The method is the local cube (Grafström and Tillé 2013).\n\n"
        "Give the number of plots, or a target error. A target needs the model of a pilot survey, "
        "or a class map as strata with its expected user's accuracies.\n\n"
        "Each plot's sampling weight is the hectares that it represents. Enter your observations "
        "in the field reference: accuracy assessments and totals then use the weights."
    )
    keywords = tr(
        "sampling design, field campaign, spatially balanced sample, probability sample, "
        "inclusion probability, local cube, local pivotal, gps, gpx, stratified random sample, "
        "sample size, allocation, margin of error"
    )
    toolbox_group = groups.PLAN
    required_libraries = ("numba", "scipy", "threadpoolctl")
    settings_class = PlanSettings
    main_parameter_names = "INPUT COUNT TARGET_ERROR MODEL USERS_ACCURACY STRATA AREA MIN_SPACING"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the layer of planned plots, the GPX file and the report."""
        help_text = tr(
            "With their order, weight in hectares, latitude, longitude, any stratum, and the empty "
            "field reference."
        )
        return [
            declare_table_output("OUTPUT", tr("Planned plots"), help_text, points=True),
            declare_file_output(
                "GPX", tr("Waypoints"), tr("The same plots, for a GPS."), "GPX (*.gpx)"
            ),
            declare_report_output(),
        ]

    def run_job(self, job: Job) -> None:
        """Draw the sample of plots, and write it as points, GPX waypoints and a report."""
        from ..core.vector.gpx import serialize_gpx
        from ..core.workflows.plan_plots.workflow import make_plan

        plan = make_plan(job.settings, job.engine)
        job.write_table("OUTPUT", lambda: plan.table, partial(apply_labels, '"order"'))
        job.write_file("GPX", lambda: serialize_gpx(plan.table, job.grid))
        if job["REPORT"]:
            from ..core.raster.writer import RasterOutputSpec, write_rasters
            from ..core.workflows.plan_plots.report import build_plan_report

            (preview,) = write_rasters(
                [job.settings.image.select_bands([0])], [RasterOutputSpec(None)], job.engine
            )
            job.write_report(build_plan_report(plan, preview, job.settings.show_plots))
