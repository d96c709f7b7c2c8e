"""The columns that identify a layer as a sampling plan from planplots."""

from __future__ import annotations

import numpy as np

from ..errors import InputError, require
from .features import Features

# A copy of `weight`, under a name that no survey uses and that fits a shapefile's 10 characters.
PLAN_WEIGHT_FIELD = "lg_weight"
# The name of each plot's stratum, as text. Only a stratified plan has it. The weights of a
# stratum's plots sum to its hectares.
PLAN_STRATUM_FIELD = "stratum"
PLAN_REFERENCE_FIELD = "reference"  # empty text, for the observed class or value
LEGACY_WEIGHT_RATIO = 4  # in version 0.2.0, plots near existing plots have 4 times the weight
WEIGHT_TOLERANCE = 0.01  # a relative tolerance, because a spreadsheet may round the weights


def find_plan_weights(plots: Features) -> np.ndarray | None:
    """Return the design weight (hectares represented) of each plot of a generated sampling plan.

    The result is None if `plots` is not such a plan.

    A row that was added to the plan has NaN.
    """
    if not any(name.strip().lower() == PLAN_WEIGHT_FIELD for name in plots.columns):
        return _find_legacy_weights(plots)
    weights = plots.parse_numbers(PLAN_WEIGHT_FIELD)
    if "weight" in plots.columns:
        editable_weights = plots.parse_numbers("weight")
        require(
            np.allclose(editable_weights, weights, rtol=WEIGHT_TOLERANCE, atol=0, equal_nan=True),
            f"{plots.label} is a plan from planplots, but its fields weight and "
            f"{PLAN_WEIGHT_FIELD} differ. Set WEIGHT_FIELD to the one with the sampling weights.",
        )
    return weights if np.isfinite(weights).any() else None


def find_plan_strata(plots: Features) -> list[str] | None:
    """Return the stratum name of each plot, or None unless `plots` is a stratified plan.

    A row that was added to the plan has "".
    """
    names = {name.strip().lower() for name in plots.columns}
    if not {PLAN_WEIGHT_FIELD, PLAN_STRATUM_FIELD} <= names:
        return None
    return list(plots.read_strings(PLAN_STRATUM_FIELD))


def _find_legacy_weights(plots: Features) -> np.ndarray | None:
    """Recognize a plan from version 0.2.0: numbered plots, with one weight or two in ratio 4."""
    if not {"order", "weight"} <= plots.columns.keys():
        return None
    try:
        order, weights = plots.parse_numbers("order"), plots.parse_numbers("weight")
    except InputError:
        return None
    is_planned = np.isfinite(order) & np.isfinite(weights)
    order, planned_weights = order[is_planned], weights[is_planned]
    is_numbered = (order >= 1) & (order % 1 == 0)
    if len(set(order)) < 2 or not is_numbered.all() or planned_weights.min() <= 0:
        return None
    ratios = planned_weights / planned_weights.min()
    has_high_weight = np.isclose(ratios, LEGACY_WEIGHT_RATIO, rtol=WEIGHT_TOLERANCE)
    if not (has_high_weight | (ratios == 1)).all():
        return None
    if not {"latitude", "longitude"} <= plots.columns.keys():
        require(
            not has_high_weight.any(),
            f"The fields order and weight of {plots.label} resemble a plan from planplots, but "
            "latitude or longitude is missing. Set WEIGHT_FIELD to weight, or rename that field.",
        )
        return None
    # In a plan, each value of `order` has one location, which repeated visits may share.
    locations = np.array([plots.read_strings("latitude"), plots.read_strings("longitude")])
    locations = locations[:, is_planned]
    return weights if len(set(zip(order, *locations, strict=True))) == len(set(order)) else None
