"""Test whether the class proportions of a sample agree with those of the map."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtr, chdtrc

IMBALANCE_P_VALUE = 0.01
QUOTA_P_VALUE = 0.05


def matches_map_proportions(
    predicted: np.ndarray, weights: np.ndarray, map_proportions: np.ndarray
) -> bool:
    """Return whether the samples' `predicted` classes are about as common as in the map."""
    return compute_class_imbalance_p_value(predicted, weights, map_proportions) >= IMBALANCE_P_VALUE


def compute_class_imbalance_p_value(
    predicted: np.ndarray, weights: np.ndarray, map_proportions: np.ndarray
) -> float:
    """Test by chi-squared that the `predicted` class indices have the `map_proportions`."""
    weights = weights / weights.sum()
    sample_proportions = np.bincount(predicted, weights, len(map_proportions))
    discrepancy = (
        2
        * (sample_proportions - map_proportions) ** 2
        / np.maximum(sample_proportions + map_proportions, 1e-12)
    ).sum()
    return float(chdtrc(len(map_proportions) - 1, discrepancy / (weights @ weights)))


def is_quota_sample(class_counts: np.ndarray) -> bool:
    """Return whether `class_counts` are too nearly equal to come from a random sample."""
    statistic = class_counts.var() * len(class_counts) / max(class_counts.mean(), 1)
    return bool(chdtr(len(class_counts) - 1, statistic) < QUOTA_P_VALUE)
