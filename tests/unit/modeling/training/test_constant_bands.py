"""Cells are outside the area of applicability where they differ in a band that the plots share."""

import numpy as np
import pytest

from landgrain.core import apply_model, representativeness, save_model, upscale_plots
from tests.support.inputs.plot_values import BIOMASS, IMAGE, PLOTS, SIDE, read_plots

WEST_PLOTS = PLOTS[PLOTS[:, 1] < 40]
IS_EAST = np.indices((SIDE, SIDE))[1] >= 40


def fit_west(band, method="kriging"):
    """Append `band` to IMAGE, fit biomass on WEST_PLOTS, and return (image, result details)."""
    image, fields = np.vstack([IMAGE, [band]]), {"y": read_plots(BIOMASS, WEST_PLOTS)}
    return image, upscale_plots(image, WEST_PLOTS, fields, method=method, threads=1).details


@pytest.mark.parametrize(
    ("method", "noise"), [("kriging", 0), ("kriging", 0.01), ("forest", 0), ("idw", 0)]
)
def test_cells_that_differ_in_a_band_constant_at_the_plots_are_not_applicable(
    method, noise, tmp_path
):
    """If all plots share a band value, cells with another are outside the area of applicability."""
    image, details = fit_west(
        IS_EAST + np.random.default_rng(0).normal(0, noise, IS_EAST.shape), method
    )
    save_model(details.model, tmp_path / "model.json")
    for result in (details, apply_model(image, tmp_path / "model.json", threads=1).details):
        inside = np.asarray(result.applicability(1))[2]
        assert not inside[IS_EAST].any()
        assert inside[~IS_EAST].mean() > 0.7


def test_constant_band_excludes_no_cell_from_the_area_of_applicability():
    _, details = fit_west(np.full((SIDE, SIDE), 0.1))
    assert np.asarray(details.applicability(1))[2].mean() > 0.7


def test_representativeness_excludes_cells_that_differ_in_one_constant_band_of_many():
    image = np.vstack([np.random.default_rng(0).normal(size=(30, SIDE, SIDE)), [IS_EAST]])
    inside = np.asarray(representativeness(image, WEST_PLOTS, new_plots=0, threads=1))[2]
    assert not inside[IS_EAST].any()
    assert inside[~IS_EAST].mean() > 0.7
