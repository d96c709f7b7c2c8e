"""Extremely randomized trees with one structure for several fields, and a vector in each leaf."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .extra_trees import GrownTree
from .trees import Tree, Trees

# Leaf values are quantized to integers, which keeps a model file with many fields small. One
# standard deviation of a field corresponds to this many integer units.
LEAF_UNITS_PER_DEVIATION = 1024
MAX_SPLIT_COMPONENTS = 6
POWER_ITERATIONS = 4


def summarize_fields(y: np.ndarray) -> np.ndarray:
    """Return what the trees split on: the centred `y` (sample, field), or its main components.

    The leading principal components of many fields, such as species, are their shared gradients.
    They are found by randomized subspace iteration (Halko et al. 2011).
    """
    if y.shape[1] <= MAX_SPLIT_COMPONENTS:
        return y
    directions = np.random.default_rng(0).normal(size=(y.shape[1], 2 * MAX_SPLIT_COMPONENTS))
    for _ in range(POWER_ITERATIONS):
        directions = np.linalg.qr(y.T @ (y @ directions))[0]
    scores, scales, _ = np.linalg.svd(y @ directions, full_matrices=False)
    return (scores * scales)[:, :MAX_SPLIT_COMPONENTS]


def average_fields_in_leaves(
    grown_trees: Sequence[GrownTree], values: np.ndarray, feature_count: int
) -> tuple[Trees, np.ndarray]:
    """Put the mean of `values` (sample, field) of each leaf's in-bag samples into that leaf.

    `values` are in standard deviations above each field's minimum. Returns trees that predict them
    times LEAF_UNITS_PER_DEVIATION, and the out-of-bag predictions (sample, field). A sample that
    is in every bag gets the mean.
    """
    trees: list[Tree] = []
    leaf_rows = np.empty((len(grown_trees), len(values)), np.int64)  # by tree and sample
    row_count = 0
    for grown, rows in zip(grown_trees, leaf_rows, strict=True):
        is_leaf = grown.tree.left_children == 0
        node_rows = row_count + np.cumsum(is_leaf) - 1
        rows[:] = node_rows[grown.leaves]
        node_values = np.where(is_leaf, node_rows.astype(np.float32), grown.tree.values)
        trees.append(grown.tree._replace(values=node_values))
        row_count = node_rows[-1] + 1
    is_in_bag = np.array([grown.is_in_bag for grown in grown_trees])

    def build_membership(mask: np.ndarray) -> sparse.csr_array:
        """Return a matrix (leaf, sample) with 1 for the pairs of tree and sample in `mask`."""
        indices = leaf_rows[mask], np.nonzero(mask)[1]
        return sparse.csr_array((np.ones(mask.sum()), indices), (row_count, len(values)))

    in_bag = build_membership(is_in_bag)
    leaf_means = in_bag @ values / in_bag.sum(axis=1).reshape(-1, 1)
    out_of_bag_counts = (~is_in_bag).sum(axis=0)[:, None]
    out_of_bag = build_membership(~is_in_bag).T @ leaf_means / np.maximum(out_of_bag_counts, 1)
    leaf_vectors = np.rint(leaf_means * LEAF_UNITS_PER_DEVIATION).astype(np.int32)
    return (
        Trees(trees, feature_count, leaf_vectors=leaf_vectors),
        np.where(out_of_bag_counts > 0, out_of_bag, values.mean(axis=0)),
    )
