"""The inclusion probabilities, balance and minimum distance of planned plots."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from landgrain.core import ArraySource, InputError, plan_plots
from landgrain.core.io.crs import get_wgs84_wkt
from landgrain.core.raster.crs import build_grid
from landgrain.core.workflows.plan_plots.cube import sample_local_cube
from tests.support.inputs.plan import IMAGE


@pytest.mark.parametrize("balancing_count", [0, 3])
def test_each_point_is_drawn_with_its_inclusion_probability(balancing_count):
    rng = np.random.default_rng(0)
    points, probabilities = rng.normal(size=(3, 40)).round(), rng.uniform(0.05, 0.6, 40)
    probabilities *= 11 / probabilities[1:].sum()
    probabilities[0] = 1
    samples = np.array(
        [
            sample_local_cube(points, points[:balancing_count], probabilities, rng)
            for _ in range(4000)
        ]
    )
    assert samples.shape[1] == 12
    frequency_errors = np.bincount(samples.ravel()) / 4000 - probabilities
    assert (abs(frequency_errors) <= 4 * np.sqrt(probabilities * (1 - probabilities) / 4000)).all()


@pytest.mark.parametrize(
    "options", [{}, {"min_spacing": 1e6}, {"plots": [[1, 1], [2, 2], [5, 3]]}], ids=str
)
def test_the_expected_weight_of_each_cell_is_its_area(options):
    """Sampling weights are unbiased: over many samples, a cell's mean weight is its area."""
    grid = build_grid(6, 7, (0, 10, 0, 60, 0, -10), get_wgs84_wkt())
    image = np.where(np.eye(6, 7) * np.arange(7) > 3, np.nan, IMAGE[:, :6, :7])
    draws, count = 60, 8
    sums, squares = np.zeros((2, 6, 7))
    for seed in range(draws):
        plan = plan_plots(ArraySource(image, grid), count, seed=seed, threads=1, **options)
        cells = tuple(plan.cells.astype(np.int64).T)
        sums[cells] += plan["weight"]
        squares[cells] += plan["weight"] ** 2
    latitude_band_heights = -np.diff(np.sin(np.radians(np.arange(60, -1, -10))))
    hectares = (
        6371e3**2 * np.radians(10) * latitude_band_heights[:, None] / 1e4 * ~np.isnan(image[0])
    )
    for row, col in options.get("plots", ()):
        hectares[row, col] = 0
    assert not sums[hectares == 0].any()
    variances = np.maximum(squares, draws * hectares * hectares.sum() / count)
    assert (abs(sums - draws * hectares) <= 4 * np.sqrt(variances)).all()
    row_errors = abs((sums - draws * hectares).sum(axis=1))
    assert (row_errors <= 3 * np.sqrt(variances.sum(axis=1))).all()
    assert sums.sum() == pytest.approx(draws * hectares.sum(), rel=0.01)


def test_planned_plots_and_their_first_half_estimate_the_mean_better_than_random_plots():
    truth = np.tanh(8 * IMAGE[0]) + 3 * IMAGE[1]
    plans = [plan_plots(IMAGE, 40, seed=seed).cells.astype(np.int64) for seed in range(50)]
    for count, max_variance_ratio in ((40, 0.2), (20, 0.6)):
        errors = [truth[tuple(cells[:count].T)].mean() - truth.mean() for cells in plans]
        assert np.mean(np.square(errors)) < max_variance_ratio * truth.var() / count


def test_min_spacing_is_enforced_and_raises_if_the_plots_do_not_fit():
    existing_plots = np.array([[10, 10], [30, 40]])
    cells = plan_plots(IMAGE, 30, plots=existing_plots, min_spacing=5.5).cells
    assert min(pdist(cells).min(), cdist(cells, existing_plots + 0.5).min()) >= 5.5
    with pytest.raises(InputError, match="room for about"):
        plan_plots(IMAGE, 30, min_spacing=12)
    assert len(np.unique(plan_plots(np.ones((4, 5)), 20).cells, axis=0)) == 20
