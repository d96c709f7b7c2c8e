"""A cache of decoded chunks of raster files, shared by the threads of a run.

GDAL caches blocks per dataset, and each thread needs its own dataset. Without this cache, every
thread would decode again the blocks that its tile shares with a neighbouring tile: those under a
halo, and full-width strips. Spare capacity keeps the top rows of the raster for the next pass.
"""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import NamedTuple, Protocol

import numpy as np

from .grid import Window

CAPACITY_BYTES = 256 << 20
# The number of chunks of one file that the running tasks need at the same time.
TILED_WORKING_SET_CHUNKS = 9
STRIPED_WORKING_SET_CHUNKS = 24
OVERLAP_ROWS = 1024  # raster rows that stay cached between one row of tiles and the next
THREAD_MEMORY_CHUNKS = 6  # memory that a thread retains after decoding, in multiples of a chunk
# Extra columns of chunks to budget for when a raster is processed in vertical strips: one on each
# side of the strip, and one for tasks that start early.
MARGIN_CHUNK_COLUMNS = 3

# The cache of decompressed raster chunks. `Engine` sets it for the duration of each local task; on
# Dask workers it is None.
chunk_store: ContextVar[ChunkStore | None] = ContextVar("chunk_store", default=None)


class ChunkedFile(Protocol):
    """What the store needs of a file. `RawReader` implements it."""

    full_window: Window
    chunk_shape: tuple[int, int] | None  # None if chunks cannot be decoded independently

    def get_cell_bytes(self, band_numbers: Sequence[int]) -> int:
        """Return the bytes that one cell occupies in all of `band_numbers` together."""

    def decode_window(
        self, band_numbers: Sequence[int], window: Window, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Decompress `window` of `band_numbers` into the (band, row, column) array `out`."""


FileReads = Iterable[tuple[ChunkedFile, Sequence[int]]]  # files with the band numbers to read
BandsByFile = dict[ChunkedFile, list[int]]
ChunkKey = tuple[ChunkedFile, Window]


def _group_bands_by_file(reads: FileReads) -> BandsByFile:
    bands_by_file: BandsByFile = {}
    for file, band_numbers in reads:
        bands_by_file[file] = sorted({*bands_by_file.get(file, ()), *band_numbers})
    return bands_by_file


def _sum_bytes(bands_by_file: BandsByFile, count_cells: Callable[[ChunkedFile], float]) -> float:
    """Return the memory for `count_cells(file)` cells of the listed bands of each file."""
    return sum(
        count_cells(file) * file.get_cell_bytes(band_numbers)
        for file, band_numbers in bands_by_file.items()
    )


def _is_tiled(file: ChunkedFile) -> bool:
    return bool(file.chunk_shape and file.chunk_shape[1] < file.full_window.width)


def _count_working_set_cells(file: ChunkedFile) -> float:
    """Return the cells of `file` that running tasks need cached; infinite if it has no chunks."""
    if file.chunk_shape is None:
        return math.inf
    chunk_count = TILED_WORKING_SET_CHUNKS if _is_tiled(file) else STRIPED_WORKING_SET_CHUNKS
    return chunk_count * math.prod(file.chunk_shape)


def estimate_decoding_bytes(reads: FileReads) -> int:
    """Return the memory that one thread needs to decode the tiled files, one file at a time."""
    chunk_sizes = [
        math.prod(file.chunk_shape or ()) * file.get_cell_bytes(band_numbers)
        for file, band_numbers in _group_bands_by_file(reads).items()
        if _is_tiled(file)
    ]
    return THREAD_MEMORY_CHUNKS * max(chunk_sizes, default=1)


def split_into_column_strips(
    full_window: Window, reads: FileReads, tile_side: int, halo: int
) -> list[Window]:
    """Split `full_window` into full-height strips that are processed one after another.

    Each strip is narrow enough that the chunks of one row of tiles are still cached for the next.
    """
    bands_by_file = _group_bands_by_file(reads)
    # Split only if all files are tiled: a file stored in full rows would be decoded again for each
    # column strip.
    if not bands_by_file or not all(map(_is_tiled, bands_by_file)):
        return [full_window]
    if _sum_bytes(bands_by_file, _count_working_set_cells) > CAPACITY_BYTES:
        return [full_window]
    chunk_shapes = [file.chunk_shape or () for file in bands_by_file]
    chunk_height, chunk_width = np.max(chunk_shapes, axis=0).tolist()
    cached_row_count = tile_side + 2 * max(halo, chunk_height)
    max_cached_width = CAPACITY_BYTES / _sum_bytes(bands_by_file, lambda _: cached_row_count)
    if full_window.width <= max_cached_width:
        return [full_window]
    width_step = tile_side * math.ceil(chunk_width / tile_side)
    usable_width = max_cached_width - MARGIN_CHUNK_COLUMNS * chunk_width
    strip_width = width_step * max(int(usable_width // width_step), 1)
    return full_window.split(full_window.height, strip_width)


class _Chunk(NamedTuple):
    band_numbers: list[int]
    cells: Future[np.ndarray]  # (band, row, column), once the decoding thread has finished
    byte_count: int


class _LruCache(OrderedDict[ChunkKey, _Chunk]):
    """Chunks in order from the least to the most recently used."""

    byte_count = 0

    def add_chunk(self, key: ChunkKey, chunk: _Chunk) -> None:
        self[key] = chunk
        self.byte_count += chunk.byte_count

    def discard_chunk(self, key: ChunkKey) -> None:
        if key in self:
            self.byte_count -= self.pop(key).byte_count


class ChunkStore:
    """Holds up to `CAPACITY_BYTES` of decoded chunks in two caches.

    The transient cache serves neighbouring tiles of the current pass. The persistent cache keeps
    the top rows of each file for the next pass.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.prepare_pass([], is_read_again=False)

    def prepare_pass(self, reads: FileReads, is_read_again: bool) -> None:
        """Declare the files and bands that the next scan of the raster `reads`, to size the cache.

        `is_read_again` says whether a later scan reads them too.
        """
        bands_by_file = _group_bands_by_file(reads)
        working_set_bytes = _sum_bytes(bands_by_file, _count_working_set_cells)
        total_bytes = _sum_bytes(bands_by_file, lambda file: file.full_window.cell_count)
        overlap_bytes = _sum_bytes(
            bands_by_file, lambda file: OVERLAP_ROWS * file.full_window.width
        )
        with self._lock:
            # Either all files are cached or none, so that this store and GDAL's block cache do
            # not both fill up.
            self._bands_by_file = bands_by_file if working_set_bytes <= CAPACITY_BYTES else {}
            if not self._bands_by_file:
                self._transient_cache = _LruCache()
                self._persistent_cache = _LruCache()
            self._transient_reserve_bytes = max(working_set_bytes, overlap_bytes)
            if not is_read_again:
                self._persistent_row_fraction = 0.0
            elif total_bytes <= CAPACITY_BYTES:
                self._persistent_row_fraction = 1.0
            else:
                spare_bytes = CAPACITY_BYTES - self._transient_reserve_bytes
                self._persistent_row_fraction = spare_bytes / total_bytes

    def read_into(
        self, file: ChunkedFile, band_numbers: list[int], window: Window, out: np.ndarray
    ) -> bool:
        """Copy `window` of `band_numbers` from cached chunks to `out`, decoding any that are
        absent.

        Return False, without reading, if these bands of `file` are not being cached.
        """
        pass_bands = self._bands_by_file.get(file, [])
        if file.chunk_shape is None or not set(band_numbers).issubset(pass_bands):
            return False
        chunk_windows = file.full_window.find_overlapping_blocks(window, *file.chunk_shape)
        chunk_cell_count = sum(chunk_window.cell_count for chunk_window in chunk_windows)
        # If this read covers only some bands or cells of its chunks, other reads will need the same
        # chunks.
        is_shared = band_numbers != pass_bands or 1 < window.cell_count < chunk_cell_count
        if not is_shared and not any(
            self._should_persist(file, chunk_window) or self._is_cached(file, chunk_window)
            for chunk_window in chunk_windows
        ):
            file.decode_window(band_numbers, window, out)
            return True
        # All chunks are requested before any is awaited, so that a thread never waits for another
        # while it still has chunks to decode itself.
        chunks = [
            self._get_or_decode_chunk(file, chunk_window, band_numbers, pass_bands)
            for chunk_window in chunk_windows
        ]
        for chunk_window, chunk in zip(chunk_windows, chunks, strict=True):
            overlap = chunk_window.clip_to(window)
            cells = chunk.cells.result()[overlap.get_slices_in(chunk_window)]
            if chunk.band_numbers != band_numbers:
                cells = cells[[chunk.band_numbers.index(number) for number in band_numbers]]
            out[overlap.get_slices_in(window)] = cells
        return True

    def _should_persist(self, file: ChunkedFile, chunk_window: Window) -> bool:
        """Return whether to keep a chunk cached for the next scan, which starts at the top rows."""
        return chunk_window.bottom <= self._persistent_row_fraction * file.full_window.height

    def _is_cached(self, file: ChunkedFile, chunk_window: Window) -> bool:
        key = file, chunk_window
        return key in self._persistent_cache or key in self._transient_cache

    def _get_or_decode_chunk(
        self,
        file: ChunkedFile,
        chunk_window: Window,
        required_bands: list[int],
        pass_bands: list[int],
    ) -> _Chunk:
        """Return a cached or pending chunk with `required_bands`, or decode all `pass_bands`."""
        key = file, chunk_window
        with self._lock:
            for cache in (self._transient_cache, self._persistent_cache):
                if key in cache and set(required_bands).issubset(cache[key].band_numbers):
                    cache.move_to_end(key)
                    return cache[key]
                cache.discard_chunk(key)
            byte_count = chunk_window.cell_count * file.get_cell_bytes(pass_bands)
            chunk = _Chunk(pass_bands, Future(), byte_count)
            if self._should_persist(file, chunk_window):
                self._persistent_cache.add_chunk(key, chunk)
            else:
                self._transient_cache.add_chunk(key, chunk)
            self._evict_to_capacity()
        try:
            chunk.cells.set_result(file.decode_window(pass_bands, chunk_window))
        except BaseException as error:
            chunk.cells.set_exception(error)
            raise
        return chunk

    def _evict_to_capacity(self) -> None:
        """Discard the least recently used chunks. The caller must hold the lock."""
        transient, persistent = self._transient_cache, self._persistent_cache
        while transient.byte_count + persistent.byte_count > CAPACITY_BYTES:
            exceeds_reserve = transient.byte_count > self._transient_reserve_bytes
            cache = transient if exceeds_reserve or not persistent else persistent
            cache.discard_chunk(next(iter(cache)))
