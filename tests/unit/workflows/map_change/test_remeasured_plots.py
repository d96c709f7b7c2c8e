"""Net change from remeasured plots, the confidence level, and dates unlike the model's."""

import numpy as np
import pytest
from scipy import stats

from landgrain.core import InputError, map_change, upscale_plots
from tests.support.inputs import change_scenarios as scenarios
from tools.files import write_raster

RNG = np.random.default_rng(0)
SCENE = scenarios.make_scene(0, 40)
IS_CHANGED = scenarios.select_changed_cells(SCENE, 0.5, RNG)
LATER_IMAGE, LATER_COVER = scenarios.mix_with_endmember(SCENE, IS_CHANGED, 0.3)
SHIFTED_IMAGE = scenarios.change_illumination(scenarios.add_noise(LATER_IMAGE, RNG), RNG)
TRUE_CHANGE = LATER_COVER - SCENE.cover
PLOTS = RNG.choice(np.argwhere(np.ones((40, 40))), 40, replace=False)
BEFORE_VALUES, AFTER_VALUES = SCENE.cover[tuple(PLOTS.T)], LATER_COVER[tuple(PLOTS.T)]
PLOT_OPTIONS = {"plots": PLOTS, "before_field": BEFORE_VALUES, "after_field": AFTER_VALUES}


@pytest.fixture(scope="module")
def model():
    """A kriging model of percent cover, fitted on SCENE."""
    return scenarios.fit_model(SCENE, np.random.default_rng(1), method="kriging")


def estimate_change(model, after=SHIFTED_IMAGE, before=SCENE.image, **options):
    """Return the whole area's row of the estimates, for the model's first field."""
    return map_change(before, after, model, **options).details.whole_area_rows[0]


def compute_sample_width():
    """Return the width of Student's 90 percent interval of the mean change at the plots."""
    change = AFTER_VALUES - BEFORE_VALUES
    return np.ptp(stats.t.interval(0.9, len(change) - 1, scale=stats.sem(change)))


def test_images_narrow_the_interval_of_the_plots(model):
    row = estimate_change(model, **PLOT_OPTIONS)
    assert 0 < row["lower"] <= TRUE_CHANGE.mean() <= row["upper"]
    assert row["upper"] - row["lower"] <= 0.7 * compute_sample_width()
    assert (row["estimator"], row["plots"]) == ("model-assisted", 40)


@pytest.mark.parametrize("after", [SCENE.image, SCENE.image[:, ::-1], 1.5 * SCENE.image])
def test_uninformative_images_give_about_the_estimate_of_the_plots_alone(model, after):
    row = estimate_change(model, after, normalization="none", **PLOT_OPTIONS)
    assert row["lower"] <= TRUE_CHANGE.mean() <= row["upper"]
    assert 0.7 < (row["upper"] - row["lower"]) / compute_sample_width() < 1.5


def test_sampling_weights_correct_an_unequal_sample(model):
    rng = np.random.default_rng(2)
    counts = {True: 60, False: 15}
    plots = np.vstack(
        [rng.choice(np.argwhere(k == IS_CHANGED), n, False) for k, n in counts.items()]
    )
    weights = np.where(IS_CHANGED[tuple(plots.T)], 0.08 / 60, 0.08 / 15)
    values = {"before_field": np.full(75, 20), "after_field": 20 + 30 * IS_CHANGED[tuple(plots.T)]}
    row = estimate_change(model, SCENE.image, plots=plots, weight_field=weights, **values)
    assert row["net"] == pytest.approx(15, abs=1.5)  # the unweighted mean is 24


def test_zones_with_few_plots_are_model_based_and_empty_zones_have_no_estimate(model):
    zones = np.zeros((3, 40, 40))
    zones[0, :32], zones[1, 32:] = 1, 1
    table = map_change(SCENE.image, SHIFTED_IMAGE, model, zones=zones, **PLOT_OPTIONS)
    table = table.details.estimates
    assert list(table["estimator"]) == ["model-assisted", "model-based", "", "model-assisted"]
    for index in (0, 1):
        truth = TRUE_CHANGE[zones[index] > 0].mean()
        assert table["lower"][index] <= truth <= table["upper"][index]
    assert np.isnan(table["net"][2])


def test_plots_with_one_date_or_outside_the_area_are_left_out(model, caplog):
    after_values = np.where(np.arange(40) < 3, np.nan, AFTER_VALUES)
    area = np.indices((40, 40))[0] >= 10
    row = estimate_change(model, area=area, **PLOT_OPTIONS | {"after_field": after_values})
    assert row["plots"] == np.sum(PLOTS[3:, 0] >= 10)
    assert row["lower"] <= TRUE_CHANGE[area].mean() <= row["upper"]
    assert "no value" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"after_field": None}, "Give AFTER_FIELD"),
        ({"plots": None}, "Give PLOTS"),
        ({"before_field": "woody", "after_field": "woody"}, "are both woody"),
        (
            {"after_field": np.full(40, np.nan)},
            "0 of the 40 features of PLOTS have a value at both",
        ),
        ({"plots": PLOTS[:5], "before_field": [1] * 5, "after_field": [2] * 5}, "at least 8"),
        ({"plots": PLOTS + 100}, "0 of the 40 features .* outside"),
        ({"after_field": AFTER_VALUES + 100}, "is in percent"),
        ({"before_field": BEFORE_VALUES / 100, "after_field": AFTER_VALUES / 100}, "model's unit"),
    ],
)
def test_invalid_plots_raise_input_error(model, options, message):
    with pytest.raises(InputError, match=message):
        estimate_change(model, **PLOT_OPTIONS | options)


def test_a_model_of_several_fields_needs_columns_that_name_one():
    fields = {"woody": BEFORE_VALUES, "grass": 100 - BEFORE_VALUES}
    model = upscale_plots(SCENE.image, PLOTS, fields, method="kriging").details.model
    with pytest.raises(InputError, match="must name exactly one"):
        estimate_change(model, **PLOT_OPTIONS)


@pytest.mark.parametrize("options", [PLOT_OPTIONS, {"stable_areas": ~IS_CHANGED}])
def test_a_higher_confidence_level_widens_the_interval(model, options):
    narrow, wide = (estimate_change(model, confidence=level, **options) for level in (80, 95))
    assert narrow["net"] == wide["net"]
    assert wide["lower"] < narrow["lower"] < narrow["upper"] < wide["upper"]


@pytest.mark.parametrize("scale", [1, 10_000])
def test_a_model_applies_to_two_other_dates_with_their_own_radiometry(model, scale):
    before = scale * (1.3 * scenarios.add_noise(SCENE.image, np.random.default_rng(3)) + 0.05)
    expected = estimate_change(model, stable_areas=~IS_CHANGED)
    row = estimate_change(model, before=before, stable_areas=~IS_CHANGED)
    assert row["lower"] <= TRUE_CHANGE.mean() <= row["upper"]
    assert row["net"] == pytest.approx(expected["net"], rel=0.1)


def test_dates_of_different_seasons_raise_input_error(model, tmp_path):
    december, january, june = (
        write_raster(tmp_path / f"scene_{day}.tif", SCENE.image)
        for day in ("2015-12-20", "2021-01-15", "2021-06-30")
    )
    assert estimate_change(model, january, december)["net"] == 0
    with pytest.raises(InputError, match=r"2015-12-20 and .* 2021-06-30, which are 17\d days"):
        estimate_change(model, june, december)
    assert estimate_change(model, june, december, check_bands=False)["net"] == 0
