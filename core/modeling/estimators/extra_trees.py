"""Grow extremely randomized trees (Geurts et al. 2006) for regression and classification."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...feedback import raise_if_cancelled
from ...jit import compile_inline, compile_kernel
from ...raster.engine import MapFunction
from .trees import Tree

# `min_samples_leaf` is raised to keep a tree near this many leaves, which bounds the model file.
TARGET_LEAF_COUNT = 2500
SIMD_WIDTH = 16  # the feature count is padded to a multiple of this
TREES_PER_TASK = 8


class TreeHyperparameters(NamedTuple):
    tree_count: int
    min_samples_leaf: int
    sample_fraction: float  # the fraction of the sample groups that each tree is grown on
    feature_fraction: float  # the fraction of the features that each split considers
    max_depth: int = 20  # the prediction time grows with the depth
    # The maximum sample count of one tree. Each tree draws its own subset of all samples.
    max_samples: int = 8000


class _TrainingData(NamedTuple):
    """Arrays by sample. Output `classes[sample] + k` of a sample has the value `values[sample, k]`.

    Regression sets all `classes` to 0, and classification has one column of `values`, which is 1.
    One squared-error criterion then serves both, and is the Gini impurity for classes.
    """

    x: np.ndarray  # (sample, feature)
    classes: np.ndarray
    values: np.ndarray  # (sample, column)
    weights: np.ndarray


class GrownTree(NamedTuple):
    tree: Tree  # its leaves hold the majority class, or the mean of the first column of `y`
    is_in_bag: np.ndarray  # (sample,): whether the tree was grown on the sample
    leaves: np.ndarray  # (sample,): the leaf node of each sample, including out-of-bag samples


def grow_trees(
    cells: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    hyperparameters: TreeHyperparameters,
    seed: int,
    map_function: MapFunction,
) -> list[GrownTree]:
    """Grow trees on `cells` (feature, sample). Samples of one of `groups` share their bags.

    An integer `y` (sample,) holds class indices from 0. A float `y` is (sample,) or
    (sample, field), and a split lowers the squared error summed over the fields.
    """
    is_classification = y.dtype.kind == "i"
    sample_count = len(y)
    x = np.zeros((sample_count, len(cells) + -len(cells) % SIMD_WIDTH), np.float32)
    x[:, : len(cells)] = cells.T
    classes = (y if is_classification else np.zeros(sample_count)).astype(np.int64)
    values = (np.ones(sample_count) if is_classification else y).reshape(sample_count, -1)
    data = _TrainingData(
        x, classes, np.ascontiguousarray(values, np.float32), weights.astype(np.float32)
    )
    groups = np.unique(groups, return_inverse=True)[1]
    group_count = groups.max() + 1
    fraction = min(hyperparameters.sample_fraction, hyperparameters.max_samples / sample_count)
    min_samples_leaf = max(
        hyperparameters.min_samples_leaf, round(fraction * sample_count / TARGET_LEAF_COUNT / 1.5)
    )

    def grow_tree(tree_index: int) -> GrownTree:
        raise_if_cancelled()
        rng = np.random.default_rng([seed, tree_index])
        is_in_bag = (rng.permutation(group_count) < max(fraction * group_count, 1))[groups]
        left_children, split_features, node_values, leaves = _grow_tree(
            data,
            np.flatnonzero(is_in_bag).astype(np.int64),
            int(classes.max()) + values.shape[1],
            min_samples_leaf,
            hyperparameters.max_depth,
            hyperparameters.feature_fraction,
            is_classification,
            rng.integers(2**32, dtype=np.uint32),
        )
        missing_goes_right = np.zeros(len(left_children), bool)
        # The copies release the unused ends of the arrays.
        tree = Tree(
            left_children.copy(), split_features.copy(), missing_goes_right, node_values.copy()
        )
        return GrownTree(tree, is_in_bag, leaves)

    all_indices = range(hyperparameters.tree_count)
    batches = [
        all_indices[start : start + TREES_PER_TASK] for start in all_indices[::TREES_PER_TASK]
    ]
    results = map_function(lambda batch: [grow_tree(index) for index in batch], batches)
    return [grown for batch in results for grown in batch]


def average_out_of_bag(
    grown_trees: Sequence[GrownTree], predictions: Iterable[np.ndarray], default: np.ndarray
) -> np.ndarray:
    """Return each sample's mean prediction over the trees that were not grown on it.

    `predictions` has an array (sample, output) for each tree. A sample that is in every bag gets
    `default` (output,).
    """
    totals = np.zeros((len(grown_trees[0].leaves), len(default)))
    counts = np.zeros((len(totals), 1))
    for grown, tree_predictions in zip(grown_trees, predictions, strict=True):
        is_out_of_bag = ~grown.is_in_bag
        totals[is_out_of_bag] += tree_predictions[is_out_of_bag]
        counts[is_out_of_bag] += 1
    return np.where(counts > 0, totals / np.maximum(counts, 1), default)


@compile_kernel
def _grow_tree(
    data: _TrainingData,
    rows: np.ndarray,
    output_count: int,
    min_samples_leaf: int,
    max_depth: int,
    feature_fraction: float,
    is_classification: bool,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Grow one tree on the samples in `rows`, breadth first, which makes siblings adjacent.

    Returns the left child, split feature and value of each node, and the leaf of each sample.
    """
    max_node_count = 2 * len(rows)
    feature_count = data.x.shape[1]
    left_children = np.zeros(max_node_count, np.int64)
    split_features = np.zeros(max_node_count, np.int64)
    node_values = np.zeros(max_node_count, np.float32)
    spans = np.zeros((max_node_count, 3), np.int64)  # by node: start and end in `rows`, and depth
    scratch = np.empty((5, feature_count), np.float32)
    left_sums = np.empty((output_count, feature_count), np.float32)
    totals = np.empty(output_count, np.float32)
    spans[0, 1] = len(rows)
    node = 0
    node_count = 1
    while node < node_count:
        start, end, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        node_rows = rows[start:end]
        weight, is_impure = _sum_node(data, node_rows, totals)
        node_values[node] = (
            _find_maximum(totals, -np.inf) if is_classification else totals[0] / weight
        )
        feature = -1
        if is_impure and len(node_rows) >= 2 * min_samples_leaf and depth < max_depth:
            _draw_thresholds(data.x, node_rows, np.uint32(seed + node * feature_count * 2), scratch)
            feature = _find_best_split(
                data,
                node_rows,
                min_samples_leaf,
                feature_fraction,
                totals,
                weight,
                scratch,
                left_sums,
            )
        if feature >= 0:
            left, right = node_count, node_count + 1
            left_children[node] = left
            split_features[node] = feature
            node_values[node] = scratch[0, feature]
            middle = start + _partition_rows(data.x, node_rows, feature, node_values[node])
            spans[left, 0], spans[left, 1], spans[left, 2] = start, middle, depth + 1
            spans[right, 0], spans[right, 1], spans[right, 2] = middle, end, depth + 1
            node_count += 2
        node += 1
    leaves = np.empty(len(data.x), np.int64)
    _route_samples(data.x, left_children, split_features, node_values, leaves)
    return left_children[:node_count], split_features[:node_count], node_values[:node_count], leaves


@compile_inline
def _sum_node(
    data: _TrainingData, node_rows: np.ndarray, totals: np.ndarray
) -> tuple[np.float32, bool]:
    """Fill `totals` by output. Return the node's weight, and whether its labels differ."""
    totals[:] = 0
    weight = np.float32(0)
    is_impure = False
    first_row = node_rows[0]
    for row in node_rows:
        weight += data.weights[row]
        is_impure |= data.classes[row] != data.classes[first_row]
        for column in range(data.values.shape[1]):
            value = data.values[row, column]
            totals[data.classes[row] + column] += data.weights[row] * value
            is_impure |= value != data.values[first_row, column]
    return weight, is_impure


@compile_inline
def _hash_to_uniform(counter: int) -> np.float32:
    """Hash `counter` to a pseudo-random number in [0, 1)."""
    bits = np.uint32(np.uint32(counter) * np.uint32(0x9E3779B1))
    bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x21F0AAAD))
    bits = np.uint32((bits ^ (bits >> np.uint32(15))) * np.uint32(0x735A2D97))
    return np.float32(np.int32(bits >> np.uint32(8))) * np.float32(2.0**-24)


@compile_inline
def _draw_thresholds(x: np.ndarray, node_rows: np.ndarray, seed: int, scratch: np.ndarray) -> None:
    """Draw two random numbers for each feature, into the first two rows of `scratch`.

    Row 0 gets a threshold within the feature's range in the node. Row 1 gets a number in [0, 1)
    that decides whether the split considers the feature.
    """
    low, high = scratch[0], scratch[1]
    low[:], high[:] = np.inf, -np.inf
    for row in node_rows:
        values = x[row]
        for feature in range(low.size):
            value, minimum, maximum = values[feature], low[feature], high[feature]
            low[feature] = value if value < minimum else minimum
            high[feature] = value if value > maximum else maximum
    for feature in range(low.size):
        low[feature] += (high[feature] - low[feature]) * _hash_to_uniform(seed + feature)
        high[feature] = _hash_to_uniform(seed + low.size + feature)


@compile_inline
def _find_best_split(
    data: _TrainingData,
    node_rows: np.ndarray,
    min_samples_leaf: int,
    feature_fraction: float,
    totals: np.ndarray,
    weight: np.float32,
    scratch: np.ndarray,
    left_sums: np.ndarray,
) -> int:
    """Return the feature whose threshold lowers the squared error most, or -1 if none can split.

    All features are evaluated in the inner loops, so that those vectorize.
    """
    thresholds, feature_draws, left_counts, left_weights, gains = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    scratch[2:] = 0
    left_sums[:] = 0
    for row in node_rows:
        values, sums, sample_weight = data.x[row], left_sums[data.classes[row]], data.weights[row]
        weighted_value = sample_weight * data.values[row, 0]
        for feature in range(thresholds.size):
            goes_left = np.float32(1) if values[feature] <= thresholds[feature] else np.float32(0)
            left_counts[feature] += goes_left
            left_weights[feature] += goes_left * sample_weight
            sums[feature] += goes_left * weighted_value
        for column in range(1, data.values.shape[1]):
            sums, weighted_value = left_sums[column], sample_weight * data.values[row, column]
            for feature in range(thresholds.size):
                goes_left = np.float32(values[feature] <= thresholds[feature])
                sums[feature] += goes_left * weighted_value
    for output in range(len(totals)):
        sums, mean = left_sums[output], totals[output] / weight
        for feature in range(thresholds.size):
            deviation = sums[feature] - mean * left_weights[feature]
            gains[feature] += deviation * deviation
    for feature in range(thresholds.size):
        gain = gains[feature] / (left_weights[feature] * (weight - left_weights[feature]))
        # A feature that was not drawn gets a negative gain, so it wins only if no drawn feature
        # can split. A split that leaves too few samples on one side gets -9, and never wins.
        gain = (
            gain
            if feature_draws[feature] < feature_fraction
            else feature_draws[feature] - np.float32(2)
        )
        gains[feature] = (
            gain
            if min_samples_leaf <= left_counts[feature] <= len(node_rows) - min_samples_leaf
            else np.float32(-9)
        )
    return _find_maximum(gains, -9.0)


@compile_inline
def _find_maximum(values: np.ndarray, lower_bound: float) -> int:
    """Return the index of the first maximum of `values`, or -1 if none exceeds `lower_bound`."""
    best_index, best_value = -1, np.float32(lower_bound)
    for index in range(len(values)):
        if values[index] > best_value:
            best_index, best_value = index, values[index]
    return best_index


@compile_inline
def _partition_rows(x: np.ndarray, node_rows: np.ndarray, feature: int, threshold: float) -> int:
    """Move the rows that go to the left child to the front of `node_rows`, and count them."""
    left_count = 0
    for index in range(len(node_rows)):
        row = node_rows[index]
        node_rows[index], node_rows[left_count] = node_rows[left_count], row
        left_count += x[row, feature] <= threshold
    return left_count


@compile_inline
def _route_samples(
    x: np.ndarray,
    left_children: np.ndarray,
    split_features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Write the node at which each row of `x` ends to `leaves`."""
    for row in range(len(x)):
        node = 0
        while left_children[node]:
            node = left_children[node] + (x[row, split_features[node]] > thresholds[node])
        leaves[row] = node
