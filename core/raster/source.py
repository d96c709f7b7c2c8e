"""`Source`, the lazily read raster that represents both inputs and results, and its basic views."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..errors import require
from .chunks import ChunkedFile
from .grid import Grid, Window

if TYPE_CHECKING:
    from .background_mask import BackgroundMask

MAX_BANDS = 1024


class BandInfo(NamedTuple):
    """The metadata of one band."""

    name: str = ""  # "" if the band has no name
    unit: str = ""
    categories: tuple[str, ...] = ()  # the band's class names, indexed by cell value
    has_zero_as_nodata: bool = False  # whether 0 is the band's nodata value and occurs in its cells
    classes: bool = False  # whether the user declared the band categorical
    date: str = ""  # as 2024-05-31 or 2024-05-31T10:00:31
    scaling: tuple[float, float] = (1, 0)  # the scale and offset that reading has applied
    # The scale and offset to reflectance from the product metadata, if not yet applied.
    reflectance: tuple[float, float] | None = None
    layer_name: str = ""  # the name of the layer or file that holds the band

    @property
    def holds_classes(self) -> bool:
        """Whether the band is categorical, by its metadata or the user's declaration."""
        return self.classes or bool(self.categories)


class Source(ABC):
    """A raster that is read window by window. It is picklable and thread-safe.

    A leaf source reads a file or an array. Any other source is computed from its `parents`.
    """

    grid: Grid
    names: tuple[str, ...]
    label = "the image"  # the raster's name in messages
    layer_name = ""  # names the raster's unnamed bands when it is stacked with others
    dtype: DTypeLike = np.float32
    # the paths that this source reads directly; outputs may not replace them
    files: tuple[str, ...] = ()
    is_shareable = True  # whether another process, such as a Dask worker, can read this source
    # Masks of detected, undeclared nodata (such as a black border) that this source applies.
    backgrounds: tuple[BackgroundMask, ...] = ()
    # Masks of values that may be either nodata or measurements. They are read as data.
    ambiguous_fill: tuple[BackgroundMask, ...] = ()
    halo = 0  # the margin, in cells, that a read needs around its window
    max_tile_side = 1 << 30  # lowered by slow sources, so that progress is reported regularly
    min_tile_side = 0  # raised where smaller tiles would decode large file blocks repeatedly
    scratch_bytes = 0  # working memory per cell of a read, excluding the result

    @abstractmethod
    def read_inside(self, window: Window) -> np.ndarray:
        """Return a new (band, row, column) array of a `window` inside the grid; nodata is NaN."""

    def read(self, window: Window) -> np.ndarray:
        """Like `read_inside`, for any `window`. Cells outside the grid are NaN."""
        inside = window.clip_to(self.grid.window)
        if inside == window:
            return self.read_inside(window)
        cells = self.create_nodata_array(window)
        if inside.cell_count:
            cells[inside.get_slices_in(window)] = self.read_inside(inside)
        return cells

    def read_scattered_cells(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Read widely spaced cells at (n, 2) rows and columns, as (band, n)."""
        return np.hstack([self.read(Window(y, x, 1, 1))[:, 0] for y, x in pixel_indices.tolist()])

    def create_nodata_array(self, window: Window) -> np.ndarray:
        return np.full((len(self.names), *window.shape), np.nan, self.dtype)

    def select_bands(self, bands: Sequence[int]) -> Source:
        """Return a source of the `bands` at these 0-based indices."""
        return BandSelection(self, bands)

    def with_layer_name(self, name: str) -> Source:
        """Return a copy with `name` as its label and layer name, unless `name` is empty."""
        layer = copy.copy(self)
        layer.label = name or self.label
        layer.layer_name = name or self.layer_name
        return layer

    def as_classes(self) -> Source:
        """Return this source for reading as class codes, for which palette indices are valid."""
        return self

    def find_empty_bands(self) -> list[int]:
        """Return the indices of the file bands that have no valid cell."""
        return []

    @property
    def band_info(self) -> Sequence[BandInfo]:
        """The metadata of each band. A band that is unnamed in its file has an empty name."""
        return [BandInfo(name) for name in self.names]

    @property
    def band_numbers(self) -> Sequence[int]:
        """The 1-based number by which parameters refer to each band."""
        return range(1, len(self.names) + 1)

    def get_band_index(self, parameter: str, number: int) -> int:
        """Convert a 1-based band `number` to an index. An error names the input `parameter`."""
        require(
            number in self.band_numbers,
            f"{parameter} names band {number}, which is not a data band of {self.label}. "
            f"Choose from {self.band_numbers[0]} to {self.band_numbers[-1]}.",
        )
        return self.band_numbers.index(number)

    def select_by_band_numbers(self, parameter: str, numbers: Sequence[int] | None) -> Source:
        """Select the band `numbers` that the user set in `parameter`, or all if there are none."""
        if not numbers:
            return self
        return self.select_bands([self.get_band_index(parameter, number) for number in numbers])

    @property
    def original_bands(self) -> Source:
        """This source without any derived variables that were appended to its bands."""
        return self

    @property
    def full_extent(self) -> Source:
        """The unclipped raster, if this source is clipped to a study area."""
        return self

    def derive_from_full_extent(self, derive: Callable[[Source], Source]) -> Source:
        """Apply `derive` before clipping to a study area, so moving windows can read past it."""
        return derive(self)

    @property
    def parents(self) -> Sequence[Source]:
        """The sources from which this source is directly computed; empty for a file or array."""
        return ()

    def get_leaf_sources(self) -> list[Source]:
        """Return the file and array sources from which this source is computed."""
        return [leaf for parent in self.parents for leaf in parent.get_leaf_sources()] or [self]

    def open_for_pass(self) -> AbstractContextManager[None]:
        """Return a context manager that keeps this source's files open during one scan."""
        return nullcontext()

    @property
    def file_bands(self) -> Sequence[tuple[ChunkedFile, Sequence[int]]]:
        """The files that this source reads directly, each with the band numbers that it reads."""
        return ()

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        """The metadata items to write for each band of an output file."""
        return [{}] * len(self.names)

    @property
    def cell_bytes(self) -> int:
        """The memory per cell that a read needs: all bands of the result, and `scratch_bytes`."""
        return len(self.names) * np.dtype(self.dtype).itemsize + self.scratch_bytes


class View(Source):
    """A source that is computed from another, by default with the same grid and bands."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.grid = source.grid
        self.names = source.names
        self.label = source.label
        self.dtype = source.dtype
        self.halo = source.halo
        self.scratch_bytes = source.cell_bytes
        self.max_tile_side = source.max_tile_side
        self.layer_name = source.layer_name
        self.min_tile_side = source.min_tile_side

    @property
    def parents(self) -> Sequence[Source]:
        """The input rasters from which this raster is computed."""
        return [self.source]


class ValuePreservingView(View):
    """A view that moves or masks cells, and so keeps the band metadata of its source."""

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return self.source.band_info


class MetadataView(ValuePreservingView):
    """A source with `overrides` for fields of each band's `BandInfo`."""

    def __init__(self, source: Source, **overrides: Any) -> None:
        super().__init__(source)
        self.overrides = overrides
        self.scratch_bytes = source.scratch_bytes

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the unchanged values of the wrapped raster in `window`, as (band, row, column)."""
        return self.source.read_inside(window)

    def select_bands(self, bands: Sequence[int]) -> Source:
        return MetadataView(self.source.select_bands(bands), **self.overrides)

    def find_empty_bands(self) -> list[int]:
        return self.source.find_empty_bands()

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return [info._replace(**self.overrides) for info in self.source.band_info]


class BandSelection(View):
    """The `bands` of a source at these 0-based indices."""

    def __init__(self, source: Source, bands: Sequence[int]) -> None:
        super().__init__(source)
        self.bands = list(bands)
        self.names = tuple(source.names[band] for band in bands)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the selected bands in `window`, as (band, row, column)."""
        return self.source.read_inside(window)[self.bands]

    @property
    def band_info(self) -> Sequence[BandInfo]:
        info = self.source.band_info
        return [info[band] for band in self.bands]


def get_exact_float_dtype(dtype: DTypeLike) -> np.dtype:
    """Return float32 if it represents every value of `dtype` exactly, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def require_band_count(label: str, count: int) -> None:
    """Raise `InputError` if the raster `label` has more than `MAX_BANDS` bands."""
    require(
        count <= MAX_BANDS,
        f"There are {count:,} bands in {label}, and the limit is {MAX_BANDS:,}. Use fewer.",
    )


class ArraySource(Source):
    """A (row, column) or (band, row, column) array. NaN, infinite and masked cells are nodata."""

    def __init__(
        self, image: ArrayLike, grid: Grid | None = None, names: Sequence[str] | None = None
    ) -> None:
        array = np.asanyarray(image)
        require(
            array.ndim in (2, 3) and array.size and array.dtype.kind in "biuf",
            f"The image has shape {array.shape} and type {array.dtype}. "
            "Give real numbers as (row, column) or (band, row, column).",
        )
        cells = array.reshape(-1, *array.shape[-2:]) if array.ndim == 2 else array
        require_band_count(self.label, len(cells))
        self.cells = cells
        self.bands: slice | list[int] = slice(None)
        self.grid = grid or Grid(*cells.shape[1:])
        self.names = tuple(names or (f"b{band + 1}" for band in range(len(cells))))
        self._has_band_names = bool(names)
        self.dtype = get_exact_float_dtype(array.dtype)

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return [BandInfo(name if self._has_band_names else "") for name in self.names]

    def read_inside(self, window: Window) -> np.ndarray:
        """Return a floating-point copy of the array in `window`, as (band, row, column)."""
        stored = self.cells[window.get_slices_in(self.grid.window)][self.bands]
        # Converting non-contiguous rows takes 1.5 times as long as copying and then converting.
        cells = np.require(stored, requirements=["C", "OWNDATA", "ENSUREARRAY"]).astype(
            self.dtype, copy=False
        )
        if np.ma.isMaskedArray(stored):
            cells[np.ma.getmaskarray(stored)] = np.nan
        if stored.dtype.kind == "f" and (is_infinite := np.isinf(cells)).any():
            cells[is_infinite] = np.nan
        return cells

    def select_bands(self, bands: Sequence[int]) -> Source:
        subset = copy.copy(self)
        subset.bands = np.arange(len(self.cells))[self.bands][list(bands)].tolist()
        subset.names = tuple(self.names[band] for band in bands)
        return subset

    def with_grid(self, grid: Grid, label: str) -> ArraySource:
        """Return a copy with the same cells on `grid`, named `label` in messages."""
        georeferenced = copy.copy(self)
        georeferenced.grid = grid
        georeferenced.label = label
        return georeferenced
