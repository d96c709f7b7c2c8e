"""Train a model: sample the features, cross-validate, fit, and calibrate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ...raster.engine import Engine
from ...raster.source import Source
from ...statistics.band_statistics import MIN_SAMPLE_FRACTION, sample_pixels
from ...statistics.standardization import Standardizer
from ...vector.locating import read_cells
from ..base.input_schema import InputSchema
from ..dataset.folds import make_folds
from ..dataset.samples import Samples
from ..dataset.value_checks import check_outliers
from ..estimators.base import UNLABELED_SAMPLE_SIZE, FittedEstimator
from ..preprocessing.coordinates import COORDINATES_ORIGIN
from ..preprocessing.imputation import BandImputer, SimulatedGapsView
from ..preprocessing.one_hot_encoding import select_continuous_bands
from ..preprocessing.pipeline import FeaturePipeline
from ..preprocessing.transformer import FeatureSelector, Transformer
from .applicability import fit_applicability_by_field
from .calibration import calibrate_distributions
from .clear_cases import detect_clear_cases
from .cross_validation import (
    CrossValidation,
    OutOfFoldPredictions,
    PredictFunction,
    TargetFitter,
    TrainFunction,
    derive_out_of_fold_targets,
    drop_overlapping_test_plots,
    fit_mean_baseline,
    train_by_fold,
)
from .fit_result import FitResult
from .method_adapters import MethodAdapter, TrainingContext, get_adapter_class
from .out_of_fold import OutOfFoldRecords
from .permutation_importance import PermutationImportance
from .response_curves import ResponseAnalysis
from .settings import FOLD_KINDS, FitSettings, PlotSettings
from .supervised_model import SupervisedModel, TargetPostprocessor
from .training_set import TrainingSet

PIXEL_SAMPLE_SIZE = 2 * UNLABELED_SAMPLE_SIZE


class ReferenceMethod(NamedTuple):
    """The published method, which a report also scores, on the workflow's features only."""

    method: str
    label: str


def fit_model(
    settings: FitSettings,
    engine: Engine,
    method: Any,
    sample_features: Callable[[Source], TrainingSet],
    transformers: Sequence[Transformer] = (),
    study: ReferenceMethod | None = None,
    nest_selection: Callable[[OutOfFoldPredictions], OutOfFoldPredictions] = lambda run: run,
    refit_targets: TargetFitter | None = None,
    log_scores: bool = True,
) -> FitResult:
    """Train and cross-validate `method`: the name of an estimator, or a scikit-learn regressor.

    The features come from the workflow's `transformers`, followed by those of the method.
    `sample_features` draws the training set from them. A workflow that selected its transformers
    on the samples repeats that selection within each fold in `nest_selection`. One whose targets
    are fitted to the samples repeats that fit in `refit_targets`. `log_scores` logs a line for each
    continuous field.
    """
    # The folds already run in parallel, and their matrices are too small for BLAS threads.
    with threadpool_limits(1, "blas"):
        run = _TrainingRun(settings, engine, method, sample_features, transformers, refit_targets)
        result = run.fit(study, nest_selection)
    if log_scores and not run.target.has_classes:
        result.validation.log_scores(engine.feedback, run.target.units)
    return result


def build_trainer(
    settings: FitSettings,
    engine: Engine,
    method: Any,
    sample_features: Callable[[Source], TrainingSet],
    transformers: Sequence[Transformer],
) -> tuple[TrainFunction, TrainingSet]:
    """Return the training function and the samples, with folds, that `fit_model` would use.

    A workflow uses them to compare sets of features.
    """
    run = _TrainingRun(settings, engine, method, sample_features, transformers)
    samples = run.assign_folds(settings.folds_by)
    train = run.build_train_function(run.adapter)
    return train, TrainingSet(samples, run.test_samples, run.target, run.unit)


class _TrainingRun:
    """The features, samples and estimator of one call of `fit_model`."""

    def __init__(
        self,
        settings: FitSettings,
        engine: Engine,
        method: Any,
        sample_features: Callable[[Source], TrainingSet],
        transformers: Sequence[Transformer],
        refit_targets: TargetFitter | None = None,
    ) -> None:
        """Derive the features of `method`, and sample them. The arguments are as in `fit_model`."""
        self.refit_targets = refit_targets
        self.settings = settings
        self.engine = engine
        self.source = settings.image
        self.method_name = method if isinstance(method, str) else type(method).__name__
        bands = select_continuous_bands(self.source)
        self.continuous_bands = [
            self.source.band_numbers.index(number) for number in bands.band_numbers
        ]
        self.pixel_sample = sample_pixels(
            bands, engine, PIXEL_SAMPLE_SIZE, settings.seed, allow_nodata=True
        )
        self.nodata_patterns = np.isnan(self.pixel_sample.cells)
        imputer = BandImputer.fit(self.pixel_sample.cells) if settings.fill_gaps else None
        self.base_pipeline = FeaturePipeline.from_source(self.source, engine, transformers, imputer)
        if self.base_pipeline.class_bands:
            cells = read_cells(self.source, self.pixel_sample.pixel_indices, engine)
            self.pixel_sample = self.pixel_sample._replace(cells=cells)
        feature_settings = settings
        if settings.context and _are_cells_isolated(self.pixel_sample.pixel_indices):
            engine.feedback.info(
                "The valid cells of INPUT have hardly any neighbours, so the model uses no focal "
                "statistics."
            )
            feature_settings = replace(settings, context=0)
        method_transformers = get_adapter_class(method).select_transformers(
            self.base_pipeline.compute_features(self.source), feature_settings, engine
        )
        self.pipeline = self.base_pipeline.append_steps(*method_transformers)
        training_set = sample_features(self.pipeline.transform(self.source))
        self.samples, self.test_samples, self.target, self.unit = training_set
        if isinstance(settings, PlotSettings):
            self._check_outliers(settings)
        self.degraded_cells = self._read_cells_with_simulated_nodata() if imputer else None
        self.adapter = self._build_adapter(method, method_transformers)

    def _check_outliers(self, settings: PlotSettings) -> None:
        """Check the training and test plots for gross errors, as `check_outliers` describes."""
        layers = (settings.plots, self.samples), (settings.test_plots, self.test_samples)
        for layer, samples in layers:
            if layer and samples:
                self.engine.run(
                    check_outliers,
                    samples.select_first_features(len(self.base_pipeline.origins)),
                    self.target.units,
                    layer.label,
                    settings.keep_outliers,
                )

    def _read_cells_with_simulated_nodata(self) -> np.ndarray:
        """Return the features of the samples after masking bands in the raster's own patterns."""

        def simulate_nodata(source: Source) -> Source:
            """Return `source` with bands masked in the nodata patterns sampled from the raster."""
            return SimulatedGapsView(
                source, self.continuous_bands, self.nodata_patterns, self.settings.seed
            )

        features = self.pipeline.transform(self.source.derive_from_full_extent(simulate_nodata))
        return read_cells(features, self.samples.pixel_indices, self.engine)

    def _build_adapter(self, method: Any, transformers: Sequence[Transformer]) -> MethodAdapter:
        """Return the adapter that fits `method` on the base features plus `transformers`."""
        pipeline = self.base_pipeline.append_steps(*transformers)
        context = TrainingContext(
            feature_source=pipeline.compute_features(self.source),
            input_feature_count=len(self.base_pipeline.origins),
            transformers=transformers,
            origins=pipeline.origins,
            target=self.target,
            seed=self.settings.seed,
            engine=self.engine,
        )
        return get_adapter_class(method)(method, self.settings, context)

    def fit(
        self,
        study: ReferenceMethod | None,
        nest_selection: Callable[[OutOfFoldPredictions], OutOfFoldPredictions],
    ) -> FitResult:
        """Cross-validate, fit the final model, and return it with its scores and importances.

        `study` and `nest_selection` are as in `fit_model`.
        """
        train = self.build_train_function(self.adapter)
        strategy = self.settings.folds_by
        samples = self.assign_folds(strategy)
        fold_models = train_by_fold(train, samples, self.engine, 0.2, self.refit_targets)
        headline = nest_selection(
            self._predict_folds(self.method_name, strategy, fold_models, samples)
        )
        baseline = self._cross_validate("mean", strategy, fit_mean_baseline, samples)
        additional_runs = []
        if self.settings.compare:
            method_run, mean_run = self._cross_validate_other_strategy(train, headline, baseline)
            additional_runs = [nest_selection(method_run), mean_run]
        imputation_variances = np.zeros(len(samples.fields))
        if self.degraded_cells is not None:
            degraded_run = OutOfFoldPredictions.from_models(
                f"{self.method_name}, every sample with gaps",
                strategy,
                fold_models,
                replace(samples, cells=self.degraded_cells),
            )
            additional_runs.append(degraded_run)
            intact_run = OutOfFoldPredictions.from_models("", strategy, fold_models, samples)
            imputation_variances = _estimate_imputation_variances(intact_run, degraded_run)
        importance = PermutationImportance.from_fold_models(
            fold_models, samples, self.pipeline.origins, self.engine
        )
        has_clear_cases = self.target.has_classes and self.engine.run(
            detect_clear_cases, fold_models, samples, self.adapter.context.unlabeled_sample
        )
        del fold_models  # frees their memory before the final fit

        feature_count = len(self.pipeline.origins)
        estimator = self.adapter.fit_final_model(samples.select_first_features(feature_count))
        final_model = TargetPostprocessor(estimator, feature_count, self.target)
        additional_runs += self._predict_test_plots(final_model, samples)
        reference_run = self._cross_validate_reference_method(study, samples)
        validation = CrossValidation(headline, baseline, reference_run, additional_runs)
        model, raster_cells = self._build_model(
            estimator, validation, importance, imputation_variances
        )
        if has_clear_cases and model.out_of_fold:
            model = replace(model, out_of_fold=model.out_of_fold._replace(has_selected_labels=True))
        class_proportions = None
        if self.target.has_classes:
            codes = self.engine.run(model.get_predictors()["OUTPUT"], raster_cells)
            class_proportions = np.nanmean(self.target.extract_field_values(codes), axis=1)
        return FitResult(
            model.compute_features(self.source, self.engine),
            model,
            validation,
            importance,
            self.engine.run(model.applicability.compute_covered_percent, raster_cells),
            self.unit,
            self.adapter.estimator.description,
            class_proportions,
            self.settings.show_plots,
            imputation_variances,
            ResponseAnalysis.from_training(
                self.source, self.pipeline, self.samples, final_model, self.engine
            ),
        )

    def build_train_function(self, adapter: MethodAdapter) -> TrainFunction:
        """Return a function that fits the estimator of `adapter` to samples and returns a model."""
        feature_count = len(adapter.context.feature_source.names)

        def train_model(samples: Samples) -> TargetPostprocessor:
            estimator = adapter.fit_samples(samples.select_first_features(feature_count))
            return TargetPostprocessor(estimator, feature_count, self.target)

        return train_model

    def assign_folds(self, strategy: str) -> Samples:
        """Return the samples with cross-validation folds by `strategy`, "space" or "random"."""
        is_mapped = ~np.isnan(self.pixel_sample.cells).any(axis=0) | self.settings.fill_gaps
        map_pixels = (
            self.pixel_sample.pixel_indices[is_mapped]
            if is_mapped.any()
            else self.samples.pixel_indices
        )
        folds = self.engine.run(
            make_folds, self.samples, strategy, self.source.grid, map_pixels, self.settings.seed
        )
        return replace(self.samples, folds=folds)

    def _cross_validate(
        self, label: str, strategy: str, train: TrainFunction, samples: Samples
    ) -> OutOfFoldPredictions:
        """Train a model for each fold, and return the out-of-fold predictions, named `label`."""
        progress_fraction = 0 if train is fit_mean_baseline else 0.1
        fold_models = train_by_fold(
            train, samples, self.engine, progress_fraction, self.refit_targets
        )
        return self._predict_folds(label, strategy, fold_models, samples)

    def _predict_folds(
        self, label: str, strategy: str, fold_models: list[PredictFunction], samples: Samples
    ) -> OutOfFoldPredictions:
        """Predict each fold. With FILL_GAPS, samples lack bands as often as the map's cells do."""
        if self.refit_targets:
            samples = derive_out_of_fold_targets(samples, self.refit_targets)
        if self.degraded_cells is not None:
            sample_rate = np.mean(samples.cells[-1] > 0)
            raster_rate = self.nodata_patterns.any(axis=0).mean()
            draws = np.random.default_rng(self.settings.seed).random(len(samples))
            is_degraded = (
                draws[samples.plot_indices] * (1 - sample_rate) < raster_rate - sample_rate
            )
            samples = replace(
                samples, cells=np.where(is_degraded, self.degraded_cells, samples.cells)
            )
        return self.engine.run(
            OutOfFoldPredictions.from_models, label, strategy, fold_models, samples
        )

    def _cross_validate_other_strategy(
        self, train: TrainFunction, headline: OutOfFoldPredictions, baseline: OutOfFoldPredictions
    ) -> list[OutOfFoldPredictions]:
        """Score the method and the mean with the split strategy that FOLDS_BY did not select."""
        (strategy,) = set(FOLD_KINDS) - {self.settings.folds_by}
        samples = self.assign_folds(strategy)
        if np.array_equal(np.asarray(samples.folds), np.asarray(headline.samples.folds)):
            return [replace(run, split_strategy=strategy) for run in (headline, baseline)]
        return [
            self._cross_validate(self.method_name, strategy, train, samples),
            self._cross_validate("mean", strategy, fit_mean_baseline, samples),
        ]

    def _cross_validate_reference_method(
        self, study: ReferenceMethod | None, samples: Samples
    ) -> OutOfFoldPredictions | None:
        """Cross-validate the published method `study`, or return None if no comparison is due."""
        if not (study and self.settings.compare):
            return None
        if study.method == self.method_name and not self.adapter.context.transformers:
            return None  # the main run already is the reference method
        train = self.build_train_function(self._build_adapter(study.method, ()))
        return self._cross_validate(study.label, self.settings.folds_by, train, samples)

    def _predict_test_plots(
        self, final_model: PredictFunction, samples: Samples
    ) -> list[OutOfFoldPredictions]:
        """Return the runs of `final_model` and of the mean on TEST_PLOTS, if any can be used."""
        test_samples = self.test_samples and drop_overlapping_test_plots(
            samples, self.test_samples, self.engine.feedback
        )
        if not test_samples:
            return []
        models = {self.method_name: final_model, "mean": fit_mean_baseline(samples)}
        return [
            self.engine.run(
                OutOfFoldPredictions.from_models, label, "test plots", [model], test_samples
            )
            for label, model in models.items()
        ]

    def _build_model(
        self,
        estimator: FittedEstimator,
        validation: CrossValidation,
        importance: PermutationImportance,
        imputation_variances: np.ndarray,
    ) -> tuple[SupervisedModel, np.ndarray]:
        """Return the model, and its features in random cells of the raster."""
        pipeline = self.pipeline
        origins = pipeline.origins
        samples = replace(
            self.samples.select_first_features(len(origins)), folds=validation.samples.folds
        )
        reduced = None if pipeline.class_bands else estimator.drop_unused_features()
        if reduced:
            used_features, estimator = reduced
            pipeline = pipeline.append_steps(FeatureSelector(used_features))
            samples = replace(samples, cells=samples.cells[list(used_features)])
            raster_cells = sample_pixels(
                pipeline.transform(self.source),
                self.engine,
                UNLABELED_SAMPLE_SIZE,
                self.settings.seed,
            ).cells
        else:
            raster_cells = self.adapter.context.unlabeled_sample
        scalings = self.adapter.build_applicability_scalings(estimator, samples)
        if not scalings:
            # The default uses the features that precede the coordinates and focal statistics.
            band_count = len(set(origins) - {COORDINATES_ORIGIN})
            band_count += sum(len(span) - 1 for span in pipeline.one_hot_ranges)
            weights = importance.compute_feature_weights(band_count)
            scalings = [Standardizer.from_samples(samples.cells[:band_count], weights)]
        records = OutOfFoldRecords.from_validation(validation, self.target, bool(pipeline.imputer))
        model = SupervisedModel(
            InputSchema.from_sample(self.source, *self.pixel_sample),
            pipeline,
            self.method_name,
            estimator,
            self.target,
            self.engine.run(
                fit_applicability_by_field, samples, scalings, pipeline.one_hot_ranges, raster_cells
            ),
            self.engine.run(calibrate_distributions, records, self.target, imputation_variances),
            records,
            self.settings.confidence_level,
            self.settings.cutoff if isinstance(self.settings, PlotSettings) else None,
        )
        return model, raster_cells


def _are_cells_isolated(pixel_indices: np.ndarray) -> bool:
    """Whether the sample `pixel_indices` (cell, 2) shows a raster with values at the plots only.

    A sample that is far below its requested size has all valid cells of the raster.
    """
    if len(pixel_indices) >= PIXEL_SAMPLE_SIZE * MIN_SAMPLE_FRACTION:
        return False
    keys = pixel_indices @ np.array([1 << 32, 1], np.int64)
    neighbour_keys = keys[:, None] + np.array([-(1 << 32), -1, 1, 1 << 32], np.int64)
    return bool(np.isin(neighbour_keys, keys).sum() < len(keys))


def _estimate_imputation_variances(
    intact_run: OutOfFoldPredictions, degraded_run: OutOfFoldPredictions
) -> np.ndarray:
    """Return each field's increase in squared error per unit of imputed fraction of the bands."""
    differences = np.ma.masked_invalid(degraded_run.residuals**2 - intact_run.residuals**2)
    mse_increase = differences.mean(axis=0).filled(0)
    added_fraction = np.mean(degraded_run.samples.cells[-1] - intact_run.samples.cells[-1])
    return (
        mse_increase.clip(0) / added_fraction if added_fraction > 0 else np.zeros_like(mse_increase)
    )
