"""Change one input variable of some samples, and update every feature that derives from it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...raster.grid import Grid
from .coordinates import Coordinates
from .focal_statistics import FocalStatistics
from .pipeline import FeaturePipeline
from .transformer import FeatureAppender


class FeaturePerturber:
    """Computes the features that samples would have with another value of one variable.

    The variable changes by the same amount in the sample's cell and in all cells around it. Focal
    means therefore change by that amount, and focal standard deviations and gradients do not.
    Indices and principal components are computed again. The result is exact, except for the focal
    statistics of a nonlinear index, which is taken to change everywhere as in the sample's cell.
    """

    def __init__(self, pipeline: FeaturePipeline) -> None:
        self.steps = pipeline.steps
        # Step `i` appends the features from `feature_counts[i]` to `feature_counts[i + 1]`.
        self.feature_counts = [
            len(replace(pipeline, steps=self.steps[:step_count]).origins)
            for step_count in range(len(self.steps) + 1)
        ]

    def replace_variable(self, cells: np.ndarray, rows: range, values: np.ndarray) -> np.ndarray:
        """Return a copy of `cells` (feature, sample) with `values` (row, sample) in `rows`."""
        perturbed = np.array(cells, np.float32, order="C")
        perturbed[rows] = values
        grid = Grid(1, cells.shape[1])
        for step_index, step in enumerate(self.steps):
            start, stop = self.feature_counts[step_index : step_index + 2]
            if isinstance(step, FocalStatistics):
                shifts = perturbed[step.feature_slice] - cells[step.feature_slice]
                statistics = perturbed[start:stop].reshape(-1, *shifts.shape)
                statistics[[name.startswith("mean") for name in step.statistic_names]] += shifts
            elif isinstance(step, FeatureAppender) and not (
                step.halo or isinstance(step, Coordinates)
            ):
                inputs, outputs = perturbed[:start, None], perturbed[start:stop, None]
                step.compute_features(inputs, outputs, grid, grid.window)
        return perturbed
