"""The published woody-cover method: the median of nine pruned regression trees (CART)."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from ...feedback import raise_if_cancelled
from ...jit import compile_kernel
from ..dataset.samples import Samples
from .forest import TreesByFieldRegressor
from .trees import MAX_FLOAT32, Tree

TREE_COUNT = 9
PLOT_FRACTION = 0.6  # the fraction of the plots that each tree is fitted on
MAX_LEAF_COUNT = 4000
PRUNING_TRIAL_COUNT = 5
PRUNING_PENALTIES = np.geomspace(1e-6, 1, 43)  # cost per leaf, as a fraction of the variance


class MedianCartRegressor(TreesByFieldRegressor):
    """For each field, the median of nine pruned trees, each fitted on 60 percent of the plots."""

    description = "the median of nine pruned regression trees"
    use_median = True

    def _grow_field_trees(self, samples: Samples, plot_values: np.ndarray) -> list[Tree]:
        """Grow the pruned trees for one field, whose value in each plot is `plot_values`."""
        x = np.asfortranarray(samples.cells.T, np.float32)
        y = plot_values[samples.plot_indices]
        return grow_pruned_trees(
            x, y, samples.sample_weights, samples.plot_indices, self.random_state
        )


def build_cart_tree(sample_count: int, seed: int) -> DecisionTreeRegressor:
    """Return an unfitted regression tree whose minimum leaf size suits `sample_count`."""
    leaf_size = int(max(np.clip(sample_count // 20, 1, 5), sample_count // MAX_LEAF_COUNT))
    return DecisionTreeRegressor(min_samples_leaf=leaf_size, random_state=seed)


def grow_pruned_trees(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, plot_indices: np.ndarray, seed: int
) -> list[Tree]:
    """Grow the nine trees on `x` (sample, feature), and prune at the cross-validated penalty."""
    rng = np.random.default_rng(seed)
    plot_count = plot_indices.max() + 1

    def grow_tree(train_mask: np.ndarray) -> Any:
        regressor = build_cart_tree(train_mask.sum(), int(rng.integers(2**31)))
        return _fit_tree(regressor, x[train_mask], y[train_mask], weights[train_mask])

    def draw_train_mask() -> np.ndarray:
        return rng.permutation(plot_count)[plot_indices] < max(PLOT_FRACTION * plot_count, 1)

    # Choose the pruning penalty from the test errors of trial trees. They are grown on as many
    # plots as the final trees, so the same penalty suits both.
    test_errors = np.zeros(len(PRUNING_PENALTIES))
    for _ in range(PRUNING_TRIAL_COUNT if plot_count > 2 else 0):
        train_mask = draw_train_mask()
        test_mask = ~train_mask
        trial = grow_tree(train_mask)
        node_membership = trial.decision_path(x[test_mask]).T
        weight_sums, value_sums, square_sums = (
            node_membership @ (weights[test_mask] * y[test_mask] ** power) for power in range(3)
        )
        node_values = trial.tree_.value.ravel()
        node_errors = square_sums - 2 * node_values * value_sums + node_values**2 * weight_sums
        test_errors += _prune_regressor(trial, PRUNING_PENALTIES, node_errors)[1]
    # Of several penalties with the lowest error, the largest gives the smallest trees.
    penalty = PRUNING_PENALTIES[len(test_errors) - 1 - test_errors[::-1].argmin()]
    regressors = [grow_tree(draw_train_mask()) for _ in range(TREE_COUNT)]
    return [
        flatten_tree(regressor, find_pruned_leaves(regressor, penalty)) for regressor in regressors
    ]


def _fit_tree(regressor: Any, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
    raise_if_cancelled()
    # Parameter validation would take a third of the time of a small fit.
    with config_context(skip_parameter_validation=True):
        return regressor.fit(x, y, weights, check_input=False)


def find_pruned_leaves(regressor: Any, penalty: float) -> np.ndarray:
    """Return a mask of the nodes that are leaves after cost-complexity pruning at `penalty`.

    The `ccp_alpha` parameter of scikit-learn would have to grow the tree again.
    """
    return _prune_regressor(regressor, np.array([penalty]), np.zeros(regressor.tree_.node_count))[0]


def _prune_regressor(
    regressor: Any, penalties: np.ndarray, node_errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply cost-complexity pruning to a scikit-learn tree at each of `penalties`.

    The penalties are fractions of the root's cost. Returns the leaf mask at the last penalty, and
    the sum of `node_errors` over the leaves at each penalty.
    """
    tree = regressor.tree_
    costs = tree.impurity * tree.weighted_n_node_samples
    children = np.array([tree.children_left, tree.children_right])
    return _prune_nodes(children, costs, penalties * costs[0], node_errors)


@compile_kernel
def _prune_nodes(
    children: np.ndarray, costs: np.ndarray, penalties: np.ndarray, node_errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Prune at each of `penalties`, from the leaves to the root.

    Returns the leaf mask at the last penalty, and for each penalty the sum of `node_errors` over
    the leaves.
    """
    is_leaf, total_errors = np.empty(len(costs), np.bool_), np.empty(len(penalties))
    subtree_costs, subtree_errors = np.empty(len(costs)), np.empty(len(costs))
    for penalty_index, penalty in enumerate(penalties):
        for node in range(len(costs) - 1, -1, -1):
            left, right = children[0, node], children[1, node]
            is_leaf[node] = (
                left < 0 or costs[node] + penalty <= subtree_costs[left] + subtree_costs[right]
            )
            subtree_costs[node] = (
                costs[node] + penalty
                if is_leaf[node]
                else subtree_costs[left] + subtree_costs[right]
            )
            subtree_errors[node] = (
                node_errors[node] if is_leaf[node] else subtree_errors[left] + subtree_errors[right]
            )
        total_errors[penalty_index] = subtree_errors[0]
    return is_leaf, total_errors


def flatten_tree(regressor: Any, is_leaf: np.ndarray | None = None) -> Tree:
    """Convert a scikit-learn tree to a `Tree`, pruned at the nodes where `is_leaf` is true."""
    tree = regressor.tree_
    is_leaf = tree.children_left < 0 if is_leaf is None else is_leaf
    order = _list_nodes_by_level(tree.children_left.copy(), tree.children_right.copy(), is_leaf)
    is_split = ~is_leaf[order]
    # Cells are single precision, so rounding a threshold down keeps every comparison.
    exact = tree.threshold[order].clip(-MAX_FLOAT32, MAX_FLOAT32)
    rounded = exact.astype(np.float32)
    threshold = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return Tree(
        np.where(is_split, 2 * np.cumsum(is_split) - 1, 0),
        np.where(is_split, tree.feature[order], 0),
        np.zeros(len(order), bool),
        np.where(is_split, threshold, tree.value.ravel()[order]).astype(np.float32),
    )


@compile_kernel
def _list_nodes_by_level(left: np.ndarray, right: np.ndarray, is_leaf: np.ndarray) -> np.ndarray:
    """Return the nodes in breadth-first order, which makes siblings adjacent."""
    order, position, listed_count = np.zeros(len(is_leaf), np.int64), 0, 1
    while position < listed_count:
        node = order[position]
        if not is_leaf[node]:
            order[listed_count], order[listed_count + 1] = left[node], right[node]
            listed_count += 2
        position += 1
    return order[:listed_count]
