"""A pool of open datasets for one raster, because a dataset is not thread-safe."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from ..io.errors import translate_gdal_errors
from ..io.raster_reader import RasterDataset
from .block_cache import block_cache_budget
from .idle_datasets import IdleDatasetCache


class DatasetPool:
    """Opens a raster once for each concurrent reader. An unpickled copy opens its own datasets.

    With `is_serial`, threads wait for a single dataset, and so share its decoded blocks.
    """

    def __init__(
        self, path: str, open_options: Sequence[str], label: str, is_serial: bool = False
    ) -> None:
        self.path = path
        self.open_options = tuple(open_options)
        self.label = label
        self.is_serial = is_serial
        self._idle_cache = IdleDatasetCache()
        self._serial_lock = threading.Lock() if is_serial else nullcontext()

    def __reduce__(self) -> tuple[Any, ...]:
        return DatasetPool, (self.path, self.open_options, self.label, self.is_serial)

    @contextmanager
    def acquire_dataset(self) -> Iterator[RasterDataset]:
        """Yield a dataset for this thread's exclusive use. GDAL errors become `InputError`."""
        message = f"Cannot read {self.label}. Check that the file exists and is not damaged."
        with self._serial_lock, translate_gdal_errors(message):
            dataset = self._idle_cache.pop_dataset()
            if dataset is None:
                dataset = RasterDataset(self.path, self.open_options)
            try:
                yield dataset
            except BaseException:
                # The traceback would keep the dataset open, which locks its file on Windows.
                dataset.close()
                raise
            self._idle_cache.add_dataset(dataset)
            del dataset
            block_cache_budget.enforce_limit()
