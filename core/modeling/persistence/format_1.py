"""Migrate a model file from format 1 to format 2. Copied keys are validated on loading."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...json_reader import JsonReader
from ...raster.source import MAX_BANDS
from ..dataset.limits import MAX_FIELDS
from ..training.predictive_distribution import UNBOUNDED_SCALE


def migrate_format_1(document: JsonReader) -> JsonReader:
    """Convert the kinds "idw", "linear" and "trees" to the single supervised kind "fitted"."""
    kind = document.read_choice("kind", ("kmeans", "srpc", "idw", "linear", "trees"))
    if kind in ("kmeans", "srpc"):
        return document
    content = document.content
    fields = ("cover",) if kind == "trees" else document.read_strings("fields", MAX_FIELDS)
    no_bounds = [None] * len(fields)
    target = {"fields": list(fields), "low": no_bounds, "high": no_bounds, "style": "measure"}
    estimator = content | {"method": kind}
    applicability = [content.get("applicability")]
    steps = []
    intervals = None
    if kind == "linear":
        steps = [document.read_object("textures").content | {"step": "textures"}]
        applicability = content.get("applicability")  # already a list, with one area per field
    if kind == "trees":
        target |= {"low": [0], "high": [100], "style": "cover"}
        steps = _migrate_woody_cover_steps(document)
        estimator = _migrate_forest(document)
        intervals = [_migrate_prediction_interval(document)]
    return JsonReader(
        {
            "kind": "fitted",
            "inputs": content.get("inputs"),
            "variables": {"steps": steps},
            "learner": estimator,
            "target": target | {"rescale": kind == "idw" and document.read_boolean("rescale")},
            "applicability": applicability,
            "intervals": intervals,
        }
    )


def _migrate_prediction_interval(document: JsonReader) -> dict[str, Any]:
    """Return the format 2 JSON of the prediction interval in a format 1 woody cover model."""
    width = UNBOUNDED_SCALE
    if document.has_key("width"):
        width = document.read_number("width", 0, UNBOUNDED_SCALE)
    floor = document.read_number("floor", 1e-30, UNBOUNDED_SCALE)
    return {"width": width, "floor": floor, "unit": 1, "level": 1, "slope": 0, "per_unknown": 0}


def _migrate_woody_cover_steps(document: JsonReader) -> list[dict[str, Any]]:
    """Return the format 2 feature steps (NDVI, focal statistics) of a format 1 cover model."""
    steps = []
    if document.has_key("red_nir"):
        steps.append({"step": "ndvi", "bands": document.content["red_nir"]})
    band_names = document.read_object("inputs").read_strings("names", MAX_BANDS)
    if window_size := document.read_integer("context", 0, 2**31):
        focal_step = {
            "step": "context",
            "side": window_size,
            "gaps": document.read_boolean("gaps"),
            "first": 0,
            "count": len(band_names) + len(steps),
            "scales": 1,
            "slopes": False,
        }
        steps.append(focal_step)
    return steps


def _migrate_forest(document: JsonReader) -> dict[str, Any]:
    """Return the format 2 JSON of the tree estimator in a format 1 model."""
    trees = []
    for tree in document.read_objects("trees", 2**31):
        # Format 1 stores a flag for each node, and format 2 the indices of the flagged nodes.
        flagged_nodes = np.flatnonzero(tree.read_indices("missing_right", -1, 2)).tolist()
        trees.append(tree.content | {"missing_right": flagged_nodes or None})
    forest = {
        "median": document.read_boolean("median"),
        "gaps": document.read_boolean("gaps"),
        "trees": trees,
    }
    return {"method": "median_cart" if forest["median"] else "forest", "forests": [forest]}
