"""Landgrain's Python API, which does not need QGIS.

A raster argument is a path, a list of paths, a (band, row, column) array or a `DataArray`. A
feature argument is a path, a GeoDataFrame, or (n, 2) rows and columns. A raster result is a `Map`,
with NaN for nodata.
"""

from importlib import import_module
from typing import Any

# Workflows are imported lazily, because QGIS imports this package for the parameter declarations
# even when numba is not installed.
_WORKFLOW_NAMES = (
    "prepare_scene",
    "time_series",
    "glcm_textures",
    "polygon_textures",
    "structural_diversity",
    "upscale_plots",
    "woody_cover",
    "texture_models",
    "classify",
    "map_communities",
    "land_use_proxy",
    "evaluate_proxy",
    "cover_fraction",
    "kmeans",
    "representativeness",
    "spatial_folds",
    "apply_model",
    "estimate_totals",
    "assess_accuracy",
    "map_change",
    "map_trend",
    "plan_plots",
    "find_patches",
)
_MODULE_BY_NAME = {
    **{name: f".workflows.{name}.workflow" for name in _WORKFLOW_NAMES},
    "save_model": ".modeling.persistence.model_file",
    "load_model": ".modeling.persistence.model_file",
    "open_raster": ".raster.file",
    "Map": ".arrays",
    "Table": ".vector.table",
    "Grid": ".raster.grid",
    "ArraySource": ".raster.source",
    "InputError": ".errors",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
