"""Moving-window sums from an integral image, at a cost independent of the window's area.

The sums are integers, so they are exact for any tiling. The integral image may overflow int64:
the differences of its entries remain correct.
"""

import numpy as np

from ..jit import compile_inline, compile_kernel


@compile_kernel
def compute_box_sums(
    codes: np.ndarray, table: np.ndarray, boxes: np.ndarray, out: np.ndarray
) -> None:
    """Write the moving-window sum of `table[codes]` to `out`, using an integral image.

    `codes` (plane, row, column) holds indices into `table`, and includes the margin that the
    windows need. `out` is (row, column) without that margin. The window of `out[y, x]` is the set
    of rectangles `boxes`, rows of (plane, top, bottom, left, right), translated by (y, x).
    """
    plane_count, height, width = codes.shape
    # Only the rows of the integral image that one window spans are kept, so it stays in cache.
    integral = np.zeros((plane_count, height - out.shape[0] + 2, width + 1), np.int64)
    _accumulate_rows(codes, table, boxes, integral, out)


@compile_inline
def _accumulate_rows(
    codes: np.ndarray, table: np.ndarray, boxes: np.ndarray, integral: np.ndarray, out: np.ndarray
) -> None:
    """Build the integral image of `table[codes]` row by row, and write window sums to `out`.

    `integral` is a ring buffer of the rows that one window spans. The window is the set of
    rectangles `boxes`, rows of (plane, top, bottom, left, right).
    """
    plane_count, height, width = codes.shape
    buffer_height = integral.shape[1]
    for bottom in range(1, height + 1):
        for plane in range(plane_count):
            previous_row, row_codes = (
                integral[plane, (bottom - 1) % buffer_height, 1:],
                codes[plane, bottom - 1],
            )
            current_row = integral[plane, bottom % buffer_height, 1:]
            row_sum = 0
            for x in range(width):
                row_sum += table[row_codes[x]]
                current_row[x] = previous_row[x] + row_sum
        y = bottom - buffer_height + 1
        if y < 0:
            continue
        sums = out[y]
        sums[:] = 0
        for box in range(len(boxes)):
            plane, left, right = boxes[box, 0], boxes[box, 3], boxes[box, 4]
            upper = integral[plane, (y + boxes[box, 1]) % buffer_height]
            lower = integral[plane, (y + boxes[box, 2]) % buffer_height]
            lower_right, lower_left, upper_right, upper_left = (
                lower[right:],
                lower[left:],
                upper[right:],
                upper[left:],
            )
            for x in range(sums.size):
                sums[x] += lower_right[x] - lower_left[x] - upper_right[x] + upper_left[x]


def find_usable_cells(
    levels: np.ndarray, level_count: int, boxes: np.ndarray, halo: int, min_valid_count: int
) -> np.ndarray:
    """Return a mask of the valid cells whose window has at least `min_valid_count` valid cells.

    `levels` holds grey levels, with `level_count` for nodata, and has a margin of `halo` cells that
    the mask omits. `boxes` are the rectangles that form the window.
    """
    is_valid_centre = levels[halo:-halo, halo:-halo] < level_count
    if levels.max() < level_count:
        return is_valid_centre
    valid_counts = np.empty(is_valid_centre.shape, np.int64)
    is_valid_level = (np.arange(level_count + 1) < level_count).astype(np.int64)
    compute_box_sums(levels[None].astype(np.uint32), is_valid_level, boxes, valid_counts)
    return is_valid_centre & (valid_counts >= min_valid_count)
