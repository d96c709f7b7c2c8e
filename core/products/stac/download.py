"""Plan and download the blocks of remote GeoTIFFs that a study area needs."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import require
from ...feedback import Feedback, raise_if_cancelled, run_exit_stack
from ...raster.file import open_raster
from ...raster.geodesy import CellMetrics
from ...raster.grid import Grid, Window
from ...raster.resample import find_overlap_window
from ...vector.area import BLOCK_SIDE, AreaMaskSource
from .remote_tiff import ByteRange, RemoteTiff

if TYPE_CHECKING:
    from .http_client import HttpClient

MAX_DOWNLOAD_BYTES = 20 * 10**9
# The margin in cells of a file that is needed for nearest-neighbour and then bilinear resampling.
RESAMPLING_HALO = 2
LOG_INTERVAL_SECONDS = 10
SIZE_HINT = "Reduce AREA or the number of scenes."


def format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.3g} MB"


def check_download_size(byte_count: float) -> None:
    """Raise `InputError` if `byte_count` exceeds `MAX_DOWNLOAD_BYTES`."""
    require(
        byte_count <= MAX_DOWNLOAD_BYTES,
        f"The scenes need about {format_size(byte_count)}, and the limit of a download is "
        f"{format_size(MAX_DOWNLOAD_BYTES)}. {SIZE_HINT}",
    )


def select_blocks(
    grid: Grid, block_shape: tuple[int, int], halo: int, area_mask: AreaMaskSource | None
) -> list[int]:
    """Return the row-major indices of the blocks of `grid` that the cells in `area_mask` read.

    `area_mask` is on the output grid; None selects all blocks. `halo` is in cells of `grid`.
    """
    blocks = grid.window.split(*block_shape)
    if area_mask is None:
        return list(range(len(blocks)))
    # Expand the area by 1 cell, because an output cell at its edge also reads blocks that do not
    # contain the cell's centre.
    area_grid = area_mask.grid.crop_to(area_mask.bounds.expand_by(1))
    bounds = find_overlap_window(area_grid, grid).expand_by(halo + 1)

    def is_needed(block: Window) -> bool:
        raise_if_cancelled()
        if not block.clip_to(bounds).cell_count:
            return False
        window = find_overlap_window(grid.crop_to(block.expand_by(halo)), area_mask.grid)
        tiles = window.expand_by(1).clip_to(area_mask.bounds).split(BLOCK_SIDE)
        return any(area_mask.read_inside(tile).any() for tile in tiles)

    return [index for index, block in enumerate(blocks) if is_needed(block)]


class Download:
    """Temporary partial copies of remote files, which are deleted when the run ends.

    The constructor fetches the headers. `labels` maps the URL of each file to its name.
    """

    def __init__(self, client: HttpClient, labels: Mapping[str, str]) -> None:
        self._client = client
        self._directory = Path(
            run_exit_stack.get().enter_context(
                tempfile.TemporaryDirectory(prefix="landgrain-", ignore_cleanup_errors=True)
            )
        )
        tiffs = client.map_tasks(lambda url: RemoteTiff(client, url, labels[url]), list(labels))
        self.tiffs = dict(zip(labels, tiffs, strict=True))
        self._grids: dict[tuple[bytes, ...], Grid] = {}
        self._ranges: dict[str, list[ByteRange]] = {}

    def _create_path(self, tiff: RemoteTiff) -> Path:
        """Return a path in a new directory, so that GDAL finds no sidecar file beside it."""
        stem = re.sub(r"\W+", "_", tiff.label, flags=re.ASCII)[:80]
        return Path(tempfile.mkdtemp(dir=self._directory), f"{stem}.tif")

    def read_grid(self, url: str) -> Grid:
        """Return the grid of a remote file, from its header."""
        tiff = self.tiffs[url]
        key = tiff.get_grid_key()
        if key not in self._grids:
            path = self._create_path(tiff)
            tiff.create_copy(path, [])
            grid = open_raster(path, label=tiff.label, detect_fill=False).grid
            require(
                grid.crs and not grid.stored_south_up,
                f"{tiff.label} has no CRS, or is stored south-up. Use another collection.",
            )
            self._grids[key] = grid
        return self._grids[key]

    def plan_blocks(self, area_mask: AreaMaskSource | None, margins: Mapping[str, float]) -> int:
        """Select the blocks to download, and return their byte count if it is within the limits.

        `margins` gives, by URL, the metres around the area that are read too.
        """
        block_indices = {}
        for url, tiff in self.tiffs.items():
            grid = self.read_grid(url)
            halo = RESAMPLING_HALO
            if url in margins:
                metrics = CellMetrics(grid)
                halo += math.ceil(margins[url] / min(metrics.height, metrics.width))
            key = grid, tiff.block_shape, halo
            if key not in block_indices:
                block_indices[key] = select_blocks(*key, area_mask)
            self._ranges[url] = tiff.plan_ranges(block_indices[key])
        byte_count = sum(map(_count_bytes, self._ranges.values()))
        check_download_size(byte_count)
        require(
            byte_count < shutil.disk_usage(self._directory).free,
            f"The scenes need {format_size(byte_count)}, which is more than the free space in "
            f"{self._directory.parent}. {SIZE_HINT}",
        )
        return byte_count

    def fetch_blocks(self, feedback: Feedback) -> dict[str, str]:
        """Download the planned blocks, and return the path of each file's copy by its URL."""
        paths = {}
        jobs = []
        for url, ranges in self._ranges.items():
            tiff = self.tiffs[url]
            path = self._create_path(tiff)
            paths[url] = path.as_posix()
            for byte_range, offset in zip(ranges, tiff.create_copy(path, ranges), strict=True):
                jobs.append((tiff, byte_range, path, offset))
        downloaded_bytes = 0
        last_log_time = time.monotonic()

        def log_progress(byte_count: int) -> None:
            nonlocal downloaded_bytes, last_log_time
            downloaded_bytes += byte_count
            if time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                feedback.info(f"Downloaded {format_size(downloaded_bytes)}.")

        self._client.map_tasks(lambda job: RemoteTiff.copy_range(*job), jobs, log_progress)
        return paths


def _count_bytes(ranges: Sequence[ByteRange]) -> int:
    return sum(byte_range.stop - byte_range.start for byte_range in ranges)
