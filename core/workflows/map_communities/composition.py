"""Diversity, ordination and vegetation types of abundances, which have shape (plot, species)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import eigh, orthogonal_procrustes
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, squareform
from scipy.special import entr

from ...feedback import raise_if_cancelled
from .settings import MAX_AUTOMATIC_TYPE_COUNT

AXIS_NAMES = ("axis_1", "axis_2", "axis_3")
DIVERSITY_NAMES = ("richness", "shannon", "simpson")
MIN_EIGENVALUE = 1e-10  # an axis with a smaller sum of squares is rounding error
MAX_WARD_PLOTS = 1000  # Ward's method needs all pairwise distances, so it clusters a subsample
MAX_KMEANS_ITERATIONS = 50
MIN_TYPE_PLOT_COUNT = 5  # the minimum size of a type when the number of types is automatic


def compute_proportions(abundances: np.ndarray) -> np.ndarray:
    """Divide each plot by its total. A plot without plants stays 0."""
    totals = abundances.sum(axis=1, keepdims=True)
    return abundances / np.where(totals > 0, totals, 1)


def compute_diversity(abundances: np.ndarray) -> np.ndarray:
    """Return the indices `DIVERSITY_NAMES` as (plot, 3), which are 0 in a plot without plants.

    Shannon's index is -sum(p ln p), and Simpson's is 1 - sum(p^2), for the proportions p.
    """
    proportions = compute_proportions(abundances)
    richness = np.count_nonzero(abundances, axis=1)
    simpson = np.where(richness > 0, 1 - (proportions**2).sum(axis=1), 0)
    return np.column_stack([richness, entr(proportions).sum(axis=1), simpson])


def transform_hellinger(abundances: np.ndarray) -> np.ndarray:
    """Return the square roots of the proportions (Legendre and Gallagher 2001)."""
    return np.sqrt(compute_proportions(abundances))


@dataclass(frozen=True)
class Ordination:
    """The first principal components of the Hellinger-transformed abundances."""

    mean: np.ndarray  # (species,)
    loadings: np.ndarray  # (species, axis), with zeros for an axis beyond the rank of the table
    explained_fractions: np.ndarray  # (axis,): each axis's fraction of the total variance

    @classmethod
    def fit(cls, abundances: np.ndarray) -> Ordination:
        """Fit the axes. On each, the species with the largest absolute loading is positive."""
        transformed = transform_hellinger(abundances)
        mean = transformed.mean(axis=0)
        centred = transformed - mean
        # Both Gram matrices have the same eigenvalues, so the smaller one is decomposed.
        has_fewer_plots = len(centred) < len(mean)
        gram = centred @ centred.T if has_fewer_plots else centred.T @ centred
        first_index = max(len(gram) - len(AXIS_NAMES), 0)
        eigenvalues, vectors = eigh(gram, subset_by_index=(first_index, len(gram) - 1))
        loadings = np.zeros((len(mean), len(AXIS_NAMES)))
        explained_fractions = np.zeros(len(AXIS_NAMES))
        for axis, (eigenvalue, vector) in enumerate(
            zip(eigenvalues[::-1], vectors.T[::-1], strict=True)
        ):
            if eigenvalue > MIN_EIGENVALUE:
                loading = vector @ centred / np.sqrt(eigenvalue) if has_fewer_plots else vector
                loadings[:, axis] = loading * np.sign(loading[abs(loading).argmax()])
                explained_fractions[axis] = eigenvalue / np.trace(gram)
        return cls(mean, loadings, explained_fractions)

    def transform(self, abundances: np.ndarray) -> np.ndarray:
        """Return the scores of any plots, as (plot, axis)."""
        return (transform_hellinger(abundances) - self.mean) @ self.loadings

    def align_to(self, reference: Ordination, abundances: np.ndarray) -> Ordination:
        """Rotate the axes so that the scores of `abundances` best match those of `reference`."""
        rotation, _ = orthogonal_procrustes(
            self.transform(abundances), reference.transform(abundances)
        )
        has_variance = reference.explained_fractions > 0
        return replace(self, loadings=self.loadings @ rotation * has_variance)


@dataclass(frozen=True)
class VegetationTypes:
    """K-means clusters of the plots by Hellinger distance, initialized by Ward's method."""

    centroids: np.ndarray  # (type, species + 1), in the space of `_embed_plots`
    indices: np.ndarray  # (type,): the index that `predict` returns for each centroid

    @classmethod
    def fit(cls, abundances: np.ndarray, type_count: int | None) -> VegetationTypes:
        """Cluster the plots into `type_count` types, or fewer if too few plots differ.

        None selects the count with the highest mean silhouette width (Rousseeuw 1987), among those
        whose types all have `MIN_TYPE_PLOT_COUNT` plots.
        """
        points = _embed_plots(abundances)
        stride = -(-len(points) // MAX_WARD_PLOTS)
        subsample = points[::stride]
        distances = np.sqrt(_compute_squared_distances(subsample))
        tree = linkage(squareform(distances, checks=False), "ward") if subsample[1:].size else None

        def cluster_plots(count: int) -> VegetationTypes:
            """Return up to `count` vegetation types, from Ward's clusters refined by k-means."""
            labels = np.zeros(1) if tree is None else fcluster(tree, count, "maxclust")
            centroids = _run_kmeans(points, _compute_centroids(subsample, labels))
            return cls(centroids, np.arange(len(centroids), dtype=np.int64))

        def score_types(types: VegetationTypes) -> float:
            """Return the mean silhouette width of `types`, or -inf if a type has too few plots."""
            labels = _find_nearest_centroids(points, types.centroids)
            if np.bincount(labels).min() < MIN_TYPE_PLOT_COUNT:
                return -np.inf
            return compute_silhouette_width(distances, labels[::stride])

        if type_count:
            return cluster_plots(type_count)
        return max(map(cluster_plots, range(2, MAX_AUTOMATIC_TYPE_COUNT + 1)), key=score_types)

    def __len__(self) -> int:
        return len(self.centroids)

    def predict(self, abundances: np.ndarray) -> np.ndarray:
        """Return the index of the nearest type of any plots, as (plot,)."""
        return self.indices[_find_nearest_centroids(_embed_plots(abundances), self.centroids)]

    def sort_along(self, ordination: Ordination) -> VegetationTypes:
        """Number the types in the order of their centroids on the first axis of `ordination`."""
        order = np.argsort(self.centroids[:, :-1] @ ordination.loadings[:, 0], kind="stable")
        return replace(self, centroids=self.centroids[order])

    def refit(self, abundances: np.ndarray) -> VegetationTypes:
        """Cluster a subset of the plots anew, into as many types as occur among them.

        The new types are numbered so that as many of those plots as possible keep their index.
        """
        indices, labels = np.unique(self.predict(abundances), return_inverse=True)
        types = self.fit(abundances, len(indices))
        counts = np.zeros((len(types), len(indices)))
        np.add.at(counts, (types.predict(abundances), labels), 1)
        return replace(types, indices=indices[linear_sum_assignment(counts, maximize=True)[1]])


def compute_silhouette_width(distances: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean silhouette width of cluster `labels`, from `distances` (plot, plot)."""
    is_member = labels[:, None] == np.unique(labels)
    if is_member.shape[1] < 2:
        return 0.0
    sizes = is_member.sum(axis=0)
    sums = distances @ is_member
    neighbour_counts = is_member @ sizes - 1
    within = sums[is_member] / np.maximum(neighbour_counts, 1)
    between = np.where(is_member, np.inf, sums / sizes).min(axis=1)
    widths = (between - within) / np.maximum(within, between).clip(np.finfo(float).tiny)
    return float(np.mean(widths * (neighbour_counts > 0)))


def compute_indicator_values(abundances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return IndVal (Dufrêne and Legendre 1997) from 0 to 1, as (distinct label, species).

    It is a species' mean abundance in a type over the sum of its means in all types, times the
    fraction of the type's plots that it occurs in.
    """
    specificity = compute_proportions(_compute_centroids(abundances, labels).T).T
    return specificity * _compute_centroids(abundances > 0, labels)


def _embed_plots(abundances: np.ndarray) -> np.ndarray:
    """Return the Hellinger transform, and a last column that is 1 in plots without plants.

    That column puts such plots as far from all others as plots without a shared species are.
    """
    return np.column_stack([transform_hellinger(abundances), ~abundances.any(axis=1)])


def _compute_squared_distances(points: np.ndarray) -> np.ndarray:
    """Return (point, point) for `points` of length 1. Rounding makes equal points coincide."""
    return (2 - 2 * points @ points.T).round(12).clip(0)


def _compute_centroids(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of the `points` of each distinct label, in ascending order of label."""
    return np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])


def _find_nearest_centroids(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    return cdist(points, centroids, "sqeuclidean").argmin(axis=1)


def _run_kmeans(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Run Lloyd's iterations from `centroids`, and return those that are nearest to any point."""
    for _ in range(MAX_KMEANS_ITERATIONS):
        raise_if_cancelled()
        updated = _compute_centroids(points, _find_nearest_centroids(points, centroids))
        if np.array_equal(updated, centroids):
            break
        centroids = updated
    return centroids[np.unique(_find_nearest_centroids(points, centroids))]
