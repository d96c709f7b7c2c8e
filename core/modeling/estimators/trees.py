"""Decision trees as flat arrays, and ensembles of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...json_reader import JsonReader, to_json_float32_list
from ...simd import LANE_COUNT
from . import tree_kernels
from .base import FittedEstimator, Predictions
from .blocks import allocate_block, drop_invalid_cells, iterate_blocks, restore_invalid_cells

# If the trees have at most this many splits on average, evaluating every split for all cells is
# faster than descending from the root for each cell.
MAX_SCANNED_SPLITS = 140
# In larger trees, only this many splits nearest the root are evaluated for all cells.
TOP_SPLIT_COUNT = 31
MAX_TREES = 1000
MAX_MEDIAN_TREES = 99
MAX_FLOAT32 = float(np.finfo(np.float32).max)
MAX_LEAF_INTEGER = 2**24  # float32 represents all integers up to this value exactly


class Tree(NamedTuple):
    """A decision tree as arrays by node. Siblings are adjacent and come after their parent."""

    left_children: np.ndarray  # 0 for a leaf; the right child is the node after the left child
    split_features: np.ndarray
    missing_goes_right: np.ndarray
    values: np.ndarray  # the prediction of a leaf, or the largest value that a split sends left

    @classmethod
    def create_leaf(cls, value: float) -> Tree:
        """Return a tree of a single leaf, which always predicts `value`."""
        zeros = np.zeros(1, np.int64)
        return cls(zeros, zeros, np.zeros(1, bool), np.full(1, value, np.float32))

    def to_json(self) -> dict[str, Any]:
        return {
            "left": self.left_children.tolist(),
            "variable": self.split_features.tolist(),
            "missing_right": np.flatnonzero(self.missing_goes_right).tolist() or None,
            "number": to_json_float32_list(self.values),
        }

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> Tree:
        limit = 1.0000001 * MAX_FLOAT32  # the decimal form of MAX_FLOAT32 is slightly larger
        values = document.read_array("number", -1, low=-limit, high=limit, allow_null=True)
        node_count = len(values)
        left_children = document.read_indices("left", node_count, max(node_count - 1, 1))
        is_acyclic = np.all((left_children == 0) | (left_children > np.arange(node_count)))
        document.require_valid(is_acyclic, "left", "leads back up the tree")
        split_features = document.read_indices("variable", node_count, feature_count)
        missing_goes_right = np.zeros(node_count, bool)
        if document.has_key("missing_right"):
            missing_goes_right[document.read_indices("missing_right", -1, node_count)] = True
        values = values.clip(-MAX_FLOAT32, MAX_FLOAT32).astype(np.float32)
        return cls(left_children, split_features, missing_goes_right, values)


class _Nodes(NamedTuple):
    """The nodes of all trees of an ensemble, as the arrays that `tree_kernels` reads."""

    roots: np.ndarray
    left_children: np.ndarray  # a leaf is its own left child
    features: np.ndarray
    thresholds: np.ndarray  # NaN for a leaf
    leaf_values: np.ndarray  # 0 for a split
    scanned_splits: np.ndarray  # passed to the kernel `scan_splits` as `splits`
    scan_bounds: np.ndarray
    needs_descent: bool  # whether some splits are not among `scanned_splits`


@dataclass(frozen=True, eq=False)
class Trees:
    """An ensemble of trees, whose leaves hold one value each or a vector of several outputs."""

    trees: Sequence[Tree]
    feature_count: int
    # Whether to predict the median of the trees instead of their mean. It requires a single output.
    use_median: bool = False
    allow_missing: bool = False  # a cell is predicted if it has at least one feature
    # An optional integer table (row, output). With it, each leaf's value is a row index into it.
    leaf_vectors: np.ndarray | None = None

    @property
    def output_count(self) -> int:
        return 1 if self.leaf_vectors is None else self.leaf_vectors.shape[1]

    @cached_property
    def _nodes(self) -> _Nodes:
        """The nodes of all trees, concatenated."""
        sizes = [len(tree.left_children) for tree in self.trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
        left_children, features, missing_goes_right, values = (
            np.concatenate(arrays) for arrays in zip(*self.trees, strict=True)
        )
        is_split = left_children > 0
        left_children = np.where(
            is_split, left_children + np.repeat(roots, sizes), np.arange(len(values))
        )
        # With `allow_missing`, each block of cells holds a second copy of the features, in which
        # NaN is replaced by infinity. Splits that send missing values right index that copy, so no
        # kernel tests for NaN.
        features = features + self.feature_count * (missing_goes_right & self.allow_missing)
        splits = np.flatnonzero(is_split)
        needs_descent = len(splits) > MAX_SCANNED_SPLITS * len(roots)
        if needs_descent:
            split_roots = np.repeat(roots, sizes)[splits]
            ranks_in_tree = np.arange(len(splits)) - np.searchsorted(splits, split_roots)
            splits = splits[ranks_in_tree < TOP_SPLIT_COUNT]
        columns = [splits, left_children[splits], features[splits], values[splits].view(np.int32)]
        return _Nodes(
            roots.astype(np.int32),
            left_children.astype(np.uint32),
            features.astype(np.uint32),
            np.where(is_split, values, np.float32(np.nan)),
            np.where(is_split, np.float32(0), values),
            np.ascontiguousarray(np.transpose(columns), np.int32),
            np.searchsorted(splits, [*roots, len(values)]).astype(np.int32),
            needs_descent,
        )

    @cached_property
    def _leaf_table(self) -> tuple[np.ndarray, np.ndarray, np.float32]:
        """The `offsets` and `values` of `average_leaves`, and the factor that restores the unit."""
        leaf_values = self._nodes.leaf_values
        factor = np.float32(1)
        if self.leaf_vectors is None:
            # Divide the leaf values by a power of 2, which is exact, so that their squares fit
            # float32.
            factor = np.ldexp(factor, np.frexp(abs(leaf_values).max())[1] - 1)
            offsets, table = np.arange(len(leaf_values)), leaf_values / factor
        else:
            offsets, table = leaf_values.astype(np.int64) * self.output_count, self.leaf_vectors
        padded_table = np.zeros(table.size + LANE_COUNT, np.float32)
        padded_table[: table.size] = table.ravel()
        return offsets.astype(np.uint32), padded_table, factor

    def predict_block(self, block: np.ndarray) -> np.ndarray:
        """Return the trees' mean and standard deviation, as (2, output, cell).

        `block` (feature, cell) comes from `allocate_block`.
        """
        nodes = self._nodes
        width = block.shape[1]
        leaves = np.empty((len(self.trees), width), np.int32)
        tree_kernels.scan_splits(
            block, nodes.scanned_splits, nodes.scan_bounds, nodes.roots, leaves
        )
        if nodes.needs_descent:
            tree_kernels.descend_to_leaves(
                block, nodes.left_children, nodes.features, nodes.thresholds, leaves
            )
        offsets, table, factor = self._leaf_table
        out = np.empty((2, self.output_count, width), np.float32)
        if self.output_count == 1:
            tree_kernels.average_scalar_leaves(leaves, offsets, table, out)
        else:
            tree_kernels.average_leaves(leaves, offsets, table, out)
        if factor != 1:
            out *= factor
        if self.use_median:
            tree_kernels.compute_median(nodes.leaf_values.take(leaves), out[0, 0])
        return out

    def predict_cells(self, cells: np.ndarray) -> Predictions:
        """Return the trees' mean or median and their standard deviation, each (output, cell)."""
        cells = cells[: self.feature_count]
        is_missing = np.isnan(cells)
        is_valid = ~(is_missing.all(axis=0) if self.allow_missing else is_missing.any(axis=0))
        cells = drop_invalid_cells(cells, is_valid)
        cell_count = cells.shape[1]
        block = allocate_block(len(cells) * (2 if self.allow_missing else 1), cell_count)
        out = np.empty((2, self.output_count, cell_count), np.float32)
        for start, stop in iterate_blocks(cell_count):
            block[: len(cells), : stop - start] = cells[:, start:stop]
            if self.allow_missing:
                np.fmin(block[: len(cells)], np.inf, out=block[len(cells) :])
            out[..., start:stop] = self.predict_block(block)[..., : stop - start]
        return Predictions(*restore_invalid_cells(out, is_valid))

    def select_outputs(self, indices: Sequence[int]) -> Trees:
        """Return the same trees with only the outputs `indices` in their leaves."""
        if self.leaf_vectors is None:
            return self
        return replace(self, leaf_vectors=self.leaf_vectors[:, indices])

    def to_json(self) -> dict[str, Any]:
        content = {
            "median": self.use_median,
            "gaps": self.allow_missing,
            "trees": [tree.to_json() for tree in self.trees],
        }
        if self.leaf_vectors is not None:
            content["leaf_vectors"] = self.leaf_vectors.ravel().tolist()
        return content

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int, output_count: int = 1) -> Trees:
        use_median = document.read_boolean("median")
        allow_missing = document.read_boolean("gaps")
        readers = document.read_objects("trees", MAX_MEDIAN_TREES if use_median else MAX_TREES)
        trees = [Tree.from_json(reader, feature_count) for reader in readers]
        if output_count == 1 and not document.has_key("leaf_vectors"):
            return cls(trees, feature_count, use_median, allow_missing)
        leaf_vectors = document.read_array(
            "leaf_vectors", -1, output_count, low=0, high=MAX_LEAF_INTEGER
        ).astype(np.int32)
        document.require_valid(not use_median, "median")
        require_leaf_indices(document, trees, len(leaf_vectors))
        return cls(trees, feature_count, False, allow_missing, leaf_vectors)


def require_leaf_indices(document: JsonReader, trees: Sequence[Tree], row_count: int) -> None:
    """Raise `SchemaError` unless every leaf of `trees` holds an index below `row_count`."""
    leaf_values = np.concatenate([tree.values[tree.left_children == 0] for tree in trees])
    are_indices = np.isin(leaf_values, np.arange(row_count)).all()
    document.require_valid(are_indices, "trees", "have a leaf without a prediction")


@dataclass(frozen=True)
class FittedForest(FittedEstimator):
    """An ensemble of regression trees for each field."""

    trees_by_field: Sequence[Trees]

    def predict_cells(self, cells: np.ndarray) -> Predictions:
        by_field = [trees.predict_cells(cells) for trees in self.trees_by_field]
        return Predictions(*map(np.vstack, zip(*by_field, strict=True)))

    def to_json(self) -> dict[str, Any]:
        return {"forests": [trees.to_json() for trees in self.trees_by_field]}

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int, field_count: int) -> FittedForest:
        readers = document.read_objects_exactly("forests", field_count)
        return cls([Trees.from_json(reader, feature_count) for reader in readers])
