"""Free in-memory files. Only QGIS's table outputs need the other operations on them."""

from rasterio.io import MemoryFile


def remove_directory(memory_directory: str) -> None:
    # Closing a MemoryFile removes its whole directory.
    MemoryFile(dirname=memory_directory.removeprefix("/vsimem/")).close()
