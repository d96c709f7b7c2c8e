"""Read rasters with GDAL's Python bindings."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from osgeo import gdal, gdal_array

from ..raster_types import BandProperties, PixelWindow


class RasterHandle:
    """The calls on which `RasterDataset` is built. Band numbers start at 1."""

    def __init__(self, path: str, open_options: Sequence[str] = ()) -> None:
        """Open the raster at `path` for reading, with the GDAL driver's `open_options`."""
        self._dataset = gdal.OpenEx(path, gdal.OF_RASTER, open_options=list(open_options))
        self.path: str = self._dataset.GetDescription()
        self.driver_name: str = self._dataset.GetDriver().ShortName
        self.band_count: int = self._dataset.RasterCount
        self.height: int = self._dataset.RasterYSize
        self.width: int = self._dataset.RasterXSize

    def close(self) -> None:
        with suppress(RuntimeError):
            self._dataset.Close()

    def get_transform(self) -> tuple[float, ...]:
        """Return the six coefficients of the geotransform, in GDAL's order."""
        return self._dataset.GetGeoTransform()

    def get_crs(self) -> str:
        """Return the CRS as WKT, or an empty string if the file has none."""
        return self._dataset.GetProjection()

    def count_ground_control_points(self) -> int:
        return self._dataset.GetGCPCount()

    def get_metadata(self, domain: str = "") -> dict[str, str]:
        return self._dataset.GetMetadata(domain)

    def get_vrt_xml(self) -> str:
        return self._dataset.GetMetadata("xml:VRT")[0]

    def list_files(self) -> list[str]:
        """Return the main file, its sidecar files and, for a VRT, its direct source files."""
        return self._dataset.GetFileList() or []

    def get_block_shape(self) -> tuple[int, int]:
        """Return the height and width of the blocks (tiles or strips) of the first band."""
        block_width, block_height = self._dataset.GetRasterBand(1).GetBlockSize()
        return block_height, block_width

    def get_band_metadata_item(self, band_number: int, key: str, domain: str) -> str | None:
        return self._dataset.GetRasterBand(band_number).GetMetadataItem(key, domain)

    def get_band_dtype(self, band_number: int) -> np.dtype:
        """Return the NumPy dtype in which the file stores the band."""
        data_type = self._dataset.GetRasterBand(band_number).DataType
        return np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(data_type))

    def is_alpha_band(self, band_number: int) -> bool:
        band = self._dataset.GetRasterBand(band_number)
        return band.GetColorInterpretation() == gdal.GCI_AlphaBand

    def get_band_properties(self, band_number: int) -> BandProperties:
        band = self._dataset.GetRasterBand(band_number)
        return BandProperties(
            description=band.GetDescription(),
            unit=band.GetUnitType(),
            nodata=band.GetNoDataValue(),
            scale=band.GetScale(),
            offset=band.GetOffset(),
            category_names=band.GetCategoryNames() or (),
            mask_flags=band.GetMaskFlags(),
            metadata=band.GetMetadata(),
        )

    def read_palette(self, band_number: int) -> np.ndarray:
        """Return the colour table as (entry, RGB), with no entries if the band has none."""
        table = self._dataset.GetRasterBand(band_number).GetColorTable()
        entry_count = table.GetCount() if table else 0
        return np.array([table.GetColorEntry(index)[:3] for index in range(entry_count)], np.int64)

    def read_into(self, out: np.ndarray, band_numbers: Sequence[int], window: PixelWindow) -> None:
        """Fill `out`, of shape (band, row, column), with the stored values cast to its dtype."""
        row, col, height, width = window
        buffer = out if len(out) > 1 else out[0]
        self._dataset.ReadAsArray(col, row, width, height, buf_obj=buffer, band_list=band_numbers)

    def read_mask(self, band_number: int, window: PixelWindow) -> np.ndarray:
        """Return a (row, column) array that is true where the band's mask marks nodata."""
        row, col, height, width = window
        mask_band = self._dataset.GetRasterBand(band_number).GetMaskBand()
        return mask_band.ReadAsArray(col, row, width, height) == 0

    def has_stored_blocks(self, band_number: int, window: PixelWindow) -> bool:
        """Return whether a sparse file stores any block of `window`; True if it cannot tell."""
        status = self._get_coverage(band_number, window, gdal.GDAL_DATA_COVERAGE_STATUS_DATA)
        return status != gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY

    def has_omitted_blocks(self, band_number: int, window: PixelWindow) -> bool:
        """Return whether a sparse file omits any block of `window`; False if it cannot tell."""
        empty_flag = gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY
        return bool(self._get_coverage(band_number, window, empty_flag) & empty_flag)

    def _get_coverage(self, band_number: int, window: PixelWindow, stop_flag: int) -> int:
        """Return GDAL's coverage flags. The scan ends at the first block that has `stop_flag`."""
        row, col, height, width = window
        band = self._dataset.GetRasterBand(band_number)
        return band.GetDataCoverageStatus(col, row, width, height, stop_flag)[0]

    def release_cached_blocks(self) -> None:
        """Remove this dataset's blocks from GDAL's block cache."""
        self._dataset.FlushCache()


def is_geotiff(path: str) -> bool:
    return bool(gdal.IdentifyDriverEx(path, allowed_drivers=["GTiff"]))


def is_raster(path: str) -> bool:
    return bool(gdal.IdentifyDriverEx(path, gdal.OF_RASTER))


def get_block_cache_bytes() -> int:
    """Return the current size of GDAL's block cache, which the whole process shares."""
    return gdal.GetCacheUsed()


def limit_block_cache(max_bytes: int | None) -> None:
    """Do nothing: the limit is a setting of QGIS, so callers watch `get_block_cache_bytes`."""
