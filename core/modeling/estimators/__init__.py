"""The registry of estimators. The provider imports it, so it loads each class only on demand."""

from collections import ChainMap
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import Estimator

# The estimators that every mapping tool offers as METHOD. The first is the default.
GENERAL_ESTIMATORS = {
    "ensemble": "ensemble.EnsembleRegressor",
    "forest": "forest.ForestRegressor",
    "kriging": "kriging.KrigingRegressor",
}
# The estimators that only one tool offers.
TOOL_ESTIMATORS = {
    "idw": "idw.IdwRegressor",
    "median_cart": "median_cart.MedianCartRegressor",
    "linear": "best_subset.BestSubsetRegressor",
    "classifier": "classifier.ForestClassifier",
}
ESTIMATORS = ChainMap(GENERAL_ESTIMATORS, TOOL_ESTIMATORS)


def load_estimator_class(method: str) -> "type[Estimator]":
    module_name, class_name = ESTIMATORS[method].split(".")
    return getattr(import_module(f".{module_name}", __name__), class_name)
