import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from landgrain.core import ArraySource
from landgrain.core.modeling.estimators import median_cart
from landgrain.core.modeling.estimators.classifier import FittedClassifier
from landgrain.core.modeling.estimators.extra_trees import (
    TreeHyperparameters,
    average_out_of_bag,
    grow_trees,
)
from landgrain.core.modeling.estimators.joint_trees import (
    LEAF_UNITS_PER_DEVIATION,
    average_fields_in_leaves,
)
from landgrain.core.modeling.estimators.trees import Trees
from landgrain.core.modeling.preprocessing.focal_statistics import FocalStatistics
from landgrain.core.modeling.preprocessing.indices import Ndvi
from landgrain.core.statistics.linear_transform import LinearTransform
from tests.support.strategies import seeds


def flatten_with_missing_directions(model):
    """Flatten a tree as in model format 1, where each split has a direction for NaN."""
    tree, order = model.tree_, [0]
    for node in order:
        if tree.feature[node] >= 0:
            order += [tree.children_left[node], tree.children_right[node]]
    return median_cart.flatten_tree(model)._replace(
        missing_goes_right=tree.missing_go_to_left[order] == 0
    )


@given(
    seeds,
    st.sampled_from([DecisionTreeRegressor, ExtraTreeRegressor]),
    st.integers(1, 9),
    st.booleans(),
    st.booleans(),
)
def test_prediction_kernel_matches_scikit_learn_on_ties_and_missing_values(
    seed, tree_class, count, use_median, allow_missing
):
    rng = np.random.default_rng(seed)
    x = np.float32([rng.integers(-3, 4, 200), rng.normal(size=200), 1e4 * rng.random(200)]).T
    y = x[:, 0] + x[:, 1] ** 2 + rng.normal(size=200)
    if allow_missing:
        x[rng.random(x.shape) < [0.2, 0.2, 0]] = np.nan
        y += 5 * np.isnan(x[:, 0])
    models = [
        tree_class(random_state=index, max_features=2, min_samples_leaf=index + 1).fit(x, y)
        for index in range(count)
    ]
    cells = rng.permuted(np.tile(x, (12, 1)), axis=0)
    for variable in range(3):
        tree = models[0].tree_
        limits = np.float32(
            [0, -0.0, *tree.threshold[(tree.feature == variable) & np.isfinite(tree.threshold)]]
        )
        ties = np.concatenate(
            [np.nextafter(limits, np.float32(direction)) for direction in (-np.inf, np.inf)]
            + [limits]
        )
        cells[:1500, variable] = rng.choice(ties, 1500)
    cells[::7, 2] = np.nan  # feature 2 has no missing values in the training data
    tree_predictions = np.array([model.predict(cells) for model in models])
    expected = np.array(
        [
            np.median(tree_predictions, axis=0) if use_median else tree_predictions.mean(axis=0),
            tree_predictions.std(axis=0),
        ]
    )
    expected[:, np.isnan(cells).all(axis=1) if allow_missing else np.isnan(cells).any(axis=1)] = (
        np.nan
    )
    actual = Trees(
        [flatten_with_missing_directions(model) for model in models], 3, use_median, allow_missing
    ).predict_cells(cells.T)
    np.testing.assert_allclose(np.vstack(actual), expected, atol=1e-5)


@pytest.mark.parametrize("penalty", [1e-4, 3e-3, 0.05, 1])
def test_pruning_matches_scikit_learn(penalty):
    rng = np.random.default_rng(0)
    x = rng.random((500, 2), np.float32)
    y = np.sin(6 * x[:, 0]) + rng.normal(0, 0.3, 500)
    unpruned = DecisionTreeRegressor(random_state=0).fit(x, y)
    pruned = Trees(
        [median_cart.flatten_tree(unpruned, median_cart.find_pruned_leaves(unpruned, penalty))],
        2,
        False,
        False,
    )
    reference = DecisionTreeRegressor(random_state=0, ccp_alpha=penalty * y.var()).fit(x, y)
    np.testing.assert_allclose(pruned.predict_cells(x.T).mean[0], reference.predict(x), atol=1e-6)


def test_median_cart_prunes_a_step_function_to_one_split():
    rng = np.random.default_rng(1)
    x = rng.random((1000, 3), np.float32)
    y = 50 * (x[:, 0] > 0.5) + rng.normal(0, 10, 1000)
    trees = median_cart.grow_pruned_trees(x, y, np.ones(1000), np.arange(1000), 0)
    assert [len(tree.left_children) for tree in trees] == [3] * 9


@pytest.mark.parametrize("side", [3, 7])
def test_focal_statistics_are_the_mean_and_deviation_of_valid_cells(side):
    image = np.random.default_rng(2).integers(1, 9000, (2, 15, 20)).astype(float)
    image[0, 4:7, 5:9] = np.nan
    source = FocalStatistics(side, 0, 3).transform(Ndvi(0, 1).transform(ArraySource(image)))
    bands = np.array([*image, (image[1] - image[0]) / image.sum(axis=0)])
    bands[:, np.isnan(image[0])] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(bands, [(0, 0), *[(side // 2,) * 2] * 2], constant_values=np.nan),
        (side, side),
        (1, 2),
    )
    valid_windows = np.ma.masked_invalid(windows)
    expected = np.concatenate(
        [bands, valid_windows.mean(axis=(3, 4)), valid_windows.std(axis=(3, 4))]
    )
    expected[:, np.isnan(image[0])] = np.nan
    # Each input band keeps only its own nodata cells, so that an error can name the band.
    expected[1] = image[1]
    np.testing.assert_allclose(
        source.read(source.grid.window), np.asarray(expected), rtol=1e-5, atol=1e-6
    )


def test_multiscale_means_and_slopes_match_window_means():
    image = np.random.default_rng(3).normal(size=(40, 45))
    image[10:14, 20:30] = np.nan
    source = FocalStatistics(3, 0, 1, scales=3, slopes=True).transform(ArraySource(image))
    features = dict(zip(source.names, source.read(source.grid.window), strict=True))

    def compute_window_mean(row, col, side):
        top, left = max(row - side // 2, 0), max(col - side // 2, 0)
        return np.nanmean(image[top : row + side // 2 + 1, left : col + side // 2 + 1])

    for row, col in ((0, 0), (9, 25), (39, 30), (20, 44)):
        expected = {
            "b1 mean 9": compute_window_mean(row, col, 9),
            "b1 mean 27": compute_window_mean(row, col, 27),
            "b1 slope down 3": compute_window_mean(row + 1, col, 3)
            - compute_window_mean(row - 1, col, 3),
            "b1 slope across 9": compute_window_mean(row, col + 4, 9)
            - compute_window_mean(row, col - 4, 9),
        }
        assert {name: features[name][row, col] for name in expected} == pytest.approx(
            expected, abs=1e-5
        )


def test_extra_trees_match_scikit_learn_accuracy_and_out_of_bag_error_is_unbiased():
    rng = np.random.default_rng(4)
    x = rng.random((6, 2400), np.float32)
    y = np.sin(6 * x[0]) + 2 * x[1] * x[2] + rng.normal(0, 0.2, 2400)
    hyperparameters = TreeHyperparameters(
        tree_count=64, min_samples_leaf=2, sample_fraction=0.7, feature_fraction=0.5
    )
    groups = np.arange(400)
    grown_trees = grow_trees(x[:, :400], y[:400], np.ones(400), groups, hyperparameters, 0, map)
    trees = [grown.tree for grown in grown_trees]
    leaf_values = [grown.tree.values[grown.leaves, None] for grown in grown_trees]
    out_of_bag = average_out_of_bag(grown_trees, leaf_values, np.zeros(1))[:, 0]
    reference = ExtraTreesRegressor(64, min_samples_leaf=2, max_features=0.5, random_state=0)
    reference.set_params(bootstrap=True).fit(x[:, :400].T, y[:400])
    test_error = np.std(Trees(trees, 6).predict_cells(x[:, 400:]).mean[0] - y[400:])
    assert test_error < 1.05 * np.std(reference.predict(x[:, 400:].T) - y[400:])
    assert np.std(out_of_bag - y[:400]) == pytest.approx(test_error, rel=0.15)


def test_vote_fractions_match_the_individual_trees():
    rng = np.random.default_rng(5)
    x = rng.random((3, 3000), np.float32)
    classes = (3 * x[0, :200] + rng.random(200)).astype(np.int64)
    grown_trees = grow_trees(
        x[:, :200], classes, np.ones(200), np.arange(200), TreeHyperparameters(9, 1, 1, 0.5), 0, map
    )
    trees = [grown.tree for grown in grown_trees]
    tree_predictions = np.array([Trees([tree], 3).predict_cells(x).mean[0] for tree in trees])
    expected = [(tree_predictions == class_index).mean(axis=0) for class_index in range(4)]
    classifier = FittedClassifier(
        LinearTransform.from_weights(np.zeros(3), np.eye(3)), Trees(trees, 3), 4
    )
    np.testing.assert_allclose(classifier.predict_cells(x).mean, expected, rtol=1e-6)
    np.testing.assert_array_equal(tree_predictions[:, :200], np.tile(classes, (9, 1)))


@pytest.mark.parametrize(("sample_count", "field_count"), [(60, 1), (60, 5), (60, 35), (1500, 3)])
def test_vector_leaves_hold_the_in_bag_means_of_every_field(sample_count, field_count):
    rng = np.random.default_rng(6)
    x = rng.random((4, sample_count), np.float32)
    y = x.T @ rng.random((4, field_count)) + rng.random((sample_count, field_count))
    hyperparameters = TreeHyperparameters(12, 2, 0.6, 0.5)
    groups = np.arange(sample_count)
    grown_trees = grow_trees(x, y, np.ones(sample_count), groups, hyperparameters, 0, map)
    trees, out_of_bag = average_fields_in_leaves(grown_trees, y, 4)
    by_tree = np.array(
        [
            [y[grown.is_in_bag & (grown.leaves == leaf)].mean(axis=0) for leaf in grown.leaves]
            for grown in grown_trees
        ]
    )
    mean, deviation = np.divide(trees.predict_cells(x), LEAF_UNITS_PER_DEVIATION)
    np.testing.assert_allclose(mean.T, by_tree.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(deviation.T, by_tree.std(axis=0), atol=1e-3)
    np.testing.assert_allclose(out_of_bag, average_out_of_bag(grown_trees, by_tree, y.mean(axis=0)))
    np.testing.assert_array_equal(
        trees.select_outputs([0]).predict_cells(x), np.array(trees.predict_cells(x))[:, :1]
    )
