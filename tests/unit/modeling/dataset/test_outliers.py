import logging

import numpy as np
import pytest

from landgrain.core import InputError, upscale_plots
from landgrain.core.modeling.dataset.outliers import find_outliers
from landgrain.core.modeling.dataset.samples import sample_plots
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.file import open_raster
from landgrain.core.vector.reading import read_features
from tests.support.inputs.plot_values import BIOMASS, FAST_OPTIONS, IMAGE, PLOTS, read_plots

PREDICTORS = IMAGE[:, PLOTS[:, 0], PLOTS[:, 1]].T


def list_errors(values, predictors=PREDICTORS):
    """Return the sorted indices of the plots that `find_outliers` flags as data errors."""
    return sorted(item.plot_index for item in find_outliers(values, predictors) if item.is_error)


@pytest.mark.parametrize("factor", [10, 1000, -10])
def test_mistyped_value_is_flagged_as_an_outlier_at_any_plot_index(factor):
    for index in range(0, 60, 3):
        values = read_plots(BIOMASS)
        values[index] *= factor
        assert list_errors(values) == [index]


def test_several_tenfold_errors_and_a_value_ten_times_too_small_are_detected():
    values = read_plots(BIOMASS)
    values[[4, 9, 30]] *= 10
    assert list_errors(values) == [4, 9, 30]
    levels = 1500 + read_plots(BIOMASS) / 5
    levels[8] /= 10
    assert list_errors(levels) == [8]


def test_in_range_value_that_contradicts_its_predictors_is_flagged_as_an_outlier():
    values = 50 + 48 * np.tanh(PREDICTORS[:, 0] / 2) + np.random.default_rng(0).normal(0, 1, 60)
    index = values.argmin()
    values[index] = values.max() - 1
    assert list_errors(values) == [index]


def test_a_mistyped_value_is_found_among_many_plots():
    rng = np.random.default_rng(1)
    predictors = rng.normal(size=(2000, 3))
    values = 200 + 30 * predictors[:, 0] + rng.normal(0, 10, 2000)
    values[1234] *= 10
    assert list_errors(values, predictors) == [1234]


def test_no_outliers_are_flagged_in_lognormal_zero_inflated_or_count_data():
    rng = np.random.default_rng(0)
    for _ in range(15):
        tail = rng.lognormal(3, 1, 60)
        for values in (tail, np.where(rng.random(60) < 0.7, 0, tail), rng.poisson(0.8, 60) * 1.0):
            assert list_errors(values) == []


def test_the_run_stops_and_names_the_plot_unless_outliers_are_kept(caplog):
    values = read_plots(BIOMASS)
    values[17] *= 10
    with pytest.raises(InputError, match=r"Field y .* feature 17 has .* t/ha.*KEEP_OUTLIERS"):
        upscale_plots(IMAGE, PLOTS, {"y": values}, units="t/ha", **FAST_OPTIONS)
    with caplog.at_level(logging.INFO, "landgrain"):
        result = upscale_plots(IMAGE, PLOTS, {"y": values}, keep_outliers=True, **FAST_OPTIONS)
    assert "feature 17 has" in caplog.text
    assert result.details.points["observed"][17] == values[17]


@pytest.mark.parametrize(
    ("name", "field"),
    [("meuse", "zinc"), ("mongon", "total_cover"), ("xuancheng", "som"), ("amhara", "som")],
)
def test_no_outliers_are_flagged_in_real_skewed_field_data(data, name, field):
    source = open_raster(str(data / name / "predictors.tif"))
    with Engine(1) as engine:
        plots = read_features(data / name / "plots.gpkg", "plots", source.grid)
        samples = sample_plots(source, plots, [field], engine)
    assert list_errors(samples.values[:, 0], samples.average_by_plot(samples.cells)) == []
