"""The tabular result of a workflow."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..raster.grid import Grid


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. With `cells` or `polygons`, each row has a geometry."""

    columns: Mapping[str, Any]  # each value is a list or an array
    cells: np.ndarray | None = None  # (n, 2) rows and columns of points; a cell centre is at 0.5
    # Returns each row's WKB in the input's CRS. It is called only if the polygons are needed.
    polygons: Callable[[], Sequence[bytes | None]] | None = None
    grid: Grid | None = None  # the input's grid, which gives the geometries their CRS

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, object]]) -> Table:
        return cls({name: [row[name] for row in rows] for name in (rows[0] if rows else ())})

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self.columns[name])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.gpkg`, `.shp`, `.geojson`, `.gpx`, `.csv`, `.xlsx` or `.ods` file.

        On failure, an existing file is unchanged.
        """
        from .table_file import save_table

        save_table(self, Path(path))

    def to_pandas(self) -> Any:
        """A `DataFrame`. The rows of points have their `row` and `column` on the input's grid."""
        import pandas

        columns = dict(self.columns)
        if self.cells is not None:
            coordinate_names = make_unique_names(["row", "column"], self.columns)
            columns.update(zip(coordinate_names, np.transpose(self.cells), strict=False))
        return pandas.DataFrame(columns)

    def rows(self) -> list[tuple]:
        """Return each row as a tuple of Python values, with None for NaN."""
        columns = (np.asarray(values).tolist() for values in self.columns.values())
        return [
            tuple(
                None if value != value else value for value in row
            )  # only NaN differs from itself
            for row in zip(*columns, strict=True)
        ]


def make_unique_names(names: Iterable[str], reserved_names: Iterable[str] = ()) -> list[str]:
    """Append _2, _3 and so on to each name that repeats an earlier one or is in `reserved_names`.

    The comparison ignores case, as table formats do.
    """
    used_names = {name.lower() for name in reserved_names}
    unique_names = []
    for name in names:
        unique_name = name
        suffix_number = 1
        while unique_name.lower() in used_names:
            suffix_number += 1
            unique_name = f"{name}_{suffix_number}"
        used_names.add(unique_name.lower())
        unique_names.append(unique_name)
    return unique_names
