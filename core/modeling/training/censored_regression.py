"""Regression of a location and a scale, with logistic errors and censored values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

MAX_ITERATIONS = 40
MAX_STEP_HALVINGS = 20
LOSS_TOLERANCE = 1e-3  # the convergence tolerance, in units of log likelihood
# Bounds the log scale of standardized values, so that an exact fit keeps a positive scale.
MAX_LOG_SCALE = 15
LOGISTIC_VARIANCE = np.pi**2 / 3


class CensoredRegression(NamedTuple):
    """The data of `values = a + b * x + exp(c + d * x + log_scale_offsets) * error`.

    All arrays have shape (sample,). The coefficients are ordered (a, b, c, d).
    """

    values: np.ndarray
    x: np.ndarray
    log_scale_offsets: np.ndarray
    is_left_censored: np.ndarray  # whether the true value is at most the entry in `values`
    is_right_censored: np.ndarray

    def standardize(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's residual divided by its scale, and the logarithm of that scale."""
        a, b, c, d = coefficients
        log_scales = (c + d * self.x + self.log_scale_offsets).clip(-MAX_LOG_SCALE, MAX_LOG_SCALE)
        return (self.values - a - b * self.x) * np.exp(-log_scales), log_scales

    def fit(
        self, prior_means: np.ndarray, prior_deviations: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the most probable coefficients under a normal prior, and their covariance.

        This is the Gauss-Newton method, with steps that are halved until the loss falls.
        """
        # The logistic density is F * (1 - F). A censored sample has only one of the two factors.
        upper_weights, lower_weights = 1.0 - self.is_left_censored, 1.0 - self.is_right_censored
        is_exact = upper_weights * lower_weights
        design = np.column_stack([np.ones_like(self.x), self.x])
        precisions = prior_deviations**-2.0

        def compute_loss(coefficients: np.ndarray) -> float:
            """Return the negative log posterior of `coefficients`, up to a constant."""
            errors, log_scales = self.standardize(coefficients)
            loss = (upper_weights + lower_weights) @ np.logaddexp(
                0, errors
            ) - lower_weights @ errors
            return loss + is_exact @ log_scales + precisions @ (coefficients - prior_means) ** 2 / 2

        coefficients, loss = prior_means, compute_loss(prior_means)
        for _ in range(MAX_ITERATIONS):
            errors, log_scales = self.standardize(coefficients)
            probabilities = expit(errors)
            scores = upper_weights * probabilities - lower_weights * (1 - probabilities)
            curvatures = (upper_weights + lower_weights) * probabilities * (1 - probabilities)
            jacobian = np.hstack([design * np.exp(-log_scales)[:, None], design * errors[:, None]])
            gradient = precisions * (coefficients - prior_means) - scores @ jacobian
            gradient[2:] += is_exact @ design
            hessian = (jacobian.T * curvatures) @ jacobian + np.diag(precisions)
            hessian[2:, 2:] += (design.T * (scores * errors).clip(0)) @ design
            step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]
            previous_loss = loss
            for _ in range(MAX_STEP_HALVINGS):
                if (new_loss := compute_loss(coefficients - step)) < loss:
                    coefficients, loss = coefficients - step, new_loss
                    break
                step /= 2
            if previous_loss - loss < LOSS_TOLERANCE:
                break
        return coefficients, np.linalg.pinv(hessian)

    def estimate_error_cdf(self, coefficients: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """Return the fraction of the errors that are at most each of `thresholds`.

        A censored sample counts with its probability under the logistic distribution.
        """
        errors = self.standardize(coefficients)[0]
        sample_cdf, threshold_cdf = expit(errors.clip(-30, 30)), expit(thresholds)[:, None]
        fractions = np.select(
            [self.is_left_censored, self.is_right_censored],
            [threshold_cdf / sample_cdf, (threshold_cdf - sample_cdf) / (1 - sample_cdf)],
            errors <= thresholds[:, None],
        )
        return fractions.clip(0, 1).mean(axis=1)
