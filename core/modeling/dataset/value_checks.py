"""Reject plot values that contradict their declared unit, or that are gross errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ...errors import InputError
from ...feedback import log_info_once
from ...text_format import format_list
from .field_units import UPPER_BOUNDS, format_unit_suffix
from .outliers import find_outliers
from .samples import Samples

ROUNDING_TOLERANCE = 1e-6  # relative to the upper bound
MAX_LISTED_IDS = 5


def check_unit_bounds(
    samples: Samples, units: Mapping[str, str], label: str, rescale: bool
) -> None:
    """Reject values outside the bounds of their unit.

    With `rescale`, a minority of plots may exceed 100 percent, as overlapping layers do.
    """
    for field, values in zip(samples.fields, samples.values.T, strict=True):
        if (bound := UPPER_BOUNDS.get(units[field])) is None:
            continue
        is_invalid = values > bound * (1 + ROUNDING_TOLERANCE)
        if rescale and is_invalid.sum() <= (values <= bound).sum():
            is_invalid[:] = False
        is_invalid |= values < 0
        if is_invalid.any():
            declaration = "RESCALE is for covers in" if rescale else "UNITS declares"
            hint = "turn RESCALE off" if rescale else "set UNITS to other text, which has no bound"
            raise InputError(
                f"{declaration} {units[field]}, from 0 to {bound:g}, but field {field} of {label} "
                f"runs from {np.nanmin(values):g} to {np.nanmax(values):g}: feature "
                f"{format_list(samples.ids[is_invalid].tolist(), MAX_LISTED_IDS)}. Correct the "
                f"values, or {hint}."
            )


def check_outliers(samples: Samples, units: Sequence[str], label: str, keep: bool) -> None:
    """Raise `InputError` for a plot value that is probably a data entry error, unless `keep`.

    Other outliers are logged, and stay in the training data. `label` names the plot layer.
    """
    predictors = samples.average_by_plot(samples.cells)
    for field, unit, values in zip(samples.fields, units, samples.values.T, strict=True):
        if not (outliers := find_outliers(values, predictors)):
            continue
        suffix = format_unit_suffix(unit)
        details = "; ".join(
            f"feature {samples.ids[index]} has {values[index]:.6g}{suffix}, where the other plots "
            f"predict {prediction:.3g}"
            for index, prediction, _ in outliers
        )
        message = f"Field {field} of {label} has an outlier: {details}."
        if outliers[0].is_error and not keep:
            raise InputError(
                f"{message} Correct the value or leave it empty. If it is true, set KEEP_OUTLIERS."
            )
        log_info_once(f"{message} It is used as given.")
