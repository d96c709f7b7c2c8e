"""The choice of sample and estimator, and the reasons for empty or widened intervals."""

import json
from dataclasses import replace

import numpy as np
import pytest

from landgrain.core import classify, estimate_totals, load_model, save_model, upscale_plots
from landgrain.core.json_reader import JsonReader
from landgrain.core.modeling.persistence.format_2 import migrate_errors
from landgrain.core.modeling.reporting.area_summary import summarize_area
from landgrain.core.modeling.training.out_of_fold import OutOfFoldRecords
from tests.support.inputs.area_estimation import (
    QUANTITY,
    SIDE,
    draw_cells,
    estimate_area,
    fit_line,
    get_values,
    make_field,
)
from tools.files import make_box_wkt, make_point_wkts, write_raster, write_vector

RNG = np.random.default_rng(0)
IMAGE = np.float32([make_field(RNG, 3), make_field(RNG, 2)])
HEIGHT = 25 + 4 * IMAGE[0] + 2 * make_field(RNG, 0.7)
CELLS = draw_cells(RNG, 60)
COLUMNS = np.indices((SIDE, SIDE))[1]


def fit_height(image, cells):
    """Return a kriging model of HEIGHT, fitted on `image` at the (row, column) `cells`."""
    values = {"y": get_values(HEIGHT, cells)}
    return upscale_plots(image, cells, values, method="kriging", threads=1).details.model


@pytest.fixture(scope="module")
def model():
    """Return a kriging model of HEIGHT, fitted on IMAGE at CELLS."""
    return fit_height(IMAGE, CELLS)


def test_estimator_is_model_assisted_on_the_training_raster_and_model_based_on_a_changed_one(model):
    same, rounded, later = (
        estimate_totals(image, model) for image in (IMAGE, IMAGE.round(3), IMAGE + 0.1)
    )
    assert same["estimator"][0] == rounded["estimator"][0] == "model-assisted"
    assert later["estimator"][0] == "model-based"
    assert "another date" in later["note"][0]
    assert later["upper"] - later["lower"] > same["upper"] - same["lower"]


def test_confidence_interval_covers_a_band_shift_that_normalization_removes(model):
    later = IMAGE + np.float32([0.8, 0])[:, None, None]
    table = estimate_totals(later, model, match_to=IMAGE)
    assert table["mean"][0] == pytest.approx(HEIGHT.mean(), abs=1)
    assert table["lower"][0] < HEIGHT.mean() < HEIGHT.mean() + 4 * 0.8 < table["upper"][0]


def test_zone_outside_area_of_applicability_has_no_interval_and_widens_the_overall_interval():
    is_lake = COLUMNS < 8
    image = np.where(is_lake, IMAGE / 10 + 6, IMAGE)
    model = fit_height(image, draw_cells(np.random.default_rng(1), 60, ~is_lake))
    table = estimate_totals(image, model, zones=np.array([is_lake, COLUMNS > 20]))
    assert np.isnan([table["lower"][0], table["total_upper"][0]]).all()
    assert "area of applicability" in table["note"][0]
    assert table["estimator"].tolist() == ["model-based", "model-assisted", "model-based"]
    assert table["upper"][1] - table["lower"][1] < 2
    assert table["lower"][2] < np.where(is_lake, 0, HEIGHT).mean() < table["upper"][2]


def test_repeated_visits_give_the_interval_of_one_visit(model):
    single_visit = estimate_totals(IMAGE, model)
    arrays = (np.tile(array, (5, 1)) for array in model.out_of_fold[:3])
    visits = OutOfFoldRecords(*arrays, sites=np.tile(np.arange(60), 5))
    repeated = estimate_totals(IMAGE, replace(model, out_of_fold=visits))
    for name in ("mean", "lower", "upper"):
        assert repeated[name] == pytest.approx(single_visit[name])


def test_migrating_a_format_2_model_gives_plots_in_the_same_cell_the_same_site_id():
    document = JsonReader({"errors": {"places": [1.2, 3.5, 7.5, 7.5, 1.9, 3.1]}})
    assert migrate_errors(document)["errors"]["sites"] == [0, 1, 0]


def test_weighted_test_plots_are_saved_with_the_model_and_correct_the_estimated_mean(tmp_path):
    image = write_raster(tmp_path / "image.tif", IMAGE)
    training_cells = draw_cells(np.random.default_rng(2), 40, COLUMNS < 20)
    test_cells = draw_cells(np.random.default_rng(3), 80)
    test_cells = test_cells[~(test_cells[:, None] == training_cells).all(axis=2).any(axis=1)]
    weights = np.linspace(0.5, 1.5, len(test_cells)) * SIDE**2 * 0.09 / len(test_cells)
    observed = get_values(HEIGHT, test_cells)
    result = upscale_plots(
        image,
        write_vector(
            tmp_path / "plots.gpkg",
            make_point_wkts(*training_cells.T),
            y=get_values(HEIGHT, training_cells) + 5,
        ),
        "y",
        test_plots=write_vector(
            tmp_path / "tests.gpkg", make_point_wkts(*test_cells.T), y=observed, hectares=weights
        ),
        weight_field="hectares",
        method="kriging",
    )
    save_model(result.details.model, tmp_path / "model.json")
    assert "test_plots" in json.loads((tmp_path / "model.json").read_text())["errors"]
    table = estimate_totals(image, load_model(tmp_path / "model.json"))
    mapped = np.asarray(result)[0]
    correction = np.average(observed - get_values(mapped, test_cells), weights=weights)
    assert (table["estimator"][0], table["plots"][0]) == ("model-assisted", len(test_cells))
    assert table["mean"][0] == pytest.approx(mapped.mean() + correction, abs=1e-3)


def test_hand_drawn_training_polygons_give_no_interval_and_a_note_naming_test_plots(tmp_path):
    """Polygons are not a probability sample, so the note recommends independent test plots."""
    classes = (COLUMNS > 30).astype(np.int64)
    image = write_raster(tmp_path / "image.tif", IMAGE / 3 + classes)
    corners = np.mgrid[2:60:12, 2:60:12].reshape(2, -1).T
    shapes = [make_box_wkt(*corner, *corner + 3) for corner in corners]
    polygons = write_vector(tmp_path / "drawn.gpkg", shapes, code=get_values(classes, corners))
    table = estimate_totals(image, classify(image, polygons, "code").details.model)
    assert np.isnan([table["lower"], table["upper"]]).all()
    assert all("TEST_PLOTS" in note for note in table["note"])


@pytest.mark.parametrize("are_clear_cases", [False, True])
def test_training_points_give_an_interval_unless_sampled_only_far_from_the_class_boundary(
    are_clear_cases,
):
    mask = abs(IMAGE[0]) > 0.7 if are_clear_cases else None
    cells = draw_cells(np.random.default_rng(4), 120, mask)
    labels = np.where(get_values(HEIGHT, cells) > 25, "forest", "open")
    table = estimate_totals(IMAGE, classify(IMAGE, cells, labels).details.model)
    assert np.isnan(table["lower"]).tolist() == [are_clear_cases] * 2


@pytest.mark.parametrize(
    ("unit", "suffix", "has_hectares"),
    [("t/ha", " t/ha", False), ("percent", "%", True), ("", "", False)],
)
def test_area_summary_shows_the_unit_on_the_mean_and_both_confidence_limits(
    unit, suffix, has_hectares
):
    mapped, records = fit_line(IMAGE[0], CELLS, get_values(HEIGHT, CELLS))
    means = estimate_area(mapped.mean(), records)
    sentence = summarize_area(replace(QUANTITY, units=(unit,)), 200.0, means, 12, "plots")[0]
    mean, lower, upper = (f"{limit[0, 0]:.1f}{suffix}" for limit in means[:3])
    assert f"{mean} (90% confidence interval {lower} to {upper})" in sentence
    assert (f"which is {2 * means.mean[0, 0]:.1f} ha" in sentence) == has_hectares
