"""The labels of classes, and accuracy weighted by area or by sampling weights."""

import logging

import numpy as np
import pytest
from scipy import ndimage

from landgrain.core import InputError, apply_model, classify, upscale_plots, woody_cover
from landgrain.core.vector.features import build_cell_features

SIDE = 90
RANDOM = np.random.default_rng(3)
# Class 0 is common and distinct. The three rare classes are hard to tell apart.
TRUTH = np.where(RANDOM.random((SIDE, SIDE)) < 0.8, 0, RANDOM.integers(1, 4, (SIDE, SIDE)))
CLASS_MEANS = np.array([0, 5, 5.8, 6.6])[TRUTH]
IMAGE = CLASS_MEANS + RANDOM.normal(size=(2, SIDE, SIDE))
FAST_OPTIONS = {"context": 0, "threads": 1}


def draw_stratified_sample(count, seed, eligible=True):
    """Draw `count` `eligible` cells per class. Return their (row, column) pairs and classes."""
    rng = np.random.default_rng(seed)
    strata = [np.argwhere((code == TRUTH) & eligible) for code in range(4)]
    cells = np.vstack([rng.choice(stratum, count, replace=False) for stratum in strata])
    return cells, TRUTH[tuple(cells.T)]


def make_plots(cells, **columns):
    """Return plot Features at the (row, column) `cells`, with the attribute `columns`."""
    return build_cell_features(cells, "plots").with_columns(columns)


def test_sample_with_equal_class_sizes_is_reweighted_to_estimate_the_true_map_accuracy():
    cells, labels = draw_stratified_sample(150, 0)
    details = classify(IMAGE, cells, labels, **FAST_OPTIONS).details
    # `true_accuracy` uses an image with new noise, because the trees memorize their training cells.
    image = CLASS_MEANS + np.random.default_rng(1).normal(size=IMAGE.shape)
    mapped = apply_model(image, details.model, threads=1)[0]
    true_accuracy = np.mean(mapped == TRUTH)
    assert np.mean(details.points["observed"] == details.points["estimate"]) < true_accuracy - 0.2
    assert details.accuracy == pytest.approx(true_accuracy, abs=0.03)
    users_accuracy = [np.mean(TRUTH[mapped == code] == code) for code in range(4)]
    np.testing.assert_allclose(details.scores["users_accuracy"], users_accuracy, atol=0.12)


def test_a_random_sample_is_not_reweighted():
    cells = np.random.default_rng(0).integers(0, SIDE, (200, 2))
    details = classify(IMAGE, cells, TRUTH[tuple(cells.T)], **FAST_OPTIONS).details
    expected = np.mean(details.points["observed"] == details.points["estimate"])
    assert details.accuracy == pytest.approx(expected)


def test_overall_accuracy_is_weighted_by_the_sampling_weights():
    cells, labels = draw_stratified_sample(20, 1)
    weights = np.bincount(TRUTH.ravel())[labels] / 20
    details = classify(IMAGE, cells, labels, weights=weights, **FAST_OPTIONS).details
    is_correct = details.points["observed"] == details.points["estimate"]
    assert details.accuracy == pytest.approx(np.average(is_correct, weights=weights))


@pytest.mark.parametrize("weight_field", ["area", None])
def test_only_a_probability_sample_of_test_plots_gives_the_overall_accuracy(weight_field, caplog):
    caplog.set_level(logging.INFO)
    is_west = np.indices(TRUTH.shape)[1] < SIDE // 2
    is_clear = abs(IMAGE.mean(axis=0) - CLASS_MEANS) < 0.3
    cells, labels = draw_stratified_sample(15, 2, is_west & is_clear)
    test_cells, test_labels = draw_stratified_sample(40, 3, ~is_west)
    weights, names = np.bincount(TRUTH.ravel())[test_labels] / 40, np.array([*"abcd"])
    test_plots = make_plots(test_cells, kind=np.char.upper(names)[test_labels], area=weights)
    training = make_plots(cells, kind=names[labels])
    result = classify(
        IMAGE, training, "kind", test_plots=test_plots, weight_field=weight_field, **FAST_OPTIONS
    )
    mapped, scores = result[0][tuple(test_cells.T)] - 1, result.details.scores
    assert scores["n"].tolist() == [40 if weight_field else 15] * 4
    assert ("The map's overall accuracy" in caplog.text) == bool(weight_field)
    if weight_field:
        is_correct = mapped == test_labels
        assert result.details.accuracy == pytest.approx(np.average(is_correct, weights=weights))
        users_accuracy = [
            np.average(is_correct, weights=weights * (mapped == code)) for code in range(4)
        ]
        np.testing.assert_allclose(scores["users_accuracy"], users_accuracy)


@pytest.mark.parametrize("function", [upscale_plots, woody_cover])
@pytest.mark.parametrize("weight_field", ["area", None])
def test_weighted_test_plots_give_r2_and_rmse(function, weight_field):
    rng = np.random.default_rng(4)
    band = ndimage.gaussian_filter(rng.normal(size=(40, 40)), 3)
    cover = (50 + 15 * band / band.std() + rng.normal(0, 6, band.shape)).clip(0, 100)
    cells = np.column_stack(np.divmod(rng.choice(1600, 60, replace=False), 40))
    observed, weights = cover[tuple(cells[30:].T)], rng.uniform(1, 20, 30)
    result = function(
        band[None],
        plots=make_plots(cells[:30], cover=cover[tuple(cells[:30].T)]),
        fields="cover",
        test_plots=make_plots(cells[30:], cover=observed, area=weights),
        weight_field=weight_field,
        method="kriging",
        **FAST_OPTIONS,
    )
    points = result.details.points
    estimates = result[0][tuple(cells[30:].T)]
    if weight_field is None:
        observed, estimates, weights = points["observed"], points["estimate"], None
    squared_error = np.average((estimates - observed) ** 2, weights=weights)
    variance = np.cov(observed, aweights=weights, bias=True)
    expected = {"R2": 1 - squared_error / variance, "RMSE": squared_error**0.5}
    assert result.details.headlines == pytest.approx(expected, rel=1e-4)
    assert result.details.scores["r2"][0] == result.details.headlines["R2"]


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["Forest", "grass", "forest ", "Forest"], {1: "Forest", 2: "grass"}),
        ([20, 3, -9999, 11], {3: "3", 11: "11", 20: "20"}),
        (["20", "NA", "03", "3.0"], {3: "3", 20: "20"}),
        (["20", "water", "1", "-1"], {1: "1", 2: "-1", 3: "water", 20: "20"}),
    ],
)
def test_label_spelling_variants_are_merged_blanks_excluded_and_numeric_codes_kept(
    spellings, expected
):
    cells, labels = draw_stratified_sample(6, 5)
    assert (
        classify(IMAGE, cells, np.array(spellings)[labels], **FAST_OPTIONS).details.classes
        == expected
    )


def test_message_names_a_class_whose_training_samples_are_all_excluded(caplog):
    cells, labels = draw_stratified_sample(6, 6)
    image, names = np.where(TRUTH == 1, np.nan, IMAGE), np.array(["bog", "fen", "heath", "scrub"])
    result = classify(image, cells, names[labels], **FAST_OPTIONS)
    assert result.details.classes == {1: "bog", 3: "heath", 4: "scrub"}
    assert "the map lacks them: fen." in caplog.text


def test_test_plots_with_other_labels_raise_input_error():
    cells, labels = draw_stratified_sample(6, 7)
    training, test_plots = make_plots(cells, kind=labels), make_plots(cells, kind=labels + 10)
    with pytest.raises(InputError, match="No class of TEST_PLOTS"):
        classify(IMAGE, training, "kind", test_plots=test_plots, **FAST_OPTIONS)
