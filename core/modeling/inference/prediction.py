"""Load a saved model and compute its features on another raster."""

from __future__ import annotations

from os import PathLike
from typing import Any

from ...errors import InputError, require
from ...raster.engine import Engine
from ...statistics.band_statistics import sample_pixels
from ..base.model import Model
from ..base.prediction_result import PredictionResult
from ..persistence.model_file import load_model
from ..training.supervised_model import SupervisedModel
from .input_alignment import align_input
from .settings import ApplySettings


def resolve_model(model_or_path: Model | str | PathLike[str]) -> Model:
    """Return a `Model` unchanged, or load it from a path."""
    return model_or_path if isinstance(model_or_path, Model) else load_model(model_or_path)


def prepare_prediction(settings: ApplySettings, engine: Engine) -> PredictionResult:
    """Align INPUT with MODEL, and return the features from which its maps are predicted."""
    model = resolve_model(settings.model).configure_outputs(
        settings.confidence_level, settings.cutoff
    )
    require(
        model.is_continuous or not settings.cell_size or settings.image.band_info[0].holds_classes,
        "This model takes classes, which CELL_SIZE would average. Leave it empty.",
    )
    source, model, _ = align_input(settings, model, engine)
    sample_pixels(source, engine, 1, 0, allow_nodata=True)  # raises if no cell is valid
    return PredictionResult(model.compute_features(source, engine), model)


def resolve_supervised_model(model_or_path: Any) -> SupervisedModel:
    """Resolve MODEL, and raise `InputError` unless it is a supervised model."""
    model = resolve_model(model_or_path).select_summable_model()
    if not isinstance(model, SupervisedModel):
        raise InputError(
            "MODEL was not fitted on plots or examples, so it has no field to sum or compare. Give "
            "one from upscaleplots, woodycover, texturemodels, mapcommunities or classify."
        )
    return model
