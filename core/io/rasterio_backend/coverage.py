"""Find the parts of a sparse raster that are stored. rasterio lacks GDAL's coverage query."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree import ElementTree  # nosec B405

from rasterio.io import DatasetReader

from ...feedback import raise_if_cancelled
from ..raster_types import PixelWindow


def iter_tiff_block_presence(
    dataset: DatasetReader, band_number: int, window: PixelWindow
) -> Iterator[bool]:
    """Yield, for each block that overlaps `window`, whether the TIFF stores it."""
    row, col, height, width = window
    block_height, block_width = dataset.block_shapes[0]
    for block_row in range(row // block_height, (row + height - 1) // block_height + 1):
        raise_if_cancelled()
        for block_col in range(col // block_width, (col + width - 1) // block_width + 1):
            key = f"BLOCK_OFFSET_{block_col}_{block_row}"
            yield dataset.get_tag_item(key, "TIFF", band_number) is not None


def count_vrt_source_cells(vrt_band: ElementTree.Element, window: PixelWindow) -> float:
    """Return an upper bound of the number of cells of `window` that the band's sources cover."""
    row, col, height, width = window
    if vrt_band.get("subClass"):  # A warped, derived or raw band may have values anywhere.
        return height * width
    cell_count = 0.0
    for source in (element for element in vrt_band if element.tag.endswith("Source")):
        rectangle = source.find("DstRect")
        if rectangle is None:
            return height * width
        left, top, source_width, source_height = (
            float(rectangle.attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize")
        )
        overlap_height = min(top + source_height, row + height) - max(top, row)
        overlap_width = min(left + source_width, col + width) - max(left, col)
        cell_count += max(overlap_height, 0) * max(overlap_width, 0)
    return cell_count
