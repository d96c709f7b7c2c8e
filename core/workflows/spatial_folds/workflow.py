"""Spatial cross-validation folds, as a splitter for scikit-learn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...api.decorators import expose_function
from ...errors import require
from ...modeling.dataset.folds import make_folds
from ...modeling.dataset.samples import sample_plots
from ...modeling.estimators.base import UNLABELED_SAMPLE_SIZE
from ...modeling.training.settings import FoldSettings
from ...raster.engine import Engine
from ...statistics.band_statistics import sample_pixels


@dataclass(frozen=True)
class SpatialFolds:
    """A splitter for scikit-learn's `cv=` argument, for data with one row per plot."""

    folds: np.ndarray  # (plot,) fold indices, from 0

    def get_n_splits(self, *_: object, **__: object) -> int:
        return int(self.folds.max()) + 1

    def split(self, X: np.ndarray, *_: object, **__: object) -> Iterator[tuple]:
        """Yield the training indices and the test indices of each fold."""
        require(len(X) == len(self.folds), f"X has {len(X)} rows for {len(self.folds)} plots.")
        for fold in range(self.get_n_splits()):
            yield np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)


@expose_function(FoldSettings, "image", "plots")
def spatial_folds(settings: FoldSettings, engine: Engine) -> SpatialFolds:
    """Assign plots to folds for spatial cross-validation (kNNDM; Linnenbrink et al. 2024).

    Test plots lie as far from the training plots as the image's cells do.

    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import cross_val_score
    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> plots = np.random.default_rng(1).integers(0, 40, (30, 2))
    >>> x = image[:, plots[:, 0], plots[:, 1]].T
    >>> scores = cross_val_score(Ridge(), x, x[:, 0], cv=spatial_folds(image, plots))
    """
    source = settings.image
    plots = settings.plots
    samples = sample_plots(
        source, plots, (), engine, settings.group_field, min_plot_count=len(plots.ids)
    )
    map_pixel_indices = sample_pixels(
        source, engine, UNLABELED_SAMPLE_SIZE, settings.seed
    ).pixel_indices
    return SpatialFolds(make_folds(samples, "space", source.grid, map_pixel_indices, settings.seed))
