"""Initial weights of clear observations, which are lower near masked clouds.

Undetected haze and shadow tend to surround masked clouds. The weight is c^32 + 0.01, where c is
the clear fraction of the neighbourhood. It is computed on a coarse lattice, and interpolated.
"""

from __future__ import annotations

import numpy as np

from ...jit import compile_kernel
from ...raster.grid import Window

LATTICE_SPACING = 8  # cloud cover is sampled at this interval of rows and columns
RADIUS = 4  # the radius within which cloud cover is averaged, in multiples of LATTICE_SPACING
WEIGHT_HALO = LATTICE_SPACING * (RADIUS + 1)
CLEAR_FRACTION_EXPONENT = 32
MIN_WEIGHT = 0.01


def get_weight_window(window: Window) -> Window:
    """Return `window` plus the margin needed to weight its cells by their nearness to clouds.

    The bounds are multiples of LATTICE_SPACING cells, so that weights do not depend on the tiling.
    """
    top = (window.row // LATTICE_SPACING - RADIUS) * LATTICE_SPACING
    left = (window.col // LATTICE_SPACING - RADIUS) * LATTICE_SPACING
    bottom = ((window.bottom - 1) // LATTICE_SPACING + RADIUS + 1) * LATTICE_SPACING + 1
    right = ((window.right - 1) // LATTICE_SPACING + RADIUS + 1) * LATTICE_SPACING + 1
    return Window(top, left, bottom - top, right - left)


def compute_observation_weights(window: Window, cells: np.ndarray) -> np.ndarray:
    """Return smoothing weights (date, row, column) for `window`, which are lower near clouds.

    `cells` covers `window` plus the margin of `get_weight_window`, and is NaN under cloud.
    """
    is_nodata = np.isnan(cells[:, ::LATTICE_SPACING, ::LATTICE_SPACING])
    is_ever_valid = ~is_nodata.all(axis=0, keepdims=True)
    cloud_fractions = _count_in_neighbourhoods(is_nodata & is_ever_valid) / np.maximum(
        _count_in_neighbourhoods(is_ever_valid), 1
    )
    out = np.empty((len(cells), *window.shape), np.float32)
    points = ((1 - cloud_fractions) ** CLEAR_FRACTION_EXPONENT + MIN_WEIGHT).astype(np.float32)
    _interpolate_bilinear(points, window.row % LATTICE_SPACING, window.col % LATTICE_SPACING, out)
    return out


def _count_in_neighbourhoods(flags: np.ndarray) -> np.ndarray:
    """Count the true `flags` (date, row, column) in a moving square window of radius RADIUS.

    The result is smaller by RADIUS on each side.
    """
    side = 2 * RADIUS + 1
    sums = np.pad(flags, [(0, 0), (1, 0), (1, 0)]).cumsum(1, np.int32).cumsum(2, np.int32)
    row_sums = sums[:, side:] - sums[:, :-side]
    return row_sums[..., side:] - row_sums[..., :-side]


@compile_kernel
def _interpolate_bilinear(points: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
    """Upsample `points` (date, row, column) bilinearly by LATTICE_SPACING, into `out`.

    (`top`, `left`) is the offset of `out` from the first point, in output cells.
    """
    lattice_rows, inverse_spacing = (
        np.empty((points.shape[1], out.shape[2]), np.float32),
        np.float32(1 / LATTICE_SPACING),
    )
    for date in range(len(out)):
        for i in range(len(lattice_rows)):
            for x in range(out.shape[2]):
                j, fraction = (
                    (left + x) // LATTICE_SPACING,
                    np.float32((left + x) % LATTICE_SPACING) * inverse_spacing,
                )
                lattice_rows[i, x] = (
                    points[date, i, j] + (points[date, i, j + 1] - points[date, i, j]) * fraction
                )
        for y in range(out.shape[1]):
            i, fraction = (
                (top + y) // LATTICE_SPACING,
                np.float32((top + y) % LATTICE_SPACING) * inverse_spacing,
            )
            upper, lower, out_row = lattice_rows[i], lattice_rows[i + 1], out[date, y]
            for x in range(out_row.size):
                out_row[x] = upper[x] + (lower[x] - upper[x]) * fraction
