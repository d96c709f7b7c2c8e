"""Change mapping: illumination versus widespread change, cloud masks and partly mapped zones."""

import logging

import numpy as np
import pytest

from landgrain.core import InputError, apply_model, map_change, upscale_plots
from landgrain.core.statistics.radiometric_normalization import find_equal_cells
from tests.support.inputs import change_scenarios as scenarios

SHAPE = (60, 60)
FIELD, PATTERN, NOISE = (
    scenarios.make_random_field(SHAPE, sigma, np.random.default_rng(seed))
    for seed, sigma in enumerate((3, 4, 0))
)
NDVI = (0.6 + 0.1 * FIELD)[None]
PLOTS = np.random.default_rng(0).integers(0, 60, (60, 2))
IS_BURNT = np.quantile(PATTERN, 0.15) < PATTERN
BURNT = NDVI - 0.15 * IS_BURNT + 0.01 * NOISE


@pytest.fixture(scope="module")
def model():
    """Return a kriging model of percent cover, which is 100 times NDVI at PLOTS."""
    fields = {"cover": 100 * NDVI[0][tuple(PLOTS.T)]}
    return upscale_plots(NDVI, PLOTS, fields, method="kriging", units="percent").details.model


def get_warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("fraction", [0.5, 0.85, 0.95])
def test_ndvi_decrease_on_most_of_the_raster_is_reported_as_loss(model, fraction):
    is_burnt = np.quantile(PATTERN, 1 - fraction) < PATTERN
    change = map_change(NDVI, NDVI - 0.15 * is_burnt + 0.01 * NOISE, model)
    change_class, (row,) = np.asarray(change[1]), change.details.whole_area_rows
    assert np.mean(change_class[is_burnt] == -1) > 0.95
    assert row["gain_ha"] < 0.01 * row["area_ha"]
    assert row["lower"] <= -15 * fraction <= row["upper"] < 0
    assert row["net"] == pytest.approx(-15 * fraction, rel=0.1)


@pytest.mark.parametrize(("gain", "offset"), [(1.2, -0.12), (1.1, 0), (1, 0.03)])
def test_find_equal_cells_returns_none_for_a_pure_gain_and_offset_change(gain, offset):
    before, after = (
        NDVI.reshape(1, -1).copy(),
        (gain * NDVI + offset + 0.005 * NOISE).reshape(1, -1),
    )
    assert find_equal_cells(after, before, [0]) is None
    assert find_equal_cells(np.round(200 * after), np.round(200 * before), [0]) is None
    before[:, :300] = after[:, :300] = 1  # saturated cells, equal on both dates
    assert find_equal_cells(after, before, [0]) is None


def test_uniform_ndvi_increase_widens_the_interval_unless_normalization_is_set(model, caplog):
    later = NDVI + 0.06 + 0.01 * NOISE
    with caplog.at_level(logging.INFO, "landgrain"):
        (row,) = map_change(NDVI, later, model).details.whole_area_rows
    assert row["lower"] <= 0 < 6 <= row["upper"]
    assert row["gain_upper"] > 0.9 * row["area_ha"]
    assert "STABLE_AREAS" in caplog.text
    (row,) = map_change(NDVI, later, model, normalization="none").details.whole_area_rows
    assert 4 < row["lower"] <= 6 <= row["upper"] < 8
    assert row["gain_ha"] > 0.9 * row["area_ha"]
    (row,) = map_change(NDVI, later, model, normalization="majority").details.whole_area_rows
    assert -0.5 < row["lower"] <= 0 <= row["upper"] < 0.5


@pytest.mark.parametrize("sign", [1, -1])
def test_stable_areas_outside_the_study_area_determine_the_normalization(model, sign):
    dates = [NDVI, 1.15 * BURNT + 0.02][::sign]
    area = IS_BURNT & (np.arange(60) >= 20)
    (row,) = map_change(*dates, model, stable_areas=~IS_BURNT, area=area).details.whole_area_rows
    assert row["lower"] <= -15 * sign <= row["upper"]
    assert row["net"] == pytest.approx(-15 * sign, rel=0.1)


def test_too_few_stable_cells_raise_input_error(model):
    for stable_areas in (np.zeros(SHAPE), PATTERN.max() == PATTERN):
        with pytest.raises(InputError, match="STABLE_AREAS covers fewer"):
            map_change(NDVI, BURNT, model, stable_areas=stable_areas)


def test_match_to_keeps_a_widespread_change_or_logs_a_warning(model, caplog):
    """Radiometric normalization (MATCH_TO) preserves a large real change, or else warns."""
    expected = np.asarray(apply_model(BURNT, model, check_bands=False))
    relit = 1.15 * BURNT + 0.02
    for image, options in ((BURNT, {}), (relit, {"stable_areas": ~IS_BURNT})):
        matched = np.asarray(apply_model(image, model, match_to=NDVI, **options))
        assert abs(matched - expected).mean() < 0.7
    apply_model(relit, model, match_to=NDVI, normalization="majority")
    assert not any("STABLE_AREAS" in text for text in get_warnings(caplog))
    apply_model(NDVI + 0.06, model, match_to=NDVI)
    assert any("STABLE_AREAS" in text for text in get_warnings(caplog))
    with pytest.raises(InputError, match="MATCH_TO"):
        apply_model(BURNT, model, stable_areas=~IS_BURNT)


def test_cloudy_cells_are_nodata_with_one_shared_cloud_band_or_one_band_per_date(model):
    first, second = np.zeros((2, *SHAPE))
    first[:10], second[:, :15] = 1, 3
    is_cloudy = (first + second) > 0
    later = np.where(is_cloudy, 5, NDVI + 0.01 * NOISE)
    for clouds in (is_cloudy, np.array([first, second])):
        change = np.asarray(map_change(NDVI, later, model, clouds=clouds))
        np.testing.assert_array_equal(np.isnan(change[0]), is_cloudy)
        assert np.mean(change[1][~is_cloudy] != 0) < 0.01
    with pytest.raises(InputError, match="CLOUDS has 3 bands"):
        map_change(NDVI, later, model, clouds=np.array([first] * 3))


@pytest.mark.parametrize(
    ("unmapped", "fraction"), [(None, 0), ("exclude", 0.4), ("extrapolate", 1)]
)
def test_total_change_of_a_partly_cloudy_zone_depends_on_the_unmapped_parameter(
    model, unmapped, fraction
):
    clouds, later = np.indices(SHAPE)[0] >= 24, NDVI - 0.05 + 0.005 * NOISE
    options = {"clouds": clouds, "normalization": "none", "unmapped": unmapped}
    table = map_change(NDVI, later, model, zones=np.ones(SHAPE), **options).details.estimates
    row, zone_ha = {name: table[name][0] for name in table.columns}, 3600 / 1e4
    assert (row["zone_ha"], row["area_ha"]) == pytest.approx((zone_ha, 0.4 * zone_ha))
    assert (row["unit"], row["total_unit"]) == ("percent", "ha")
    assert row["mapped_total"] == pytest.approx(-0.05 * 0.4 * zone_ha, rel=0.05)
    if unmapped is None:
        assert np.isnan(row["total"])
    else:
        assert row["total_lower"] <= -0.05 * fraction * zone_ha <= row["total_upper"]
        assert row["loss_ha"] == pytest.approx(fraction * zone_ha, rel=0.05)


def test_clearcut_outside_the_training_range_is_loss_and_an_unmasked_cloud_is_unknown():
    scene, rng = scenarios.make_scene(3, 60), np.random.default_rng(0)
    is_forest = scene.cover > np.median(scene.cover)
    forest = scene._replace(cover=np.where(is_forest, scene.cover, np.nan))
    model = scenarios.fit_model(forest, rng, method="kriging")
    is_cut = is_forest & (np.arange(60) < 20)
    later = scenarios.add_noise(scene.image, rng)
    later[:, is_cut] = np.array([0.12, 0.17, 0.23, 0.29, 0.4, 0.35])[:, None]  # bare soil
    later[:, :8, 50:] = 0.7
    change_class = np.asarray(map_change(scene.image, later, model)[1])
    assert np.mean(change_class[is_cut] == -1) > 0.8
    assert (change_class[:8, 50:] == 2).all()
