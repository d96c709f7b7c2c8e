"""K-means: run several initializations on a sample, then refine the best on all cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.grid import Window
from ...raster.predicted import PredictedSource
from ...raster.source import Source
from ...statistics.band_statistics import BandStatistics, compute_band_statistics
from ...statistics.standardization import Standardizer
from ...vector.table import Table, make_unique_names
from ..base.input_schema import InputSchema
from .assignment import assign_cells
from .clusters import ClusterModel, Clusters
from .lloyd import Assignment, Solution, initialize_centres, run_lloyd, run_lloyd_in_memory
from .settings import KMeansSettings

INITIALIZATION_COUNT = 8
MIN_SUBSAMPLE_SIZE = 6000
INITIALIZATION_TOLERANCE = 0.3


@dataclass(frozen=True)
class Clustering:
    """The result of k-means on a raster. `counts` is the number of cells in each cluster."""

    band_statistics: BandStatistics
    clusters: Clusters
    counts: np.ndarray
    inertia: float  # mean squared distance of the standardised cells to their centres

    @property
    def map(self) -> Source:
        """A lazily computed raster of each cell's cluster number, counted from 1."""
        return PredictedSource(self.band_statistics.source, [self.clusters])

    @property
    def model(self) -> ClusterModel:
        """The clusters as a model that can be saved and applied to another raster."""
        statistics = self.band_statistics
        inputs = InputSchema.from_sample(
            statistics.source, statistics.cells, statistics.pixel_indices
        )
        return ClusterModel(inputs, self.clusters)

    @property
    def centres(self) -> Table:
        """The centres in the bands' original units, with each cluster's area in the full raster."""
        # In a geographic CRS the cell area varies with latitude, so each cluster's mean cell area
        # is estimated from the sample. Each cluster also gets one pseudo-cell of the overall mean
        # area, so that a cluster without sampled cells has an estimate too.
        areas = CellMetrics(self.band_statistics.source.grid).compute_areas(
            *self.band_statistics.pixel_indices.T
        )
        labels = self.clusters.assign_labels(self.band_statistics.cells)
        cluster_count = len(self.counts)
        sampled_areas = np.bincount(labels, areas, cluster_count) + areas.mean()
        cell_areas = sampled_areas / (np.bincount(labels, minlength=cluster_count) + 1)
        hectares = self.counts * cell_areas / 1e4
        columns = {
            "cluster": np.arange(1, cluster_count + 1),
            "cells": self.counts.astype(np.int64),
            "area_ha": hectares,
            "percent": 100 * hectares / hectares.sum(),
        }
        names = make_unique_names(self.band_statistics.source.names, [*columns, "fid"])
        return Table(columns | dict(zip(names, self.clusters.centres_in_band_units.T, strict=True)))

    @property
    def centres_with_area_note(self) -> Table:
        """The table of cluster centres, plus a column that says its areas cover the full raster.

        It is for a cluster map that was cropped to the parameter EXTENT.
        """
        columns = self.centres.columns
        (name,) = make_unique_names(["area_of"], columns)
        return Table({**columns, name: ["whole raster, not only EXTENT"] * len(self.counts)})


def choose_sample_size(source: Source) -> int:
    """Return a sample size that grows with the raster, so that fewer full passes are needed."""
    return int(np.clip(source.grid.window.cell_count // 50, 80_000, 1_000_000))


def fit_kmeans(
    source: Source, settings: KMeansSettings, engine: Engine, progress_fraction: float
) -> Clustering:
    """Cluster all valid cells of `source`, using `progress_fraction` of the progress bar."""
    statistics = compute_band_statistics(
        source, engine, choose_sample_size(source), settings.seed, progress_fraction / 3
    )
    scaling = statistics.build_standardizer(engine.feedback, settings.standardize)
    (initial_clusters,) = cluster_sample(
        statistics, scaling, [settings], engine, progress_fraction / 6
    )
    return refine_on_raster(statistics, initial_clusters, settings, engine, progress_fraction / 2)


def cluster_sample(
    statistics: BandStatistics,
    scaling: Standardizer,
    settings_list: Sequence[KMeansSettings],
    engine: Engine,
    progress_fraction: float,
) -> list[Clusters]:
    """Run k-means on the cells sampled in `statistics`, once for each of `settings_list`.

    Each result is the best of several k-means++ initializations, in bands standardised by
    `scaling`.
    """
    sample = scaling.transform(statistics.cells)
    # If the sample is not the full raster, it gets a tighter tolerance: iterating on the sample is
    # much cheaper than the passes over the full raster that follow.
    tolerance_divisor = 1 if sample.shape[1] == statistics.valid_cell_count else 8
    jobs = [
        (settings, index)
        for settings in settings_list
        for index in range(INITIALIZATION_COUNT if settings.clusters > 1 else 1)
    ]

    def run_job(job: tuple[KMeansSettings, int]) -> Solution:
        """Run one k-means initialization; `job` is (settings, index of the initialization)."""
        settings, index = job
        return _run_initialization(sample, settings.clusters, (settings.seed, index))

    initial_solutions = list(engine.map_tasks(run_job, jobs, progress_fraction / 2))

    def converge_best_solution(settings: KMeansSettings) -> Clusters:
        """Iterate the two best initializations for `settings` to convergence; return the better."""
        candidates = [
            solution
            for (job_settings, _), solution in zip(jobs, initial_solutions, strict=True)
            if job_settings is settings
        ]
        candidates.sort(key=lambda solution: -solution.explained_sum_of_squares)
        converge_centres = partial(
            run_lloyd_in_memory,
            sample,
            tolerance=settings.tolerance / tolerance_divisor,
            map_function=engine.map_subtasks,
        )
        best_two_centres = [solution.centres for solution in candidates[:2]]
        solutions = engine.map_subtasks(converge_centres, best_two_centres)
        best_solution = max(solutions, key=lambda solution: solution.explained_sum_of_squares)
        return Clusters(scaling, best_solution.centres)

    return list(engine.map_tasks(converge_best_solution, settings_list, progress_fraction / 2))


def _run_initialization(sample: np.ndarray, cluster_count: int, seed: tuple[int, int]) -> Solution:
    """Run k-means on a random subsample of `sample` (band, n), and score it on the full sample."""
    rng = np.random.default_rng(seed)
    subsample_size = min(max(MIN_SUBSAMPLE_SIZE, 300 * cluster_count), sample.shape[1])
    subsample = sample.take(rng.choice(sample.shape[1], subsample_size, replace=False), axis=1)
    centres = initialize_centres(subsample, cluster_count, rng)
    if len(centres) < cluster_count:  # the subsample may have missed rare distinct cells
        subsample = sample
        centres = initialize_centres(sample, cluster_count, rng)
    centres = run_lloyd_in_memory(subsample, centres, INITIALIZATION_TOLERANCE).centres
    sums, _ = assign_cells(sample, Standardizer.create_identity(len(sample)), centres, 0)
    return Solution(centres, sums, False)


def refine_on_raster(
    statistics: BandStatistics,
    initial_clusters: Clusters,
    settings: KMeansSettings,
    engine: Engine,
    progress_fraction: float,
) -> Clustering:
    """Converge `initial_clusters` on all cells, and sort the clusters from darkest to brightest.

    Each full pass uses `progress_fraction` of the remaining progress bar.
    """
    source = statistics.source
    scaling = initial_clusters.scaling
    if len(initial_clusters) < settings.clusters:
        engine.feedback.warn(
            f"There are only {len(initial_clusters)} of the {settings.clusters} clusters, since "
            f"no more distinct cell values were found in {source.label}."
        )

    def assign_all_cells(centres: np.ndarray, max_margin: float) -> list[Assignment]:
        """Return each block's sums by nearest centre, and its cells near a cluster boundary."""
        return list(
            engine.map_small_blocks(
                partial(_assign_block, source, scaling, centres, max_margin),
                source,
                progress_fraction,
            )
        )

    sample = scaling.transform(statistics.cells[:, :10_000])
    solution = run_lloyd(
        assign_all_cells,
        initial_clusters.centres,
        sample,
        statistics.valid_cell_count,
        settings.tolerance,
        engine.map_tasks,
    )
    if not solution.converged:
        engine.feedback.warn(
            "K-means reached its iteration limit before it converged. Raise TOLERANCE."
        )
    order = np.argsort(solution.centres.mean(axis=1), kind="stable")
    order = order[solution.counts[order] > 0]
    total_sum_of_squares = float(statistics.moments.squared_deviations @ scaling.factor**2)
    inertia = (
        max(total_sum_of_squares - solution.explained_sum_of_squares, 0)
        / statistics.valid_cell_count
    )
    return Clustering(
        statistics, Clusters(scaling, solution.centres[order]), solution.counts[order], inertia
    )


def _assign_block(
    source: Source, scaling: Standardizer, centres: np.ndarray, max_margin: float, window: Window
) -> Assignment:
    """Read `window` of `source`, and assign its cells to their nearest k-means `centres`.

    Returns each cluster's band sums and cell count, and the cells whose two nearest centres differ
    in distance by less than `max_margin`.
    """
    return assign_cells(
        source.read(window).reshape(-1, window.cell_count), scaling, centres, max_margin
    )
