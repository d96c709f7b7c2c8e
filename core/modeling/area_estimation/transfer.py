"""Detect that a raster is of another date or scene than the model's training raster."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...raster.engine import Engine
from ...raster.resample import transform_pixel_coordinates
from ...raster.source import Source
from ...vector.features import find_containing_cells
from ...vector.locating import read_cells
from ..base.input_schema import ReferencePixels

EQUALITY_TOLERANCE = 0.02  # root mean square difference over the bands, in standard deviations


class Transfer(NamedTuple):
    """How the mapped raster differs from the training raster."""

    changed_fraction: float = 0.0  # the fraction of cells that differ
    removed_shift: np.ndarray | None = None  # (field,) mean before minus after normalization


def measure_changed_fraction(
    source: Source, reference: ReferencePixels | None, engine: Engine
) -> float:
    """Return the fraction of the saved training pixels `reference` whose values differ in `source`.

    It is 0 for the training raster itself, and 1 if no pixel can be compared.
    """
    if reference is None:
        return 1.0
    source = source.full_extent
    positions = np.column_stack(
        transform_pixel_coordinates(source.grid, reference.grid, *(reference.pixel_indices + 0.5).T)
    )
    cells, is_inside = find_containing_cells(np.nan_to_num(positions, nan=-1), source.grid)
    differences = read_cells(source, cells[is_inside], engine) - reference.cells[:, is_inside]
    deviations = np.ma.masked_invalid(reference.cells).std(axis=1).filled(0)
    scaled_differences = np.ma.masked_invalid(
        differences[deviations > 0] / deviations[deviations > 0, None]
    )
    distances = np.sqrt((scaled_differences**2).mean(axis=0).compressed())
    return float(np.mean(distances > EQUALITY_TOLERANCE)) if len(distances) else 1.0
