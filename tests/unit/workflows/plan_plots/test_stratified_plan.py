"""The allocation, inclusion probabilities and input validation of stratified plans."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from landgrain.core import ArraySource, InputError, plan_plots
from landgrain.core.io.crs import get_wgs84_wkt
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.engine import Engine
from landgrain.core.vector.strata import compute_stratum_areas
from landgrain.core.workflows.plan_plots.allocation import allocate_plots
from landgrain.core.workflows.plan_plots.candidates import sample_strata
from tests.support.inputs.plan import IMAGE, STRATA


@given(
    st.lists(st.integers(2, 10**7), min_size=1, max_size=30),
    st.integers(0, 3000),
    st.sampled_from(["balanced", "proportional", "equal"]),
)
def test_allocation_sums_to_the_count_and_is_monotonic_in_area(sizes, extra_count, allocation):
    sizes = np.sort(np.array(sizes, np.int64))
    plot_count = 2 * len(sizes) + extra_count
    counts = allocate_plots(allocation, plot_count, 0.09 * sizes, sizes)
    assert counts.sum() == plot_count
    assert counts.min() >= 2
    assert (np.diff(counts) >= -1).all()


@pytest.mark.parametrize(
    ("allocation", "expected"),
    [("equal", [160] * 4), ("proportional", [13, 9, 205, 413]), ("balanced", [50, 50, 179, 361])],
)
def test_allocation_of_the_strata_of_olofsson_2014(allocation, expected):
    sizes = np.array([200_000, 150_000, 3_200_000, 6_450_000], np.int64)
    assert allocate_plots(allocation, 640, 0.09 * sizes, sizes).tolist() == expected


@pytest.mark.parametrize("options", [{}, {"plots": [[1, 1], [30, 20]]}], ids=str)
def test_plots_lie_in_their_stratum_and_weights_sum_to_its_area(options):
    strata = np.where(np.arange(50) < 5, np.nan, STRATA)
    plan = plan_plots(IMAGE, 60, strata=strata, allocation="equal", **options)
    codes = strata[tuple(plan.cells.astype(np.int64).T)]
    assert plan["stratum"].tolist() == [f"{code:.0f}" for code in codes]
    assert plan["reference"].tolist() == [None] * 60
    assert np.unique(codes[:30], return_counts=True)[1].tolist() == [10, 10, 10]
    for code in (1, 2, 3):
        expected_hectares = (strata == code).sum() / 1e4
        tolerance = 0.02 if options else 1e-9
        assert plan["weight"][codes == code].sum() == pytest.approx(expected_hectares, tolerance)


@pytest.mark.slow
def test_inclusion_probabilities_are_proportional_to_cell_area_within_each_stratum():
    grid = build_grid(4, 5, (0, 10, 0, 70, 0, -15), get_wgs84_wkt())
    image, strata = ArraySource(IMAGE[:, :4, :5], grid), np.tile([1, 2, 2, 2, 2], (4, 1))
    draw_count, frequencies = 150, np.zeros((4, 5))
    for seed in range(draw_count):
        plan = plan_plots(image, 4, strata=strata, allocation="equal", seed=seed, threads=1)
        frequencies[tuple(plan.cells.astype(np.int64).T)] += 1 / draw_count
    row_areas = -np.diff(np.sin(np.radians(np.arange(70, 9, -15))))
    expected = np.outer(row_areas / row_areas.sum(), [2, 0.5, 0.5, 0.5, 0.5])
    z_scores = (frequencies - expected) / np.sqrt(expected * (1 - expected) / draw_count)
    assert abs(z_scores).max() < 3.5
    assert (z_scores**2).mean() < 2


def test_candidates_are_a_uniform_sample_of_the_valid_cells_of_each_stratum():
    image = ArraySource(np.where(np.eye(12, 20), np.nan, 1))
    codes = np.tile(np.where(np.arange(20) < 2, 7, 3), (12, 1))
    sizes, draw_count, frequencies = np.array([20, 5], np.int64), 500, np.zeros((12, 20))
    with Engine(1) as engine:
        strata = compute_stratum_areas(ArraySource(codes), image, engine)
        for seed in range(draw_count):
            cells = np.vstack(sample_strata(image, strata, sizes, seed, engine))
            frequencies[tuple(cells.T)] += 1 / draw_count
    is_valid = np.eye(12, 20) == 0
    assert frequencies[is_valid].sum() == pytest.approx(25)
    expected = np.where(codes == 7, 5 / 22, 20 / 206)
    z_scores = (frequencies - expected) / np.sqrt(expected * (1 - expected) / draw_count)
    assert (z_scores[is_valid] ** 2).mean() == pytest.approx(1, abs=0.3)


def test_min_spacing_holds_across_strata():
    existing_plots = np.array([[10, 10], [30, 40]])
    cells = plan_plots(IMAGE, 24, strata=STRATA, plots=existing_plots, min_spacing=3).cells
    assert min(pdist(cells).min(), cdist(cells, existing_plots + 0.5).min()) >= 3


def test_balanced_allocation_takes_all_cells_of_a_stratum_below_the_minimum():
    strata = np.where(np.arange(2000).reshape(40, 50) < 3, 9, STRATA)
    assert (plan_plots(IMAGE, 80, strata=strata)["stratum"] == "9").sum() == 3
    with pytest.raises(InputError, match=r"Stratum 9 of STRATA has room for 3 .* it 20 of 80"):
        plan_plots(IMAGE, 80, strata=strata, allocation="equal")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 5}, "Raise COUNT to 6"),
        ({"count": 60, "min_spacing": 8}, "lower MIN_SPACING"),
        ({"strata": np.arange(2000).reshape(40, 50) // 8}, "250 strata, and the limit is 200"),
        ({"strata": np.where(IMAGE[0] == IMAGE[0].max(), 9, STRATA)}, "9 of STRATA has one valid"),
        ({"strata": None, "allocation": "equal"}, "ALLOCATION applies to strata"),
        ({"strata": None, "users_accuracy": 80}, "USERS_ACCURACY applies to strata"),
        ({"count": 50, "target_error": 10, "users_accuracy": 80}, "COUNT and TARGET_ERROR"),
        ({"target_error": 10}, "TARGET_ERROR needs a variance"),
        ({"users_accuracy": 80, "model": "pilot.json"}, "MODEL and USERS_ACCURACY"),
        ({"users_accuracy": 0.8}, "Give percents"),
        ({"users_accuracy": "80,90"}, "2 values for 3 classes"),
        ({"users_accuracy": 80, "target_name": "oak"}, "classes of STRATA: 1, 2"),
        ({"users_accuracy": 80, "target_error": 0.1}, r"needs about \d{3},\d{3} plots"),
    ],
)
def test_invalid_parameters_raise_an_input_error(options, message):
    with pytest.raises(InputError, match=message):
        plan_plots(IMAGE, **{"strata": STRATA} | options)
