"""Permutation importance: the increase in out-of-fold error when a band's values are shuffled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...raster.engine import Engine
from ...vector.table import Table
from ..dataset.samples import Samples
from ..preprocessing.coordinates import COORDINATES_ORIGIN
from .cross_validation import PredictFunction

# Smaller training sets are shuffled repeatedly to reach this size, and larger ones are subsampled.
TARGET_SAMPLE_COUNT = 1500
MAX_SHUFFLED_VALUES = 2_000_000  # samples times features
MAX_GROUPS = 48  # with more bands, consecutive bands are shuffled together


@dataclass(frozen=True)
class PermutationImportance:
    fields: Sequence[str]
    names: Sequence[str]  # the name of each feature group: a band with all features derived from it
    feature_groups: np.ndarray  # (feature,): the index of its group in `names`
    mse_increase: np.ndarray  # (group, field), divided by the variance of the field

    @classmethod
    def from_fold_models(
        cls,
        models: Sequence[PredictFunction],
        samples: Samples,
        origins: Sequence[str],
        engine: Engine,
    ) -> PermutationImportance:
        """Compute the importance from one model for each fold of `samples`."""
        names, feature_groups = _group_features(origins)
        rng = np.random.default_rng(0)
        sample_count = min(TARGET_SAMPLE_COUNT, MAX_SHUFFLED_VALUES // len(origins))
        order = rng.permutation(len(samples))
        cumulative_counts = np.bincount(samples.plot_indices)[order].cumsum()
        selected_plots = order[: np.searchsorted(cumulative_counts, sample_count) + 1]
        samples = samples.select_plots(np.isin(np.arange(len(samples)), selected_plots))
        repeat_count = int(np.clip(sample_count // len(samples.plot_indices), 1, 10))
        shuffles = np.array(
            [rng.permutation(len(samples.plot_indices)) for _ in range(repeat_count)]
        )
        folds = np.asarray(samples.folds)
        field_count = len(samples.fields)

        def sum_squared_errors(fold: int) -> np.ndarray:
            """Return sums of squares as (1 + group, field). Row 0 has no group shuffled."""
            test_samples = samples.select_plots(folds == fold)
            donor_samples = shuffles[:, folds[samples.plot_indices] == fold].ravel()
            shuffled_cells = samples.cells[: len(feature_groups), donor_samples]
            original_cells = np.tile(test_samples.cells[: len(feature_groups)], repeat_count)
            sums = []
            for group_index in range(-1, len(names)):
                mean = models[fold](
                    np.where(
                        (feature_groups == group_index)[:, None], shuffled_cells, original_cells
                    )
                ).mean
                by_plot = test_samples.average_by_plot(
                    mean[:field_count].reshape(field_count * repeat_count, -1)
                )
                residuals = (
                    by_plot.reshape(len(test_samples), field_count, repeat_count)
                    - test_samples.values[..., None]
                )
                sums.append(np.nansum(residuals**2, axis=(0, 2)) / repeat_count)
            return np.array(sums)

        squares = np.sum(
            list(engine.map_tasks(sum_squared_errors, np.unique(folds).tolist(), 0.02)), axis=0
        )
        observed = np.ma.masked_invalid(samples.values)
        total_squares = (observed.var(axis=0) * observed.count(axis=0)).filled(0)
        mse_increase = (squares[1:] - squares[0]) / np.where(
            total_squares > 0, total_squares, np.inf
        )
        return cls(samples.fields, names, feature_groups, mse_increase)

    def compute_feature_weights(self, feature_count: int) -> np.ndarray:
        """Return the importance of the first features, averaged over fields, from 0 to 1."""
        weights = self.mse_increase.clip(0).mean(axis=1)[self.feature_groups[:feature_count]]
        return weights / weights.max() if weights.max() > 0 else np.ones(feature_count)

    @property
    def table(self) -> Table:
        """The importances in long format, with the columns field, variable and importance."""
        columns = {
            "field": np.repeat(self.fields, len(self.names)),
            "variable": np.tile(self.names, len(self.fields)),
            "importance": self.mse_increase.T.ravel(),
        }
        return Table(columns)


def _group_features(origins: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the group names, and the group index of each feature.

    Features with the same origin form a group. Beyond MAX_GROUPS, consecutive groups of a single
    feature are merged.
    """
    counts = Counter(origins)
    single_features = [name for name, count in counts.items() if count == 1]
    group_size = -(-len(single_features) // MAX_GROUPS) if len(counts) > MAX_GROUPS else 1
    labels = {name: "location" if name == COORDINATES_ORIGIN else name for name in counts}
    for start in range(0, len(single_features) if group_size > 1 else 0, max(group_size, 1)):
        members = single_features[start : start + group_size]
        labels |= dict.fromkeys(members, " to ".join(dict.fromkeys([members[0], members[-1]])))
    group_indices = {
        label: group_index for group_index, label in enumerate(dict.fromkeys(labels.values()))
    }
    return list(group_indices), np.array([group_indices[labels[origin]] for origin in origins])
