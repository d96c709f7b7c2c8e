"""Compute sources tile by tile, and write them as tiled GeoTIFFs or as VRT mosaics."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..atomic_write import is_mosaic
from ..errors import require
from ..feedback import raise_if_cancelled
from .block_cache import block_cache_budget
from .engine import Engine
from .geotiff import GeoTiffWriter, RasterOutputSpec
from .grid import Bounds, Grid, Window
from .mosaic import MosaicWriter, choose_part_side
from .option_checks import check_creation_options
from .preview import PREVIEW_BANDS, Preview
from .source import Source
from .sparse import require_readable
from .tiling import estimate_task_bytes
from .views import CroppedView, FlippedView

CREATION_OPTIONS = {
    "TILED": "YES",
    "INTERLEAVE": "BAND",
    "BIGTIFF": "IF_SAFER",
    # With these two options every written block is stored, even if it is all nodata, but closing
    # the file of a cancelled run does not spend time on filling the unwritten blocks.
    "SPARSE_OK": "YES",
    "@WRITE_EMPTY_TILES_SYNCHRONOUSLY": "YES",
}
MAX_BLOCK_SIDE = 256
TIFF_BLOCK_MULTIPLE = 16  # TIFF requires the sides of a tile to be multiples of this.
# Limits the bytes of cells that one task returns to the main process. It applies when a task writes
# a part of a VRT mosaic itself, and also computes outputs that are single files.
MAX_RETURNED_BYTES = 64 << 20


def require_geotiff(path: str | Path) -> None:
    """Raise `InputError` unless `path` has the suffix of a supported raster output."""
    require(
        Path(path).suffix.lower() in (".tif", ".tiff", ".vrt"),
        f"Landgrain writes GeoTIFF, but the output is {Path(path).name}. End its name in .tif, "
        "or in .vrt for a mosaic.",
    )


def parse_creation_options(text: str) -> dict[str, str]:
    """Parse and validate GeoTIFF creation options, such as "COMPRESS=DEFLATE|PREDICTOR=3"."""
    options = {}
    for option_text in text.replace("|", " ").split():
        key, _, value = option_text.partition("=")
        require(
            key and value,
            f"CREATION_OPTIONS is '{text}'. Write it like COMPRESS=DEFLATE|PREDICTOR=3.",
        )
        options[key.upper()] = value
    if options:
        check_creation_options(options, CREATION_OPTIONS)
    return options


def write_rasters(
    sources: Sequence[Source],
    specs: Sequence[RasterOutputSpec],
    engine: Engine,
    extent: Bounds | None = None,
    options: Mapping[str, str] | None = None,
) -> list[Preview]:
    """Compute `sources` in one pass, write the outputs of `specs`, and return a preview of each.

    The sources share one grid, and their bands are concatenated in order. `extent` crops the
    outputs, and `options` are GeoTIFF creation options that override the defaults.
    """
    band_names = [name for source in sources for name in source.names]
    band_metadata = [metadata for source in sources for metadata in source.band_metadata]
    full_grid = sources[0].grid
    window = full_grid.find_extent_window(extent)
    sources = [CroppedView(source, window) for source in sources]
    is_south_up = sources[0].grid.stored_south_up
    if is_south_up:
        sources = [FlippedView(source) for source in sources]
    grid = sources[0].grid

    tile_side = engine.choose_tile_side(sources)
    user_options = dict(options or {})
    layout_options = _choose_layout_options(grid, tile_side, engine.threads)
    options = CREATION_OPTIONS | layout_options | user_options
    # Blocks of a user-defined shape may span two column strips and would then be stored twice,
    # so such a file is written in full rows of tiles.
    by_rows = not {"TILED", "BLOCKXSIZE", "BLOCKYSIZE"}.isdisjoint(user_options)

    band_ranges = [spec.bands or range(len(band_names)) for spec in specs]
    previews = [Preview(window, len(band_range)) for band_range in band_ranges]
    for preview in previews:
        preview.grid = full_grid

    with block_cache_budget.reserve(), ExitStack() as exit_stack:
        file_writers: dict[int, GeoTiffWriter] = {}
        mosaic_writers: dict[int, MosaicWriter] = {}
        for output_index, (spec, band_range) in enumerate(zip(specs, band_ranges, strict=True)):
            bands = [(band_names[index], band_metadata[index]) for index in band_range]
            if spec.path and is_mosaic(spec.path):
                mosaic_writers[output_index] = MosaicWriter(spec.path, spec, grid, bands, options)
            elif spec.path:
                writer = GeoTiffWriter(spec, grid, bands, options)
                file_writers[output_index] = exit_stack.enter_context(writer)
        plan = _WritePlan(
            sources=sources,
            band_ranges=band_ranges,
            mosaic_writers=mosaic_writers,
            single_file_outputs=set(file_writers),
            preview_layout=Preview(window, 0),
            is_south_up=is_south_up,
            tile_side=tile_side,
        )
        if mosaic_writers:
            output_tiles = plan.write_mosaics(engine)
        else:
            output_tiles = (
                output_tile
                for first_band_index, tile, cells in engine.iter_tiles(sources, by_rows=by_rows)
                for output_tile in plan.split_by_output(first_band_index, tile, cells)
            )
        try:
            for tile in output_tiles:
                preview = previews[tile.output_index]
                preview.store_tile(tile.first_band_index, tile.preview_window, tile.preview_cells)
                if tile.output_index in file_writers:
                    writer = file_writers[tile.output_index]
                    writer.write_tile(tile.first_band_index, tile.window, tile.cells)
        except BaseException:
            if mosaic_writers:
                # No task may still write parts while the temporary directory is being deleted.
                engine.stop()
            raise
    return previews


def _choose_layout_options(grid: Grid, tile_side: int, thread_count: int) -> dict[str, str]:
    """Return the creation options for the block size and the compression threads.

    A block is no larger than a tile, so that each tile completes its blocks. It is also no larger
    than the raster, because the file stores blocks at their full size.
    """
    options = {}
    for key, length in (("BLOCKXSIZE", grid.width), ("BLOCKYSIZE", grid.height)):
        block_length = min(tile_side, MAX_BLOCK_SIDE, length)
        options[key] = str(math.ceil(block_length / TIFF_BLOCK_MULTIPLE) * TIFF_BLOCK_MULTIPLE)
    options["NUM_THREADS"] = str(thread_count)
    return options


class _OutputTile(NamedTuple):
    """The bands of one computed tile that belong to one output."""

    output_index: int
    first_band_index: int  # the index in the output of this tile's first band
    window: Window  # on the grid of the output file
    cells: np.ndarray
    preview_window: Window  # the same tile on the uncropped, north-up grid
    preview_cells: np.ndarray  # the subsample of `cells` that the preview stores


@dataclass(frozen=True)
class _WritePlan:
    """Assigns the bands of the sources to the outputs. It is pickled for Dask workers."""

    sources: Sequence[Source]
    band_ranges: Sequence[range]  # for each output, its indices among the concatenated bands
    mosaic_writers: dict[int, MosaicWriter]  # keyed by output index
    single_file_outputs: Collection[int]  # the indices of the outputs that are one GeoTIFF
    preview_layout: Preview  # has no bands, and only defines the subsampling
    is_south_up: bool
    tile_side: int

    def split_by_output(
        self, first_band_index: int, tile: Window, cells: np.ndarray
    ) -> Iterator[_OutputTile]:
        """Split `cells`, which hold the concatenated bands from `first_band_index`, by output."""
        extent_window = self.preview_layout.window
        north_up_row = extent_window.height - tile.bottom if self.is_south_up else tile.row
        preview_window = Window(
            extent_window.row + north_up_row, extent_window.col + tile.col, *tile.shape
        )
        subsample_slices = self.preview_layout.get_subsample_slices(preview_window)
        row_step = -1 if self.is_south_up else 1
        for output_index, band_range in enumerate(self.band_ranges):
            start = max(band_range.start - first_band_index, 0)
            stop = max(band_range.stop - first_band_index, 0)
            output_cells = cells[start:stop]
            output_band_index = max(first_band_index - band_range.start, 0)
            preview_band_count = max(PREVIEW_BANDS - output_band_index, 0)
            preview_cells = output_cells[:preview_band_count, ::row_step][subsample_slices].copy()
            yield _OutputTile(
                output_index, output_band_index, tile, output_cells, preview_window, preview_cells
            )

    def write_mosaics(self, engine: Engine) -> Iterator[_OutputTile]:
        """Write all mosaics, and yield every tile for the previews and the single-file outputs."""
        grid = self.sources[0].grid
        require_readable(self.sources[0], grid.window.cell_count)
        max_band_count = max(len(self.band_ranges[index]) for index in self.mosaic_writers)
        part_side = choose_part_side(grid, max_band_count)
        returned_bands = sum(len(self.band_ranges[index]) for index in self.single_file_outputs)
        returned_cell_bytes = np.dtype(np.float32).itemsize * returned_bands
        while (
            part_side > self.tile_side and returned_cell_bytes * part_side**2 > MAX_RETURNED_BYTES
        ):
            part_side //= 2
        parts = grid.window.split(part_side)
        compute_bytes = max(estimate_task_bytes(source, self.tile_side) for source in self.sources)
        task_bytes = compute_bytes + returned_cell_bytes * part_side**2
        for output_tiles in engine.map_tasks(
            self._write_part, parts, 1, self.sources, task_bytes, last_pass=True
        ):
            yield from output_tiles
        for mosaic_writer in self.mosaic_writers.values():
            mosaic_writer.write_vrt(parts)

    def _write_part(self, part: Window) -> list[_OutputTile]:
        """Write the GeoTIFF for the window `part` of every VRT mosaic, and return its tiles.

        Only the tiles of single-file outputs keep their `cells`.
        """
        first_band_indices = [0, *accumulate(len(source.names) for source in self.sources)]
        indexed_sources = zip(first_band_indices, self.sources, strict=False)
        returned_tiles = []
        with block_cache_budget.reserve(), ExitStack() as exit_stack:
            part_writers = {
                output_index: exit_stack.enter_context(mosaic_writer.open_part(part))
                for output_index, mosaic_writer in self.mosaic_writers.items()
            }
            for window, (band_index, source) in product(
                part.split(self.tile_side), indexed_sources
            ):
                raise_if_cancelled()
                window_in_part = Window(window.row - part.row, window.col - part.col, *window.shape)
                for tile in self.split_by_output(band_index, window, source.read_inside(window)):
                    if tile.output_index in part_writers:
                        writer = part_writers[tile.output_index]
                        writer.write_tile(tile.first_band_index, window_in_part, tile.cells)
                    is_single_file = tile.output_index in self.single_file_outputs
                    returned_cells = tile.cells if is_single_file else tile.cells[:0]
                    returned_tiles.append(tile._replace(cells=returned_cells.copy()))
        return returned_tiles
