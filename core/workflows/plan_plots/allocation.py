"""Allocate a sample size to strata."""

from __future__ import annotations

import numpy as np

from ...modeling.area_estimation.stratified_sample import MIN_STRATUM_PLOTS

# The balanced allocation gives a rare stratum up to this many plots (Olofsson et al. 2014).
RARE_STRATUM_PLOTS = 50


def allocate_plots(
    allocation: str, plot_count: int, hectares: np.ndarray, cell_counts: np.ndarray
) -> np.ndarray:
    """Return the plot count (stratum,) of each stratum. The counts sum to `plot_count`.

    `plot_count` is at least MIN_STRATUM_PLOTS per stratum. The `allocation` "balanced" is
    proportional to `hectares`, with a minimum of half the equal allocation. That minimum is at most
    RARE_STRATUM_PLOTS, and at most the stratum's entry in `cell_counts`.
    """
    stratum_count = len(hectares)
    minimums = np.full(stratum_count, MIN_STRATUM_PLOTS, np.int64)
    if allocation == "balanced":
        rare_count = min(plot_count // (2 * stratum_count), RARE_STRATUM_PLOTS)
        minimums = np.maximum(minimums, np.minimum(rare_count, cell_counts))
    sizes = np.ones(stratum_count) if allocation == "equal" else hectares
    quotas = plot_count * sizes / sizes.sum()
    while (quotas < minimums).any():
        is_fixed = quotas <= minimums
        quotas[is_fixed] = minimums[is_fixed]
        quotas[~is_fixed] *= (plot_count - minimums[is_fixed].sum()) / (
            quotas[~is_fixed].sum() or 1
        )
    # Round by the largest remainder method.
    counts = np.floor(quotas).astype(np.int64)
    counts[np.argsort(counts - quotas, kind="stable")[: plot_count - counts.sum()]] += 1
    return counts
