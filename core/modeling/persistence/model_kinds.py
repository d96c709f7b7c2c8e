"""Find the class that loads each `kind` of model file."""

from __future__ import annotations

from importlib import import_module

from ...json_reader import JsonReader
from ..base.model import MODEL_CLASSES, Model

# Like an entry point, each value names the module under `core` whose import registers the kind.
# It is imported on first use, so this package has no import-time dependency on any workflow.
REGISTERING_MODULES = {
    "kmeans": "modeling.clustering.clusters",
    "fitted": "modeling.training.supervised_model",
    "communities": "workflows.map_communities.model",
    "srpc": "workflows.land_use_proxy.workflow",
}


def find_model_class(document: JsonReader) -> type[Model]:
    """Return the registered class for the key `kind`. Raise `SchemaError` for an unknown kind."""
    kind = document.read_choice("kind", (*MODEL_CLASSES, *REGISTERING_MODULES))
    if kind not in MODEL_CLASSES:
        import_module(f"...{REGISTERING_MODULES[kind]}", __package__)
    return MODEL_CLASSES[kind]
