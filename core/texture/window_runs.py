"""Run-length measures in a moving window.

When the window moves down by one row, cells enter and leave only at the ends of its lines along
each direction. Each such cell is one update of the cumulative run counts described in `runs`.
"""

import numpy as np

from ..jit import compile_inline, compile_kernel
from .output_layout import OutputLayout
from .runs import (
    HIGH_GREY_WEIGHT,
    LOW_GREY_WEIGHT,
    UNIT_WEIGHT,
    WEIGHT_COUNT,
    add_run_measures,
    build_level_weights,
    compute_run_positions,
)
from .settings import RUN_MEASURES
from .window_shapes import Offset

RUN_MEASURE_COUNT = len(RUN_MEASURES)


class WindowRuns:
    """The precomputed updates of the run counts for one window shape."""

    def __init__(self, mask: np.ndarray, columns: OutputLayout, level_count: int) -> None:
        """Precompute which cells change the run-length counts when the window `mask` moves down."""
        self.window_size = len(mask)
        self.weights = build_level_weights(level_count)
        self.columns = columns
        self.offsets: list[Offset] = []  # the forward and the backward offset of each direction
        current_mask = np.pad(mask, ((0, 1), (0, 0)))
        next_mask = np.roll(current_mask, 1, axis=0)
        initial_updates, leaving, entering = [], [], []
        for matrix, offsets in enumerate(self.columns.matrices):
            for row_offset, col_offset in offsets:
                self.offsets += [(row_offset, col_offset), (-row_offset, -col_offset)]
                initial_updates += self._build_updates(current_mask, current_mask, matrix, 1)
                leaving += self._build_updates(current_mask, current_mask & ~next_mask, matrix, -1)
                entering += self._build_updates(next_mask, next_mask & ~current_mask, matrix, 1)
        self.initial_updates, slide_updates = (
            np.vstack(initial_updates),
            np.vstack(leaving + entering),
        )
        # Sorting by cell makes consecutive updates write to different run-length matrices, so the
        # CPU need not wait for one update before it starts the next.
        self.slide_updates = slide_updates[np.lexsort(slide_updates.T[:3])]

    def _build_updates(
        self, window: np.ndarray, cells: np.ndarray, matrix: int, sign: int
    ) -> list[np.ndarray]:
        """List the run-length count updates that add (`sign` 1) or remove (`sign` -1) `cells`.

        `window` and `cells` are masks, and the direction is the last in `self.offsets`. Returns two
        arrays, one for each end of the window's lines in that direction, with rows (offset index,
        row, column, maximum position, `matrix`, `sign`). A cell's position in its run is capped at
        the maximum position, so that runs end at the window's edge.
        """
        forward_index = len(self.offsets) - 2
        window_positions = _get_run_positions(window, self.offsets[forward_index])
        is_line_start = cells & (
            _get_run_positions(cells, self.offsets[forward_index]) == window_positions
        )
        ends = [
            (
                forward_index + 1,
                is_line_start,
                _get_run_positions(window, self.offsets[forward_index + 1]),
            ),
            (
                forward_index,
                cells & ~is_line_start,
                _get_run_positions(window & ~is_line_start, self.offsets[forward_index]),
            ),
        ]
        return [
            np.column_stack(
                np.broadcast_arrays(
                    offset_index, *end_mask.nonzero(), max_positions[end_mask], matrix, sign
                )
            )
            for offset_index, end_mask, max_positions in ends
        ]

    def compute(self, levels: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """Return the moving-window run-length measures, as (direction, measure, row, column).

        The first axis has length 1 if the directions are combined. The grey `levels` include the
        windows' margin. Only the cells in the mask `usable` are initialized.
        """
        cells = np.array(
            [_get_run_positions(levels, offset) << 16 | levels for offset in self.offsets]
        )
        strides = np.array([levels.size, levels.shape[1], 1], np.int64)
        initial_updates, slide_updates = (
            np.column_stack([updates[:, :3] @ strides, updates[:, 3:]]).astype(np.int64)
            for updates in (self.initial_updates, self.slide_updates)
        )
        cumulative_runs = np.empty((len(self.columns.matrices), self.window_size + 1, WEIGHT_COUNT))
        out = np.empty((len(self.columns.suffixes), RUN_MEASURE_COUNT, *usable.shape), np.float32)
        _slide_window(
            cells.ravel(),
            levels.shape[1],
            initial_updates,
            slide_updates,
            self.weights,
            usable,
            cumulative_runs,
            out,
        )
        return out


def _get_run_positions(levels: np.ndarray, offset: Offset) -> np.ndarray:
    """Return each cell's position in its run of equal `levels` along `offset`."""
    out = np.empty(levels.shape, np.int32)
    compute_run_positions(levels.astype(np.uint16, copy=False), *offset, out)
    return out


@compile_kernel
def _slide_window(
    cells: np.ndarray,
    stride: int,
    initial_updates: np.ndarray,
    slide_updates: np.ndarray,
    weights: np.ndarray,
    usable: np.ndarray,
    cumulative_runs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute the run-length measures of a window that slides down each column of a raster.

    They are written to the `usable` cells of `out` (direction, measure, row, column). `cells` is
    the flattened (offset, row, column) array of position in the run << 16, plus the
    grey level. `initial_updates` count the first window of a column, and `slide_updates` move it
    down one row. Each update is (index into `cells`, maximum position in the run, matrix, sign).
    """
    runs_per_level, sums = (
        np.empty((len(cumulative_runs), len(weights))),
        np.empty(RUN_MEASURE_COUNT),
    )
    grey_squares, matrices_per_group = (
        np.empty(len(cumulative_runs)),
        len(cumulative_runs) // len(out),
    )
    for x in range(usable.shape[1]):
        cumulative_runs[:], runs_per_level[:], grey_squares[:] = 0.0, 0.0, 0.0
        for y in range(len(usable)):
            updates, origin = slide_updates if y else initial_updates, max(y - 1, 0) * stride + x
            _apply_updates(
                cells, origin, updates, weights, cumulative_runs, runs_per_level, grey_squares
            )
            if usable[y, x]:
                _write_window_run_measures(
                    cumulative_runs, grey_squares, matrices_per_group, sums, out, y, x
                )


@compile_inline
def _apply_updates(
    cells: np.ndarray,
    origin: int,
    updates: np.ndarray,
    weights: np.ndarray,
    cumulative_runs: np.ndarray,
    runs_per_level: np.ndarray,
    grey_squares: np.ndarray,
) -> None:
    """Add or remove cells in the run-length counts of the window at the flat index `origin`.

    Each row of `updates` is (offset into `cells`, maximum position in the run, matrix, sign), and
    `cells` packs each cell's position in its run with its grey level. Modifies `cumulative_runs`,
    `runs_per_level`, and the latter's sum of squares, `grey_squares`.
    """
    for index in range(len(updates)):
        cell = cells[np.uint64(origin + updates[index, 0])]
        level, position = np.uint64(cell & 0xFFFF), np.uint64(min(cell >> 16, updates[index, 1]))
        matrix, sign = np.uint64(updates[index, 2]), float(updates[index, 3])
        run_change, low_grey, high_grey = (
            weights[level, UNIT_WEIGHT] * sign,
            weights[level, LOW_GREY_WEIGHT],
            weights[level, HIGH_GREY_WEIGHT],
        )
        cumulative_runs[matrix, position, UNIT_WEIGHT] += run_change
        cumulative_runs[matrix, position, LOW_GREY_WEIGHT] += low_grey * sign
        cumulative_runs[matrix, position, HIGH_GREY_WEIGHT] += high_grey * sign
        run_change *= np.float64(position == 1)
        previous_count = runs_per_level[matrix, level]
        runs_per_level[matrix, level] = previous_count + run_change
        grey_squares[matrix] += run_change * (2 * previous_count + run_change)


@compile_inline
def _write_window_run_measures(
    cumulative_runs: np.ndarray,
    grey_squares: np.ndarray,
    matrices_per_group: int,
    sums: np.ndarray,
    out: np.ndarray,
    y: int,
    x: int,
) -> None:
    """Write the run-length measures of the current window to `out[group, measure, y, x]`.

    Each value is the mean over the group's `matrices_per_group` run-length matrices.
    `grey_squares` is each matrix's sum of squared run counts per grey level, and `sums` is a
    scratch buffer.
    """
    for group in range(len(out)):
        sums[:] = 0.0
        for matrix in range(group * matrices_per_group, (group + 1) * matrices_per_group):
            add_run_measures(cumulative_runs[matrix], grey_squares[matrix], sums)
        for measure in range(RUN_MEASURE_COUNT):
            out[group, measure, y, x] = sums[measure] / matrices_per_group
