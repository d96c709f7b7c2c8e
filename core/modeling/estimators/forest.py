"""A random forest of extremely randomized trees (Geurts et al. 2006)."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..dataset.samples import Samples
from .base import PlotRegressor
from .extra_trees import TreeHyperparameters, grow_trees
from .trees import FittedForest, Tree, Trees

MAX_DEPTH = 18  # the prediction time is proportional to the number of trees and to their depth
MAX_LEAF_COUNT = 4000  # limits the size of the model file
MIN_SUBSAMPLE_SIZE = 1000
MIN_SAMPLES_FOR_LARGER_LEAVES = 450


class TreesByFieldRegressor(PlotRegressor):
    """A regressor that grows separate trees for each field, on the plots that have the field."""

    fitted_class = FittedForest
    use_median = False  # whether to predict the median of the trees instead of their mean

    def fit_samples(self, samples: Samples) -> FittedForest:
        trees_by_field = [
            self._grow_field_trees(*subset) if subset else [Tree.create_leaf(np.nan)]
            for subset in samples.split_by_field()
        ]
        feature_count = len(samples.cells)
        return FittedForest(
            [Trees(trees, feature_count, self.use_median) for trees in trees_by_field]
        )

    @abstractmethod
    def _grow_field_trees(self, samples: Samples, plot_values: np.ndarray) -> list[Tree]:
        """Grow the trees for one field, whose value in each plot is `plot_values`."""


@dataclass(eq=False)
class ForestRegressor(TreesByFieldRegressor):
    """For each field, the mean of `tree_count` trees. Their deviation is the uncertainty."""

    description = "a forest of extremely randomised trees (Geurts et al. 2006)"

    tree_count: int = 64

    def _grow_field_trees(self, samples: Samples, plot_values: np.ndarray) -> list[Tree]:
        """Grow the regression trees for one field, whose value in each plot is `plot_values`."""
        y = plot_values[samples.plot_indices]
        # `grow_trees` sums in float32, so `y` is scaled to 0..1 to preserve precision.
        low, high = y.min(), y.max()
        scale = high - low or 1.0
        grown_trees = grow_trees(
            samples.cells,
            (y - low) / scale,
            samples.sample_weights,
            np.arange(len(y), dtype=np.int64),
            self._choose_hyperparameters(len(y)),
            self.random_state,
            self.map_function,
        )
        trees = [grown.tree for grown in grown_trees]
        for tree in trees:
            is_leaf = tree.left_children == 0
            leaf_values = low + scale * tree.values[is_leaf].astype(float)
            tree.values[is_leaf] = leaf_values.clip(low, high)
        return trees

    def _choose_hyperparameters(self, sample_count: int) -> TreeHyperparameters:
        # With many samples, each tree is grown on half of them, which is equally accurate and twice
        # as fast.
        subsample_size = max(sample_count // 2, min(sample_count, MIN_SUBSAMPLE_SIZE))
        return TreeHyperparameters(
            tree_count=self.tree_count,
            min_samples_leaf=max(
                2 if subsample_size < MIN_SAMPLES_FOR_LARGER_LEAVES else 3,
                subsample_size // MAX_LEAF_COUNT,
            ),
            sample_fraction=subsample_size / sample_count,
            feature_fraction=0.5,
            max_depth=MAX_DEPTH,
            max_samples=subsample_size,
        )
