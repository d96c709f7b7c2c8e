"""The result of a training run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ...vector.table import Table
from ..base.prediction_result import PredictionResult
from ..dataset.target import mask_nodata
from .calibration import calibrate_distribution
from .cross_validation import CrossValidation
from .out_of_fold import OutOfFoldRecords
from .permutation_importance import PermutationImportance
from .response_curves import ResponseAnalysis
from .supervised_model import SupervisedModel


@dataclass(frozen=True)
class FitResult(PredictionResult):
    """The `details` of a map that was predicted from training samples."""

    model: SupervisedModel
    validation: CrossValidation
    importance: PermutationImportance
    covered: float  # percent of the area that is inside the area of applicability
    unit: str  # the noun for the samples in reports, such as "plots"
    description: str  # a description of the estimator, for reports
    # The fraction of the map in each class; None for continuous fields.
    class_proportions: np.ndarray | None
    show_plots: bool  # whether reports may draw the samples' locations
    # Each field's increase in squared error per unit fraction of imputed bands.
    imputation_variances: np.ndarray
    response_analysis: ResponseAnalysis

    @property
    def response(self) -> Table:
        """The response curves (accumulated local effects) of each field to each band."""
        return self.response_analysis.table

    @property
    def scores(self) -> Table:
        """The table of accuracy metrics for each field and validation run, with units."""
        return self._add_unit_column(self.validation.scores)

    @property
    def points(self) -> Table:
        """The out-of-fold prediction for each plot and field."""
        return replace(self._add_unit_column(self.validation.points), grid=self.feature_source.grid)

    def _add_unit_column(self, table: Table) -> Table:
        """Append the unit of each row's field, where UNITS declares any."""
        target = self.model.target
        if not target.is_measure or not any(target.units):
            return table
        units = dict(zip(target.fields, target.units, strict=True))
        column = [units[field] for field in table["field"]]
        return replace(table, columns={**table.columns, "unit": column})

    @property
    def headlines(self) -> dict[str, float]:
        """The validation R2 and RMSE of the first field, keyed by "R2" and "RMSE"."""
        score = self.validation.primary.score()
        return {"R2": score.r2, "RMSE": score.rmse}

    def compute_interval_coverage(self) -> np.ndarray:
        """Cross-validate the prediction intervals, as (plot, field).

        An entry is 1 if the interval calibrated on the other folds contains the plot's value, 0 if
        it does not, and NaN without a value.
        """
        target, records = self.model.target, cast(OutOfFoldRecords, self.model.out_of_fold)
        folds = np.asarray(self.validation.headline.samples.folds)
        coverage = np.full(records.observed.shape, np.nan)
        for field, observed in enumerate(records.observed.T):
            predictions = records.get_field_predictions(field)
            bounds = target.low[field], target.high[field]
            for is_test in folds == np.unique(folds)[:, None]:
                distribution = calibrate_distribution(
                    np.where(is_test, np.nan, observed),
                    predictions,
                    *bounds,
                    self.imputation_variances[field],
                )
                lower, upper = distribution.compute_interval(
                    predictions, self.model.confidence_level, *bounds
                )
                is_covered = (lower <= observed) & (observed <= upper)
                coverage[is_test, field] = mask_nodata(is_covered, observed + lower)[is_test]
        return coverage
