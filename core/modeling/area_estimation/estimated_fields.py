"""The fields whose means are estimated: those of the map, and their indicators above a cutoff."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import mul
from typing import Any, cast

import numpy as np

from ...raster.predicted import Predictor, TwoStagePredictor
from ...vector.table import make_unique_names
from ..dataset.field_units import PERCENT
from ..dataset.target import Target, mask_nodata
from ..training.out_of_fold import OutOfFoldRecords
from ..training.supervised_model import SupervisedModel


@dataclass(frozen=True)
class EstimatedFields:
    """The fields of `model`, any remainder of rescaled fields, then `<field>_above` for its cutoff.

    Such an indicator field is 100 at a plot above the cutoff and 0 at any other. Its map is the
    exceedance probability in percent, so its mean is the percent of the area above the cutoff.
    """

    model: SupervisedModel

    @property
    def target(self) -> Target:
        """The names, bounds and units of the model's fields, followed by the added fields."""
        target = self.model.target
        names = list(target.names)
        if self.model.cutoff is not None:
            names += make_unique_names([f"{field}_above" for field in target.fields], names)
        added_count = len(names) - len(target.fields)
        return replace(
            target,
            fields=tuple(names),
            low=np.append(target.low, [0] * added_count),
            high=np.append(target.high, [100] * added_count),
            rescale=False,
            units=target.units + (PERCENT,) * added_count,
        )

    @property
    def indicator_fields(self) -> range:
        """The indices in `target` of the fields that indicate a value above the model's cutoff."""
        return range(len(self.model.target.names), len(self.target.fields))

    @property
    def records(self) -> OutOfFoldRecords:
        """The model's cross-validation records, with a column for each field of `target`."""
        return self._extend_records(cast(OutOfFoldRecords, self.model.out_of_fold))

    def _extend_records(self, records: OutOfFoldRecords) -> OutOfFoldRecords:
        """Return `records` with columns for any remainder to 100 percent and cutoff indicators."""
        observed, predictions = [records.observed], [records.predictions]
        if self.model.target.rescale:
            for columns in (observed, predictions):
                columns.append((100 - columns[0].sum(axis=1, keepdims=True)).clip(0))
        if self.model.cutoff is not None:
            is_above = records.observed > np.float32(self.model.cutoff)
            observed.append(100 * mask_nodata(is_above, records.observed))
            predictions.append(100 * self.model.compute_exceedance(records).T)
        return records._replace(
            observed=np.hstack(observed),
            predictions=np.hstack(predictions),
            uncertainties=None,
            test_plots=records.test_plots and self._extend_records(records.test_plots),
        )

    def build_predictors(self) -> list[Predictor]:
        """Return predictors whose bands are the fields of `target`, with 1 or 0 for a class."""
        target = self.model.target
        predictors = cast(dict[str, TwoStagePredictor], self.model.get_predictors())
        # Predictors with the same first stage share one prediction.
        output = predictors["OUTPUT"]
        extract_fields = replace(target, fields=target.names, units=()).extract_field_values
        result: list[Predictor] = [
            TwoStagePredictor(
                target.names,
                output.first_stage,
                partial(_transform_result, output.second_stage, extract_fields),
            )
        ]
        if exceedance := predictors.get("EXCEEDANCE"):
            in_percent = partial(_transform_result, exceedance.second_stage, partial(mul, 100))
            result.append(replace(exceedance, second_stage=in_percent))
        return result


def _transform_result(
    function: Callable[[Any], np.ndarray],
    transform: Callable[[np.ndarray], np.ndarray],
    argument: Any,
) -> np.ndarray:
    """Return `transform(function(argument))`. Unlike a lambda, a partial of it can go to Dask."""
    return transform(function(argument))
