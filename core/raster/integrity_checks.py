"""Detect truncated and missing files, which GDAL would read as zeros or report late in a run."""

from __future__ import annotations

from ..errors import require
from ..io.netcdf_header import compute_netcdf_file_size
from ..io.raster_reader import RasterDataset
from ..io.virtual_files import get_file_size, read_file_head

# GDAL reports truncation in these formats itself, so only their existence is checked.
SELF_CHECKING_SUFFIXES = (".tif", ".tiff", ".jp2")
CLASSIC_NETCDF_SIGNATURE = b"CDF"


def list_verified_files(dataset: RasterDataset, label: str) -> list[str]:
    """Return all files that `dataset` reads, including those of nested VRTs.

    Raises `InputError`, naming the raster by `label`, if a file is missing or truncated.
    """
    paths = dataset.list_files()
    if dataset.driver_name != "VRT":
        min_size = _compute_min_file_size(dataset, paths[0]) if paths else 0
        require(
            not min_size or (get_file_size(paths[0]) or 0) >= min_size,
            f"The file of {label} is truncated. Copy or download it again.",
        )
        return paths
    has_raw_sources = "VRTRawRasterBand" in dataset.get_vrt_xml()
    for source_path in dataset.list_vrt_sources():
        if has_raw_sources or source_path.lower().endswith(SELF_CHECKING_SUFFIXES):
            is_uri = ":" in source_path[2:]  # The slice skips a Windows drive letter.
            require(
                is_uri or get_file_size(source_path) is not None,
                f"{label} needs {source_path}, which is missing. Restore it, or build the VRT "
                "again.",
            )
        else:
            paths += list_verified_files(RasterDataset(source_path), f"{source_path} in {label}")
    return paths


def _compute_min_file_size(dataset: RasterDataset, path: str) -> int:
    """Return the bytes that an uncompressed ENVI or classic NetCDF file needs; 0 for others."""
    if dataset.driver_name == "ENVI":
        header = dataset.get_metadata("ENVI")
        if header.get("file_compression", "0") != "0":
            return 0
        value_count = dataset.band_count * dataset.height * dataset.width
        data_bytes = value_count * dataset.get_band_dtype(1).itemsize
        return int(header.get("header_offset", 0)) + data_bytes
    if dataset.driver_name == "netCDF":
        signature = read_file_head(path, len(CLASSIC_NETCDF_SIGNATURE), f"Cannot read {path}.")
        if signature == CLASSIC_NETCDF_SIGNATURE:
            return compute_netcdf_file_size(path)
    return 0
