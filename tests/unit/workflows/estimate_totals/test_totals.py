"""Means and totals: a published example, simulations with known values, and edge cases."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from landgrain.core import InputError, classify, estimate_totals, kmeans, save_model, upscale_plots
from landgrain.core.modeling.area_estimation.difference_estimator import estimate_correction
from landgrain.core.modeling.training.out_of_fold import OutOfFoldRecords
from tests.support.inputs.totals import IMAGE, PLOTS, TRUTH, make_random_field
from tools.files import make_box_wkt, write_raster, write_vector

LABELS = np.arange(60)[:, None] // 20 * 4 + np.arange(80) // 20
ZONES = np.arange(12)[:, None, None] == LABELS
# Every 68th cell after sorting by the first band. These plots represent the raster evenly, so the
# confidence interval is not widened for selection bias.
BALANCED_PLOTS = np.column_stack(np.divmod(np.argsort(IMAGE[0], axis=None)[54::68], 80))


def fit_kriging(plots=PLOTS, **options):
    """Return the kriging map of TRUTH, fitted on IMAGE at the (row, column) `plots`."""
    return upscale_plots(IMAGE, plots, {"y": TRUTH[tuple(plots.T)]}, method="kriging", **options)


def test_reproduces_the_worked_example_of_olofsson_2014():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    proportions, hectares = np.array([0.02, 0.015, 0.32, 0.645]), 900_000
    mapped, true = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    correction = estimate_correction(
        np.eye(4)[true] - np.eye(4)[mapped], np.ones(640), mapped, proportions
    )
    areas, margins = (
        (proportions + correction.shift) * hectares,
        1.96 * np.sqrt(correction.variance) * hectares,
    )
    assert areas == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=1)
    assert margins == pytest.approx([6158, 3756, 15_510, 16_282], abs=1)


def test_well_distributed_plots_give_the_difference_estimator_with_and_without_weights():
    result = fit_kriging(BALANCED_PLOTS)
    errors = np.subtract(*result.details.model.out_of_fold[1:3])[:, 0]
    top_zone = np.arange(60)[:, None] < np.full(80, 40)
    table = estimate_totals(IMAGE, result.details.model, zones=top_zone)
    for row, zone in enumerate((top_zone, top_zone | True)):
        zone_errors = errors[zone[tuple(BALANCED_PLOTS.T)]]
        mean = np.asarray(result)[0, zone].mean() + zone_errors.mean()
        margin = (
            stats.t.ppf(0.95, len(zone_errors) - 1)
            * zone_errors.std(ddof=1)
            / np.sqrt(len(zone_errors))
        )
        assert (table["plots"][row], table["estimator"][row]) == (
            len(zone_errors),
            "model-assisted",
        )
        for name, expected in (("mean", mean), ("lower", mean - margin), ("upper", mean + margin)):
            assert table[name][row] == pytest.approx(expected)
        assert table["total_upper"][row] == pytest.approx((mean + margin) * zone.sum() / 1e4)
    weights = np.where(np.arange(70) < 5, np.nan, 0.48 / 65 * np.linspace(0.5, 1.5, 70))
    weighted_table = estimate_totals(
        IMAGE, fit_kriging(BALANCED_PLOTS, weights=weights).details.model
    )
    expected = np.mean(result) + np.average(errors[5:], weights=weights[5:])
    assert weighted_table["mean"] == pytest.approx([expected])


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.slow
def test_confidence_intervals_have_about_90_percent_coverage(clustered):
    result = fit_kriging()
    is_covered = []
    estimators = []
    mapped = np.asarray(result[0])
    for seed in range(40):
        rng = np.random.default_rng(seed)
        truth = mapped + 6 * make_random_field(rng, 3) + rng.normal(0, 6, (60, 80))
        plots = rng.integers(0, (60, 80), (48, 2))
        if clustered:
            plots = (plots[:6, None] + rng.integers(-4, 5, (6, 8, 2))).reshape(-1, 2) % (60, 80)
        errors = OutOfFoldRecords(
            plots + 0.5, *(raster[tuple(plots.T)][:, None] for raster in (truth, mapped))
        )
        table = estimate_totals(
            IMAGE, replace(result.details.model, out_of_fold=errors), zones=ZONES
        )
        expected = [*(truth[zone].mean() for zone in ZONES), truth.mean()]
        is_covered.append((table["lower"] <= expected) & (expected <= table["upper"]))
        estimators.append(table["estimator"][-1])
    assert 0.85 <= np.mean(is_covered) <= 0.96
    assert np.mean(is_covered, axis=0)[-1] >= 0.8
    assert estimators.count("model-based" if clustered else "model-assisted") >= 38


def test_class_areas_are_corrected_for_an_oversampled_rare_class():
    is_rare = TRUTH > 225
    rows = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        plots = np.vstack(
            [rng.choice(np.argwhere(mask), 150) for mask in (is_rare, is_rare | True)]
        )
        result = classify(IMAGE, plots, np.where(is_rare[tuple(plots.T)], "rare", "common"))
        table = estimate_totals(IMAGE, result.details.model, zones=ZONES)
        assert table["total"][-2:].sum() == pytest.approx(0.48)
        assert table["total"][1:-2:2].sum() == pytest.approx(table["total"][-1])
        rows.append([100 * np.mean(np.asarray(result) == 2), *table.rows()[-1][4:7]])
    mapped, mean, lower, upper = np.transpose(rows) - 100 * is_rare.mean()
    assert abs(mean).mean() < abs(mapped).mean() / 2
    assert np.sum((lower <= 0) & (upper >= 0)) >= 3


def test_training_polygons_give_model_based_class_areas_without_overestimating_a_rare_class(
    tmp_path,
):
    classes = np.where(LABELS < 4, 0, 1)
    classes[44:47, 10:13] = 2
    noise = np.random.default_rng(0).normal(0, 0.2, (2, *classes.shape))
    image = write_raster(tmp_path / "image.tif", classes + noise)
    corners = np.array([[44, 10], *np.mgrid[1:57:8, 2:77:16].reshape(2, -1).T])
    polygon_classes = classes[tuple(corners.T)]
    polygons = write_vector(
        tmp_path / "drawn.gpkg",
        [make_box_wkt(*corner, *corner + 3) for corner in corners],
        kind=polygon_classes,
    )
    save_model(classify(image, polygons, "kind").details.model, tmp_path / "model.json")
    table = estimate_totals(image, tmp_path / "model.json")
    assert set(table["estimator"]) == {"model-based"}
    assert table["mean"] == pytest.approx(100 * np.bincount(classes.ravel()) / classes.size, abs=3)


def test_perfect_accuracy_still_gives_a_nonzero_interval():
    image = np.where(LABELS < 4, 1.0, 5.0) + IMAGE / 100
    plots = PLOTS[abs(PLOTS[:, 0] - 20) > 5]
    result = classify(image, plots, np.where(plots[:, 0] < 20, "north", "south"))
    assert result.details.accuracy == 1
    table = estimate_totals(image, result.details.model)
    assert table["upper"] - table["mean"] == pytest.approx(230 / len(plots), rel=0.05)


def test_estimate_on_another_image_is_model_based_with_a_wider_confidence_interval(caplog):
    model = fit_kriging().details.model
    training_scene, other_scene = (
        estimate_totals(image, model) for image in (IMAGE, IMAGE[:, ::-1])
    )
    assert (other_scene["plots"][0], other_scene["estimator"][0]) == (0, "model-based")
    assert (
        other_scene["upper"] - other_scene["lower"]
        > training_scene["upper"] - training_scene["lower"]
    )
    assert "another date or scene" in caplog.text


def test_models_without_cross_validation_errors_are_rejected(shared):
    with pytest.raises(InputError, match="not fitted on plots"):
        estimate_totals(IMAGE, kmeans(IMAGE).details.model)
    error_messages = []
    for path in (shared / "released/0.1.0").glob("*.json"):
        with pytest.raises(InputError) as error:
            estimate_totals(shared / "data/mongon/predictors.tif", path)
        error_messages.append(str(error.value))
    assert any("Fit it again" in message for message in error_messages)
