"""Weights for training samples that were selected by class.

Such samples do not show how common each class is, but they do show how often each class is confused
with another. The confusion rates and the class proportions of the map give the true proportions by
expectation maximization (EM). Few samples leave the rates uncertain, so the estimate is repeated
for many random draws of the confusion matrix (a Bayesian bootstrap).
"""

from __future__ import annotations

import numpy as np

from ...feedback import raise_if_cancelled

BOOTSTRAP_DRAW_COUNT = 200
EM_ITERATION_COUNT = 50
# Pseudo-counts that are added to the confusion matrix for each true class: the first to its
# diagonal entry, and the second divided equally among all predicted classes.
PRIOR_CORRECT_COUNT = 1.0
PRIOR_UNIFORM_COUNT = 0.5


def reweight_by_class(
    true_classes: np.ndarray,
    predicted_classes: np.ndarray,
    weights: np.ndarray,
    map_proportions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return sample weights that make each class as common as it is in the area.

    `map_proportions` has shape (class,), and the other arguments (sample,). The second result is
    the variance of each estimated class proportion.
    """
    class_count = len(map_proportions)
    class_totals = np.maximum(np.bincount(true_classes, weights, class_count), 1e-300)
    normalized = weights / class_totals[true_classes]
    squared_sums = np.bincount(true_classes, normalized**2, class_count).clip(1e-300)
    effective_sample_sizes = 1 / squared_sums[true_classes]
    confusion = np.bincount(
        predicted_classes * class_count + true_classes,
        normalized * effective_sample_sizes,
        class_count**2,
    ).reshape(class_count, class_count)
    confusion += PRIOR_CORRECT_COUNT * np.eye(class_count) + PRIOR_UNIFORM_COUNT / class_count
    rng = np.random.default_rng(0)
    draws = np.array(
        [
            _estimate_true_proportions(rng.gamma(confusion), map_proportions)
            for _ in range(BOOTSTRAP_DRAW_COUNT)
        ]
    )
    return normalized * draws.mean(axis=0)[true_classes], draws.var(axis=0)


def _estimate_true_proportions(confusion: np.ndarray, map_proportions: np.ndarray) -> np.ndarray:
    """Estimate the true class proportions (class,) by expectation maximization.

    `confusion` (predicted, true) holds sample counts. The iteration starts from the mapped
    proportions `map_proportions`, so those remain where the counts carry no information.
    """
    raise_if_cancelled()
    rates = confusion / confusion.sum(axis=0)
    proportions = map_proportions + 1e-3
    for _ in range(EM_ITERATION_COUNT):
        ratios = map_proportions / np.maximum(rates @ proportions, 1e-300)
        proportions = proportions * (ratios @ rates)
    return proportions
