"""The interface of estimators. `test_estimator_contract.py` checks every estimator against it.

`Estimator.fit` and `Estimator.predict` take `X` as (sample, feature), as in scikit-learn. All other
code passes `cells` as (feature, cell), which is the layout of a raster tile.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ...json_reader import JsonReader
from ..dataset.samples import PlotStructure, Samples

if TYPE_CHECKING:
    from ...raster.engine import MapFunction

UNLABELED_SAMPLE_SIZE = 5000  # random raster cells that represent the distribution of the features


class Predictions(NamedTuple):
    """Arrays of shape (field, cell), with NaN where a cell lacks a feature."""

    mean: np.ndarray
    # Any quantity in the field's unit that grows with the expected error.
    uncertainty: np.ndarray | None = None


class FittedEstimator(ABC):
    """The immutable result of a fit, as stored in a model file.

    The prediction for a cell must depend on that cell alone, bit for bit, so that tiling and
    threading cannot change a map.
    """

    @abstractmethod
    def predict_cells(self, cells: np.ndarray) -> Predictions:
        """Predict every field from `cells` of shape (feature, cell)."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(
        cls, document: JsonReader, feature_count: int, field_count: int
    ) -> FittedEstimator: ...

    def select_fields(self, indices: Sequence[int]) -> FittedEstimator:
        """Return an estimator that predicts only the fields `indices`. Only the ensemble can."""
        raise NotImplementedError

    def drop_unused_features(self) -> tuple[Sequence[int], FittedEstimator] | None:
        """Return the indices of the features in use, and an equivalent estimator on only those.

        The result is None for an estimator that uses all features.
        """
        return None


@dataclass(eq=False, kw_only=True)
class Estimator(ABC):
    """An estimator in the sense of scikit-learn: hyperparameters, `fit` and `predict`.

    `fit` must do all tuning on the samples that it receives, so that cross-validation cannot leak.
    Each fold fits a shallow copy of the estimator, on any thread.
    """

    fitted_class: ClassVar[type[FittedEstimator]]  # reads the estimator from a model file
    description: ClassVar[str] = "a regression"  # for the methods section of a report

    random_state: int = 0
    # Runs independent subtasks of a fit. A parallel replacement for `map` gives the same result.
    map_function: MapFunction = map
    fitted_: Any = field(init=False, repr=False)  # an instance of `fitted_class`, set by `fit`

    @abstractmethod
    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        plots: PlotStructure | None = None,
    ) -> Estimator:
        """Set `fitted_` from `X` (sample, feature) and `y` (sample, field), and return `self`.

        `y` may have shape (sample,) for one field. It is NaN where a field was not measured, which
        may be in all samples. `plots` groups the samples; by default each sample is a plot.
        """

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Predict `X` (sample, feature) as (sample, field), or as (sample,) for one field."""
        mean = self.fitted_.predict_cells(convert_to_cells(X)).mean
        return mean[0] if len(mean) == 1 else mean.T


class PlotRegressor(Estimator):
    """An estimator that is fitted to `Samples`, because it needs their grouping into plots."""

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        plots: PlotStructure | None = None,
    ) -> Estimator:
        samples = Samples.from_arrays(convert_to_cells(X), y, sample_weight, plots)
        self.fitted_ = self.fit_samples(samples)
        return self

    @abstractmethod
    def fit_samples(self, samples: Samples) -> FittedEstimator:
        """Return an instance of `fitted_class` that is fitted to `samples`."""


def convert_to_cells(X: np.ndarray) -> np.ndarray:
    """Convert `X` (sample, feature) to contiguous float32 of shape (feature, sample)."""
    return np.ascontiguousarray(np.transpose(X), np.float32)


def require_equal_plot_weights(samples: Samples) -> None:
    """Reject a `sample_weight` that an estimator without weighting would have to ignore."""
    plot_weights = np.bincount(samples.plot_indices, samples.sample_weights)
    if not np.allclose(plot_weights, plot_weights[0]):
        raise ValueError(
            "This estimator weights all plots equally, so sample_weight must have the same sum in "
            "every plot."
        )
