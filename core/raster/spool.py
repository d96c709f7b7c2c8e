"""Cache an expensive source in memory or a temporary file, for repeated passes."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Sequence
from functools import cached_property
from io import BufferedRandom

import numpy as np

from ..errors import InputError
from .engine import Engine
from .grid import Grid, Window
from .source import Source

IN_MEMORY_BYTES = 128 << 20


class BlockSpool(Source):
    """A source that stores square blocks of `side` cells. A block that was not added is nodata.

    Blocks beyond `IN_MEMORY_BYTES` go to an unnamed temporary file, which only this process can
    read.
    """

    is_shareable = False

    def __init__(self, grid: Grid, names: Sequence[str], side: int) -> None:
        self.grid = grid
        self.names = tuple(names)
        self.side = side
        self._lock = threading.Lock()
        self._blocks_in_memory: dict[Window, np.ndarray] = {}
        self._file_offsets: dict[Window, int] = {}
        self._free_bytes = IN_MEMORY_BYTES

    def add_block(self, block: Window, cells: np.ndarray) -> None:
        """Store the (band, row, column) `cells` of `block`. Add all blocks before any read."""
        self._free_bytes -= cells.nbytes
        if self._free_bytes >= 0:
            self._blocks_in_memory[block] = cells
        else:
            self._write_block(block, cells)

    def _write_block(self, block: Window, cells: np.ndarray) -> None:
        """Append the `cells` of the window `block` to the temporary file, and record the offset."""
        try:
            self._file_offsets[block] = self._file.tell()
            self._file.write(np.ascontiguousarray(cells, self.dtype).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                "Check the free disk space there."
            ) from error

    @cached_property
    def _file(self) -> BufferedRandom:
        """The temporary file of the blocks that exceed the memory limit, created on first use."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def read_inside(self, window: Window) -> np.ndarray:
        """Return `window` as (band, row, column), from the blocks cached in memory or on disk."""
        cells = np.empty((len(self.names), *window.shape), self.dtype)
        for block in self.grid.window.find_overlapping_blocks(window, self.side):
            overlap = block.clip_to(window)
            cells[overlap.get_slices_in(window)] = self._read_block(block)[
                overlap.get_slices_in(block)
            ]
        return cells

    def _read_block(self, block: Window) -> np.ndarray:
        """Return the cached (band, row, column) cells of `block`, from memory or the file."""
        if block in self._blocks_in_memory:
            return self._blocks_in_memory[block]
        if block not in self._file_offsets:
            return self.create_nodata_array(block)
        cells = np.empty((len(self.names), *block.shape), self.dtype)
        with self._lock:
            self._file.seek(self._file_offsets[block])
            self._file.readinto(cells.data.cast("B"))
        return cells


class SpooledSource(BlockSpool):
    """A source that is computed once, by the constructor."""

    def __init__(self, source: Source, engine: Engine, progress_fraction: float) -> None:
        super().__init__(source.grid, source.names, engine.choose_tile_side([source]))
        self.label = source.label
        self.dtype = source.dtype
        self._metadata = source.band_metadata
        for _, block, cells in engine.iter_tiles([source], progress_fraction, last_pass=False):
            self.add_block(block, cells)

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        """The metadata items to write for each band of an output file."""
        return self._metadata
