import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from landgrain.core import ArraySource, Grid, InputError, evaluate_proxy, land_use_proxy
from landgrain.core.raster import spool
from landgrain.core.raster.engine import Engine
from landgrain.core.workflows.evaluate_proxy import workflow as evaluation_workflow
from landgrain.core.workflows.evaluate_proxy.permutation_test import compute_binomial_tail
from landgrain.core.workflows.land_use_proxy import distance_transform
from landgrain.core.workflows.land_use_proxy.similarity import Similarity
from tests.support.inputs.land_use import compute_reference_similarity
from tests.support.strategies import seeds


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Shrink tiles and margins, so that small rasters exercise the search beyond the margin."""
    monkeypatch.setattr("landgrain.core.workflows.land_use_proxy.classes.BLOCK_SIDE", 9)
    monkeypatch.setattr(distance_transform, "MARGIN", 2)
    monkeypatch.setattr(evaluation_workflow, "TILE_SHAPE", (11, 17))
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 100)


@given(
    seeds,
    st.sampled_from([(1, 1), (0.3, 0.3), (10, 25), (9.99, 3)]),
    st.sampled_from([2, 9, 128]),
    st.sampled_from([1, 0.5, 1.7]),
    st.sampled_from(["equal", "distinctive"]),
    st.sampled_from([1, 0.8]),
)
def test_similarity_equals_the_scipy_reference(
    tiny_blocks, monkeypatch, seed, cell_size, margin, stretch, salience, min_similarity
):
    monkeypatch.setattr(distance_transform, "MARGIN", margin)
    random = np.random.default_rng(seed)
    classes = random.choice(
        [3, 7, 8, -2, 500, np.nan], (37, 45), p=[0.6, 0.3, 0.03, 0.005, 0.005, 0.06]
    )
    masks = np.zeros((2, 37, 45), bool)
    for mask in masks:
        (top, left), (height, width) = random.integers(0, 25, 2), random.integers(3, 30, 2)
        mask[top : top + height, left : left + width] = True
    source = ArraySource(classes, Grid(37, 45, (0, cell_size[1], 0, 0, 0, -cell_size[0])))
    result = land_use_proxy(
        source, masks, classes=0, stretch=stretch, salience=salience, min_similarity=min_similarity
    )
    expected = compute_reference_similarity(classes, masks, cell_size, stretch, salience)
    np.testing.assert_allclose(result[1], expected, atol=1e-6)
    np.testing.assert_array_equal(
        result[0], np.where(np.isnan(classes), np.nan, expected >= min_similarity - 1e-9)
    )
    assert result.details.matched == pytest.approx(100 * np.nanmean(result[0]))
    assert stretch < 1 or (result[0][masks.any(axis=0) & ~np.isnan(classes)] == 1).all()
    with Engine(3, tile_side=8) as engine:
        tiled = engine.read_array(
            [Similarity(result.details.class_map, result.details.model.rules, stretch)]
        )
    np.testing.assert_array_equal(tiled[0], result[1])


def test_distance_to_a_rare_class_is_exact_when_its_nearest_cell_is_in_a_distant_tile():
    classes = np.random.default_rng(0).integers(1, 4, (700, 900)).astype(float)
    classes[20, 30] = classes[690, 880] = 9
    mask = np.zeros(classes.shape, bool)
    mask[:300, :330] = True
    np.testing.assert_allclose(
        land_use_proxy(classes, mask, classes=0)[1],
        compute_reference_similarity(classes, [mask]),
        atol=1e-6,
    )


def test_proxy_matches_simulated_farms_but_not_the_same_classes_in_another_arrangement():
    random = np.random.default_rng(1)
    rows, cols = np.mgrid[-6:7, -6:7]
    farm = np.digitize(-np.hypot(rows, cols), [-6.2, -4.2, -1.8])  # forest, pasture, field, yard
    site_centres = [(30 + 60 * i, 30 + 60 * j) for i in range(3) for j in range(3)]
    land_cover = np.zeros((180, 180), int)
    for site_index, (row, col) in enumerate(site_centres):
        if site_index % 2 == 0:
            land_cover[row - 6 : row + 7, col - 6 : col + 7] = farm
        # Odd sites are not farms: each class has as many cells as in `farm`, in adjacent blocks.
        for class_value in (1, 2, 3) if site_index % 2 else ():
            cells = np.divmod(np.arange((farm == class_value).sum()), 7)
            land_cover[row - 5 + cells[0], col + 12 * (class_value - 2) + cells[1]] = class_value
    image = np.array([[3, 9, 5, 20], [30, 25, 45, 22]])[:, land_cover] + random.normal(
        0, 0.4, (2, 180, 180)
    )
    mask = np.zeros(land_cover.shape, bool)
    mask[24:37, 24:37] = farm > 0
    (proxy, _) = land_use_proxy(image, mask, classes=4)
    match_counts = [
        proxy[row - 20 : row + 20, col - 20 : col + 20].sum() for row, col in site_centres
    ]
    assert match_counts == [(farm > 0).sum(), 0] * 4 + [(farm > 0).sum()]
    assert all(
        (land_cover[row - 20 : row + 20, col - 20 : col + 20] > 0).sum() == (farm > 0).sum()
        for row, col in site_centres
    )


@pytest.mark.parametrize(
    ("hits", "sites", "p", "digits"),
    [(6, 9, 0.00021, 5), (6, 27, 0.1, 1), (6, 37, 0.3, 1), (18, 73, 0.0027, 4), (0, 5, 1, 9)],
)
def test_binomial_tail_matches_the_published_values(hits, sites, p, digits):
    assert round(compute_binomial_tail(hits, sites, 0.123), digits) == p


def test_chance_hit_probability_matches_the_hit_rate_of_20000_random_sites():
    random = np.random.default_rng(2)
    proxy, sites = random.random((400, 600)) < 2e-4, random.integers(0, (400, 600), (20_000, 2))
    result = evaluate_proxy(ArraySource(proxy, Grid(400, 600, (0, 30, 0, 0, 0, -30))), sites)
    hit = KDTree(30 * np.argwhere(proxy)).query(30 * sites)[0] <= 400
    np.testing.assert_array_equal(result.hit, hit)
    assert result.chance == pytest.approx(hit.mean(), abs=3 * np.sqrt(0.1 * 0.9 / 20_000))


@given(seeds, st.sampled_from([0, 5, 7.1, 10, 37.5]), st.sampled_from([(5, 2.5), (5, 5)]))
def test_observed_and_random_hit_rates_exclude_cells_near_the_training_area(
    tiny_blocks, seed, buffer, cell_size
):
    random = np.random.default_rng(seed)
    proxy = random.choice([0, 1, np.nan], (30, 40), p=[0.895, 0.005, 0.1])
    mask, sites = np.zeros((30, 40), bool), random.integers(0, (30, 40), (60, 2))
    mask[3:6, 4:9] = proxy[4, 5] = 1
    source = ArraySource(proxy, Grid(30, 40, (0, cell_size[1], 0, 0, 0, -cell_size[0])))
    result = evaluate_proxy(source, sites, training=mask, buffer=buffer)
    is_eligible = ~np.isnan(proxy) & (ndimage.distance_transform_edt(~mask, cell_size) > buffer)
    is_hit = is_eligible & (ndimage.distance_transform_edt(proxy != 1, cell_size) <= buffer)
    assert result.chance == pytest.approx(is_hit.sum() / is_eligible.sum())
    assert result.table.rows()[-1][:3] == (
        "all",
        is_eligible[tuple(sites.T)].sum(),
        is_hit[tuple(sites.T)].sum(),
    )


def test_a_continuous_raster_is_rejected_as_a_class_raster():
    with pytest.raises(InputError, match="not a class raster"):
        land_use_proxy(np.random.default_rng(4).random((9, 9)), np.ones((9, 9)), classes=0)


@pytest.mark.parametrize("gap", [126, 127, 128, 129, 300])
def test_distance_thresholds_are_exact_below_and_above_the_uint16_limit(gap):
    classes = np.ones((3, 700))
    classes[1, 320] = 2
    mask = np.zeros(classes.shape, bool)
    mask[1, 320 : 321 + gap] = True
    rows, cols = np.indices(classes.shape)
    np.testing.assert_array_equal(
        land_use_proxy(classes, mask, classes=0)[0], np.hypot(rows - 1, cols - 320) <= gap
    )
