import html

import numpy as np
import pyproj
import pytest
from osgeo import gdal
from scipy import ndimage

from tests.support.inputs.land_use import compute_reference_similarity
from tools.files import (
    make_box_wkt,
    make_point_wkts,
    read_raster,
    read_raster_info,
    read_table,
    write_raster,
    write_vector,
)


def test_distances_are_metres_on_a_raster_in_degrees(run, data, tmp_path):
    data_directory = data / "amazon_s2_lonlat"
    village = next(
        row
        for row in read_table(data_directory / "training_polygons.gpkg")
        if row["class"] == "village"
    )
    training = write_vector(tmp_path / "t.gpkg", [village["shape"]], "EPSG:4326")
    results = run(
        "landuseproxy",
        INPUT=[data_directory / "sentinel2.tif"],
        TRAINING=training,
        CLASS_MAP=tmp_path / "c.tif",
        SIMILARITY=tmp_path / "s.tif",
        MATRIX=tmp_path / "m.gpkg",
    )
    x, size, _, y, _, _ = read_raster_info(results["OUTPUT"])["geoTransform"]
    y -= 118 * size
    cell_size = [
        pyproj.Geod(ellps="WGS84").inv(x, y, x + dx, y + dy)[2] for dx, dy in ((0, size), (size, 0))
    ]
    mask_path = write_raster(
        tmp_path / "mask.tif",
        np.zeros((237, 247), "u1"),
        read_raster_info(results["OUTPUT"])["geoTransform"],
        "EPSG:4326",
    )
    with gdal.ExceptionMgr(), gdal.Open(str(mask_path), gdal.GA_Update) as dataset:
        gdal.Rasterize(dataset, str(training), burnValues=[1])
    (classes,), mask = read_raster(results["CLASS_MAP"]), read_raster(mask_path)[0] > 0
    np.testing.assert_allclose(
        read_raster(results["SIMILARITY"])[0],
        compute_reference_similarity(classes, [mask], cell_size),
        atol=1e-6,
    )
    for row in read_table(results["MATRIX"])[::17]:
        distance = ndimage.distance_transform_edt(classes != row["to_class"], cell_size)
        assert row["distance"] == pytest.approx(
            distance[mask & (classes == row["from_class"])].max(), rel=1e-4
        )


def test_evaluateproxy_counts_hits_by_site_type_and_rejects_invalid_inputs(run, tmp_path):
    proxy = np.zeros((100, 100), "u1")
    proxy[10, 10] = proxy[60, 60] = 1
    shapes = [
        *make_point_wkts([11, 60, 90, -4], [11, 70, 10, 5]),
        make_box_wkt(58, 58, 63, 63),
        None,
    ]
    sites = write_vector(tmp_path / "s.gpkg", shapes, kind=["a", "=b", "=b", "a", "<script>", "a"])
    results = run(
        "evaluateproxy",
        INPUT=write_raster(tmp_path / "p.tif", proxy),
        SITES=sites,
        TYPE_FIELD="kind",
        TRAINING=write_vector(tmp_path / "t.gpkg", [make_box_wkt(9, 9, 12, 12)]),
        HITS=tmp_path / "h.gpkg",
        REPORT=tmp_path / "r.html",
    )
    rows = read_table(results["OUTPUT"])
    assert [(row["type"], row["sites"], row["hits"]) for row in rows] == [
        ("<script>", 1, 1),
        ("=b", 2, 1),
        ("all", 3, 2),
    ]
    assert rows[0]["p"] == pytest.approx(results["CHANCE"])
    assert [row["hit"] for row in read_table(results["HITS"])] == [None, 1, 0, None, 1]
    assert "<script" not in (tmp_path / "r.html").read_text()
    sites_with_hit_field = write_vector(
        tmp_path / "again.gpkg", make_point_wkts([60, 90], [60, 10]), hit=["mine", "too"]
    )
    with gdal.ExceptionMgr():
        gdal.VectorTranslate(
            str(tmp_path / "again.shp"),
            str(sites_with_hit_field),
            SQLStatement="select 7 + 0 as fid, hit, geom from again",
        )
    parameters = {"INPUT": tmp_path / "p.tif", "SITES": tmp_path / "again.shp"}
    for name in ("h2.gpkg", "h2.csv"):
        first_row = read_table(run("evaluateproxy", HITS=tmp_path / name, **parameters)["HITS"])[0]
        assert (first_row["hit_2"], float(first_row["hit"])) == ("mine", 1)
    assert (float(first_row["x"]), float(first_row["y"])) == (301_815, 7_298_185)
    disjoint_training = write_vector(tmp_path / "away.gpkg", [make_box_wkt(-9, -9, -5, -5)])
    assert "CRS" in run.get_error_message("evaluateproxy", TRAINING=disjoint_training, **parameters)
    non_binary_proxy = write_raster(tmp_path / "o.tif", proxy * 0.5)
    assert "other than 1 and 0" in run.get_error_message(
        "evaluateproxy", INPUT=non_binary_proxy, SITES=sites
    )


def test_the_report_suggests_parameter_changes_and_lists_excluded_training_areas(run, tmp_path):
    classes = np.random.default_rng(3).integers(1, 4, (60, 60)).astype("u1")
    classes[10:12, 10:12] = [[7, 8], [9, 7]]
    image = write_raster(tmp_path / "c.tif", classes)
    shapes = [
        make_box_wkt(10, 10, 12, 12),
        make_box_wkt(10.1, 11.1, 10.2, 11.2),
        make_box_wkt(-9, 0, -5, 5),
        None,
    ]
    parameters = {"INPUT": [image], "CLASSES": 0, "REPORT": tmp_path / "r.html"}
    sites = write_vector(tmp_path / "s.gpkg", make_point_wkts([40, 50], [40, 20]))
    run(
        "landuseproxy",
        TRAINING=write_vector(tmp_path / "t.gpkg", shapes),
        SITES=sites,
        **parameters,
    )
    page = html.unescape((tmp_path / "r.html").read_text())
    for expected_text in (
        "Few cells outside the training area match",
        "0 of 2 sites",
        "outside the raster: feature 3.",
        "no geometry: feature 4.",
        "How alike",
    ):
        assert expected_text in page
    run(
        "landuseproxy",
        TRAINING=write_vector(tmp_path / "wide.gpkg", [make_box_wkt(20, 20, 50, 50)]),
        **parameters,
    )
    assert "Most of the image matches" in run.log
    assert "CRS" in run.get_error_message(
        "landuseproxy", TRAINING=write_vector(tmp_path / "far.gpkg", shapes[2:]), **parameters
    )
