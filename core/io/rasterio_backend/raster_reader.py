"""Read rasters with rasterio. `osgeo_backend.raster_reader` documents the methods."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from xml.etree import ElementTree  # nosec B405

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader, MemoryFile
from rasterio.windows import Window

from ..raster_types import BandProperties, PixelWindow
from . import cache_lock, coverage

# rasterio frees cached blocks only by closing the dataset, which is too slow for every read.
REOPEN_THRESHOLD_BYTES = 8 << 20
# Parts of GDAL's messages for a file that is no raster, such as the .hdr file of an ENVI raster.
NOT_A_RASTER_ERRORS = ("not recognized as", "does not exist", "header file")

# A raster without georeferencing is valid. The filter applies only to calls from this module.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=__name__)

_cache_limit_lock = threading.Lock()
_original_cache_limit: int | None = None  # None unless `limit_block_cache` has replaced it


def _convert_window(window: PixelWindow) -> Window:
    """Convert `window` to rasterio's window type."""
    row, col, height, width = window
    return Window(col, row, width, height)


class RasterHandle:
    def __init__(self, path: str, open_options: Sequence[str] = ()) -> None:
        """Open the raster at `path` for reading, with the GDAL driver's `open_options`."""
        option_parts = [option.partition("=") for option in open_options]
        self._open_options = {key.upper(): value for key, _, value in option_parts}
        self._dataset = DatasetReader(path, **self._open_options)
        self._read_byte_count = 0
        self._dtype_names: tuple[str, ...] = self._dataset.dtypes
        self.path = path
        self.driver_name: str = self._dataset.driver
        self.band_count: int = self._dataset.count
        self.height: int = self._dataset.height
        self.width: int = self._dataset.width

    def close(self) -> None:
        self._dataset.close()

    def get_transform(self) -> tuple[float, ...]:
        """Return the six coefficients of the geotransform, in GDAL's order."""
        return tuple(self._dataset.get_transform())

    def get_crs(self) -> str:
        """Return the CRS as WKT, or an empty string if the file has none."""
        return self._dataset.crs.to_wkt() if self._dataset.crs else ""

    def count_ground_control_points(self) -> int:
        return len(self._dataset.gcps[0])

    def get_metadata(self, domain: str = "") -> dict[str, str]:
        """Return the dataset's metadata items in the GDAL metadata `domain`."""
        return self._dataset.tags(ns=domain)

    def get_vrt_xml(self) -> str:
        return self._vrt_xml

    @cached_property
    def _vrt_xml(self) -> str:
        """The dataset as VRT XML, which has the properties that rasterio does not expose."""
        with MemoryFile(ext=".vrt") as vrt_file:
            rasterio.shutil.copy(self._dataset, vrt_file.name, driver="VRT")
            return bytes(vrt_file.getbuffer()).decode(errors="replace")

    @cached_property
    def _vrt_bands(self) -> list[ElementTree.Element]:
        """The VRTRasterBand XML element of each band."""
        # GDAL has just serialized this XML itself, with all text escaped and no DOCTYPE.
        return ElementTree.fromstring(self._vrt_xml).findall("VRTRasterBand")  # nosec B314

    @cached_property
    def _mask_flags(self) -> list[int]:
        """GDAL's mask flags of each band, such as whether it has a nodata value."""
        return [sum(flags) for flags in self._dataset.mask_flag_enums]

    def list_files(self) -> list[str]:
        """Return the paths of the files that GDAL reports for the dataset."""
        return self._dataset.files

    def get_block_shape(self) -> tuple[int, int]:
        """Return the height and width of the blocks (tiles or strips) of the first band."""
        return self._dataset.block_shapes[0]

    def get_band_metadata_item(self, band_number: int, key: str, domain: str) -> str | None:
        return self._dataset.get_tag_item(key, domain, band_number)

    def get_band_dtype(self, band_number: int) -> np.dtype:
        name = self._dtype_names[band_number - 1]
        return np.dtype("complex64" if name == "complex_int16" else name)

    def is_alpha_band(self, band_number: int) -> bool:
        return self._dataset.colorinterp[band_number - 1] == ColorInterp.alpha

    def get_band_properties(self, band_number: int) -> BandProperties:
        index = band_number - 1
        vrt_band = self._vrt_bands[index]
        nodata = self._dataset.nodatavals[index]
        # rasterio omits a nodata value outside the range of the dtype.
        if nodata is None and (nodata_text := vrt_band.findtext("NoDataValue")):
            nodata = float(nodata_text)
        return BandProperties(
            # rasterio's `descriptions` and `units` raise an error for text that is not UTF-8.
            description=vrt_band.findtext("Description", ""),
            unit=vrt_band.findtext("UnitType", ""),
            nodata=nodata,
            scale=self._dataset.scales[index],
            offset=self._dataset.offsets[index],
            category_names=[item.text or "" for item in vrt_band.iterfind("CategoryNames/*")],
            mask_flags=self._mask_flags[index],
            metadata=self._dataset.tags(band_number),
        )

    def read_palette(self, band_number: int) -> np.ndarray:
        """Return the colour table as (entry, RGB), with no entries if the band has none."""
        try:
            colors = self._dataset.colormap(band_number).values()
        except ValueError:  # The band has no colour table.
            colors = []
        return np.array([color[:3] for color in colors], np.int64)

    def read_into(self, out: np.ndarray, band_numbers: Sequence[int], window: PixelWindow) -> None:
        """Fill `out`, of shape (band, row, column), with the stored values of `window`."""
        start = 0
        # rasterio reads bands together only if they have the same dtype.
        for _, group in groupby(band_numbers, lambda number: self._dtype_names[number - 1]):
            numbers = list(group)
            buffer = out[start : start + len(numbers)]
            with cache_lock.acquire_shared():
                self._dataset.read(numbers, out=buffer, window=_convert_window(window))
            start += len(numbers)
        self._read_byte_count += out.nbytes

    def read_mask(self, band_number: int, window: PixelWindow) -> np.ndarray:
        """Return a (row, column) array that is true where the band's mask marks nodata."""
        with cache_lock.acquire_shared():
            return self._dataset.read_masks([band_number], window=_convert_window(window))[0] == 0

    def has_stored_blocks(self, band_number: int, window: PixelWindow) -> bool:
        """Return whether a sparse file stores any block of `window`; True if it cannot tell."""
        if self.driver_name == "GTiff":
            return any(coverage.iter_tiff_block_presence(self._dataset, band_number, window))
        if self.driver_name == "VRT":
            return coverage.count_vrt_source_cells(self._vrt_bands[band_number - 1], window) > 0
        return True

    def has_omitted_blocks(self, band_number: int, window: PixelWindow) -> bool:
        """Return whether a sparse file omits any block of `window`; False if it cannot tell."""
        if self.driver_name == "GTiff":
            return not all(coverage.iter_tiff_block_presence(self._dataset, band_number, window))
        if self.driver_name == "VRT":
            _, _, height, width = window
            vrt_band = self._vrt_bands[band_number - 1]
            return coverage.count_vrt_source_cells(vrt_band, window) < height * width
        return False

    def release_cached_blocks(self) -> None:
        if self._read_byte_count >= REOPEN_THRESHOLD_BYTES:
            self._dataset.close()
            self._dataset = DatasetReader(self.path, **self._open_options)
            self._read_byte_count = 0


def is_geotiff(path: str) -> bool:
    try:
        DatasetReader(path, driver="GTiff").close()
    except RasterioIOError:
        return False
    return True


def is_raster(path: str) -> bool:
    try:
        DatasetReader(path).close()
    except RasterioIOError as error:
        # Any other error comes from a driver that has recognized a damaged raster.
        return not any(text in str(error) for text in NOT_A_RASTER_ERRORS)
    return True


def get_block_cache_bytes() -> int:
    """Return 0: rasterio cannot measure the block cache, so `limit_block_cache` bounds it."""
    return 0


def limit_block_cache(max_bytes: int | None) -> None:
    """Lower the limit of GDAL's block cache to `max_bytes`. None restores the original limit."""
    global _original_cache_limit
    with _cache_limit_lock:
        current_limit = get_gdal_config("GDAL_CACHEMAX")
        original_limit = _original_cache_limit or current_limit
        _original_cache_limit = None if max_bytes is None else original_limit
        new_limit = min(max_bytes or original_limit, original_limit)
        if new_limit != current_limit:
            with cache_lock.acquire_exclusive():
                set_gdal_config("GDAL_CACHEMAX", new_limit)
