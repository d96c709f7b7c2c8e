"""The cells that belong to the background of an image in one file, or in one file per band."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .background import Background, Declarations, find_background
from .grid import Window
from .sample import LatticeSample

if TYPE_CHECKING:
    from .file import FileSource

MAX_PROBE_BANDS = 4
PANEL_HEIGHT = 256
PANEL_WIDTH = 8192
PANEL_MARGIN = 1024  # extra columns that are searched on each side of a block
READ_WIDTH = 1024  # columns per read when counting consecutive background cells in a row


def select_probe_bands(indices: Sequence[int]) -> list[int]:
    """Return up to `MAX_PROBE_BANDS` evenly spaced band `indices`, for nodata detection."""
    positions = np.linspace(0, len(indices) - 1, min(len(indices), MAX_PROBE_BANDS))
    return [indices[round(position)] for position in positions]


def read_raw_bands(files: Sequence[FileSource], window: Window) -> np.ndarray:
    """Return the unscaled values of all bands of `files` in `window`, as (band, row, column)."""
    return np.vstack([file.read_raw(window) for file in files])


def detect_background(files: Sequence[FileSource], sample: LatticeSample) -> BackgroundMask | None:
    """Return the mask of undeclared nodata (such as a black border) in `files`, or None.

    `sample` holds sampled cells of the same bands.
    """
    bands = [band for file in files for band in file.bands]
    names = [name for file in files for name in _list_band_names(file)]
    raw_type = np.result_type(*(band.raw_type for band in bands))
    has_nodata = all(band.declares_nodata for band in bands)
    background = find_background(sample, Declarations(raw_type, names, has_nodata))
    if background is None or any(band.ignored_nodata == background.value for band in bands):
        return None
    return BackgroundMask(files, background)


def _list_band_names(file: FileSource) -> list[str]:
    """Return each band's name and unit. A file's only band defaults to the layer name."""
    default_name = file.layer_name if file.is_single_band else ""
    return [f"{info.name or default_name} {info.unit}".strip() for info in file.band_info]


class BackgroundMask:
    """Locates the cells of `background`, from the probe bands in `files`.

    A collar is searched in fixed panels, which bounds the reading for a very wide raster. A run of
    background cells that crosses the whole margin of a panel is treated as reaching the edge.
    """

    def __init__(self, files: Sequence[FileSource], background: Background) -> None:
        self.files = files
        self.background = background
        self.grid = files[0].grid
        self._image_columns_by_panel: dict[Window, np.ndarray] = {}

    def read(self, window: Window) -> np.ndarray:
        """Return a (row, column) array that is true on the background."""
        if not self.background.is_collar:
            return self._read_matches(window)
        mask = np.empty((1, *window.shape), bool)
        for panel in self.grid.window.find_overlapping_blocks(window, PANEL_HEIGHT, PANEL_WIDTH):
            overlap = panel.clip_to(window)
            start, end = self._get_image_columns(panel)[overlap.get_slices_in(panel)[:2]][..., None]
            cols = np.arange(overlap.col, overlap.right, dtype=np.int64)
            mask[overlap.get_slices_in(window)] = (cols < start) | (cols >= end)
        return mask[0]

    def _read_matches(self, window: Window) -> np.ndarray:
        """Return a (row, column) array that is true where all bands have the background value."""
        return self.background.match_cells(read_raw_bands(self.files, window)).all(axis=0)

    def _get_image_columns(self, panel: Window) -> np.ndarray:
        """Return the start and end column of the data between the nodata borders of each row.

        `panel` is a block of the raster. Only the ends of its rows are read, and the result is
        cached.
        """
        if panel not in self._image_columns_by_panel:
            search_window = panel._replace(
                col=panel.col - PANEL_MARGIN, width=panel.width + 2 * PANEL_MARGIN
            ).clip_to(self.grid.window)
            blocks = search_window.split(PANEL_HEIGHT, READ_WIDTH)
            start = search_window.col + self._measure_runs(blocks, direction=1)
            end = search_window.right - self._measure_runs(blocks, direction=-1)
            self._image_columns_by_panel[panel] = np.array([start, end])
        return self._image_columns_by_panel[panel]

    def _measure_runs(self, blocks: list[Window], direction: int) -> np.ndarray:
        """Count each row's consecutive background cells from the left (`direction` 1) or right
        (-1).
        """
        lengths = np.zeros(blocks[0].height, np.int64)
        is_in_run = np.ones(blocks[0].height, bool)
        for block in blocks[::direction]:
            is_data = ~self._read_matches(block)[:, ::direction]
            has_data = is_data.any(axis=1)
            lengths[is_in_run] += np.where(has_data, is_data.argmax(axis=1), block.width)[is_in_run]
            is_in_run &= ~has_data
            if not is_in_run.any():
                break
        return lengths
