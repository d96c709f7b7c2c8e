"""Write rasters with rasterio. `osgeo_backend.raster_writer` documents the methods."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from xml.etree import ElementTree  # nosec B405

import numpy as np
from numpy.typing import DTypeLike
from rasterio.env import Env
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader, DatasetWriter, MemoryFile
from rasterio.windows import Window

from ..raster_types import RasterHeader, RasterShape
from . import cache_lock

# The methods of GDAL's GeoTIFF driver that can be lossless for any dtype. A build may lack some.
COMPRESSIONS = (
    "LZW",
    "PACKBITS",
    "DEFLATE",
    "LZMA",
    "ZSTD",
    "LERC",
    "LERC_DEFLATE",
    "LERC_ZSTD",
    "JXL",
)
GDAL_FALSE_VALUES = ("NO", "FALSE", "OFF", "0")
# Control characters, which GDAL also omits from XML.
INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")

# A raster without georeferencing is valid. The filter applies only to calls from this module.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=__name__)


class GeoTiffDataset:
    def __init__(
        self, path: str, shape: RasterShape, dtype: DTypeLike, options: Mapping[str, str]
    ) -> None:
        """Create a GeoTIFF at `path` for writing, with GDAL's creation `options`."""
        # rasterio parses TILED itself, and would take the true values ON and 1 for false.
        is_tiled = options.get("TILED", "NO").upper() not in GDAL_FALSE_VALUES
        options = {**options, "TILED": "YES" if is_tiled else "NO"}
        self._dataset = _create_dataset("GTiff", path, shape, dtype, options)
        self._sidecar_path = Path(f"{path}.aux.xml")
        self._categories: Sequence[str] = ()

    def write_header(self, header: RasterHeader) -> None:
        _write_header(self._dataset, header)
        self._categories = header.categories

    def get_block_shape(self) -> tuple[int, int]:
        """Return the height and width of the blocks (tiles or strips)."""
        return self._dataset.block_shapes[0]

    def write_band(self, band_number: int, values: np.ndarray, row: int, col: int) -> None:
        """Write (row, column) `values` with their top left cell at `row` and `col`."""
        height, width = values.shape
        with cache_lock.acquire_shared():
            self._dataset.write(values[None], [band_number], Window(col, row, width, height))

    def flush_band(self, band_number: int) -> None:
        """Do nothing: rasterio cannot flush, but its writes of whole blocks bypass the cache."""

    def close(self) -> None:
        with cache_lock.acquire_exclusive():
            self._dataset.close()
        if self._categories:
            try:
                self._write_category_sidecar()
            except OSError as error:
                raise RuntimeError(f"Cannot write {self._sidecar_path.name}: {error}") from error

    def _write_category_sidecar(self) -> None:
        """Store the class names where GDAL does: in the .aux.xml file, which may already exist."""
        root = ElementTree.Element("PAMDataset")
        if self._sidecar_path.exists():
            root = ElementTree.parse(self._sidecar_path).getroot()  # nosec B314
        for band_number in self._dataset.indexes:
            band = root.find(f"PAMRasterBand[@band='{band_number}']")
            if band is None:
                band = ElementTree.SubElement(root, "PAMRasterBand", band=str(band_number))
            _append_categories(band, self._categories)
        ElementTree.indent(root)
        self._sidecar_path.write_text(ElementTree.tostring(root, "unicode"), encoding="utf-8")


@cache
def list_geotiff_compressions() -> list[str]:
    """Return the methods with which a trial file is compressed. rasterio has no list of them."""
    supported_methods = ["NONE"]
    for method in COMPRESSIONS:
        with Env(), suppress(RasterioIOError), MemoryFile() as file:
            _create_dataset("GTiff", file.name, (1, 1, 1), np.uint8, {"COMPRESS": method}).close()
            with DatasetReader(file.name) as dataset:
                if dataset.compression:
                    supported_methods.append(method)
    return supported_methods


def serialize_empty_vrt(shape: RasterShape, dtype: DTypeLike, header: RasterHeader) -> str:
    """Return the XML of a VRT whose bands have no sources."""
    with closing(_create_dataset("VRT", "", shape, dtype, {})) as dataset:
        _write_header(dataset, header)
        # GDAL has just serialized this XML itself, with all text escaped and no DOCTYPE.
        root = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])  # nosec B314
    if header.categories:
        for band in root.iterfind("VRTRasterBand"):
            _append_categories(band, header.categories)
    return ElementTree.tostring(root, "unicode")


def _append_categories(band: ElementTree.Element, names: Sequence[str]) -> None:
    """Add class names to the XML of a band, because rasterio cannot set them."""
    categories = ElementTree.SubElement(band, "CategoryNames")
    for name in names:
        ElementTree.SubElement(categories, "Category").text = INVALID_XML_CHARACTERS.sub("", name)


def _create_dataset(
    driver_name: str, path: str, shape: RasterShape, dtype: DTypeLike, options: Mapping[str, str]
) -> DatasetWriter:
    band_count, height, width = shape
    return DatasetWriter(path, "w", driver_name, width, height, band_count, dtype=dtype, **options)


def _write_header(dataset: DatasetWriter, header: RasterHeader) -> None:
    """Write everything but `header.categories`."""
    if header.transform is not None:
        dataset.write_transform(header.transform)
    if header.crs:
        dataset.crs = header.crs
    dataset.update_tags(**header.metadata)
    dataset.nodata = header.nodata
    for band_number, band_header in enumerate(header.bands, 1):
        dataset.set_band_description(band_number, band_header.name)
        dataset.update_tags(band_number, **band_header.metadata)
        if band_header.unit:
            dataset.set_band_unit(band_number, band_header.unit)
