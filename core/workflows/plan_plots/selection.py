"""Select plots among candidate cells, balanced over space and over the band values."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.source import Source
from ...vector.locating import read_cells
from .candidates import Candidates
from .cube import draw_nested_order, sample_local_cube

# Distances between cells use this many principal components of the bands.
COMPONENT_COUNT = 6
BALANCED_COMPONENT_COUNT = 3  # the leading components whose means the sample must match
COORDINATE_WEIGHT = 3.0  # the total variance of the coordinates, relative to that of the components
# Multiplies the inclusion probability of cells close to an existing plot in location and bands.
REPRESENTED_PROBABILITY_FACTOR = 0.25
MAX_VALUES_PER_READ = 10_000_000
NEIGHBOUR_OFFSETS = np.argwhere(np.ones((3, 3))) - 1


class Selection(NamedTuple):
    """The selected plots, in the order in which to measure them."""

    cells: np.ndarray  # (plot, 2) rows and columns
    weights: np.ndarray  # (plot,) hectares
    stratum_indices: np.ndarray  # (plot,)


def select_plots(
    source: Source,
    candidates: Candidates,
    plot_counts: np.ndarray,
    existing_cells: np.ndarray,
    rng: np.random.Generator,
    engine: Engine,
) -> Selection:
    """Draw `plot_counts` (stratum,) of `candidates` by the local cube method, stratum by stratum.

    `existing_cells` are the (n, 2) rows and columns of the existing plots.
    """
    metrics = CellMetrics(source.grid)
    groups = [*candidates.cells, existing_cells]
    *stratum_means, existing_means = np.hsplit(
        _read_focal_means(source, np.vstack(groups), engine),
        np.cumsum([len(cells) for cells in candidates.cells]),
    )

    def select_in_stratum(index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n, 2) selected cells of the stratum `index`, and their weights."""
        cells = candidates.cells[index]
        points = _compute_sampling_space(
            np.hstack([stratum_means[index], existing_means]),
            metrics.compute_planar_positions(*(np.vstack([cells, existing_cells]) + 0.5).T),
            len(cells),
        )
        points, existing_points = points[:, : len(cells)], points[:, len(cells) :]
        areas = metrics.compute_areas(*cells.T)
        factors = _compute_probability_factors(points, existing_points, int(plot_counts.sum()))
        probabilities = _compute_inclusion_probabilities(areas * factors, int(plot_counts[index]))
        # The last two rows of `points` are the coordinates.
        balancing_variables = (
            np.vstack([points[:-2][:BALANCED_COMPONENT_COUNT], points[-2:]]) * areas / areas.mean()
        )
        selected = sample_local_cube(points, balancing_variables, probabilities, rng)
        selected = selected[draw_nested_order(points[:, selected], rng)]
        weights = areas[selected] / probabilities[selected]
        return cells[selected], weights * (candidates.hectares[index] / weights.sum())

    stratum_indices = np.arange(len(plot_counts), dtype=np.int64)
    # The strata share `rng`, so they run in sequence.
    selections = engine.run(
        lambda: [select_in_stratum(index) for index in stratum_indices.tolist()],
        progress_fraction=0.5,
    )
    cells, weights = map(np.concatenate, zip(*selections, strict=True))
    # Interleave the strata, so that any prefix of the order has about the same allocation.
    relative_ranks = np.concatenate([(np.arange(count) + 0.5) / count for count in plot_counts])
    order = np.argsort(relative_ranks, kind="stable")
    return Selection(cells[order], weights[order], np.repeat(stratum_indices, plot_counts)[order])


def _read_focal_means(source: Source, candidates: np.ndarray, engine: Engine) -> np.ndarray:
    """Return each band's 3 x 3 mean as (band, n), because a plot seldom covers only one cell."""
    means = []
    read_count = math.ceil(9 * len(candidates) * len(source.names) / MAX_VALUES_PER_READ)
    for batch in np.array_split(candidates, read_count):
        neighbours = (batch[:, None] + NEIGHBOUR_OFFSETS).clip(
            0, np.subtract(source.grid.window.shape, 1)
        )
        cells = read_cells(source, neighbours.reshape(-1, 2), engine, 0.3).reshape(
            -1, len(batch), 9
        )
        means.append(np.ma.masked_invalid(cells).mean(axis=2).filled(np.nan))
    return np.hstack(means)


def _compute_sampling_space(
    means: np.ndarray, coordinates: np.ndarray, candidate_count: int
) -> np.ndarray:
    """Return scaled principal components of `means`, then the coordinates, as (variable, n).

    `means` is (band, n), and `coordinates` is (n, 2) in metres. The scaling is fitted to the first
    `candidate_count` cells; the others are existing plots.
    """
    band_means = means[:, :candidate_count].mean(axis=1)
    deviations = means[:, :candidate_count].std(axis=1)
    standardized = (means.T - band_means) / np.where(deviations > 0, deviations, np.inf)
    standardized = np.nan_to_num(standardized)
    with threadpool_limits(1, "blas"):
        scatter = standardized[:candidate_count].T @ standardized[:candidate_count]
        eigenvalues, axes = np.linalg.eigh(scatter)
        # Partial whitening keeps the first component (brightness) from dominating the distances.
        axes = axes / (eigenvalues.clip(0) + 1e-6 * candidate_count) ** 0.25
        components = standardized @ axes[:, ::-1][:, :COMPONENT_COUNT]
    centred_coordinates = coordinates - coordinates[:candidate_count].mean(axis=0)
    scaled_groups = []
    for variables, weight in ((components, 1.0), (centred_coordinates, COORDINATE_WEIGHT)):
        total_variance = variables[:candidate_count].var(axis=0).sum() or 1
        scaled_groups.append(variables.T * math.sqrt(weight / total_variance))
    return np.vstack(scaled_groups)


def _compute_probability_factors(
    points: np.ndarray, existing_points: np.ndarray, count: int
) -> np.ndarray:
    """Return a factor on each candidate's inclusion probability, lower near existing plots.

    The proportion of candidates with the lower factor equals the proportion of existing plots
    among all plots, after `count` new ones.
    """
    factors = np.ones(points.shape[1])
    existing_count = existing_points.shape[1]
    if existing_count:
        distances = KDTree(existing_points.T).query(points.T)[0]
        max_distance = np.quantile(distances, existing_count / (existing_count + count))
        factors[distances < max_distance] = REPRESENTED_PROBABILITY_FACTOR
    return factors


def _compute_inclusion_probabilities(sizes: np.ndarray, count: int) -> np.ndarray:
    """Return probabilities proportional to `sizes`, capped at 1, that sum to `count`."""
    probabilities = count * sizes / sizes.sum()
    while (probabilities > 1).any():
        is_certain = probabilities >= 1
        probabilities[is_certain] = 1
        probabilities[~is_certain] *= (count - is_certain.sum()) / (
            probabilities[~is_certain].sum() or 1
        )
    return probabilities
