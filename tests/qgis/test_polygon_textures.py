import numpy as np
import pytest
from osgeo import gdal, ogr

from landgrain.core import InputError, polygon_textures
from landgrain.core.texture.settings import MEASURES
from landgrain.core.workflows.polygon_textures import workflow as polygons
from tests.support import texture_oracle as oracle
from tools.files import make_box_wkt, read_table, write_raster, write_vector


@pytest.fixture
def scene(tmp_path):
    """The path of a random 40 x 50 raster with the bands red and nir, and 8 nodata cells."""
    cells = np.random.default_rng(0).integers(1, 200, (2, 40, 50)).astype("i2")
    cells[:, 8:10, 8:12] = -1
    return write_raster(tmp_path / "scene.tif", cells, names=["red", "nir"], nodata=-1)


def test_a_square_polygon_has_the_texture_of_the_window_that_it_covers(run, scene, tmp_path):
    stands = write_vector(
        tmp_path / "stands.gpkg", [make_box_wkt(5, 5, 20, 20), make_box_wkt(10, 12, 25, 27)]
    )
    options = {"INPUT": scene, "MEASURES": list(MEASURES)}
    rows = read_table(
        run("polygontextures", POLYGONS=stands, OUTPUT=tmp_path / "o.gpkg", **options)["OUTPUT"]
    )
    windows = run.read_output("glcmtextures", WINDOW=15, **options)
    assert [row["cells"] for row in rows] == [217, 225]
    for row, centre in zip(rows, [(12, 12), (17, 19)], strict=True):
        actual = [row[f"{band}_{measure}"] for band in ("red", "nir") for measure in MEASURES]
        oracle.assert_close(np.array(actual), windows[:, centre[0], centre[1]])


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_features_keep_their_fields_shapes_and_crs(run, scene, tmp_path, suffix):
    shapes = [
        make_box_wkt(5, 5, 20, 20),
        make_box_wkt(900, 900, 910, 910),
        make_box_wkt(3.1, 3.1, 3.2, 3.2),
        make_box_wkt(0, 0, 4, 4),
    ]
    projected_path = write_vector(
        tmp_path / "own.gpkg", shapes, name=["=a", "b", "c", "d"], cells=[7, 8, 9, 1]
    )
    geographic_path = tmp_path / f"lonlat.{suffix}"
    with gdal.ExceptionMgr():
        gdal.VectorTranslate(str(geographic_path), str(projected_path), dstSRS="EPSG:4326").Close()
    output_path = run(
        "polygontextures",
        INPUT=scene,
        POLYGONS=geographic_path,
        BANDS=[2],
        OUTPUT=tmp_path / "o.gpkg",
    )["OUTPUT"]
    rows = read_table(output_path)
    assert [(row["name"], row["cells_2"], row["cells"]) for row in rows] == [
        ("=a", 7, 217), ("b", 8, 0), ("c", 9, 0), ("d", 1, 16)
    ]  # fmt: skip
    assert [row["nir_contrast"] is None for row in rows] == [False, True, True, False]
    assert "hold no pair of valid cells" in run.log
    with (
        ogr.ExceptionMgr(),
        ogr.Open(str(geographic_path)) as before,
        ogr.Open(output_path) as after,
    ):
        assert after[0].GetSpatialRef().IsGeographic()
        for first, second in zip(before[0], after[0], strict=True):
            assert first.geometry().Equals(second.geometry())


def test_disjoint_polygons_and_exceeded_limits_raise_errors(run, scene, tmp_path, monkeypatch):
    distant_polygons = write_vector(tmp_path / "far.gpkg", [make_box_wkt(900, 900, 910, 910)])
    assert "CRS" in run.get_error_message(
        "polygontextures", INPUT=scene, POLYGONS=distant_polygons, OUTPUT=tmp_path / "output.gpkg"
    )
    monkeypatch.setattr(polygons, "MAX_VERTICES", 4)
    with pytest.raises(InputError, match="Simplify"):
        polygon_textures(scene, distant_polygons)
    monkeypatch.setattr(polygons, "MAX_VALUES", 7)
    with pytest.raises(InputError, match="fewer bands, measures or polygons"):
        polygon_textures(np.eye(9), np.eye(9))
