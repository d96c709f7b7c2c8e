"""Each attribute of a result that the manual of release 0.2.0 names still exists."""

from operator import attrgetter

import numpy as np
import pytest

from landgrain import core

IMAGE = np.random.default_rng(0).random((3, 40, 50))
PLOTS = np.random.default_rng(1).integers(5, 35, (30, 2))
FIELDS = {"cover": 100 * IMAGE[0][tuple(PLOTS.T)]}
LABELS = 1 * (FIELDS["cover"] > 50)
AREA = np.pad(np.ones((4, 4), bool), ((10, 26), (10, 36)))
DATES = ["2024-03-01", "2024-05-01", "2024-08-01"]


def fit_cover():
    """Return the `details` of a kriging model of cover, fitted on PLOTS."""
    return core.upscale_plots(IMAGE, PLOTS, FIELDS, method="kriging").details


CASES = {
    "model scores.to_pandas points importance.table interval applicability "
    "validation.headline.score": fit_cover,
    "season": lambda: core.time_series(IMAGE, dates=DATES).details,
    "domain_value": lambda: core.structural_diversity(IMAGE).details,
    "examples": lambda: core.woody_cover(IMAGE, plots=PLOTS, fields=FIELDS).details,
    "features.columns models.columns scales.table": lambda: (
        core.texture_models(IMAGE, PLOTS, FIELDS, windows=[3, 5], permutations=0).details
    ),
    "classes accuracy scores probability": lambda: core.classify(IMAGE, PLOTS, LABELS).details,
    "matched matrix evaluation model": lambda: core.land_use_proxy(IMAGE, AREA, classes=4).details,
    "table chance marked": lambda: core.evaluate_proxy(AREA, PLOTS),
    "centres inertia model": lambda: core.kmeans(IMAGE).details,
    "covered proposed": lambda: core.representativeness(IMAGE, PLOTS).details,
    "estimates": lambda: core.map_change(IMAGE, IMAGE, fit_cover().model).details,
    "cells rows to_pandas": lambda: core.plan_plots(IMAGE, 10),
    "polygons": lambda: core.find_patches(IMAGE[0]),
}


@pytest.mark.parametrize("attribute_paths", CASES)
def test_documented_attributes_exist(attribute_paths):
    result = CASES[attribute_paths]()
    for path in attribute_paths.split():
        parent_path, _, name = path.rpartition(".")
        parent = attrgetter(parent_path)(result) if parent_path else result
        assert hasattr(parent, name), path
