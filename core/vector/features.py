"""The features of a layer: shapes that select cells of a grid, and their field values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, require
from ..feedback import log_info_once, log_warning_once
from ..parameters import ArgumentColumnName
from ..raster.grid import Grid, Window
from ..text_format import format_list
from .labels import format_label, merge_spellings
from .numbers import find_decimal_mark, parse_column, parse_number
from .sentinel_values import find_sentinel_values
from .table import Table, make_unique_names

MAX_LISTED_IDS = 30
EDGE_TOLERANCE = 1e-6  # in cells; a point on a cell edge is in the next cell despite rounding


class Shape(Protocol):
    """The location of a plot or site."""

    def locate_centre(self, grid: Grid) -> tuple[float, float]:
        """Return the fractional row and column of a point on the shape, or NaN.

        The centre of the first cell is (0.5, 0.5).
        """

    def select_cells(self, grid: Grid, max_count: int) -> np.ndarray:
        """Return at most `max_count` evenly distributed cells, as (n, 2) rows and columns."""


class Area(Protocol):
    """A region that can be rasterized one window at a time."""

    def find_window(self, grid: Grid) -> Window:
        """Return a window of `grid` that contains all cells of the area. It may be empty."""

    def rasterize_mask(self, grid: Grid, window: Window) -> np.ndarray:
        """Return a boolean (row, column) mask of the area's cells in `window`."""


def find_containing_cells(positions: ArrayLike, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2) cells at fractional (row, column) `positions`, and which are in `grid`.

    A position outside the grid gets the cell (0, 0).
    """
    cells = np.floor(np.reshape(positions, (-1, 2)) + EDGE_TOLERANCE)
    is_inside = ((cells >= 0) & (cells < grid.window.shape)).all(axis=1)
    return np.where(is_inside[:, None], cells, 0).astype(np.int64), is_inside


def find_distinct_cells(positions: ArrayLike, grid: Grid) -> np.ndarray:
    """Return the distinct (n, 2) cells at `positions`, omitting those outside `grid`."""
    cells, is_inside = find_containing_cells(positions, grid)
    return np.unique(cells[is_inside], axis=0) if len(cells) > 1 else cells[is_inside]


def enclose_windows(windows: Iterable[Window]) -> Window:
    """Return the smallest window that contains all `windows`."""
    tops, lefts, bottoms, rights = zip(
        *((window.row, window.col, window.bottom, window.right) for window in windows), strict=True
    )
    return Window(min(tops), min(lefts), max(bottoms) - min(tops), max(rights) - min(lefts))


class Cell(NamedTuple):
    """A `Shape` that is a single cell, as the Python API accepts it."""

    row: float
    col: float

    def locate_centre(self, grid: Grid) -> tuple[float, float]:
        """Return the fractional row and column of this cell's centre."""
        return np.floor(self.row) + 0.5, np.floor(self.col) + 0.5

    def select_cells(self, grid: Grid, max_count: int) -> np.ndarray:
        """Return this cell as (1, 2) row and column, or no rows if it is outside `grid`."""
        return find_distinct_cells(self, grid)


class Mask:
    """An `Area` that is a boolean (row, column) array with the shape of the grid."""

    def __init__(self, cells: np.ndarray, outside_count: int = 0) -> None:
        self.array = cells
        self.outside_count = outside_count  # selected cells that were cropped away with AREA

    def find_window(self, grid: Grid) -> Window:
        """Return the bounding window of the mask's true cells. It may be empty."""
        if not self.array.any():
            return Window(0, 0, 0, 0)
        top, bottom = np.flatnonzero(self.array.any(axis=1))[[0, -1]].tolist()
        left, right = np.flatnonzero(self.array.any(axis=0))[[0, -1]].tolist()
        return Window(top, left, bottom + 1 - top, right + 1 - left)

    def rasterize_mask(self, grid: Grid, window: Window) -> np.ndarray:
        return self.array[window.get_slices_in(grid.window)[1:]]


@dataclass(frozen=True)
class Features:
    """The ids, shapes and field values of a layer, with one entry per feature in each."""

    label: str  # the name of the layer in messages
    ids: Sequence[int]
    shapes: Sequence[Any]  # each a `Shape` or an `Area`, as the workflow needs, or None
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)
    line_numbers: Mapping[int, int] = field(default_factory=dict)  # in a CSV file, by feature id
    default_decimal_mark: str = ""  # the decimal mark that the file format implies, if any

    @cached_property
    def _decimal_mark(self) -> str:
        """The decimal separator of this table's text values, or "" if it is undetermined."""
        return find_decimal_mark(self.columns.values(), self.default_decimal_mark)

    def get_column(self, name: str) -> Sequence[object]:
        """Return the values of field `name`, ignoring case and outer spaces if that is unique."""
        if name in self.columns:
            return self.columns[name]
        matches = [
            field_name
            for field_name in self._list_field_names()
            if field_name.strip().lower() == name.strip().lower()
        ]
        field_list = format_list(self.columns, 12) or "none"
        require(len(matches) == 1, f"{self.label} has no field {name}. Its fields: {field_list}.")
        return self.columns[matches[0]]

    def _list_field_names(self) -> list[str]:
        """Return the layer's own field names, without the columns passed as Python arguments."""
        return [name for name in self.columns if not isinstance(name, ArgumentColumnName)]

    def with_columns(self, columns: Mapping[str, Any]) -> Features:
        """Return a copy with `columns` added. A masked value becomes None."""
        new_columns = {name: np.ma.asarray(values).tolist() for name, values in columns.items()}
        for name, values in new_columns.items():
            require(
                np.shape(values) == (len(self.ids),),
                f"{name} has {np.size(values)} values for {len(self.ids)} {self.label}.",
            )
        return replace(self, columns={**self.columns, **new_columns})

    def parse_numbers(
        self, name: str, resolve_ambiguity: Callable[[Iterable[float]], float] | None = None
    ) -> np.ndarray:
        """Return field `name` as floats, with NaN for blank values.

        Non-numeric text raises `InputError`. So does text such as 1.250 whose decimal mark is
        unknown, unless `resolve_ambiguity` (`min` or `max`) selects between 1.25 and 1250.
        """
        values = self.get_column(name)
        column = parse_column(values, "" if resolve_ambiguity else self._decimal_mark)
        for index, candidates in enumerate(column):
            if not candidates:
                raise InputError(
                    f"{self._describe_value(name, index)}, which is not a number. Write it like "
                    "1234.5, or leave it empty."
                )
            if len(candidates) > 1 and not resolve_ambiguity:
                decimal, integer = candidates.values()
                raise InputError(
                    f"{self._describe_value(name, index)}, which may be either {decimal:.10g} or "
                    f"{integer:.10g}. Write it as {decimal:.4f} or {integer:.1f}, or give the "
                    "field a numeric type."
                )
        numbers = np.array(
            [(resolve_ambiguity or min)(candidates.values()) for candidates in column], float
        )
        numbers[np.isinf(numbers)] = np.nan
        return numbers

    def read_numbers(self, name: str) -> np.ndarray:
        """Return field `name` as floats, with NaN for blanks and for sentinels such as -9999."""
        values = self.parse_numbers(name)
        values[self._report_sentinels(name, values)] = np.nan
        return values

    def read_strings(self, name: str) -> list[str]:
        """Return field `name` as text, with an empty string for a missing value."""
        return [format_label(value) for value in self.get_column(name)]

    def read_labels(self, name: str) -> list[str]:
        """Return field `name` as class or group labels, with one spelling for each label.

        NA and sentinel values become empty strings. Compare two layers' labels by `fold_label`.
        """
        texts = self.read_strings(name)
        for index, text in enumerate(texts):
            # QGIS replaces bytes that it cannot decode, and GDAL escapes them.
            if re.search("[\ufffd\udc80-\udcff]", text):
                raise InputError(
                    f"{self._describe_value(name, index)}, which is not valid in the layer's "
                    "encoding. Save the file as UTF-8, or load it with its own encoding."
                )
        spellings = merge_spellings(texts)
        labels = [spellings[text] for text in texts]
        merges = [f"'{old[:40]}' as '{new[:40]}'" for old, new in spellings.items() if old != new]
        if merges:
            log_info_once(f"In {self.label}, field {name} is read with {format_list(merges)}.")
        number_by_label = {
            label: min(parse_number(label).values(), default=np.nan) for label in set(labels)
        }
        numbers = np.array([number_by_label[label] for label in labels])
        for index in self._report_sentinels(name, numbers):
            labels[index] = ""
        return labels

    def _report_sentinels(self, name: str, values: np.ndarray) -> list[int]:
        """Log the sentinel values of a field, and return their indices."""
        indices = np.flatnonzero(find_sentinel_values(values)).tolist()
        if indices:
            sentinels = " or ".join(f"{value:.10g}" for value in np.unique(values[indices]))
            id_list = format_list(self.ids[index] for index in indices)
            log_warning_once(
                f"In {self.label}, {sentinels} in field {name} is a code for no data, and counts "
                f"as blank: feature {id_list}."
            )
        return indices

    def _describe_value(self, name: str, index: int) -> str:
        """The start of an error message that names a feature, its field and its value."""
        feature_id = self.ids[index]
        text = str(self.get_column(name)[index])[:40].encode(errors="replace").decode()
        line = f" (line {self.line_numbers[feature_id]})" if feature_id in self.line_numbers else ""
        return f"In {self.label}, field {name} of feature {feature_id}{line} is '{text}'"

    def to_table(
        self, ids: np.ndarray, added_columns: Mapping[str, np.ndarray], cells: np.ndarray | None
    ) -> Table:
        """Return a row for each of `ids`, with the layer's fields and then `added_columns`.

        `cells` are the (n, 2) point locations of the rows, or None for a table without geometry.
        """
        index_by_id = {feature_id: index for index, feature_id in enumerate(self.ids)}
        indices = [index_by_id[feature_id] for feature_id in ids.tolist()]
        field_names = self._list_field_names()
        # A GeoPackage reserves the column names fid and geom.
        column_names = make_unique_names(field_names, [*added_columns, "fid", "geom"])
        columns = {
            column_name: _to_typed_array([self.columns[field_name][index] for index in indices])
            for field_name, column_name in zip(field_names, column_names, strict=True)
            if column_name.isprintable()
        }
        return Table(columns | dict(added_columns), cells)


def _to_typed_array(values: Sequence[object]) -> np.ndarray:
    """Convert field values to an array of integers, else of floats, else of text."""
    if all(isinstance(value, int) for value in values):
        return np.array(values, np.int64)
    if all(value is None or isinstance(value, int | float) for value in values):
        return np.array(values, float)
    return np.array([format_label(value) for value in values])


def build_cell_features(cells: ArrayLike, label: str) -> Features:
    """Convert (n, 2) rows and columns to features. A masked row has no location."""
    positions = np.ma.asarray(cells, float).filled(np.nan)
    require(
        positions.ndim == 2 and positions.shape[1] == 2,
        f"Give {label} as (n, 2) rows and columns.",
    )
    shapes = [Cell(row, col) for row, col in positions.tolist()]
    return Features(label, range(len(shapes)), shapes)


def build_mask_features(mask_array: ArrayLike, label: str, grid: Grid) -> Features:
    """Convert one mask (row, column), or several (area, row, column), to features."""
    masks = np.ma.asarray(mask_array).filled(0)
    require(
        masks.shape[-2:] == grid.window.shape,
        f"A mask of {label} must have the image's shape, {grid.window.shape}.",
    )
    shapes = [Mask(mask > 0) for mask in masks.reshape(-1, *grid.window.shape)]
    return Features(label, range(len(shapes)), shapes)
