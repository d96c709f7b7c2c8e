"""Cluster-based inverse distance weighting (IDW) in standardized bands (Langford et al. 2016)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...feedback import raise_if_cancelled
from ...json_reader import JsonReader, to_json_list
from ...statistics.distances import find_nearest_points
from ...statistics.standardization import Standardizer
from ..clustering.clusters import Clusters
from ..clustering.kmeans import Clustering
from ..dataset.folds import make_tuning_folds
from ..dataset.limits import MAX_SAMPLES
from ..dataset.metrics import compute_unexplained_fraction
from ..dataset.samples import Samples, group_fields_by_valid_rows
from ..dataset.target import Target
from .base import FittedEstimator, PlotRegressor, Predictions
from .idw_kernel import PointGroups, compute_weighted_means

DEFAULT_POWERS = (1, 2, 3, 4, 6)
MAX_TUNING_PAIRS = 3_000_000  # with more pairs of samples, only a subset of the plots is scored
MIN_SCORED_PLOTS = 200


@dataclass(frozen=True)
class FittedIdw(FittedEstimator):
    """A fitted IDW model: the training samples, their clusters, and the power of the distance."""

    clusters: Clusters
    power: float
    points: np.ndarray  # (sample, band), standardised
    sample_weights: np.ndarray
    values: np.ndarray  # (sample, field), NaN where not measured
    # The remaining attributes are for the report, and are not stored in the model file.
    clustering: Clustering | None = None
    tuning_errors: dict[tuple[int, float], float] | None = None  # error by cluster count and power

    @classmethod
    def from_samples(cls, samples: Samples, clusters: Clusters, power: float) -> FittedIdw:
        points = clusters.scaling.transform(samples.cells).T
        return cls(
            clusters, power, points, samples.sample_weights, samples.values[samples.plot_indices]
        )

    @cached_property
    def labels(self) -> np.ndarray:
        """The cluster of each sample."""
        return find_nearest_points(
            self.points.T, Standardizer.create_identity(self.points.shape[1]), self.clusters.centres
        ).point_indices

    @cached_property
    def _point_groups_by_fields(self) -> list[tuple[np.ndarray, PointGroups]]:
        """Each set of fields that were measured in the same plots, with those samples."""
        return [
            (
                np.array(fields),
                PointGroups.from_labels(
                    self.points,
                    self.sample_weights,
                    self.values[:, fields],
                    np.where(is_measured, self.labels, -1),
                    len(self.clusters),
                ),
            )
            for is_measured, fields in group_fields_by_valid_rows(self.values)
        ]

    def predict_cells(self, cells: np.ndarray) -> Predictions:
        return Predictions(self.predict_for_powers(cells, [self.power])[0])

    def predict_for_powers(
        self,
        cells: np.ndarray,
        powers: Sequence[float],
        folds: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Predict `cells` (feature, cell) with each of `powers`, as (power, field, cell).

        `folds` holds the fold of each cell and of each sample. A cell then ignores the samples in
        its fold.
        """
        cells = np.ascontiguousarray(cells)
        out = np.full((len(powers), self.values.shape[1], cells.shape[1]), np.nan, np.float32)
        labels = self.clusters.assign_labels(cells)
        for fields, groups in self._point_groups_by_fields:
            raise_if_cancelled()
            group_folds = np.zeros(0, np.int64), np.zeros(0, np.int64)
            if folds:
                point_folds = folds[1][groups.sample_indices]
                group_folds = folds[0].astype(np.int64), point_folds.astype(np.int64)
            arguments = (
                self.clusters.scaling,
                groups,
                np.array(powers, float),
                group_folds,
                fields,
                out,
            )
            compute_weighted_means(cells, labels, *arguments)
            # In cross-validation, a cell has no prediction if all plots of its cluster are in the
            # held-out fold. Such a cell is predicted from the plots of all clusters instead.
            if folds and (is_unpredicted := np.isnan(out[0, fields[0]]) & (labels >= 0)).any():
                fallback_labels = np.where(is_unpredicted, len(self.clusters), -1).astype(
                    labels.dtype
                )
                compute_weighted_means(cells, fallback_labels, *arguments)
        return out

    def to_json(self) -> dict[str, Any]:
        arrays = {
            "points": to_json_list(self.points),
            "shares": to_json_list(self.sample_weights),
            "values": to_json_list(self.values),
        }
        return {"clusters": self.clusters.to_json(), "power": self.power} | arrays

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int, field_count: int) -> FittedIdw:
        points = document.read_points("points", feature_count, MAX_SAMPLES)
        return cls(
            Clusters.from_json(document.read_object("clusters"), feature_count),
            document.read_number("power", 1e-9, 10),
            points,
            document.read_array("shares", len(points), low=1e-9, high=1),
            document.read_array("values", len(points), field_count, allow_null=True),
        )


@dataclass(eq=False)
class IdwRegressor(PlotRegressor):
    """Predicts the mean of the samples in a cell's cluster, weighted by 1 / distance^power.

    Cross-validation within the training samples chooses among `cluster_candidates` and `powers`.
    Without candidates, all samples form one cluster. With a `target`, predictions are postprocessed
    as in its map before they are scored.
    """

    fitted_class = FittedIdw
    description = "inverse distance weighting within k-means clusters"

    powers: Sequence[float] = DEFAULT_POWERS
    cluster_candidates: Sequence[Clusters] = ()
    target: Target | None = None

    def fit_samples(self, samples: Samples) -> FittedIdw:
        combinations = list(itertools.product(self._list_candidates(samples), self.powers))
        best_index = 0
        if len(combinations) > 1:
            best_index = int(np.argmin(self.compute_tuning_errors(samples)))
        return FittedIdw.from_samples(samples, *combinations[best_index])

    def _list_candidates(self, samples: Samples) -> Sequence[Clusters]:
        """Return the clusterings to tune over: `cluster_candidates`, or else a single cluster."""
        if self.cluster_candidates:
            return self.cluster_candidates
        centre = np.zeros((1, len(samples.cells)))
        return [Clusters(Standardizer.from_samples(samples.cells), centre)]

    def compute_tuning_errors(self, samples: Samples) -> list[float]:
        """Return the cross-validated SSE / SST, averaged over fields, by candidate and power."""
        folds = make_tuning_folds(samples, self.random_state)[samples.plot_indices]
        max_plot_count = max(
            MIN_SCORED_PLOTS, MAX_TUNING_PAIRS * len(samples) // len(samples.plot_indices) ** 2
        )
        rng = np.random.default_rng(self.random_state)
        is_scored = rng.permutation(len(samples)) < max_plot_count
        scored = samples.select_plots(is_scored)
        scored_folds = folds[is_scored[samples.plot_indices]]
        predictions = np.array(
            [
                FittedIdw.from_samples(samples, clusters, 0).predict_for_powers(
                    scored.cells, self.powers, (scored_folds, folds)
                )
                for clusters in self._list_candidates(samples)
            ]
        )
        if self.target:
            predictions = self.target.postprocess_predictions(predictions)
            predictions = predictions[..., : len(samples.fields), :]
        plot_predictions = scored.average_by_plot(predictions.reshape(-1, len(scored.plot_indices)))
        observed = scored.values.T
        errors = compute_unexplained_fraction(
            observed, plot_predictions.T.reshape(-1, *observed.shape)
        )
        is_valid = ~np.isnan(errors)
        return (
            np.sum(errors, axis=1, where=is_valid) / np.maximum(is_valid.sum(axis=1), 1)
        ).tolist()
