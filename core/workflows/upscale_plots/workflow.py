"""Fit a regression model to field plots, and map each of their fields."""

from __future__ import annotations

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...modeling.clustering.kmeans import Clustering, fit_kmeans
from ...modeling.clustering.settings import KMeansSettings
from ...modeling.estimators.idw import FittedIdw
from ...modeling.training.fit_result import FitResult
from ...modeling.training.training import ReferenceMethod, fit_model
from ...modeling.training.training_set import TrainingSet, build_training_set
from ...raster.engine import Engine
from ...raster.source import Source
from .settings import UpscalingSettings

REFERENCE_METHOD = ReferenceMethod("idw", "idw")


@expose_function(UpscalingSettings, "image", "plots", "fields")
def upscale_plots(settings: UpscalingSettings, engine: Engine) -> Map:
    """Predict a map of each field of the plots, as (field, row, column).

    `fields` are field names, or a mapping from each name to one value per plot. `method` may also
    be any scikit-learn regressor. The result's `details` is a `FitResult`, with the model, its
    cross-validation scores and its prediction intervals.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> plots = np.random.default_rng(1).integers(0, 40, (30, 2))
    >>> grass = upscale_plots(image, plots, {"grass": 100 * image[0, plots[:, 0], plots[:, 1]]})
    >>> grass.details.interval().names
    ('grass_lower', 'grass_upper')
    """
    return fit_upscaling_model(settings, engine).to_map(engine)


def fit_upscaling_model(settings: UpscalingSettings, engine: Engine) -> FitResult:
    """Fit and cross-validate a regression of the plots' fields on the image bands."""

    def read_training_set(feature_source: Source) -> TrainingSet:
        """Sample `feature_source` at the plots; with RESCALE, reject apparent fractions."""
        training = build_training_set(feature_source, settings, engine, settings.rescale)
        min_value = np.nanmin(training.samples.values)
        max_value = np.nanmax(training.samples.values)
        require(
            not settings.rescale or max_value > 1 or settings.units,
            f"RESCALE is for covers in percent, but the fields run from {min_value:g} to "
            f"{max_value:g}. Convert them to percent, set UNITS=percent if they are percent, or "
            "turn RESCALE off.",
        )
        return training

    return fit_model(settings, engine, settings.method, read_training_set, (), REFERENCE_METHOD)


def get_clustering(result: FitResult, settings: UpscalingSettings, engine: Engine) -> Clustering:
    """Return the clustering of an IDW model. For any other method, fit k-means to the image."""
    if isinstance(idw := result.model.estimator, FittedIdw) and idw.clustering:
        return idw.clustering
    kmeans_settings = KMeansSettings(
        clusters=settings.clusters or KMeansSettings.clusters, seed=settings.seed
    )
    return fit_kmeans(
        result.model.pipeline.impute_bands(settings.image), kmeans_settings, engine, 0.2
    )
