"""Locate features on a raster, read the values of their cells, and report excluded features."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..errors import require
from ..feedback import raise_if_cancelled
from ..io.crs import reproject_points
from ..raster.engine import Engine
from ..raster.grid import Grid, Window
from ..raster.source import Source
from ..raster.tiling import choose_tile_side
from ..text_format import format_list
from .features import Features, find_containing_cells

# The reasons for excluding a feature, as logs and reports word them.
NO_GEOMETRY = "no geometry"
OUTSIDE = "outside the raster"
ON_NODATA = "on nodata cells"
OUTSIDE_AREA = "outside AREA"

MAX_BLOCK_SIDE = 256
MIN_CELLS_PER_SPARSE_POINT = 2000
# Limits on one task that reads sparse points: the total cell count of the windows around the
# points, and the point count.
MAX_CELLS_PER_TASK = 20_000
MAX_POINTS_PER_TASK = 50

Exclusion = tuple[int, str]  # a feature's id, and the reason for excluding it


def read_cells(
    source: Source, pixel_indices: np.ndarray, engine: Engine, progress_fraction: float = 0.0
) -> np.ndarray:
    """Return the values at (n, 2) `pixel_indices` as (band, n), reading only nearby cells."""
    pixel_indices = pixel_indices.astype(np.int64, copy=False)
    point_count = len(pixel_indices)
    block_side = min(choose_tile_side([source]), MAX_BLOCK_SIDE)
    block_rows, block_cols = (pixel_indices // block_side).T
    block_keys = block_rows * source.grid.width + block_cols
    order = np.argsort(block_keys, kind="stable")
    # A source with a halo computes each cell from a moving window. For sparse points, one small
    # read per point then costs less than computing all the cells between the points of a block.
    is_sparse = point_count < source.grid.window.cell_count / MIN_CELLS_PER_SPARSE_POINT
    if source.halo and is_sparse:
        cells_per_point = (2 * source.halo + 1) ** 2
        group_size = min(max(MAX_CELLS_PER_TASK // cells_per_point, 1), MAX_POINTS_PER_TASK)
        task = source.read_scattered_cells
        group_starts = np.arange(group_size, point_count, group_size, dtype=np.int64)
    else:
        task = partial(_read_from_bounding_window, source)
        group_starts = np.flatnonzero(np.diff(block_keys[order])) + 1
    groups = np.split(order, group_starts) if point_count else []
    cells = np.empty((len(source.names), point_count), source.dtype)
    task_arguments = [pixel_indices[group] for group in groups]
    results = engine.map_tasks(task, task_arguments, progress_fraction, [source])
    for values, group in zip(results, groups, strict=True):
        cells[:, group] = values
    return cells


def _read_from_bounding_window(source: Source, pixel_indices: np.ndarray) -> np.ndarray:
    """Read the (n, 2) cells as (band, n), with one read of their bounding window."""
    corner = pixel_indices.min(axis=0)
    window = Window(*corner.tolist(), *(np.ptp(pixel_indices, axis=0) + 1).tolist())
    rows, cols = (pixel_indices - corner).T
    return source.read(window)[:, rows, cols]


def locate_features(
    features: Features, grid: Grid, max_cell_count: int
) -> tuple[np.ndarray, list[np.ndarray], list[str]]:
    """Return the centre, the cells and the exclusion reason of each feature.

    The centres are (feature, 2) fractional rows and columns. A feature's cells are (n, 2), at most
    `max_cell_count`; if that is 1, its cell is the one at its centre. The reason is empty for a
    feature that has cells.
    """
    centres = np.full((len(features.ids), 2), np.nan)
    points_by_crs: dict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    shape_cells = {}
    for index, shape in enumerate(features.shapes):
        raise_if_cancelled()
        if point := getattr(shape, "point", None):
            points_by_crs[shape.crs][index] = point
        elif shape is not None:
            centres[index] = shape.locate_centre(grid)
            if max_cell_count > 1:
                shape_cells[index] = shape.select_cells(grid, max_cell_count)
    for crs, points in points_by_crs.items():
        x, y = np.transpose(list(points.values()))
        x, y = reproject_points(x, y, crs, grid.crs)
        centres[list(points)] = np.column_stack(grid.to_cells(x, y))

    centre_cells, inside_mask = find_containing_cells(centres, grid)
    cells, reasons = [], []
    for index, is_inside in enumerate(inside_mask.tolist()):
        centre_cell = centre_cells[index : index + 1] if is_inside else centre_cells[:0]
        cells.append(shape_cells.get(index, centre_cell))
        if len(cells[-1]):
            reasons.append("")
        else:
            reasons.append(NO_GEOMETRY if features.shapes[index] is None else OUTSIDE)
    return centres, cells, reasons


def report_excluded(
    features: Features, exclusions: Sequence[Exclusion], min_count: int, engine: Engine
) -> None:
    """Log the `exclusions` by reason. Raise `InputError` if under `min_count` features remain."""
    reason_counts = Counter(reason for _, reason in exclusions)
    usable_count = len(features.ids) - len(exclusions)
    summary = ", ".join(f"{count} {reason}" for reason, count in reason_counts.items())
    details = f" ({summary})" if summary else ""
    hint = "Check the layer's CRS and coordinates, or add more." if exclusions else "Add more."
    require(
        usable_count >= min_count,
        f"{usable_count} of the {len(features.ids)} features of {features.label} can be used"
        f"{details}, and at least {min_count} must be. {hint}",
    )
    for reason, count in reason_counts.items():
        id_list = format_list(feature_id for feature_id, cause in exclusions if cause == reason)
        engine.feedback.warn(f"Left out {count} in {features.label}, {reason}: feature {id_list}.")
