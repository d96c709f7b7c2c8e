"""Adapters between the estimators, which work on arrays, and a run's raster and settings."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from ...raster.engine import Engine
from ...raster.source import Source
from ...statistics.band_statistics import compute_band_statistics, sample_pixels
from ...statistics.linear_transform import LinearTransform
from ...statistics.standardization import Standardizer
from ..clustering.kmeans import choose_sample_size, cluster_sample, refine_on_raster
from ..clustering.settings import KMeansSettings
from ..dataset.samples import Samples
from ..dataset.target import Target
from ..estimators import load_estimator_class
from ..estimators.base import UNLABELED_SAMPLE_SIZE, Estimator, FittedEstimator
from ..estimators.best_subset import BestSubsetRegressor
from ..estimators.classifier import ForestClassifier
from ..estimators.idw import DEFAULT_POWERS, FittedIdw, IdwRegressor
from ..estimators.whitening import FeatureWhitener, FocalLayout
from ..preprocessing.coordinates import COORDINATES_ORIGIN, Coordinates
from ..preprocessing.focal_statistics import MAX_SCALES, FocalStatistics
from ..preprocessing.pca import MAX_COMPONENTS, PrincipalComponents
from ..preprocessing.transformer import Transformer
from .settings import FitSettings

IDW_CLUSTER_COUNTS = range(1, 11)
MAX_MULTISCALE_WINDOW = 21  # a larger CONTEXT gets focal statistics at one scale only


class IdwSettings(Protocol):
    """The extra settings of a tool that offers METHOD=idw. 0 means tuned by cross-validation."""

    clusters: int
    power: float


class BestSubsetSettings(Protocol):
    """The extra settings of a tool that offers METHOD=linear."""

    max_terms: int
    transform: str


@dataclass(frozen=True)
class TrainingContext:
    """The features and the target of a run. It has no samples, so no label can leak through it."""

    feature_source: Source
    input_feature_count: int  # the number of features before those from `transformers`
    transformers: Sequence[Transformer]  # the feature transformers that the method added
    origins: Sequence[str]  # by feature, the band that it derives from
    target: Target
    seed: int
    engine: Engine

    @cached_property
    def unlabeled_sample(self) -> np.ndarray:
        """The features of random cells of the raster, as (feature, cell)."""
        return sample_pixels(
            self.feature_source, self.engine, UNLABELED_SAMPLE_SIZE, self.seed
        ).cells

    def build_whitener(self) -> FeatureWhitener:
        """Return a whitening transform of the features, based on random cells of the raster."""
        focal_layout = None
        for transformer in self.transformers:
            if isinstance(transformer, FocalStatistics):
                focal_layout = FocalLayout(
                    transformer.feature_count, len(transformer.statistic_names), transformer.scales
                )
        has_coordinates = COORDINATES_ORIGIN in self.origins
        coordinate_index = self.origins.index(COORDINATES_ORIGIN) if has_coordinates else -1
        return FeatureWhitener(
            self.unlabeled_sample, self.input_feature_count, coordinate_index, focal_layout
        )


class MethodAdapter:
    """Builds and fits the estimator of one METHOD.

    This base class suits any estimator that can use its default hyperparameters.
    """

    def __init__(self, method: Any, settings: FitSettings, context: TrainingContext) -> None:
        self.context = context
        self.estimator = self.build_estimator(method, settings)
        self.estimator.random_state = context.seed
        self.estimator.map_function = context.engine.map_subtasks

    @classmethod
    def select_transformers(
        cls, source: Source, settings: FitSettings, engine: Engine
    ) -> list[Transformer]:
        """Return the transformers that append this method's features to those of `source`."""
        return [FocalStatistics(settings.context, 0, len(source.names))] if settings.context else []

    def build_estimator(self, method: Any, settings: FitSettings) -> Estimator:
        """Return the unfitted estimator for `method`, configured from `settings`."""
        return load_estimator_class(method)()

    def extract_labels(self, samples: Samples) -> np.ndarray:
        """Return the argument `y` of `Estimator.fit`."""
        return samples.values[samples.plot_indices]

    def fit_samples(self, samples: Samples) -> FittedEstimator:
        """Fit a copy of the estimator, so that folds can run concurrently."""
        estimator = copy(self.estimator)
        labels = self.extract_labels(samples)
        estimator.fit(samples.cells.T, labels, samples.sample_weights, samples.plot_structure)
        return estimator.fitted_

    def fit_final_model(self, samples: Samples) -> FittedEstimator:
        """Fit the model of the map. Unlike `fit_samples`, this may log and read the raster."""
        return self.context.engine.run(self.fit_samples, samples, progress_fraction=0.03)

    def build_applicability_scalings(self, fitted: Any, samples: Samples) -> list[Standardizer]:
        """Return the feature scalings of the area of applicability: one shared, or one per field.

        An empty list selects the default, which weights the features by permutation importance.
        """
        return []


class KrigingAdapter(MethodAdapter):
    @classmethod
    def select_transformers(
        cls, source: Source, settings: FitSettings, engine: Engine
    ) -> list[Transformer]:
        """Return a transformer that appends each cell's coordinates to the features."""
        return [Coordinates.from_grid(source.grid)]

    def build_estimator(self, method: Any, settings: FitSettings) -> Estimator:
        estimator_class: Any = load_estimator_class(method)
        return estimator_class(self.context.build_whitener(), self.context.target.units)


class EnsembleAdapter(KrigingAdapter):
    @classmethod
    def select_transformers(
        cls, source: Source, settings: FitSettings, engine: Engine
    ) -> list[Transformer]:
        """Return the transformers that append focal statistics and coordinates to the features."""
        return _select_multiscale_transformers(source, settings, engine, add_coordinates=True)


class ClassifierAdapter(MethodAdapter):
    @classmethod
    def select_transformers(
        cls, source: Source, settings: FitSettings, engine: Engine
    ) -> list[Transformer]:
        """Return the transformers that append focal statistics to the features."""
        return _select_multiscale_transformers(source, settings, engine, add_coordinates=False)

    def build_estimator(self, method: Any, settings: FitSettings) -> Estimator:
        projection = self.context.build_whitener().projection
        return ForestClassifier(projection, len(self.context.target.fields))

    def extract_labels(self, samples: Samples) -> np.ndarray:
        """Return the class index of each sample."""
        return samples.values.argmax(axis=1)[samples.plot_indices]


class IdwAdapter(MethodAdapter):
    """Clusters a sample of the raster for tuning, and the full raster for the final model."""

    estimator: IdwRegressor

    @classmethod
    def select_transformers(cls, *_: object) -> list[Transformer]:
        """Return no transformers, because inverse distance weighting adds no features."""
        return []

    def build_estimator(self, method: Any, settings: FitSettings) -> Estimator:
        """Return an IDW regressor with candidate powers and k-means clusterings to tune over."""
        idw_settings = cast(IdwSettings, settings)
        source, engine, seed = self.context.feature_source, self.context.engine, self.context.seed
        self.band_statistics = compute_band_statistics(
            source, engine, choose_sample_size(source), seed, 0.15
        )
        self.cluster_counts = (
            [idw_settings.clusters] if idw_settings.clusters else list(IDW_CLUSTER_COUNTS)
        )
        self.kmeans_settings = [
            KMeansSettings(clusters=count, seed=seed) for count in self.cluster_counts
        ]
        scaling = self.band_statistics.build_standardizer(engine.feedback)
        candidates = cluster_sample(
            self.band_statistics, scaling, self.kmeans_settings, engine, 0.15
        )
        powers = [idw_settings.power] if idw_settings.power else DEFAULT_POWERS
        return IdwRegressor(powers, candidates, self.context.target)

    def fit_final_model(self, samples: Samples) -> FittedIdw:
        """Select the cluster count and power with the lowest tuning error, and fit with them."""
        engine = self.context.engine
        errors = engine.run(self.estimator.compute_tuning_errors, samples)
        combinations = itertools.product(self.cluster_counts, self.estimator.powers)
        tuning_errors = dict(zip(combinations, errors, strict=True))
        cluster_count, power = min(tuning_errors, key=tuning_errors.__getitem__)
        noun = "clusters" if cluster_count > 1 else "cluster"
        engine.feedback.info(f"Mapping with {cluster_count} {noun} and power {power:g}.")
        index = self.cluster_counts.index(cluster_count)
        clusters = self.estimator.cluster_candidates[index]
        clustering = refine_on_raster(
            self.band_statistics, clusters, self.kmeans_settings[index], engine, 0.2
        )
        fitted = FittedIdw.from_samples(samples, clustering.clusters, power)
        if empty_clusters := sorted(set(range(len(clustering.counts))) - set(fitted.labels)):
            fraction = (
                clustering.counts[empty_clusters].sum() / self.band_statistics.valid_cell_count
            )
            engine.feedback.warn(
                f"{fraction:.1%} of the area is in clusters without a plot, which use all plots."
            )
        return replace(fitted, clustering=clustering, tuning_errors=tuning_errors)

    def build_applicability_scalings(self, fitted: Any, samples: Samples) -> list[Standardizer]:
        """Return the clustering's feature scaling, which the area of applicability shares."""
        return [fitted.clusters.scaling]


class BestSubsetAdapter(MethodAdapter):
    @classmethod
    def select_transformers(cls, *_: object) -> list[Transformer]:
        """Return no transformers, because best-subset regression adds no features."""
        return []

    def build_estimator(self, method: Any, settings: FitSettings) -> Estimator:
        subset_settings = cast(BestSubsetSettings, settings)
        return BestSubsetRegressor(subset_settings.max_terms, subset_settings.transform)

    def fit_final_model(self, samples: Samples) -> FittedEstimator:
        """Fit on all `samples`, and warn about each field whose model has no predictor."""
        fitted: Any = self.context.engine.run(self.fit_samples, samples)
        for field, model in zip(samples.fields, fitted.models, strict=True):
            if not len(model.variables):
                self.context.engine.feedback.warn(
                    f"No texture predicts {field} better than its mean, so its map is constant."
                )
        return fitted

    def build_applicability_scalings(self, fitted: Any, samples: Samples) -> list[Standardizer]:
        """Return a scaling for each field, which ignores the features outside its model."""
        return [
            Standardizer.from_samples(
                samples.select_plots(~np.isnan(values)).cells,
                np.isin(range(len(samples.cells)), model.variables),
            )
            for values, model in zip(samples.values.T, fitted.models, strict=True)
        ]


class UserRegressorAdapter(MethodAdapter):
    """For a scikit-learn regressor that a Python caller passes as `method`."""

    def build_estimator(self, method: Any, settings: FitSettings) -> Estimator:
        # Importing scikit-learn is slow, and most methods do not need it.
        from ..estimators.sklearn_adapter import SklearnAdapter

        return SklearnAdapter(method, self.context.target)


ADAPTERS: dict[str, type[MethodAdapter]] = {
    "ensemble": EnsembleAdapter,
    "kriging": KrigingAdapter,
    "classifier": ClassifierAdapter,
    "idw": IdwAdapter,
    "linear": BestSubsetAdapter,
}


def get_adapter_class(method: Any) -> type[MethodAdapter]:
    """Return the adapter for the name of an estimator, or for a scikit-learn regressor."""
    return ADAPTERS.get(method, MethodAdapter) if isinstance(method, str) else UserRegressorAdapter


def _select_multiscale_transformers(
    source: Source, settings: FitSettings, engine: Engine, add_coordinates: bool
) -> list[Transformer]:
    """Select focal statistics of the bands or, if there are many, of their principal components."""
    transformers: list[Transformer] = []
    first_band = 0
    band_count = len(source.names)
    if band_count > MAX_COMPONENTS and settings.context:
        cells = sample_pixels(source, engine, UNLABELED_SAMPLE_SIZE, settings.seed).cells
        projection = LinearTransform.fit_pca(cells, MAX_COMPONENTS)
        transformers.append(PrincipalComponents(projection))
        first_band = band_count
        band_count = len(projection.weights)
    if add_coordinates:
        transformers.append(Coordinates.from_grid(source.grid))
    if settings.context:
        scale_count = MAX_SCALES if settings.context <= MAX_MULTISCALE_WINDOW else 1
        transformers.append(
            FocalStatistics(settings.context, first_band, band_count, scale_count, slopes=True)
        )
    return transformers
