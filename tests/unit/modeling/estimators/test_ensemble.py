"""The ensemble estimator, against reference implementations and known fields."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from landgrain.core import apply_model, upscale_plots
from landgrain.core.modeling.dataset.metrics import compute_score
from landgrain.core.modeling.estimators import gaussian_process
from landgrain.core.modeling.estimators.blocks import allocate_block, iterate_blocks
from landgrain.core.modeling.estimators.kernel_expansion import SmoothExpansion, SpatialExpansion
from tools.files import read_raster


def make_smooth_field(seed, *shape, width=3):
    """Return unit-variance noise of `shape`, smoothed with a Gaussian sigma of `width` cells."""
    noise = np.random.default_rng(seed).normal(size=shape)
    field = ndimage.gaussian_filter(noise, (0,) * (len(shape) - 2) + (width, width))
    return field / field.std()


def compute_r2(truth, predicted):
    return compute_score(np.ravel(truth), np.ravel(predicted)).r2


def make_process_problem(count):
    """Return (inputs, targets, covariance parameters) for a Gaussian process on `count` points."""
    rng = np.random.default_rng(0)
    x, coordinates = rng.normal(size=(count, 3)), rng.uniform(0, 50, (count, 2))
    y = (
        np.sin(2 * x[:, 0])
        + x[:, 2] / 2
        + np.sin(coordinates[:, 0] / 9)
        + rng.normal(0, 0.2, count)
    )
    parameters = gaussian_process.CovarianceParameters(
        0.1, 0.3, 20, 0.5, np.array([0.2]), np.array([1.5])
    )
    return (
        gaussian_process.ProcessInputs([x], [x[:, :2]], coordinates),
        np.c_[y, x[:, 1] - y],
        parameters,
    )


@pytest.mark.parametrize(("count", "error"), [(150, 0.02), (1200, 0.06)])
def test_posterior_mean_matches_the_closed_form(count, error):
    points, y, parameters = make_process_problem(count)
    (x,), (smooth_inputs,), coordinates = points
    t = cdist(smooth_inputs, smooth_inputs) / 1.5
    prior = (
        1
        + 0.2 * x @ x.T
        + 0.3 * np.exp(-cdist(coordinates, coordinates) / 20)
        + 0.5 * (1 + t) * np.exp(-t)
    )
    expected = prior @ np.linalg.solve(prior + 0.1 * np.eye(count), y)
    posterior = gaussian_process.solve_posterior_mean(points, y, parameters)
    predicted = posterior.intercepts + x @ posterior.slopes[0]
    weights = np.float32(posterior.spatial_weights.T)
    spatial_term = SpatialExpansion(
        np.float32(coordinates[: weights.shape[1]]), np.float32([1 / 20]), weights, 1
    )
    predicted += spatial_term.evaluate(np.float32(coordinates.T)).T
    weights = np.float32(posterior.smooth_weights.T)
    smooth_term = SmoothExpansion(
        np.float32([1 / 1.5] * 2), np.float32(smooth_inputs[: weights.shape[1]] / 1.5), weights
    )
    block, sums = allocate_block(2, count), allocate_block(6, count)
    for start, stop in iterate_blocks(count):
        block[:, : stop - start] = smooth_inputs[start:stop].T
        smooth_term.evaluate_block(block, sums)
        predicted[start:stop] += sums[:2, : stop - start].T
    assert np.std(predicted - expected) < error


def test_lattice_interpolation_is_accurate_and_independent_of_tiling():
    rng = np.random.default_rng(1)
    points, weights = rng.uniform(0, 300, (50, 2)), rng.normal(size=50)
    expansion = SpatialExpansion(np.float32(points), np.float32([0.01]), np.float32([weights]), 8)
    coordinates = np.indices((300, 300), "f4").reshape(2, -1)
    predicted, exact = (
        expansion.evaluate(coordinates)[0],
        np.exp(-cdist(coordinates.T, points) / 100) @ weights,
    )
    assert np.std(predicted - exact) < 0.02 * exact.std()
    np.testing.assert_array_equal(expansion.evaluate(coordinates[:, ::7001])[0], predicted[::7001])


def test_skipping_distant_plots_keeps_the_bits_of_the_spatial_term():
    rng = np.random.default_rng(2)
    points, weights = rng.uniform(0, 400, (70, 2)), rng.normal(size=(7, 2 * 70))
    expansion = SpatialExpansion(np.float32(points), np.float32([1, 0.5]), np.float32(weights), 1)
    coordinates = np.indices((400, 400), "f4").reshape(2, -1)
    predicted = expansion.evaluate(coordinates)[:, ::101]
    distances = cdist(points, coordinates[:, ::101].T)
    expected = weights @ np.exp(-np.vstack([distances, distances / 2]))
    np.testing.assert_allclose(predicted, expected, atol=0.02)
    np.testing.assert_array_equal(expansion.evaluate(coordinates[:, ::101]), predicted)


def test_leave_one_out_residuals_match_refits_without_each_plot():
    points, y, parameters = make_process_problem(30)
    (x,), (smooth_inputs,), coordinates = points
    t = cdist(smooth_inputs, smooth_inputs) / 1.5
    covariance = 1 + 0.2 * x @ x.T + 0.3 * np.exp(-cdist(coordinates, coordinates) / 20)
    covariance += 0.5 * (1 + t) * np.exp(-t) + 0.1 * np.eye(30)
    expected = [
        y[plot] - covariance[plot, train] @ np.linalg.solve(covariance[train][:, train], y[train])
        for plot, train in enumerate(~np.eye(30, dtype=bool))
    ]
    posterior = gaussian_process.solve_posterior_mean(points, y, parameters)
    np.testing.assert_allclose(posterior.leave_one_out_residuals, expected, atol=0.03)


def test_likelihood_gradient_matches_finite_differences():
    points, y, parameters = make_process_problem(40)
    likelihood = gaussian_process._MarginalLikelihood(points, y)
    numeric = approx_fprime(
        parameters.to_logs(),
        lambda logs: likelihood.evaluate(parameters.replace_logs(logs))[0],
        1e-6,
    )
    np.testing.assert_allclose(likelihood.evaluate(parameters)[1], numeric, rtol=2e-3, atol=1e-3)


@pytest.mark.slow
def test_ensemble_outperforms_single_methods_on_a_mixed_signal():
    image = make_smooth_field(0, 3, 100, 100, width=1)
    truth = (
        image[0] ** 2 / 2
        + 3 * ndimage.uniform_filter(image[1], 9)
        + make_smooth_field(1, 100, 100, width=10)
    )
    plots = np.random.default_rng(2).integers(0, 100, (150, 2))
    ensemble_r2, *other_r2 = (
        compute_r2(truth, upscale_plots(image, plots, {"y": truth[tuple(plots.T)]}, method=method))
        for method in ("ensemble", "forest", "kriging", "idw")
    )
    assert ensemble_r2 > max(other_r2) + 0.1


@pytest.mark.slow
def test_spatial_cross_validation_is_not_optimistic_for_clustered_plots():
    reported_r2, true_r2 = [], []
    for seed in range(20):
        rng, truth = np.random.default_rng(seed), make_smooth_field(seed, 120, 120, width=6)
        plots = rng.integers(0, 112, (10, 2)).repeat(8, axis=0) + rng.integers(0, 8, (80, 2))
        arguments = make_smooth_field(100 + seed, 3, 120, 120), plots, {"y": truth[tuple(plots.T)]}
        predicted = upscale_plots(*arguments)
        reported_r2.append(predicted.details.headlines["R2"])
        true_r2.append(compute_r2(truth, predicted))
    random_folds_r2 = upscale_plots(*arguments, folds_by="random").details.headlines["R2"]
    assert np.mean(reported_r2) < np.mean(true_r2) + 0.1 < random_folds_r2 - 0.4


def test_ensemble_transfers_to_another_area_better_than_the_forest(data):
    image = read_raster(data / "gewata/landsat.tif")[:, 300:600, 400:800]
    cover = read_raster(data / "gewata/tree_cover_vcf.tif")[0, 300:600, 400:800]
    cover[cover > 100] = np.nan
    plots, east = np.random.default_rng(0).integers(0, 200, (100, 2)), np.s_[..., 200:]
    ensemble, forest = (
        upscale_plots(
            image[..., :200], plots, {"y": cover[tuple(plots.T)]}, method=method
        ).details.model
        for method in ("ensemble", "forest")
    )
    predicted = apply_model(image[east], ensemble)
    np.testing.assert_array_equal(
        apply_model(image[east][:, 20:], ensemble)[:, 14:], predicted[:, 34:]
    )
    assert compute_r2(cover[east], predicted) > compute_r2(
        cover[east], apply_model(image[east], forest)
    )


def test_covers_that_sum_to_100_in_the_plots_do_so_in_the_map():
    image, plots = (
        make_smooth_field(3, 3, 60, 60),
        np.random.default_rng(3).integers(0, 60, (50, 2)),
    )
    covers = 100 * np.exp(2 * image) / np.exp(2 * image).sum(axis=0)
    predicted = upscale_plots(
        image, plots, dict(zip("abc", covers[:, plots[:, 0], plots[:, 1]], strict=True))
    )
    np.testing.assert_allclose(predicted.sum(axis=0), 100, rtol=1e-5)
    assert predicted.min() >= 0
    assert compute_r2(covers, predicted) > 0.85


@pytest.mark.parametrize(("bands", "count"), [(1, 30), (200, 60), (3, 1500)])
def test_ensemble_handles_one_band_many_bands_and_many_plots(bands, count):
    rng, factors = np.random.default_rng(4), make_smooth_field(4, min(bands, 3), 50, 50)
    image = np.tensordot(rng.normal(size=(bands, len(factors))), factors, 1)
    image += rng.normal(0, 0.05, image.shape)
    plots = np.column_stack(np.divmod(rng.choice(2500, count, replace=False), 50))
    predicted = upscale_plots(image, plots, {"y": factors[0][tuple(plots.T)]})
    assert compute_r2(factors[0], predicted) > 0.8
