from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ..core.palettes import ACCENT_COLOUR
from ..core.workflows.representativeness.settings import RepresentativenessSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import (
    Parameter,
    declare_raster_output,
    declare_report_output,
    declare_table_output,
)
from .shared.styles import RasterOutput, apply_point_categories, create_ramp_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class Representativeness(Algorithm):
    title = tr("Representativeness of plots")
    summary = tr(
        "Maps how similar each cell is to your plots, and proposes locations for new plots."
    )
    help_text = tr(
        "A cell is inside the area of applicability when it is about as similar to its nearest "
        "plot, in standardised bands, as the plots are to each other.\n\n"
        "Half of the new plots are gap plots, ranked by how much poorly represented area they "
        "would add. The others are check plots, spread over the well represented area to "
        "validate a map there."
    )
    keywords = tr(
        "sampling design, area of applicability, dissimilarity index, extrapolation, "
        "environmental distance, gap analysis, field campaign, new plots"
    )
    toolbox_group = groups.PLAN
    required_libraries = ("numba", "scipy")
    settings_class = RepresentativenessSettings
    main_parameter_names = "INPUT PLOTS NEW_PLOTS MIN_SPACING"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the dissimilarity raster, proposed plots and report."""
        return [
            declare_raster_output(
                "OUTPUT", tr("Representativeness"), tr("Bands distance, index and inside.")
            ),
            declare_table_output(
                "PROPOSED",
                tr("Proposed plots"),
                tr("With their kind and rank."),
                points=True,
                by_default=True,
            ),
            declare_report_output(),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {"COVERED": tr("Percent of the area that is well represented")}

    def run_job(self, job: Job) -> None:
        """Map each cell's dissimilarity to the plots, and write proposed plots and the report."""
        from ..core.workflows.representativeness.workflow import assess_representativeness

        result = assess_representativeness(job.settings, job.engine)
        previews = job.write_rasters(
            [result.map], {"OUTPUT": RasterOutput(create_ramp_style(low=0))}
        )
        job.set_numeric_outputs(COVERED=result.covered)
        legend = {"gap": (ACCENT_COLOUR, tr("gap")), "check": ("white", tr("check"))}
        job.write_table(
            "PROPOSED", lambda: result.proposed, partial(apply_point_categories, "kind", legend)
        )
        if job["REPORT"]:
            from ..core.workflows.representativeness.report import build_representativeness_report

            job.write_report(
                build_representativeness_report(result, previews["OUTPUT"], job.settings.show_plots)
            )
