"""Confidence intervals of a proportion of the area, and of a ratio, from a stratified sample.

The normal (Wald) interval of Olofsson et al. (2014) is too short where its variance rests on a few
plots. A rare class is the usual case: a sample that finds none of it in a large stratum gives that
stratum no variance. So the plots that differ from the majority of their stratum, here called
exceptions, are counted in two groups: those that raise the proportion, such as omission errors, and
those that lower it. A group with few exceptions gets a Jeffreys interval at its effective sample
size (Korn and Graubard 1998). The margins of the groups add in quadrature (Zou and Donner 2008),
which gives the Wald interval if both have enough exceptions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri

PRIOR_COUNT = 0.5  # the Jeffreys prior, in plots
MIN_NORMAL_COUNT = 10  # the usual minimum count for the normal approximation of a binomial
# Olofsson et al. (2014) apply the normal interval to a class area with only three omission errors.
# This lower minimum count is used where the area's coefficient of variation is at most
# MAX_NORMAL_VARIATION, because skewness then matters little.
MIN_NORMAL_OMISSION_COUNT = 2.5
MAX_NORMAL_VARIATION = 0.2
BISECTION_STEP_COUNT = 40


class StratumProportions(NamedTuple):
    """The estimates, by stratum, of the fraction of the area where each of some conditions holds.

    Counts need not be integers. With n plots in a stratum that is the fraction W of the area, a
    mean p has the variance W**2 * p * (1 - p) / (n - 1), and the plot proportion is W / n.
    """

    proportions: np.ndarray  # (stratum,) fractions of the area
    plot_proportions: np.ndarray  # (stratum,) the fraction of the area that one plot represents
    means: np.ndarray  # (stratum, condition) fractions of the stratum
    variances: np.ndarray  # (stratum, condition) terms of the variance of the area's proportion
    # (stratum, condition) The fraction of the stratum in which the condition can hold, given the
    # mapped classes.
    possible_fractions: np.ndarray | float = 1.0


def compute_proportion_margins(
    estimates: StratumProportions, level: float, is_class_area: bool = False
) -> np.ndarray:
    """Return the distances (2, condition) from each proportion to its lower and upper limit."""
    is_majority = estimates.means > 0.5
    min_raising_counts = np.full(is_majority.shape[1], float(MIN_NORMAL_COUNT))
    if is_class_area:
        max_errors = MAX_NORMAL_VARIATION * (estimates.proportions @ estimates.means)
        is_precise = estimates.variances.sum(axis=0) <= max_errors**2
        min_raising_counts[is_precise] = MIN_NORMAL_OMISSION_COUNT
    complements = estimates._replace(means=1 - estimates.means, possible_fractions=1.0)
    raising = _compute_exception_margins(estimates, ~is_majority, min_raising_counts, level)
    lowering = _compute_exception_margins(complements, is_majority, MIN_NORMAL_COUNT, level)
    return np.hypot(raising, lowering[::-1])


def _compute_exception_margins(
    estimates: StratumProportions,
    is_in_group: np.ndarray,
    min_normal_count: np.ndarray | float,
    level: float,
) -> np.ndarray:
    """Return the distances (2, condition) from a proportion to its confidence limits.

    Only the strata where `is_in_group` (stratum, condition) contribute. The interval at `level` is
    normal if the condition holds at `min_normal_count` or more effective plots, and is otherwise a
    Jeffreys interval.
    """
    is_in_group = is_in_group & (
        np.greater(estimates.possible_fractions, 0) | (estimates.means > 0)
    )
    has_strata = is_in_group.any(axis=0)
    stratum_areas = estimates.proportions[:, None] * is_in_group
    total = (stratum_areas * estimates.means).sum(axis=0)
    variance = (estimates.variances * is_in_group).sum(axis=0)
    area = stratum_areas.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):  # for a condition without strata
        # An exception (a plot that differs from its stratum's majority) that the sample has missed
        # may lie anywhere in the `possible_fractions` of the strata.
        possible_areas = stratum_areas * np.maximum(estimates.possible_fractions, estimates.means)
        missed_weight = estimates.plot_proportions @ possible_areas / possible_areas.sum(axis=0)
        prior = PRIOR_COUNT * missed_weight
        effective_weight = (variance + prior * missed_weight) / (total * (1 - total / area) + prior)
        lower, upper = area * betaincinv(
            (total + prior) / effective_weight,
            (area - total) / effective_weight + PRIOR_COUNT,
            np.array([[1 - level], [1 + level]]) / 2,
        )
        # The normal interval needs enough exceptions (plots that differ from their stratum's
        # majority), whose effective count is total**2 / variance. `variance` must also be large
        # relative to `missed_weight`, because many exceptions of low weight say nothing about a
        # large stratum.
        is_normal = total**2 >= min_normal_count * variance
        is_normal &= variance >= MIN_NORMAL_OMISSION_COUNT / 2 * missed_weight**2
    jeffreys_margins = np.array([total - lower, upper - total]).clip(0)
    normal_margin = ndtri((1 + level) / 2) * np.sqrt(variance)
    return np.where(has_strata, np.where(is_normal, normal_margin, jeffreys_margins), 0)


def compute_ratio_limits(
    proportions: np.ndarray, margins: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """Return the confidence limits (2, ratio) of correct / (correct + wrong), by Fieller's method.

    `proportions` (2, ratio) are the correct and the wrong proportion of the area, `margins`
    (2, 2, ratio) their distances to the lower and upper limit, and `correlation` that of their
    estimates. A limit is the ratio r at which the interval of (1 - r) correct - r wrong ends at 0.
    """
    correct, wrong = proportions
    with np.errstate(invalid="ignore"):
        ratio = correct / (correct + wrong)
    accepted = np.array([ratio, ratio])
    rejected = np.array([ratio * 0, ratio * 0 + 1])
    for _ in range(BISECTION_STEP_COUNT):
        middle = (accepted + rejected) / 2
        correct_margin, wrong_margin = (1 - middle) * margins[0], middle * margins[1, ::-1]
        squared_margin = correct_margin**2 + wrong_margin**2
        squared_margin -= 2 * correlation * correct_margin * wrong_margin
        is_accepted = ((1 - middle) * correct - middle * wrong) ** 2 <= squared_margin
        accepted = np.where(is_accepted, middle, accepted)
        rejected = np.where(is_accepted, rejected, middle)
    return rejected
