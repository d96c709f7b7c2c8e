"""The area under the receiver operating characteristic curve (AUC)."""

from __future__ import annotations

import math

import numpy as np


def compute_auc(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the probability that a positive sample scores above a negative one; a tie is a half.

    Samples with a score of NaN are ignored. The result is NaN unless both classes have weight.
    """
    is_valid = ~np.isnan(scores)
    weights = (np.ones(len(scores)) if weights is None else weights)[is_valid]
    ranks = np.unique(scores[is_valid], return_inverse=True)[1]
    positives = np.bincount(ranks, weights * is_positive[is_valid])
    negatives = np.bincount(ranks, weights * ~is_positive[is_valid])
    pair_weight = positives.sum() * negatives.sum()
    if not pair_weight:
        return math.nan
    return float(np.sum(positives * (negatives.cumsum() - negatives / 2)) / pair_weight)
