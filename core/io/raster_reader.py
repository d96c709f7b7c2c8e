"""Open a raster file, describe it and read windows of it.

Call everything here within `translate_gdal_errors`, which makes GDAL raise its errors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .backend import BACKEND_NAME
from .raster_types import BandDescription

if TYPE_CHECKING or BACKEND_NAME == "osgeo":
    from .osgeo_backend import raster_reader as backend
else:
    from .rasterio_backend import raster_reader as backend

# GDAL's mask flags.
GMF_ALL_VALID = 1
GMF_ALPHA = 4
GMF_NODATA = 8

is_geotiff = backend.is_geotiff
is_raster = backend.is_raster
get_block_cache_bytes = backend.get_block_cache_bytes
limit_block_cache = backend.limit_block_cache


class RasterDataset(backend.RasterHandle):
    """An open raster, for one thread at a time. Dropping the last reference closes the file.

    The inherited methods are documented in `osgeo_backend.raster_reader`.
    """

    def has_control_points(self) -> bool:
        """Return whether the file has ground control points or rational polynomial coefficients."""
        return bool(self.count_ground_control_points() or self.get_metadata("RPC"))

    def list_vrt_sources(self) -> list[str]:
        """Return the files of a VRT other than the VRT itself and its sidecar files."""
        return [path for path in self.list_files() if not path.startswith(self.path)]

    def list_subdataset_names(self) -> list[str]:
        """Return the names of the variables or rasters of a container such as NetCDF."""
        metadata = self.get_metadata("SUBDATASETS")
        return [uri.rpartition(":")[2] for key, uri in metadata.items() if key.endswith("_NAME")]

    def is_compressed(self) -> bool:
        return "COMPRESSION" in self.get_metadata("IMAGE_STRUCTURE")

    def get_tiff_block_range(self, band_number: int, row: int, col: int) -> tuple[int, int]:
        """Return the byte offset and size of the TIFF block at a block index; 0 if not stored."""
        offset = self.get_band_metadata_item(band_number, f"BLOCK_OFFSET_{col}_{row}", "TIFF")
        size = self.get_band_metadata_item(band_number, f"BLOCK_SIZE_{col}_{row}", "TIFF")
        return int(offset or 0), int(size or 0)

    def describe_band(self, band_number: int) -> BandDescription:
        band = self.get_band_properties(band_number)
        is_all_valid_or_alpha = band.mask_flags & (GMF_ALL_VALID | GMF_ALPHA)
        return BandDescription(
            number=band_number,
            name=band.description.strip(),
            unit=band.unit,
            dtype=self.get_band_dtype(band_number),
            nodata=band.nodata,
            scale=band.scale or 1.0,
            offset=band.offset or 0.0,
            categories=tuple(band.category_names) if any(band.category_names) else (),
            has_mask=not is_all_valid_or_alpha and band.mask_flags != GMF_NODATA,
            metadata=band.metadata,
        )
