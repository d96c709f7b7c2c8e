"""A bounded sample of a raster's stored values, and heuristics for what kind of data it holds."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator

import numpy as np

from .grid import Window

MAX_FULL_READ_VALUES = 1 << 21  # A raster with at most this many values is read completely.
# A cross section reads at most this many columns from the left or the right edge of the raster.
MAX_CROSS_SECTION_WIDTH = 8192
SUBSAMPLE_SIZE = 20_000  # approximate number of values or pairs that a heuristic examines


class LatticeSample:
    """Patches on a fixed lattice, joined into a small raster that includes all four corners.

    `read` returns the (band, row, column) values of a window. `block_bytes` is the decoded size of
    one block of the file: with large blocks, fewer patches are read.
    """

    def __init__(
        self,
        read: Callable[[Window], np.ndarray],
        full_window: Window,
        band_count: int,
        block_bytes: int,
    ) -> None:
        self._read = read
        self._full_window = full_window
        self.is_complete = full_window.cell_count * band_count <= MAX_FULL_READ_VALUES
        if self.is_complete:
            self._row_spans = [(0, full_window.height)]
            col_spans = [(0, full_window.width)]
        else:
            patch_side = 64 if band_count <= 32 else 16
            patch_count = 5 if block_bytes <= 1 << 18 else 3
            self._row_spans = _compute_patch_spans(full_window.height, patch_side, patch_count)
            col_spans = _compute_patch_spans(full_window.width, patch_side, patch_count)
        patches = [
            [read(Window(row, col, height, width)) for col, width in col_spans]
            for row, height in self._row_spans
        ]
        self.cells = np.block(patches)

    def select_bands(
        self, band_indices: list[int], read: Callable[[Window], np.ndarray]
    ) -> LatticeSample:
        """Return the sample of some bands. `read` must return exactly those bands."""
        selected = copy.copy(self)
        selected.cells = self.cells[band_indices]
        selected._read = read
        return selected

    def read_cross_sections(self) -> Iterator[np.ndarray]:
        """Yield contiguous (band, row, column) strips whose column 0 is the left or right edge."""
        if self.is_complete:
            yield self.cells
            yield self.cells[..., ::-1]
            return
        full_width = self._full_window.width
        width = min(full_width, MAX_CROSS_SECTION_WIDTH)
        for row, height in self._row_spans:
            cells = self._read(Window(row, 0, height, width))
            yield cells
            if width < full_width:
                cells = self._read(Window(row, full_width - width, height, width))
            yield cells[..., ::-1]


def _compute_patch_spans(length: int, patch_side: int, patch_count: int) -> list[tuple[int, int]]:
    """Return the (start, length) of evenly spaced patches along one axis, including both ends."""
    if length <= patch_side * patch_count:
        return [(0, length)]
    starts = [
        length * index // (patch_count - 1) // patch_side * patch_side
        for index in range(patch_count - 1)
    ]
    starts.append(length - patch_side)
    return [(start, patch_side) for start in starts]


def _sample_adjacent_pairs(band: np.ndarray) -> np.ndarray:
    """Return the (2, n) values of a subsample of horizontally adjacent valid cells."""
    rows = band[:: max(band.size // SUBSAMPLE_SIZE, 1)]
    pairs = np.array([rows[:, 1:].ravel(), rows[:, :-1].ravel()])
    return pairs[:, ~np.isnan(pairs).any(axis=0)]


def _compute_roughness(first: np.ndarray, second: np.ndarray) -> float:
    """Return the absolute difference of (n, value) pairs, relative to that of shuffled pairs.

    The result is near 0 for smooth data, and near 1 if the pairs are unrelated.
    """
    shuffled = second[np.random.default_rng(0).permutation(len(second))]
    return float(abs(first - second).sum() / (abs(first - shuffled).sum() or 1))


def is_continuous(band: np.ndarray) -> bool:
    """Return whether a (row, column) band holds measurements, not classes, flags or a mask."""
    values = band[~np.isnan(band)]
    levels = np.unique(values[:: max(values.size // SUBSAMPLE_SIZE, 1)])
    if len(levels) < 8:
        return False
    if len(levels) > 64 or (levels % 1).any():
        return True
    # A few integer levels are measurements if they are consecutive, and if adjacent cells either
    # mostly differ or differ by small steps. A class map has uniform patches and arbitrary steps.
    pairs = _sample_adjacent_pairs(band)
    unequal_pairs = pairs[:, pairs[0] != pairs[1], None]
    is_noisy = len(levels) >= 16 and 2 * unequal_pairs.shape[1] > pairs.shape[1]
    has_consecutive_levels = np.median(np.diff(levels)) == 1
    return has_consecutive_levels and (is_noisy or _compute_roughness(*unequal_pairs) < 0.7)


def is_palette_image(band: np.ndarray, palette: np.ndarray) -> bool:
    """Return whether a band is an image whose values are only indices into an (entry, RGB) palette.

    Adjacent cells of such an image have similar colours but dissimilar indices. In a class map
    both are dissimilar, and for measurements with a colour ramp both are similar.
    """
    pairs = _sample_adjacent_pairs(band).clip(0, len(palette) - 1).astype(np.int64)
    unequal_pairs = pairs[:, pairs[0] != pairs[1]]
    used_colours = palette[np.unique(unequal_pairs)]
    if len(used_colours) < 16:
        return False
    is_colour_ramp = _compute_roughness(used_colours[1:], used_colours[:-1]) < 0.15
    if is_colour_ramp:
        return False
    is_greyscale = not np.ptp(used_colours, axis=1).any()
    if is_greyscale and len(used_colours) > 64:
        return True
    colour_roughness = _compute_roughness(*palette[unequal_pairs])
    index_roughness = _compute_roughness(*unequal_pairs[..., None])
    return colour_roughness < 0.75 * min(index_roughness, 1)


def is_opacity(band: np.ndarray) -> bool:
    """Return whether at least half of the nonzero cells have the maximum value (fully opaque).

    This is true of a real alpha band, and false of a near-infrared band that is tagged as alpha.
    """
    return bool(2 * np.count_nonzero(band == band.max()) >= np.count_nonzero(band))
