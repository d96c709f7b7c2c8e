"""Reject a raster value that may be undeclared nodata, unless the inputs show what it is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..raster.background_mask import BackgroundMask
from ..raster.grid import Window
from ..raster.resample import transform_pixel_coordinates
from ..raster.sample import MAX_FULL_READ_VALUES
from ..raster.source import Source
from .features import Features, find_containing_cells

MAX_CHECKED_PLOTS = 500


def check_ambiguous_fill(
    source: Source,
    nodata: Sequence[float],
    plots: Features | None,
    fields: Sequence[str],
    is_restricted: bool,
) -> None:
    """Raise `InputError` if `source` has a background value that may be nodata or a measurement.

    Values in `nodata` are declared, so they pass. The `fields` of `plots` are evidence that a value
    is a measurement. `is_restricted` says that MASK or AREA is set, and may exclude its cells.
    """
    labels = {
        mask: leaf.label
        for leaf in source.get_leaf_sources()
        for mask in (*leaf.ambiguous_fill, *leaf.backgrounds)
        if mask.background.is_ambiguous or mask.background.is_refutable
    }
    for mask, label in labels.items():
        value = mask.background.value
        if value in nodata:
            continue
        if mask.background.is_refutable:
            # A refutable `value` is read as nodata. Raise an error only if plots show it to be
            # data.
            if not (plots and _has_atypical_plots(mask, source, plots, fields, min_count=3)):
                continue
        elif (is_restricted and _is_fully_excluded(mask, source)) or (
            plots and _has_atypical_plots(mask, source, plots, fields, min_count=1)
        ):
            continue
        raise InputError(
            f"{label[:200]} has cells of {value:.9g} that can be either undeclared nodata (a "
            "collar, masked cloud or a flag) or measurements (open ground, a plateau). If they "
            f"are nodata, set NODATA={value:.9g} or declare it in that file. If they are "
            "measurements, set DETECT_FILL=false."
        )


def _is_fully_excluded(mask: BackgroundMask, source: Source) -> bool:
    """Whether `source` is nodata in every cell of `mask`. False if it is too large to check."""
    window = source.grid.window
    value_count = max(window.cell_count * len(source.names), mask.grid.window.cell_count)
    if value_count > MAX_FULL_READ_VALUES:
        return False
    rows, cols = np.nonzero(~np.isnan(source.read(window)).all(axis=0))
    cells, is_inside = _locate_cells(mask, source, rows + 0.5, cols + 0.5)
    return not mask.read(mask.grid.window)[tuple(cells[is_inside].T)].any()


def _has_atypical_plots(
    mask: BackgroundMask, source: Source, plots: Features, fields: Sequence[str], min_count: int
) -> bool:
    """Whether at least `min_count` plots lie on `mask`, and their median in a field is atypical.

    Atypical is outside the 2nd to 98th percentile of the other plots. That is expected of plots on
    open ground, but not of plots under a masked cloud or in the nodata collar of a scene.
    """
    plot_stride = len(plots.ids) // MAX_CHECKED_PLOTS + 1
    centres = [
        shape.locate_centre(source.grid) if shape else (np.nan, np.nan)
        for shape in plots.shapes[::plot_stride]
    ]
    cells, is_inside = _locate_cells(mask, source, *np.reshape(centres, (-1, 2)).T)
    is_masked = np.array([mask.read(Window(row, col, 1, 1)).item() for row, col in cells.tolist()])
    for field in fields:
        values = plots.read_numbers(field)[::plot_stride]
        is_valid = is_inside & ~np.isnan(values)
        masked_values = values[is_valid & is_masked]
        other_values = values[is_valid & ~is_masked]
        if masked_values.size >= min_count and other_values.size:
            low, high = np.quantile(other_values, [0.02, 0.98])
            if not low <= np.median(masked_values) <= high:
                return True
    return False


def _locate_cells(
    mask: BackgroundMask, source: Source, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of `mask` at positions on the grid of `source`, and which are inside it."""
    positions = np.column_stack(transform_pixel_coordinates(mask.grid, source.grid, rows, cols))
    return find_containing_cells(positions, mask.grid)
