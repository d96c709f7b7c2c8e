"""Adjacent tiles of one raster, given as separate layers, read as one source."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from ..feedback import log_info_once
from ..io.crs import is_same_crs
from .background_mask import BackgroundMask, select_probe_bands
from .band_files import get_file, replace_file
from .grid import Window
from .resample import find_cell_offset
from .source import BandInfo, Source

EARTH_ENGINE_TILE = re.compile(r"(.*)-\d{10}-\d{10}")
MAX_COMPARED_SIDE = 256


def mosaic_tiles(layers: Sequence[Source]) -> list[Source]:
    """Return the layers, with each set of tiles as one mosaic at the position of its first."""
    results = dict(enumerate(layers))
    for windows in _group_layers(layers):
        tiles = [layers[index] for index in windows]
        if len(tiles) > 1 and _is_tiling(tiles, list(windows.values())):
            log_info_once(f"Mosaicked {len(tiles)} adjacent tiles, starting with {tiles[0].label}.")
            first_index, *other_indices = windows
            results[first_index] = TileMosaic(_propagate_background(tiles), list(windows.values()))
            for index in other_indices:
                del results[index]
    return list(results.values())


def _group_layers(layers: Sequence[Source]) -> list[dict[int, Window]]:
    """Group layers with equal bands and aligned cells.

    Each group maps a layer's index to its window on the grid of the group's first layer.
    """
    groups: dict[Hashable, list[dict[int, Window]]] = defaultdict(list)
    for index, layer in enumerate(layers):
        export = EARTH_ENGINE_TILE.fullmatch(layer.layer_name)
        bands = tuple(
            info._replace(has_zero_as_nodata=False, layer_name="") for info in layer.band_info
        )
        candidates = groups[bands, np.dtype(layer.dtype), export and export[1]]
        for group in candidates:
            grid = layers[next(iter(group))].grid
            if is_same_crs(grid.crs, layer.grid.crs) and (
                offset := find_cell_offset(grid, layer.grid)
            ):
                group[index] = Window(*offset, *layer.grid.window.shape)
                break
        else:
            candidates.append({index: layer.grid.window})
    return [group for candidates in groups.values() for group in candidates]


def _is_tiling(tiles: Sequence[Source], windows: Sequence[Window]) -> bool:
    """Return whether `tiles` are connected, and overlap only in margins of equal values."""
    pending = [0]
    unvisited = set(range(1, len(tiles)))
    while pending:
        first = pending.pop()
        for second, window in enumerate(windows):
            if second == first or not windows[first].expand_by(1).clip_to(window).cell_count:
                continue
            overlap = windows[first].clip_to(window)
            if 2 * overlap.cell_count >= min(windows[first].cell_count, window.cell_count):
                return False
            if overlap.cell_count and first < second:
                pair = [(tiles[index], windows[index]) for index in (first, second)]
                if not _has_equal_values(pair, overlap):
                    return False
            if second in unvisited:
                unvisited.remove(second)
                pending.append(second)
    return not unvisited


def _has_equal_values(pair: Sequence[tuple[Source, Window]], overlap: Window) -> bool:
    """Return whether two tiles, each with its window, are equal in the centre of `overlap`."""
    height, width = (min(length, MAX_COMPARED_SIDE) for length in overlap.shape)
    row = overlap.row + (overlap.height - height) // 2
    col = overlap.col + (overlap.width - width) // 2
    first, second = (
        tile.as_classes().read(Window(row - window.row, col - window.col, height, width))
        for tile, window in pair
    )
    return np.array_equal(first, second, equal_nan=True)


def _propagate_background(tiles: Sequence[Source]) -> list[Source]:
    """Apply the undeclared nodata value that was detected in one tile to the other tiles.

    Detection can fail in a tile that lies mostly in the image border.
    """
    files = list(map(get_file, tiles))
    masks = [mask for file in files if file for mask in file.backgrounds]
    results = list(tiles)
    for index, file in enumerate(files):
        if masks and file and not file.backgrounds:
            probe = file.select_bands(select_probe_bands(range(len(file.names))))
            mask = BackgroundMask([probe], masks[0].background)
            results[index] = replace_file(tiles[index], file.with_background(mask))
    return results


class TileMosaic(Source):
    """Adjacent tiles with the same bands, read as one raster."""

    def __init__(self, tiles: Sequence[Source], windows: Sequence[Window]) -> None:
        """`windows` are the tiles' extents on the grid of the first."""
        row = min(window.row for window in windows)
        col = min(window.col for window in windows)
        bottom = max(window.bottom for window in windows)
        right = max(window.right for window in windows)
        self.tiles = tiles
        self._original_windows = windows
        self.windows = [
            Window(window.row - row, window.col - col, *window.shape) for window in windows
        ]
        self.grid = tiles[0].grid.crop_to(Window(row, col, bottom - row, right - col))
        self.names = tiles[0].names
        self.label = f"the mosaic of {tiles[0].label}"
        export = EARTH_ENGINE_TILE.fullmatch(tiles[0].layer_name)
        self.layer_name = export[1] if export else tiles[0].layer_name
        self.dtype = np.result_type(*(tile.dtype for tile in tiles))
        self.scratch_bytes = max(tile.cell_bytes for tile in tiles)

    @property
    def parents(self) -> Sequence[Source]:
        """The input rasters from which this raster is computed."""
        return self.tiles

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return [
            infos[0]._replace(
                has_zero_as_nodata=any(info.has_zero_as_nodata for info in infos),
                layer_name=self.layer_name,
            )
            for infos in zip(*(tile.band_info for tile in self.tiles), strict=True)
        ]

    def select_bands(self, bands: Sequence[int]) -> Source:
        return TileMosaic([tile.select_bands(bands) for tile in self.tiles], self._original_windows)

    def as_classes(self) -> Source:
        """Return this view with its values read as class codes, even if they index a palette."""
        return TileMosaic([tile.as_classes() for tile in self.tiles], self._original_windows)

    def find_empty_bands(self) -> list[int]:
        return sorted(set.intersection(*(set(tile.find_empty_bands()) for tile in self.tiles)))

    def read_inside(self, window: Window) -> np.ndarray:
        """Return `window` as (band, row, column), merged from the tiles that overlap it."""
        cells = self.create_nodata_array(window)
        for tile, extent in zip(self.tiles, self.windows, strict=True):
            part = extent.clip_to(window)
            if part.cell_count:
                values = tile.read_inside(
                    Window(part.row - extent.row, part.col - extent.col, *part.shape)
                )
                np.copyto(cells[part.get_slices_in(window)], values, where=~np.isnan(values))
        return cells
