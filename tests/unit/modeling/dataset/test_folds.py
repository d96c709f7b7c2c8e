import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from landgrain.core import ArraySource, InputError
from landgrain.core.modeling.dataset.folds import make_folds
from landgrain.core.modeling.dataset.samples import sample_plots
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.geodesy import CellMetrics
from landgrain.core.vector.features import build_cell_features
from tests.support.strategies import seeds
from tools.files import get_crs_wkt

SOURCE = ArraySource(np.zeros((200, 200)))


MAP_PIXELS = np.random.default_rng(0).integers(0, 200, (5000, 2))


def build_samples(plots, values, groups=None):
    """Return the Samples of SOURCE at the (row, column) `plots`, with `values` as field y."""
    columns = {"y": values} | ({} if groups is None else {"group": groups})
    with Engine() as engine:
        features = build_cell_features(plots, "plots").with_columns(columns)
        return sample_plots(SOURCE, features, ["y"], engine, None if groups is None else "group")


def build_folds(plots, strategy="space", groups=None, seed=0):
    """Return the cross-validation fold index of each of the (row, column) `plots`."""
    samples = build_samples(plots, np.arange(len(plots)), groups)
    return make_folds(samples, strategy, SOURCE.grid, MAP_PIXELS, seed)


@given(seeds, st.integers(8, 120), st.sampled_from(["space", "random"]), st.booleans())
def test_folds_keep_cells_and_groups_together(seed, count, strategy, grouped):
    rng = np.random.default_rng(seed)
    plots = rng.integers(0, 200, (count, 2))
    plots[1] = plots[0]
    groups = np.arange(count) // 2 if grouped else np.maximum(np.arange(count), 1)
    folds = build_folds(plots, strategy, groups if grouped else None, seed % 1000)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert np.bincount(folds).all()
    if strategy == "random" and len(np.unique(plots, axis=0)) == count - 1:
        group_count = len(set(groups))
        assert folds.max() + 1 == (group_count if group_count < 20 else 10)


def measure_fold_distances(plots, folds):
    """Return each plot's distance in cells to the nearest plot of another fold."""
    return np.where(folds[:, None] != folds, cdist(plots, plots), np.inf).min(axis=1)


@pytest.mark.parametrize("seed", range(4))
def test_spatial_folds_match_the_distances_from_map_cells_to_plots(seed):
    """Test-to-training distances in the folds resemble those from predicted cells to the plots."""
    rng = np.random.default_rng(seed)
    plots = rng.integers(0, 180, (20, 2)).repeat(8, axis=0) + rng.integers(0, 8, (160, 2))
    map_distance = cdist(MAP_PIXELS, plots).min(axis=1).mean()
    assert 0.6 < measure_fold_distances(plots, build_folds(plots)).mean() / map_distance < 1.2
    assert measure_fold_distances(plots, build_folds(plots, "random")).mean() < 0.2 * map_distance


def test_evenly_distributed_plots_get_random_folds():
    plots = np.random.default_rng(1).integers(0, 200, (100, 2))
    np.testing.assert_array_equal(build_folds(plots), build_folds(plots, "random"))


def test_adjacent_plots_with_equal_values_share_a_fold_unless_a_group_field_is_set():
    plots = np.array([[0, 0], [0, 1], [1, 1], *np.arange(20, 180, 10).reshape(8, 2)])
    for groups, group_count in ((np.arange(11) % 2, 2), (None, 9)):
        assert (
            len(set(build_samples(plots, [5, 5, 5, *range(8)], groups).fold_groups)) == group_count
        )


def test_cross_validation_is_impossible_when_all_plots_are_in_one_group():
    with pytest.raises(InputError, match="GROUP_FIELD"):
        build_folds(np.arange(20).reshape(10, 2), groups=["a"] * 10)


@pytest.mark.parametrize(
    ("crs", "transform", "metres"),
    [
        ("EPSG:32736", (3e5, 10, 0, 7e6, 0, -25), (25, 10)),
        ("EPSG:32736", (3e5, 24, 18, 7e6, 18, -24), (30, 30)),
        ("EPSG:2264", (2e6, 100, 0, 7e5, 0, -100), (30.48006, 30.48006)),
        ("EPSG:4326", (10, 1e-3, 0, 60.005, 0, -1e-3), (111.412, 55.8)),
        ("EPSG:3857", (0, 20, 0, 8_399_838, 0, -20), (10.008, 10.025)),
    ],
)
def test_cells_are_measured_in_metres_on_the_ground(crs, transform, metres):
    cell_metrics = CellMetrics(build_grid(10, 10, transform, get_crs_wkt(crs)))
    assert (cell_metrics.height, cell_metrics.width) == pytest.approx(metres, rel=1e-4)


def test_ground_width_of_geographic_cells_decreases_with_latitude():
    cell_metrics = CellMetrics(build_grid(80, 10, (0, 1, 0, 80.5, 0, -1), get_crs_wkt("EPSG:4326")))
    widths = cell_metrics.compute_cell_sizes(cell_metrics.grid.window)[1, [20, 79], 0]
    assert widths == pytest.approx([55_800, 111_303], rel=0.006)
