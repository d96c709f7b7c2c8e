from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from landgrain.core import InputError, open_raster, upscale_plots
from landgrain.core.workflows.upscale_plots.report import score_linear_regressions
from tests.support.inputs.upscaling import (
    compute_reference_idw,
    draw_random_cells,
    make_smooth_image,
    standardize_bands,
)
from tests.support.strategies import seeds
from tools.files import read_raster, read_table
from tools.landscape import COVERS, Savanna


@settings(max_examples=30)
@example(seed=2, bands=1, clusters=1, power=0.5)
@given(seeds, st.integers(1, 6), st.integers(1, 8), st.sampled_from([0.5, 1, 2, 3, 4, 6]))
def test_idw_equals_the_naive_reference(seed, bands, clusters, power):
    random = np.random.default_rng(seed)
    image, plots = random.normal(size=(bands, 15, 15)), draw_random_cells(seed, 14, 15)
    plots[1] = plots[0]
    image[-1, plots[2, 0], plots[2, 1]] = np.nan
    values = random.uniform(0, 100, (2, 14))
    values[1, 3:6] = np.nan
    result = upscale_plots(
        image, plots, {"a": values[0], "b": values[1]}, clusters=clusters, power=power
    )
    fitted_clusters = result.details.model.estimator.clusters
    labels = fitted_clusters(image.reshape(bands, -1))[0]
    # The reference gets the same float32 z-scores: for a cell that nearly equals a plot, their
    # rounding error is a large part of the distance.
    z_scores = fitted_clusters.scaling.transform(image.reshape(bands, -1)).T.astype(float)
    np.testing.assert_allclose(z_scores, standardize_bands(image), atol=1e-5)
    is_valid_plot = np.arange(14) != 2
    for actual, field in zip(result, values, strict=True):
        expected = compute_reference_idw(
            z_scores,
            labels,
            plots[is_valid_plot] @ [15, 1],
            field[is_valid_plot],
            power,
        )
        np.testing.assert_allclose(actual.ravel(), expected, rtol=2e-4)


def test_leave_one_out_scores_on_the_mongon_data_set_equal_the_reference_values(data):
    image, rows = (
        read_raster(data / "mongon/predictors.tif"),
        read_table(data / "mongon/plots.gpkg"),
    )
    x, y = np.array([row["shape"][7:-1].split() for row in rows], float).T
    plots = np.column_stack(open_raster(data / "mongon/predictors.tif").grid.to_cells(x, y))
    fields = {name: [row[name] for row in rows] for name in ("spri", "total_cover")}
    result = upscale_plots(image, plots, fields, clusters=1, power=4).details
    samples = result.validation.samples
    idw = result.model.estimator
    estimates = idw.predict_for_powers(
        samples.cells, [idw.power], (samples.plot_indices, samples.plot_indices)
    )[0].T
    r2 = 1 - ((estimates - samples.values) ** 2).mean(axis=0) / samples.values.var(axis=0)
    assert r2 == pytest.approx([0.73, 0.42], abs=0.01)


def test_rescaling_makes_covers_sum_to_100():
    image, plots = make_smooth_image(1), draw_random_cells(1, 30)
    covers = dict(zip("ab", np.random.default_rng(1).uniform(10, 90, (2, 30)), strict=True))
    baseline, rescaled = (
        upscale_plots(image, plots, covers, clusters=2, power=4, rescale=rescale)
        for rescale in (False, True)
    )
    total = baseline.sum(axis=0)
    assert total.min() < 100 < total.max()
    assert rescaled.names == ("a", "b", "other")
    np.testing.assert_allclose(rescaled[:2], baseline * np.minimum(1, 100 / total), rtol=1e-5)
    np.testing.assert_allclose(rescaled.sum(axis=0), 100, rtol=1e-5)
    with pytest.raises(InputError, match="percent"):
        upscale_plots(image, plots, {"a": covers["a"] / 100}, rescale=True)


@pytest.mark.parametrize("folds_by", ["space", "random"])
@pytest.mark.slow
def test_cross_validated_r2_of_a_random_target_is_about_zero_with_tuning_and_duplicate_plots(
    folds_by,
):
    baseline, repeated, corners = [], [], []
    for seed in range(4):
        image, plots = make_smooth_image(seed, side=120), 2 * draw_random_cells(seed, 40, 59)
        noise = np.random.default_rng(seed).normal(size=40)
        neighbours = plots[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]
        for scores, plot_cells in (
            (baseline, plots),
            (repeated, plots.repeat(4, axis=0)),
            (corners, neighbours.reshape(-1, 2)),
        ):
            result = upscale_plots(
                image, plot_cells, {"y": noise.repeat(len(plot_cells) // 40)}, folds_by=folds_by
            )
            scores.append(result.details.validation.headline.score().r2)
    assert max(np.mean(baseline), np.mean(repeated), np.mean(corners)) < 0.02
    assert repeated == pytest.approx(baseline, abs=1e-6)


def test_out_of_fold_predictions_do_not_depend_on_the_test_values():
    image, plots = make_smooth_image(2), draw_random_cells(2, 40)
    values = image[0, plots[:, 0], plots[:, 1]] + np.random.default_rng(2).normal(0, 0.05, 40)
    before = upscale_plots(image, plots, {"y": values}).details.validation
    is_test_fold = before.samples.folds == 0
    after = upscale_plots(
        image, plots, {"y": np.where(is_test_fold, -50 * values, values)}, keep_outliers=True
    ).details.validation
    np.testing.assert_array_equal(
        after.headline.predictions[is_test_fold], before.headline.predictions[is_test_fold]
    )


def test_four_dates_give_a_higher_r2_than_one_when_plant_types_differ_only_in_phenology():
    land, plots = Savanna(150, farms=0), draw_random_cells(3, 60, 150)
    fields = {
        name: 100 * land.cover[cover_index, plots[:, 0], plots[:, 1]]
        for cover_index, name in enumerate(COVERS)
        if "grass" in name
    }
    single_date, four_dates = (
        upscale_plots(image, plots, fields).details.validation
        for image in (land.ndvi[2], land.ndvi)
    )
    np.testing.assert_array_equal(single_date.samples.folds, four_dates.samples.folds)
    for field in range(2):
        assert four_dates.headline.score(field).r2 > max(
            single_date.headline.score(field).r2 + 0.3, 0.7
        )


def test_linear_fits_equal_least_squares():
    image, plots = make_smooth_image(6), draw_random_cells(6, 30)
    x = image[:, plots[:, 0], plots[:, 1]].T
    y = x[:, 0] + np.random.default_rng(6).normal(0, 0.1, 30)
    samples = upscale_plots(image, plots, {"y": y}, clusters=1, power=2).details.validation.samples
    (residual,) = np.linalg.lstsq(np.column_stack([np.ones(30), x]), y)[1]
    r2 = 1 - residual / (30 * y.var())
    likelihood = -15 * (np.log(2 * np.pi * residual / 30) + 1)
    assert score_linear_regressions(samples).rows()[0][2:] == pytest.approx(
        [r2, 1 - (1 - r2) * 29 / 26, 10 - 2 * likelihood]
    )
    assert (
        score_linear_regressions(replace(samples, values=samples.values * 0)).rows()[0][2] is None
    )


def test_a_value_too_large_for_the_output_raises_input_error():
    with pytest.raises(InputError, match=r"feature 0 is 2e\+31"):
        upscale_plots(make_smooth_image(7), draw_random_cells(7, 9), {"y": 2e31 * np.arange(1, 10)})
