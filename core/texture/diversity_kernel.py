"""The kernel of structural diversity (Schuh et al.); see docs/structural-diversity.md.

One histogram holds the pair counts of the inner and outer windows together, followed by the
counts of the inner window's grey levels.
"""

from typing import NamedTuple

import numpy as np

from ..jit import compile_inline, compile_inline_reassociated, compile_kernel
from .histogram_deltas import add_bottom_row, initialize_deltas, remove_top_row

VECTOR_LENGTH = 16  # loop lengths are padded to a multiple of this, for SIMD instructions


class Metric(NamedTuple):
    """The formula of a diversity metric: a weighted sum over the grey-level pairs (i, j)."""

    weights: np.ndarray  # (level,): the weight of a pair, indexed by abs(i - j)
    is_entropy: bool  # whether the metric sums weight * -p ln p, instead of weight * p
    use_ranks: bool  # whether i and j are the ranks of the levels within the inner window


class Priors(NamedTuple):
    """The pair counts of the prior's blocks. A row or column lies in at most two blocks."""

    counts: np.ndarray  # (block row, block column, bin)
    totals: np.ndarray  # (block row, block column): the number of valid pairs
    row_blocks: np.ndarray  # (row, 2): the two block rows of each output row
    row_weights: np.ndarray  # (row, 2): their blending weights
    col_blocks: np.ndarray  # (column, 2): the two block columns of each output column
    col_weights: np.ndarray  # (column, 2): their blending weights


@compile_kernel
def compute_diversity_strip(
    bins: np.ndarray,
    boxes: np.ndarray,
    pair_count: int,
    metric: Metric,
    priors: Priors,
    usable: np.ndarray,
    left: int,
    out: np.ndarray,
    width: int,
) -> None:
    """Write the moving-window structural diversity to `out[:, left : left + width]`.

    The metric is evaluated on each window's grey-level co-occurrence counts plus the prior counts
    in `priors`. Cells that are not `usable` become NaN.

    `bins` (plane, row, column) holds histogram bin indices: one plane of cell pairs per direction,
    then one plane of single cells. The bins are, in order: the lower triangle of the co-occurrence
    matrix, nodata pairs, the grey levels, and nodata cells. `boxes` are the rectangles that form
    the window, and cover `pair_count` pairs, valid or not.
    """
    level_count = len(metric.weights)
    nodata_bin = level_count * (level_count + 1) // 2
    bin_count = _pad_length(nodata_bin + level_count + 2)
    strip_boxes = boxes.copy()
    for box in range(len(boxes)):
        strip_boxes[box, 3], strip_boxes[box, 4] = boxes[box, 3] + left, boxes[box, 4] + left
    histograms, counts = (
        initialize_deltas(bins, strip_boxes, width, bin_count),
        np.empty(bin_count, np.int32),
    )
    first_counts, deltas = histograms
    present_levels, previous_levels = (
        np.empty(level_count + 1, np.int32),
        np.full(level_count + 1, -1, np.int32),
    )
    term_bins = np.zeros(bin_count + VECTOR_LENGTH, np.uint32)
    weights, term_counts = (
        np.zeros(len(term_bins), np.float32),
        np.zeros(len(term_bins), np.float32),
    )
    term_count = np.int64(0)

    for y in range(out.shape[0]):
        add_bottom_row(bins, strip_boxes, y, histograms)
        for index in range(bin_count):
            counts[index] = first_counts[index]
        for x in range(width):
            for index in range(bin_count):
                counts[index] += deltas[x, index]
            col = left + x
            if not usable[y, col]:
                out[y, col] = np.nan
                continue
            present_count, levels_changed = 0, False
            for level in range(level_count):
                present_levels[present_count] = level
                present_count += counts[np.uint64(nodata_bin + 1 + level)] > 0
            present_levels[present_count] = -1
            for index in range(present_count + 1):
                levels_changed |= present_levels[index] != previous_levels[index]
                previous_levels[index] = present_levels[index]
            if levels_changed:
                term_count = _list_terms(present_levels, present_count, metric, term_bins, weights)

            value = weight_sum = 0.0
            for row_slot in range(2):
                for col_slot in range(2):
                    weight = priors.row_weights[y, row_slot] * priors.col_weights[col, col_slot]
                    if weight:
                        block_row, block_col = (
                            priors.row_blocks[y, row_slot],
                            priors.col_blocks[col, col_slot],
                        )
                        pair_total = np.float32(
                            pair_count - counts[nodata_bin] + priors.totals[block_row, block_col]
                        )
                        for index in range(term_count):
                            bin_index = term_bins[index]
                            term_counts[index] = (
                                np.float32(counts[bin_index])
                                + priors.counts[block_row, block_col, bin_index]
                            )
                        value += weight * _sum_weighted_terms(
                            term_counts,
                            weights,
                            present_count,
                            term_count,
                            pair_total,
                            metric.is_entropy,
                        )
                        weight_sum += weight
            out[y, col] = value / weight_sum
        remove_top_row(bins, strip_boxes, y, histograms)


@compile_inline
def _pad_length(length: int) -> int:
    """Round `length` up to a multiple of the SIMD vector length."""
    return (length + VECTOR_LENGTH - 1) // VECTOR_LENGTH * VECTOR_LENGTH


@compile_inline
def _list_terms(
    present_levels: np.ndarray,
    present_count: int,
    metric: Metric,
    term_bins: np.ndarray,
    weights: np.ndarray,
) -> np.int64:
    """List the histogram bin and metric weight of each pair of the window's grey levels.

    The levels are `present_levels[:present_count]`. Fills `term_bins` and `weights`, and returns
    the number of pairs. Pairs (i, i) come first. Any other pair has twice the weight, since it
    represents both (i, j) and (j, i). Zero weights pad the list to a full SIMD vector.
    """
    term_count = np.uint64(present_count)
    for high_rank in range(present_count):
        level = present_levels[high_rank]
        row_start = level * (level + 1) // 2
        term_bins[high_rank], weights[high_rank] = row_start + level, metric.weights[0]
        for low_rank in range(high_rank):
            difference = (
                high_rank - low_rank if metric.use_ranks else level - present_levels[low_rank]
            )
            term_bins[term_count], weights[term_count] = (
                row_start + present_levels[low_rank],
                2 * metric.weights[np.uint32(difference)],
            )
            term_count += np.uint64(1)
    for padding in range(VECTOR_LENGTH):
        weights[term_count + np.uint64(padding)] = 0
    return np.int64(term_count)


@compile_inline_reassociated
def _sum_weighted_terms(
    counts: np.ndarray,
    weights: np.ndarray,
    diagonal_count: int,
    term_count: int,
    pair_total: float,
    is_entropy: bool,
) -> np.float32:
    """Return the sum of weight * -p ln p if `is_entropy`, or else of weight * p.

    p is a co-occurrence probability: one of the first `term_count` `counts`, divided by twice
    `pair_total`. The first `diagonal_count` counts lie on the matrix diagonal, and are doubled in
    place.
    """
    for term in range(diagonal_count):
        counts[term] += counts[term]  # on the diagonal, (i, j) and (j, i) are one matrix entry
    result, matrix_total = np.float32(0), pair_total + pair_total
    if is_entropy:
        for term in range(_pad_length(term_count)):
            probability = counts[term] / matrix_total
            result -= weights[term] * probability * _approximate_log(probability)
    else:
        for term in range(_pad_length(term_count)):
            result += weights[term] * counts[term] / matrix_total
    return result


@compile_inline
def _approximate_log(value: float) -> np.float32:
    """Compute the natural logarithm in float32, in a form that vectorizes. It is finite at 0.

    With value = mantissa * 2^exponent and the mantissa between sqrt(1/2) and sqrt(2),
    ln(mantissa) is 2 atanh(s) for s = (mantissa - 1) / (mantissa + 1), which a short series
    approximates.
    """
    one, sqrt_half_bits = np.float32(1), np.int32(0x3F3504F3)
    bits = np.int32(np.float32(value).view(np.int32) - sqrt_half_bits)
    mantissa = np.int32((bits & np.int32(0x7FFFFF)) + sqrt_half_bits).view(np.float32)
    s = (mantissa - one) / (mantissa + one)
    s_squared = s * s
    series = np.float32(2 / 3) + s_squared * (np.float32(2 / 5) + s_squared * np.float32(0.2919))
    return np.float32(np.int32(bits >> 23)) * np.float32(np.log(2)) + s * (
        one + one + s_squared * series
    )


@compile_kernel
def count_bins(bins: np.ndarray, boxes: np.ndarray, counts: np.ndarray) -> None:
    """Add the histogram of the bin indices `bins` within each window to that row of `counts`.

    `bins` is (plane, row, column), and `counts` is (window, bin). `boxes` (window, rectangle, 5)
    holds the rectangles of each window as (plane, top, bottom, left, right).
    """
    for index in range(len(boxes)):
        histogram = counts[index]
        for plane, top, bottom, left, right in boxes[index]:
            for row in range(top, bottom):
                for bin_index in bins[plane, row, left:right]:
                    histogram[bin_index] += 1
