"""Read the stored values of a raster file, with the strategy that suits its block layout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ..io.raster_reader import RasterDataset, is_geotiff
from .chunks import chunk_store
from .dataset_pool import DatasetPool
from .grid import Window

MIN_CHUNK_SIDE = 256  # cells, for tiled files
MIN_CHUNK_ROWS = 32  # for striped files
# A file whose blocks (all bands together) exceed this size is read by one thread, because each open
# GDAL dataset would hold two copies of a block.
MAX_PARALLEL_BLOCK_BYTES = 64 << 20
MAX_INSPECTED_VRT_SOURCES = 200  # Opening more source files costs more time than it can save.
# Other drivers, such as VRT and SENTINEL2, may decode far larger blocks than they declare.
DRIVERS_WITH_NATIVE_BLOCKS = ("GTiff", "JP2OpenJPEG", "GPKG", "HFA")


class RawReader:
    """Reads unscaled, unmasked values, through the chunk store of the run where possible."""

    def __init__(self, pool: DatasetPool, dataset: RasterDataset, has_mask: bool) -> None:
        self.full_window = Window(0, 0, dataset.height, dataset.width)
        band_numbers = range(1, dataset.band_count + 1)
        self._band_dtypes = [dataset.get_band_dtype(number) for number in band_numbers]
        self.block_shape = dataset.get_block_shape()
        block_height, block_width = self.block_shape
        self._is_vrt = dataset.driver_name == "VRT"
        self.is_striped = block_width == dataset.width and not self._is_vrt

        cell_bytes = sum(dtype.itemsize for dtype in self._band_dtypes)
        block_bytes = block_height * block_width * cell_bytes
        is_serial = self.is_striped or block_bytes > MAX_PARALLEL_BLOCK_BYTES
        self.pool = DatasetPool(pool.path, pool.open_options, pool.label, is_serial)
        self._chunk_pool = DatasetPool(pool.path, pool.open_options, pool.label)
        # A mask band is read through GDAL's block cache, so such a file is not also cached in
        # `ChunkStore`.
        self.chunk_shape = None if has_mask else _choose_chunk_shape(dataset, cell_bytes)

    def _get_common_dtype(self, band_numbers: Sequence[int]) -> np.dtype:
        return np.result_type(*{self._band_dtypes[number - 1] for number in band_numbers})

    def get_cell_bytes(self, band_numbers: Sequence[int]) -> int:
        """Return the bytes per cell of these bands together, in their common dtype."""
        return len(band_numbers) * self._get_common_dtype(band_numbers).itemsize

    def read_window(
        self, band_numbers: list[int], window: Window, dtype: DTypeLike | None = None
    ) -> np.ndarray:
        """Return (band, row, column) values, in `dtype` or else in the bands' common dtype."""
        native_dtype = self._get_common_dtype(band_numbers)
        # A VRT may skip rounding to its integer type when it is read as floats. Chunks hold the
        # native dtype, so a VRT is always read in that dtype to give the same values either way.
        buffer_dtype = native_dtype if dtype is None or self._is_vrt else dtype
        out = np.empty((len(band_numbers), *window.shape), buffer_dtype)
        store = chunk_store.get()
        if not (store and store.read_into(self, band_numbers, window, out)):
            with self.pool.acquire_dataset() as dataset:
                dataset.read_into(out, band_numbers, window)
        return out if dtype is None else out.astype(dtype, copy=False)

    def decode_window(
        self, band_numbers: Sequence[int], window: Window, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Read `window` into `out` for `ChunkStore`, leaving no copy in GDAL's block cache."""
        if out is None:
            out = np.empty((len(band_numbers), *window.shape), self._get_common_dtype(band_numbers))
        with self._chunk_pool.acquire_dataset() as dataset:
            dataset.read_into(out, band_numbers, window)
            dataset.release_cached_blocks()
        return out


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def _choose_chunk_shape(dataset: RasterDataset, cell_bytes: int) -> tuple[int, int] | None:
    """Return the height and width of independently decodable chunks, or None for no chunks."""
    block_height, block_width = dataset.get_block_shape()
    is_tiff = dataset.driver_name == "GTiff"
    if dataset.driver_name == "VRT":
        return (MIN_CHUNK_ROWS, dataset.width) if _is_stack_of_striped_tiffs(dataset) else None
    if block_width == dataset.width:
        # Only a TIFF records the offset of each strip. Other formats, such as PNG, can only be
        # decoded from the first row.
        if not is_tiff:
            return None
        second_strip_offset, _ = dataset.get_tiff_block_range(1, row=1, col=0)
        if not second_strip_offset:
            return None
        return _round_up(MIN_CHUNK_ROWS, block_height), block_width
    if is_tiff and not dataset.is_compressed():
        return None  # Reading an uncompressed tile again is as fast as copying it from a cache.
    if dataset.driver_name not in DRIVERS_WITH_NATIVE_BLOCKS:
        return None
    # Each chunk has a fixed overhead under the global interpreter lock, so chunks have more cells
    # where `cell_bytes` is small.
    chunk_height = MIN_CHUNK_SIDE * (2 if cell_bytes <= 2 else 1)
    chunk_width = chunk_height * (2 if cell_bytes == 1 else 1)
    return _round_up(chunk_height, block_height), _round_up(chunk_width, block_width)


def _is_stack_of_striped_tiffs(vrt: RasterDataset) -> bool:
    """Return whether a VRT only stacks striped TIFFs on its own grid, as from Build Virtual Raster.

    Other VRTs are not chunked. A full-width chunk of a mosaic would decode every source file
    along it, and values that GDAL resamples depend on the window that is read.
    """
    source_paths = vrt.list_vrt_sources()
    return (
        0 < len(source_paths) <= MAX_INSPECTED_VRT_SOURCES
        and "subClass" not in vrt.get_vrt_xml()
        and all(_is_striped_tiff_on_grid(path, vrt) for path in source_paths)
    )


def _is_striped_tiff_on_grid(path: str, vrt: RasterDataset) -> bool:
    """Return whether `path` is a TIFF on the grid of `vrt`, with at least 4 strips per chunk."""
    if not is_geotiff(path):
        return False
    tiff = RasterDataset(path)
    try:
        block_height, block_width = tiff.get_block_shape()
        tiff_grid = [tiff.height, tiff.width, *tiff.get_transform()]
        vrt_grid = [vrt.height, vrt.width, *vrt.get_transform()]
        return (
            np.allclose(tiff_grid, vrt_grid, rtol=1e-12, atol=0)
            and block_width == tiff.width
            and 4 * block_height <= MIN_CHUNK_ROWS
            and _choose_chunk_shape(tiff, cell_bytes=1) is not None
        )
    finally:
        tiff.close()
