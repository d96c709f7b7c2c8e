"""Create GeoTIFF and VRT files.

Call everything here within `translate_gdal_errors`, which makes GDAL raise its errors.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree  # nosec B405

from numpy.typing import DTypeLike

from .backend import BACKEND_NAME
from .raster_types import PixelWindow, RasterHeader, RasterShape

if TYPE_CHECKING or BACKEND_NAME == "osgeo":
    from .osgeo_backend import raster_writer as backend
else:
    from .rasterio_backend import raster_writer as backend

GeoTiffDataset = backend.GeoTiffDataset
list_geotiff_compressions = backend.list_geotiff_compressions


def write_vrt(
    path: Path,
    shape: RasterShape,
    dtype: DTypeLike,
    header: RasterHeader,
    source_windows: Mapping[str, PixelWindow],
) -> None:
    """Write a VRT mosaic. `source_windows` maps each file, relative to `path`, to its window.

    `gdal.BuildVRT` is not used, because it positions files by their georeferencing: it rejects
    rotated grids, south-up grids and grids without a geotransform, which are all valid outputs.
    """
    # GDAL has just serialized this XML itself, with all text escaped and no DOCTYPE.
    root = ElementTree.fromstring(backend.serialize_empty_vrt(shape, dtype, header))  # nosec B314
    for band_number, band_element in enumerate(root.findall("VRTRasterBand"), 1):
        for relative_path, window in source_windows.items():
            band_element.append(_build_source_element(relative_path, band_number, window))
    ElementTree.indent(root)
    path.write_text(ElementTree.tostring(root, encoding="unicode"), encoding="utf-8")


def _build_source_element(
    relative_path: str, band_number: int, window: PixelWindow
) -> ElementTree.Element:
    """Return the VRT XML element that puts a band of the file `relative_path` at `window`."""
    row, col, height, width = map(str, window)
    source = ElementTree.Element("SimpleSource")
    ElementTree.SubElement(source, "SourceFilename", relativeToVRT="1").text = relative_path
    ElementTree.SubElement(source, "SourceBand").text = str(band_number)
    ElementTree.SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=width, ySize=height)
    ElementTree.SubElement(source, "DstRect", xOff=col, yOff=row, xSize=width, ySize=height)
    return source
