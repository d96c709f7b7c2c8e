"""The Processing algorithm assessaccuracy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.assess_accuracy.settings import AssessmentSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, declare_report_output, declare_table_output
from .shared.styles import apply_outline_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class AssessAccuracy(Algorithm):
    title = tr("Assess accuracy and area")
    summary = tr("Estimates the accuracy of any map, and its class areas or mean, from plots.")
    help_text = tr(
        "For a class map, it gives the error matrix, the overall, user's and producer's accuracy, "
        "and class areas that are corrected for the map's errors (Olofsson et al. 2014; Stehman "
        "2014). For a quantity, it gives the bias, RMSE, R2 and the corrected mean. Each has a "
        "confidence interval.\n\n"
        "The plots must be a probability sample that was not used to make the map. Draw them with "
        "'Plan field plots', and fill in their reference field. For a sample from elsewhere, give "
        "its strata or weights, unless its strata are this map's classes."
    )
    keywords = tr(
        "accuracy assessment, validation, area estimation, confusion matrix, error matrix, "
        "Olofsson, Stehman, stratified estimator, user's accuracy, producer's accuracy, RMSE, "
        "bias, confidence interval, REDD+"
    )
    toolbox_group = groups.REPORT
    required_libraries = ("numba", "scipy", "threadpoolctl")
    settings_class = AssessmentSettings
    main_parameter_names = "INPUT PLOTS FIELD STRATA STRATA_FIELD ZONES ZONE_FIELD CONFIDENCE"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the table of estimates, the error matrix and the report."""
        return [
            declare_table_output(
                "OUTPUT",
                tr("Estimates"),
                tr("A row for each zone and class, or each zone. The zone 'all' comes last."),
            ),
            declare_table_output(
                "MATRIX",
                tr("Error matrix"),
                tr("The plot count and area proportion of each map class and reference class."),
            ),
            declare_report_output(),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {
            "ACCURACY": tr("Overall accuracy of a class map"),
            "BIAS": tr("Mean of map minus reference, for a quantity"),
            "RMSE": tr("Root mean squared error, for a quantity"),
            "R2": tr("R2, for a quantity"),
        }

    def run_job(self, job: Job) -> None:
        """Assess the map, and write the estimates, the error matrix and the report."""
        from ..core.workflows.assess_accuracy.workflow import compute_assessment

        assessment = compute_assessment(job.settings, job.engine)
        job.write_table("OUTPUT", lambda: assessment, apply_outline_style)
        job.write_table("MATRIX", lambda: assessment.matrix)
        if job["MATRIX"] and not assessment.has_classes:
            job.engine.feedback.warn("MATRIX has no rows, because INPUT holds a quantity.")
        job.set_numeric_outputs(
            ACCURACY=assessment.accuracy,
            BIAS=assessment.get_area_value("bias"),
            RMSE=assessment.get_area_value("rmse"),
            R2=assessment.get_area_value("r2"),
        )
        if job["REPORT"]:
            from ..core.workflows.assess_accuracy.report import build_assessment_report

            job.write_report(build_assessment_report(assessment))
