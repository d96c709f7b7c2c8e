"""Scenes with known true values, and a linear model that is fast enough for simulation."""

import numpy as np
from scipy import ndimage

from landgrain.core.modeling.area_estimation.estimators import estimate_means
from landgrain.core.modeling.area_estimation.spatial_layout import LocatedPlots
from landgrain.core.modeling.area_estimation.transfer import Transfer
from landgrain.core.modeling.dataset.target import Target
from landgrain.core.modeling.training.out_of_fold import OutOfFoldRecords
from landgrain.core.raster.geodesy import CellMetrics
from landgrain.core.raster.grid import Grid
from landgrain.core.vector.zone_means import ZoneMeans
from landgrain.core.vector.zones import Zones

SIDE = 64
GRID = Grid(SIDE, SIDE)
ALL_CELLS = np.argwhere(np.ones((SIDE, SIDE), bool))
QUANTITY = Target(("y",), np.zeros(1), np.full(1, np.nan))


def make_field(rng, scale):
    """Return a Gaussian random field with mean 0 and standard deviation 1."""
    field = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), scale, mode="wrap")
    return (field - field.mean()) / field.std()


def draw_cells(rng, count, mask=None):
    """Return `count` distinct random (row, column) pairs, within `mask` if it is given."""
    return rng.choice(ALL_CELLS if mask is None else np.argwhere(mask), count, replace=False)


def get_values(raster, cells):
    """Return the values of the 2D `raster` at the (row, column) pairs `cells`."""
    return raster[cells[:, 0], cells[:, 1]]


def fit_line(band, cells, observed, sites=None):
    """Regress `observed` on `band`. Return the map and its leave-one-site-out records."""
    sites = np.arange(len(cells)) if sites is None else sites
    design = np.column_stack([np.ones(len(cells)), get_values(band, cells)])
    predicted = np.empty(len(cells))
    for site in np.unique(sites):
        is_training = sites != site
        coefficients = np.linalg.lstsq(design[is_training], observed[is_training], rcond=None)[0]
        predicted[~is_training] = design[~is_training] @ coefficients
    intercept, slope = np.linalg.lstsq(design, observed, rcond=None)[0]
    records = OutOfFoldRecords(cells + 0.5, observed[:, None], predicted[:, None], sites=sites)
    return intercept + slope * band, records


def estimate_area(map_means, records, target=QUANTITY, level=0.9):
    """Return the estimated mean of the whole grid and its confidence interval, as `Means`.

    `records` are the cross-validation results. All cells count as inside the area of applicability.
    """
    plot_sets = []
    for plot_records in filter(None, (records, records.test_plots)):
        sites, visit_counts = plot_records.merge_visits()
        positions = CellMetrics(GRID).compute_planar_positions(*sites.pixel_coordinates.T)
        cells = sites.pixel_coordinates.astype(np.int64)
        plot_sets.append(
            LocatedPlots(sites, visit_counts, positions, cells, np.ones(len(cells), bool))
        )
    zone_means = ZoneMeans(
        hectares=np.array([SIDE**2 / 1e4]),
        cell_counts=np.array([SIDE**2], float),
        means=np.append(map_means, np.zeros(3))[None],
        sample_cells=np.zeros((0, 16, 2), np.int32),
        whole_area_sample_cells=draw_cells(np.random.default_rng(0), 256),
    )
    return estimate_means(target, plot_sets, Zones([], GRID), zone_means, Transfer(), level)


def make_image(rng, cover):
    """Return two noisy bands that depend on `cover`, and one that does not."""
    noise = [make_field(rng, 0.7) for _ in range(3)]
    return np.float32([200 - cover + 14 * noise[0], 100 + cover + 14 * noise[1], 80 + noise[2]])
