"""Classify the cells of photos as woody or not, from the training samples in EXAMPLES."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import InputError, require
from ...raster.engine import Engine
from ...raster.source import Source
from ...text_format import format_list
from ...vector.features import Features
from ...vector.locating import NO_GEOMETRY, locate_features, read_cells, report_excluded
from ...vector.table import Table
from .labellers import LABELLERS, TrainingCells
from .settings import RuleSettings

MAX_CELLS_PER_EXAMPLE = 200
MAX_TRAINING_CELL_COUNT = 100_000
MIN_CLASS_ACCURACY = 0.8  # a lower accuracy on woody or on other examples causes a warning
NO_INTERVAL_MESSAGE = (
    "Cover from EXAMPLES has no confidence interval: marked examples are usually clear cases, so "
    "their accuracy is not that of the photo, and its mean cover may be biased. For a mean with a "
    "confidence interval, measure the cover at the points of 'Plan field plots', and give them "
    "to 'Woody cover' as TEST_PLOTS."
)


@dataclass(frozen=True)
class ExampleScores:
    """The cross-validation of a photo classification. Each array has one element per example."""

    ids: np.ndarray
    is_woody: np.ndarray
    # The fraction of the example's cells that is classified as woody when it is not trained on.
    predicted_woody_fraction: np.ndarray

    @property
    def is_correct(self) -> np.ndarray:
        """For each training sample, whether most of its cells get its label in cross-validation."""
        return (self.predicted_woody_fraction > 0.5) == self.is_woody

    @property
    def accuracy(self) -> float:
        """The fraction of the training samples that cross-validation classifies correctly."""
        return float(self.is_correct.mean())

    @property
    def missed(self) -> Table:
        """The id and the user's label of each misclassified example."""
        labels = np.where(self.is_woody, "woody", "not woody")
        is_wrong = ~self.is_correct
        return Table({"feature": self.ids[is_wrong].astype(str), "marked": labels[is_wrong]})

    @property
    def summary(self) -> str:
        """A sentence with the cross-validated accuracy, overall and per class."""
        woody_correct = self.is_correct[self.is_woody]
        other_correct = self.is_correct[~self.is_woody]
        return (
            f"In cross-validation, {self.accuracy:.0%} of the examples are classified correctly: "
            f"{woody_correct.sum()} of {len(woody_correct)} woody ones, and {other_correct.sum()} "
            f"of {len(other_correct)} others."
        )

    @property
    def warning(self) -> str:
        """A message if the accuracy of either class is below MIN_CLASS_ACCURACY, or else ""."""
        class_masks = (self.is_woody, ~self.is_woody)
        if min(self.is_correct[mask].mean() for mask in class_masks) < MIN_CLASS_ACCURACY:
            return (
                f"{self.summary} So the photos' cover is uncertain. Add examples similar to the "
                "misclassified ones."
            )
        return ""


def label_photos(
    photos: Sequence[Source], examples: Features, settings: RuleSettings, engine: Engine
) -> tuple[list[Source], ExampleScores]:
    """Classify the cells of aerial `photos` as woody or not, from the training `examples`.

    Returns a raster of percent woody for each photo, and the cross-validation of the examples.
    """
    labels = _read_labels(examples, settings.example_field)
    labeller = LABELLERS[settings.label_by]
    feature_sources = [labeller.compute_features(photo) for photo in photos]
    cells_by_photo = [
        _read_training_cells(source, examples, labels, engine) for source in feature_sources
    ]
    used_indices = np.concatenate([cells.example_indices for cells in cells_by_photo])
    is_used = np.isin(np.arange(len(labels)), used_indices)
    _report_unused_examples(examples, labels, is_used, engine)
    training_by_photo = [
        _select_training_cells(photo, photo_cells, cells_by_photo, examples, engine)
        for photo, photo_cells in zip(photos, cells_by_photo, strict=True)
    ]

    woody_sources = []
    woody_cell_counts = np.zeros(len(labels))
    cell_counts = np.zeros(len(labels))
    for source, photo_cells, training in zip(
        feature_sources, cells_by_photo, training_by_photo, strict=True
    ):
        woody_source, is_predicted_woody = labeller.classify_photo(
            source, photo_cells, training, settings, engine, 0.3 / len(photos)
        )
        woody_sources.append(woody_source)
        woody_cell_counts += np.bincount(
            photo_cells.example_indices, is_predicted_woody, len(labels)
        )
        cell_counts += np.bincount(photo_cells.example_indices, minlength=len(labels))
    scores = ExampleScores(
        ids=np.array(examples.ids)[is_used],
        is_woody=labels[is_used] == 1,
        predicted_woody_fraction=woody_cell_counts[is_used] / cell_counts[is_used],
    )
    _log_scores(scores, engine)
    if getattr(settings, "test_plots", None) is None:
        engine.feedback.info(NO_INTERVAL_MESSAGE)
    return woody_sources, scores


def _report_unused_examples(
    examples: Features, labels: np.ndarray, is_used: np.ndarray, engine: Engine
) -> None:
    """Log why each training sample is unused; raise `InputError` if fewer than 2 are used."""
    exclusions = []
    for index in np.flatnonzero(~is_used).tolist():
        if examples.shapes[index] is None:
            reason = NO_GEOMETRY
        elif np.isnan(labels[index]):
            reason = "no value"
        else:
            reason = "on no photo"
        exclusions.append((examples.ids[index], reason))
    report_excluded(examples, exclusions, 2, engine)


def _log_scores(scores: ExampleScores, engine: Engine) -> None:
    """Log the cross-validated accuracy, and the ids of the misclassified training samples."""
    misclassified_ids = format_list(scores.ids[~scores.is_correct].tolist())
    suffix = f" Misclassified: feature {misclassified_ids}." if misclassified_ids else ""
    if scores.warning:
        engine.feedback.warn(scores.warning + suffix)
    else:
        engine.feedback.info(scores.summary + suffix)


def _read_training_cells(
    source: Source, examples: Features, labels: np.ndarray, engine: Engine
) -> TrainingCells:
    """Read the valid cells of `source` under each example that has a label."""
    cell_quota = MAX_TRAINING_CELL_COUNT // max(len(labels), 1)
    max_cell_count = int(np.clip(cell_quota, 1, MAX_CELLS_PER_EXAMPLE))
    _, pixels_by_example, _ = locate_features(examples, source.grid, max_cell_count)
    cell_counts = [len(pixels) for pixels in pixels_by_example]
    example_indices = np.repeat(np.arange(len(pixels_by_example)), cell_counts)
    pixel_indices = np.vstack([np.empty((0, 2), np.int64), *pixels_by_example])
    cells = read_cells(source, pixel_indices, engine)
    is_valid = ~np.isnan(cells).any(axis=0) & ~np.isnan(labels[example_indices])
    example_indices = example_indices[is_valid]
    return TrainingCells(cells[:, is_valid], labels[example_indices], example_indices)


def _select_training_cells(
    photo: Source,
    photo_cells: TrainingCells,
    cells_by_photo: Sequence[TrainingCells],
    examples: Features,
    engine: Engine,
) -> TrainingCells:
    """Return the labelled cells on which the classifier of `photo` is trained.

    These are its own `photo_cells`. Those of the other photos are appended only if it lacks woody
    or non-woody samples, because photos differ in illumination.
    """
    if len(set(photo_cells.labels)) == 2:
        return photo_cells
    compatible_cells = [
        other
        for other in cells_by_photo
        if other is not photo_cells and len(other.features) == len(photo_cells.features)
    ]
    pooled = TrainingCells(*map(np.hstack, zip(photo_cells, *compatible_cells, strict=True)))
    require(
        len(set(pooled.labels)) == 2,
        f"{examples.label} needs both woody (1) and other (0) examples on {photo.label}, or on "
        "a photo with the same bands. Add examples of the absent class.",
    )
    engine.feedback.warn(
        f"{photo.label} lacks woody or other examples, so it is also trained on the examples of "
        "the other photos."
    )
    return pooled


def _read_labels(examples: Features, field: str | None) -> np.ndarray:
    """Return 1 (woody), 0 (not woody) or NaN (empty) for each example."""
    if not field and list(examples.columns) == ["woody"]:
        field = "woody"
    if not field:
        raise InputError("EXAMPLES needs EXAMPLE_FIELD, in which 1 is woody and 0 is not.")
    labels = examples.read_numbers(field)
    is_invalid = ~np.isin(labels, (0, 1)) & ~np.isnan(labels)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"In {examples.label}, field {field} of feature {examples.ids[index]} is "
            f"{labels[index]:g}. Use 1 for woody and 0 for the rest."
        )
    return labels
