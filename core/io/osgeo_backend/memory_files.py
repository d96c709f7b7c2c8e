"""File operations on /vsimem with GDAL's Python bindings."""

from contextlib import suppress

from osgeo import gdal


def create_directory(memory_directory: str) -> None:
    gdal.MkdirRecursive(memory_directory, 0o755)


def write_bytes(memory_path: str, content: bytes) -> None:
    gdal.FileFromMemBuffer(memory_path, content)


def get_buffer(memory_path: str) -> bytes:
    """Return the content without copying it. It is valid only until the file changes."""
    return gdal.VSIGetMemFileBuffer_unsafe(memory_path) or b""


def rename_file(old_memory_path: str, new_memory_path: str) -> None:
    gdal.Rename(old_memory_path, new_memory_path)


def remove_file(memory_path: str) -> None:
    gdal.Unlink(memory_path)


def remove_directory(memory_directory: str) -> None:
    with suppress(RuntimeError):
        gdal.RmdirRecursive(memory_directory)
