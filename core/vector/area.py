"""Rasterize areas as a mask, and clip a raster to a study area."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import require
from ..feedback import raise_if_cancelled
from ..raster.grid import Grid, Window
from ..raster.resample import find_overlap_window
from ..raster.source import Source, ValuePreservingView
from ..raster.stack import resample_to_grid
from .features import Area, Features, enclose_windows

BLOCK_SIDE = (
    1024  # in cells; masks are rasterized and cached in blocks that are aligned to the grid
)
MAX_CACHED_BLOCKS = 512


def check_area(area: Features) -> None:
    """Raise `InputError` if the parameter AREA is empty or holds points."""
    require(area.ids, f"AREA ({area.label}) has no features. Draw or select a polygon.")
    require(
        not any(getattr(shape, "point", None) for shape in area.shapes),
        f"AREA ({area.label}) holds points. Give polygons.",
    )


class AreaMaskSource(Source):
    """A one-band raster that is 1 in the cells of any of `areas`, and 0 elsewhere."""

    names = ("covered",)

    def __init__(self, areas: Sequence[Area], grid: Grid) -> None:
        self.grid = grid
        windows = [(area, area.find_window(grid)) for area in areas]
        # The areas that overlap the grid, each with its bounding window.
        self.areas = [(area, bounds) for area, bounds in windows if bounds.cell_count]
        self._packed_masks: dict[Window, np.ndarray] = {}

    @classmethod
    def from_area(cls, area: Features, grid: Grid, grid_label: str) -> AreaMaskSource:
        """Return the mask of the parameter AREA. Raises `InputError` if it is outside `grid`."""
        check_area(area)
        mask = cls([shape for shape in area.shapes if shape], grid)
        require(
            mask.areas, f"AREA ({area.label}) lies off {grid_label}. Check their CRSs and extents."
        )
        return mask

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_packed_masks": {}}

    @property
    def bounds(self) -> Window:
        """The smallest window of the grid that contains all the areas."""
        return enclose_windows(bounds for _, bounds in self.areas)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return a (1, row, column) array of `window` that is 1 in the areas and 0 elsewhere."""
        cells = np.empty((1, *window.shape), np.float32)
        for block in self.grid.window.find_overlapping_blocks(window, BLOCK_SIDE):
            overlap = block.clip_to(window)
            _, rows, cols = overlap.get_slices_in(block)
            row_masks = np.unpackbits(self._get_packed_mask(block)[rows], axis=1)
            cells[overlap.get_slices_in(window)] = row_masks[:, cols]
        return cells

    def _get_packed_mask(self, block: Window) -> np.ndarray:
        """Return the mask of `block`, with 8 columns per byte.

        It is cached, because a polygon with many vertices is slow to rasterize, and every pass
        over the raster and every plot reads the mask again.
        """
        packed_mask = self._packed_masks.get(block)
        if packed_mask is None:
            mask = np.zeros(block.shape, bool)
            for area, bounds in self.areas:
                overlap = bounds.clip_to(block)
                if overlap.cell_count:
                    raise_if_cancelled()
                    mask[overlap.get_slices_in(block)[1:]] |= area.rasterize_mask(
                        self.grid, overlap
                    )
            if len(self._packed_masks) >= MAX_CACHED_BLOCKS:
                self._packed_masks.clear()
            packed_mask = np.packbits(mask, axis=1)
            self._packed_masks[block] = packed_mask
        return packed_mask


class StudyAreaView(ValuePreservingView):
    """`source` cropped to the `bounds` of a study area, with nodata where `area_mask` is not 1."""

    def __init__(self, source: Source, area_mask: Source, bounds: Window) -> None:
        super().__init__(source)
        self.area_mask = area_mask
        self.bounds = bounds
        self.grid = source.grid.crop_to(bounds)
        self.scratch_bytes = source.scratch_bytes

    @classmethod
    def from_area(cls, source: Source, area: Features) -> StudyAreaView:
        """Crop `source` to the bounds of `area`, with nodata outside its polygons."""
        area_mask = AreaMaskSource.from_area(area, source.grid, source.label)
        return cls(source, area_mask, area_mask.bounds)

    def derive_from_full_extent(self, derive: Callable[[Source], Source]) -> Source:
        """Apply `derive` to the unclipped source, and clip its result to the study area."""
        derived = derive(self.source)
        if derived.grid == self.source.grid:
            return StudyAreaView(derived, self.area_mask, self.bounds)
        bounds = find_overlap_window(self.grid, derived.grid)
        require(bounds.cell_count, "AREA is smaller than a cell of the map. Draw a larger one.")
        return StudyAreaView(derived, resample_to_grid(self.area_mask, derived.grid), bounds)

    def _to_source_window(self, window: Window) -> Window:
        """Convert a window of this view to a window of the uncropped source."""
        return Window(window.row + self.bounds.row, window.col + self.bounds.col, *window.shape)

    def contains_cells(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return whether each of the (n, 2) `pixel_indices` of this view lies in the area."""
        return self.area_mask.read_scattered_cells(pixel_indices + self.bounds[:2])[0] == 1

    def read_inside(self, window: Window) -> np.ndarray:
        """Return `window` as (band, row, column), with NaN outside the study area."""
        is_outside = self.area_mask.read_inside(self._to_source_window(window))[0] != 1
        if is_outside.all():
            return self.create_nodata_array(window)
        cells = self.source.read_inside(self._to_source_window(window))
        if is_outside.any():
            np.copyto(cells, np.nan, where=is_outside)
        return cells

    def read_scattered_cells(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the (band, n) values at (n, 2) `pixel_indices`; NaN outside the study area."""
        cells = self.source.read_scattered_cells(pixel_indices + self.bounds[:2])
        cells[:, ~self.contains_cells(pixel_indices)] = np.nan
        return cells

    def select_bands(self, bands: Sequence[int]) -> Source:
        return self.derive_from_full_extent(lambda source: source.select_bands(bands))

    def as_classes(self) -> Source:
        """Return this view with its values read as class codes, even if they index a palette."""
        return self.derive_from_full_extent(lambda source: source.as_classes())

    @property
    def original_bands(self) -> Source:
        """This clipped raster without any derived variables that were appended to its bands."""
        return self.derive_from_full_extent(lambda source: source.original_bands)

    @property
    def full_extent(self) -> Source:
        """The raster before it was clipped to the study area."""
        return self.source

    @property
    def band_numbers(self) -> Sequence[int]:
        """The 1-based number by which parameters refer to each band."""
        return self.source.band_numbers

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        return self.source.band_metadata


def clip_to_area(source: Source, area: Features | None) -> Source:
    return source if area is None else StudyAreaView.from_area(source, area)
