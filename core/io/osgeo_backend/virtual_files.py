"""Access files through GDAL's virtual file systems."""

from __future__ import annotations

from osgeo import gdal


def list_names_recursively(directory: str) -> list[str]:
    return gdal.ReadDirRecursive(directory) or []


def list_directory(path: str) -> list[str]:
    return gdal.ReadDir(path) or []


def get_file_size(path: str) -> int | None:
    status = gdal.VSIStatL(path)
    return None if status is None else status.size


def read_file_head(path: str, max_bytes: int) -> bytes:
    file = gdal.VSIFOpenL(path, "rb")
    if not file:
        raise RuntimeError(f"Cannot open {path}. Check its permissions.")
    try:
        return bytes(gdal.VSIFReadL(1, max_bytes, file) or b"")
    finally:
        gdal.VSIFCloseL(file)
