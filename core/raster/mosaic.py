"""Write a raster as a VRT over GeoTIFF parts, so that each task can write its own file."""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..atomic_write import get_parts_directory
from ..errors import require
from ..io.errors import translate_gdal_errors
from ..io.raster_writer import write_vrt
from .geotiff import (
    WRITE_ERROR_MESSAGE,
    GeoTiffWriter,
    OutputBands,
    RasterOutputSpec,
    build_header,
)
from .grid import Grid, Window

DEFAULT_PART_SIDE = 1024
# Limits on the GeoTIFF files (parts) of a VRT mosaic, and on files times bands. A larger VRT is
# slow to open.
MAX_PARTS = 1000
MAX_VRT_SOURCES = 40_000


def choose_part_side(grid: Grid, band_count: int) -> int:
    """Return the side, in cells, of each GeoTIFF file of a VRT mosaic.

    It is `DEFAULT_PART_SIDE`, doubled until the number of files is within the limits.
    """
    max_part_count = max(min(MAX_PARTS, MAX_VRT_SOURCES // band_count), 1)
    side = DEFAULT_PART_SIDE
    while math.ceil(grid.height / side) * math.ceil(grid.width / side) > max_part_count:
        side *= 2
    return side


class MosaicWriter:
    """Writes the parts into a directory beside the VRT at `path`, and then the VRT itself."""

    def __init__(
        self,
        path: Path,
        spec: RasterOutputSpec,
        grid: Grid,
        bands: OutputBands,
        options: Mapping[str, str],
    ) -> None:
        self.path = path
        self.spec = spec
        self.grid = grid
        self.bands = bands
        self.options = options
        self.parts_directory = get_parts_directory(path)
        self.parts_directory.mkdir()

    def _get_part_path(self, part: Window) -> Path:
        """Return the path of the GeoTIFF that stores the window `part` of the mosaic."""
        return self.parts_directory / f"{part.row}_{part.col}.tif"

    @contextmanager
    def open_part(self, part: Window) -> Iterator[GeoTiffWriter]:
        """Yield the writer of the GeoTIFF that holds the window `part` of the mosaic.

        It writes a temporary file, which is renamed once it is complete.

        A task can safely be retried, because it replaces the part with identical cells.
        """
        temporary_path = self.parts_directory / f"{secrets.token_hex(6)}.partial"
        # Class names are stored only in the VRT. Each part would need a sidecar file for them.
        part_spec = replace(self.spec, path=temporary_path, categories=None)
        with GeoTiffWriter(part_spec, self.grid.crop_to(part), self.bands, self.options) as writer:
            yield writer
        for written_path in self.parts_directory.glob(f"{temporary_path.name}*"):
            sidecar_suffix = written_path.name.removeprefix(temporary_path.name)
            written_path.replace(f"{self._get_part_path(part)}{sidecar_suffix}")

    def write_vrt(self, parts: Sequence[Window]) -> None:
        """Write the VRT that references the finished GeoTIFF of each window in `parts`."""
        # A worker that was killed leaves its temporary files behind.
        for temporary_path in self.parts_directory.glob("*.partial*"):
            temporary_path.unlink(missing_ok=True)
        require(all(self._get_part_path(part).is_file() for part in parts), WRITE_ERROR_MESSAGE)
        source_windows = {
            f"{self.parts_directory.name}/{self._get_part_path(part).name}": part for part in parts
        }
        shape = len(self.bands), self.grid.height, self.grid.width
        header = build_header(self.spec, self.grid, self.bands)
        with translate_gdal_errors(WRITE_ERROR_MESSAGE):
            write_vrt(self.path, shape, self.spec.dtype, header, source_windows)
