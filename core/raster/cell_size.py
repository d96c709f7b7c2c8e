"""Resample layers to CELL_SIZE, by area-weighted mean, majority or bilinear interpolation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from ..errors import require
from ..feedback import Feedback, raise_if_cancelled
from ..jit import compile_kernel
from .area_mean import AreaMean
from .geodesy import CellMetrics
from .grid import Grid, Window
from .masks import apply_user_mask
from .resample import BilinearView, compute_relative_cell_area, find_overlap_window
from .source import Source, ValuePreservingView
from .stack import Stack, align_layers, resample_to_grid
from .views import CroppedView

SIZE_TOLERANCE = 0.01  # relative difference below which two cell sizes count as equal
# Limits the samples along each side of a coarse cell from which its majority class is found.
MAX_SAMPLES_PER_SIDE = 64


def choose_grid_for_cell_size(grids: Sequence[Grid], metres: float) -> Grid:
    """Return a grid with cells of `metres`, anchored at the grid of the closest cell size.

    That grid itself is returned if its cell size is within `SIZE_TOLERANCE`.
    """

    def compute_scale_factors(grid: Grid) -> np.ndarray:
        """Return the ratio of `metres` to the cell height and to the cell width of `grid`."""
        metrics = CellMetrics(grid)
        return metres / np.array([metrics.height, metrics.width])

    def compute_size_mismatch(grid: Grid) -> float:
        """Return the largest absolute log ratio of `metres` to a cell side of `grid`."""
        return float(abs(np.log(compute_scale_factors(grid))).max())

    nearest = min(
        grids,
        key=lambda grid: (not grid.crs, round(compute_size_mismatch(grid) / SIZE_TOLERANCE / 2)),
    )
    grid = (
        nearest
        if compute_size_mismatch(nearest) < SIZE_TOLERANCE
        else nearest.scale_cells(*compute_scale_factors(nearest))
    )
    require(
        grid.window.cell_count, f"CELL_SIZE is {metres:g} m, more than the whole raster. Lower it."
    )
    require(
        max(grid.window.shape) < 2**31, f"CELL_SIZE is {metres:g} m, which is too small. Raise it."
    )
    return grid


def resample_to_cell_size(
    layers: Sequence[Source], feedback: Feedback, metres: float, mask: Source | None
) -> list[Source]:
    """Resample each layer, over its own extent, to a common grid with cells of `metres`.

    Nodata cells and cells that `mask` excludes do not contribute to any mean.
    """
    grid = choose_grid_for_cell_size([layer.grid for layer in layers], metres)
    resampled_layers = []
    for _, group in groupby(layers, lambda layer: layer.grid):
        image = align_layers(list(group), feedback)
        overlap = find_overlap_window(image.grid, grid)
        if overlap.cell_count:
            target_grid = replace(grid.crop_to(overlap), crs=grid.crs if image.grid.crs else "")
            is_averaged = compute_relative_cell_area(image.grid, grid) < 1 - SIZE_TOLERANCE
            if mask and is_averaged:
                image = apply_user_mask(image, mask)
            image = resize_cells(image, target_grid)
        resampled_layers.append(image)
    return resampled_layers


def resize_cells(source: Source, grid: Grid) -> Source:
    """Resample `source` to `grid`, with a method that suits each band and the cell sizes."""
    band_info = source.band_info
    parts = []
    for is_categorical, group in groupby(
        range(len(band_info)), lambda band: band_info[band].holds_classes
    ):
        bands = list(group)
        subset = source.select_bands(bands) if len(bands) < len(band_info) else source
        parts.append(_resample_bands(subset, grid, is_categorical))
    stack = Stack(parts, grid)
    stack.layer_name = source.layer_name
    return stack


def _resample_bands(source: Source, grid: Grid, is_categorical: bool) -> Source:
    """Resample to `grid`: by majority or mean if it is coarser, else by nearest or bilinear."""
    relative_cell_size = math.sqrt(compute_relative_cell_area(source.grid, grid))
    nearest_neighbour = resample_to_grid(source, grid)
    if isinstance(nearest_neighbour, CroppedView):
        return nearest_neighbour
    if relative_cell_size < 1 - SIZE_TOLERANCE:
        return MajorityView(source, grid) if is_categorical else AreaMean(source, grid)
    return nearest_neighbour if is_categorical else BilinearView(source, grid)


class MajorityView(ValuePreservingView):
    """The most frequent class in each coarse cell.

    Ties are broken by position and not by code, because class codes have no order.
    """

    def __init__(self, fine: Source, grid: Grid) -> None:
        self.samples_per_side = min(
            math.ceil(compute_relative_cell_area(fine.grid, grid) ** -0.5 - SIZE_TOLERANCE),
            MAX_SAMPLES_PER_SIDE,
        )
        super().__init__(
            resample_to_grid(
                fine,
                grid.with_shape(*(self.samples_per_side * length for length in grid.window.shape)),
            )
        )
        self.grid = grid
        self.max_tile_side = 4096 // self.samples_per_side

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the most frequent input class in each output cell, as (band, row, column)."""
        modes = self.create_nodata_array(window)
        for subtile in window.split(512 // self.samples_per_side):
            raise_if_cancelled()
            fine = self.source.read_inside(
                Window(*(side * self.samples_per_side for side in subtile))
            )
            modes[subtile.get_slices_in(window)] = _compute_block_modes(
                np.ascontiguousarray(fine), self.samples_per_side
            )
        return modes


@compile_kernel
def _compute_block_modes(fine: np.ndarray, side: int) -> np.ndarray:
    """Return the most frequent value in each `side` x `side` block of (band, row, column)."""
    modes = np.empty((len(fine), fine.shape[1] // side, fine.shape[2] // side), fine.dtype)
    codes = np.empty(side * side, fine.dtype)
    counts = np.empty(side * side, np.int64)
    for band, row, col in np.ndindex(modes.shape):
        code_count = 0
        mode_index = 0
        for y in range(row * side, (row + 1) * side):
            for x in range(col * side, (col + 1) * side):
                code = fine[band, y, x]
                index = 0
                code = np.inf if np.isnan(code) else code  # so that nodata counts as one class
                while index < code_count and codes[index] != code:
                    index += 1
                if index == code_count:
                    codes[index] = code
                    counts[index] = 0
                    code_count = code_count + 1
                counts[index] += 1
                mode_index = index if counts[index] > counts[mode_index] else mode_index
        modes[band, row, col] = np.nan if np.isinf(codes[mode_index]) else codes[mode_index]
    return modes
