"""Draw the candidate cells of each stratum, from which the local cube method selects the plots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.grid import Window
from ...raster.source import Source, View
from ...statistics.band_statistics import BandStatistics, compute_band_statistics, sample_cells
from ...vector.strata import Strata
from ...vector.zone_means import SQUARE_METRES_PER_HECTARE

MIN_CANDIDATE_COUNT = 5000  # the minimum number of candidate cells in all strata together
CANDIDATES_PER_PLOT = 10


class Candidates(NamedTuple):
    """A simple random sample of the eligible cells of each stratum. Without STRATA there is one."""

    cells: list[np.ndarray]  # by stratum, (n, 2) rows and columns
    # (stratum,) the area that remains after excluding the cells near existing plots.
    hectares: np.ndarray
    total_hectares: float  # the area of all strata, including the cells near existing plots
    band_statistics: BandStatistics  # computed from the cells that are in any stratum


@dataclass(frozen=True)
class SpacingConstraint:
    """The minimum distance from a new plot to any other plot."""

    metrics: CellMetrics
    existing_plots: KDTree  # in metres
    metres: float

    @classmethod
    def from_plots(
        cls, metrics: CellMetrics, existing_centres: np.ndarray, min_spacing: float | None
    ) -> SpacingConstraint:
        """Build the constraint for existing plots at the (n, 2) fractional rows and columns."""
        # Even without MIN_SPACING, no new plot is drawn in the cell of an existing one.
        metres = max(min_spacing or 0, metrics.min_side * 0.75)
        return cls(metrics, KDTree(metrics.compute_metric_points(*existing_centres.T)), metres)

    def drop_cells_near_existing(self, cells: np.ndarray) -> np.ndarray:
        """Return the `cells` (n, 2) that are at least `metres` from every existing plot."""
        points = self.metrics.compute_metric_points(*(cells + 0.5).T)
        return cells[self.existing_plots.query(points)[0] >= self.metres]

    def compute_lattice_steps(self) -> np.ndarray:
        """Return the smallest steps in rows and in columns that are at least `metres` long."""
        metrics = self.metrics
        sides = (metrics.height, metrics.width) if metrics.is_square else (metrics.min_side,) * 2
        return np.ceil(np.divide(self.metres, sides) - 1e-9).astype(np.int64)


def compute_candidate_counts(plot_counts: np.ndarray) -> np.ndarray:
    """Return the number of candidate cells (stratum,) for the `plot_counts` of the strata."""
    return np.maximum(MIN_CANDIDATE_COUNT // len(plot_counts), CANDIDATES_PER_PLOT * plot_counts)


def draw_unstratified_candidates(
    source: Source, plot_count: int, spacing: SpacingConstraint, seed: int, engine: Engine
) -> Candidates:
    """Draw the candidates for `plot_count` plots from all valid cells of `source`."""
    size = int(compute_candidate_counts(np.array([plot_count]))[0])
    statistics = compute_band_statistics(source, engine, size, seed, 0.4)
    sample_size = len(statistics.pixel_indices)

    def estimate_hectares(cells: np.ndarray) -> float:
        """Scale the area of `cells`, a subset of the random sample, up to all valid cells."""
        square_metres = spacing.metrics.compute_areas(*cells.T).sum()
        return statistics.valid_cell_count * square_metres / sample_size / SQUARE_METRES_PER_HECTARE

    cells = spacing.drop_cells_near_existing(statistics.pixel_indices)
    hectares = np.array([estimate_hectares(cells)])
    steps = spacing.compute_lattice_steps()
    if len(cells) and steps.max() > 1:
        lattice = _SystematicSubsetView(source, cells[0], steps)
        lattice_cells = sample_cells(lattice, engine, sample_size, seed, 0.5).pixel_indices
        cells = spacing.drop_cells_near_existing(lattice_cells)
    return Candidates([cells], hectares, estimate_hectares(statistics.pixel_indices), statistics)


def draw_stratified_candidates(
    source: Source,
    strata: Strata,
    plot_counts: np.ndarray,
    spacing: SpacingConstraint,
    seed: int,
    engine: Engine,
) -> Candidates:
    """Draw the candidates for `plot_counts` (stratum,) plots from the valid cells of `source`."""
    sizes = compute_candidate_counts(plot_counts)
    stratified_image = _StratifiedView(source, strata.source)
    statistics = compute_band_statistics(stratified_image, engine, MIN_CANDIDATE_COUNT, seed, 0.2)
    samples = sample_strata(source, strata, sizes, seed, engine)
    cells = [spacing.drop_cells_near_existing(sample) for sample in samples]
    eligible_areas, sampled_areas = (
        np.array([spacing.metrics.compute_areas(*group.T).sum() for group in groups])
        for groups in (cells, samples)
    )
    origins = spacing.drop_cells_near_existing(statistics.pixel_indices)
    steps = spacing.compute_lattice_steps()
    if len(origins) and steps.max() > 1:
        # All strata share one lattice, so the minimum distance holds across their boundaries.
        lattice = _SystematicSubsetView(source, origins[0], steps)
        lattice_strata = strata._replace(cell_counts=_count_cells(lattice, strata, engine))
        samples = sample_strata(lattice, lattice_strata, sizes, seed, engine)
        cells = [spacing.drop_cells_near_existing(sample) for sample in samples]
    hectares = strata.hectares * (eligible_areas / sampled_areas)
    return Candidates(cells, hectares, float(strata.hectares.sum()), statistics)


def sample_strata(
    source: Source, strata: Strata, sizes: np.ndarray, seed: int, engine: Engine
) -> list[np.ndarray]:
    """Return a simple random sample of `sizes` (stratum,) valid cells, or all, of each stratum.

    Each sample is (n, 2) rows and columns. Every cell gets a uniform random key, and a stratum's
    sample is its cells with the smallest keys. Blocks return only the keys below a threshold, so
    memory is proportional to `sizes`.
    """
    # Six standard deviations above the expected count almost certainly yield enough cells.
    thresholds = (sizes + 6 * np.sqrt(sizes) + 10) / np.maximum(strata.cell_counts, 1)
    stratified_image = _StratifiedView(source, strata.source)
    task = partial(_sample_block, stratified_image, strata.codes, thresholds, seed)
    blocks = engine.map_blocks(task, stratified_image, 0.3)
    keys, stratum_indices, cells = map(np.concatenate, zip(*blocks, strict=True))
    order = np.argsort(keys, kind="stable")
    stratum_indices, cells = stratum_indices[order], cells[order]
    return [cells[stratum_indices == index][:size] for index, size in enumerate(sizes)]


def _sample_block(
    image: _StratifiedView, codes: np.ndarray, thresholds: np.ndarray, seed: int, window: Window
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the keys below their stratum's threshold, with stratum indices and (n, 2) cells."""
    flat_indices, stratum_indices = image.read_stratum_indices(window, codes)
    # The final 1 in the seed makes `keys` independent of the random sample that
    # `compute_band_statistics` draws.
    keys = np.random.default_rng([seed, window.row, window.col, 1]).random(len(flat_indices))
    is_drawn = keys < thresholds[stratum_indices]
    cells = np.column_stack(np.divmod(flat_indices[is_drawn], window.width)) + window[:2]
    return keys[is_drawn], stratum_indices[is_drawn], cells


def _count_cells(source: Source, strata: Strata, engine: Engine) -> np.ndarray:
    """Return the number (stratum,) of valid cells of `source` in each stratum."""
    image = _StratifiedView(source, strata.source)
    blocks = engine.map_blocks(partial(_count_block_cells, image, strata.codes), image)
    return sum(blocks, np.zeros(len(strata.codes), np.int64))


def _count_block_cells(image: _StratifiedView, codes: np.ndarray, window: Window) -> np.ndarray:
    """Return the number (stratum,) of valid cells in `window` for each of the stratum `codes`."""
    return np.bincount(image.read_stratum_indices(window, codes)[1], minlength=len(codes))


class _StratifiedView(View):
    """`source` with nodata outside all strata."""

    def __init__(self, source: Source, stratum_codes: Source) -> None:
        super().__init__(source)
        self.stratum_codes = stratum_codes
        self.scratch_bytes += stratum_codes.cell_bytes + 32  # four 8-byte arrays for sampling

    @property
    def parents(self) -> Sequence[Source]:
        return [self.source, self.stratum_codes]

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the cells (band, row, column) of `window`, with NaN outside all strata."""
        cells = self.source.read_inside(window)
        cells[:, np.isnan(self.stratum_codes.read_inside(window)[0])] = np.nan
        return cells

    def read_stratum_indices(
        self, window: Window, codes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the row-major and the stratum indices of the valid cells in `window`."""
        cell_codes = self.stratum_codes.read(window).ravel()
        is_nodata = np.isnan(self.source.read(window)).any(axis=0).ravel() | np.isnan(cell_codes)
        flat_indices = np.flatnonzero(~is_nodata).astype(np.int64)
        return flat_indices, np.searchsorted(codes, cell_codes[flat_indices])


class _SystematicSubsetView(View):
    """`source` with nodata except in every `steps`-th row and column, counted from `origin`.

    This enforces a minimum distance. A random cell as `origin` keeps inclusion probabilities equal.
    """

    def __init__(self, source: Source, origin: np.ndarray, steps: np.ndarray) -> None:
        super().__init__(source)
        self.origin = origin
        self.steps = steps

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window`, with NaN except in every `steps`-th row and column from `origin`."""
        row, col = (self.origin - window[:2]) % self.steps
        row_step, col_step = self.steps
        cells = self.create_nodata_array(window)
        lattice_slices = np.s_[:, row::row_step, col::col_step]
        if cells[lattice_slices].size:
            cells[lattice_slices] = self.source.read_inside(window)[lattice_slices]
        return cells
