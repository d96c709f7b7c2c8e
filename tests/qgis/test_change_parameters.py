"""STABLE_AREAS, CLOUDS and the report's summary, through Processing."""

import numpy as np

from tests.support.inputs import change_scenarios as scenarios
from tools.files import make_box_wkt, make_point_wkts, read_table, write_raster, write_vector


def test_confidence_interval_contains_the_true_change_with_stable_areas_and_a_cloud_mask(
    run, tmp_path
):
    scene, rng = scenarios.make_scene(0), np.random.default_rng(0)
    rows, columns = np.indices(scene.cover.shape)
    later, cover = scenarios.mix_with_endmember(scene, rows >= 10, 0.2)
    is_cloudy = columns >= 42
    later = np.where(is_cloudy, 0.7, 1.1 * scenarios.add_noise(later, rng))
    before, model = write_raster(tmp_path / "before.tif", scene.image), tmp_path / "model.json"
    cells = rng.integers(0, 48, (2, 60))
    plots = write_vector(
        tmp_path / "plots.gpkg", make_point_wkts(*cells), woody=scene.cover[tuple(cells)]
    )
    options = {"FIELDS": "woody", "METHOD": "kriging", "UNITS": "percent"}
    run("upscaleplots", INPUT=before, PLOTS=plots, MODEL=model, **options)
    parameters = {
        "BEFORE": before,
        "AFTER": write_raster(tmp_path / "after.tif", later),
        "MODEL": model,
        "CLOUDS": write_raster(tmp_path / "clouds.tif", is_cloudy.astype(np.uint8)),
        "ESTIMATES": tmp_path / "estimates.gpkg",
        "REPORT": tmp_path / "report.html",
    }
    run("mapchange", **parameters)
    assert "allow for both explanations" in parameters["REPORT"].read_text()

    stable_areas = write_vector(tmp_path / "stable.gpkg", [make_box_wkt(0, 0, 10, 48)])
    change = run.read_output("mapchange", **parameters, STABLE_AREAS=stable_areas)
    np.testing.assert_array_equal(np.isnan(change[0]), is_cloudy)
    (row,) = read_table(parameters["ESTIMATES"])
    assert 0 < row["lower"] <= np.mean((cover - scene.cover)[~is_cloudy]) <= row["upper"]
    page = parameters["REPORT"].read_text()
    assert "allow for both explanations" not in page
    assert "percentage points" in page


def test_remeasured_plots_estimate_the_field_that_their_columns_name(run, tmp_path):
    scene, rng = scenarios.make_scene(0), np.random.default_rng(0)
    later, cover = scenarios.mix_with_endmember(scene, np.ones(scene.cover.shape), 0.1)
    cells = rng.integers(0, 48, (2, 40))
    woody = scene.cover[tuple(cells)]
    columns = {"open": 100 - woody, "woody": woody, "woody_2025": cover[tuple(cells)]}
    plots = write_vector(tmp_path / "plots.gpkg", make_point_wkts(*cells), **columns)
    before, model = write_raster(tmp_path / "before.tif", scene.image), tmp_path / "model.json"
    options = {"FIELDS": ["open", "woody"], "METHOD": "kriging", "UNITS": "percent"}
    run("upscaleplots", INPUT=before, PLOTS=plots, MODEL=model, **options)
    outputs = {"ESTIMATES": tmp_path / "estimates.gpkg", "REPORT": tmp_path / "report.html"}
    run(
        "mapchange",
        BEFORE=before,
        AFTER=write_raster(tmp_path / "after.tif", scenarios.change_illumination(later, rng)),
        MODEL=model,
        PLOTS=plots,
        BEFORE_FIELD="woody",
        AFTER_FIELD="woody_2025",
        CONFIDENCE=95,
        **outputs,
    )
    open_row, woody_row = read_table(outputs["ESTIMATES"])
    assert (open_row["estimator"], woody_row["estimator"]) == ("model-based", "model-assisted")
    assert 0 < woody_row["lower"] <= np.mean(cover - scene.cover) <= woody_row["upper"]
    page = outputs["REPORT"].read_text()
    assert "95% confidence interval" in page
    assert "remeasured plots. It is design-based" in page
