"""Detect training samples that are easier to classify than the cells of the map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..dataset.class_weights import reweight_by_class
from ..dataset.samples import Samples
from .supervised_model import TargetPostprocessor

MIN_Z_SCORE = 2.05  # one-sided P of 0.02
MIN_PROBABILITY_EXCESS = 0.02


def detect_clear_cases(
    fold_models: Sequence[TargetPostprocessor], samples: Samples, raster_cells: np.ndarray
) -> bool:
    """Whether the fold models are more certain of their held-out samples than of random cells.

    `fold_models` are classifiers, and `raster_cells` (feature, cell) is a random sample of the
    raster. The samples are weighted to the class proportions of the area, so a sample with a fixed
    quota for each class is not flagged.
    """
    if samples.weights is not None or not raster_cells.size:
        return False
    sample_probabilities, raster_probabilities_by_fold = np.zeros(samples.values.shape), []
    for fold, model in enumerate(fold_models):
        is_held_out = np.asarray(samples.folds) == fold
        held_out = samples.select_plots(is_held_out)
        cells = np.hstack(
            [held_out.cells[: model.feature_count], raster_cells[:, fold :: len(fold_models)]]
        )
        probabilities = model.estimator.predict_cells(cells).mean
        sample_probabilities[is_held_out] = held_out.average_by_plot(
            probabilities[:, : len(held_out.plot_indices)]
        )
        raster_probabilities_by_fold.append(probabilities[:, len(held_out.plot_indices) :])
    raster_probabilities = np.hstack(raster_probabilities_by_fold)
    class_counts = np.bincount(raster_probabilities.argmax(axis=0), None, len(samples.fields))
    weights = reweight_by_class(
        samples.values.argmax(axis=1),
        sample_probabilities.argmax(axis=1),
        np.ones(len(samples)),
        class_counts / class_counts.sum(),
    )[0]
    weights /= weights.sum()
    certainty, raster_certainty = sample_probabilities.max(axis=1), raster_probabilities.max(axis=0)
    excess = weights @ certainty - raster_certainty.mean()
    variance = raster_certainty.var() * (weights @ weights + 1 / len(raster_certainty))
    return bool(excess > max(MIN_PROBABILITY_EXCESS, MIN_Z_SCORE * np.sqrt(variance)))
