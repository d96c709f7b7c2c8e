"""Grey-level run-length measures (Galloway 1975), as defined by IBSI (Zwanenburg et al. 2020).

A run of n cells has one cell at each position from 1 to n. The number of cells at position n is
therefore the number of runs of length n or more. With these cumulative counts, adding or
removing a cell at the end of a run takes one update.
"""

import numpy as np

from ..jit import compile_inline, compile_kernel

# The indices of a run's weights 1, 1 / i^2 and i^2, where i is its grey level + 1.
UNIT_WEIGHT, LOW_GREY_WEIGHT, HIGH_GREY_WEIGHT = range(3)
WEIGHT_COUNT = 3
# 1 / i^2 is rounded to a multiple of 1 / LOW_GREY_SCALE, so that window sums are exact and
# independent of the tiling.
LOW_GREY_SCALE = 2.0**34


def build_level_weights(level_count: int) -> np.ndarray:
    """Return the weights 1, 1 / i^2 and i^2 of the run-length measures, for i = grey level + 1.

    The shape is (`level_count` + 1, 3). The last row, for nodata, is zero.
    """
    squares = np.arange(1.0, level_count + 1) ** 2
    weights = np.column_stack(
        [np.ones(level_count), np.rint(LOW_GREY_SCALE / squares) / LOW_GREY_SCALE, squares]
    )
    return np.vstack([weights, np.zeros(WEIGHT_COUNT)])


@compile_kernel
def compute_run_positions(
    levels: np.ndarray, row_offset: int, col_offset: int, out: np.ndarray
) -> None:
    """Fill `out` with each cell's 1-based position in its run of equal grey `levels`.

    Runs follow the direction (`row_offset`, `col_offset`), whose components are -1, 0 or 1.
    """
    height, width = levels.shape
    left, right = max(col_offset, 0), width + min(col_offset, 0)
    for row_step in range(height):
        y = height - 1 - row_step if row_offset < 0 else row_step
        row_positions, row_levels = out[y], levels[y]
        row_positions[:] = 1
        if not row_offset:
            position = 1
            for col_step in range(1, width):
                x = col_step if col_offset > 0 else width - 1 - col_step
                position = (
                    position * (row_levels[np.uint64(x)] == row_levels[np.uint64(x - col_offset)])
                    + 1
                )
                row_positions[np.uint64(x)] = position
        elif row_step:
            previous_levels, previous_positions = (
                levels[y - row_offset, left - col_offset :],
                out[y - row_offset, left - col_offset :],
            )
            row_positions, row_levels = row_positions[left:], row_levels[left:]
            for x in range(right - left):
                row_positions[x] = (
                    previous_positions[x] + 1 if row_levels[x] == previous_levels[x] else 1
                )


@compile_inline
def add_run_measures(cumulative_runs: np.ndarray, grey_squares: float, sums: np.ndarray) -> None:
    """Compute the 11 measures of one grey-level run-length matrix, and add them to `sums`.

    `cumulative_runs` (length, 3) holds the sums of 1, 1 / i^2 and i^2 over the runs of that length
    or more, for i = grey level + 1. `grey_squares` is the sum, over the grey levels, of the squared
    number of runs. `sums` is in the order of `RUN_MEASURES`.
    """
    short_runs = long_runs = short_low = short_high = long_low = long_high = length_squares = (
        cell_count
    ) = 0.0
    longer_runs = longer_low = longer_high = 0.0
    for length in range(len(cumulative_runs) - 1, 0, -1):
        row = cumulative_runs[length]
        if not row[UNIT_WEIGHT]:
            continue
        run_count, low_grey, high_grey = (
            row[UNIT_WEIGHT] - longer_runs,
            row[LOW_GREY_WEIGHT] - longer_low,
            row[HIGH_GREY_WEIGHT] - longer_high,
        )
        longer_runs, longer_low, longer_high = (
            row[UNIT_WEIGHT],
            row[LOW_GREY_WEIGHT],
            row[HIGH_GREY_WEIGHT],
        )
        length_squared = float(length * length)
        inverse_squared = 1 / length_squared
        short_runs, long_runs = (
            short_runs + run_count * inverse_squared,
            long_runs + run_count * length_squared,
        )
        short_low, short_high = (
            short_low + low_grey * inverse_squared,
            short_high + high_grey * inverse_squared,
        )
        long_low, long_high = (
            long_low + low_grey * length_squared,
            long_high + high_grey * length_squared,
        )
        length_squares += run_count * run_count
        cell_count += longer_runs
    # The loop ended at run length 1, so the `longer_*` totals now cover all runs.
    inverse_run_count = 1 / longer_runs
    sums[0] += short_runs * inverse_run_count
    sums[1] += long_runs * inverse_run_count
    sums[2] += longer_low * inverse_run_count
    sums[3] += longer_high * inverse_run_count
    sums[4] += short_low * inverse_run_count
    sums[5] += short_high * inverse_run_count
    sums[6] += long_low * inverse_run_count
    sums[7] += long_high * inverse_run_count
    sums[8] += grey_squares * inverse_run_count
    sums[9] += length_squares * inverse_run_count
    sums[10] += longer_runs / cell_count
