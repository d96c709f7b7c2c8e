"""An output path that ends in `.vrt` is written as a mosaic of GeoTIFF parts."""

import numpy as np
import pytest

from landgrain.core.raster import dask_cluster, mosaic, writer
from tests.support.inputs.mosaics import CELLS, small_parts, vrt_path  # noqa: F401
from tests.support.running import RecordingFeedback
from tools.files import (
    TRANSFORM,
    make_box_wkt,
    read_raster,
    read_raster_info,
    write_raster,
    write_vector,
)
from tools.harness import LocalDask

X, Y = TRANSFORM[0], TRANSFORM[3]


@pytest.fixture
def scene(tmp_path):
    """The path of a single-band GeoTIFF of `CELLS`."""
    return write_raster(tmp_path / "scene.tif", CELLS)


def read_directory_files(directory):
    """Map the path of each file under `directory`, recursively, to its bytes."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_header(path):
    """Return a raster's geotransform, EPSG code, LANDGRAIN metadata and band properties."""
    info = read_raster_info(path)
    band_keys = ("type", "description", "metadata", "categories", "noDataValue")
    bands = [[str(band.get(key)) for key in band_keys] for band in info["bands"]]
    return info["geoTransform"], info["stac"]["proj:epsg"], info["metadata"][""]["LANDGRAIN"], bands


def make_halfway_feedback(action):
    """Return a feedback object that calls `action` once, when progress exceeds 50 percent."""
    log, pending = RecordingFeedback(), [action]
    log.progressChanged.connect(lambda percent: percent > 50 and pending and pending.pop()(log))
    return log


@pytest.mark.parametrize(
    "transform", [TRANSFORM, (X, 30, 0, Y - 4500, 0, 30), (X, 30, 4, Y, 4, -30)]
)
@pytest.mark.parametrize("algorithm", ["glcmtextures", "kmeans"])
def test_mosaic_equals_the_geotiff_and_is_relocatable(
    run, tmp_path, vrt_path, algorithm, transform
):
    parameters = {
        "INPUT": write_raster(tmp_path / "in.tif", np.array([CELLS, CELLS[::-1]]), transform),
        "EXTENT": f"{X + 300},{X + 5000},{Y - 4000},{Y - 120} [EPSG:32736]",
    }
    geotiff_path = tmp_path / "single.tif"
    run(algorithm, OUTPUT=geotiff_path, **parameters)
    run(algorithm, OUTPUT=vrt_path, **parameters)
    moved_path = vrt_path.parent.rename(tmp_path / "moved") / vrt_path.name
    np.testing.assert_array_equal(read_raster(moved_path), read_raster(geotiff_path))
    assert read_header(moved_path) == read_header(geotiff_path)
    assert len(list(moved_path.parent.glob("*.parts/*.tif"))) >= 9
    styles = (
        sorted(path.with_suffix(".qml").read_text().split()) for path in (moved_path, geotiff_path)
    )
    assert next(styles) == next(styles)


def test_mixed_vrt_and_geotiff_outputs_of_one_run_equal_geotiff_outputs(
    run, scene, vrt_path, tmp_path, monkeypatch
):
    monkeypatch.setattr(writer, "MAX_RETURNED_BYTES", 1)
    shapes = [
        make_box_wkt(10 * index, 14 * index, 10 * index + 3, 14 * index + 3) for index in range(12)
    ]
    training = write_vector(tmp_path / "training.gpkg", shapes, kind=["wood", "grass"] * 6)
    parameters = {"INPUT": scene, "TRAINING": training, "CLASS_FIELD": "kind"}
    geotiff_outputs = run("classify", PROBABILITY=tmp_path / "p.tif", **parameters)
    mixed_outputs = run("classify", OUTPUT=vrt_path, PROBABILITY=tmp_path / "q.tif", **parameters)
    for name in ("OUTPUT", "PROBABILITY"):
        np.testing.assert_array_equal(
            read_raster(mixed_outputs[name]), read_raster(geotiff_outputs[name])
        )
    assert "wood" in read_raster_info(vrt_path)["bands"][0]["categories"]


def test_mosaic_is_replaced_atomically(run, scene, vrt_path):
    run("glcmtextures", INPUT=scene, OUTPUT=vrt_path)
    previous_files = read_directory_files(vrt_path.parent)
    assert not run(
        "glcmtextures",
        make_halfway_feedback(RecordingFeedback.cancel),
        INPUT=scene,
        WINDOW=3,
        OUTPUT=vrt_path,
    )
    assert read_directory_files(vrt_path.parent) == previous_files
    run("glcmtextures", INPUT=scene, EXTENT=f"{X},{X + 300},{Y - 300},{Y}", OUTPUT=vrt_path)
    assert sorted(path.name for path in vrt_path.parent.rglob("*")) == [
        "0_0.tif", "a & b.qml", "a & b.vrt", "a & b.vrt.parts"
    ]  # fmt: skip


def test_inputs_and_unrelated_files_in_the_tile_directory_of_a_vrt_output_are_preserved(
    run, scene, vrt_path
):
    run("structuraldiversity", INPUT=scene, OUTPUT=vrt_path)
    part = vrt_path.with_name("a & b.vrt.parts") / "0_0.tif"
    for source in (vrt_path, part):
        assert "also an input" in run.get_error_message(
            "glcmtextures", INPUT=source, OUTPUT=vrt_path
        )
    part.with_name("notes.txt").write_text("mine")
    previous_files = read_directory_files(vrt_path.parent)
    assert "notes.txt" in run.get_error_message("glcmtextures", INPUT=scene, OUTPUT=vrt_path)
    assert read_directory_files(vrt_path.parent) == previous_files


@pytest.mark.slow
def test_dask_workers_write_the_vrt_tiles_even_if_one_worker_is_killed(
    run, tmp_path, vrt_path, monkeypatch
):
    monkeypatch.setattr(mosaic, "DEFAULT_PART_SIDE", 512)
    monkeypatch.setattr(dask_cluster, "WORKER_TIMEOUT_SECONDS", 1)
    parameters = {
        "INPUT": write_raster(tmp_path / "large.tif", np.tile(CELLS, (12, 12))),
        "MEASURES": "entropy",
    }
    expected = run.read_output("glcmtextures", **parameters)
    monkeypatch.delattr(writer.GeoTiffWriter, "write_tile")  # Only Dask workers can now write.

    def kill_worker(worker):
        assert not vrt_path.exists()
        (directory,) = vrt_path.parent.glob(".landgrain-*/*.parts")
        (directory / "incomplete.partial").touch()
        worker.kill()

    with LocalDask() as dask:
        first, second = dask.add_workers(2)
        parameters |= {"SCHEDULER": dask.address}
        run(
            "glcmtextures",
            make_halfway_feedback(lambda _: kill_worker(first)),
            OUTPUT=vrt_path,
            **parameters,
        )
        assert first.poll() is not None
        np.testing.assert_array_equal(read_raster(vrt_path), expected)
        assert {path.suffix for path in vrt_path.parent.glob("*.parts/*")} == {".tif"}

        previous_files = read_directory_files(vrt_path.parent)
        log = make_halfway_feedback(lambda _: second.kill())
        assert "Dask" in run.get_error_message(
            "glcmtextures", feedback=log, WINDOW=3, OUTPUT=vrt_path, **parameters
        )
        assert read_directory_files(vrt_path.parent) == previous_files
