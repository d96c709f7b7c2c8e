"""Cross-validation: score plots that were used neither to fit nor to tune the model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...feedback import Feedback
from ...raster.engine import Engine
from ...vector.table import Table
from ..dataset.field_units import format_unit_suffix
from ..dataset.metrics import Score, compute_score
from ..dataset.samples import MIN_PLOTS, Samples
from ..estimators.base import Predictions

PredictFunction = Callable[[np.ndarray], Predictions]
# A function that tunes and fits a model on only the given samples, and returns its predictor.
TrainFunction = Callable[[Samples], PredictFunction]
# A function that fits derived targets, such as ordination axes, to training samples. It returns a
# second function, which computes those targets (plot, field) for any plots of the same layer.
TargetFitter = Callable[[Samples], Callable[[Samples], np.ndarray]]

# If only some plots have design weights, this many are needed to score those plots alone.
MIN_WEIGHTED_PLOTS = 20


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """Predictions (plot, field) for plots that the predicting model was not trained on."""

    method: str
    split_strategy: str  # "space", "random" or "test plots"
    samples: Samples
    predictions: np.ndarray
    uncertainties: np.ndarray  # for a classifier, these are the class probabilities

    @classmethod
    def from_models(
        cls, method: str, split_strategy: str, models: Sequence[PredictFunction], samples: Samples
    ) -> OutOfFoldPredictions:
        """Predict each fold with its model. Samples without folds take a single model."""
        folds = np.zeros(len(samples)) if samples.folds is None else samples.folds
        predictions, uncertainties = np.zeros((2, *samples.values.shape))
        for fold, model in enumerate(models):
            if (test_mask := folds == fold).any():
                test_samples = samples.select_plots(test_mask)
                mean, uncertainty = model(test_samples.cells)
                predictions[test_mask] = test_samples.average_by_plot(mean[: len(samples.fields)])
                uncertainties[test_mask] = (
                    0 if uncertainty is None else test_samples.average_by_plot(uncertainty)
                )
        return cls(method, split_strategy, samples, predictions, uncertainties)

    @property
    def probabilities(self) -> np.ndarray:
        """A classifier's probabilities as (plot, class), averaged over the cells of each plot."""
        return self.uncertainties

    @property
    def residuals(self) -> np.ndarray:
        """The predicted minus the observed values, as (plot, field)."""
        return self.predictions - self.samples.values

    @property
    def weights(self) -> np.ndarray | None:
        """The sampling weights, with 0 outside the probability sample. None without one."""
        if self.samples.weights is None:
            return None
        weights = np.nan_to_num(self.samples.weights)
        return (
            weights if np.count_nonzero(weights) >= min(len(weights), MIN_WEIGHTED_PLOTS) else None
        )

    def score(self, field: int = 0) -> Score:
        """Return the bias, MAE, RMSE and R2 of the field with index `field`, using any weights."""
        weights, observed = self.weights, self.samples.values[:, field]
        if weights is not None and not weights[~np.isnan(observed)].any():
            weights = None  # the probability sample did not measure this field
        return compute_score(observed, self.predictions[:, field], weights)


def train_by_fold(
    train: TrainFunction,
    samples: Samples,
    engine: Engine,
    progress_fraction: float,
    refit_targets: TargetFitter | None = None,
) -> list[PredictFunction]:
    """Return a model for each fold, trained on the other folds and on targets refitted to them."""
    folds = np.asarray(samples.folds)

    def train_without_fold(fold: int) -> PredictFunction:
        subset = samples.select_plots(folds != fold)
        if refit_targets:
            subset = replace(subset, values=refit_targets(subset)(subset))
        return train(subset)

    return list(
        engine.map_tasks(
            train_without_fold,
            range(folds.max() + 1),
            progress_fraction,
            task_bytes=(40 << 20) + 3 * samples.cells.nbytes,
        )
    )


def derive_out_of_fold_targets(samples: Samples, refit_targets: TargetFitter) -> Samples:
    """Return `samples` with each fold's values from targets that were fitted to the other folds."""
    folds = np.asarray(samples.folds)
    values = samples.values.copy()
    for fold in np.unique(folds):
        derive_values = refit_targets(samples.select_plots(folds != fold))
        values[folds == fold] = derive_values(samples.select_plots(folds == fold))
    return replace(samples, values=values)


def fit_mean_baseline(samples: Samples) -> PredictFunction:
    """Return a model that predicts the mean of the plots in every cell."""
    means = np.ma.masked_invalid(samples.values).mean(axis=0).filled(np.nan)
    return lambda cells: Predictions(np.repeat(means[:, None], cells.shape[1], axis=1))


def drop_overlapping_test_plots(
    train_samples: Samples, test_samples: Samples, feedback: Feedback
) -> Samples:
    """Return the test plots that share no cell with a training plot."""
    train_cells, test_cells = train_samples.plot_cells, test_samples.plot_cells
    overlaps = np.zeros(len(test_samples), bool)
    if train_cells and test_cells:
        overlaps[
            test_cells.plot_indices[train_cells.find_plots_on_cells(test_cells.pixel_indices)[0]]
        ] = True
        overlaps[test_cells.find_plots_on_cells(train_cells.pixel_indices)[1]] = True
    if overlaps.any():
        feedback.warn(f"Left out {overlaps.sum()} test plots that share a cell with the training.")
    return replace(test_samples.select_plots(~overlaps), fields=train_samples.fields)


@dataclass(frozen=True)
class CrossValidation:
    """All out-of-fold and test predictions of one training run."""

    # The predictions of METHOD, with the folds that FOLDS_BY selects.
    headline: OutOfFoldPredictions
    baseline: OutOfFoldPredictions  # the predictions of the training mean, on the same folds
    # The predictions of the published method, if it was compared.
    reference_run: OutOfFoldPredictions | None = None
    # Further validation runs: with the other fold strategy, with simulated nodata, and on
    # TEST_PLOTS.
    additional_runs: Sequence[OutOfFoldPredictions] = ()

    @property
    def samples(self) -> Samples:
        """The training samples, with the folds of `headline`."""
        return self.headline.samples

    @property
    def tests(self) -> list[OutOfFoldPredictions]:
        """The runs of the model and of the mean on TEST_PLOTS, if there are any."""
        return [run for run in self.additional_runs if run.split_strategy == "test plots"]

    @property
    def has_probability_test(self) -> bool:
        """Whether TEST_PLOTS are a probability sample with enough values of each field."""
        if not self.tests or (weights := self.tests[0].weights) is None:
            return False
        is_measured = ~np.isnan(self.tests[0].samples.values[weights > 0])
        return bool(is_measured.sum(axis=0).min() >= MIN_PLOTS)

    @property
    def primary(self) -> OutOfFoldPredictions:
        """The validation run whose scores are reported as the map's accuracy.

        It is the run on TEST_PLOTS if they are a probability sample, and else the cross-validation.
        """
        return self.tests[0] if self.has_probability_test else self.headline

    @property
    def primary_baseline(self) -> OutOfFoldPredictions:
        """The predictions of the training mean for the same plots as `primary`."""
        return self.tests[1] if self.has_probability_test else self.baseline

    @property
    def runs(self) -> list[OutOfFoldPredictions]:
        """All runs, starting with `primary` and `primary_baseline`."""
        primary_runs = [self.primary, self.primary_baseline]
        runs = [
            self.headline,
            self.baseline,
            *filter(None, [self.reference_run]),
            *self.additional_runs,
        ]
        return primary_runs + [
            run for run in runs if run is not primary_runs[0] and run is not primary_runs[1]
        ]

    @property
    def scores(self) -> Table:
        """The SCORES table, with a row of accuracy metrics for each field and validation run."""
        return Table.from_rows(
            [
                {"field": field, "method": run.method, "folds": run.split_strategy}
                | run.score(field_index)._asdict()
                for field_index, field in enumerate(self.samples.fields)
                for run in self.runs
            ]
        )

    @property
    def points(self) -> Table:
        """The VALIDATION table: the observed and out-of-fold value of each plot and field."""
        samples = self.samples
        field, plot = np.nonzero(~np.isnan(samples.values.T))
        columns = {
            "plot": samples.ids[plot],
            "field": np.array(samples.fields)[field],
            "observed": samples.values[plot, field],
            "estimate": self.headline.predictions[plot, field],
            "fold": np.asarray(samples.folds)[plot] + 1,
        }
        return Table(columns, samples.centres[plot])

    def outperforms_baseline(self, field: int) -> bool:
        """Return whether the field with index `field` has a validation R2 above 0."""
        return self.primary.score(field).r2 > 0

    def log_scores(self, feedback: Feedback, units: Sequence[str]) -> None:
        """Log each field's R2 and RMSE, or a warning if its map is unvalidated or unreliable."""
        basis = "weighted TEST_PLOTS" if self.has_probability_test else "cross-validated"
        for field_index, field in enumerate(self.samples.fields):
            score = self.primary.score(field_index)
            if not score.n:
                feedback.warn(
                    f"All values of {field} are in one fold, so its map is not validated."
                )
            elif np.isnan(score.r2):
                feedback.warn(
                    f"{field} is the same in every plot, so its map is that value and it has no R2."
                )
            elif self.outperforms_baseline(field_index):
                feedback.info(
                    f"{field}: {basis} R2 {score.r2:.2f}, RMSE {score.rmse:.3g}"
                    f"{format_unit_suffix(units[field_index])}, n = {score.n:,}."
                )
            else:
                feedback.warn(
                    f"{field}: {basis} R2 is {score.r2:.2f}, no better than the mean. Do not rely "
                    "on its map."
                )
