"""The kernels that find the leaves of decision trees, and average the values in those leaves."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import simd
from ...jit import compile_inline, compile_kernel
from ...simd import LANE_COUNT
from .blocks import CELLS_PER_STEP

# The number of tree levels that cells descend between removals of the cells that reached a leaf.
PASSES_PER_CHECK = 3


@compile_kernel
def scan_splits(
    block: np.ndarray, splits: np.ndarray, bounds: np.ndarray, roots: np.ndarray, nodes: np.ndarray
) -> None:
    """Move every cell of `block` (feature, cell) from each tree's root through `splits`.

    A row of `splits` has a node, its left child, its feature, and the bits of its threshold.
    Parents come first, and those of tree t are the rows `bounds[t]:bounds[t + 1]`. Each split is
    tested on all cells, without branches, and moves those that are at its node. `nodes`
    (tree, cell) gets the node at which each cell ends.
    """
    width = block.shape[1]
    for start in range(0, width, CELLS_PER_STEP):
        for tree in range(len(roots)):
            nodes_0 = nodes_1 = nodes_2 = nodes_3 = simd.broadcast(roots[tree])
            for row in range(np.uint64(bounds[tree]), np.uint64(bounds[tree + 1])):
                node, left = simd.broadcast(splits[row, 0]), simd.broadcast(splits[row, 1])
                index = splits[row, 2] * width + start
                threshold = simd.broadcast(np.int32(splits[row, 3]).view(np.float32))
                nodes_0 = _apply_split(nodes_0, node, left, threshold, block, index)
                nodes_1 = _apply_split(nodes_1, node, left, threshold, block, index + LANE_COUNT)
                index += 2 * LANE_COUNT
                nodes_2 = _apply_split(nodes_2, node, left, threshold, block, index)
                nodes_3 = _apply_split(nodes_3, node, left, threshold, block, index + LANE_COUNT)
            index = tree * width + start
            simd.store(nodes, index, nodes_0)
            simd.store(nodes, index + LANE_COUNT, nodes_1)
            simd.store(nodes, index + 2 * LANE_COUNT, nodes_2)
            simd.store(nodes, index + 3 * LANE_COUNT, nodes_3)


@compile_inline
def _apply_split(
    current: Any, node: Any, left: Any, threshold: Any, block: np.ndarray, index: int
) -> Any:
    """Return the vector `current` of nodes, with each lane at `node` moved to one of its children.

    The lanes' values of the split's feature start at the flat `index` of `block`.
    """
    child = simd.increment_where(simd.is_greater(simd.load(block, index), threshold), left)
    return simd.select(simd.is_equal(current, node), child, current)


@compile_kernel
def descend_to_leaves(
    block: np.ndarray,
    left_children: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Move each cell from its node in `nodes` (tree, cell) down to a leaf, in place.

    The other arrays are by node. A leaf is its own left child, and has the threshold NaN. Each pass
    moves all unfinished cells by one level, so that their memory reads overlap and no branch
    depends on the data.
    """
    unfinished = np.empty(block.shape[1] + 1, np.uint32)
    for tree in range(len(nodes)):
        cell_nodes = nodes[tree]
        count = np.uint64(block.shape[1])
        for index in range(count):
            unfinished[index] = index
        while count:
            for _ in range(PASSES_PER_CHECK):
                for index in range(count):
                    cell = unfinished[index]
                    node = np.uint32(cell_nodes[cell])
                    goes_right = block[features[node], cell] > thresholds[node]
                    cell_nodes[cell] = left_children[node] + np.uint32(goes_right)
            previous_count, count = count, np.uint64(0)
            for index in range(previous_count):
                cell = unfinished[count] = unfinished[index]
                node = np.uint32(cell_nodes[cell])
                count += np.uint64(left_children[node] != node)


@compile_kernel
def average_leaves(
    nodes: np.ndarray, offsets: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Write the mean and the standard deviation of the trees to `out` (2, output, cell).

    `nodes` (tree, cell) are leaves. The outputs of leaf n are `values[offsets[n]:]`, which must be
    readable for LANE_COUNT values past the last output. Lanes are outputs here.
    """
    tree_count = len(nodes)
    lanes = np.empty((4, LANE_COUNT), np.float32)
    for first_output in range(0, out.shape[1], LANE_COUNT):
        table = values[first_output:]
        # Two cells per iteration give the CPU two independent sums to compute in parallel.
        for cell in range(0, nodes.shape[1], 2):
            cell_a, cell_b = np.uint64(cell), np.uint64(cell + 1)
            first_a = simd.load(table, offsets[np.uint32(nodes[0, cell_a])])
            first_b = simd.load(table, offsets[np.uint32(nodes[0, cell_b])])
            sums_a = sums_b = simd.broadcast(0.0), simd.broadcast(0.0)
            for tree in range(1, tree_count):
                leaf_a = simd.load(table, offsets[np.uint32(nodes[tree, cell_a])])
                leaf_b = simd.load(table, offsets[np.uint32(nodes[tree, cell_b])])
                sums_a = _add_difference(sums_a, leaf_a, first_a)
                sums_b = _add_difference(sums_b, leaf_b, first_b)
            _store_moments(sums_a, first_a, tree_count, lanes, 0, LANE_COUNT)
            _store_moments(sums_b, first_b, tree_count, lanes, 2 * LANE_COUNT, 3 * LANE_COUNT)
            for lane in range(np.uint64(min(LANE_COUNT, out.shape[1] - first_output))):
                output = np.uint64(first_output) + lane
                out[0, output, cell_a], out[1, output, cell_a] = lanes[0, lane], lanes[1, lane]
                out[0, output, cell_b], out[1, output, cell_b] = lanes[2, lane], lanes[3, lane]


@compile_kernel
def average_scalar_leaves(
    nodes: np.ndarray, offsets: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Compute `average_leaves` for a single output, with the same bits. Lanes are cells here."""
    tree_count, width = nodes.shape
    leaves = np.empty((tree_count, LANE_COUNT), np.float32)
    for start in range(0, width, LANE_COUNT):
        for tree in range(tree_count):
            for lane in range(LANE_COUNT):
                leaves[tree, lane] = values[
                    offsets[np.uint32(nodes[tree, np.uint64(start + lane)])]
                ]
        first = simd.load(leaves, 0)
        sums = simd.broadcast(0.0), simd.broadcast(0.0)
        for tree in range(1, tree_count):
            sums = _add_difference(sums, simd.load(leaves, tree * LANE_COUNT), first)
        _store_moments(sums, first, tree_count, out, start, width + start)


@compile_inline
def _add_difference(sums: tuple, leaf: Any, first: Any) -> tuple:
    """Add `leaf - first` and its square to the two vectors `sums`.

    Differences from the first tree's leaf keep their precision in float32.
    """
    difference = simd.subtract(leaf, first)
    return simd.add(sums[0], difference), simd.multiply_add(difference, difference, sums[1])


@compile_inline
def _store_moments(
    sums: tuple, first: Any, tree_count: int, out: np.ndarray, mean_index: int, deviation_index: int
) -> None:
    """Write the mean and the standard deviation from `_add_difference` at flat indices of `out`."""
    count, inverse_count = simd.broadcast(float(tree_count)), simd.broadcast(1 / tree_count)
    # Divide last: class votes then sum exactly, so classes with equal votes get equal means.
    simd.store(out, mean_index, simd.divide(simd.multiply_add(first, count, sums[0]), count))
    shift = simd.multiply(sums[0], inverse_count)
    variance = simd.subtract(simd.multiply(sums[1], inverse_count), simd.multiply(shift, shift))
    simd.store(
        out, deviation_index, simd.compute_square_root(simd.compute_absolute_value(variance))
    )


@compile_kernel
def compute_median(leaf_values: np.ndarray, out: np.ndarray) -> None:
    """Write the median of each column of `leaf_values` (tree, cell) to `out`, sorting in place."""
    tree_count = len(leaf_values)
    # An odd-even transposition sort has no branches, so it vectorizes over the cells.
    for sort_pass in range(tree_count):
        for tree in range(sort_pass % 2, tree_count - 1, 2):
            low, high = leaf_values[tree], leaf_values[tree + 1]
            for cell in range(len(out)):
                first, second = low[cell], high[cell]
                low[cell] = first if first < second else second
                high[cell] = second if first < second else first
    low, high = leaf_values[(tree_count - 1) // 2], leaf_values[tree_count // 2]
    for cell in range(len(out)):
        out[cell] = (np.float64(low[cell]) + high[cell]) / 2
