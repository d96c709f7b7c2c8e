"""The base class of all models, through which they are saved, loaded and applied."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ...errors import require
from ...json_reader import JsonReader
from ...raster.engine import Engine
from ...raster.grid import Grid
from ...raster.predicted import Predictor
from ...raster.source import Source
from .input_schema import InputSchema

MODEL_CLASSES: dict[str, type[Model]] = {}  # keyed by `Model.kind`


class Model(ABC):
    """A fitted model that predicts raster cells from features and serializes to JSON.

    A subclass that defines `kind` registers itself in `MODEL_CLASSES`, where `load_model` finds it.
    """

    kind: ClassVar[str]
    inputs: InputSchema

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "kind" in vars(cls):
            MODEL_CLASSES[cls.kind] = cls

    @abstractmethod
    def get_predictors(self) -> dict[str, Predictor]:
        """Return a predictor for each raster output, by output name. `OUTPUT` is the main map."""

    @property
    def is_continuous(self) -> bool:
        """Whether the input bands are continuous, so that they may be averaged and rescaled."""
        return True

    @property
    def class_bands(self) -> tuple[int, ...]:
        """The indices of the categorical bands among otherwise continuous input bands."""
        return ()

    @property
    def uses_windows(self) -> bool:
        """Whether any feature uses a moving window, which makes it depend on the cell size."""
        return False

    def replace_training_grid(self, grid: Grid | None) -> Model:
        """Return a copy that computes its coordinate features relative to `grid`.

        None means that the raster to map is unrelated to the training area, so that no cell is near
        a training plot. A model without coordinate features returns itself.
        """
        return self

    def configure_outputs(self, confidence_level: float, cutoff: float | None) -> Model:
        """Return a model whose INTERVAL has `confidence_level`, and with EXCEEDANCE of `cutoff`.

        Raises `InputError` if the model cannot provide them.
        """
        require(
            cutoff is None,
            "CUTOFF needs a model of a quantity that was fitted on plots, and MODEL is of another "
            "kind. Leave CUTOFF empty.",
        )
        return self

    def select_summable_model(self) -> Model:
        """Return the model whose OUTPUT has the fields for which totals and changes are estimated.

        That is this model itself, unless it wraps another.
        """
        return self

    def compute_features(self, source: Source, engine: Engine) -> Source:
        """Return the features that the predictors take, from bands in the order of `inputs`."""
        return source

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return the fitted parameters, without `inputs`, as a JSON-serializable dictionary."""

    @classmethod
    @abstractmethod
    def from_json(cls, document: JsonReader, inputs: InputSchema) -> Model:
        """Rebuild a model from the output of `to_json` and the description of its input bands."""
