"""Response curves (accumulated local effects)."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from landgrain import core
from landgrain.core.modeling.reporting.response_section import build_response_section
from landgrain.core.modeling.training.response_curves import _select_samples
from landgrain.core.raster.source import ArraySource

SIDE = 80


def generate_bands(count, seed=0):
    """Return independent, spatially autocorrelated bands with a standard deviation of 1."""
    noise = np.random.default_rng(seed).normal(size=(count, SIDE, SIDE))
    bands = gaussian_filter(noise, (0, 2, 2))
    return (bands / bands.std(axis=(1, 2), keepdims=True)).astype(np.float32)


def generate_plots(count, seed=1):
    indices = np.random.default_rng(seed).choice(SIDE * SIDE, count, replace=False)
    return np.column_stack(np.divmod(indices, SIDE))


def get_curve(details, field, variable):
    """Return the values and effects of one curve in the table `details.response`."""
    table = details.response
    mask = (table["field"] == field) & (table["variable"] == variable)
    return table["value"][mask], table["effect"][mask]


def compute_reference_effects(details, image, plots, band, edges):
    """Compute ALE by shifting `band` in the whole raster and mapping again, for every plot."""

    def predict_plot(row, column, value):
        """Predict one cell after shifting the whole `band` so that the cell has `value`."""
        shifted = image.copy()
        shifted[band] += value - image[band, row, column]
        features = details.model.pipeline.compute_features(ArraySource(shifted))
        cells = features.read_scattered_cells(np.array([[row, column]]))
        return float(details.model.estimator.predict_cells(cells).mean[0, 0])

    values = image[band][tuple(plots.T)]
    effects = [0.0]
    for lower, upper in pairwise(edges):
        in_bin = (values <= upper) & ((values > lower) | (lower == edges[0]))
        changes = [
            predict_plot(*plot, upper) - predict_plot(*plot, lower) for plot in plots[in_bin]
        ]
        effects.append(effects[-1] + np.mean(changes))
    return effects - np.interp(values, edges, effects).mean()


@pytest.mark.parametrize("band_count", [3, 12], ids=["focal statistics", "principal components"])
def test_curve_equals_remapping_a_shifted_raster(band_count):
    image, plots = generate_bands(band_count), generate_plots(40)
    cover = 50 + 10 * np.sin(image[1][tuple(plots.T)])
    details = core.upscale_plots(image, plots, {"cover": cover}).details
    assert "curves" not in vars(details.response_analysis)
    edges, effects = get_curve(details, "cover", "b2")
    expected = compute_reference_effects(details, image, plots, 1, edges)
    assert np.ptp(expected) > 5
    np.testing.assert_allclose(effects, expected, atol=2e-3)


def test_index_is_recomputed_from_the_changed_band():
    image, plots = 10 + generate_bands(2), generate_plots(60)
    red, nir = image[:, plots[:, 0], plots[:, 1]]
    fields = {"cover": 50 + 100 * (nir - red) / (nir + red)}
    details = core.woody_cover(
        image, plots=plots, fields=fields, red=1, nir=2, method="forest", context=0
    ).details
    assert set(details.response["variable"]) == {"b1", "b2"}
    edges, effects = get_curve(details, details.model.target.fields[0], "b2")
    expected = compute_reference_effects(details, image, plots, 1, edges)
    np.testing.assert_allclose(effects, expected, atol=2e-3)


def test_unimodal_response_is_recovered_among_correlated_bands():
    """Bands 2 and 3 have a correlation of 0.8 with band 1, and band 2 has no effect."""
    image, plots = generate_bands(3), generate_plots(250)
    image[1:] = 0.8 * image[0] + 0.6 * image[1:]
    first, _, third = image[:, plots[:, 0], plots[:, 1]]
    noise = np.random.default_rng(2).normal(0, 2, len(plots))
    cover = 30 + 40 * np.exp(-(first**2)) + 6 * third + noise
    details = core.upscale_plots(image, plots, {"cover": cover}).details
    values, effects = get_curve(details, "cover", "b1")
    assert (values[0], values[-1]) == (first.min(), first.max())
    errors = effects - 40 * (np.exp(-(values**2)) - np.exp(-(first**2)).mean())
    assert np.sqrt(np.mean(errors**2)) < 0.1 * 40
    assert get_curve(details, "cover", "b2")[1].std() < 0.1 * effects.std()
    assert np.polyfit(*get_curve(details, "cover", "b3"), 1)[0] == pytest.approx(6, rel=0.25)


@pytest.mark.parametrize("band_count", [2, pytest.param(12, marks=pytest.mark.slow)])
def test_class_effects_are_recovered_for_the_sampled_classes(band_count):
    image, plots = generate_bands(band_count), generate_plots(150)
    soil = np.digitize(generate_bands(1, seed=5)[0], [-0.5, 0.5])
    class_effects = np.array([20, 0, 40])
    cover = (class_effects[soil] + 30 + 5 * image[0])[tuple(plots.T)]
    is_unsampled = np.ones_like(soil, bool)
    is_unsampled[tuple(plots.T)] = False
    soil[0][is_unsampled[0]] = 7
    details = core.upscale_plots(image, plots, {"cover": cover}, class_input=soil).details
    codes, effects = get_curve(details, "cover", details.model.inputs.names[-1])
    assert codes.tolist() == [0, 1, 2]
    assert details.response["class"][-3:].tolist() == ["0", "1", "2"]
    np.testing.assert_allclose(effects - effects[1], class_effects, atol=2)


def test_range_excludes_imputed_values_and_plots_without_the_field():
    image, plots = generate_bands(3), generate_plots(80)
    image[1] = image[0] + 0.1 * image[1]
    image[2] = 4
    image[1, image[0] > 0.5] = np.nan
    first, second, _ = image[:, plots[:, 0], plots[:, 1]]
    fields = {"all": 10 + first, "partial": np.where(first < 0, 10 + first, np.nan)}
    details = core.upscale_plots(image, plots, fields, method="forest", fill_gaps=True).details
    assert get_curve(details, "all", "b1")[0].max() == first.max()
    assert get_curve(details, "all", "b2")[0].max() == np.nanmax(second)
    assert get_curve(details, "partial", "b1")[0].max() == first[first < 0].max()
    assert "b3" not in details.response["variable"]


def test_classifier_effects_are_probabilities_that_sum_to_zero():
    image, plots = generate_bands(2), generate_plots(90)
    labels = np.where(image[0][tuple(plots.T)] > 0, r"$\marsh$", "_heath")
    details = core.classify(image, plots, labels).details
    _, marsh = get_curve(details, r"$\marsh$", "b1")
    assert 0.7 < marsh[-1] - marsh[0] < 1.2
    np.testing.assert_allclose(marsh + get_curve(details, "_heath", "b1")[1], 0, atol=1e-5)
    assert len(build_response_section(details).items) == 2


def test_curve_of_a_model_with_one_texture_follows_its_map():
    image, plots = generate_bands(1), generate_plots(40)
    fields = {"height": 20 + image[0][tuple(plots.T)]}
    result = core.texture_models(
        image, plots, fields, method="linear", window=3, max_terms=1, permutations=0, min_valid=25
    )
    details = result.details
    (curve,) = [curve for curve in details.response_analysis.curves if curve.effects.any()]
    assert curve.variable.name == "b1_mean"
    plot_indices = abs(details.features["b1_mean"] - curve.values[:, None]).argmin(axis=1)
    mapped = np.asarray(result)[0][tuple(plots[plot_indices].T)]
    np.testing.assert_allclose(np.diff(curve.effects), np.diff(mapped), atol=1e-4)


def test_subsample_is_divided_evenly_among_plots():
    plot_indices = np.repeat(np.arange(4), [1, 500, 2, 500])
    selected = _select_samples(plot_indices, 203)
    assert len(set(selected)) == 203
    assert np.bincount(plot_indices[selected]).tolist() == [1, 100, 2, 100]
