"""Fit and cross-validate a model of woody cover, from reference rasters or from plots."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...modeling.dataset.target import Target
from ...modeling.preprocessing.indices import Ndvi
from ...modeling.preprocessing.one_hot_encoding import select_continuous_bands
from ...modeling.training.fit_result import FitResult
from ...modeling.training.training import ReferenceMethod, fit_model
from ...modeling.training.training_set import TrainingSet
from ...raster.engine import Engine
from ...raster.source import Source
from ..cover_fraction.examples import ExampleScores
from ..cover_fraction.rules import compute_reference_covers
from .sampling import sample_cover_plots, sample_references, sample_test_plots
from .settings import WoodySettings

REFERENCE_METHOD = ReferenceMethod("median_cart", "study (median_cart, no context)")


@expose_function(WoodySettings, "image", "reference")
def woody_cover(settings: WoodySettings, engine: Engine) -> Map:
    """Map percent woody cover, as the bands `cover`, `lower` and `upper`.

    `lower` and `upper` are the limits of the prediction interval at `confidence`.

    Give a `reference` as for `cover_fraction`, or `plots` and `fields` as for `upscale_plots`. The
    result's `details` is a `FitResult`, whose `examples` has the accuracy of any photo labels.

    >>> heights = np.random.default_rng(0).gamma(1, np.linspace(0.5, 4, 200), (160, 200))
    >>> image = heights.reshape(20, 8, 25, 8).mean(axis=(1, 3))
    >>> woody_cover(image, heights, threshold=2).names
    ('cover', 'lower', 'upper')
    """
    return fit_woody_cover(settings, engine).to_map(engine)


@dataclass(frozen=True)
class WoodyCoverResult(FitResult):
    examples: ExampleScores | None


def fit_woody_cover(settings: WoodySettings, engine: Engine) -> WoodyCoverResult:
    """Fit and cross-validate a regression of percent woody cover on the bands of INPUT.

    The training data are either the fine rasters REFERENCE or the field measurements PLOTS.
    """
    require(
        bool(settings.reference) != bool(settings.plots),
        "Give either REFERENCE or PLOTS as the training data, but not both.",
    )
    source = select_continuous_bands(settings.image)
    transformers = []
    if settings.red and settings.nir:
        red_index = source.get_band_index("RED", settings.red)
        nir_index = source.get_band_index("NIR", settings.nir)
        transformers.append(Ndvi(red_index, nir_index))
    covers = compute_reference_covers(settings, source.grid, engine) if settings.reference else None

    def read_training_set(feature_source: Source) -> TrainingSet:
        """Sample `feature_source` and the woody cover at the training and test locations."""
        test_samples = sample_test_plots(feature_source, settings, engine)
        if covers:
            samples = sample_references(
                feature_source, covers.sources, test_samples, settings, engine
            )
        else:
            samples = sample_cover_plots(feature_source, settings, engine)
        target = Target(samples.fields, np.zeros(1), np.full(1, 100.0), "cover")
        return TrainingSet(samples, test_samples, target, "cells" if covers else "plots")

    result = fit_model(
        settings, engine, settings.method, read_training_set, transformers, REFERENCE_METHOD
    )
    if covers and covers.examples and (records := result.model.out_of_fold):
        # The residuals are relative to cover that was itself classified from hand-picked examples,
        # so they cannot show its bias. `has_selected_labels` suppresses confidence intervals.
        records = records._replace(has_selected_labels=True)
        result = replace(result, model=replace(result.model, out_of_fold=records))
    return WoodyCoverResult(**vars(result), examples=covers.examples if covers else None)
