"""Write one GeoTIFF tile by tile, and verify that the file is complete."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from ..errors import InputError, require
from ..io.errors import translate_gdal_errors
from ..io.raster_reader import RasterDataset
from ..io.raster_types import BandHeader, RasterHeader, RasterShape
from ..io.raster_writer import GeoTiffDataset
from .grid import Grid, Window

# Only integer rasters are compressed by default. For floating-point values DEFLATE takes longer
# than the computation, and QGIS for macOS lacks the faster ZSTD.
INTEGER_CREATION_OPTIONS = {"COMPRESS": "DEFLATE", "ZLEVEL": "1"}
FLOAT_PREDICTOR = "3"
MAX_TIFF_BANDS = 65535
DISK_SPACE_PROBE_BYTES = 1 << 16
WRITE_ERROR_MESSAGE = "Cannot write the output. Check the free disk space, and CREATION_OPTIONS."

OutputBands = Sequence[tuple[str, Mapping[str, str]]]  # the name and metadata of each band


@dataclass(frozen=True)
class RasterOutputSpec:
    """An output file for some bands of a result. A class raster has an integer `dtype`."""

    path: Path | None  # None computes only the preview
    bands: range | None = None  # indices among the bands of the result; None selects all
    dtype: type[np.number] = np.float32
    nodata: float = math.nan
    metadata: Mapping[str, str] = field(default_factory=dict)
    categories: Mapping[int, str] | None = None  # class names by value


def build_header(spec: RasterOutputSpec, grid: Grid, bands: OutputBands) -> RasterHeader:
    """Return the georeferencing, nodata value and band metadata to write for `spec`."""
    is_georeferenced = grid.transform != Grid(1, 1).transform
    class_names = spec.categories or {}
    category_count = max(class_names, default=-1) + 1
    return RasterHeader(
        transform=grid.transform if is_georeferenced else None,
        crs=grid.crs,
        metadata=spec.metadata,
        nodata=spec.nodata,
        categories=[class_names.get(value, "") for value in range(category_count)],
        bands=[BandHeader(name, metadata.get("unit", ""), metadata) for name, metadata in bands],
    )


def create_geotiff(
    path: str, shape: RasterShape, dtype: type[np.number], options: Mapping[str, str]
) -> GeoTiffDataset:
    """Create a GeoTIFF of (band, row, column) `shape`, with `options` adapted to `dtype`."""
    if np.issubdtype(dtype, np.integer):
        options = INTEGER_CREATION_OPTIONS | dict(options)
        if options.get("PREDICTOR") == FLOAT_PREDICTOR:
            del options["PREDICTOR"]
    return GeoTiffDataset(path, shape, dtype, options)


class GeoTiffWriter:
    """A context manager that creates the file of `spec`, and closes and verifies it on exit."""

    def __init__(
        self, spec: RasterOutputSpec, grid: Grid, bands: OutputBands, options: Mapping[str, str]
    ) -> None:
        self.spec = spec
        self.grid = grid
        require(
            len(bands) <= MAX_TIFF_BANDS,
            f"The output would have {len(bands):,} bands, and a GeoTIFF holds "
            f"{MAX_TIFF_BANDS:,}. Choose fewer bands or measures.",
        )
        shape = len(bands), grid.height, grid.width
        with translate_gdal_errors(WRITE_ERROR_MESSAGE):
            self._dataset = create_geotiff(str(spec.path), shape, spec.dtype, options)
            self._dataset.write_header(build_header(spec, grid, bands))
            self._block_shape = self._dataset.get_block_shape()

    def __enter__(self) -> GeoTiffWriter:
        return self

    def write_tile(self, first_band_index: int, tile: Window, cells: np.ndarray) -> None:
        """Write (band, row, column) `cells`, in which NaN is nodata, to consecutive bands."""
        # A block that is flushed while incomplete would be stored a second time when completed.
        should_flush = self._completes_blocks(tile)
        with translate_gdal_errors(WRITE_ERROR_MESSAGE):
            for band_number, values in enumerate(cells, first_band_index + 1):
                if not math.isnan(self.spec.nodata):
                    values = np.where(np.isnan(values), self.spec.nodata, values)
                    values = values.astype(self.spec.dtype)
                self._dataset.write_band(band_number, values, tile.row, tile.col)
                if should_flush:
                    self._dataset.flush_band(band_number)

    def _completes_blocks(self, tile: Window) -> bool:
        """Return whether writing `tile` leaves no block of the file partly written."""
        block_height, block_width = self._block_shape
        ends_block_row = tile.bottom % block_height == 0 or tile.bottom == self.grid.height
        is_block_aligned = tile.row % block_height == 0 and tile.right % block_width == 0
        return ends_block_row and (is_block_aligned or tile.right == self.grid.width)

    def __exit__(self, exception_type: type | None, *exception_details: object) -> None:
        if exception_type:
            # A failure to close must not replace the exception that is propagating.
            with suppress(InputError), translate_gdal_errors(WRITE_ERROR_MESSAGE):
                self._dataset.close()
            return
        with translate_gdal_errors(WRITE_ERROR_MESSAGE):
            self._dataset.close()
            if self.spec.path:
                _require_complete_file(self.spec.path)


def _require_complete_file(path: Path) -> None:
    """Raise an error if a GeoTIFF lacks a block. A failed write is not always reported."""
    file_size = path.stat().st_size
    dataset = RasterDataset(str(path))
    try:
        block_height, block_width = dataset.get_block_shape()
        for band_number, block_row, block_col in product(
            range(1, dataset.band_count + 1),
            range(math.ceil(dataset.height / block_height)),
            range(math.ceil(dataset.width / block_width)),
        ):
            offset, size = dataset.get_tiff_block_range(band_number, block_row, block_col)
            require(size and offset + size <= file_size, WRITE_ERROR_MESSAGE)
        written_paths = dataset.list_files()
    finally:
        dataset.close()
    # A file or sidecar that a full disk truncated cannot grow, so appending to it raises OSError.
    for written_path in written_paths:
        with Path(written_path).open("r+b") as file:
            original_size = file.seek(0, os.SEEK_END)
            file.write(bytes(DISK_SPACE_PROBE_BYTES))
            file.truncate(original_size)
