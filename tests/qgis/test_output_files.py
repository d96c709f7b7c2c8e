"""The effect of a run on existing files: databases, inputs, styles and other sidecars."""

import os
import sqlite3
from pathlib import Path

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    QgsProcessingException,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsVectorLayerJoinInfo,
    QgsVirtualLayerDefinition,
)

from tests.support.output_files import dump_database, proxy, read_directory_contents, scene  # noqa: F401
from tools.files import TRANSFORM, read_raster, read_raster_info, read_table, write_raster


@pytest.fixture
def project():
    """The global QgsProject, which is cleared after the test."""
    yield QgsProject.instance()
    QgsProject.instance().clear()


def count_features_by_table(path):
    """Return the feature count of each table that QGIS lists in `path`."""
    sublayers = QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(str(path))
    return {table.name(): QgsVectorLayer(table.uri()).featureCount() for table in sublayers}


def test_class_rasters_use_deflate_and_unknown_compression_is_rejected(run, scene):
    info = read_raster_info(run("kmeans", INPUT=scene)["OUTPUT"])
    assert info["metadata"]["IMAGE_STRUCTURE"]["COMPRESSION"] == "DEFLATE"
    assert "COMPRESS=ZIP" in run.get_error_message(
        "kmeans", INPUT=scene, CREATION_OPTIONS="COMPRESS=ZIP"
    )


@pytest.mark.parametrize(
    "uri_template", ["{}", "{}|layername={}", "ogr:dbname='{}' table=\"{}\" (geom)"]
)
@pytest.mark.parametrize("name", ["new.gpkg", "new.sqlite", "sites.gpkg"])
def test_two_outputs_can_share_one_database(run, proxy, tmp_path, uri_template, name):
    outputs = {
        output_name: uri_template.format(tmp_path / name, output_name.lower())
        for output_name in ("OUTPUT", "HITS")
    }
    expected_rows = read_table(
        run("evaluateproxy", **proxy, OUTPUT=tmp_path / "alone.gpkg")["OUTPUT"]
    )
    inputs = proxy | {
        "SITES": f"{proxy['SITES']}|layername=sites"
    }  # Names the layer, because after the first run the HITS table also qualifies as SITES.
    for _ in range(2):
        results = run("evaluateproxy", **inputs, **outputs)
        existing_tables = {"sites": 200} if name == "sites.gpkg" else {}
        assert (
            count_features_by_table(tmp_path / name)
            == {"output": len(expected_rows), "hits": 200} | existing_tables
        )
        assert QgsVectorLayer(results["HITS"]).featureCount() == 200
        (first_feature, *_) = QgsVectorLayer(results["OUTPUT"]).getFeatures()
        assert first_feature["hits"] == expected_rows[0]["hits"]


def test_two_output_tables_in_one_database_both_load_as_layers(
    plugin, proxy, tmp_path, project, monkeypatch
):
    monkeypatch.setattr("processing.gui.Postprocessing.iface", None)
    parameters = proxy | dict.fromkeys(["OUTPUT", "HITS"], tmp_path / "both.gpkg")
    processing.runAndLoadResults(
        "landgrain:evaluateproxy", {name: str(value) for name, value in parameters.items()}
    )
    counts = [layer.featureCount() for layer in project.mapLayers().values()]
    assert sorted(counts) == sorted(count_features_by_table(tmp_path / "both.gpkg").values())


@pytest.mark.slow
def test_locked_database_rolls_back_the_raster_output(run, scene, proxy, tmp_path):
    outputs = {"OUTPUT": tmp_path / "map.tif", "CENTRES": f"{proxy['SITES']}|layername=centres"}
    run("kmeans", INPUT=scene, CLUSTERS=3, **outputs)
    original_state = dump_database(proxy["SITES"]), outputs["OUTPUT"].read_bytes()
    locking_connection = sqlite3.connect(proxy["SITES"])
    locking_connection.execute("BEGIN IMMEDIATE")
    with gdal.config_option("SQLITE_BUSY_TIMEOUT", "10"):
        assert "being edited" in run.get_error_message("kmeans", INPUT=scene, CLUSTERS=4, **outputs)
    locking_connection.close()
    assert (dump_database(proxy["SITES"]), outputs["OUTPUT"].read_bytes()) == original_state


@pytest.mark.parametrize("name", ["a.json", "a.tsv", "a.dxf", "a.gpx", "a.SHP"])
def test_unsupported_table_format_is_rejected(run, proxy, tmp_path, name):
    assert ".gpkg or .csv" in run.get_error_message("evaluateproxy", **proxy, HITS=tmp_path / name)


def test_user_style_is_preserved_and_generated_style_is_replaced(run, scene, proxy, tmp_path):
    style = tmp_path / "sites.qml"
    original_contents = proxy["SITES"].read_bytes()
    QgsVectorLayer(str(proxy["SITES"])).saveNamedStyle(str(style))
    user_style = style.read_bytes()
    run("kmeans", INPUT=scene, OUTPUT=tmp_path / "sites.tif")
    assert (style.read_bytes(), proxy["SITES"].read_bytes()) == (user_style, original_contents)
    for clusters in (3, 5):
        output = run("kmeans", INPUT=scene, CLUSTERS=clusters, OUTPUT=tmp_path / "own.tif")
        assert len(QgsRasterLayer(output["OUTPUT"]).renderer().classes()) == clusters


@pytest.mark.parametrize("dependency_type", ["embedded", "referenced", "queried", "joined", "vrt"])
def test_source_file_of_a_virtual_layer_cannot_be_overwritten(
    run, proxy, tmp_path, project, dependency_type
):
    file = proxy["SITES"]
    definition = QgsVirtualLayerDefinition()
    source_layer = project.addMapLayer(QgsVectorLayer(str(file), "sites"))
    if dependency_type == "embedded":
        definition.addSource("own", str(file), "ogr")
    elif dependency_type == "referenced":
        definition.addSource("own", source_layer.id())
    else:
        definition.setQuery("SELECT * FROM sites")
    layer = QgsVectorLayer(definition.toString(), "view", "virtual")
    if dependency_type == "joined":
        layer = QgsVectorLayer("Point?field=n:string", "view", "memory")
        join = QgsVectorLayerJoinInfo()
        join.setJoinLayer(source_layer)
        join.setJoinFieldName("n")
        join.setTargetFieldName("n")
        assert layer.addJoin(join)
    if dependency_type == "vrt":
        (layer := tmp_path / "view.vrt").write_text(
            f'<OGRVRTDataSource><OGRVRTLayer name="sites"><SrcDataSource>{file}</SrcDataSource>'
            "</OGRVRTLayer></OGRVRTDataSource>"
        )
    parameters = proxy | {"SITES": layer, "HITS": file}
    assert "also an input" in run.get_error_message("evaluateproxy", **parameters)
    assert count_features_by_table(file) == {"sites": 200}


def test_source_file_of_a_virtual_raster_cannot_be_overwritten(run, scene):
    source_layer = QgsRasterLayer(str(scene))
    original_contents = scene.read_bytes()
    input_layer = QgsRasterDataProvider.VirtualRasterInputLayers()
    input_layer.name = "a"
    input_layer.uri = str(scene)
    input_layer.provider = "gdal"
    virtual_parameters = QgsRasterDataProvider.VirtualRasterParameters()
    virtual_parameters.crs = source_layer.crs()
    virtual_parameters.extent = source_layer.extent()
    virtual_parameters.width = 90
    virtual_parameters.height = 70
    virtual_parameters.formula = '"a@1" * 2'
    virtual_parameters.rInputLayers = [input_layer]
    uri = QgsRasterDataProvider.encodeVirtualRasterProviderUri(virtual_parameters)
    layer = QgsRasterLayer(uri, "doubled", "virtualraster")
    assert "also an input" in run.get_error_message("glcmtextures", INPUT=layer, OUTPUT=scene)
    assert scene.read_bytes() == original_contents


def test_replacing_a_shapefile_deletes_its_spatial_index(run, proxy, tmp_path):
    hits = tmp_path / "hits.shp"
    run("evaluateproxy", **proxy, HITS=hits)
    with gdal.ExceptionMgr(), gdal.OpenEx(hits, gdal.OF_UPDATE) as dataset:
        dataset.ExecuteSQL("CREATE SPATIAL INDEX ON hits")
    assert hits.with_suffix(".qix").exists()
    run("evaluateproxy", **proxy, HITS=hits)
    assert not hits.with_suffix(".qix").exists()


@pytest.mark.parametrize(("owner", "is_preserved"), [("map.tif", False), ("map.tiff", True)])
def test_erdas_overviews_are_deleted_unless_they_belong_to_another_raster(
    run, scene, tmp_path, owner, is_preserved
):
    write_raster(tmp_path / owner, np.ones((70, 90), "f4"))
    erdas_option = gdal.config_option("USE_RRD", "YES")
    with gdal.ExceptionMgr(), erdas_option, gdal.Open(tmp_path / owner) as dataset:
        dataset.BuildOverviews("NEAREST", [2])
    assert (tmp_path / "map.aux").exists()
    output = run("structuraldiversity", INPUT=scene, OUTPUT=tmp_path / "map.tif")["OUTPUT"]
    assert (tmp_path / "map.aux").exists() == is_preserved
    assert is_preserved or "overviews" not in read_raster_info(output)["bands"][0]


def test_cluster_areas_are_labelled_as_whole_raster_when_extent_is_set(run, scene, tmp_path):
    """EXTENT crops only the output, so cluster areas are labelled as those of the full input."""
    x, y = TRANSFORM[::3]
    extent = f"{x},{x + 900},{y - 900},{y} [EPSG:32736]"
    results = run("kmeans", INPUT=scene, EXTENT=extent, CENTRES=tmp_path / "centres.gpkg")
    rows = read_table(results["CENTRES"])
    assert read_raster(results["OUTPUT"]).size == 900
    assert sum(row["area_ha"] for row in rows) == pytest.approx(70 * 90 * 0.09, rel=0.01)
    assert {row["area_of"] for row in rows} == {"whole raster, not only EXTENT"}


@pytest.mark.parametrize("name", ["map.img", "scene.tif", "scene.tif/map.tif", "x" * 300 + ".tif"])
def test_rejected_output_path_leaks_no_file_descriptor(run, scene, tmp_path, name):
    layer = QgsRasterLayer(str(scene))
    exceptions = []
    counts = []
    original_contents = read_directory_contents(tmp_path)
    for _ in range(4):
        with pytest.raises(QgsProcessingException) as exception_info:
            run("glcmtextures", INPUT=layer, OUTPUT=tmp_path / name)
        exceptions.append(exception_info)  # retains the traceback, as the Python console does
        open_paths = (os.path.realpath(descriptor) for descriptor in Path("/dev/fd").iterdir())
        counts.append(sum(open_path.startswith(str(tmp_path)) for open_path in open_paths))
    assert len(set(counts)) == 1
    assert read_directory_contents(tmp_path) == original_contents
