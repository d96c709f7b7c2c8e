"""Standardize fields for the ensemble, after a square root of those that are skewed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# The minimum coefficient of variation for a square-root transform. With less variation, the
# transform is nearly linear and has little effect.
MIN_VARIATION_COEFFICIENT = 0.1


class FieldTransform(NamedTuple):
    """The transform of each field, and the moments of its result. Arrays have shape (field,).

    A field that is never negative and has a long upper tail gets a square root, so that its few
    large values do not dominate the fit. Presence and absence, which have two values, do not.
    """

    is_square_root: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, allow_square_root: bool = True) -> FieldTransform:
        """Choose the transforms for `values` (plot, field), in which no field is constant."""
        low, high = values.min(axis=0), values.max(axis=0)
        means, deviations = values.mean(axis=0), values.std(axis=0)
        is_square_root = (
            allow_square_root
            & (low >= 0)
            & (deviations > MIN_VARIATION_COEFFICIENT * means)
            & ((((values - means) / deviations) ** 3).mean(axis=0) > 0)
            & ((values > low) & (values < high)).any(axis=0)
        )
        transformed = np.where(is_square_root, np.sqrt(abs(values)), values)
        return cls(is_square_root, transformed.mean(axis=0), transformed.std(axis=0))

    def standardize(self, values: np.ndarray) -> np.ndarray:
        """Return the transformed `values` (plot, field), with mean 0 and variance 1 in the fit."""
        transformed = np.where(self.is_square_root, np.sqrt(abs(values)), values)
        return (transformed - self.means) / self.deviations

    def invert(self, standardized: np.ndarray) -> np.ndarray:
        """Return `standardized` (plot, field) in the fields' units, without a bias correction."""
        transformed = self.means + self.deviations * standardized
        return np.where(self.is_square_root, transformed.clip(0) ** 2, transformed)

    def estimate_bias_factors(self, standardized: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return the factor that turns each field's inverted prediction into a mean.

        A squared prediction of the root underestimates the mean. The factor is the ratio of the
        plots' total to that of their out-of-sample predictions, `standardized - residuals`.
        """
        observed = self.invert(standardized).mean(axis=0)
        predicted = self.invert(standardized - residuals).mean(axis=0)
        is_corrected = self.is_square_root & (predicted > 0) & (observed > 0)
        ratios = np.divide(observed, predicted, out=np.ones_like(observed), where=is_corrected)
        # The bias is largest for a model that always predicts the mean of the square roots. That
        # model needs the factor 1 + (standard deviation / mean)^2, which is therefore the upper
        # limit.
        max_ratios = 1 + (self.deviations / np.where(is_corrected, self.means, 1)) ** 2
        return ratios.clip(1, max_ratios)
