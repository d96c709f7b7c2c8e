"""Sliding histograms, for the measures that are nonlinear in the counts, such as entropy.

A bin stores an index into the table `gains` instead of a count. That table entry is the change
of the sum when the bin receives one more pair, so an update takes one lookup. Four adjacent
columns, called lanes, slide down together, which hides the memory latency of each update.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import compile_inline, compile_kernel

LANE_COUNT = 4
LaneState = tuple[int, Any]  # (sum over a window's histogram, upper bound on its bin counts)


class SlideOffsets(NamedTuple):
    """Offsets into the flattened bins, relative to the top left corner of a window."""

    window: np.ndarray  # all cells of the window
    entering: np.ndarray  # the cells that a move down by one row adds
    leaving: np.ndarray  # the cells that the same move removes
    stride: int  # the length of a row


def build_slide_offsets(masks: np.ndarray, height: int, width: int) -> SlideOffsets:
    """Return the flat array offsets of a window's cells, and of those that a move down changes.

    `masks` (plane, row, column) is the window's shape. The offsets index a flattened array of shape
    (plane, `height`, `width`).
    """
    current_masks = np.pad(masks, ((0, 0), (0, 1), (0, 0)))
    next_masks = np.roll(current_masks, 1, axis=1)
    strides = np.array([height * width, width, 1], np.int64)
    window, entering, leaving = (
        (np.argwhere(cells) @ strides).astype(np.uint64)
        for cells in (current_masks, next_masks & ~current_masks, current_masks & ~next_masks)
    )
    return SlideOffsets(window, entering, leaving, width)


class MaxCountTracker(NamedTuple):
    """State for tracking the largest bin count of each window during the updates of the sums."""

    counts_after: np.ndarray  # a bin's count after adding one pair, indexed like `gains`
    bins_reaching: np.ndarray  # flat (count, window): the number of bins with at least that count
    out: np.ndarray  # (row, column): receives the largest count


@compile_kernel
def compute_sliding_sums(
    bins: np.ndarray,
    slide: SlideOffsets,
    empty_state: np.ndarray,
    gains: np.ndarray,
    out: np.ndarray,
    tracker: MaxCountTracker | None,
) -> None:
    """Write the sum of f(count) over the bins of each moving window's histogram to `out`.

    `bins` is the flattened raster of bin indices. f, such as k ln k for entropy, is tabulated as
    differences: `gains[start + k]` is f(k + 1) - f(k), and `empty_state` holds each bin's start,
    repeated `LANE_COUNT` times. `out` (row, column) has at least `LANE_COUNT` columns. With a
    `tracker`, each window's largest bin count is written to `tracker.out`.
    """
    state = np.empty_like(empty_state)
    for first_column in range(0, out.shape[1], LANE_COUNT):
        for slot in range(state.size):
            state[slot] = empty_state[slot]
        _slide_down(
            bins, slide, state, gains, min(first_column, out.shape[1] - LANE_COUNT), out, tracker
        )


@compile_inline
def _slide_down(
    bins: np.ndarray,
    slide: SlideOffsets,
    state: np.ndarray,
    gains: np.ndarray,
    x: int,
    out: np.ndarray,
    tracker: MaxCountTracker | None,
) -> None:
    """Slide `LANE_COUNT` adjacent windows from the top row to the bottom, starting at column `x`.

    Each window's histogram (`state`) is updated by the cells that enter and leave. The sum of a
    function of its bin counts, whose increments `gains` tabulates, is written to `out` (row,
    column).
    """
    lane0 = lane1 = lane2 = lane3 = (0, np.uint32(0))
    if tracker is not None:
        tracker.bins_reaching[:] = 0
        tracker.bins_reaching[:LANE_COUNT] = 1
    origin = np.uint64(x)
    for offset in slide.window:
        lane0 = _add_pair(lane0, bins, origin + offset, 0, state, gains, tracker)
        lane1 = _add_pair(lane1, bins, origin + offset, 1, state, gains, tracker)
        lane2 = _add_pair(lane2, bins, origin + offset, 2, state, gains, tracker)
        lane3 = _add_pair(lane3, bins, origin + offset, 3, state, gains, tracker)
    for y in range(len(out)):
        lane0, lane1 = (
            _store_lane(lane0, y, x, 0, out, tracker),
            _store_lane(lane1, y, x, 1, out, tracker),
        )
        lane2, lane3 = (
            _store_lane(lane2, y, x, 2, out, tracker),
            _store_lane(lane3, y, x, 3, out, tracker),
        )
        if y == len(out) - 1:
            break
        for index in range(slide.entering.size):
            leaving, entering = origin + slide.leaving[index], origin + slide.entering[index]
            lane0 = _remove_pair(lane0, bins, leaving, 0, state, gains, tracker)
            lane1 = _remove_pair(lane1, bins, leaving, 1, state, gains, tracker)
            lane2 = _remove_pair(lane2, bins, leaving, 2, state, gains, tracker)
            lane3 = _remove_pair(lane3, bins, leaving, 3, state, gains, tracker)
            lane0 = _add_pair(lane0, bins, entering, 0, state, gains, tracker)
            lane1 = _add_pair(lane1, bins, entering, 1, state, gains, tracker)
            lane2 = _add_pair(lane2, bins, entering, 2, state, gains, tracker)
            lane3 = _add_pair(lane3, bins, entering, 3, state, gains, tracker)
        origin += np.uint64(slide.stride)


@compile_inline
def _get_lane_index(index: int, lane: int) -> np.uint64:
    """Return the flat index of bin `index` of histogram `lane`, in a (bin, LANE_COUNT) array."""
    # Unsigned indices skip numba's check for negative ones.
    return np.uint64(index) * np.uint64(LANE_COUNT) + np.uint64(lane)


@compile_inline
def _add_pair(
    lane_state: LaneState,
    bins: np.ndarray,
    position: int,
    lane: int,
    state: np.ndarray,
    gains: np.ndarray,
    tracker: MaxCountTracker | None,
) -> LaneState:
    """Add the grey-level pair at `bins[position + lane]` to a moving window's histogram.

    `lane` selects one of the adjacent windows whose histograms `state` interleaves. `lane_state` is
    that window's (sum of f(count) over the bins, upper bound on the largest count), and its updated
    value is returned. `gains` tabulates the increments of f.
    """
    slot = _get_lane_index(bins[position + np.uint64(lane)], lane)
    entry = np.uint64(state[slot])
    state[slot] = entry + np.uint64(1)
    total, max_count = lane_state
    if tracker is not None:
        count = tracker.counts_after[entry]
        tracker.bins_reaching[_get_lane_index(count, lane)] += 1
        max_count = max(max_count, count)
    return total + gains[entry], max_count


@compile_inline
def _remove_pair(
    lane_state: LaneState,
    bins: np.ndarray,
    position: int,
    lane: int,
    state: np.ndarray,
    gains: np.ndarray,
    tracker: MaxCountTracker | None,
) -> LaneState:
    """Remove the grey-level pair at `bins[position + lane]` from a moving window's histogram.

    `lane` selects one of the adjacent windows whose histograms `state` interleaves. `lane_state` is
    that window's (sum of f(count) over the bins, upper bound on the largest count), and its updated
    value is returned. `gains` tabulates the increments of f.
    """
    slot = _get_lane_index(bins[position + np.uint64(lane)], lane)
    entry = np.uint64(state[slot]) - np.uint64(1)
    state[slot] = entry
    if tracker is not None:
        tracker.bins_reaching[_get_lane_index(tracker.counts_after[entry], lane)] -= 1
    return lane_state[0] - gains[entry], lane_state[1]


@compile_inline
def _store_lane(
    lane_state: LaneState,
    y: int,
    x: int,
    lane: int,
    out: np.ndarray,
    tracker: MaxCountTracker | None,
) -> LaneState:
    """Write the result of one moving window to `out[y, x + lane]`.

    `lane_state` is (sum over the window's histogram, upper bound on its largest bin count). With a
    `tracker`, the bound is lowered to the exact count and written to `tracker.out`. Returns the
    updated `lane_state`.
    """
    total, max_count = lane_state
    row, col = np.uint64(y), np.uint64(x + lane)
    out[row, col] = total
    if tracker is not None:
        while not tracker.bins_reaching[_get_lane_index(max_count, lane)]:
            max_count = np.uint32(max_count - 1)
        tracker.out[row, col] = max_count
    return total, max_count
