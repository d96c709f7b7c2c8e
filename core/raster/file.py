"""A raster file as a `Source`, with every kind of nodata converted to NaN."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from ..errors import require
from ..feedback import raise_if_cancelled
from ..io.errors import translate_gdal_errors
from ..io.raster_reader import RasterDataset, is_raster
from ..io.virtual_files import get_archive_root, list_paths_recursively
from ..text_format import format_list
from .background import Background
from .background_mask import BackgroundMask, detect_background, select_probe_bands
from .block_cache import block_cache_budget
from .crs import build_grid
from .dataset_pool import DatasetPool
from .dates import find_band_dates
from .file_band import INFINITE_RANGES, FileBand, build_file_band, mask_ranges
from .grid import PIXEL_TRANSFORMS, Grid, Window
from .integrity_checks import list_verified_files
from .nodata_detection import (
    Range,
    find_repeated_outliers,
    find_sentinel_ranges,
    log_undeclared_nodata,
)
from .raw import RawReader
from .sample import LatticeSample, is_opacity, is_palette_image
from .source import BandInfo, Source, get_exact_float_dtype, require_band_count
from .tiling import choose_block_side
from .views import FlippedView

MAX_STRIP_CACHE_BYTES = 600 << 20
MAX_EMPTY_CHECK_CELLS = 1 << 31  # A larger band is not scanned to confirm that it is empty.


def open_raster(
    path: str | os.PathLike[str],
    *,
    label: str = "",
    crs: str = "",
    nodata: Mapping[int, Sequence[Range]] | None = None,
    nodata_values: Sequence[float] = (),
    ignore_nodata: Collection[int] = (),
    detect_fill: bool = True,
    open_options: Sequence[str] = (),
) -> Source:
    """Open any raster that GDAL reads, as a source that gives NaN for nodata.

    `label` names the raster in messages, and `crs` (WKT) overrides the CRS of the file. `nodata`
    adds (low, high) ranges of stored values by band number, and `nodata_values` adds stored
    values for all bands. `ignore_nodata` lists the bands whose declared nodata value is data.
    `detect_fill` enables the detection of undeclared nodata.
    """
    # The path is made absolute, because a Dask worker may have another working directory, and
    # that of this process may change.
    uri = str(Path(path).absolute()) if os.path.exists(path) else os.fspath(path)  # noqa: PTH110
    pool = DatasetPool(_resolve_archive(uri), open_options, label or Path(path).name)
    with block_cache_budget.reserve(), pool.acquire_dataset() as dataset:
        layer_name = label or Path(path).stem.rpartition(":")[2]
        common_ranges = [(value, value) for value in nodata_values]
        ranges_by_band = {
            number: [*(nodata or {}).get(number, ()), *common_ranges]
            for number in range(1, dataset.band_count + 1)
        }
        source = FileSource(
            pool, dataset, layer_name, crs, ranges_by_band, ignore_nodata, detect_fill
        )
    return FlippedView(source) if _is_south_up(source.grid) else source


def _is_south_up(grid: Grid) -> bool:
    """Return whether a georeferenced grid stores its rows from south to north."""
    if grid.transform == Grid(1, 1).transform:
        return False
    _, x_per_col, x_per_row, _, y_per_col, y_per_row = grid.transform
    return x_per_col * y_per_row > x_per_row * y_per_col and y_per_row > 0


def _resolve_archive(path: str) -> str:
    """Return the path of the only raster in the archive `path`; otherwise `path` itself.

    GDAL opens an archive directly only if it contains no file other than the raster.
    """
    archive_root = get_archive_root(path)
    if not archive_root:
        return path
    with translate_gdal_errors(f"Cannot read {path}."):
        raster_paths = list(filter(is_raster, list_paths_recursively(archive_root)))
    return raster_paths[0] if len(raster_paths) == 1 else path


class FileSource(Source):
    """The bands of a raster file. Create it with `open_raster`."""

    def __init__(
        self,
        pool: DatasetPool,
        dataset: RasterDataset,
        layer_name: str,
        crs: str,
        nodata: Mapping[int, Sequence[Range]],
        ignore_nodata: Collection[int],
        detect_fill: bool,
    ) -> None:
        self.label = pool.label
        self.layer_name = layer_name
        self.grid = _read_grid(dataset, crs, self.label)
        self.files = tuple(list_verified_files(dataset, self.label))
        self.detect_fill = detect_fill
        band_count = dataset.band_count
        self.is_single_band = band_count == 1
        has_alpha_tag = band_count > 1 and dataset.is_alpha_band(band_count)
        require_band_count(self.label, band_count - 1 if has_alpha_tag else band_count)

        bands = self._read_band_declarations(dataset, nodata, ignore_nodata)
        self.reader = RawReader(pool, dataset, any(band.has_mask for band in bands))
        sample = self.read_sample(partial(_read_as_float, dataset, bands), band_count)
        self.alpha_band_number = 0  # 0 if no band is an opacity mask
        if has_alpha_tag and is_opacity(sample.cells[-1]):
            self.alpha_band_number = bands.pop().number
        self._analyze_sample(bands, sample, dataset)
        self.cache_bytes = self._estimate_block_cache_bytes()

    def _read_band_declarations(
        self,
        dataset: RasterDataset,
        nodata: Mapping[int, Sequence[Range]],
        ignore_nodata: Collection[int],
    ) -> list[FileBand]:
        """Return a `FileBand` per band, from the file's metadata and the user's nodata settings."""
        descriptions = [dataset.describe_band(index + 1) for index in range(dataset.band_count)]
        band_metadata = [description.metadata for description in descriptions]
        dates = find_band_dates(
            band_metadata, dataset.get_metadata(), self.layer_name, dataset.path
        )
        return [
            build_file_band(
                description,
                user_nodata=nodata.get(description.number, ()),
                ignores_nodata=description.number in ignore_nodata,
                date=date,
                layer_name=self.layer_name,
                label=self.label,
            )
            for description, date in zip(descriptions, dates, strict=True)
        ]

    def _estimate_block_cache_bytes(self) -> int:
        """Return how much of GDAL's block cache a pass needs to decode each block only once."""
        block_height, block_width = self.reader.block_shape
        row_bytes = block_width * sum(band.raw_type.itemsize for band in self.bands)
        block_bytes = 1.05 * block_height * row_bytes
        if not self.reader.is_striped:
            return int(block_bytes)
        # Strips must stay cached for a full row of tiles, or each tile would decode them again.
        tile_row_bytes = min(1.25 * choose_block_side(self) * row_bytes, MAX_STRIP_CACHE_BYTES)
        return int(max(tile_row_bytes, block_bytes))

    def read_sample(self, read: Callable[[Window], np.ndarray], band_count: int) -> LatticeSample:
        """Sample the `band_count` bands that `read` returns for a window of this file's grid."""
        block_cell_count = math.prod(self.reader.block_shape)
        block_bytes = block_cell_count * band_count * self.reader.get_cell_bytes([1])
        return LatticeSample(read, self.reader.full_window, band_count, block_bytes)

    def _analyze_sample(
        self, bands: list[FileBand], sample: LatticeSample, dataset: RasterDataset
    ) -> None:
        """Set `self.bands`, and detect their sentinels, palette images and background.

        The nodata cells of `sample` are set to NaN in place.
        """
        is_photo = len(bands) >= 3 and all(band.raw_type == np.uint8 for band in bands)
        analyzed_bands = []
        outliers: list[tuple[int, float]] = []  # band index and value
        for band_index, (band, cells) in enumerate(zip(bands, sample.cells, strict=False)):
            had_zeros = not cells.all()
            declared_ranges = np.vstack([band.nodata_ranges, INFINITE_RANGES])
            mask_ranges(cells.ravel(), declared_ranges.astype(cells.dtype))
            info = band.info._replace(has_zero_as_nodata=bool(had_zeros and cells.all()))
            if self.alpha_band_number:
                cells[sample.cells[-1] == 0] = np.nan
            sentinel_ranges: list[Range] = []
            if self.detect_fill and not info.categories:
                sentinel_ranges, outlier_values = _detect_sentinels(band, cells, is_photo)
                outliers += [(band_index, value) for value in outlier_values]
            has_white = band.raw_type == np.uint8 and (cells == 255).any()
            palette = dataset.read_palette(band.number)
            has_unnamed_palette = len(palette) > 0 and not info.categories
            analyzed_bands.append(
                replace(
                    band,
                    info=info,
                    sentinel_ranges=tuple(sentinel_ranges),
                    is_sample_empty=bool(np.isnan(cells).all()),
                    may_have_background=bool(has_white or not cells.all()) and not info.categories,
                    is_palette_image=bool(has_unnamed_palette and is_palette_image(cells, palette)),
                )
            )
        self._set_bands(analyzed_bands)
        self.ambiguous_fill = tuple(
            BackgroundMask([self.select_bands([index])], Background(value, is_ambiguous=True))
            for index, value in outliers
        )
        if self.detect_fill:
            self._detect_background(sample)

    def _detect_background(self, sample: LatticeSample) -> None:
        """Detect and mask undeclared nodata, such as a black image border.

        Files with their own mask band, a palette image or classes are skipped.
        """
        if self.alpha_band_number or any(
            band.has_mask or band.is_palette_image or band.info.categories for band in self.bands
        ):
            return
        band_indices = [index for index, band in enumerate(self.bands) if not band.is_sample_empty]
        if not band_indices:
            return
        probe_indices = select_probe_bands(band_indices)
        probe = self.select_bands(probe_indices)
        if mask := detect_background([probe], sample.select_bands(probe_indices, probe.read_raw)):
            self._add_background(mask)

    def _add_background(self, mask: BackgroundMask) -> None:
        """Register the undeclared nodata `mask`, replacing any undecided mask of the same value."""
        self.ambiguous_fill = tuple(
            other_mask
            for other_mask in self.ambiguous_fill
            if other_mask.background.value != mask.background.value
        )
        if mask.background.is_ambiguous:
            self.ambiguous_fill += (mask,)
        else:
            self.backgrounds += (mask,)

    def read_raw(self, window: Window) -> np.ndarray:
        """Return unscaled values, with NaN for nodata and sentinels but not for the background.

        The background is a detected nodata border. Sentinels are nodata codes such as -9999.
        """
        cells = self.reader.read_window(self.band_numbers, window, self.dtype)
        for band, values in zip(self.bands, cells, strict=True):
            mask_ranges(values.ravel(), band.nodata_ranges.astype(self.dtype))
            band.mask_sentinels(values.ravel())
        return cells

    def with_background(self, mask: BackgroundMask) -> FileSource:
        """Return a copy that also masks the undeclared nodata `mask` of related bands or tiles."""
        result = copy.copy(self)
        result._add_background(mask)
        return result

    def with_nodata(self, ranges: np.ndarray) -> FileSource:
        """Return a copy in which a product's documented nodata replaces the detected nodata.

        `ranges` has the shape (range, 2), in stored values.
        """
        result = copy.copy(self)
        result.backgrounds = ()
        result.ambiguous_fill = ()
        result.detect_fill = False
        bands = [
            replace(band, nodata_ranges=np.vstack([band.nodata_ranges, ranges]), sentinel_ranges=())
            for band in self.bands
        ]
        result._set_bands(bands)
        return result

    def _set_bands(self, bands: list[FileBand]) -> None:
        """Set `self.bands`, and the `names` and `dtype` that follow from them."""
        self.bands = bands
        self.names = tuple(band.info.name or f"b{band.number}" for band in bands)
        dtypes = [
            float if band.is_scaled else get_exact_float_dtype(band.raw_type) for band in bands
        ]
        self.dtype = np.result_type(*dtypes)

    @property
    def band_numbers(self) -> list[int]:
        """The 1-based number of each selected band in the file."""
        return [band.number for band in self.bands]

    def select_bands(self, bands: Sequence[int]) -> FileSource:
        result = copy.copy(self)
        result._set_bands([self.bands[index] for index in bands])
        return result

    def as_classes(self) -> Source:
        """Return this file with its values read as class codes, even if they index a palette."""
        result = copy.copy(self)
        result._set_bands([replace(band, is_palette_image=False) for band in self.bands])
        return result

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return [band.info for band in self.bands]

    def find_empty_bands(self) -> list[int]:
        """Return the indices of bands without a valid cell, scanning those with an empty sample."""
        candidates = [index for index, band in enumerate(self.bands) if band.is_sample_empty]
        if not candidates or self.reader.full_window.cell_count > MAX_EMPTY_CHECK_CELLS:
            return []
        with self.open_for_pass():
            block_side = max(2048 // math.isqrt(len(candidates)), 256)
            for block in self.reader.full_window.split(block_side):
                raise_if_cancelled()
                cells = self.select_bands(candidates).read_inside(block)
                candidates = list(compress(candidates, np.isnan(cells).all(axis=(1, 2))))
                if not candidates:
                    break
        return candidates

    def open_for_pass(self) -> AbstractContextManager[None]:
        """Return a context manager that holds this file's read resources during one scan."""
        return block_cache_budget.reserve(self.cache_bytes)

    @property
    def file_bands(self) -> list[tuple[RawReader, list[int]]]:
        """This file's reader, with the 1-based numbers of the bands that it reads."""
        alpha_numbers = [self.alpha_band_number] if self.alpha_band_number else []
        return [(self.reader, self.band_numbers + alpha_numbers)]

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as (band, row, column), with scale and offset applied; nodata is NaN."""
        require(
            not any(band.is_palette_image for band in self.bands),
            f"{self.label} is an image stored with a palette, so its values are colour indices, "
            "not brightness. Convert it with Raster > Conversion > PCT to RGB.",
        )
        cells = self.reader.read_window(self.band_numbers, window, self.dtype)
        self._apply_masks(cells, window)
        for band, values in zip(self.bands, cells, strict=True):
            if len(band.nodata_ranges):
                mask_ranges(values.ravel(), band.nodata_ranges.astype(self.dtype))
            for low, high in band.mask_sentinels(values.ravel()):
                value_text = f"{low:.10g}" if low == high else "an extreme magnitude"
                description = f"cells of {value_text}, far from its other values"
                log_undeclared_nodata(self.label, description)
            if band.is_scaled:
                values *= band.scale
                values += band.offset
        return cells

    def _apply_masks(self, cells: np.ndarray, window: Window) -> None:
        """Set `cells` to NaN under the detected background, the mask bands and the alpha band."""
        for background_mask in self.backgrounds:
            is_background = background_mask.background.match_cells(cells)
            if is_background.any():
                is_background &= background_mask.read(window)
                np.copyto(cells, np.nan, where=is_background)
            if is_background.any():
                log_undeclared_nodata(self.label, str(background_mask.background))
        for band, values in zip(self.bands, cells, strict=True):
            if band.has_mask:
                with self.reader.pool.acquire_dataset() as dataset:
                    values[dataset.read_mask(band.number, window)] = np.nan
        if self.alpha_band_number:
            opacity = self.reader.read_window([self.alpha_band_number], window)[0]
            cells[:, opacity == 0] = np.nan


def _detect_sentinels(
    band: FileBand, sampled_cells: np.ndarray, is_photo: bool
) -> tuple[list[Range], list[float]]:
    """Return a band's sentinel ranges, and its repeated outliers, which may be data or nodata.

    The sentinels in `sampled_cells` are set to NaN in place.
    """
    include_255 = not (is_photo or band.declares_nodata)
    sentinel_ranges = [
        (low, high)
        for low, high in find_sentinel_ranges(sampled_cells, band.raw_type, include_255)
        if low != band.ignored_nodata
    ]
    range_array = np.array(sentinel_ranges, sampled_cells.dtype).reshape(-1, 2)
    mask_ranges(sampled_cells.ravel(), range_array)
    outlier_values = [
        value
        for value in find_repeated_outliers(sampled_cells)
        if value != band.ignored_nodata and (value < 0 or not band.declares_nodata)
    ]
    return sentinel_ranges, outlier_values


def _read_as_float(dataset: RasterDataset, bands: list[FileBand], window: Window) -> np.ndarray:
    """Return the stored values, in the smallest floating-point dtype that holds them exactly."""
    native_dtype = np.result_type(*{band.raw_type for band in bands})
    cells = np.empty((len(bands), *window.shape), native_dtype)
    dataset.read_into(cells, [band.number for band in bands], window)
    return cells.astype(get_exact_float_dtype(native_dtype), copy=False)


def _read_grid(dataset: RasterDataset, crs_override: str, label: str) -> Grid:
    variable_names = format_list(dataset.list_subdataset_names(), max_count=5, max_length=40)
    require(
        dataset.band_count,
        f"{label} holds several rasters or variables ({variable_names}). Load the one that you "
        "want as a layer.",
    )
    transform = dataset.get_transform()
    require(
        transform not in PIXEL_TRANSFORMS or not dataset.has_control_points(),
        f"{label} is georeferenced only by control points, and has no geotransform. Warp it first.",
    )
    return build_grid(dataset.height, dataset.width, transform, crs_override or dataset.get_crs())
