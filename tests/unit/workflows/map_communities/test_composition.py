"""Diversity, ordination, types and AUC, against SciPy, scikit-learn and direct definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score, silhouette_score

from landgrain.core.modeling.dataset.roc import compute_auc
from landgrain.core.workflows.map_communities.composition import (
    Ordination,
    VegetationTypes,
    compute_diversity,
    compute_indicator_values,
    compute_silhouette_width,
)
from tests.support.inputs.communities import COVER, PLOT_TYPES

SEEDS = st.integers(0, 10_000)


def draw_counts(seed, plot_count, species_count):
    """Return sparse random counts as (plot, species), with no plants in the first plot."""
    random = np.random.default_rng(seed)
    counts = random.poisson(random.gamma(0.5, 8, (plot_count, species_count))).astype(float)
    counts[0] = 0
    return counts


@given(SEEDS, st.integers(2, 30))
def test_diversity_equals_the_definitions(seed, species_count):
    counts = draw_counts(seed, 10, species_count)
    for row, actual in zip(counts, compute_diversity(counts), strict=True):
        stems = np.repeat(np.arange(species_count), row.astype(np.int64))
        # Simpson's index is the probability that two stems, drawn with replacement, differ.
        expected = (0, 0, 0)
        if row.any():
            expected = len(set(stems)), entropy(row), np.mean(stems[:, None] != stems)
        np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(30, 8), (12, 40)])
def test_ordination_equals_principal_coordinates_of_hellinger_distances(shape):
    counts = draw_counts(1, *shape)
    roots = np.array([np.sqrt(row / (row.sum() or 1)) for row in counts])
    centring = np.eye(len(counts)) - 1 / len(counts)
    eigenvalues, vectors = np.linalg.eigh(-centring @ cdist(roots, roots) ** 2 @ centring / 2)
    expected = vectors[:, :-4:-1] * np.sqrt(eigenvalues[:-4:-1])
    ordination = Ordination.fit(counts)
    scores = ordination.transform(counts)
    np.testing.assert_allclose(scores * np.sign((scores * expected).sum(0)), expected, atol=1e-10)
    np.testing.assert_allclose(
        ordination.explained_fractions, eigenvalues[:-4:-1] / eigenvalues.sum()
    )


@given(SEEDS)
def test_ordination_ignores_the_order_of_plots_and_species_and_each_plots_total(seed):
    counts = draw_counts(seed, 15, 9)
    random = np.random.default_rng(seed)
    plots, species = random.permutation(15), random.permutation(9)
    shuffled = counts[plots][:, species] * random.uniform(0.1, 10, (15, 1))
    np.testing.assert_allclose(
        Ordination.fit(shuffled).transform(shuffled),
        Ordination.fit(counts).transform(counts)[plots],
        atol=1e-7,
    )


def test_axes_beyond_the_rank_are_zero():
    scores = Ordination.fit(COVER[:, :2]).transform(COVER[:, :2])
    assert scores[:, :2].std(axis=0).min() > 0.1
    assert not scores[:, 2].any()


def test_types_recover_known_clusters_and_separate_plots_without_plants():
    abundances = np.vstack([COVER, np.zeros((6, 4))])
    truth = [*PLOT_TYPES, *[3] * 6]
    types = VegetationTypes.fit(abundances, None)
    assert len(types) == 4
    assert len(set(zip(truth, types.predict(abundances), strict=True))) == 4


def test_refitted_types_keep_their_numbers_and_drop_a_type_without_plots():
    types = VegetationTypes.fit(COVER, 3)
    subset = COVER[types.predict(COVER) != 0][::-1]
    refitted = types.refit(subset)
    assert sorted(refitted.indices) == [1, 2]
    np.testing.assert_array_equal(refitted.predict(subset), types.predict(subset))


@given(SEEDS, st.integers(2, 6))
def test_silhouette_width_equals_scikit_learn(seed, cluster_count):
    points = np.random.default_rng(seed).random((9, 3))
    labels = np.arange(9) % cluster_count
    assert compute_silhouette_width(cdist(points, points), labels) == pytest.approx(
        silhouette_score(points, labels)
    )


def test_indicator_values_equal_a_worked_example():
    abundances = np.array([[4, 1, 0], [8, 0, 0], [0, 3, 0], [0, 3, 0], [6, 0, 0]], float)
    # The means are 6 and 2 for the first species, and 0.5 and 2 for the second.
    expected = [[6 / 8, 0.5 / 2.5 / 2, 0], [2 / 8 / 3, 2 / 2.5 * 2 / 3, 0]]
    labels = np.array([0, 0, 1, 1, 1])
    np.testing.assert_allclose(compute_indicator_values(abundances, labels), expected)


@given(SEEDS)
def test_auc_equals_scikit_learn_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    is_positive, scores, weights = np.arange(20) < 7, random.random(20).round(1), random.random(20)
    assert compute_auc(is_positive, scores, weights) == pytest.approx(
        roc_auc_score(is_positive, scores, sample_weight=weights)
    )
    assert np.isnan(compute_auc(is_positive[:7], scores[:7]))
