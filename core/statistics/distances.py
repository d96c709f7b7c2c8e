"""Kernels for Euclidean distances between cells and points, in standardized band space.

Cells are (band, cell), in their original units. They are standardized to float32 one block at a
time, in band-major order, so that every inner loop runs along the block and is vectorized.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..jit import compile_inline, compile_inline_fma, compile_kernel
from .standardization import Standardizer, scale_band

CELLS_PER_BLOCK = 192  # a multiple of the SIMD width that avoids cache set conflicts
UNROLL_FACTOR = 4  # bands and points are processed in groups of this size
INFINITE_DISTANCE = np.float32(np.inf)


class NearestPoints(NamedTuple):
    point_indices: np.ndarray  # the index of each cell's nearest point; -1 for a nodata cell
    squared_distances: np.ndarray  # the squared distance to that point; NaN for a nodata cell
    second_squared_distances: np.ndarray  # the squared distance to the second nearest point


def pad_points(points: np.ndarray) -> np.ndarray:
    """Return `points` (point, band) with both axes padded to multiples of `UNROLL_FACTOR`.

    Added bands are 0 and added points are infinite, so neither changes a nearest-point search.
    """
    count, band_count = points.shape
    padded = np.zeros(
        (count + -count % UNROLL_FACTOR, band_count + -band_count % UNROLL_FACTOR), np.float32
    )
    padded[:count, :band_count] = points
    padded[count:] = INFINITE_DISTANCE
    return padded


def find_nearest_points(
    cells: np.ndarray, standardizer: Standardizer, points: np.ndarray
) -> NearestPoints:
    """Find the nearest of `points` (n, band) to each cell. A tie goes to the lowest index."""
    count = cells.shape[1]
    padded_count = count + -count % CELLS_PER_BLOCK
    outputs = (
        np.empty(padded_count, np.int32),
        np.empty(padded_count, np.float32),
        np.empty(padded_count, np.float32),
    )
    _find_nearest_kernel(np.ascontiguousarray(cells), standardizer, pad_points(points), *outputs)
    return NearestPoints(*(values[:count] for values in outputs))


def compute_squared_distances(cells: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the squared distances from `points` (n, band) to standardized `cells`.

    The result is (point, cell), so this suits few points.
    """
    padded = pad_points(points)
    out = np.empty((len(padded), cells.shape[1]), np.float32)
    _compute_distances_kernel(
        np.ascontiguousarray(cells), Standardizer.create_identity(len(cells)), padded, out
    )
    return out[: len(points)]


@compile_kernel
def _find_nearest_kernel(
    cells: np.ndarray,
    standardizer: Standardizer,
    points: np.ndarray,
    labels: np.ndarray,
    nearest_distances: np.ndarray,
    second_distances: np.ndarray,
) -> None:
    """Write the index of each cell's nearest point to `labels`, in standardized band space.

    `cells` is (band, cell) and `points` is (point, band). `nearest_distances` and
    `second_distances` receive the squared distances to the two nearest points.
    """
    block = np.zeros(points.shape[1] * CELLS_PER_BLOCK, np.float32)
    squared = np.empty(UNROLL_FACTOR * CELLS_PER_BLOCK, np.float32)
    for start in range(0, cells.shape[1], CELLS_PER_BLOCK):
        load_block(cells, start, standardizer, block)
        rank_points(
            block,
            points,
            squared,
            labels[start:],
            nearest_distances[start:],
            second_distances[start:],
        )


@compile_inline
def load_block(
    cells: np.ndarray, start: int, standardizer: Standardizer, block: np.ndarray
) -> None:
    """Standardize `CELLS_PER_BLOCK` cells from `start` into `block`, a flat (band, cell) array."""
    for band in range(len(cells)):
        scale_band(
            cells[band, start : start + CELLS_PER_BLOCK],
            standardizer,
            band,
            block[band * CELLS_PER_BLOCK :],
        )


@compile_inline
def rank_points(
    block: np.ndarray,
    points: np.ndarray,
    squared: np.ndarray,
    labels: np.ndarray,
    nearest_distances: np.ndarray,
    second_distances: np.ndarray,
) -> None:
    """Find the two nearest `points` (point, band) to each cell of the flat (band, cell) `block`.

    `labels` receives the nearest point's index, or -1 for nodata. `nearest_distances` and
    `second_distances` receive the squared Euclidean distances. `squared` is scratch space.
    """
    for x in range(CELLS_PER_BLOCK):
        labels[x] = -1
        nearest_distances[x] = INFINITE_DISTANCE
        second_distances[x] = INFINITE_DISTANCE
    for group in range(0, len(points), UNROLL_FACTOR):
        compute_four_distances(block, points, group, squared)
        for x in range(CELLS_PER_BLOCK):
            nearest_index = labels[x]
            nearest = nearest_distances[x]
            second_nearest = second_distances[x]
            for offset in range(UNROLL_FACTOR):
                distance = squared[offset * CELLS_PER_BLOCK + x]
                is_nearer = distance < nearest
                farther = nearest if is_nearer else distance
                second_nearest = farther if farther < second_nearest else second_nearest
                nearest_index = np.int32(group + offset) if is_nearer else nearest_index
                nearest = distance if is_nearer else nearest
            labels[x] = nearest_index
            nearest_distances[x] = nearest
            second_distances[x] = second_nearest
    for x in range(CELLS_PER_BLOCK):
        nearest_distances[x] = nearest_distances[x] if labels[x] >= 0 else np.float32(np.nan)


@compile_inline_fma
def compute_four_distances(
    block: np.ndarray, points: np.ndarray, group: int, squared: np.ndarray
) -> None:
    """Write the squared distances from each cell to `points[group : group + 4]` into `squared`.

    `block` is a flat (band, cell) array of `CELLS_PER_BLOCK` cells, and `squared` a flat (4, cell).
    """
    squared[:] = 0
    for band in range(0, points.shape[1], UNROLL_FACTOR):
        point_a = _get_four_bands(points[group], band)
        point_b = _get_four_bands(points[group + 1], band)
        point_c = _get_four_bands(points[group + 2], band)
        point_d = _get_four_bands(points[group + 3], band)
        bands = block[band * CELLS_PER_BLOCK :]
        for x in range(CELLS_PER_BLOCK):
            cell = (
                bands[x],
                bands[CELLS_PER_BLOCK + x],
                bands[2 * CELLS_PER_BLOCK + x],
                bands[3 * CELLS_PER_BLOCK + x],
            )
            squared[x] = _add_squared_differences(squared[x], cell, point_a)
            squared[CELLS_PER_BLOCK + x] = _add_squared_differences(
                squared[CELLS_PER_BLOCK + x], cell, point_b
            )
            squared[2 * CELLS_PER_BLOCK + x] = _add_squared_differences(
                squared[2 * CELLS_PER_BLOCK + x], cell, point_c
            )
            squared[3 * CELLS_PER_BLOCK + x] = _add_squared_differences(
                squared[3 * CELLS_PER_BLOCK + x], cell, point_d
            )


@compile_inline
def _get_four_bands(point: np.ndarray, band: int) -> tuple:
    """The values of `point` in four consecutive bands, starting at `band`."""
    return point[band], point[band + 1], point[band + 2], point[band + 3]


@compile_inline_fma
def _add_squared_differences(total: float, cell: tuple, point: tuple) -> float:
    """Return `total` plus the squared Euclidean distance between two tuples of four bands."""
    a = cell[0] - point[0]
    b = cell[1] - point[1]
    c = cell[2] - point[2]
    d = cell[3] - point[3]
    return total + a * a + b * b + c * c + d * d


@compile_kernel
def _compute_distances_kernel(
    cells: np.ndarray, standardizer: Standardizer, points: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (point, cell) with the squared distances from `points` to standardized `cells`."""
    block = np.zeros(points.shape[1] * CELLS_PER_BLOCK, np.float32)
    squared = np.empty(UNROLL_FACTOR * CELLS_PER_BLOCK, np.float32)
    for start in range(0, cells.shape[1], CELLS_PER_BLOCK):
        load_block(cells, start, standardizer, block)
        for group in range(0, len(points), UNROLL_FACTOR):
            compute_four_distances(block, points, group, squared)
            _store_distances(squared, out[group : group + UNROLL_FACTOR], start)


@compile_inline
def _store_distances(squared: np.ndarray, out: np.ndarray, start: int) -> None:
    """Copy one block of squared distances into the columns of `out` from `start`."""
    for offset in range(UNROLL_FACTOR):
        out_row = out[offset, start : start + CELLS_PER_BLOCK]
        distances = squared[offset * CELLS_PER_BLOCK :]
        for x in range(out_row.size):
            out_row[x] = distances[x]
