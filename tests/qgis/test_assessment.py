"""The inputs and outputs of assessaccuracy, and its chain with classify and planplots."""

import numpy as np
import pytest
from osgeo import gdal, ogr

from tools.files import (
    make_box_wkt,
    make_point_wkts,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)


@pytest.fixture
def class_map(tmp_path):
    """A 40 x 40 Byte map whose class 0 is a border, and 200 plots with 10 percent errors."""
    rng = np.random.default_rng(0)
    classes = np.pad(rng.integers(1, 3, (30, 30), np.uint8), 5)
    rows, cols = rng.integers(0, 40, (2, 200))
    reference = np.where(rng.random(200) < 0.1, 2, classes[rows, cols])
    plots = write_vector(tmp_path / "plots.gpkg", make_point_wkts(rows, cols), truth=reference)
    return {"INPUT": write_raster(tmp_path / "map.tif", classes), "PLOTS": plots, "FIELD": "truth"}


def test_strata_as_raster_and_as_polygons_give_the_same_estimates(run, class_map, tmp_path):
    halves = [make_box_wkt(0, 0, 10, 40), make_box_wkt(10, 0, 40, 40)]
    polygons = write_vector(tmp_path / "halves.gpkg", halves, name=["north", "<b>south"])
    raster = write_raster(tmp_path / "halves.tif", np.uint8(np.indices((40, 40))[0] >= 10))
    expected = read_table(run("assessaccuracy", **class_map, STRATA=raster)["OUTPUT"])
    results = run(
        "assessaccuracy",
        **class_map,
        STRATA=polygons,
        STRATA_FIELD="name",
        ZONES=polygons,
        ZONE_FIELD="name",
        MATRIX=tmp_path / "matrix.csv",
        REPORT=tmp_path / "report.html",
    )
    rows = read_table(results["OUTPUT"])
    assert [row["zone"] for row in rows[::3]] == ["north", "<b>south", "all"]
    assert [row | {"shape": None} for row in rows[6:]] == expected
    assert expected[0]["map_ha"] == pytest.approx(700 * 0.09)
    assert results["ACCURACY"] == expected[0]["overall_accuracy"]
    assert sum(int(row["count"]) for row in read_table(results["MATRIX"])) == 200
    assert "<b>south" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_quantity_has_an_empty_matrix(run, class_map, tmp_path):
    """A continuous map gets an RMSE, but no overall accuracy and no rows in the error matrix."""
    outputs = {"MATRIX": tmp_path / "matrix.csv", "REPORT": tmp_path / "report.html"}
    results = run("assessaccuracy", **class_map, MAP_TYPE="quantity", **outputs)
    (row,) = read_table(results["OUTPUT"])
    assert (results["ACCURACY"], results["RMSE"]) == (None, row["rmse"])
    assert read_table(outputs["MATRIX"]) == []


def label_plan(plan_path, truth_path, names):
    """Fill the plan's reference field with the name of the class of `truth_path` at each plot."""
    truth = read_raster(truth_path)[0]
    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), ogr.Open(str(plan_path), update=1) as dataset:
        to_cell = gdal.InvGeoTransform(gdal.Info(str(truth_path), format="json")["geoTransform"])
        layer = dataset.GetLayer()
        for feature in list(layer):
            col, row = gdal.ApplyGeoTransform(to_cell, *feature.geometry().GetPoint_2D())
            feature["reference"] = names[truth[int(row), int(col)]]
            layer.SetFeature(feature)


@pytest.mark.slow
def test_classify_plan_label_and_assess_north_carolina(run, data, tmp_path):
    directory = data / "north_carolina"
    training, truth_path = directory / "training_polygons.gpkg", directory / "landcover_strata.tif"
    names = {row["id"]: row["label"] for row in read_table(training)}
    image = [directory / "landsat7_2000.tif"]
    class_map = run("classify", INPUT=image, TRAINING=training, CLASS_FIELD="label")["OUTPUT"]
    plan = run("planplots", INPUT=[class_map], STRATA=class_map, COUNT=500)["OUTPUT"]
    arguments = {"INPUT": class_map, "PLOTS": plan, "FIELD": "reference"}
    assert "500 no reference" in run.get_error_message("assessaccuracy", **arguments)

    label_plan(plan, truth_path, names)
    results = run("assessaccuracy", **arguments, CONFIDENCE=99, REPORT=tmp_path / "report.html")
    assert "the map's classes as strata" in run.log
    truth = read_raster(truth_path)[0][~np.isnan(read_raster(class_map)[0])]
    true_hectares = {name: (truth == code).sum() * 28.5**2 / 1e4 for code, name in names.items()}
    rows = read_table(results["OUTPUT"])
    assert {row["class"] for row in rows} == set(true_hectares)
    for row in rows:
        assert row["area_lower"] <= true_hectares[row["class"]] <= row["area_upper"]
    assert "Olofsson" in (tmp_path / "report.html").read_text(encoding="utf-8")
