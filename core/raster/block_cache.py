"""Limit the part of GDAL's block cache that Landgrain's readers occupy."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..io.raster_reader import get_block_cache_bytes, limit_block_cache
from .idle_datasets import close_idle_datasets

BASE_CACHE_BYTES = 192 << 20  # GDAL block cache size allowed beyond what readers reserve
MAX_COMBINED_BYTES = 450 << 20  # caps the sum of reservations, but never a single one


class BlockCacheBudget:
    """Closes idle datasets when the block cache exceeds what the active readers have reserved.

    GDAL lets the cache grow to 5 percent of memory. In QGIS that maximum is the user's setting, so
    it is not changed. Closing a dataset frees the cached blocks of that dataset only. A back end
    that cannot measure the cache lowers the maximum instead, while there are reservations.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reservations: list[int] = []
        self._allowed_bytes = BASE_CACHE_BYTES
        self._external_bytes = 0  # estimated size of the blocks that belong to QGIS

    @contextmanager
    def reserve(self, byte_count: int = 0) -> Iterator[None]:
        """Raise the budget for a reader that needs `byte_count` cached bytes at a time."""
        with self._lock:
            self._reservations.append(byte_count)
            self._update_allowed_bytes()
        try:
            yield
        finally:
            with self._lock:
                self._reservations.remove(byte_count)
                self._update_allowed_bytes()

    def _update_allowed_bytes(self) -> None:
        """Recompute the size limit of GDAL's block cache from the readers' reservations."""
        combined_bytes = min(sum(self._reservations), MAX_COMBINED_BYTES)
        self._allowed_bytes = BASE_CACHE_BYTES + max([combined_bytes, *self._reservations])
        limit_block_cache(self._allowed_bytes if self._reservations else None)

    def enforce_limit(self) -> None:
        """Close all idle datasets if GDAL's block cache exceeds the budget."""
        used_bytes = get_block_cache_bytes()
        self._external_bytes = min(self._external_bytes, used_bytes)
        if used_bytes > self._external_bytes + self._allowed_bytes:
            close_idle_datasets()
            self._external_bytes = get_block_cache_bytes()


block_cache_budget = BlockCacheBudget()
