"""Exhaustive search of small linear models, by updating each fit from that of its prefix."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...jit import compile_inline, compile_inline_reassociated, compile_kernel

# A feature is collinear if the others leave less than this fraction of its variance unexplained.
COLLINEARITY_TOLERANCE = 1e-9
# If the R2 of two models differs by less than this, the model found first is kept.
TIE_TOLERANCE = 1e-11
MAX_PLOTS_FOR_ALL_PAIRS = 300


def count_models(feature_count: int, max_terms: int) -> list[int]:
    """Return the number of subsets of each size from 1 to `max_terms`."""
    return [math.comb(feature_count, size) for size in range(1, max_terms + 1)]


def normalize_columns(values: np.ndarray) -> np.ndarray:
    """Centre each column and scale it to norm 1. A constant column becomes 0."""
    centred = values - values.mean(axis=0)
    return centred / np.where(np.ptp(values, axis=0) > 0, np.linalg.norm(centred, axis=0), np.inf)


class BestSubsets(NamedTuple):
    """The best subsets, indexed by size - 1 and column of y. A missing one has the score -inf."""

    scores: np.ndarray
    variables: np.ndarray  # (size - 1, column, term): the feature indices of each subset

    @classmethod
    def create_empty(
        cls, max_terms: int, column_count: int, tracked_column_count: int
    ) -> BestSubsets:
        return cls(
            np.full((max_terms, column_count), -np.inf),
            np.zeros((max_terms, tracked_column_count, max_terms), np.int64),
        )

    def get_subset(self, size: int, column: int) -> np.ndarray | None:
        """Return the feature indices of the best model of `size` terms for `column`, or None."""
        has_model = np.isfinite(self.scores[size - 1, column])
        return self.variables[size - 1, column, :size] if has_model else None

    def merge_best(self, later: BestSubsets) -> BestSubsets:
        """Return the higher-scoring subset of `self` and `later` for each size and column."""
        is_better = later.scores > self.scores + TIE_TOLERANCE
        return BestSubsets(
            np.where(is_better, later.scores, self.scores),
            np.where(is_better[..., None], later.variables, self.variables),
        )


class DesignMatrix:
    """The features `x` (plot, feature), prepared for searching subsets of up to `terms`."""

    def __init__(self, x: np.ndarray, terms: int) -> None:
        self.normalized = normalize_columns(x)  # centred columns of norm 1
        self.max_terms = terms
        self.gram = self.normalized.T @ self.normalized

    def search_by_r2(self, y: np.ndarray, tracked: bool = True) -> BestSubsets:
        """Find the largest R2 by size and column of `y`, and its features if `tracked`."""
        best = BestSubsets.create_empty(self.max_terms, y.shape[1], y.shape[1] if tracked else 0)
        # A matrix product would start BLAS threads, whose busy-waiting slows the engine's threads.
        cross = np.einsum(
            "pv,pc->vc", self.normalized, np.ascontiguousarray(normalize_columns(y)), order="C"
        )
        _search_subsets(self.gram, cross, *best)
        return best

    def search_by_leave_two_out(self, y: np.ndarray, pairs: np.ndarray, first: int) -> BestSubsets:
        """Find the largest leave-two-out R2 among the subsets whose first feature is `first`."""
        best = BestSubsets.create_empty(self.max_terms, y.shape[1], y.shape[1])
        _search_subsets_by_pairs(
            np.ascontiguousarray(self.normalized.T),
            np.ascontiguousarray(normalize_columns(y)),
            pairs,
            first,
            *best,
        )
        return best

    def score_leave_two_out(self, variables: np.ndarray, y: np.ndarray, pairs: np.ndarray) -> float:
        """Return the cross-validated R2 of `y` on the features `variables`, holding out `pairs`."""
        basis = np.ascontiguousarray(np.linalg.qr(self.normalized[:, variables])[0].T)
        y = normalize_columns(y[:, None])
        scores = np.empty(1)
        _score_pairs(basis, y - basis.T @ (basis @ y), pairs, np.empty((2, len(y))), scores)
        return float(scores[0])


def select_plot_pairs(plot_count: int, seed: int) -> np.ndarray:
    """Return all pairs of plots as (pair, 2), or a sample that has each plot equally often."""
    if plot_count <= MAX_PLOTS_FOR_ALL_PAIRS:
        return np.column_stack(np.triu_indices(plot_count, 1)).astype(np.uint32)
    rng = np.random.default_rng(seed)
    rounds = [
        rng.permutation(plot_count)
        for _ in range(max(math.comb(MAX_PLOTS_FOR_ALL_PAIRS, 2) // plot_count, 1))
    ]
    return np.vstack([np.column_stack([order, np.roll(order, 1)]) for order in rounds]).astype(
        np.uint32
    )


@compile_kernel
def _search_subsets(
    gram: np.ndarray, cross: np.ndarray, scores: np.ndarray, variables: np.ndarray
) -> None:
    """Fill `scores` and `variables` from the Gram matrix and the cross products with y."""
    max_terms, feature_count = len(scores), len(gram)
    grams, crosses = (
        np.empty((max_terms, feature_count, feature_count)),
        np.empty((max_terms, feature_count, cross.shape[1])),
    )
    _copy_matrix(gram, grams[0])
    _copy_matrix(cross, crosses[0])
    _traverse_subsets(
        grams,
        crosses,
        np.zeros((max_terms + 1, cross.shape[1])),
        np.zeros(max_terms, np.int64),
        scores,
        variables,
    )


@compile_inline
def _copy_matrix(values: np.ndarray, out: np.ndarray) -> None:
    """Copy element by element, since array assignment takes two more seconds to compile."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            out[row, column] = values[row, column]


@compile_inline
def _traverse_subsets(
    grams: np.ndarray,
    crosses: np.ndarray,
    explained: np.ndarray,
    path: np.ndarray,
    scores: np.ndarray,
    variables: np.ndarray,
) -> None:
    """Visit all subsets depth first. `path` holds the features of the current subset.

    At each depth, `grams` and `crosses` hold the products of the residuals after regression on the
    features earlier in `path`.
    """
    max_terms, feature_count, column_count = crosses.shape
    depth = 0
    while depth >= 0:
        feature = path[depth]
        if feature == feature_count:
            depth -= 1
            path[max(depth, 0)] += 1
            continue
        if grams[depth, feature, feature] < COLLINEARITY_TOLERANCE:
            path[depth] += 1
            continue
        inverse, feature_cross = 1 / grams[depth, feature, feature], crosses[depth, feature]
        r2_before, r2_after, best_r2 = explained[depth], explained[depth + 1], scores[depth]
        for column in range(column_count):
            r2_after[column] = (
                r2_before[column] + feature_cross[column] * feature_cross[column] * inverse
            )
        _update_best(r2_after, path, depth, best_r2, variables)
        if depth + 1 == max_terms:
            path[depth] += 1
            continue
        for candidate in range(feature + 1, feature_count):
            slope = grams[depth, feature, candidate] * inverse
            for other_feature in range(
                candidate, feature_count if depth + 2 < max_terms else candidate + 1
            ):
                grams[depth + 1, candidate, other_feature] = (
                    grams[depth, candidate, other_feature]
                    - slope * grams[depth, feature, other_feature]
                )
            residual_cross, candidate_cross = (
                crosses[depth + 1, candidate],
                crosses[depth, candidate],
            )
            for column in range(column_count):
                residual_cross[column] = candidate_cross[column] - slope * feature_cross[column]
        depth += 1
        path[depth] = feature + 1


@compile_inline
def _update_best(
    scores: np.ndarray, path: np.ndarray, depth: int, best_scores: np.ndarray, variables: np.ndarray
) -> None:
    """Raise `best_scores` (column,) in place wherever the current subset's `scores` are higher.

    The current subset is the feature indices `path[: depth + 1]`. For each column of y that it
    improves by more than TIE_TOLERANCE, it is copied to `variables[depth, column]`. If `variables`
    has no columns, only the maximum scores are kept, without a tolerance.
    """
    for column in range(variables.shape[1]):
        if scores[column] > best_scores[column] + TIE_TOLERANCE:
            best_scores[column] = scores[column]
            for term in range(depth + 1):
                variables[depth, column, term] = path[term]
    for column in range(0 if variables.shape[1] else scores.size):
        best_scores[column] = (
            scores[column] if scores[column] > best_scores[column] else best_scores[column]
        )


@compile_kernel
def _search_subsets_by_pairs(
    normalized: np.ndarray,
    y: np.ndarray,
    pairs: np.ndarray,
    first_feature: int,
    scores: np.ndarray,
    variables: np.ndarray,
) -> None:
    """Find the best leave-two-out R2 of each size among subsets that start at `first_feature`.

    It writes the R2 to `scores`, and the feature indices to `variables`.
    """
    max_terms = len(scores)
    feature_count, plot_count = normalized.shape
    basis, residuals = np.empty((max_terms, plot_count)), np.empty((max_terms + 1, *y.shape))
    _copy_matrix(y, residuals[0])
    path = np.full(max_terms, first_feature)
    subset_scores = np.empty(y.shape[1])
    scratch = np.empty((2, plot_count))
    depth = 0
    while path[0] == first_feature:
        if path[depth] == feature_count:
            depth -= 1
        elif _extend_basis(basis, depth, normalized[path[depth]], residuals, subset_scores):
            _score_pairs(basis[: depth + 1], residuals[depth + 1], pairs, scratch, subset_scores)
            _update_best(subset_scores, path, depth, scores[depth], variables)
            if depth + 1 < max_terms:
                depth += 1
                path[depth] = path[depth - 1]
        path[depth] += 1


@compile_inline_reassociated
def _extend_basis(
    basis: np.ndarray, depth: int, feature: np.ndarray, residuals: np.ndarray, slopes: np.ndarray
) -> bool:
    """Add `feature` to the orthonormal basis by Gram-Schmidt. Return False if it is collinear."""
    vector, plots = basis[depth], range(feature.size)
    for plot in plots:
        vector[plot] = feature[plot]
    dot_product = 0.0
    # `vector` is `basis[depth]`, so the last iteration computes its squared norm.
    for earlier in range(depth + 1):
        dot_product = 0.0
        for plot in plots:
            dot_product += vector[plot] * basis[earlier, plot]
        for plot in range(feature.size if earlier < depth else 0):
            vector[plot] -= dot_product * basis[earlier, plot]
    if dot_product < COLLINEARITY_TOLERANCE:
        return False
    slopes[:] = 0.0
    for plot in plots:
        vector[plot] /= np.sqrt(dot_product)
        for column in range(slopes.size):
            slopes[column] += vector[plot] * residuals[depth, plot, column]
    for plot in plots:
        for column in range(slopes.size):
            residuals[depth + 1, plot, column] = (
                residuals[depth, plot, column] - slopes[column] * vector[plot]
            )
    return True


@compile_kernel
def _score_pairs(
    basis: np.ndarray,
    residuals: np.ndarray,
    pairs: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write the leave-two-out R2 of each normalized column to `scores`.

    The errors of a held-out pair are (I - H)^-1 times its residuals, where H is the pair's block of
    the hat matrix.
    """
    plot_count = basis.shape[1]
    leverage_complement, weights = scratch[0], scratch[1]
    leverage_complement[:] = 1 - 1 / plot_count
    weights[:] = 0.0
    scores[:] = 0.0
    for term in range(len(basis)):
        for i in range(plot_count):
            leverage_complement[i] -= basis[term, i] * basis[term, i]
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        cross_leverage = 1 / plot_count
        for term in range(len(basis)):
            cross_leverage += basis[term, i] * basis[term, j]
        determinant = (
            leverage_complement[i] * leverage_complement[j] - cross_leverage * cross_leverage
        )
        # A determinant near 0 means that the model is singular when plots i and j are left out.
        if determinant < COLLINEARITY_TOLERANCE:
            scores[:] = -np.inf
            return
        scale = 1 / (determinant * determinant)
        weights[i] += (
            leverage_complement[j] * leverage_complement[j] + cross_leverage * cross_leverage
        ) * scale
        weights[j] += (
            leverage_complement[i] * leverage_complement[i] + cross_leverage * cross_leverage
        ) * scale
        cross_weight = (
            2 * cross_leverage * (leverage_complement[i] + leverage_complement[j]) * scale
        )
        for column in range(scores.size):
            scores[column] += cross_weight * residuals[i, column] * residuals[j, column]
    for i in range(plot_count):
        for column in range(scores.size):
            scores[column] += weights[i] * residuals[i, column] * residuals[i, column]
    for column in range(scores.size):
        scores[column] = 1 - scores[column] * plot_count / (2 * len(pairs))
