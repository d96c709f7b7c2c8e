import resource
import signal
import subprocess
import time

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QEventLoop

from tests.support.running import RecordingFeedback
from tools.files import TRANSFORM, read_band_names, read_raster, read_raster_info, write_raster

X, Y = TRANSFORM[0], TRANSFORM[3]


@pytest.fixture
def scene(tmp_path):
    """The path of a random, tiled and compressed int16 GeoTIFF of 700 x 1100 cells."""
    cells = np.random.default_rng(0).integers(1, 4000, (700, 1100)).astype("i2")
    return write_raster(tmp_path / "scene.tif", cells, options=["TILED=YES", "COMPRESS=DEFLATE"])


@pytest.fixture
def existing_output(tmp_path):
    """An existing output file, whose content the test must leave unchanged."""
    path = tmp_path / "maps" / "map.tif"
    path.parent.mkdir()
    path.write_bytes(b"existing")
    yield path
    assert path.read_bytes() == b"existing"


def test_output_is_a_tiled_uncompressed_geotiff_with_parameter_metadata(run, scene):
    path = run(
        "glcmtextures",
        INPUT=scene,
        MEASURES=["asm", "range"],
        COMBINE="separate",
        DIRECTIONS=["0", "90"],
        RANGE=[0, 4000],
    )["OUTPUT"]
    info = read_raster_info(path)
    assert read_band_names(path) == ["b1_asm_0", "b1_asm_90", "b1_range"]
    assert "COMPRESSION" not in info["metadata"]["IMAGE_STRUCTURE"]
    assert info["metadata"][""].items() >= {"WINDOW": "15", "DIRECTIONS": "0,90"}.items()
    band = info["bands"][2]
    assert (band["type"], band["block"], band["noDataValue"]) == ("Float32", [256, 256], "NaN")
    assert band["metadata"][""] == {"GREY_MIN": "0.0", "GREY_MAX": "4000.0"}


def test_blocks_of_nodata_are_stored_for_programs_that_expect_every_block(run, tmp_path):
    cells = np.full((600, 600), np.nan)
    cells[:50, :50] = np.random.default_rng(1).random((50, 50))
    path = run("structuraldiversity", INPUT=write_raster(tmp_path / "in.tif", cells))["OUTPUT"]
    with gdal.ExceptionMgr(), gdal.Open(path) as dataset:
        assert dataset.GetRasterBand(1).GetMetadataItem("BLOCK_OFFSET_1_1", "TIFF")


def test_creation_options_replace_the_defaults(run, scene):
    path = run("structuraldiversity", INPUT=scene, CREATION_OPTIONS="compress=LZW|TFW=YES")[
        "OUTPUT"
    ]
    assert read_raster_info(path)["metadata"]["IMAGE_STRUCTURE"]["COMPRESSION"] == "LZW"
    assert scene.with_name("output_1.tfw").exists()
    assert "CREATION_OPTIONS" in run.get_error_message(
        "glcmtextures", INPUT=scene, CREATION_OPTIONS="LZW"
    )
    assert "change values" in run.get_error_message(
        "kmeans", INPUT=scene, CREATION_OPTIONS="COMPRESS=JPEG"
    )


@pytest.mark.parametrize(
    ("algorithm", "parameters"),
    [("glcmtextures", {}), ("structuraldiversity", {"NESTING": "blocks"})],
)
def test_output_with_extent_equals_a_crop_of_the_full_output(run, scene, algorithm, parameters):
    full_result = run.read_output(algorithm, INPUT=scene, **parameters)
    extent = f"{X + 3000},{X + 9000},{Y - 6000},{Y + 500} [EPSG:32736]"
    path = run(algorithm, INPUT=scene, EXTENT=extent, THREADS=1, **parameters)["OUTPUT"]
    np.testing.assert_array_equal(read_raster(path), full_result[:, :200, 100:300])
    assert read_raster_info(path)["geoTransform"][::3] == [X + 3000, Y]
    assert "EXTENT" in run.get_error_message(algorithm, INPUT=scene, EXTENT="0,1,0,1 [EPSG:4326]")


def test_a_diversity_map_is_styled_from_0_to_its_95th_percentile(
    plugin, data, tmp_path, monkeypatch
):
    monkeypatch.setattr("processing.gui.Postprocessing.iface", None)
    parameters = {
        "INPUT": str(data / "siberia_ndvi/patches.tif"),
        "OUTPUT": str(tmp_path / "d.tif"),
    }
    processing.runAndLoadResults("landgrain:structuraldiversity", dict(parameters))
    (loaded,) = QgsProject.instance().mapLayers().values()
    for layer in (loaded, QgsRasterLayer(parameters["OUTPUT"])):
        renderer = layer.renderer()
        assert renderer.type() == "singlebandpseudocolor"
        assert renderer.classificationMin() == 0
        percentile_95 = np.nanpercentile(read_raster(parameters["OUTPUT"]), 95)
        assert renderer.classificationMax() == pytest.approx(percentile_95)
    QgsProject.instance().clear()


def test_background_task_loads_its_layer_with_a_style(plugin, scene):
    context, output = (
        QgsProcessingContext(),
        QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", QgsProject.instance()),
    )
    algorithm, log = plugin.provider.algorithm("structuraldiversity"), RecordingFeedback()
    task = QgsProcessingAlgRunnerTask(
        algorithm, {"INPUT": str(scene), "OUTPUT": output}, context, log
    )
    loop = QEventLoop()
    task.executed.connect(loop.quit)
    QgsApplication.taskManager().addTask(task)
    loop.exec()
    ((path, details),) = context.layersToLoadOnCompletion().items()
    layer = QgsRasterLayer(path, options=QgsRasterLayer.LayerOptions(False))
    details.postProcessor().postProcessLayer(layer, context, log)
    assert layer.renderer().type() == "singlebandpseudocolor"


def test_an_input_is_never_overwritten(run, scene, tmp_path):
    before = scene.read_bytes()
    (tmp_path / "link.tif").symlink_to(scene)
    with gdal.ExceptionMgr():
        gdal.Translate(str(tmp_path / "inner.vrt"), str(scene))
        gdal.BuildVRT(str(tmp_path / "outer.vrt"), [str(tmp_path / "inner.vrt")])
    for source, output in [
        (scene, scene),
        (scene, tmp_path / "link.tif"),
        (tmp_path / "outer.vrt", scene),
    ]:
        assert "also an input" in run.get_error_message("glcmtextures", INPUT=source, OUTPUT=output)
    assert scene.read_bytes() == before


def test_qml_style_of_an_input_with_the_same_file_stem_as_the_output_is_preserved(run, scene):
    style = scene.with_suffix(".qml")
    style.write_text("mine")
    run("structuraldiversity", INPUT=scene, OUTPUT=scene.with_suffix(".tiff"))
    assert style.read_text() == "mine"


@pytest.mark.parametrize("suffix", [".img", ".gpkg"])
def test_unsupported_raster_output_formats_are_rejected(run, scene, suffix):
    output = scene.with_name(f"output{suffix}")
    assert ".tif" in run.get_error_message("glcmtextures", INPUT=scene, OUTPUT=output)


def test_replacing_a_map_drops_its_old_statistics_and_overviews(run, scene, tmp_path):
    output = tmp_path / "été 2020 [a]" / "carte é.tif"
    run("structuraldiversity", INPUT=scene, OUTPUT=output)
    for suffix in (".aux.xml", ".ovr"):
        output.with_name(output.name + suffix).write_text("stale")
    run("structuraldiversity", INPUT=scene, OUTPUT=output)
    assert sorted(path.name for path in output.parent.iterdir()) == ["carte é.qml", "carte é.tif"]


@pytest.mark.parametrize("percent", [1, 50, 100])
def test_cancellation_leaves_no_temporary_files(run, scene, existing_output, percent):
    log = RecordingFeedback()
    log.progressChanged.connect(lambda progress: progress >= percent and log.cancel())
    assert not run("glcmtextures", log, INPUT=scene, OUTPUT=existing_output)
    assert list(existing_output.parent.iterdir()) == [existing_output]


def test_progress_increases_monotonically_to_100(run, scene):
    log, progress_values = RecordingFeedback(), []
    log.progressChanged.connect(progress_values.append)
    run("structuraldiversity", log, INPUT=scene)
    assert progress_values == sorted(progress_values)
    assert len(progress_values) > 10
    assert progress_values[-1] == pytest.approx(100)


def test_corrupt_block_is_reported_and_leaves_no_temporary_files(run, scene, existing_output):
    damaged = bytearray(scene.read_bytes())
    middle = len(damaged) // 2
    damaged[middle : middle + 150_000] = b"\xff" * 150_000
    scene.write_bytes(damaged)
    assert "Cannot read scene" in run.get_error_message(
        "glcmtextures", INPUT=scene, OUTPUT=existing_output
    )
    assert list(existing_output.parent.iterdir()) == [existing_output]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("size_fraction", [0.3, 0.9999])
@pytest.mark.slow
def test_full_disk_is_reported_and_leaves_no_temporary_files(
    run, qgis_process, scene, existing_output, threads, size_fraction
):
    run("glcmtextures", INPUT=scene, THREADS=threads)
    max_file_size = int(size_fraction * scene.with_name("output_1.tif").stat().st_size)

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    command = qgis_process.build_command(
        "glcmtextures", INPUT=scene, OUTPUT=existing_output, THREADS=threads
    )
    process = qgis_process.run_command(command, preexec_fn=limit_file_size)
    assert process.returncode
    assert "free disk space" in process.stderr
    assert "Traceback" not in process.stderr
    assert list(existing_output.parent.iterdir()) == [existing_output]


def test_killed_process_preserves_the_existing_output(qgis_process, scene, existing_output):
    command = qgis_process.build_command(
        "glcmtextures", INPUT=scene, OUTPUT=existing_output, WINDOW=201, THREADS=1
    )
    with subprocess.Popen(command, env=qgis_process.environment) as process:
        while process.poll() is None and not any(
            path.stat().st_size for path in existing_output.parent.glob(".*/*")
        ):
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL


def test_gdal_settings_are_unchanged_after_a_run(run, scene):
    before = gdal.GetCacheMax(), gdal.GetUseExceptions(), gdal.GetConfigOptions()
    run("glcmtextures", INPUT=scene)
    assert (gdal.GetCacheMax(), gdal.GetUseExceptions(), gdal.GetConfigOptions()) == before
