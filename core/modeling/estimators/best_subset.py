"""Best-subset linear regression, with the subset size chosen by cross-validation."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

import numpy as np

from ...feedback import raise_if_cancelled
from ..dataset.folds import make_tuning_folds
from ..dataset.samples import PlotStructure, Samples
from .base import Estimator, require_equal_plot_weights
from .linear import MIN_EXTRA_PLOT_COUNT, LinearModel, LinearPredictor, group_fields_by_plots
from .subset_search import DesignMatrix


class BestSubsetsBySize:
    """For each column of `y`, the linear model with the largest R2 of each size up to `max_terms`.

    A size that has too few plots or features repeats the previous size. All models are solved in
    one batch, because cross-validation needs thousands of them.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, max_terms: int) -> None:
        raise_if_cancelled()
        feasible_terms = max(min(max_terms, len(x) - MIN_EXTRA_PLOT_COUNT), 0)
        design = DesignMatrix(x, max(feasible_terms, 1))
        columns = np.arange(y.shape[1])
        best = design.search_by_r2(y)
        self.low, self.high = y.min(axis=0), y.max(axis=0)
        max_sizes = np.isfinite(best.scores[:feasible_terms]).sum(axis=0) * (self.low < self.high)
        self.sizes = np.minimum(np.arange(max_terms + 1)[:, None], max_sizes)  # (size, column)
        self.subsets = best.variables[self.sizes - 1, columns]  # (size, column, term)
        is_used = np.arange(design.max_terms) < self.sizes[..., None]

        self.x_mean = x.sum(axis=0) / len(x)
        self.y_mean = y.sum(axis=0) / len(x)
        cross_products = np.einsum("pv,pc->cv", design.normalized, y - self.y_mean)
        cross_products = cross_products[columns[:, None], self.subsets]
        gram = design.gram[self.subsets[..., None], self.subsets[..., None, :]]
        gram = np.where(is_used[..., None] & is_used[..., None, :], gram, np.eye(design.max_terms))
        norms = np.einsum("pv,pv->v", design.normalized, x - self.x_mean)[self.subsets]
        slopes = np.linalg.solve(gram, cross_products[..., None])[..., 0]
        self.slopes = slopes / np.where(is_used, norms, np.inf)

    def get_subset(self, size: int, column: int) -> np.ndarray:
        """Return the feature indices of the best model of up to `size` terms for `column` of y."""
        return self.subsets[size, column, : self.sizes[size, column]]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Predict as (plot, size, column), clipped to the range of `y` as a map would be."""
        centred = np.einsum("psct,sct->psc", (x - self.x_mean)[:, self.subsets], self.slopes)
        return np.minimum(np.maximum(centred + self.y_mean, self.low), self.high)


@dataclass(eq=False)
class BestSubsetRegressor(Estimator):
    """For each field, the best linear model of at most `max_terms` features.

    It takes the smallest size whose cross-validated error is within one standard error of the
    lowest. With `transform="auto"`, a field without negative values is fitted on a log scale. All
    plots have the same weight.
    """

    fitted_class = LinearPredictor
    description = "the best linear model of a few textures"

    max_terms: int = 3
    transform: str = "none"
    # All folds share this cache. In nested cross-validation, outer fold a with inner fold b has the
    # same training plots as outer fold b with inner fold a.
    _search_cache: dict[tuple[int, int, bytes], BestSubsetsBySize] = field(
        default_factory=dict, init=False, repr=False
    )

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        plots: PlotStructure | None = None,
    ) -> BestSubsetRegressor:
        samples = Samples.from_arrays(np.transpose(X), y, sample_weight, plots)
        require_equal_plot_weights(samples)
        nan_model = LinearModel(np.zeros(0, np.int64), np.full(1, np.nan), (0, 0))
        # A field that was measured in no plot keeps `nan_model`.
        models = [nan_model for _ in samples.fields]
        for fields, subset, values, scales in group_fields_by_plots(samples, self.transform):
            x = subset.average_by_plot(subset.cells)
            folds = make_tuning_folds(subset, self.random_state)
            errors = self._cross_validate_sizes(x, values, folds)
            best = self._search_subsets(x, values)
            for column, squared_errors in enumerate(errors.T):
                features = best.get_subset(_choose_size(squared_errors), column)
                models[fields[column]] = LinearModel.fit(
                    x, values[:, column], features, scales[column]
                )
        self.fitted_ = LinearPredictor(models)
        return self

    def _cross_validate_sizes(self, x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Return squared errors as (plot, size, column). The search is repeated for each fold."""
        errors = np.zeros((len(x), self.max_terms + 1, y.shape[1]))
        for fold in np.unique(folds) if np.ptp(folds) else ():
            test_mask = folds == fold
            predictions = self._search_subsets(x[~test_mask], y[~test_mask]).predict(x[test_mask])
            errors[test_mask] = (predictions - y[test_mask, None]) ** 2
        return errors

    def _search_subsets(self, x: np.ndarray, y: np.ndarray) -> BestSubsetsBySize:
        """Return the best model of each size for `x` and `y`, cached by a hash of both arrays."""
        key = self.max_terms, len(y), hashlib.sha256(x.tobytes() + y.tobytes()).digest()
        if key not in self._search_cache:
            self._search_cache[key] = BestSubsetsBySize(x, y, self.max_terms)
        return self._search_cache[key]


def _choose_size(squared_errors: np.ndarray) -> int:
    """Return the smallest model size whose mean error is within one standard error of the lowest.

    `squared_errors` (size, plot) are the cross-validated errors.
    """
    means = squared_errors.mean(axis=1)
    plot_count = squared_errors.shape[1]
    standard_error = squared_errors[means.argmin()].std() / np.sqrt(max(plot_count - 1, 1))
    return int(np.argmax(means <= means.min() + standard_error + 1e-12 * means[0]))
