"""The outputs of planplots, and the use of its weights by a model."""

import numpy as np
import pytest
from osgeo import ogr

from landgrain.core import load_model
from tests.support.inputs.plan import IMAGE, STRATA
from tools.files import make_box_wkt, read_table, write_raster, write_vector


def test_a_plan_respects_area_and_mask_exports_gpx_and_weights_the_model(run, tmp_path):
    """Planned plots lie within AREA and MASK, are written as GPX, and carry sampling weights.

    A model that is fitted on those plots uses the weights.
    """
    image, is_accessible = write_raster(tmp_path / "a.tif", IMAGE), np.ones((40, 50), "u1")
    is_accessible[:, 20:30] = 0
    arguments = {
        "INPUT": image,
        "COUNT": 20,
        "AREA": write_vector(tmp_path / "area.gpkg", [make_box_wkt(10, 5, 30, 45)]),
        "MASK": write_raster(tmp_path / "mask.tif", is_accessible),
    }
    results = run("planplots", **arguments, GPX=tmp_path / "p.gpx", REPORT=tmp_path / "r.html")
    rows = read_table(results["OUTPUT"])
    assert [row["order"] for row in rows] == list(range(1, 21))
    assert [row["weight"] for row in rows] == pytest.approx([20 * 30 * 0.09 / 20] * 20)
    assert f"{rows[0]['latitude']:.6f}" in (tmp_path / "r.html").read_text()
    run("planplots", **arguments, OUTPUT=tmp_path / "q.gpx")
    assert (tmp_path / "q.gpx").read_bytes() == (tmp_path / "p.gpx").read_bytes()
    with ogr.ExceptionMgr():
        accessible_boxes = [
            ogr.CreateGeometryFromWkt(make_box_wkt(10, left, 30, left + 15)) for left in (5, 30)
        ]
        for row, waypoint in zip(rows, read_table(tmp_path / "p.gpx"), strict=True):
            assert any(map(ogr.CreateGeometryFromWkt(row["shape"]).Within, accessible_boxes))
            location = ogr.CreateGeometryFromWkt(waypoint["shape"]).GetPoint_2D()
            assert location == pytest.approx((row["longitude"], row["latitude"]), abs=1e-7)
            assert int(waypoint["name"]) == row["order"]

    columns = {name: [row[name] for row in rows] for name in rows[0] if name != "shape"}
    plots = write_vector(tmp_path / "plots.gpkg", [row["shape"] for row in rows], **columns)
    fit_arguments = {
        "INPUT": image,
        "PLOTS": plots,
        "MODEL": tmp_path / "m.json",
        "METHOD": "kriging",
    }
    run("upscaleplots", **fit_arguments, FIELDS="latitude")
    assert load_model(fit_arguments["MODEL"]).out_of_fold.weights == pytest.approx(
        columns["weight"]
    )
    survey = {name: columns[name] for name in ("order", "latitude", "longitude")}
    shapes, masses = [row["shape"] for row in rows], np.linspace(3, 9, 20)
    fit_arguments["PLOTS"] = write_vector(tmp_path / "survey.gpkg", shapes, weight=masses, **survey)
    run("upscaleplots", **fit_arguments, FIELDS="latitude")
    assert load_model(fit_arguments["MODEL"]).out_of_fold.weights is None


def test_polygon_strata_and_a_target_error_give_a_plan_with_an_error_curve(run, tmp_path):
    names = ["<b>wet</b>", "dry"]
    boxes = [make_box_wkt(0, 0, 40, 10), make_box_wkt(0, 10, 40, 45)]
    results = run(
        "planplots",
        INPUT=write_raster(tmp_path / "a.tif", IMAGE),
        STRATA=write_vector(tmp_path / "strata.gpkg", boxes, habitat=names),
        STRATA_FIELD="habitat",
        USERS_ACCURACY="70,90",
        TARGET_ERROR=8,
        REPORT=tmp_path / "r.html",
    )
    rows = read_table(results["OUTPUT"])
    hectares = [sum(row["weight"] for row in rows if row["stratum"] == name) for name in names]
    assert hectares == pytest.approx([40 * 10 * 0.09, 40 * 35 * 0.09])
    assert {row["reference"] for row in rows} == {None}
    assert "excludes 18 ha" in run.log
    page = (tmp_path / "r.html").read_text()
    assert "Error against sample size" in page
    assert f"With {len(rows)} plots" in page
    assert "<b>wet" not in page


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_a_labelled_stratified_plan_is_assessed_and_mapped_unchanged(run, tmp_path, suffix):
    image = write_raster(tmp_path / "a.tif", IMAGE)
    classes = write_raster(tmp_path / "classes.tif", STRATA.astype(np.uint8))
    plan = tmp_path / f"plan.{suffix}"
    run("planplots", INPUT=image, STRATA=classes, COUNT=45, ALLOCATION="equal", OUTPUT=plan)
    with ogr.ExceptionMgr(), ogr.Open(str(plan), update=True) as dataset:
        layer = dataset.GetLayer()
        for feature in list(layer):
            feature["reference"] = feature["stratum"]
            layer.SetFeature(feature)

    assessment = run("assessaccuracy", INPUT=classes, PLOTS=plan, FIELD="reference")
    hectares = [row["area_ha"] for row in read_table(assessment["OUTPUT"])]
    assert hectares == pytest.approx(0.09 * np.bincount(STRATA.ravel())[1:])
    model = tmp_path / "m.json"
    run("upscaleplots", INPUT=image, PLOTS=plan, FIELDS="reference", MODEL=model)
    (total,) = read_table(run("estimatetotals", INPUT=image, MODEL=model)["OUTPUT"])
    assert total["estimator"] == "model-assisted"
    # Without the sampling weights, the mean would be 2.
    assert total["mean"] == pytest.approx(STRATA.mean(), abs=0.15)
