"""Build points from the coordinate columns of a table that has no geometry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError, require
from ..feedback import log_info_once
from ..io.crs import get_wgs84_wkt, reproject_points
from ..raster.geodesy import CellMetrics
from ..raster.grid import Grid
from .features import Features, find_containing_cells
from .geometry import Geometry
from .header import (
    HEADER_SEARCH_ROW_COUNT,
    CoordinatePair,
    find_coordinate_pairs,
    find_header,
    make_field_names,
)
from .labels import format_label

# Two pairs of coordinate columns give the same location if they differ by at most this distance or
# one cell. The tolerance is needed because degrees are often rounded.
LOCATION_TOLERANCE_METRES = 20


class _Interpretation(NamedTuple):
    """The values of a pair of coordinate columns, with a CRS that they may be in."""

    pair: CoordinatePair
    xy: np.ndarray  # (2, n) in `crs`
    crs: str

    def to_grid_crs(self, grid: Grid) -> np.ndarray:
        """The points in the CRS of `grid`, as (2, n) x and y."""
        return np.array(reproject_points(self.xy[0], self.xy[1], self.crs, grid.crs))

    def to_pixel_coordinates(self, grid: Grid) -> np.ndarray:
        return np.column_stack(grid.to_cells(*self.to_grid_crs(grid)))

    def count_points_inside(self, grid: Grid) -> int:
        return int(find_containing_cells(self.to_pixel_coordinates(grid), grid)[1].sum())


def add_points_from_columns(table: Features, grid: Grid) -> Features:
    """Return `table` with points from its coordinate columns, unless it has any geometry."""
    if not len(table.ids) or any(shape is not None for shape in table.shapes):
        return table
    table = _drop_rows_above_header(table)
    interpretation = _select_interpretation(table, grid)
    crs_description = "the raster's CRS" if interpretation.crs == grid.crs else "WGS 84"
    log_info_once(
        f"The points of {table.label} are its columns {interpretation.pair}, in {crs_description}."
    )
    blank_flags = np.isnan(interpretation.xy).any(axis=0).tolist()
    shapes = [
        None if is_blank else Geometry.from_point(x, y, grid.crs or interpretation.crs)
        for (x, y), is_blank in zip(
            interpretation.to_grid_crs(grid).T.tolist(), blank_flags, strict=True
        )
    ]
    return replace(table, shapes=shapes)


def _drop_rows_above_header(table: Features) -> Features:
    """Take the field names from the row that names coordinates, and keep only the rows below it.

    GDAL reads a spreadsheet's header as data if a title precedes it or if text rows follow it.
    """
    first_rows = zip(
        *(values[:HEADER_SEARCH_ROW_COUNT] for values in table.columns.values()), strict=True
    )
    rows = [list(table.columns), *first_rows]
    header = find_header(rows)
    if header and (start := header.row_index):
        names = make_field_names(map(format_label, rows[start]))
        columns = dict(
            zip(names, (values[start:] for values in table.columns.values()), strict=True)
        )
        table = replace(table, ids=table.ids[start:], shapes=table.shapes[start:], columns=columns)
    require(
        find_coordinate_pairs(table.columns),
        f"{table.label} has no geometry, and no columns such as x and y, lon and lat, or WKT. A "
        f"header row must name them; the first row has: "
        f"{', '.join(table.columns)[:150] or 'nothing'}.",
    )
    return table


def _iter_interpretations(
    table: Features, pair: CoordinatePair, grid: Grid
) -> Iterator[_Interpretation]:
    """Yield the possible point locations from the x and y columns `pair`, the most likely first.

    They differ in the CRS, and in whether text such as 300.125 is a decimal or means 300125.
    """
    require(
        not pair.is_degrees or grid.crs or grid.transform != Grid(0, 0).transform,
        f"The columns {pair} of {table.label} are degrees, but the raster is not georeferenced. "
        "Give a raster with a CRS.",
    )
    for resolve_ambiguity in (min,) if pair.is_degrees else (min, max):
        xy = np.array([table.parse_numbers(name, resolve_ambiguity) for name in pair[:2]])
        if not pair.is_degrees:
            yield _Interpretation(pair, xy, grid.crs)
        if resolve_ambiguity is min and (pair.is_degrees or (abs(xy[1]) <= 90).any()):
            yield _Interpretation(pair, xy, get_wgs84_wkt())


def _select_interpretation(table: Features, grid: Grid) -> _Interpretation:
    """Return the choice of coordinate columns and CRS that puts the most points on `grid`.

    Raise `InputError` if another puts over half as many on it, mostly at other locations.
    """
    interpretations: list[_Interpretation] = []
    errors = []
    for pair in find_coordinate_pairs(table.columns):
        try:
            interpretations += _iter_interpretations(table, pair, grid)
        except InputError as error:
            # One pair may be unreadable (degrees and minutes) while another is usable.
            errors.append(error)
    inside_counts = [interpretation.count_points_inside(grid) for interpretation in interpretations]
    if not any(inside_counts):
        raise (
            errors[0]
            if errors
            else _build_outside_raster_error(interpretations[0], table.label, grid)
        )
    best = interpretations[inside_counts.index(max(inside_counts))]
    tolerance_cells = max(LOCATION_TOLERANCE_METRES / CellMetrics(grid).height, 1)
    for other, count in zip(interpretations, inside_counts, strict=True):
        if other is not best and 2 * count > max(inside_counts):
            distances = np.hypot(
                *(other.to_pixel_coordinates(grid) - best.to_pixel_coordinates(grid)).T
            )
            message = (
                f"In {table.label}, the columns {best.pair} lie on the raster in more than one "
                "unit. Name them lon and lat if they are degrees, or load the table with its CRS."
                if other.pair == best.pair
                else f"In {table.label}, the columns {best.pair} give other locations than "
                f"{other.pair}. Remove one pair, or load the table as a layer of points."
            )
            require(
                (distances > tolerance_cells).sum() <= (distances <= tolerance_cells).sum(), message
            )
    return best


def _build_outside_raster_error(
    interpretation: _Interpretation, label: str, grid: Grid
) -> InputError:
    is_swapped = any(
        _Interpretation(interpretation.pair, interpretation.xy[::-1], crs).count_points_inside(grid)
        for crs in (grid.crs, get_wgs84_wkt())
    )
    crs_description = (
        "degrees of WGS 84" if interpretation.pair.is_degrees else "coordinates in the raster's CRS"
    )
    hint = (
        "They seem to be swapped: exchange their names."
        if is_swapped
        else "Load the table as delimited text with its own CRS, or check the columns."
    )
    return InputError(
        f"No row of {label} lies on the raster, with its columns {interpretation.pair} as "
        f"{crs_description}. {hint}"
    )
