"""A readers-writer lock that prevents a deadlock between GDAL's block cache and Python's GIL.

A thread that reads or writes cells may evict a modified block of another dataset. If the disk is
full, it then needs the GIL to log the error. rasterio holds the GIL while it closes that dataset
or shrinks the cache, and both wait for the eviction. So they must not overlap with any cell access.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_entry_lock = threading.Lock()  # while this lock is held, no thread can enter `acquire_shared`
_condition = threading.Condition()
_shared_count = 0


@contextmanager
def acquire_shared() -> Iterator[None]:
    """Hold the lock for one call that reads or writes cells. It is not reentrant."""
    global _shared_count
    with _entry_lock, _condition:
        _shared_count += 1
    try:
        yield
    finally:
        with _condition:
            _shared_count -= 1
            _condition.notify_all()


@contextmanager
def acquire_exclusive() -> Iterator[None]:
    """Wait until no thread reads or writes cells, and keep them waiting during the block."""
    with _entry_lock:
        with _condition:
            _condition.wait_for(lambda: not _shared_count)
        yield
