"""Patches as vector outputs of the QGIS algorithms."""

import numpy as np
import pytest
from osgeo import ogr

from tools.files import make_box_wkt, read_raster, read_table, write_raster, write_vector
from tools.landscape import Savanna


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "csv"])
def test_patches_are_written_as_a_vector_layer(run, tmp_path, suffix):
    cells = np.ones((2, 30, 30), "f4")
    cells[1, 3:6, 3:8], cells[1, 20:22, 20:22] = 2, 9
    parameters = {"INPUT": write_raster(tmp_path / "a.tif", cells), "BAND": 2, "DETECT_FILL": False}
    rows = read_table(run("findpatches", **parameters, OUTPUT=tmp_path / f"p.{suffix}")["OUTPUT"])
    assert [float(row["area_ha"]) for row in rows] == pytest.approx([0.36, 1.35])
    area = write_vector(tmp_path / "area.gpkg", [make_box_wkt(2, 2, 10, 6)])
    (row,) = read_table(run("findpatches", **parameters, THRESHOLD=2, AREA=area)["OUTPUT"])
    with ogr.ExceptionMgr():
        assert ogr.CreateGeometryFromWkt(row["shape"]).Equals(
            ogr.ForceToMultiPolygon(ogr.CreateGeometryFromWkt(row["shape"]))
        )
        expected = ogr.CreateGeometryFromWkt(make_box_wkt(3, 3, 6, 6))
        assert not expected.SymDifference(ogr.CreateGeometryFromWkt(row["shape"])).GetArea()
    assert read_table(run("findpatches", **parameters, THRESHOLD=99)["OUTPUT"]) == []


def test_top_candidates_are_the_farms_and_patches_output_leaves_the_raster_unchanged(run, tmp_path):
    """The top polygons of landuseproxy are the simulated farms.

    Requesting PATCHES from structuraldiversity does not change its OUTPUT raster.
    """
    data = Savanna().save(tmp_path)
    parameters = {"INPUT": data["satellite"]}
    run("landuseproxy", **parameters, TRAINING=data["known_farm"], CANDIDATES=tmp_path / "c.gpkg")
    top_candidates = read_table(tmp_path / "c.gpkg")[:6]
    assert sum(row["training"] > 0 for row in top_candidates) == 1
    with ogr.ExceptionMgr():
        shapes = [ogr.CreateGeometryFromWkt(row["shape"]) for row in top_candidates]
        for farm in read_table(data["other_farms"]):
            assert min(map(ogr.CreateGeometryFromWkt(farm["shape"]).Distance, shapes)) == 0

    cells = read_raster(
        run("structuraldiversity", **parameters, PATCHES=tmp_path / "p.gpkg")["OUTPUT"]
    )
    np.testing.assert_array_equal(cells, run.read_output("structuraldiversity", **parameters))
    hectares = sum(row["area_ha"] for row in read_table(tmp_path / "p.gpkg"))
    assert hectares == pytest.approx(0.05 * 0.09 * np.isfinite(cells).sum(), rel=0.02)
