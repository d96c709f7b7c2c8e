"""Classification by a vote of extremely randomized trees (Geurts et al. 2006)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...json_reader import JsonReader
from ...statistics.linear_transform import LinearTransform
from ..dataset.samples import PlotStructure, Samples
from .base import Estimator, FittedEstimator, Predictions, convert_to_cells
from .ensemble_predictor import MAX_PROJECTED_FEATURES
from .extra_trees import TreeHyperparameters, grow_trees
from .trees import Trees, require_leaf_indices
from .whitening import FeatureWhitener

TREE_HYPERPARAMETERS = TreeHyperparameters(
    tree_count=96, min_samples_leaf=1, sample_fraction=1, feature_fraction=0.5
)


@dataclass(frozen=True, eq=False)
class FittedClassifier(FittedEstimator):
    """Fitted classification trees. The prediction for a class is its fraction of the votes."""

    projection: LinearTransform
    trees: Trees  # the value of a leaf is a class index
    class_count: int

    @cached_property
    def _voting_trees(self) -> Trees:
        """The trees with one output for each class, which is 1 in the leaves of that class."""
        return replace(self.trees, leaf_vectors=np.eye(self.class_count, dtype=np.int32))

    def predict_cells(self, cells: np.ndarray) -> Predictions:
        return Predictions(self._voting_trees.predict_cells(self.projection(cells)).mean)

    def to_json(self) -> dict[str, Any]:
        return {"features": self.projection.to_json(), "trees": self.trees.to_json()}

    @classmethod
    def from_json(
        cls, document: JsonReader, feature_count: int, field_count: int
    ) -> FittedClassifier:
        projection = LinearTransform.from_json(
            document.read_object("features"), feature_count, MAX_PROJECTED_FEATURES
        )
        trees = Trees.from_json(document.read_object("trees"), len(projection.weights))
        require_leaf_indices(document, trees.trees, field_count)
        document.require_valid(not trees.use_median, "trees.median")
        return cls(projection, trees, field_count)


@dataclass(eq=False)
class ForestClassifier(Estimator):
    """A random forest classifier. `y` has shape (sample,), and holds class indices from 0.

    The trees split on the outputs of `projection`, by default the standardized features and their
    principal components. `class_count` is needed only if `y` may lack the last class.
    """

    fitted_class = FittedClassifier
    description = "a vote of extremely randomised trees (Geurts et al. 2006)"

    projection: LinearTransform | None = None
    class_count: int | None = None

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        plots: PlotStructure | None = None,
    ) -> ForestClassifier:
        samples = Samples.from_arrays(convert_to_cells(X), y, sample_weight, plots)
        classes = np.asarray(y, np.int64)
        projection = self.projection
        if projection is None:
            projection = FeatureWhitener(samples.cells, len(samples.cells)).projection
        projected = projection(samples.cells)
        grown_trees = grow_trees(
            projected,
            classes,
            samples.sample_weights,
            samples.plot_indices,
            TREE_HYPERPARAMETERS,
            self.random_state,
            self.map_function,
        )
        trees = [grown.tree for grown in grown_trees]
        class_count = self.class_count or int(classes.max()) + 1
        self.fitted_ = FittedClassifier(projection, Trees(trees, len(projected)), class_count)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return the fraction of the votes for each class, as (sample, class)."""
        return self.fitted_.predict_cells(convert_to_cells(X)).mean.T

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the index of the class with the most votes, or -1 for a sample with NaN."""
        probabilities = self.predict_proba(X)
        return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))
