"""Fit and cross-validate a classifier on training samples, and map its classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...feedback import log_info_once, log_warning_once
from ...modeling.dataset.design_weights import assign_weight_field
from ...modeling.dataset.roc import compute_auc
from ...modeling.dataset.samples import Samples, sample_plots
from ...modeling.dataset.target import MAX_CLASS_CODE, Target
from ...modeling.training.cross_validation import OutOfFoldPredictions
from ...modeling.training.fit_result import FitResult
from ...modeling.training.training import fit_model
from ...modeling.training.training_set import TrainingSet
from ...raster.engine import Engine
from ...raster.source import Source
from ...text_format import format_list
from ...vector.features import Features
from ...vector.labels import fold_label
from ...vector.table import Table, make_unique_names
from .confusion import ConfusionMatrix
from .settings import ClassifySettings

MAX_CLASSES = 254
MAX_CELLS_PER_POLYGON = 100
MAX_LISTED_CLASSES = 12
MIN_RECOMMENDED_CLASS_SIZE = 5  # a class with fewer training samples causes a warning


@expose_function(ClassifySettings, "image", "training", "class_field")
def classify(settings: ClassifySettings, engine: Engine) -> Map:
    """Predict the class code of each cell, as (1, row, column).

    `class_field` is a field name, or one class label per training sample. The result's `details`
    is a `FitResult` with the `classes` by code, their `accuracy`, `auc`, `scores` and
    `probability()`.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> points = np.random.default_rng(1).integers(0, 40, (60, 2))
    >>> wet = image[0, points[:, 0], points[:, 1]] > 0.5
    >>> classify(image, points, np.where(wet, "marsh", "heath")).details.classes
    {1: 'heath', 2: 'marsh'}
    """
    result = fit_classifier(settings, engine)
    class_map, name_by_code = result.to_map(engine), result.classes
    class_map.categories = tuple(
        name_by_code.get(code, "") for code in range(max(name_by_code) + 1)
    )
    return class_map


@dataclass(frozen=True)
class ClassificationResult(FitResult):
    @property
    def classes(self) -> dict[int, str]:
        """The name of each class, by its code in the output raster."""
        return dict(zip(self.model.target.codes, self.model.target.fields, strict=True))

    def compute_confusion(self, run: OutOfFoldPredictions) -> ConfusionMatrix:
        """Return the area-weighted confusion matrix of the validation predictions `run`."""
        return ConfusionMatrix.from_predictions(run, np.asarray(self.class_proportions))

    @cached_property
    def confusion(self) -> ConfusionMatrix:
        """The confusion matrix of the validation from which the map's accuracy is reported."""
        return self.compute_confusion(self.validation.primary)

    @property
    def accuracy(self) -> float:
        """The overall accuracy, weighted by sampling weights or else by each class's area."""
        return self.confusion.accuracy

    @property
    def auc(self) -> float:
        """The area under the ROC curve on the samples of `accuracy`. NaN for over two classes."""
        run = self.validation.primary
        if len(self.classes) > 2:
            return np.nan
        has_known_class = run.samples.values.any(axis=1)
        scores = np.where(has_known_class, run.probabilities[:, 1], np.nan)
        return compute_auc(run.samples.values[:, 1] > 0, scores, run.weights)

    def describe_auc(self) -> list[str]:
        """Return a sentence on the AUC, or none if there is no AUC."""
        sentence = f"The area under the ROC curve (AUC) is {self.auc:.2f}, where 0.5 is chance."
        return [] if np.isnan(self.auc) else [sentence]

    def describe_accuracy(self) -> str:
        """Return report sentences on the overall accuracy and the samples that it comes from."""
        confusion = self.confusion
        scores = (
            f"{confusion.accuracy:.0%}, against {confusion.baseline_accuracy:.0%} for the "
            "commonest class everywhere"
        )
        if confusion.is_design_based:
            layer = (
                "test plots" if self.validation.has_probability_test else "cross-validated samples"
            )
            return (
                f"The map's overall accuracy is {scores}. It comes from a probability sample of "
                f"{confusion.sample_count:,} {layer}, by their sampling weights."
            )
        samples = self.validation.samples
        if len(samples.plot_indices) > len(samples):
            caveat = "Drawn polygons hold clear cases, so this is not the map's accuracy."
        else:
            caveat = "It holds for the map only if each class's examples are typical of it."
        return (
            f"The cross-validated accuracy on the {confusion.sample_count:,} examples, with "
            f"each class weighted by its area, is {scores}. {caveat} To measure the map's "
            "accuracy, label the points of 'Plan field plots' and give them as TEST_PLOTS."
        )

    def list_warnings(self) -> list[str]:
        """Return warnings about an accuracy at baseline level, and classes with few samples."""
        warnings = [self.confusion.warning] if self.confusion.warning else []
        counts = self.validation.samples.values.sum(axis=0)
        if rare_classes := np.array(self.model.target.fields)[
            counts < MIN_RECOMMENDED_CLASS_SIZE
        ].tolist():
            warnings.append(
                f"With under {MIN_RECOMMENDED_CLASS_SIZE} examples, these classes are seldom "
                f"predicted: {_format_class_names(rare_classes)}."
            )
        return warnings

    @property
    def headlines(self) -> dict[str, float]:
        """The numeric outputs of the algorithm, by output name."""
        return {"ACCURACY": self.accuracy, "AUC": self.auc}

    @property
    def scores(self) -> Table:
        """A table of each class's sample count, producer's accuracy and user's accuracy."""
        return self.confusion.scores

    @property
    def points(self) -> Table:
        """The observed and cross-validated class of each training sample, its fold, and the
        cross-validated probability of each class.
        """
        out_of_fold = self.validation.headline
        names = np.array(self.model.target.fields)
        columns = {
            "plot": out_of_fold.samples.ids,
            "observed": names[out_of_fold.samples.values.argmax(axis=1)],
            "estimate": names[out_of_fold.predictions.argmax(axis=1)],
            "fold": np.asarray(out_of_fold.samples.folds) + 1,
        }
        probability_names = make_unique_names(f"probability_{name}" for name in names)
        columns.update(zip(probability_names, out_of_fold.probabilities.T, strict=True))
        return Table(columns, out_of_fold.samples.centres, grid=self.feature_source.grid)


def fit_classifier(settings: ClassifySettings, engine: Engine) -> ClassificationResult:
    """Fit and cross-validate a classifier on the training samples, and log its accuracy."""
    labels = settings.training.read_labels(settings.class_field)
    codes = _assign_class_codes(labels, settings)
    read_training = partial(_read_training_set, settings, labels, codes, engine)
    result = ClassificationResult(**vars(fit_model(settings, engine, "classifier", read_training)))
    engine.feedback.info(" ".join([result.describe_accuracy(), *result.describe_auc()]))
    for warning in result.list_warnings():
        engine.feedback.warn(warning)
    return result


def _format_class_names(names: Sequence[str]) -> str:
    return format_list(names, MAX_LISTED_CLASSES, max_length=30)


def _assign_class_codes(labels: Sequence[str], settings: ClassifySettings) -> dict[str, int]:
    """Map each class name to its code in the output raster, in ascending order of code.

    An integer label is its own code. Other labels take the unused codes from 1 upwards.
    """
    names = sorted(set(labels) - {""})
    require(
        1 < len(names) <= MAX_CLASSES,
        f"Field {settings.class_field} of {settings.training.label} has {len(names):,} different "
        f"values. Give a field with 2 to {MAX_CLASSES} classes.",
    )
    integer_codes = {
        name: int(name)
        for name in names
        if name.isascii() and name.isdecimal() and len(name) < 9 and int(name) <= MAX_CLASS_CODE
    }
    unused_codes = (code for code in count(1) if code not in integer_codes.values())
    new_codes = {name: next(unused_codes) for name in names if name not in integer_codes}
    if integer_codes and new_codes:
        assigned = [f"{name[:30]} as {code}" for name, code in new_codes.items()]
        log_info_once(
            f"Classes that are not integers from 0 to {MAX_CLASS_CODE:,} take unused codes: "
            f"{format_list(assigned, MAX_LISTED_CLASSES)}."
        )
    return dict(sorted((integer_codes | new_codes).items(), key=lambda pair: pair[1]))


def _read_training_set(
    settings: ClassifySettings,
    labels: Sequence[str],
    codes: dict[str, int],
    engine: Engine,
    feature_source: Source,
) -> TrainingSet:
    """Sample `feature_source` at the training and test features, with one-hot class targets.

    Classes without a usable training sample are dropped with a warning.
    """
    training = settings.training
    test_plots = settings.test_plots
    weight_field, test_weight_field = assign_weight_field(
        settings.weight_field, training, test_plots
    )
    sample_layer = partial(_sample_classes, feature_source, settings.class_field, engine)
    samples = sample_layer(
        training, labels, list(codes), group_field=settings.group_field, weight_field=weight_field
    )
    has_samples = samples.values.any(axis=0)
    names = tuple(np.array(samples.fields)[has_samples].tolist())
    unsampled_names = _format_class_names([name for name in codes if name not in names])
    require(
        len(names) > 1,
        f"The usable examples are all of class {names[0][:30]}, and none of {unsampled_names}. "
        "Add others.",
    )
    if unsampled_names:
        log_warning_once(
            f"These classes of {training.label} have no usable example, so the map lacks them: "
            f"{unsampled_names}."
        )
    samples = replace(samples, fields=names, values=samples.values[:, has_samples])

    test_samples = None
    if test_plots:
        test_labels = test_plots.read_labels(settings.class_field)
        _check_test_labels(test_labels, names, test_plots)
        test_samples = sample_layer(
            test_plots, test_labels, names, weight_field=test_weight_field, min_plot_count=1
        )
    lower_bounds = np.zeros(len(names))
    upper_bounds = np.ones(len(names))
    target = Target(
        names, lower_bounds, upper_bounds, "classes", codes=tuple(codes[name] for name in names)
    )
    return TrainingSet(samples, test_samples, target, "examples")


def _check_test_labels(labels: Sequence[str], names: Sequence[str], test_plots: Features) -> None:
    """Warn about test `labels` absent from the training class `names`; raise if all are absent."""
    known_keys = set(map(fold_label, names))
    test_names = set(labels) - {""}
    unknown_names = sorted(name for name in test_names if fold_label(name) not in known_keys)
    require(
        not unknown_names or len(unknown_names) < len(test_names),
        f"No class of TEST_PLOTS ({test_plots.label}) is a class of TRAINING. It has "
        f"{_format_class_names(unknown_names[:4])}. Use the same labels in CLASS_FIELD of both.",
    )
    if unknown_names:
        log_warning_once(
            f"These classes of {test_plots.label} have no usable example, so their test plots "
            f"count as misclassified: {_format_class_names(unknown_names)}."
        )


def _sample_classes(
    feature_source: Source,
    class_field: str,
    engine: Engine,
    features: Features,
    labels: Sequence[str],
    names: Sequence[str],
    **options: Any,
) -> Samples:
    """Sample `features` with one-hot encoded labels: one field of 1 or 0 per class in `names`.

    `options` are passed to `sample_plots`.
    """
    index_by_label = {"": np.nan} | {fold_label(name): index for index, name in enumerate(names)}
    # The class indices go in a new column, named with a trailing space. The original column must
    # stay unchanged, because it may also be GROUP_FIELD.
    index_column = f"{class_field} "
    features = features.with_columns(
        {index_column: [index_by_label.get(fold_label(label), -1) for label in labels]}
    )
    samples = sample_plots(
        feature_source,
        features,
        [index_column],
        engine,
        max_cells_per_plot=MAX_CELLS_PER_POLYGON,
        **options,
    )
    values = (samples.values == np.arange(len(names))).astype(float)
    return replace(samples, fields=tuple(names), values=values)
