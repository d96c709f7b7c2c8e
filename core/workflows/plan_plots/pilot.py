"""The errors that a pilot's model is expected to make in each stratum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtri

from ...errors import InputError, require
from ...modeling.inference.input_alignment import align_input
from ...modeling.inference.settings import ApplySettings
from ...modeling.training.out_of_fold import OutOfFoldRecords, sum_by_group
from ...modeling.training.supervised_model import SupervisedModel
from ...raster.engine import Engine
from ...raster.predicted import PredictedSource
from ...raster.resample import transform_pixel_coordinates
from ...raster.source import ArraySource
from ...text_format import format_list
from ...vector.features import find_containing_cells
from ...vector.labels import fold_label
from ...vector.locating import read_cells
from ...vector.strata import Strata
from .settings import PlanSettings

MIN_PILOT_PLOTS = 8
# A cell's error is simulated from the pilot plots whose predictions are closest to the cell's. This
# is the fraction of the pilot plots that is used.
MATCHED_PLOT_FRACTION = 0.5
# Further plots are assumed to remove at most this fraction of the pilot's mean squared error.
MAX_REDUCIBLE_FRACTION = 0.5
# A pilot's RMSE is itself an estimate, so a plan uses its one-sided upper confidence limit at this
# level (after Browne 1995).
RMSE_CONFIDENCE_LEVEL = 0.7


@dataclass(frozen=True)
class PilotErrors:
    """The cross-validation errors of one field, and their distribution in each stratum."""

    field: str
    mean: float  # the model-assisted estimate of the field's mean over all strata
    errors: np.ndarray  # (pilot plot,) observed minus predicted
    probabilities: np.ndarray  # (stratum, pilot plot); each row sums to 1
    training_count: int  # the number of plots that the pilot's model was fitted on
    r2: float  # the cross-validated R2 of the pilot's model

    def compute_safety_factor(self) -> float:
        """Return the upper confidence limit of the pilot's RMSE, relative to that RMSE."""
        squares = (self.errors - self.errors.mean()) ** 2
        log_standard_error = squares.std() / (2 * math.sqrt(len(squares)) * (squares.mean() or 1))
        return math.exp(ndtri(RMSE_CONFIDENCE_LEVEL) * log_standard_error)

    def compute_error_ratio(self, plot_count: int) -> float:
        """Return the RMSE of a model fitted on `plot_count` plots, relative to the pilot's.

        This learning curve assumes that a part of the mean squared error falls with the square
        root of the sample size. That part is at most `r2`, since more plots do not reduce noise.
        The ratio is at most 1, because the pilot's plots remain available for fitting.
        """
        reducible_fraction = min(max(self.r2, 0), MAX_REDUCIBLE_FRACTION)
        remaining_fraction = math.sqrt(min(self.training_count / plot_count, 1))
        return math.sqrt(1 - reducible_fraction * (1 - remaining_fraction))


def select_pilot_records(model: SupervisedModel) -> OutOfFoldRecords:
    """Return one record per site: of the test plots if they are the better sample of the errors."""
    records = model.out_of_fold
    if records is None:
        raise InputError(
            "MODEL is from Landgrain 0.1.0, which did not save cross-validation errors. Fit it "
            "again."
        )
    test_plots = records.test_plots
    if test_plots and (records.has_selected_labels or test_plots.weights is not None):
        records = test_plots
    require(
        not records.has_selected_labels,
        "MODEL was trained on drawn polygons or marked clear cases, which underestimate the map's "
        "errors. Give USERS_ACCURACY in place of MODEL, or fit it with random TEST_PLOTS.",
    )
    return records.merge_visits()[0]


def find_target_index(target_name: str, names: Sequence[str], description: str) -> int:
    """Return the index of TARGET_NAME in `names`, which an error message calls `description`."""
    folded_names = [fold_label(name) for name in names]
    require(
        fold_label(target_name) in folded_names,
        f"TARGET_NAME is '{target_name[:40]}'. Give one of {description}: {format_list(names)}.",
    )
    return folded_names.index(fold_label(target_name))


def estimate_pilot_errors(
    settings: PlanSettings,
    model: SupervisedModel,
    stratum_cells: Sequence[np.ndarray],
    proportions: np.ndarray,
    engine: Engine,
) -> PilotErrors:
    """Match the errors of the pilot's plots to random cells of each stratum, by predicted value.

    `stratum_cells` are (n, 2) rows and columns, and `proportions` (stratum,) fractions of the area.
    The field is TARGET_NAME, or else the one whose RMSE is largest relative to its mean.
    """
    records = select_pilot_records(model)
    errors = np.ma.masked_invalid((records.observed - records.predictions).astype(float))
    fields = model.target.fields
    if settings.target_name:
        field_index = find_target_index(settings.target_name, fields, "the fields of MODEL")
    else:
        means = np.ma.masked_invalid(records.observed).mean(axis=0)
        field_index = int((errors.std(axis=0) / abs(means)).argmax())
    field = fields[field_index]
    order = np.flatnonzero(~np.ma.getmaskarray(errors)[:, field_index])
    require(
        len(order) >= MIN_PILOT_PLOTS,
        f"MODEL has {len(order)} validated plots of {field}, and a variance needs "
        f"{MIN_PILOT_PLOTS}. Measure more pilot plots, or give COUNT without MODEL.",
    )
    order = order[np.argsort(records.predictions[order, field_index], kind="stable")]
    field_errors = errors.data[order, field_index]
    predictions = _predict_field(settings, model, field_index, np.vstack(stratum_cells), engine)
    map_means, probabilities = [], []
    for values in np.split(predictions, np.cumsum(list(map(len, stratum_cells)))[:-1]):
        valid_values = values[~np.isnan(values)]
        require(len(valid_values), "MODEL predicts no cell of a stratum. Check INPUT's nodata.")
        map_means.append(valid_values.mean(dtype=float))
        probabilities.append(_match_plots(records.predictions[order, field_index], valid_values))
    stratum_means = np.array(map_means) + (np.array(probabilities) * field_errors).sum(axis=1)
    mean = float((proportions * stratum_means).sum())
    require(
        mean != 0,
        f"The mean of {field} in MODEL is 0, so an error in percent of it is undefined. Give COUNT "
        "without MODEL.",
    )
    training_values = cast(OutOfFoldRecords, model.out_of_fold).observed[:, field_index]
    training_count = int(np.isfinite(training_values).sum())
    r2 = 1 - field_errors.var() / (records.observed[order, field_index].var(dtype=float) or 1)
    return PilotErrors(field, mean, field_errors, np.array(probabilities), training_count, r2)


def estimate_pilot_confusion(
    model: SupervisedModel, strata: Strata
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pilot's weighted confusion counts (mapped class, reference class) of `strata`.

    The second result (mapped class,) is each row's plot count, which includes reference classes
    that are no stratum. Raises `InputError` unless every stratum is a class of `model`.
    """
    target = model.target
    # A class raster without category names has the codes as names.
    index_by_name = {str(code): index for index, code in enumerate(target.codes)}
    index_by_name |= {fold_label(name): index for index, name in enumerate(target.fields)}
    unknown_names = [name for name in strata.names if fold_label(name) not in index_by_name]
    require(
        not unknown_names,
        f"STRATA has classes that MODEL lacks: {format_list(unknown_names)}. Give the map of MODEL "
        "as STRATA, or USERS_ACCURACY in place of MODEL.",
    )
    class_indices = [index_by_name[fold_label(name)] for name in strata.names]
    records = select_pilot_records(model)
    is_valid = ~np.isnan(records.observed + records.predictions).any(axis=1)
    weights = np.ones(len(is_valid)) if records.weights is None else np.nan_to_num(records.weights)
    is_valid &= weights > 0
    mapped_classes = records.predictions[is_valid].argmax(axis=1)
    class_count = len(target.fields)
    sums = sum_by_group(
        (weights[:, None] * records.observed)[is_valid], mapped_classes, class_count
    )
    plot_counts = np.bincount(mapped_classes, minlength=class_count)
    counts = sums * (plot_counts / np.maximum(sums.sum(axis=1), 1e-300))[:, None]
    return counts[np.ix_(class_indices, class_indices)], plot_counts[class_indices]


def _predict_field(
    settings: PlanSettings,
    model: SupervisedModel,
    field_index: int,
    cells: np.ndarray,
    engine: Engine,
) -> np.ndarray:
    """Return the model's predictions (n,) of one field at the (n, 2) `cells` of INPUT."""
    apply_settings = ApplySettings(
        image=settings.image, model=model, check_bands=settings.check_bands
    )
    source, located_model, _ = align_input(apply_settings, model, engine)
    positions = cells + 0.5
    if source.grid != settings.image.grid:
        positions = np.column_stack(
            transform_pixel_coordinates(source.grid, settings.image.grid, *positions.T)
        )
    aligned_cells, is_inside = find_containing_cells(positions, source.grid)
    features = read_cells(located_model.compute_features(source, engine), aligned_cells, engine)
    predictions = PredictedSource(
        ArraySource(features[:, None]), [located_model.get_predictors()["OUTPUT"]]
    )
    values = engine.run(predictions.read, predictions.grid.window)[field_index, 0]
    return np.where(is_inside, values, np.nan)


def _match_plots(plot_predictions: np.ndarray, cell_predictions: np.ndarray) -> np.ndarray:
    """Return the probability (plot,) that a random cell takes the error of each pilot plot.

    `plot_predictions` are sorted. A cell takes the errors in a window of ranks around its own
    prediction. Windows are reflected at both ends, so that extreme plots count in full.
    """
    plot_count = len(plot_predictions)
    # A cell whose prediction ties with several plots gets their middle rank.
    rank_sums = sum(
        np.searchsorted(plot_predictions, cell_predictions, side) for side in ("left", "right")
    )
    histogram = np.bincount(np.minimum(rank_sums // 2, plot_count - 1), minlength=plot_count)
    window_size = int(MATCHED_PLOT_FRACTION * plot_count) | 1
    counts = uniform_filter1d(histogram.astype(float), window_size, mode="reflect").clip(0)
    return counts / counts.sum()
