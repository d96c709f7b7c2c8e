"""List the blocks that a pass must read, skipping those that a huge sparse file omits."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, cast

import numpy as np

from ..errors import require
from ..feedback import raise_if_cancelled
from .grid import Window
from .source import Source

if TYPE_CHECKING:  # Arrays are processed without GDAL.
    from .raw import RawReader

MAX_CELLS = 10**11  # the maximum cell count of one pass over a raster
SPARSE_CHECK_MIN_CELLS = 2**32  # A smaller raster is read completely, without a coverage query.


def require_readable(source: Source, cell_count: int) -> None:
    """Raise `InputError` if a pass over `cell_count` cells of `source` exceeds `MAX_CELLS`."""
    require(
        cell_count <= MAX_CELLS,
        f"This run would pass over more than {MAX_CELLS:,} cells of {source.label}, which is the "
        "limit. Clip the raster to the area that you need.",
    )


def find_stored_blocks(source: Source, side: int) -> list[Window]:
    """Return the windows of `side` x `side` cells that may hold data, in row-major order.

    The unwritten blocks of a sparse file are omitted if they read as nodata.
    """
    full_window = source.grid.window
    leaves = source.get_leaf_sources()
    can_query_files = all(leaf.file_bands and leaf.grid == source.grid for leaf in leaves)
    if full_window.cell_count <= SPARSE_CHECK_MIN_CELLS or source.halo or not can_query_files:
        require_readable(source, full_window.cell_count)
        return full_window.split(side)

    # A quadtree search: a window that is only partly stored is split into quadrants.
    pending_windows = [full_window]
    stored_windows = []
    stored_cell_count = 0
    while pending_windows:
        raise_if_cancelled()
        window = pending_windows.pop()
        is_partly_stored, is_fully_stored = _query_coverage(leaves, window)
        # Omitted blocks read as one constant, which is data unless it is a nodata value.
        first_cell = Window(window.row, window.col, 1, 1)
        if not is_partly_stored and np.isnan(source.read(first_cell)).all():
            continue
        if not is_partly_stored or is_fully_stored or max(window.shape) <= side:
            stored_windows.append(window)
            stored_cell_count += window.cell_count
            require_readable(source, stored_cell_count)
        else:
            quadrant_shape = [math.ceil(length / (2 * side)) * side for length in window.shape]
            pending_windows += window.split(*quadrant_shape)
    blocks = sorted(block for window in stored_windows for block in window.split(side))
    return blocks or [Window(0, 0, 1, 1)]


def _query_coverage(leaves: list[Source], window: Window) -> tuple[bool, bool]:
    """Return whether any band stores some blocks of `window`, and whether any stores all."""
    is_partly_stored = False
    is_fully_stored = False
    for leaf in leaves:
        for file, band_numbers in leaf.file_bands:
            with cast("RawReader", file).pool.acquire_dataset() as dataset:
                for band_number in band_numbers:
                    if dataset.has_stored_blocks(band_number, window):
                        is_partly_stored = True
                        is_fully_stored |= not dataset.has_omitted_blocks(band_number, window)
    return is_partly_stored, is_fully_stored
