"""Files in directories and in archives, by GDAL virtual paths such as /vsitar/."""

from __future__ import annotations

from .backend import import_backend_module
from .errors import translate_gdal_errors

ARCHIVE_PREFIXES = {
    ".zip": "/vsizip/",
    ".tar": "/vsitar/",
    ".tar.gz": "/vsitar/",
    ".tgz": "/vsitar/",
}


def get_archive_root(path: str) -> str:
    """Return the virtual directory with an archive's contents; "" if `path` is no archive."""
    for suffix, prefix in ARCHIVE_PREFIXES.items():
        if path.lower().endswith(suffix):
            return path if path.startswith(prefix) else prefix + path
    return ""


def list_paths_recursively(directory: str) -> list[str]:
    """Return the paths of all files under a virtual directory, such as the root of an archive."""
    names = import_backend_module("virtual_files").list_names_recursively(directory)
    return [f"{directory}/{name}" for name in names if not name.endswith("/")]


def get_file_size(path: str) -> float | None:
    """Return the size in bytes: None if the file does not exist, infinite if it is unknown."""
    return import_backend_module("virtual_files").get_file_size(path)


def list_directory(path: str, error_prefix: str) -> list[str]:
    """Return the sorted entry names of `path`, without hidden ones. Empty if it is no directory."""
    with translate_gdal_errors(error_prefix):
        names = import_backend_module("virtual_files").list_directory(path)
    return sorted(name for name in names if not name.startswith("."))


def read_file_head(path: str, max_bytes: int, error_prefix: str) -> bytes:
    """Return the first `max_bytes` bytes of a file, or all of a smaller file."""
    with translate_gdal_errors(error_prefix):
        return import_backend_module("virtual_files").read_file_head(path, max_bytes)
