"""Selection of the best window size for each field, with nested cross-validation.

Textures at an unsuitable scale add noise to those at the suitable one, so the final model uses
only the selected sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from ...modeling.dataset.folds import make_group_folds
from ...modeling.dataset.samples import Samples
from ...modeling.preprocessing.textures import TextureFeatures
from ...modeling.training.cross_validation import OutOfFoldPredictions, TrainFunction, train_by_fold
from ...modeling.training.fit_result import FitResult
from ...modeling.training.training import ReferenceMethod, build_trainer, fit_model
from ...modeling.training.training_set import TrainingSet
from ...raster.engine import Engine
from ...raster.source import Source
from ...vector.locating import read_cells
from ...vector.table import Table
from .settings import TextureModelSettings

# Nested cross-validation merges the folds into this many groups, and fits one model per held-out
# pair of groups: ten fits for five groups.
FOLD_GROUP_COUNT = 5

Sampler = Callable[[Source], TrainingSet]
WindowSizes = tuple[int, ...]


@dataclass(frozen=True)
class WindowComparison:
    """The cross-validation results of each window size, and the selected sizes."""

    window_sizes: Sequence[int]
    window_predictions: Sequence[OutOfFoldPredictions]  # one for each of `window_sizes`
    best_sizes: np.ndarray  # (field,): the window size that the final model uses
    choices: np.ndarray  # (fold, field): the size selected without that fold's plots

    @property
    def table(self) -> Table:
        """The cross-validated R2 and RMSE by field and window size, and how many folds chose it."""
        return Table.from_rows(
            [
                {
                    "field": name,
                    "window": window_size,
                    "r2": out_of_fold.score(field).r2,
                    "rmse": out_of_fold.score(field).rmse,
                    "folds_won": int(np.sum(self.choices[:, field] == window_size)),
                }
                for field, name in enumerate(self.window_predictions[0].samples.fields)
                for window_size, out_of_fold in zip(
                    self.window_sizes, self.window_predictions, strict=True
                )
            ]
        )

    def format_summaries(self) -> list[str]:
        """Return a sentence per field with its best window size, and how many folds chose it."""
        wins = (self.choices == self.best_sizes).sum(axis=0)
        return [
            f"{name}: window {window_size} predicts best, and wins in {win_count} of "
            f"{len(self.choices)} folds."
            for name, window_size, win_count in zip(
                self.window_predictions[0].samples.fields, self.best_sizes, wins, strict=True
            )
        ]


class WindowSelector:
    """Cross-validates each window size on the same plots and folds, and fits the final model."""

    def __init__(
        self,
        textures: TextureFeatures,
        sampler: Sampler,
        settings: TextureModelSettings,
        engine: Engine,
    ) -> None:
        self.textures, self.settings, self.engine = textures, settings, engine
        _, self.training = build_trainer(settings, engine, settings.method, sampler, [textures])
        self._trainers: dict[WindowSizes, tuple[TrainFunction, TrainingSet]] = {}
        self._choices: dict[bytes, np.ndarray] = {}

    def fit(
        self, window_sizes: Sequence[int], reference_method: ReferenceMethod
    ) -> tuple[FitResult, WindowComparison]:
        """Fit the final model with each field's best texture window size among `window_sizes`.

        Returns the fit, and the cross-validation results of every size.
        """
        settings, folds = self.settings, np.asarray(self.training.samples.folds)
        with threadpool_limits(1, "blas"):
            window_predictions = [
                self._cross_validate_window(window_size) for window_size in window_sizes
            ]
        best_sizes = np.take(
            window_sizes,
            np.argmin(
                [_sum_squared_errors(out_of_fold) for out_of_fold in window_predictions], axis=0
            ),
        )
        textures, sampler = self._restrict_to_windows(_get_unique_sizes(best_sizes))

        def repeat_selection(out_of_fold: OutOfFoldPredictions) -> OutOfFoldPredictions:
            """Return `out_of_fold` with window sizes selected per fold, for a nested validation."""
            return self._apply_fold_selections(
                out_of_fold, window_sizes, _get_unique_sizes(best_sizes)
            )

        result = fit_model(
            settings,
            self.engine,
            settings.method,
            sampler,
            [textures],
            reference_method,
            repeat_selection,
        )
        validation = replace(
            result.validation,
            additional_runs=[*result.validation.additional_runs, *window_predictions],
        )
        scales = WindowComparison(
            window_sizes, window_predictions, best_sizes, self._select_by_fold(window_sizes, folds)
        )
        return replace(result, validation=validation), scales

    def _restrict_to_windows(self, window_sizes: WindowSizes) -> tuple[TextureFeatures, Sampler]:
        """Return the texture features of only `window_sizes`, and a function that samples them.

        The function takes a feature raster, and returns the training set of the plots.
        """
        layers = [layer for layer in self.textures.layers if layer.window in window_sizes]
        rows, training = (
            np.flatnonzero(np.isin(self.textures.feature_window_sizes, window_sizes)),
            self.training,
        )

        def resample_features(samples: Samples, features: Source) -> Samples:
            """Return `samples` with its feature values read again from the raster `features`."""
            cells = read_cells(features, samples.pixel_indices, self.engine)
            # Keep the textures in `samples`: for large plots they come from the polygon, not a
            # window.
            cells[: len(rows)] = samples.cells[rows]
            return replace(samples, cells=cells)

        def sample_features(features: Source) -> TrainingSet:
            """Return the training and test plots with their values from the raster `features`."""
            samples = resample_features(training.samples, features)
            test_samples = training.test_samples and resample_features(
                training.test_samples, features
            )
            return training._replace(samples=samples, test_samples=test_samples)

        return replace(self.textures, layers=layers), sample_features

    def _get_trainer(
        self, window_sizes: WindowSizes, folds: np.ndarray | None
    ) -> tuple[TrainFunction, Samples]:
        """Return the cached training function for `window_sizes`, and its samples with `folds`."""
        if window_sizes not in self._trainers:
            (textures, sampler), settings = self._restrict_to_windows(window_sizes), self.settings
            self._trainers[window_sizes] = build_trainer(
                settings, self.engine, settings.method, sampler, [textures]
            )
        train, training = self._trainers[window_sizes]
        return train, replace(training.samples, folds=folds)

    def _cross_validate_window(self, window_size: int) -> OutOfFoldPredictions:
        """Return the out-of-fold predictions of a model with the textures of one window size."""
        train, samples = self._get_trainer((window_size,), self.training.samples.folds)
        models = train_by_fold(train, samples, self.engine, 0.03)
        return self.engine.run(
            OutOfFoldPredictions.from_models,
            f"window {window_size}",
            self.settings.folds_by,
            models,
            samples,
        )

    def _select_by_fold(self, window_sizes: Sequence[int], folds: np.ndarray) -> np.ndarray:
        """Return the best window size as (fold, field), selected without the fold's plots."""
        if (key := folds.tobytes()) not in self._choices:
            errors = [
                _compute_inner_errors(*self._get_trainer((size,), folds), self.engine)
                for size in window_sizes
            ]
            group_sizes = np.take(window_sizes, np.argmin(errors, axis=0))
            self._choices[key] = group_sizes[np.arange(folds.max() + 1) % FOLD_GROUP_COUNT]
        return self._choices[key]

    def _apply_fold_selections(
        self,
        out_of_fold: OutOfFoldPredictions,
        window_sizes: Sequence[int],
        final_sizes: WindowSizes,
    ) -> OutOfFoldPredictions:
        """Return `out_of_fold`, with each fold predicted at the window sizes selected without it.

        Only folds whose selection differs from `final_sizes` are refitted.
        """
        folds = np.asarray(out_of_fold.samples.folds)
        predictions, uncertainties = (
            out_of_fold.predictions.copy(),
            out_of_fold.uncertainties.copy(),
        )
        for fold, fold_sizes in enumerate(
            map(_get_unique_sizes, self._select_by_fold(window_sizes, folds))
        ):
            if fold_sizes != final_sizes:
                test_mask = folds == fold
                fold_result = self.engine.run(
                    _train_and_predict, *self._get_trainer(fold_sizes, folds), test_mask
                )
                predictions[test_mask], uncertainties[test_mask] = (
                    fold_result.predictions,
                    fold_result.uncertainties,
                )
        return replace(out_of_fold, predictions=predictions, uncertainties=uncertainties)


def _get_unique_sizes(field_sizes: np.ndarray) -> WindowSizes:
    """Return the distinct texture window sizes among those of the fields, in ascending order."""
    return tuple(np.unique(field_sizes).tolist())


def _sum_squared_errors(
    out_of_fold: OutOfFoldPredictions, plots: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return each field's sum of squared residuals over the selected `plots`, ignoring NaN."""
    return np.nansum(out_of_fold.residuals[plots] ** 2, axis=0)


def _train_and_predict(
    train: TrainFunction, samples: Samples, test_mask: np.ndarray
) -> OutOfFoldPredictions:
    """Train on the plots outside `test_mask`, and predict those inside it."""
    model = train(samples.select_plots(~test_mask))
    return OutOfFoldPredictions.from_models(
        "", "", [model], replace(samples.select_plots(test_mask), folds=None)
    )


def _compute_inner_errors(train: TrainFunction, samples: Samples, engine: Engine) -> np.ndarray:
    """Return the squared error sums of the inner loop of a nested cross-validation.

    The outer folds are merged into `FOLD_GROUP_COUNT` groups. Row g of the result (group, field) is
    from a cross-validation that uses no plot of group g.
    """
    groups = np.asarray(samples.folds) % FOLD_GROUP_COUNT
    errors = np.zeros((FOLD_GROUP_COUNT, len(samples.fields)))
    if groups.max() == 1:  # holding out both of two fold groups would leave no training plot
        for group in (0, 1):
            inner_samples = samples.select_plots(groups != group)
            inner_samples = replace(
                inner_samples, folds=make_group_folds(inner_samples.sites, 0) % FOLD_GROUP_COUNT
            )
            if np.ptp(np.asarray(inner_samples.folds)):
                out_of_fold = OutOfFoldPredictions.from_models(
                    "", "", train_by_fold(train, inner_samples, engine, 0.01), inner_samples
                )
                errors[group] = _sum_squared_errors(out_of_fold)
        return errors
    pairs = list(combinations(np.unique(groups).tolist(), 2))

    def score_held_out_pair(pair: tuple[int, int]) -> list[np.ndarray]:
        """Train without both fold groups of `pair`; return the sum of squared errors on each."""
        test_mask = np.isin(groups, pair)
        predictions = _train_and_predict(train, samples, test_mask)
        return [_sum_squared_errors(predictions, groups[test_mask] == group) for group in pair]

    for pair, squares in zip(
        pairs, engine.map_tasks(score_held_out_pair, pairs, 0.03), strict=True
    ):
        # The model was trained without both fold groups, so its error on either group counts
        # towards the inner cross-validation of the other. Hence `squares` is reversed.
        errors[list(pair)] += squares[::-1]
    return errors
