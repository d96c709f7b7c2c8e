"""The geometry of a moving window: its mask, its boxes, and the cells at which pairs start."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ..errors import require
from ..feedback import Feedback
from ..raster.source import Source

Offset = tuple[int, int]  # (rows, columns), with rows counted downwards


def build_window_mask(window_size: int, shape: str, halo: int) -> np.ndarray:
    """Return the mask of a square or disc window, centred in a square of side 2 * `halo` + 1."""
    rows, cols = np.abs(np.mgrid[-halo : halo + 1, -halo : halo + 1])
    radius = window_size // 2
    if shape == "disc":
        return rows**2 + cols**2 <= radius**2
    return np.maximum(rows, cols) <= radius


def shift_array(cells: np.ndarray, offset: Offset, fill_value: int) -> np.ndarray:
    """Return each cell's neighbour at `offset`, or `fill_value` if that is outside the array."""
    padding = max(map(abs, offset))
    row, col = padding + offset[0], padding + offset[1]
    padded = np.pad(cells, padding, constant_values=fill_value)
    return padded[row : row + cells.shape[0], col : col + cells.shape[1]]


def find_pair_starts(mask: np.ndarray, offset: Offset) -> np.ndarray:
    """Return the cells of `mask` whose neighbour at `offset` is also in `mask`."""
    return mask & shift_array(mask, offset, False)


def require_pairs(starts: np.ndarray, distance: int) -> None:
    """Raise `InputError` if `starts`, the mask of window cells with a neighbour, is empty."""
    require(
        starts.any(),
        f"No two cells of this window lie DISTANCE={distance} apart in the chosen directions. "
        "Lower DISTANCE, or raise WINDOW.",
    )


def split_into_boxes(masks: np.ndarray) -> np.ndarray:
    """Decompose convex boolean `masks` (plane, row, column) into disjoint rectangles.

    Returns rows (plane, top, bottom, left, right), with exclusive ends.
    """
    boxes = []
    for plane, mask in enumerate(masks):
        spans = zip(mask.argmax(axis=1).tolist(), mask.sum(axis=1).tolist(), strict=True)
        top = 0
        for (left, width), rows in itertools.groupby(spans):
            bottom = top + len(list(rows))
            if width:
                boxes.append((plane, top, bottom, left, left + width))
            top = bottom
    return np.array(boxes, np.int64).reshape(-1, 5)


def build_pair_boxes(boxes: np.ndarray, offsets: Sequence[Offset]) -> np.ndarray:
    """Shrink rectangles to the cells whose neighbour at each of `offsets` is also inside.

    `boxes` (..., 4) holds (top, bottom, left, right). Returns (..., offset, 5), with the offset's
    index before those four bounds.
    """
    adjustments = [
        (plane, 0, -row_offset, max(-col_offset, 0), -max(col_offset, 0))
        for plane, (row_offset, col_offset) in enumerate(offsets)
    ]
    return np.maximum(np.insert(boxes, 0, 0, axis=-1)[..., None, :] + adjustments, 0)


def count_box_cells(boxes: np.ndarray) -> int:
    """Return the total cell count of the rectangles `boxes` (plane, top, bottom, left, right)."""
    return int(((boxes[:, 2] - boxes[:, 1]) * (boxes[:, 4] - boxes[:, 3])).sum())


def compute_min_valid_count(mask: np.ndarray, min_valid: float) -> int:
    """Return the number of cells that make up `min_valid` percent of `mask`, rounded up."""
    return math.ceil(Fraction(str(min_valid)) * int(mask.sum()) / 100)


def warn_if_raster_too_small(
    source: Source, mask: np.ndarray, min_valid: float, feedback: Feedback
) -> None:
    """Warn if `source` is so small that no window can reach `min_valid` percent valid cells."""
    height, width = source.grid.window.shape
    top, left = (max((len(mask) - side) // 2, 0) for side in (height, width))
    if mask[top : top + height, left : left + width].sum() < compute_min_valid_count(
        mask, min_valid
    ):
        feedback.warn(
            f"No window on {source.label} ({width} x {height} cells) is {min_valid:g} percent "
            "valid, so the map is empty. Lower WINDOW or MIN_VALID."
        )
