import numpy as np
import pytest

from landgrain.core import upscale_plots
from landgrain.core.modeling.dataset.revisits import label_revisits
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.grid import Grid
from tests.support.inputs.plot_values import FAST_OPTIONS, IMAGE, SIDE
from tests.support.inputs.upscaling import draw_random_cells
from tools.files import get_crs_wkt

SITES = np.argwhere(np.ones((5, 6))) * 30.0 + 20


def label_sites(centres, cell_size=None, groups=None):
    """Return a site label for each (row, column) centre, equal for revisits of one site.

    `cell_size` is in metres. Without it, the grid is not georeferenced.
    """
    grid = Grid(200, 200)
    if cell_size:
        transform = (5e5, cell_size, 0, 4e6, 0, -cell_size)
        grid = build_grid(200, 200, transform, get_crs_wkt("EPSG:32633"))
    return label_revisits(grid, centres, np.full(len(centres), "") if groups is None else groups)


@pytest.mark.parametrize(("cell_size", "error_metres"), [(30, 20), (10, 5), (1, 3), (500, 10)])
@pytest.mark.parametrize("visit_count", [2, 5, 12])
def test_repeat_visits_offset_by_gps_error_get_the_same_site_label(
    cell_size, error_metres, visit_count
):
    errors = np.random.default_rng(0).normal(0, error_metres / cell_size, (visit_count, 30, 2))
    labels = label_sites((SITES + errors).reshape(-1, 2), cell_size).reshape(visit_count, 30)
    assert len(set(labels[0])) == 30
    assert (labels == labels[0]).all(axis=0).sum() >= 28


def test_repeat_visits_are_grouped_when_only_some_sites_are_revisited():
    visits = SITES[:10].repeat(2, axis=0) + np.random.default_rng(0).normal(0, 0.5, (20, 2))
    assert len(set(label_sites(np.vstack([SITES, visits])))) == 30


@pytest.mark.parametrize(
    "cells",
    [
        np.argwhere(np.ones((15, 15))),
        np.argwhere(np.ones((12, 12))) * 2,
        np.argwhere(np.ones((3, 50))) * [40, 1],
        np.argwhere(np.ones((14, 5))) * [12, 1],
        np.vstack([np.argwhere(np.ones((4, 4))) + 40 * block for block in range(4)]),
        draw_random_cells(0, 150, 30),
        draw_random_cells(1, 60, 60),
    ],
    ids=["grid", "wide grid", "transects", "short transects", "blocks", "dense", "random"],
)
def test_plots_at_distinct_locations_are_not_merged_as_repeat_visits(cells):
    assert len(set(label_sites(cells + 0.5))) == len(cells)


def test_nearby_plots_in_different_groups_are_not_merged_as_repeat_visits():
    centres = np.vstack([SITES, SITES + 1])
    assert len(set(label_sites(centres, groups=np.tile(np.arange(30), 2)))) == 30
    assert len(set(label_sites(centres, groups=np.arange(60)))) == 60


def test_noise_at_revisited_sites_has_no_cross_validated_skill():
    scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        cells = np.tile(draw_random_cells(seed, 30, SIDE - 2) + 1, (5, 1)) + rng.integers(
            -1, 2, (150, 2)
        )
        values = np.tile(rng.normal(size=30), 5) + rng.normal(0, 0.1, 150)
        result = upscale_plots(IMAGE, cells, {"y": values}, folds_by="random", **FAST_OPTIONS)
        scores.append(result.details.headlines["R2"])
    assert np.mean(scores) < 0.05
