"""Dense summation of histograms with few bins, at a cost independent of the window's size.

Every bin is visited for every cell. `histograms` instead updates only the bins that change.
"""

import numpy as np

from ..jit import compile_inline, compile_kernel
from .histogram_deltas import HistogramDeltas, add_bottom_row, initialize_deltas, remove_top_row

BINS_PER_GROUP = 4


def is_dense_sum_faster(bin_count: int, box_count: int, update_count: int) -> bool:
    """Return whether visiting all bins of a window's histogram is faster than updating some.

    The first method costs time per bin and per rectangle of the window (`box_count`). The second
    makes `update_count` bin updates per move of the window. The cost factors are empirical.
    """
    return bin_count / 3 + 6 * box_count < update_count


@compile_kernel
def compute_dense_sums(
    bins: np.ndarray, boxes: np.ndarray, empty_state: np.ndarray, gains: np.ndarray, out: np.ndarray
) -> None:
    """Write the sum of f(count) over the bins of each moving window's histogram to `out`.

    `bins` (plane, row, column) holds each cell's bin index, and `boxes` are the rectangles that
    form the window. f, such as k ln k for entropy, is tabulated as differences:
    `gains[empty_state[bin] + k]` is f(k + 1) - f(k). Every bin is visited for every window, which
    suits histograms with few bins.
    """
    bin_count = (len(empty_state) + 15) // 16 * 16  # padded to full SIMD vectors
    empty_entries, cumulative_gains = (
        np.zeros(bin_count, np.int64),
        np.zeros(len(gains) + 1, np.int64),
    )
    for index in range(len(empty_state)):
        empty_entries[index] = empty_state[index]
    for index in range(len(gains)):
        # The cumulative sum may overflow int64; its differences remain correct.
        cumulative_gains[index + 1] = cumulative_gains[index] + gains[index]
    histograms, is_occupied = (
        initialize_deltas(bins, boxes, out.shape[1], bin_count),
        np.empty(bin_count, np.int16),
    )
    for y in range(len(out)):
        add_bottom_row(bins, boxes, y, histograms)
        _sum_row(histograms, empty_entries, cumulative_gains, is_occupied, out[y])
        remove_top_row(bins, boxes, y, histograms)


@compile_inline
def _sum_row(
    histograms: HistogramDeltas,
    empty_entries: np.ndarray,
    cumulative_gains: np.ndarray,
    is_occupied: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write the sum of f(count) over each window's histogram to `sums`, for one row of windows.

    f(count) is `cumulative_gains[empty_entries[bin] + count]` minus its value at count 0. Bins that
    are empty in all windows are skipped, four at a time. `is_occupied` is a scratch buffer.
    """
    first_counts, deltas = histograms
    for index in range(is_occupied.size):
        is_occupied[index] = first_counts[index] > 0
    for x in range(sums.size):
        for index in range(is_occupied.size):
            is_occupied[index] |= deltas[x, index]
    sums[:] = 0
    for group in range(is_occupied.size // BINS_PER_GROUP):
        i = group * BINS_PER_GROUP
        if not is_occupied[i] | is_occupied[i + 1] | is_occupied[i + 2] | is_occupied[i + 3]:
            continue
        entry0, entry1, entry2, entry3 = (
            empty_entries[i],
            empty_entries[i + 1],
            empty_entries[i + 2],
            empty_entries[i + 3],
        )
        empty_sum = _sum_gains(cumulative_gains, entry0, entry1, entry2, entry3)
        entry0, entry1, entry2, entry3 = (
            entry0 + first_counts[i],
            entry1 + first_counts[i + 1],
            entry2 + first_counts[i + 2],
            entry3 + first_counts[i + 3],
        )
        for x in range(sums.size):
            entry0, entry1 = entry0 + deltas[x, i], entry1 + deltas[x, i + 1]
            entry2, entry3 = entry2 + deltas[x, i + 2], entry3 + deltas[x, i + 3]
            sums[x] += _sum_gains(cumulative_gains, entry0, entry1, entry2, entry3) - empty_sum


@compile_inline
def _sum_gains(
    cumulative_gains: np.ndarray, entry0: int, entry1: int, entry2: int, entry3: int
) -> int:
    """Return the sum of the lookup table `cumulative_gains` at the four given indices."""
    # Unsigned indices skip numba's check for negative ones.
    return (
        cumulative_gains[np.uint64(entry0)]
        + cumulative_gains[np.uint64(entry1)]
        + cumulative_gains[np.uint64(entry2)]
        + cumulative_gains[np.uint64(entry3)]
    )
