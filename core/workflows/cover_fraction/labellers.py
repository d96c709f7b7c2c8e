"""The two methods of LABEL_BY, which turn training cells into percent woody on a photo."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...modeling.clustering.clusters import Clusters
from ...modeling.clustering.kmeans import fit_kmeans
from ...modeling.clustering.settings import KMeansSettings
from ...modeling.estimators.base import UNLABELED_SAMPLE_SIZE
from ...modeling.estimators.classifier import FittedClassifier
from ...modeling.estimators.extra_trees import TreeHyperparameters, average_out_of_bag, grow_trees
from ...modeling.estimators.trees import Trees
from ...modeling.preprocessing.focal_statistics import FocalStatistics
from ...modeling.preprocessing.indices import BandProportions
from ...modeling.preprocessing.pca import MAX_COMPONENTS
from ...raster.engine import Engine
from ...raster.predicted import PredictedSource
from ...raster.source import Source
from ...statistics.band_statistics import sample_pixels
from ...statistics.distances import compute_squared_distances
from ...statistics.linear_transform import LinearTransform
from ...statistics.standardization import Standardizer
from .calibration import calibrate_votes
from .settings import RuleSettings

TREE_HYPERPARAMETERS = TreeHyperparameters(
    tree_count=80, min_samples_leaf=1, sample_fraction=0.85, feature_fraction=0.2
)
# A photo with more bands than this gets no band proportions as features, and focal statistics are
# computed for at most twice this many features. That limits the time and memory per cell.
MAX_FOCAL_BAND_COUNT = 8


class TrainingCells(NamedTuple):
    """The cells of a photo that lie under the examples."""

    features: np.ndarray  # (feature, cell)
    labels: np.ndarray  # (cell,): 1 for woody, 0 for other
    example_indices: np.ndarray  # (cell,)


class Labeller(NamedTuple):
    """A method that classifies a photo.

    `classify_photo` takes the result of `compute_features`, the training cells on this photo, all
    cells to train on (which start with those on this photo), the settings, the engine and a
    progress fraction. It returns a raster of percent woody, and the cross-validated label of each
    training cell on this photo, predicted without that cell's example.
    """

    compute_features: Callable[[Source], Source]
    classify_photo: Callable[
        [Source, TrainingCells, TrainingCells, RuleSettings, Engine, float],
        tuple[Source, np.ndarray],
    ]


def _compute_focal_features(photo: Source) -> Source:
    """Add band proportions, which are equal in sun and shade, and focal statistics at 3 scales."""
    source = photo
    if 1 < len(photo.names) <= MAX_FOCAL_BAND_COUNT:
        source = BandProportions().transform(photo)
    band_count = min(len(source.names), 2 * MAX_FOCAL_BAND_COUNT)
    for transformer in (
        FocalStatistics(15, 0, band_count),
        FocalStatistics(7, 0, band_count),
        FocalStatistics(3, 0, band_count, 3, slopes=True),
    ):
        source = transformer.transform(source)
    return source


@dataclass(frozen=True)
class _CalibratedForestPredictor:
    """Predicts the probability, in percent, that a cell is woody."""

    classifier: FittedClassifier
    percent_by_vote_count: np.ndarray

    names = ("woody",)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return the percent probability (1, n) that each of `cells` (feature, n) is woody."""
        vote_fractions = self.classifier.predict_cells(cells).mean[1:]
        vote_counts = np.rint(np.nan_to_num(vote_fractions) * TREE_HYPERPARAMETERS.tree_count)
        percent = self.percent_by_vote_count.take(vote_counts.astype(np.int64))
        percent[np.isnan(vote_fractions)] = np.nan
        return percent


def _classify_with_forest(
    feature_source: Source,
    photo_cells: TrainingCells,
    training: TrainingCells,
    settings: RuleSettings,
    engine: Engine,
    progress_fraction: float,
) -> tuple[Source, np.ndarray]:
    """Classify a photo as woody or not, with extremely randomized trees fitted to `training`.

    The trees use the standardized features and their principal components. Returns a raster of the
    percent probability of woody cover, and the out-of-bag label of each of `photo_cells`.
    """
    random_cells = sample_pixels(feature_source, engine, UNLABELED_SAMPLE_SIZE, settings.seed).cells
    standardizer = Standardizer.from_samples(random_cells)
    pca = LinearTransform.fit_pca(random_cells, MAX_COMPONENTS, 0.5)
    projection = LinearTransform.from_weights(
        standardizer.offset, np.vstack([np.diag(standardizer.factor), pca.weights])
    )
    # Each example has a total weight of 1, whatever its number of cells.
    weights = 1 / np.bincount(training.example_indices)[training.example_indices]
    labels = training.labels.astype(np.int64)
    grown_trees = engine.run(
        grow_trees,
        projection(training.features),
        labels,
        weights,
        training.example_indices,
        TREE_HYPERPARAMETERS,
        settings.seed,
        engine.map_subtasks,
        progress_fraction=progress_fraction,
    )
    trees = [grown.tree for grown in grown_trees]
    votes = (grown.tree.values[grown.leaves, None] for grown in grown_trees)
    out_of_bag_votes = average_out_of_bag(grown_trees, votes, labels.mean(keepdims=True))[:, 0]
    classifier = FittedClassifier(projection, Trees(trees, len(projection.weights)), 2)
    photo_votes = classifier.predict_cells(random_cells).mean[1]
    probabilities = calibrate_votes(
        TREE_HYPERPARAMETERS.tree_count, photo_votes, out_of_bag_votes, labels, weights
    )
    predictor = _CalibratedForestPredictor(classifier, (100 * probabilities).astype(np.float32))
    is_predicted_woody = out_of_bag_votes[: len(photo_cells.labels)] > 0.5
    return PredictedSource(feature_source, [predictor]), is_predicted_woody


@dataclass(frozen=True)
class _WoodyClusterPredictor:
    """Predicts 100 for a cell in a woody cluster, and 0 for a cell in any other."""

    clusters: Clusters
    cluster_labels: np.ndarray  # (cluster,): 1 for woody, 0 for other

    names = ("woody",)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return 100 or 0 (1, n) for `cells` (band, n) by their cluster, and NaN for nodata."""
        # Nodata cells have the cluster index -1, which selects the NaN at the end of this table.
        percent_by_cluster = np.array([*100 * self.cluster_labels, np.nan], np.float32)
        return percent_by_cluster.take(self.clusters.assign_labels(cells))[None]


def _classify_with_clusters(
    photo: Source,
    photo_cells: TrainingCells,
    training: TrainingCells,
    settings: RuleSettings,
    engine: Engine,
    progress_fraction: float,
) -> tuple[Source, np.ndarray]:
    """Cluster the photo by k-means, and give each cluster the majority label of its examples.

    A cluster without a majority takes the label of the spectrally nearest training cell.

    Returns a raster that is 100 in woody clusters and 0 in others, and the cross-validated label of
    each of `photo_cells`.
    """
    kmeans_settings = KMeansSettings(clusters=settings.classes, seed=settings.seed)
    clusters = fit_kmeans(photo, kmeans_settings, engine, progress_fraction).clusters
    cell_clusters = clusters.assign_labels(photo_cells.features)
    votes = 2 * photo_cells.labels - 1  # +1 for woody, -1 for other
    vote_margins = np.bincount(cell_clusters, votes, len(clusters))
    standardized = clusters.scaling.transform(training.features)
    squared_distances = compute_squared_distances(standardized, clusters.centres)
    nearest_cells = squared_distances.argmin(axis=1)
    cluster_labels = np.where(vote_margins == 0, training.labels[nearest_cells], vote_margins > 0)

    # Cross-validate: label each cell's cluster again, without the example that holds the cell.
    nearest_examples = training.example_indices[nearest_cells]
    squared_distances[training.example_indices == nearest_examples[:, None]] = np.inf
    is_in_nearest_example = photo_cells.example_indices == nearest_examples[cell_clusters]
    fallback_cells = np.where(
        is_in_nearest_example,
        squared_distances.argmin(axis=1)[cell_clusters],
        nearest_cells[cell_clusters],
    )
    example_cluster_keys = photo_cells.example_indices * len(clusters) + cell_clusters
    _, key_indices = np.unique(example_cluster_keys, return_inverse=True)
    remaining_margins = vote_margins[cell_clusters] - np.bincount(key_indices, votes)[key_indices]
    cross_validated_labels = np.where(
        remaining_margins == 0, training.labels[fallback_cells], remaining_margins > 0
    )
    predictor = _WoodyClusterPredictor(clusters, cluster_labels)
    return PredictedSource(photo, [predictor]), cross_validated_labels


LABELLERS = {
    "learner": Labeller(_compute_focal_features, _classify_with_forest),
    "clusters": Labeller(lambda photo: photo, _classify_with_clusters),
}
