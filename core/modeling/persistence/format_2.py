"""Migrate a model file from format 2 to format 3. Copied keys are validated on loading."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...json_reader import JsonReader, to_json_list
from ...products.reflectance import MAX_REFLECTANCE
from ..base.input_schema import STORED, UNDECLARED
from ..dataset.field_units import PERCENT
from ..dataset.limits import MAX_FIELDS
from ..estimators.ensemble_predictor import FieldScaling
from ..estimators.kernel_expansion import MAX_RANGE_COUNT, choose_lattice_step
from ..preprocessing.pipeline import MAX_STEPS
from .conformal_intervals import convert_interval, estimate_mean_uncertainty

LATTICE_STEPS_PER_RANGE = 12  # format 2 did not store the spacing of the spatial term's lattice


def migrate_format_2(document: JsonReader) -> JsonReader:
    """Return the model `document` converted from file format 2 to format 3."""
    content = document.content | migrate_inputs(document)
    if document.content.get("kind") == "fitted":
        content |= migrate_target(document) | migrate_errors(document) | migrate_ensemble(document)
        content |= migrate_intervals(JsonReader(content))
    return JsonReader(content)


def migrate_target(document: JsonReader) -> dict[str, Any]:
    """Add `units` to the key `target`. In format 2, classes, cover and RESCALE imply percent."""
    target = document.read_object("target")
    is_percent = target.read_string("style") != "measure" or target.read_boolean("rescale")
    units = [PERCENT if is_percent else ""] * len(target.read_strings("fields", MAX_FIELDS))
    return {"target": target.content | {"units": units}}


def migrate_errors(document: JsonReader) -> dict[str, Any]:
    """Add `sites` to the key `errors`. Plots in the same cell become visits to one site."""
    if not document.has_key("errors"):
        return {}
    errors = document.read_object("errors")
    plot_cells = np.floor(errors.read_array("places", -1, 2))
    _, site_indices = np.unique(plot_cells, axis=0, return_inverse=True)
    return {"errors": errors.content | {"sites": to_json_list(site_indices)}}


def migrate_intervals(document: JsonReader) -> dict[str, Any]:
    """Return `distributions`, and `errors` with the mean uncertainty for every plot."""
    if not document.has_key("intervals"):
        return {}
    field_count = len(document.read_object("target").read_strings("fields", MAX_FIELDS))
    intervals = document.read_objects_exactly("intervals", field_count)
    observed = predictions = np.zeros((0, field_count))
    migrated: dict[str, Any] = {}
    if document.has_key("errors"):
        errors = document.read_object("errors")
        observed = errors.read_array("observed", -1, field_count, allow_null=True)
        predictions = errors.read_array("estimates", *observed.shape, allow_null=True)
        uncertainties = list(map(estimate_mean_uncertainty, intervals)) * len(observed)
        migrated["errors"] = errors.content | {"uncertainties": uncertainties}
    distributions = map(convert_interval, intervals, observed.T, predictions.T)
    return migrated | {"distributions": [item.to_json() for item in distributions]}


def migrate_ensemble(document: JsonReader) -> dict[str, Any]:
    """Return the key `learner` of the ensemble or of kriging, with a group for each field."""
    estimator = document.read_object("learner")
    if estimator.content.get("method") not in ("ensemble", "kriging"):
        return {}
    fields = estimator.read_objects("fields", MAX_FIELDS)
    groups = [_migrate_ensemble_field(field, index) for index, field in enumerate(fields)]
    return {"learner": estimator.content | {"groups": groups}}


def _migrate_ensemble_field(field: JsonReader, index: int) -> dict[str, Any]:
    """Return the JSON of a `JointPredictor` that has only the format 2 `field`."""
    low, high = field.read_array("limits", 2)
    scaling = FieldScaling(
        offsets=np.array([field.read_number("mean")]),
        deviations=np.array([field.read_number("deviation")]),
        intercepts=np.array([field.read_number("level")]),
        is_square_root=np.zeros(1),
        tree_weights=np.array([field.read_number("tree_weight")]),
        uncertainty_factors=np.array([field.read_number("deviation")]),
        low=np.array([low]),
        high=np.array([high]),
    )
    group = field.content | {"fields": [index], "scaling": scaling.to_json()}
    if field.has_key("rough"):
        spatial = field.read_object("rough")
        rates = spatial.read_points("rates", 1, MAX_RANGE_COUNT)
        lattice_step = choose_lattice_step(rates, LATTICE_STEPS_PER_RANGE)
        group["spatial"] = spatial.content | {"lattice_step": lattice_step}
    return group


def migrate_inputs(document: JsonReader) -> dict[str, Any]:
    """Return the new values of the keys `inputs` and `variables`.

    Format 2 read band files as stored integers, and did not bound its vegetation indices.
    """
    inputs = document.read_object("inputs")
    band_maxima = inputs.read_array("high", -1, allow_null=True)
    quantities = [STORED if maximum > MAX_REFLECTANCE else UNDECLARED for maximum in band_maxima]
    migrated = {"inputs": inputs.content | {"quantities": quantities}}
    if document.content.get("kind") == "fitted":
        variables = document.read_object("variables")
        steps = list(map(_migrate_step, variables.read_objects("steps", MAX_STEPS, optional=True)))
        migrated["variables"] = variables.content | {"steps": steps}
    return migrated


def _migrate_step(step: JsonReader) -> dict[str, Any]:
    """Return a feature step as format 3 JSON, with its vegetation indices flagged as unbounded."""
    if step.content.get("step") == "ndvi":
        return step.content | {"bounded": False}
    if step.content.get("step") == "textures":
        layers = [
            layer.content | {"bounded": False} for layer in step.read_objects("layers", 2**31)
        ]
        return step.content | {"layers": layers}
    return step.content
