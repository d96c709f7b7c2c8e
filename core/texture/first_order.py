"""First-order measures: the range and skewness of unquantized values in a window or region.

Both come from arrays of shape (6, column). A summary holds the count, the mean, the sums of
squared and of cubed deviations from that mean, the minimum and the maximum. Merged summaries
(`moments`) hold the count, the sums of the first three powers of the deviations from a reference
value, the minimum and the maximum.
"""

import numpy as np

from ..jit import compile_inline, compile_kernel


@compile_kernel
def compute_window_range_and_skewness(
    values: np.ndarray, boxes: np.ndarray, halo: int, out: np.ndarray
) -> None:
    """Fill `out` (2, row, column) with the range and skewness of `values` in each moving window.

    `values` has a margin of `halo` cells, and `boxes` are the rectangles that form the window.
    Moments are taken about the window's centre cell instead of zero, which avoids cancellation when
    the variance is small relative to the mean.
    """
    _, height, width = out.shape
    moments = np.zeros((height, 6, width))
    moments[:, 4], moments[:, 5] = np.inf, -np.inf
    for box in range(len(boxes)):
        _, top, bottom, left, right = boxes[box]
        row_summaries = np.empty((bottom - top, 6, width))
        for row in range(top, height + bottom - 1):
            _summarize_segments(
                values[row, left:], right - left, row_summaries[row % len(row_summaries)]
            )
            y = row - bottom + 1
            if y >= 0:
                for box_row in range(y + top, row + 1):
                    _merge_summary(
                        row_summaries[box_row % len(row_summaries)],
                        values[y + halo, halo:],
                        moments[y],
                    )
    for y in range(height):
        _write_range_and_skewness(moments[y], out[0, y], out[1, y])


@compile_kernel
def summarize_region_values(values: np.ndarray, summary: np.ndarray) -> None:
    """Write six descriptive statistics of a region's 1-D `values` to `summary` (6, 1).

    They are the count, the mean, the sums of squared and of cubed deviations from the mean, the
    minimum and the maximum.
    """
    _summarize_segments(values, len(values), summary)


@compile_kernel
def compute_region_range_and_skewness(summaries: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (2, region) with the range and skewness of each region's cell values.

    `summaries` (tile, 6, region) holds, for each tile of a region, the count, the mean, the sums of
    squared and of cubed deviations from the mean, the minimum and the maximum.
    """
    moments = np.zeros(summaries.shape[1:])
    moments[4], moments[5] = np.inf, -np.inf
    for piece in range(len(summaries)):
        _merge_summary(summaries[piece], summaries[0, 1], moments)
    _write_range_and_skewness(moments, out[0], out[1])


@compile_inline
def _write_range_and_skewness(
    moments: np.ndarray, ranges: np.ndarray, skewnesses: np.ndarray
) -> None:
    """Compute `ranges` and `skewnesses` from `moments` (6, n). Constant values have skewness 0.

    The rows of `moments` are the count, the sums of the first three powers of the deviations from
    any reference value, the minimum and the maximum.
    """
    for x in range(moments.shape[1]):
        count, value_range = moments[0, x], moments[5, x] - moments[4, x]
        mean, mean_square, mean_cube = (
            moments[1, x] / count,
            moments[2, x] / count,
            moments[3, x] / count,
        )
        variance = mean_square - mean * mean
        third_moment = mean_cube - 3 * mean * mean_square + 2 * mean * mean * mean
        ranges[x] = value_range
        skewnesses[x] = third_moment / (variance * np.sqrt(variance)) if value_range > 0 else 0.0


@compile_inline
def _summarize_segments(row_values: np.ndarray, length: int, summary: np.ndarray) -> None:
    """Compute descriptive statistics of a 1-D moving window of `length` cells, ignoring NaN.

    `summary[:, x]` receives six statistics of `row_values[x : x + length]`: the count, the mean,
    the sums of squared and of cubed deviations from the mean, the minimum and the maximum.
    """
    count, mean, square_sum, cube_sum, minimum, maximum = (
        summary[0],
        summary[1],
        summary[2],
        summary[3],
        summary[4],
        summary[5],
    )
    summary[:4] = 0.0
    minimum[:], maximum[:] = np.inf, -np.inf
    for offset in range(length):
        values = row_values[offset:]
        for x in range(count.size):
            value = np.float64(values[x])
            is_valid = value == value
            count[x] += 1.0 if is_valid else 0.0
            mean[x] += value if is_valid else 0.0
            minimum[x] = value if value < minimum[x] else minimum[x]
            maximum[x] = value if value > maximum[x] else maximum[x]
    for x in range(count.size):
        mean[x] /= max(count[x], 1.0)
    for offset in range(length):
        values = row_values[offset:]
        for x in range(count.size):
            deviation = values[x] - mean[x]
            deviation = deviation if deviation == deviation else 0.0
            square_sum[x] += deviation * deviation
            cube_sum[x] += deviation * deviation * deviation


@compile_inline
def _merge_summary(summary: np.ndarray, references: np.ndarray, moments: np.ndarray) -> None:
    """Merge the descriptive statistics of a subset of cells into the running sums `moments`.

    Both arrays are (6, n). `summary` holds the count, the mean, the sums of squared and of cubed
    deviations from the mean, the minimum and the maximum. In `moments`, rows 1 to 3 are instead the
    sums of the first three powers of the deviations from `references` (n,).
    """
    for x in range(moments.shape[1]):
        count, deviation, square_sum = summary[0, x], summary[1, x] - references[x], summary[2, x]
        moments[0, x] += count
        moments[1, x] += count * deviation
        moments[2, x] += square_sum + count * deviation * deviation
        moments[3, x] += summary[3, x] + deviation * (
            3 * square_sum + count * deviation * deviation
        )
    for x in range(moments.shape[1]):
        moments[4, x] = summary[4, x] if summary[4, x] < moments[4, x] else moments[4, x]
        moments[5, x] = summary[5, x] if summary[5, x] > moments[5, x] else moments[5, x]
