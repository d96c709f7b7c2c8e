"""Read a class raster as integer labels, and index which blocks contain each class."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...jit import compile_inline, compile_kernel
from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.grid import Window
from ...raster.source import Source
from ...raster.sparse import require_readable

BLOCK_SIDE = 256  # the side of a block of the spatial index, in cells
NODATA_LABEL = -1


class ClassMap:
    """A single-band class raster, with a spatial index of the blocks that contain each class.

    A cell's label is the index of its value in `classes`, `len(classes)` for any other value, or
    NODATA_LABEL.

    Attributes:
        cell_counts: the number of cells with each label, including `len(classes)`.
        areas: the area of each label, in an arbitrary unit; only ratios are meaningful.
        blocks: (block, 4), the row, column, height and width of each block.
        block_has_class: (block, class), whether the block contains the class.
    """

    def __init__(
        self, source: Source, classes: np.ndarray, engine: Engine, progress_fraction: float
    ) -> None:
        """Scan the raster `source` once, and count the cells of each of `classes` by block."""
        self.source = source
        self.classes = classes.astype(source.dtype)
        self.cell_metrics = CellMetrics(source.grid)
        tile_side = max(engine.choose_tile_side([source]) // BLOCK_SIDE, 1) * BLOCK_SIDE
        require_readable(source, source.grid.window.cell_count)
        tiles = source.grid.window.split(tile_side, 2 * tile_side)
        task = partial(_count_tile_labels, source, self.classes, BLOCK_SIDE, self.cell_metrics)
        results = engine.map_tasks(task, tiles, progress_fraction, [source])
        counts_by_tile, areas_by_tile = zip(*results, strict=True)
        block_counts = np.vstack(counts_by_tile)
        self.cell_counts = block_counts.sum(axis=0)
        self.areas = np.sum(areas_by_tile, axis=0)
        self.block_has_class = block_counts[:, :-1] > 0
        self.blocks = np.array(
            [block for tile in tiles for block in tile.split(BLOCK_SIDE)], np.int64
        )

    def read_labels(self, window: Window) -> np.ndarray:
        """Return the int16 class index of each cell of `window`, as (row, column)."""
        return _read_labels(self.source, self.classes, window)


def _read_labels(source: Source, classes: np.ndarray, window: Window) -> np.ndarray:
    """Read `window` as int16 indices into `classes`: `len(classes)` if absent, -1 for nodata."""
    labels = np.empty(window.shape, np.int16)
    _encode_labels(source.read(window).ravel(), classes, labels.ravel())
    return labels


def _count_tile_labels(
    source: Source, classes: np.ndarray, block_side: int, cell_metrics: CellMetrics, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Count the cells of each of `classes`, and of all other values, in `window` of `source`.

    Returns the counts (block, class + 1) in square blocks of `block_side` cells, and the window's
    relative area of each class (class + 1,).
    """
    counts = np.zeros((len(window.split(block_side)), len(classes) + 1), np.int64)
    labels = _read_labels(source, classes, window)
    _count_block_labels(labels, block_side, counts)
    if cell_metrics.is_uniform:
        return counts, counts.sum(axis=0)
    is_valid = labels != NODATA_LABEL
    cell_areas = cell_metrics.compute_window_areas(window)
    return counts, np.bincount(labels[is_valid], cell_areas[is_valid], len(classes) + 1)


@compile_kernel
def _encode_labels(values: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> None:
    """Write the index in `classes` of each of `values` to `labels`, in cache-sized chunks.

    A value that is not in `classes` gets `len(classes)`, and NaN gets NODATA_LABEL.
    """
    for start in range(0, values.size, 2048):
        _encode_label_chunk(values[start : start + 2048], classes, labels[start:])


@compile_inline
def _encode_label_chunk(values: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> None:
    """Write each value's index in `classes` to `labels`: `len(classes)` if absent, -1 for NaN."""
    for index in range(values.size):
        labels[index] = len(classes) if values[index] == values[index] else NODATA_LABEL
    for label in range(len(classes)):
        for index in range(values.size):
            labels[index] = label if values[index] == classes[label] else labels[index]


@compile_kernel
def _count_block_labels(labels: np.ndarray, block_side: int, counts: np.ndarray) -> None:
    """Add the histogram of each block of `labels` to its row of `counts`, in row-major order."""
    block_index = 0
    for top in range(0, labels.shape[0], block_side):
        for left in range(0, labels.shape[1], block_side):
            for row in range(top, min(top + block_side, len(labels))):
                _count_row_labels(labels[row, left : left + block_side], counts[block_index])
            block_index += 1


@compile_inline
def _count_row_labels(labels: np.ndarray, counts: np.ndarray) -> None:
    """Add the number of occurrences of each label in `labels` to `counts`."""
    for label in range(len(counts)):
        # `match_count` is int16 like `labels`, so that the vectorized loop needs no type
        # conversion.
        match_count = np.int16(0)
        for index in range(labels.size):
            match_count = np.int16(match_count + (labels[index] == np.int16(label)))
        counts[label] += match_count
