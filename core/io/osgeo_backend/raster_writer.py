"""Write rasters with GDAL's Python bindings."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike
from osgeo import gdal, gdal_array

from ..raster_types import RasterHeader, RasterShape
from .errors import close_output_dataset


class GeoTiffDataset:
    """A new GeoTIFF that is open for writing."""

    def __init__(
        self, path: str, shape: RasterShape, dtype: DTypeLike, options: Mapping[str, str]
    ) -> None:
        self._dataset = _create_dataset("GTiff", path, shape, dtype, options)

    def write_header(self, header: RasterHeader) -> None:
        _write_header(self._dataset, header)

    def get_block_shape(self) -> tuple[int, int]:
        """Return the height and width of the blocks (tiles or strips)."""
        block_width, block_height = self._dataset.GetRasterBand(1).GetBlockSize()
        return block_height, block_width

    def write_band(self, band_number: int, values: np.ndarray, row: int, col: int) -> None:
        """Write (row, column) `values` with their top left cell at `row` and `col`."""
        self._dataset.GetRasterBand(band_number).WriteArray(values, col, row)

    def flush_band(self, band_number: int) -> None:
        """Move the band's written blocks from GDAL's block cache to the file."""
        self._dataset.GetRasterBand(band_number).FlushCache()

    def close(self) -> None:
        close_output_dataset(self._dataset)


def list_geotiff_compressions() -> list[str]:
    """Return the values of the creation option COMPRESS that this build of GDAL supports."""
    option_list = gdal.GetDriverByName("GTiff").GetMetadataItem("DMD_CREATIONOPTIONLIST")
    compress_option = option_list.partition("name='COMPRESS'")[2].partition("</Option>")[0]
    return re.findall(r"<Value[^>]*>(\w+)", compress_option)


def serialize_empty_vrt(shape: RasterShape, dtype: DTypeLike, header: RasterHeader) -> str:
    """Return the XML of a VRT whose bands have no sources."""
    with _create_dataset("VRT", "", shape, dtype, {}) as dataset:
        _write_header(dataset, header)
        return dataset.GetMetadata("xml:VRT")[0]


def _create_dataset(
    driver_name: str, path: str, shape: RasterShape, dtype: DTypeLike, options: Mapping[str, str]
) -> gdal.Dataset:
    band_count, height, width = shape
    data_type = gdal_array.NumericTypeCodeToGDALTypeCode(np.dtype(dtype))
    option_texts = [f"{key}={value}" for key, value in options.items()]
    driver = gdal.GetDriverByName(driver_name)
    return driver.Create(path, width, height, band_count, data_type, option_texts)


def _write_header(dataset: gdal.Dataset, header: RasterHeader) -> None:
    if header.transform is not None:
        dataset.SetGeoTransform(header.transform)
    dataset.SetProjection(header.crs)
    dataset.SetMetadata(dict(header.metadata))
    for band_number, band_header in enumerate(header.bands, 1):
        band = dataset.GetRasterBand(band_number)
        band.SetDescription(band_header.name)
        band.SetMetadata(dict(band_header.metadata))
        if band_header.unit:
            band.SetUnitType(band_header.unit)
        band.SetNoDataValue(header.nodata)
        if header.categories:
            band.SetCategoryNames(list(header.categories))
