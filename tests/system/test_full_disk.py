"""A run fails and preserves existing files, at whichever byte offset the disk becomes full."""

import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsVectorFileWriter

from landgrain.algorithms.shared.sinks import SUPPORTED_SUFFIXES
from landgrain.core.atomic_write import write_atomically
from tests.support.output_files import dump_database, proxy, read_directory_contents, scene  # noqa: F401
from tools.files import read_table

OFFSET_COUNT = int(os.environ.get("OFFSETS", 4))


@pytest.fixture(scope="module")
def small_disk(tmp_path_factory):
    """The mount point of an 8 MiB tmpfs. Skips the test if mounting is not permitted."""
    directory = tmp_path_factory.mktemp("disk")
    command = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", directory]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


@pytest.fixture(params=["disk", "file size"])
def limited_disk(request, tmp_path):
    """Return (directory, limit_space, get_required_bytes) for one kind of space limit.

    `limit_space(free_bytes)` is a context manager that applies the limit to the directory.
    `get_required_bytes(file_sizes)` returns the limit that files of those sizes need.
    """
    if request.param == "file size":

        @contextmanager
        def limit_file_size(free_bytes):
            original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, original_limits[1]))
            try:
                yield
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

        (tmp_path / "out").mkdir()
        return tmp_path / "out", limit_file_size, max
    disk = request.getfixturevalue("small_disk")

    @contextmanager
    def fill_disk(free_bytes):
        """Occupy all but `free_bytes` of the disk while the context is active."""
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - free_bytes))
        try:
            yield
        finally:
            (disk / "ballast").unlink()

    shutil.rmtree(disk / "out", ignore_errors=True)
    (disk / "out").mkdir()
    return disk / "out", fill_disk, lambda sizes: sum(-(-size // 4096) * 4096 for size in sizes)


def assert_full_disk_preserves_outputs(limited_disk, write_outputs):
    """Assert that overwriting outputs with too little space fails and preserves the old files.

    `write_outputs(version)` writes the old (0) or new (1) outputs. Several limits are tried.
    """
    directory, limit_space, get_required_bytes = limited_disk
    write_outputs(1)
    required_bytes = get_required_bytes(
        len(data) for data in read_directory_contents(directory).values()
    )
    write_outputs(0)
    original_contents = read_directory_contents(directory)
    margin_bytes = 64  # timestamps and checksums differ between runs, and so do zipped sizes
    final_offsets = [required_bytes - margin_bytes, required_bytes - 700, required_bytes - 4200]
    for free_bytes in {
        max(int(offset), 0)
        for offset in [*np.linspace(0, required_bytes, OFFSET_COUNT)[:-1], *final_offsets]
    }:
        with (
            pytest.raises(QgsProcessingException, match="free disk space"),
            limit_space(free_bytes),
        ):
            write_outputs(1)
        assert read_directory_contents(directory) == original_contents, free_bytes


@pytest.mark.parametrize("options", ["", "COMPRESS=DEFLATE", "PROFILE=BASELINE|TFW=YES"])
def test_raster_and_style_are_written_atomically(run, scene, limited_disk, options):
    def write_outputs(version):
        output = limited_disk[0] / "map.tif"
        window = 3 + 2 * version
        run("glcmtextures", INPUT=scene, WINDOW=window, CREATION_OPTIONS=options, OUTPUT=output)

    assert_full_disk_preserves_outputs(limited_disk, write_outputs)


@pytest.mark.parametrize(
    "extra_outputs", [{}, {"MODEL": "m.json", "CENTRES": "c.csv"}, {"REPORT": "r.html"}]
)
def test_raster_with_model_or_report_is_written_atomically(run, scene, limited_disk, extra_outputs):
    outputs = {
        name: limited_disk[0] / file
        for name, file in (extra_outputs | {"OUTPUT": "map.tif"}).items()
    }
    assert_full_disk_preserves_outputs(
        limited_disk, lambda version: run("kmeans", INPUT=scene, CLUSTERS=3 + version, **outputs)
    )


@pytest.mark.parametrize(
    "suffix", [suffix for suffix in SUPPORTED_SUFFIXES if suffix not in (".gdb", ".gpx")]
)
def test_table_is_written_atomically(run, proxy, limited_disk, suffix):
    if not QgsVectorFileWriter.driverForExtension(suffix):
        pytest.skip("this GDAL lacks the format")
    outputs = {"OUTPUT": "memory:", "HITS": limited_disk[0] / f"hits{suffix}"}
    assert_full_disk_preserves_outputs(
        limited_disk, lambda version: run("evaluateproxy", BUFFER=30 + version, **proxy, **outputs)
    )


def test_gpx_file_is_written_atomically(run, scene, limited_disk):
    plan = limited_disk[0] / "plan.gpx"
    assert_full_disk_preserves_outputs(
        limited_disk, lambda version: run("planplots", INPUT=scene, COUNT=40 + version, OUTPUT=plan)
    )


def test_geodatabase_directory_is_written_atomically(run, proxy, limited_disk):
    directory, limit_space, _ = limited_disk
    outputs = {"OUTPUT": "memory:", "HITS": directory / "hits.gdb"}
    with pytest.raises(QgsProcessingException, match="free disk space"), limit_space(8192):
        run("evaluateproxy", **proxy, **outputs)
    assert read_directory_contents(directory) == {}
    assert len(read_table(run("evaluateproxy", **proxy, **outputs)["HITS"])) == 200


@pytest.mark.parametrize("replaces_tables", [False, True])
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_existing_database_is_updated_atomically(
    run, proxy, limited_disk, tmp_path, journal, replaces_tables
):
    directory, limit_space, _ = limited_disk
    database = directory / "project.gpkg"
    outputs = {
        name: f"ogr:dbname='{database}' table=\"{name}\" (geom)" for name in ("OUTPUT", "HITS")
    }
    shutil.copy(proxy["SITES"], database)
    with closing(
        sqlite3.connect(database)
    ) as connection:  # enlarges the file, so the commit can fail
        connection.execute("CREATE TABLE bulk AS SELECT zeroblob(500000) AS bytes")
    if replaces_tables:
        run("evaluateproxy", BUFFER=90, **proxy, **outputs)
    with closing(sqlite3.connect(database)) as connection:
        connection.execute(f"PRAGMA journal_mode={journal}")
    original_contents = dump_database(database)
    failure_count = 0
    for free_bytes in range(0, 2 << 20, 400_000 // OFFSET_COUNT):
        try:
            with limit_space(free_bytes):
                run("evaluateproxy", BUFFER=30, **proxy, **outputs)
            break
        except QgsProcessingException as error:
            failure_count += 1
            assert "free disk space" in str(error)
            assert dump_database(database) == original_contents, free_bytes
    assert failure_count > 1
    assert dump_database(database) != original_contents
    with gdal.ExceptionMgr(), gdal.OpenEx(database) as dataset:
        counts = {layer.GetName(): len(list(layer)) for layer in map(dataset.GetLayer, range(4))}
        dataset.GetLayer("HITS").SetSpatialFilterRect(0, 0, 1e7, 1e7)
        assert len(list(dataset.GetLayer("HITS"))) == 200
    assert (counts["sites"], counts["HITS"]) == (200, 200)
    assert counts["OUTPUT"]


def test_write_atomically_preserves_the_existing_file_on_failure(limited_disk):
    directory, limit_space, _ = limited_disk
    (directory / "model.json").write_text("earlier")
    with (
        pytest.raises(OSError),
        limit_space(5000),
        write_atomically(directory / "model.json") as temporary_path,
    ):
        temporary_path.write_bytes(bytes(20_000))
    assert read_directory_contents(directory) == {"model.json": b"earlier"}
    with write_atomically(directory / "model.json") as temporary_path:
        temporary_path.write_text("new")
    assert read_directory_contents(directory) == {"model.json": b"new"}
