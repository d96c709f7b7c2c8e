"""The accuracy of the joint model: several fields, species, and many collinear bands."""

import sys
from importlib import import_module

import numpy as np

from tools.harness import SHARED

from .measure import ResultTable


def run_suite() -> None:
    """Print the scores of the shared trials, which hold the data sets and the peers."""
    sys.path.append(str(SHARED / "trials"))
    maps, multi_output = import_module("maps"), import_module("multi_output")
    table = ResultTable("Data", "Score", "Landgrain", "Peer")
    table.print_row("`berlin`, six covers", "R²", f"{multi_output.score_fractions():.3f}", "")
    for name in ("vaud", "cerrado"):
        forests, landgrain = multi_output.score_species(SHARED / "data" / name)
        table.print_row(f"`{name}`", "AUC", f"{landgrain:.3f}", f"Random forests: {forests:.3f}")
    fields = ("basal_area", "stem_density", "mean_diameter")
    surveys = [(field, *maps.surveyed("quatre_montagnes", field)) for field in fields]
    for field, scores in maps.against_plots(surveys).items():
        landgrain, kriging = np.round([scores["landgrain"], scores["kriging"]], 3)
        table.print_row(f"`quatre_montagnes {field}`", "R²", landgrain, f"Kriging: {kriging}")
