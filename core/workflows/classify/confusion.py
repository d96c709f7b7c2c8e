"""The confusion matrix of cross-validation or test samples, weighted by area."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...modeling.area_estimation.class_proportions import matches_map_proportions
from ...modeling.dataset.class_weights import reweight_by_class
from ...modeling.training.cross_validation import OutOfFoldPredictions
from ...vector.table import Table, make_unique_names

SCORE_DECIMALS = 12  # scores are rounded so that a perfect score is exactly 1


class ConfusionMatrix(NamedTuple):
    """A confusion matrix, in sample counts and in proportions of the area (Olofsson et al. 2014).

    A polygon counts as one sample, divided among the classes predicted for its cells.
    """

    names: tuple[str, ...]
    counts: np.ndarray  # (true class, mapped class)
    proportions: np.ndarray  # (true class, mapped class), as fractions of the area
    mapped_proportions: np.ndarray  # (mapped class,), including samples of unknown classes
    sample_count: int
    is_design_based: bool  # whether the samples have sampling weights

    @classmethod
    def from_predictions(
        cls, validation_run: OutOfFoldPredictions, map_proportions: np.ndarray
    ) -> ConfusionMatrix:
        """Weight samples by their sampling weights or, without those, by the area of their class.

        `map_proportions` is the fraction of the map that each class covers.
        """
        samples = validation_run.samples
        weights = validation_run.weights
        if weights is None:
            weighted_predictions = _weight_by_area(validation_run, map_proportions)
            is_used = np.ones(len(samples), bool)
        else:
            weighted_predictions = validation_run.predictions * weights[:, None]
            is_used = weights > 0
        weighted_predictions = weighted_predictions / weighted_predictions.sum()
        return cls(
            samples.fields,
            samples.values[is_used].T @ validation_run.predictions[is_used],
            samples.values.T @ weighted_predictions,
            weighted_predictions.sum(axis=0),
            int(is_used.sum()),
            weights is not None,
        )

    @property
    def accuracy(self) -> float:
        """The overall accuracy: the estimated fraction of the area that is mapped correctly."""
        return round(float(self.proportions.trace()), SCORE_DECIMALS)

    @property
    def baseline_accuracy(self) -> float:
        """The accuracy of a map that has the most frequent class everywhere."""
        return round(float(self.proportions.sum(axis=1).max()), SCORE_DECIMALS)

    @property
    def warning(self) -> str:
        """A message if the accuracy does not exceed `baseline_accuracy`, or else ""."""
        if self.accuracy <= self.baseline_accuracy:
            return "The map is no better than the commonest class everywhere. Do not rely on it."
        return ""

    @property
    def scores(self) -> Table:
        """The sample count, producer's accuracy and user's accuracy of each class."""
        correct_proportions = self.proportions.diagonal()
        with np.errstate(invalid="ignore"):
            columns = {
                "class": list(self.names),
                "n": self.counts.sum(axis=1).round().astype(np.int64),
                "producers_accuracy": (correct_proportions / self.proportions.sum(axis=1)).round(
                    SCORE_DECIMALS
                ),
                "users_accuracy": (correct_proportions / self.mapped_proportions).round(
                    SCORE_DECIMALS
                ),
            }
        return Table(columns)

    @property
    def matrix(self) -> Table:
        """The sample counts as a table, with a row per true class and a column per mapped class."""
        has_integer_counts = np.allclose(self.counts, self.counts.round())
        counts = (
            self.counts.round().astype(np.int64) if has_integer_counts else self.counts.round(1)
        )
        columns = zip(make_unique_names(self.names, ["true class"]), counts.T, strict=True)
        return Table({"true class": list(self.names), **dict(columns)})


def _weight_by_area(
    validation_run: OutOfFoldPredictions, map_proportions: np.ndarray
) -> np.ndarray:
    """Return the (sample, class) predictions, weighted by the estimated area of each class.

    They stay unweighted if their class frequencies are consistent with a simple random sample.
    """
    weights = np.ones(len(validation_run.samples))
    has_known_class = validation_run.samples.values.any(axis=1)
    true_classes = validation_run.samples.values[has_known_class].argmax(axis=1)
    mapped_classes = validation_run.predictions[has_known_class].argmax(axis=1)
    if not len(true_classes) or matches_map_proportions(
        mapped_classes, weights[has_known_class], map_proportions
    ):
        return validation_run.predictions
    # Weight the samples so that each true class has its estimated area. The mapped classes are then
    # rescaled to their known areas (post-stratification), which halves the error of the overall
    # accuracy.
    weights[has_known_class] = (
        len(true_classes)
        * reweight_by_class(
            true_classes, mapped_classes, weights[has_known_class], map_proportions
        )[0]
    )
    weighted_predictions = validation_run.predictions * weights[:, None]
    class_totals = weighted_predictions.sum(axis=0)
    # Adding 1e-9 keeps the user's accuracy defined for a class whose map proportion is 0.
    return (
        weighted_predictions
        * (map_proportions + 1e-9)
        / np.where(class_totals > 0, class_totals, 1)
    )
