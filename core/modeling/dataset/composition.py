"""Detect fields that are compositional: their values sum to a constant."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# Fields form a composition if their sum is nearly equal in all plots. The range of that sum may be
# this fraction of its mean, because recorded covers are rounded.
MAX_TOTAL_RANGE = 0.03
# The maximum variance of that sum, as a fraction of the sum of the fields' own variances.
MAX_TOTAL_VARIANCE = 0.05
# The minimum variance of the sum without any one field, relative to that of the sum of all fields.
MIN_PARTIAL_VARIANCE = 0.5


def find_composition_total(values: np.ndarray, units: Sequence[str]) -> float:
    """The total that the fields of `values` (plot, field) sum to in every plot, or else 0.

    A nearly constant sum is not sufficient, since one large field with little variation gives that
    too. The fields must share a unit, and each must compensate for the variation of the others.
    """
    if values.shape[1] < 2 or len(set(units) - {""}) > 1 or not values.min() >= 0:
        return 0.0
    totals = values.sum(axis=1)
    is_constant_offset = (np.ptp(values, axis=0) == 0) & (values[0] > 0)
    partial_variances = (totals[:, None] - values).var(axis=0)
    is_composition = (
        np.ptp(totals) <= MAX_TOTAL_RANGE * totals.mean()
        and totals.var() <= MAX_TOTAL_VARIANCE * values.var(axis=0).sum()
        and partial_variances.min() >= MIN_PARTIAL_VARIANCE * totals.var()
        and not is_constant_offset.any()
    )
    return float(np.median(totals)) if is_composition else 0.0
