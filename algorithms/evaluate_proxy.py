from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ..core.palettes import ACCENT_COLOUR, GREY
from ..core.workflows.evaluate_proxy.settings import EvaluationSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, declare_report_output, declare_table_output
from .shared.styles import apply_point_categories
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class EvaluateProxy(Algorithm):
    title = tr("Evaluate a land-use proxy")
    summary = tr("Tests whether a map of 1 and 0 lies near known sites more often than chance.")
    help_text = tr(
        "A site is hit when a cell of 1 lies within the buffer. The probability of a hit by "
        "chance is the exact fraction of the area that is within the buffer of such a cell. The "
        "P value is the probability of at least as many hits by chance.\n\n"
        "Give the training areas too: sites near them would be hit by construction, so they are "
        "excluded."
    )
    keywords = tr(
        "srpc, land use, validation, accuracy, hits, buffer, binomial test, permutation test, "
        "significance, p value"
    )
    toolbox_group = groups.REPORT
    required_libraries = ("numba", "scipy")
    settings_class = EvaluationSettings
    main_parameter_names = "INPUT SITES TYPE_FIELD BUFFER TRAINING"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the summary table, the table of sites and the report."""
        return [
            declare_table_output(
                "OUTPUT", tr("Hits by type"), tr("The last row is for all sites.")
            ),
            declare_table_output(
                "HITS", tr("Sites, marked"), tr("The field hit is 1 or 0."), points=True
            ),
            declare_report_output(),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {"CHANCE": tr("Probability of a hit by chance, from 0 to 1")}

    def run_job(self, job: Job) -> None:
        """Test the binary map against the known sites, and write the hit tables and report."""
        from ..core.workflows.evaluate_proxy.workflow import evaluate_map

        evaluation = evaluate_map(job.settings, job.engine)
        job.set_numeric_outputs(CHANCE=evaluation.chance)
        job.write_table("OUTPUT", lambda: evaluation.table)
        legend = {
            1: ("white", tr("hit")),
            0: (ACCENT_COLOUR, tr("missed")),
            None: (GREY, tr("left out")),
        }
        job.write_table(
            "HITS", lambda: evaluation.marked, partial(apply_point_categories, "hit", legend)
        )
        if job["REPORT"]:
            from ..core.raster.writer import RasterOutputSpec, write_rasters
            from ..core.workflows.evaluate_proxy.report import build_evaluation_report

            (preview,) = write_rasters([job.settings.proxy], [RasterOutputSpec(None)], job.engine)
            job.write_report(build_evaluation_report(evaluation, preview, job.settings.show_plots))
