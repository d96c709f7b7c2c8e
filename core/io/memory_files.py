"""File operations on /vsimem, GDAL's in-memory file system.

Both back ends can remove a directory. The other operations serve QGIS's table outputs, and exist
only in the osgeo back end.
"""

import secrets
from pathlib import Path

from .backend import import_backend_module
from .errors import translate_gdal_errors
from .virtual_files import get_file_size, list_paths_recursively

backend = import_backend_module("memory_files")


def generate_directory_name() -> str:
    """Return a unique in-memory directory path, without creating the directory."""
    return f"/vsimem/landgrain-{secrets.token_hex(8)}"


def create_directory(memory_directory: str) -> None:
    backend.create_directory(memory_directory)


def write_bytes(memory_path: str, content: bytes) -> None:
    backend.write_bytes(memory_path, content)


def rename_if_exists(old_memory_path: str, new_memory_path: str) -> None:
    if get_file_size(old_memory_path) is not None:
        backend.rename_file(old_memory_path, new_memory_path)


def move_to_disk(memory_directory: str, output_directory: Path) -> None:
    """Move all files under `memory_directory` to `output_directory`.

    Python writes the bytes, so a full disk raises OSError. Most vector drivers would ignore it.
    """
    with translate_gdal_errors("Cannot read a table back from memory."):
        for memory_path in list_paths_recursively(memory_directory):
            output_path = output_directory / memory_path.removeprefix(f"{memory_directory}/")
            output_path.parent.mkdir(exist_ok=True)
            output_path.write_bytes(backend.get_buffer(memory_path))
            backend.remove_file(memory_path)


def remove_directory(memory_directory: str) -> None:
    """Delete `memory_directory` and its files, if it exists."""
    with translate_gdal_errors("Cannot free the tables in memory."):
        backend.remove_directory(memory_directory)
