"""The Theil-Sen slope with its confidence interval, and the Mann-Kendall test, of each cell.

The definitions are those of SciPy's `theilslopes` and `kendalltau`, on the cell's valid dates. A
sorting network orders the pairwise slopes of LANE_COUNT cells at once, without branches.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ...jit import compile_inline, compile_kernel
from ...simd import (
    LANE_COUNT,
    add,
    allocate_aligned,
    broadcast,
    divide,
    increment_where,
    is_greater,
    load,
    multiply,
    select,
    store,
    subtract,
)

MIN_DATE_COUNT = 3
MAX_EXACT_DATE_COUNT = 33  # with more dates, or with ties, p is from the normal approximation


class TheilSenFit(NamedTuple):
    """Arrays of shape (cell,), with NaN where a cell has fewer than MIN_DATE_COUNT valid dates."""

    slope: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray  # the two-sided p-value of the Mann-Kendall test
    score: np.ndarray  # Kendall's S: the increasing pairs of dates minus the decreasing pairs


def fit_theil_sen(values: np.ndarray, times: np.ndarray, level: float) -> TheilSenFit:
    """Fit each cell of `values` (date, cell) against the strictly increasing `times` (date,).

    NaN values are omitted. `level` is the confidence level, such as 0.9.
    """
    pair_count = math.comb(len(times), 2)
    output = np.empty((len(TheilSenFit._fields), values.shape[1]), np.float32)
    slopes = allocate_aligned((pair_count, LANE_COUNT))
    _fit_cells(
        np.ascontiguousarray(values, np.float32),
        (times[:, None] - times).astype(np.float32),
        _build_sorting_network(pair_count),
        _tabulate_exact_p_values(),
        float(ndtri((1 + level) / 2)),
        slopes,
        slopes,
        output,
    )
    return TheilSenFit(*output)


@cache
def _build_sorting_network(size: int) -> np.ndarray:
    """Return the (comparator, 2) index pairs of Batcher's odd-even mergesort of `size` values."""

    def iter_merge_pairs(start: int, length: int, stride: int) -> Iterator[tuple[int, int]]:
        """Yield the index pairs that merge every `stride`-th value from `start`."""
        if 2 * stride >= length:
            yield start, start + stride
            return
        yield from iter_merge_pairs(start, length, 2 * stride)
        yield from iter_merge_pairs(start + stride, length, 2 * stride)
        for index in range(start + stride, start + length - stride, 2 * stride):
            yield index, index + stride

    def iter_sort_pairs(start: int, length: int) -> Iterator[tuple[int, int]]:
        """Yield the index pairs that a mergesort compares in the `length` values from `start`."""
        if length > 1:
            yield from iter_sort_pairs(start, length // 2)
            if start + length // 2 < size:
                yield from iter_sort_pairs(start + length // 2, length // 2)
                yield from iter_merge_pairs(start, length, 1)

    # The network is for a power of 2. Values beyond `size` count as infinite, and never move.
    pairs = [pair for pair in iter_sort_pairs(0, 1 << (size - 1).bit_length()) if pair[1] < size]
    # Comparators of equal depth are independent, so the processor can overlap consecutive ones.
    index_depths = [0] * size
    pair_depths = []
    for low, high in pairs:
        index_depths[low] = index_depths[high] = max(index_depths[low], index_depths[high]) + 1
        pair_depths.append(index_depths[low])
    return np.array(pairs, np.uint32)[np.argsort(pair_depths, kind="stable")]


@cache
def _tabulate_exact_p_values() -> np.ndarray:
    """Return the two-sided p-values without ties, indexed by (date count, discordant pairs).

    The second index is the smaller of the numbers of increasing and of decreasing pairs.
    """
    table = np.ones((MAX_EXACT_DATE_COUNT + 1, math.comb(MAX_EXACT_DATE_COUNT, 2) + 1))
    # The probability of each number of inversions in a random permutation.
    probabilities = np.ones(1)
    for date_count in range(1, MAX_EXACT_DATE_COUNT + 1):
        probabilities = np.convolve(probabilities, np.full(date_count, 1 / date_count))
        table[date_count, : len(probabilities)] = np.minimum(2 * probabilities.cumsum(), 1)
    return table


@compile_inline
def copy_to_lanes(values: np.ndarray, start: int, lanes: np.ndarray) -> None:
    """Copy the cells of `values` (date, cell) from `start` to `lanes` (date, LANE_COUNT).

    Lanes beyond the last cell keep their previous values.
    """
    cell_count = values.shape[1]
    for date in range(len(values)):
        if start + LANE_COUNT <= cell_count:
            store(lanes, date * LANE_COUNT, load(values, date * cell_count + start))
        else:
            for lane in range(cell_count - start):
                lanes[date, lane] = values[date, start + lane]


@compile_kernel
def _fit_cells(
    values: np.ndarray,
    time_differences: np.ndarray,
    network: np.ndarray,
    exact_p_values: np.ndarray,
    z_score: float,
    slopes: np.ndarray,
    slopes_alias: np.ndarray,
    output: np.ndarray,
) -> None:
    """Write the rows of `TheilSenFit` to `output`. `slopes` (pair, LANE_COUNT) is a buffer.

    `slopes_alias` is the same array. If LLVM could see that, it would replace the minimum in the
    sorting network by a masked store, which is many times slower on AMD processors.
    """
    lanes = np.zeros((len(values), LANE_COUNT), np.float32)
    counts = np.empty((3, LANE_COUNT), np.int32)
    tie_terms = np.empty(LANE_COUNT, np.float32)
    for start in range(0, values.shape[1], LANE_COUNT):
        copy_to_lanes(values, start, lanes)
        _compute_pairwise_slopes(lanes, time_differences, slopes, counts, tie_terms)
        for comparator in range(len(network)):
            low_index = np.int64(network[comparator, 0]) * LANE_COUNT
            high_index = np.int64(network[comparator, 1]) * LANE_COUNT
            low, high = load(slopes, low_index), load(slopes, high_index)
            store(slopes_alias, low_index, select(is_greater(high, low), low, high))
            store(slopes_alias, high_index, select(is_greater(low, high), low, high))
        for lane in range(min(LANE_COUNT, values.shape[1] - start)):
            cell = start + lane
            date_count = np.int64(counts[0, lane])
            if date_count < MIN_DATE_COUNT:
                for row in range(len(output)):
                    output[row, cell] = np.nan
                continue
            pair_count: Any = date_count * (date_count - 1) // 2
            score = counts[1, lane] - counts[2, lane]
            score_std = math.sqrt((pair_count * 2 * (2 * date_count + 5) - tie_terms[lane]) / 18)
            lower_rank = round((pair_count - z_score * score_std) / 2) - 1
            upper_rank = round((pair_count + z_score * score_std) / 2)
            middle_sum = slopes[(pair_count - 1) // 2, lane] + slopes[pair_count // 2, lane]
            output[0, cell] = middle_sum / 2
            output[1, cell] = slopes[max(lower_rank, 0), lane]
            output[2, cell] = slopes[min(upper_rank, pair_count - 1), lane]
            if tie_terms[lane] == 0 and date_count <= MAX_EXACT_DATE_COUNT:
                output[3, cell] = exact_p_values[date_count, (pair_count - abs(score)) // 2]
            else:
                output[3, cell] = math.erfc(abs(score) / score_std / math.sqrt(2)) if score else 1.0
            output[4, cell] = score


@compile_inline
def _compute_pairwise_slopes(
    lanes: np.ndarray,
    time_differences: np.ndarray,
    slopes: np.ndarray,
    counts: np.ndarray,
    tie_terms: np.ndarray,
) -> None:
    """Write the slope of each pair of dates in `lanes` to `slopes`, with infinity for nodata.

    The rows of `counts` get the numbers of valid dates, increasing pairs and decreasing pairs.
    `tie_terms` gets the sum of k (k - 1) (2 k + 5) over the groups of k equal values.
    """
    zero, one, infinity = (
        broadcast(np.float32(0)),
        broadcast(np.float32(1)),
        broadcast(np.float32(np.inf)),
    )
    valid_count = increase_count = decrease_count = broadcast(np.int32(0))
    tie_term = zero
    offset = 0
    for later in range(len(lanes)):
        value = load(lanes, later * LANE_COUNT)
        valid_count = increment_where(is_greater(infinity, value), valid_count)
        equal_count = zero  # the number of earlier dates with an equal value
        for earlier in range(later):
            difference = subtract(value, load(lanes, earlier * LANE_COUNT))
            is_valid = is_greater(infinity, difference)
            is_increase, is_decrease = is_greater(difference, zero), is_greater(zero, difference)
            increase_count = increment_where(is_increase, increase_count)
            decrease_count = increment_where(is_decrease, decrease_count)
            tie = select(is_increase, zero, select(is_decrease, zero, select(is_valid, one, zero)))
            equal_count = add(equal_count, tie)
            slope = divide(difference, broadcast(time_differences[later, earlier]))
            store(slopes, offset, select(is_valid, slope, infinity))
            offset += LANE_COUNT
        # A value that joins a group of k equal values adds 6 k (k + 2).
        tie_term = add(tie_term, multiply(equal_count, add(equal_count, add(one, one))))
    store(counts, 0, valid_count)
    store(counts, LANE_COUNT, increase_count)
    store(counts, 2 * LANE_COUNT, decrease_count)
    store(tie_terms, 0, multiply(tie_term, broadcast(np.float32(6))))
