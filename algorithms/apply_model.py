from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from qgis.core import QgsProcessingUtils

from ..core.modeling.inference.settings import ApplySettings
from .shared import groups
from .shared.base import Algorithm
from .shared.model_outputs import (
    declare_applicability_output,
    declare_community_outputs,
    declare_distribution_outputs,
    declare_probability_output,
)
from .shared.parameters import Parameter, declare_raster_output
from .shared.styles import describe_model_outputs
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job

OPTIONAL_OUTPUT_NAMES = (
    *("APPLICABILITY", "INTERVAL", "PROBABILITY"),
    *("TYPES", "DIVERSITY", "SPECIES_MAP"),
)


class ApplyModel(Algorithm):
    title = tr("Apply a saved model")
    summary = tr("Maps another scene or year with a model that a Landgrain algorithm saved.")
    help_text = tr(
        "Give the same bands, in the same units, as the model was fitted on. Bands with the same "
        "names may come in any order; others are matched by position.\n\n"
        "The model's cross-validated accuracy holds only inside its area of applicability, so "
        "check that output too."
    )
    keywords = tr(
        "predict, inference, transfer, json, reuse, another scene, prediction interval, "
        "exceedance probability, uncertainty, area of applicability, radiometric normalization"
    )
    toolbox_group = groups.MAP
    required_libraries = ("numba", "scipy")
    settings_class = ApplySettings
    main_parameter_names = "INPUT MODEL MATCH_TO STABLE_AREAS CUTOFF"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the rasters of every kind of model."""
        return [
            declare_raster_output(
                "OUTPUT", tr("Map"), tr("The bands that the model's own algorithm writes.")
            ),
            declare_applicability_output(),
            *declare_distribution_outputs(),
            declare_probability_output(),
            *declare_community_outputs(by_default=False),
        ]

    def run_job(self, job: Job) -> None:
        """Predict with the saved model, and write those requested rasters that it supports."""
        from ..core.modeling.inference.prediction import prepare_prediction

        prediction = prepare_prediction(job.settings, job.engine)
        outputs = describe_model_outputs(prediction.model)
        temporary_directory = QgsProcessingUtils.tempFolder(job.context)
        for output_name in OPTIONAL_OUTPUT_NAMES:
            if (
                job[output_name]
                and output_name not in outputs
                and Path(job[output_name]).is_relative_to(temporary_directory)
            ):
                job.discard_output(output_name)  # the dialog requests temporary outputs by default
            elif job[output_name]:
                prediction.get_predictor(output_name)  # raises if the model lacks this output
        job.write_predictions(prediction.feature_source, outputs)
