"""The moments of each band of a stack, and random samples of its cells."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..feedback import Feedback
from ..jit import compile_inline, compile_inline_reassociated, compile_kernel
from ..raster.engine import Engine
from ..raster.grid import Window
from ..raster.source import Source
from ..raster.sparse import SPARSE_CHECK_MIN_CELLS, find_stored_blocks
from ..raster.stack import format_missing_bands_error
from .standardization import Standardizer

MAX_SAMPLE_BYTES = 48 << 20
PATCH_SIDE = 64  # `sample_pixels` reads square patches of this many cells a side
PATCHES_PER_ROUND = 128
PATCHES_PER_TASK = 8
# If a sample has less than this fraction of the requested size, it is drawn again more densely.
MIN_SAMPLE_FRACTION = 0.2
MAX_PATCH_COUNT = 1 << 20
REGION_SIDE = 1024  # side in cells of the blocks of a sparse file that are checked for data
CHUNK_SIZE = 2048  # cells whose bands stay in the CPU cache between validation and summation


class Moments(NamedTuple):
    """The mean and the sum of squared deviations of each band, over `cell_count` cells."""

    cell_count: int
    mean: np.ndarray
    squared_deviations: np.ndarray

    def merge_with(self, other: Moments) -> Moments:
        """Combine the moments of two disjoint sets of cells (Chan, Golub and LeVeque 1979)."""
        if not (self.cell_count and other.cell_count):
            return self if self.cell_count else other
        count = self.cell_count + other.cell_count
        difference = other.mean - self.mean
        mean = self.mean + difference * (other.cell_count / count)
        between_sets = difference**2 * (self.cell_count * other.cell_count / count)
        within_sets = self.squared_deviations + other.squared_deviations
        return Moments(count, mean, within_sets + between_sets)


@dataclass(frozen=True)
class BandStatistics:
    """The moments and a random sample of the cells of `source` that are valid in every band."""

    source: Source
    moments: Moments
    cells: np.ndarray  # (band, n), in random order, so any prefix is a random sample too
    flat_indices: np.ndarray  # the row-major index in the grid of each sampled cell

    @cached_property
    def pixel_indices(self) -> np.ndarray:
        """The (n, 2) rows and columns of the sampled cells."""
        return np.column_stack(np.divmod(self.flat_indices, self.source.grid.width))

    @property
    def valid_cell_count(self) -> int:
        return self.moments.cell_count

    def build_standardizer(self, feedback: Feedback, standardize: bool = True) -> Standardizer:
        """Centre each band, and scale it to unit variance if `standardize`. Drop constant bands."""
        deviation = np.sqrt(self.moments.squared_deviations / self.valid_cell_count)
        for name in np.array(self.source.names)[deviation == 0]:
            feedback.warn(f"Band {name} of {self.source.label} is constant, so it is left out.")
        factor = 1 / np.where(deviation, deviation if standardize else 1, np.inf)
        return Standardizer(self.moments.mean, factor)


def compute_band_statistics(
    source: Source, engine: Engine, size: int, seed: int, progress_fraction: float
) -> BandStatistics:
    """Return each band's mean and variance, and a random sample of up to `size` valid cells.

    The sample is limited to `MAX_SAMPLE_BYTES`. Logs the number of nodata cells, and raises
    `InputError` if `source` has no valid cell.
    """
    size = min(size, MAX_SAMPLE_BYTES // (4 * len(source.names)))
    statistics = sample_cells(source, engine, size, seed, progress_fraction)
    if not statistics.valid_cell_count:
        raise InputError(format_missing_bands_error(source))
    cell_count = source.grid.window.cell_count
    if statistics.valid_cell_count < cell_count:
        nodata_count = cell_count - statistics.valid_cell_count
        engine.feedback.info(
            f"{nodata_count:,} of {cell_count:,} cells are nodata in at least one band."
        )
    return statistics


def sample_cells(
    source: Source, engine: Engine, size: int, seed: int, progress_fraction: float
) -> BandStatistics:
    """Compute the moments of `source`, and draw `size` valid cells (or all) at random."""
    valid_count_estimate = source.grid.window.cell_count
    while True:
        sampling_rate = min(1.0, (1.5 * size + 50_000) / valid_count_estimate)
        blocks = engine.map_small_blocks(
            _BlockStatisticsTask(source, sampling_rate, seed), source, progress_fraction
        )
        moments, cells, flat_indices = zip(*blocks, strict=True)
        total = reduce(Moments.merge_with, moments)
        drawn_count = sum(map(len, flat_indices))
        if drawn_count >= min(size, total.cell_count):
            break
        # Too few cells were drawn, because most are nodata. Retry at a higher sampling rate.
        valid_count_estimate = min(total.cell_count, valid_count_estimate // 2) or 1
    wait_for_permutation = engine.submit_task(
        partial(np.random.default_rng(seed).permutation, drawn_count)
    )
    rows = engine.run(lambda: [np.concatenate(flat_indices), *np.concatenate(cells, axis=1)])
    order = wait_for_permutation()[:size]
    sample = np.empty((len(source.names), len(order)), source.dtype)
    sample_indices = np.empty(len(order), np.int64)
    output_rows = [sample_indices, *sample]
    # The default mode of `take` would buffer `out`.
    list(
        engine.map_tasks(
            lambda index: rows[index].take(order, out=output_rows[index], mode="clip"),
            range(len(output_rows)),
        )
    )
    return BandStatistics(source, total, sample, sample_indices)


class PixelSample(NamedTuple):
    cells: np.ndarray  # (band, n), in random order
    pixel_indices: np.ndarray  # (n, 2) rows and columns


class NoValidCellError(InputError):
    """Every cell of a source is nodata."""


def sample_pixels(
    source: Source, engine: Engine, size: int, seed: int, allow_nodata: bool = False
) -> PixelSample:
    """Draw up to `size` valid cells from random square windows, without reading the whole raster.

    A cell must be valid in every band, or with `allow_nodata` in at least one.
    """
    rng = np.random.default_rng(seed)
    full_window = source.grid.window
    # A huge raster may be sparse, so it is sampled only in the regions that its file stores.
    is_huge = full_window.cell_count > SPARSE_CHECK_MIN_CELLS
    regions = find_stored_blocks(source, REGION_SIDE) if is_huge else [full_window]
    region_shape = (REGION_SIDE, REGION_SIDE) if is_huge else full_window.shape
    patch_rows, patch_cols = (math.ceil(length / PATCH_SIDE) for length in region_shape)
    patch_count = len(regions) * patch_rows * patch_cols
    if is_huge:
        order = rng.choice(patch_count, min(patch_count, MAX_PATCH_COUNT), replace=False)
    else:
        order = rng.permutation(patch_count)

    def get_patch_window(patch_index: int) -> Window:
        """Return the square window with index `patch_index`, clipped to the raster."""
        region_index, index_in_region = divmod(patch_index, patch_rows * patch_cols)
        patch_row, patch_col = divmod(index_in_region, patch_cols)
        row = regions[region_index].row + patch_row * PATCH_SIDE
        col = regions[region_index].col + patch_col * PATCH_SIDE
        return Window(row, col, PATCH_SIDE, PATCH_SIDE).clip_to(full_window)

    cells_per_round = min(len(order), PATCHES_PER_ROUND) * PATCH_SIDE**2
    step = max(cells_per_round // (2 * size), 1) | 1  # odd, so that every column is sampled

    def read_patches(patches: list[Window], step: int) -> list[PixelSample]:
        """Return every `step`-th valid cell of each of `patches`."""
        starts = range(0, len(patches), PATCHES_PER_TASK)
        batches = [patches[start : start + PATCHES_PER_TASK] for start in starts]
        task = partial(_read_patches, source, step, allow_nodata)
        return list(chain.from_iterable(engine.map_tasks(task, batches, 0, [source])))

    round_size = min(size, PATCHES_PER_ROUND)
    samples: dict[Window, PixelSample] = {}  # only the patches that have a valid cell
    sample_count = 0
    # Each iteration reads `round_size` random windows. One is enough unless most cells are nodata.
    while len(order) and sample_count < size / 2:
        windows = map(get_patch_window, sorted(order[:round_size].tolist()))
        patches = [window for window in windows if window.cell_count]
        for patch, sample in zip(patches, read_patches(patches, step), strict=True):
            if len(sample.pixel_indices):
                samples[patch] = sample
                sample_count += len(sample.pixel_indices)
        order = order[round_size:]
        round_size = PATCHES_PER_ROUND
    if not sample_count:
        raise NoValidCellError(format_missing_bands_error(source))
    patch_samples = list(samples.values())
    if step > 1 and sample_count < size * MIN_SAMPLE_FRACTION:
        patch_samples = read_patches(list(samples), sample_count * step // (2 * size) | 1)
    cells = np.hstack([sample.cells for sample in patch_samples])
    pixel_indices = np.vstack([sample.pixel_indices for sample in patch_samples])
    selected = rng.permutation(len(pixel_indices))[:size]
    return PixelSample(cells.take(selected, axis=1), pixel_indices[selected])


def _read_patches(
    source: Source, step: int, allow_gaps: bool, windows: list[Window]
) -> list[PixelSample]:
    """Return every `step`-th valid cell of each of `windows`."""
    samples = []
    for window in windows:
        cells = source.read(window).reshape(-1, window.cell_count)
        is_valid = ~(np.isnan(cells).all(axis=0) if allow_gaps else np.isnan(cells).any(axis=0))
        selected = np.flatnonzero(is_valid)[::step].astype(np.int64)
        pixel_indices = np.column_stack(np.divmod(selected, window.width)) + window[:2]
        samples.append(PixelSample(cells.take(selected, axis=1), pixel_indices))
    return samples


@dataclass(frozen=True)
class _BlockStatisticsTask:
    """Returns a block's moments, and a Bernoulli sample of its cells with their flat indices."""

    source: Source
    sampling_rate: float
    seed: int

    def __call__(self, window: Window) -> tuple[Moments, np.ndarray, np.ndarray]:
        """Return the band moments of `window`, a random sample of its cells, and their indices."""
        cells = self.source.read(window).reshape(-1, window.cell_count)
        rng = np.random.default_rng([self.seed, window.row, window.col])
        expected_count = self.sampling_rate * window.cell_count
        # Steps between sampled cells are geometric. Six standard deviations more than the expected
        # count of steps almost certainly reach the end of the block.
        index_steps = rng.geometric(
            self.sampling_rate, int(expected_count + 6 * expected_count**0.5 + 10)
        )
        sums = np.zeros((3, len(cells)))
        is_valid = np.empty(window.cell_count, bool)
        count = _sum_valid_cells(cells, is_valid, sums)
        origin, deviation_sum, squared_sum = sums
        mean_deviation = deviation_sum / max(count, 1)
        moments = Moments(
            count,
            origin + mean_deviation,
            np.maximum(squared_sum - deviation_sum * mean_deviation, 0),
        )
        sample, flat_indices = _select_sample(
            cells, is_valid, index_steps, window, self.source.grid.width
        )
        return moments, sample, flat_indices


@compile_kernel
def _select_sample(
    cells: np.ndarray,
    is_valid: np.ndarray,
    index_steps: np.ndarray,
    window: Window,
    grid_width: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sampled values (band, n) of `window`, and their row-major indices in the grid.

    The sample is the valid `cells` (band, cell) at the cumulative sums of `index_steps`, minus 1.
    """
    indices = np.empty(len(index_steps), np.int64)
    count = 0
    index = -1
    for step in index_steps:
        index += step
        if index < is_valid.size and is_valid[index]:
            indices[count] = index
            count = count + 1
    values = np.empty((len(cells), count), cells.dtype)
    for band in range(len(cells)):
        for x in range(count):
            values[band, x] = cells[band, np.uint64(indices[x])]
    for x in range(count):
        row, col = divmod(indices[x], window.width)
        indices[x] = (window.row + row) * grid_width + window.col + col
    return values, indices[:count]


@compile_kernel
def _sum_valid_cells(cells: np.ndarray, is_valid: np.ndarray, sums: np.ndarray) -> int:
    """Accumulate each band's sums for its mean and variance, and return the valid cell count.

    `is_valid` receives the mask of the `cells` (band, cell) without NaN. `sums` (3, band) receives
    the first valid cell, and the sums of deviations and of squared deviations from it. This origin
    gives a constant band a variance of exactly 0.
    """
    count = 0
    for start in range(0, is_valid.size, CHUNK_SIZE):
        is_chunk_valid = is_valid[start : start + CHUNK_SIZE]
        valid_count = _mark_valid_cells(cells, start, is_chunk_valid)
        if valid_count and not count:
            first_valid_index = start
            while not is_valid[first_valid_index]:
                first_valid_index += 1
            for band in range(len(cells)):
                sums[0, band] = cells[band, first_valid_index]
        _add_deviations(cells, start, is_chunk_valid, sums)
        count += valid_count
    return count


@compile_inline
def _mark_valid_cells(cells: np.ndarray, start: int, is_valid: np.ndarray) -> int:
    """Set `is_valid` to whether each cell from `start` has no NaN band, and return their count."""
    is_valid[:] = True
    for band in range(len(cells)):
        values = cells[band, start:]
        for x in range(is_valid.size):
            is_valid[x] &= values[x] == values[x]
    count = 0
    for x in range(is_valid.size):
        count += is_valid[x]
    return count


@compile_inline_reassociated
def _add_deviations(cells: np.ndarray, start: int, is_valid: np.ndarray, sums: np.ndarray) -> None:
    """Add each band's deviations from `sums[0]` to `sums[1]`, and their squares to `sums[2]`.

    Only the `cells` (band, cell) from index `start` for which `is_valid` is True are included.
    """
    for band in range(len(cells)):
        values = cells[band, start:]
        origin = sums[0, band]
        deviation_sum = squared_sum = 0.0
        for x in range(is_valid.size):
            deviation = values[x] - origin
            deviation = deviation if is_valid[x] else 0.0
            deviation_sum += deviation
            squared_sum += deviation * deviation
        sums[1, band] += deviation_sum
        sums[2, band] += squared_sum
