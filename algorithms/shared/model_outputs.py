"""Declare and write the outputs shared by the algorithms that fit a supervised model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from .parameters import (
    Parameter,
    declare_model_output,
    declare_raster_output,
    declare_report_output,
    declare_table_output,
)
from .styles import RasterOutput, describe_model_outputs
from .text import tr

if TYPE_CHECKING:
    from ...core.modeling.training.fit_result import FitResult
    from ...core.raster.preview import Preview
    from ...core.workflows.map_communities.result import CommunityResult
    from .job import Job


def declare_applicability_output() -> Parameter:
    """Return the Processing parameter for the area of applicability raster."""
    return declare_raster_output(
        "APPLICABILITY",
        tr("Area of applicability"),
        tr(
            "The bands distance, index and inside. Where inside is 0, the cell is unlike the "
            "training data, and the cross-validation scores do not apply."
        ),
        by_default=True,
    )


def declare_interval_output() -> Parameter:
    """Return the Processing parameter for the raster of prediction intervals."""
    help_text = tr(
        "The uncertainty of each cell: the bands FIELD_lower and FIELD_upper enclose the true "
        "value with the probability of the confidence level."
    )
    return declare_raster_output("INTERVAL", tr("Prediction interval"), help_text)


def declare_distribution_outputs() -> list[Parameter]:
    """Declare INTERVAL and EXCEEDANCE, which come from each cell's predictive distribution."""
    return [
        declare_interval_output(),
        declare_raster_output(
            "EXCEEDANCE",
            tr("Probability above the cutoff"),
            tr("The bands FIELD_above: the probability, from 0 to 1, of a value above the cutoff."),
        ),
    ]


def declare_probability_output() -> Parameter:
    """Return the Processing parameter for the raster of class probabilities."""
    return declare_raster_output(
        "PROBABILITY", tr("Class probabilities"), tr("A band for each class, from 0 to 1.")
    )


def declare_community_outputs(by_default: bool) -> list[Parameter]:
    """Declare TYPES and DIVERSITY, which `by_default` enables in the dialog, and SPECIES_MAP."""
    return [
        declare_raster_output(
            "TYPES",
            tr("Vegetation types"),
            tr("Clusters of similar species composition, named after their indicator species."),
            by_default,
        ),
        declare_raster_output(
            "DIVERSITY",
            tr("Species diversity"),
            tr("The bands richness, shannon and simpson, as expected in one plot."),
            by_default,
        ),
        declare_raster_output(
            "SPECIES_MAP",
            tr("Species or functional groups"),
            tr("A band for each, with its abundance or its probability of presence."),
        ),
    ]


def declare_fit_outputs(
    uncertainty_output: Parameter | None = None, scores_help: str = ""
) -> list[Parameter]:
    """Return the Processing output parameters that all model-training algorithms share.

    `uncertainty_output` replaces INTERVAL and EXCEEDANCE, and `scores_help` the help of SCORES.
    """
    return [
        declare_report_output(),
        declare_applicability_output(),
        *([uncertainty_output] if uncertainty_output else declare_distribution_outputs()),
        declare_table_output(
            "VALIDATION",
            tr("Cross-validation predictions"),
            tr("A point for each plot and field, with its observed value, estimate and fold."),
            points=True,
        ),
        declare_table_output(
            "SCORES",
            tr("Cross-validation scores"),
            scores_help or tr("n, bias, MAE, RMSE and R2 of each field."),
        ),
        declare_table_output(
            "IMPORTANCE",
            tr("Permutation importance"),
            tr("The proportion of each field's variance that is lost when a band is shuffled."),
        ),
        declare_table_output(
            "RESPONSE",
            tr("Response curves"),
            tr("How each field's prediction changes with each band (accumulated local effects)."),
        ),
        _declare_supervised_model_output(),
    ]


def _declare_supervised_model_output() -> Parameter:
    """Declare MODEL, with a label that warns that the file contains the training plots."""
    parameter = declare_model_output()
    parameter.setDescription(tr("Model (holds the plots' locations and values)"))
    return parameter


def get_score_labels() -> dict[str, str]:
    """Return the labels of the numeric outputs R2 and RMSE, keyed by output name."""
    return {
        "R2": tr("Cross-validated R2 of the first field"),
        "RMSE": tr("Cross-validated RMSE of the first field"),
    }


def write_fit_outputs(
    job: Job,
    fit_result: FitResult | CommunityResult,
    extra_rasters: Mapping[str, RasterOutput] | None = None,
    unpreviewed: Collection[str] = (),
) -> dict[str, Preview]:
    """Write the model, rasters, numbers and tables of `fit_result`, and return the previews.

    The model's rasters and `extra_rasters` are predicted in a single pass over the input. Those
    in `unpreviewed` are predicted only if they are requested, and not for the report.
    """
    job.write_model(fit_result.model)
    if job["MODEL"]:
        job.engine.feedback.info(tr("MODEL holds the plots' locations and values."))
    raster_outputs = describe_model_outputs(fit_result.model) | dict(extra_rasters or {})
    for name in unpreviewed:
        if not job[name]:
            del raster_outputs[name]
    previews = job.write_predictions(fit_result.feature_source, raster_outputs)
    job.set_numeric_outputs(**fit_result.headlines)
    job.write_table("VALIDATION", lambda: fit_result.points)
    job.write_table("SCORES", lambda: fit_result.scores)
    job.write_table("IMPORTANCE", lambda: fit_result.importance.table)
    job.write_table("RESPONSE", lambda: fit_result.response)
    return previews
