"""Calibrate the votes of a forest to the probability that a cell of a photo is woody.

Users label about equal numbers of woody and other examples whatever the true cover, which biases
the votes towards that balance. The photo's woody prevalence is therefore estimated by expectation
maximization (Saerens et al. 2002), and the log odds of the votes are shifted to match it.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

# Multiplies the log odds of the trees' vote fraction. It exceeds 1 because a forest's vote
# fractions lie closer to 0.5 than the true probabilities.
LOG_ODDS_SCALE = 1.4
# Replaces LOG_ODDS_SCALE during the iterative estimation of the photo's woody fraction. It is
# smaller, because a large factor stalls that iteration.
PREVALENCE_LOG_ODDS_SCALE = 1.2
TRAINING_PRIOR_WEIGHT = 0.03  # shrinks the estimated prevalence towards that of the examples
PREVALENCE_ITERATION_COUNT = 60


def calibrate_votes(
    tree_count: int,
    photo_votes: np.ndarray,
    out_of_bag_votes: np.ndarray,
    is_woody: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the probability of woody cover for each vote count from 0 to `tree_count`.

    Votes are fractions of the trees. `photo_votes` are for a random sample of the photo's cells.
    `out_of_bag_votes`, `is_woody` and `weights` have one element per training cell.
    """
    total_weight = weights.sum()
    mean_photo_vote = float(np.clip(photo_votes.mean(), 1e-4, 1 - 1e-4))
    training_prevalence = (weights @ is_woody + 0.5) / (total_weight + 1)
    prevalence = _estimate_prevalence(photo_votes, mean_photo_vote, training_prevalence)

    # If the examples resemble a random sample of the photo, a prevalence correction only adds
    # noise. `correction_weight` is therefore 0 unless `mean_example_vote` differs from
    # `mean_photo_vote` by more than its sampling error.
    mean_example_vote = np.average(out_of_bag_votes, weights=weights)
    vote_variance = np.average((out_of_bag_votes - mean_example_vote) ** 2, weights=weights)
    sampling_variance = 2 * vote_variance / total_weight
    squared_difference = (mean_photo_vote - mean_example_vote) ** 2
    correction_weight = 1 - sampling_variance / max(squared_difference, sampling_variance, 1e-12)
    target_mean = mean_photo_vote + correction_weight * (prevalence - mean_photo_vote)

    shift = _solve_log_odds_shift(LOG_ODDS_SCALE * _compute_log_odds(photo_votes), target_mean)
    possible_votes = np.linspace(0, 1, tree_count + 1)
    probabilities = expit(LOG_ODDS_SCALE * _compute_log_odds(possible_votes) + shift)
    # Unanimous votes map to exactly 0 and 1, so that bare ground has 0% cover and closed canopy
    # 100%.
    probabilities[[0, -1]] = 0, 1
    return probabilities


def _estimate_prevalence(
    photo_votes: np.ndarray, mean_photo_vote: float, training_prevalence: float
) -> float:
    """Estimate the woody fraction of the photo by expectation maximization."""
    log_odds = PREVALENCE_LOG_ODDS_SCALE * _compute_log_odds(photo_votes)
    log_odds += _solve_log_odds_shift(log_odds, mean_photo_vote) - logit(training_prevalence)
    prior = training_prevalence
    for _ in range(PREVALENCE_ITERATION_COUNT):
        posterior = expit(log_odds + logit(prior)).mean()
        prior = (
            1 - TRAINING_PRIOR_WEIGHT
        ) * posterior + TRAINING_PRIOR_WEIGHT * training_prevalence
    return posterior


def _compute_log_odds(votes: np.ndarray) -> np.ndarray:
    """Return the logit of vote fractions, rescaled to 0.02 to 0.98 so that it is finite."""
    return logit(0.02 + 0.96 * votes.astype(float))


def _solve_log_odds_shift(log_odds: np.ndarray, mean_probability: float) -> float:
    """Find the constant to add to `log_odds` so that they average to `mean_probability`."""
    return brentq(lambda shift: expit(log_odds + shift).mean() - mean_probability, -60, 60)
