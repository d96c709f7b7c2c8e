"""`Map`, the georeferenced array that the Python functions return."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .errors import InputError
from .raster.engine import Engine
from .raster.grid import Grid, Window
from .raster.resample import transform_pixel_coordinates
from .raster.source import ArraySource, Source

GRID_TOLERANCE = 0.01  # measured in cells
# NumPy functions that combine their arguments cell by cell, but are not ufuncs.
CELLWISE_FUNCTIONS = (np.where, np.select, np.choose, np.copyto, np.stack)
# NumPy functions that skip the grid check: they only compare values, or subtract shifted slices
# of one array.
GRID_FREE_FUNCTIONS = (np.isclose, np.allclose, np.diff, np.gradient, np.unwrap)
# numpy.testing uses these ufuncs, so for maps on different grids they return a plain array
# instead of raising an error.
COMPARISON_UFUNCS = (np.equal, np.not_equal, np.logical_and, np.logical_or)


class _SourceWithUnits(ArraySource):
    units: tuple[str, ...] = ()

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        return [{"unit": unit} if unit else {} for unit in self.units]


class Map(np.ndarray):
    """A (band, row, column) array with its `grid`, band `names` and the workflow's `details`.

    Band selection, cropping, copying and cell-by-cell arithmetic keep these attributes. Any other
    operation returns a plain array. Arithmetic drops the `units` and `categories`, and raises
    `InputError` for maps on different grids.
    """

    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # the unit of each band; "" where unknown
    categories: tuple[str, ...] = ()  # class names by value, for a map from `classify`
    grid: Grid | None = None
    details: Any = None

    @classmethod
    def from_array(
        cls,
        cells: np.ndarray,
        names: Any,
        grid: Grid | None,
        details: Any = None,
        units: Sequence[str] = (),
        categories: Sequence[str] = (),
    ) -> Map:
        """Return a `Map` that is a view of `cells`, with one name and unit per band."""
        result = cells.view(cls)
        result.names = tuple(names)
        result.grid = grid
        result.details = details
        result.categories = tuple(categories)
        result.units = tuple(units) or ("",) * len(result.names)
        return result

    @classmethod
    def from_sources(cls, engine: Engine, *parts: Source, details: Any = None) -> Map:
        """Read all bands of `parts`, which share a grid, into one map."""
        names = [name for part in parts for name in part.names]
        units = [metadata.get("unit", "") for part in parts for metadata in part.band_metadata]
        return cls.from_array(engine.read_array(parts), names, parts[0].grid, details, units)

    def as_source(self) -> Source:
        """Return this in-memory map as a `Source`, the raster interface that workflows read."""
        return ArraySource(np.asarray(self), self.grid, self.names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Float32 GeoTIFF or a `.vrt` mosaic. On failure, an existing file is unchanged."""
        from .atomic_write import write_atomically
        from .raster.writer import RasterOutputSpec, require_geotiff, write_rasters

        require_geotiff(os.fspath(path))
        source = _SourceWithUnits(np.asarray(self), self.grid, self.names)
        source.units = self.units or ("",) * len(source.names)
        with Engine() as engine, write_atomically(path) as temporary_path:
            write_rasters([source], [RasterOutputSpec(temporary_path)], engine)

    def to_xarray(self) -> Any:
        """Return a (band, y, x) `DataArray`, georeferenced with rioxarray if there is a CRS."""
        import xarray

        source = self.as_source()
        grid = source.grid
        x0, x_col, x_row, y0, y_col, y_row = grid.transform
        coordinates: dict[str, Any] = {"band": list(source.names)}
        if not (x_row or y_col):
            coordinates["y"] = y0 + (np.arange(grid.height) + 0.5) * y_row
            coordinates["x"] = x0 + (np.arange(grid.width) + 0.5) * x_col
        cells = np.asarray(self).reshape(-1, grid.height, grid.width)
        array = xarray.DataArray(cells, coordinates, ("band", "y", "x"))
        array.attrs["long_name"] = source.names
        if len(set(self.units)) == 1 and self.units[0]:
            array.attrs["units"] = self.units[0]
        if not (grid.crs or x_row or y_col):
            return array
        import rioxarray  # noqa: F401
        from affine import Affine

        array = array.rio.write_crs(grid.crs) if grid.crs else array
        return array.rio.write_transform(Affine.from_gdal(*grid.transform))

    def _copy_metadata_to(self, cells: np.ndarray) -> Any:
        """Return `cells` as a `Map` with this map's metadata, or unchanged if there is no grid."""
        if self.grid is None:
            return cells
        return Map.from_array(
            cells, self.names, self.grid, self.details, self.units, self.categories
        )

    def __getitem__(self, key: Any) -> Any:
        """Return a `Map` for a band selection or a forward slice, and otherwise a plain array."""
        cells = np.asarray(self)[key]
        if self.grid is None or np.ndim(cells) not in (2, 3):
            return cells
        axis_keys = _expand_index(key, self.ndim)
        bands = axis_keys.pop(0) if self.ndim == 3 else 0
        is_crop = all(isinstance(item, slice) and (item.step or 1) > 0 for item in axis_keys)
        if len(axis_keys) != 2 or not is_crop or bands is None or np.ndim(bands) > 1:
            return cells
        rows = range(*axis_keys[0].indices(self.shape[-2]))
        cols = range(*axis_keys[1].indices(self.shape[-1]))
        window = Window(rows.start, cols.start, len(rows), len(cols))
        grid = self.grid.subsample_window(window, rows.step, cols.step)
        names = np.ravel(np.array(self.names)[bands]).tolist()
        units = np.ravel(np.array(self.units)[bands]).tolist()
        return Map.from_array(cells, names, grid, self.details, units, self.categories)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        maps = _find_maps([*inputs, *outputs, options.get("where")])
        is_cellwise = method == "__call__" and not ufunc.signature
        if ufunc in COMPARISON_UFUNCS and not _share_grid(maps):
            is_cellwise = False
        if is_cellwise:
            _require_same_grid(maps)
        plain_options = {name: _to_plain_arrays(value) for name, value in options.items()}
        result = getattr(ufunc, method)(*_to_plain_arrays(inputs), **plain_options)

        def wrap_result(cells: Any, output: Any) -> Any:
            """Return the ufunc's `out` array if given, else `cells`, as a `Map` if possible."""
            if output is not None:
                if isinstance(output, Map):
                    output.units = ("",) * len(output.names)
                    output.categories = ()
                return output
            templates = [raster for raster in maps if raster.shape == np.shape(cells)]
            if not (is_cellwise and templates and type(cells) is np.ndarray):
                return cells
            template = next(filter(_is_georeferenced, templates), templates[0])
            return Map.from_array(cells, template.names, template.grid, template.details)

        if isinstance(result, tuple):
            return tuple(map(wrap_result, result, outputs or [None] * len(result)))
        return wrap_result(result, outputs[0] if outputs else None)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in CELLWISE_FUNCTIONS:
            _require_same_grid(_find_maps([*arguments, *options.values()]))
        if function in GRID_FREE_FUNCTIONS:
            arguments = _to_plain_arrays(arguments)
        return super().__array_function__(function, types, arguments, options)

    def copy(self, order: Any = "C") -> Any:
        return self._copy_metadata_to(np.asarray(self).copy(order))

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return self._copy_metadata_to(np.asarray(self).astype(*arguments, **options))

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        metadata = self.names, self.grid, self.details, self.units, self.categories
        return Map.from_array, (np.asarray(self), *metadata)


def _expand_index(key: Any, ndim: int) -> list[Any]:
    """Return the NumPy index `key` as a list, with a full slice for each implied axis."""
    items = list(key) if isinstance(key, tuple) else [key]
    for position, item in enumerate(items):
        if item is Ellipsis:
            implied_axes = [slice(None)] * (ndim - len(items) + 1)
            return items[:position] + implied_axes + items[position + 1 :]
    return items + [slice(None)] * (ndim - len(items))


def _to_plain_arrays(value: Any) -> Any:
    """Convert a `Map`, or each `Map` in a tuple, to an `ndarray`. Other values are unchanged."""
    if isinstance(value, tuple):
        return tuple(map(_to_plain_arrays, value))
    return np.asarray(value) if isinstance(value, Map) else value


def _find_maps(values: Iterable[Any]) -> list[Map]:
    """Return the maps with a grid among `values`, including those in nested lists."""
    maps = []
    for value in values:
        if isinstance(value, list | tuple):
            maps += _find_maps(value)
        elif isinstance(value, Map) and value.grid:
            maps.append(value)
    return maps


def _is_georeferenced(raster: Map) -> bool:
    """Return False for a map of a bare array, which is assumed to span any other map's extent."""
    return raster.grid != Grid(*raster.shape[-2:])


def _share_grid(maps: Sequence[Map]) -> bool:
    """Return whether all `maps` have one shape, and corners within `GRID_TOLERANCE` cells."""
    if len({raster.shape[-2:] for raster in maps}) > 1:
        return False
    grids = list(
        dict.fromkeys(raster.grid for raster in maps if raster.grid and _is_georeferenced(raster))
    )
    for grid in grids[1:]:
        corners = np.array([[0, 0, grid.height, grid.height], [0, grid.width, 0, grid.width]])
        if not np.allclose(
            transform_pixel_coordinates(grids[0], grid, *corners), corners, 0, GRID_TOLERANCE
        ):
            return False
    return True


def _require_same_grid(maps: Sequence[Map]) -> None:
    if not _share_grid(maps):
        grids = [
            f"{raster.grid.height} x {raster.grid.width} cells with the transform "
            f"({', '.join(f'{term:.10g}' for term in raster.grid.transform)})"
            for raster in maps
            if raster.grid
        ]
        raise InputError(
            f"These maps are on different grids or CRSs ({'; '.join(grids[:2])}), so their cells "
            "do not correspond. Crop or resample them to one grid, or use np.asarray(map) to "
            "combine them by position."
        )
