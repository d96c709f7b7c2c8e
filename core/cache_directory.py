"""The location of the compiled kernels. This module imports neither numba nor NumPy."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from zlib import crc32

PACKAGE_NAME = __name__.partition(".")[0]
CORE_DIRECTORY = Path(__file__).resolve().parent


def is_cache_shared() -> bool:
    """Return whether `NUMBA_CACHE_DIR` is set, in which case other copies may use the cache."""
    return bool(os.environ.get("NUMBA_CACHE_DIR"))


@cache
def get_cache_directory() -> Path:
    """Create and return the cache directory, or raise `OSError` if no candidate is writable.

    The candidates are `NUMBA_CACHE_DIR`, the package itself, and the user's cache directory.
    """
    user_directory = (
        os.environ.get("XDG_CACHE_HOME")
        or os.environ.get("LOCALAPPDATA")
        or os.path.expanduser("~/.cache")  # noqa: PTH111  # Path.home() raises without a home
    )
    candidates = [
        CORE_DIRECTORY / "__pycache__" / "kernels",
        Path(user_directory, PACKAGE_NAME, f"kernels-{crc32(bytes(CORE_DIRECTORY)):08x}"),
    ]
    if is_cache_shared():
        candidates.insert(0, Path(os.environ["NUMBA_CACHE_DIR"], PACKAGE_NAME))
    for directory in candidates:
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=directory).close()
            return directory
    raise OSError(
        f"Cannot store compiled kernels in {' or '.join(map(str, candidates))}. "
        "Set NUMBA_CACHE_DIR to a writable directory."
    )
