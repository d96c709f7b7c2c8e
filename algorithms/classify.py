from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.classify.settings import ClassifySettings
from .shared import groups
from .shared.base import FITTING_LIBRARIES, Algorithm
from .shared.model_outputs import declare_fit_outputs, declare_probability_output, write_fit_outputs
from .shared.parameters import Parameter, declare_raster_output
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class Classify(Algorithm):
    title = tr("Classify land cover")
    summary = tr("Maps land cover or other classes from points or polygons that you have marked.")
    help_text = tr(
        "A random forest (extremely randomised trees) learns each class from the bands and "
        "their focal statistics. Textures, terrain and other dates can be stacked with the "
        "image.\n\n"
        "Mark a dozen or more training samples of each class, spread over the area. Many small "
        "polygons are better than a few large ones. The report has a confusion matrix from "
        "cross-validation. For the map's own accuracy and class areas, add a probability sample "
        "as test plots."
    )
    keywords = tr(
        "supervised classification, land cover, habitat, vegetation type, random forest, "
        "machine learning, training samples, confusion matrix, accuracy assessment, cross- "
        "validation"
    )
    toolbox_group = groups.MAP
    required_libraries = FITTING_LIBRARIES
    settings_class = ClassifySettings
    main_parameter_names = "INPUT TRAINING CLASS_FIELD"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the class and probability rasters, validation outputs, model and
        report.
        """
        return [
            declare_raster_output(
                "OUTPUT",
                tr("Classes"),
                tr("Integer labels keep their value. Text labels are numbered from 1."),
            ),
            *declare_fit_outputs(
                declare_probability_output(), tr("Producer's and user's accuracy of each class.")
            ),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {
            "ACCURACY": tr(
                "Area-weighted accuracy on weighted test plots, or else on the examples"
            ),
            "AUC": tr("Area under the ROC curve, for two classes"),
        }

    def run_job(self, job: Job) -> None:
        """Fit the classifier, and write the class map, validation outputs and report."""
        from ..core.workflows.classify.workflow import fit_classifier

        result = fit_classifier(job.settings, job.engine)
        previews = write_fit_outputs(job, result)
        if job["REPORT"]:
            from ..core.workflows.classify.report import build_classification_report

            job.write_report(build_classification_report(result, previews))
