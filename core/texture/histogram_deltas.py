"""Moving-window histograms at a cost independent of the window's size.

The histogram of a window is that of its left neighbour plus a stored delta. When the row of
windows moves down, each delta changes only by the cells at the corners of the boxes.
"""

from typing import NamedTuple

import numpy as np

from ..jit import compile_inline, compile_kernel


class HistogramDeltas(NamedTuple):
    first_counts: np.ndarray  # (bin,): the histogram of the leftmost window
    deltas: np.ndarray  # (column, bin): each window's histogram minus its left neighbour's


@compile_kernel
def initialize_deltas(
    bins: np.ndarray, boxes: np.ndarray, width: int, bin_count: int
) -> HistogramDeltas:
    """Return the histograms of the first row of `width` moving windows, delta-encoded.

    `bins` (plane, row, column) holds each cell's bin index, and `boxes` are the rectangles that
    form the window. The bottom row of each rectangle is excluded, because `add_bottom_row` adds it.
    """
    histograms = HistogramDeltas(
        np.zeros(bin_count, np.int32), np.zeros((width, bin_count), np.int16)
    )
    for box in range(len(boxes)):
        for row in range(boxes[box, 1], boxes[box, 2] - 1):
            _update_box_row(bins[boxes[box, 0], row], boxes[box], 1, histograms)
    return histograms


@compile_inline
def add_bottom_row(
    bins: np.ndarray, boxes: np.ndarray, y: int, histograms: HistogramDeltas
) -> None:
    """Add the cells that enter the moving windows of output row `y` to their `histograms`.

    These are the bottom rows of `boxes`, the rectangles that form the window. `bins` (plane, row,
    column) holds each cell's bin index.
    """
    for box in range(len(boxes)):
        _update_box_row(bins[boxes[box, 0], y + boxes[box, 2] - 1], boxes[box], 1, histograms)


@compile_inline
def remove_top_row(
    bins: np.ndarray, boxes: np.ndarray, y: int, histograms: HistogramDeltas
) -> None:
    """Remove the cells that leave the moving windows after output row `y` from `histograms`.

    These are the top rows of `boxes`, the rectangles that form the window. `bins` (plane, row,
    column) holds each cell's bin index.
    """
    for box in range(len(boxes)):
        _update_box_row(bins[boxes[box, 0], y + boxes[box, 1]], boxes[box], -1, histograms)


@compile_inline
def _update_box_row(
    row_bins: np.ndarray, box: np.ndarray, sign: int, histograms: HistogramDeltas
) -> None:
    """Add (`sign` 1) or remove (`sign` -1) one raster row in a row of moving-window histograms.

    `row_bins` holds each cell's bin index. The first window covers the columns of the rectangle
    `box` (plane, top, bottom, left, right), and each further window is one column to the right.
    """
    first_counts, deltas = histograms
    leaving, entering = row_bins[box[3] :], row_bins[box[4] :]
    for column in range(box[4] - box[3]):
        first_counts[leaving[column]] += sign
    for x in range(len(deltas) - 1):
        deltas[np.uint64(x + 1), entering[x]] += sign
        deltas[np.uint64(x + 1), leaving[x]] -= sign
