"""Keep datasets open between reads, within a limit on the open files of the process."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING
from weakref import WeakSet

if TYPE_CHECKING:  # Arrays are processed without GDAL.
    from ..io.raster_reader import RasterDataset

# Operating systems allow 256 or 1,024 open files per process, and each QGIS layer uses one.
MAX_IDLE_DATASETS = 160

_lock = threading.Lock()
_caches: WeakSet[IdleDatasetCache] = WeakSet()


class IdleDatasetCache:
    """The open datasets of one raster that no thread is reading.

    Removing a dataset from `datasets` closes it and frees its blocks in GDAL's block cache.
    """

    def __init__(self) -> None:
        self.datasets: list[RasterDataset] = []
        self.last_use_time = 0.0

    def pop_dataset(self) -> RasterDataset | None:
        """Return an idle dataset, or None after closing enough others that one can be opened."""
        with _lock:
            if self.datasets:
                return self.datasets.pop()
        close_idle_datasets(keep_count=MAX_IDLE_DATASETS - 1)
        return None

    def add_dataset(self, dataset: RasterDataset) -> None:
        with _lock:
            self.datasets.append(dataset)
            self.last_use_time = time.monotonic()
            _caches.add(self)


def close_idle_datasets(keep_count: int = 0) -> None:
    """Close all but the `keep_count` most recently used idle datasets. Readers reopen them."""
    # This list holds the last references, so the datasets close on return, outside the lock.
    evicted_datasets = []
    with _lock:
        for cache in sorted(_caches, key=lambda cache: -cache.last_use_time):
            evicted_datasets += cache.datasets[keep_count:]
            del cache.datasets[keep_count:]
            keep_count -= len(cache.datasets)
            if not cache.datasets:
                _caches.discard(cache)
