"""The weights of plots that were drawn as a probability sample."""

from __future__ import annotations

import numpy as np

from ...errors import require
from ...feedback import log_info_once
from ...parameters import ArgumentColumnName
from ...vector.features import Features
from ...vector.plan_columns import find_plan_weights


def read_sampling_weights(plots: Features, field: str | None) -> np.ndarray | None:
    """Read the sampling weights (plot,): the hectares that each plot represents.

    They come from the attribute `field` or, if that is None, from the weight attribute that the
    algorithm `planplots` writes. Returns None if there is neither. A plot that is not part of the
    probability sample has the weight NaN.
    """
    weights = find_plan_weights(plots) if field is None else plots.read_numbers(field)
    if weights is None:
        return None
    name = "weight" if field is None else str(field)
    require(
        not ((weights < 0) | (weights > 1e30)).any(),
        f"Field {name} of {plots.label} has values that are no weights. WEIGHT_FIELD must hold "
        "the hectares that each plot represents.",
    )
    log_info_once(f"Totals will weigh each of {plots.label} by its {name}.")
    return weights


def assign_weight_field(
    weight_field: str | None, plots: Features | None, test_plots: Features | None
) -> tuple[str | None, str | None]:
    """Return the name of the sampling weight attribute in `plots` and in `test_plots`.

    Each is `weight_field`, or None if that layer lacks it. Raises `InputError` if both lack it.
    """
    if weight_field is None:
        return None, None
    in_plots, in_test_plots = (_has_field(layer, weight_field) for layer in (plots, test_plots))
    require(
        in_plots or in_test_plots,
        f"WEIGHT_FIELD is {weight_field[:100]}, but the plots have no field of that name.",
    )
    return weight_field if in_plots else None, weight_field if in_test_plots else None


def _has_field(layer: Features | None, field: str) -> bool:
    """Return whether `layer` has the attribute `field`, ignoring case for a user-typed name."""
    names = () if layer is None else layer.columns
    if isinstance(field, ArgumentColumnName):
        return field in names
    return any(name.strip().lower() == field.strip().lower() for name in names)
