"""Real Dask schedulers and workers on loopback."""

import socket
import sys
import time

import numpy as np
import pytest
from distributed import Client
from osgeo import gdal

from landgrain.core import glcm_textures, open_raster
from landgrain.core.raster import dask_cluster
from landgrain.core.raster.engine import MAX_WORKING_BYTES, Engine
from tests.support.running import RecordingFeedback
from tools.demo import list_raster_steps, list_savanna_steps
from tools.files import read_raster, write_raster
from tools.harness import LocalDask
from tools.landscape import Savanna


@pytest.fixture(scope="module")
def dask():
    """A local Dask cluster with two workers."""
    with LocalDask() as cluster:
        cluster.add_workers(2)
        yield cluster


@pytest.fixture
def empty_cluster():
    """A local Dask scheduler without workers."""
    with LocalDask() as cluster:
        yield cluster


@pytest.fixture
def scene(tmp_path):
    """The path of a random 1600 x 2100 GeoTIFF whose first 5 rows are undeclared nodata."""
    cells = np.random.default_rng(0).integers(1, 4000, (1600, 2100)).astype("i2")
    cells[:5] = -9999
    return write_raster(tmp_path / "scene.tif", cells, options=["TILED=YES"])


def get_executed_task_counts(dask):
    """Return the number of tasks that each worker has executed, as an array."""
    with Client(dask.address, set_as_default=False) as client:
        return np.array(
            list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        )


def create_halfway_feedback(action):
    """Create feedback that calls `action(feedback)` once, when the progress exceeds 50 percent."""
    log = RecordingFeedback()
    pending_actions = [action]
    log.progressChanged.connect(
        lambda percent: percent > 50 and pending_actions and pending_actions.pop()(log)
    )
    return log


def test_every_algorithm_gives_the_local_result_on_workers(run, dask, tmp_path):
    data = Savanna(90).save(tmp_path / "data")
    for algorithm, parameters in list_raster_steps(
        data["satellite"], 3, tmp_path
    ) + list_savanna_steps(data, tmp_path):
        parameters = (
            parameters | {"REPORT": None} | ({"SAMPLES": 40} if algorithm == "woodycover" else {})
        )
        local_results = run(algorithm, **parameters)
        initial_counts = get_executed_task_counts(dask)
        maps = {
            name: read_raster(path)
            for name, path in local_results.items()
            if str(path).endswith(".tif")
        }
        assert run(algorithm, SCHEDULER=dask.address, **parameters) == local_results
        assert get_executed_task_counts(dask).sum() > initial_counts.sum() + 1, algorithm
        for name, expected in maps.items():
            np.testing.assert_array_equal(read_raster(local_results[name]), expected, algorithm)


def test_user_client_distributes_tasks_to_all_workers_and_stays_open(dask):
    image = np.random.default_rng(1).random((1100, 1100))
    initial_counts = get_executed_task_counts(dask)
    with Client(dask.address, set_as_default=False) as client:
        np.testing.assert_array_equal(glcm_textures(image, scheduler=client), glcm_textures(image))
        assert client.status == "running"
    assert (get_executed_task_counts(dask) - initial_counts).min() > 2


@pytest.mark.parametrize(("results_per_budget", "max_pending_count"), [(1000, 6), (3, 3)])
def test_pending_results_are_bounded_with_a_slow_consumer(
    dask, scene, results_per_budget, max_pending_count
):
    source = open_raster(scene)
    received_results = []
    tiles = source.grid.window.split(400)
    with Engine(scheduler=dask.address) as engine:
        results = engine.map_tasks(
            source.read,
            tiles,
            1,
            [source],
            MAX_WORKING_BYTES // results_per_budget,
            lambda *_: received_results.append(1),
        )
        for consumed_count, _ in enumerate(results):
            time.sleep(0.03)
            assert len(received_results) - consumed_count <= max_pending_count
    assert len(received_results) == len(tiles) > 3 * max_pending_count


def test_losing_one_worker_does_not_change_the_output(run, empty_cluster, scene):
    first_worker, _ = empty_cluster.add_workers(2)
    results = run(
        "glcmtextures",
        create_halfway_feedback(lambda _: first_worker.kill()),
        INPUT=scene,
        SCHEDULER=empty_cluster.address,
    )
    assert first_worker.poll() is not None
    assert "DETECT_FILL" in run.log  # this message is logged on a worker
    np.testing.assert_array_equal(
        read_raster(results["OUTPUT"]), run.read_output("glcmtextures", INPUT=scene)
    )


@pytest.mark.parametrize("killed_role", ["scheduler", "worker"])
def test_losing_the_scheduler_or_every_worker_is_an_error(
    run, empty_cluster, scene, monkeypatch, killed_role
):
    monkeypatch.setattr(dask_cluster, "WORKER_TIMEOUT_SECONDS", 1)
    empty_cluster.add_workers(1)
    log = create_halfway_feedback(lambda _: empty_cluster.processes[killed_role == "worker"].kill())
    assert "Dask" in run.get_error_message(
        "glcmtextures", feedback=log, INPUT=scene, SCHEDULER=empty_cluster.address
    )


def test_cancelling_stops_the_tasks(run, dask, scene):
    assert not run(
        "glcmtextures",
        create_halfway_feedback(RecordingFeedback.cancel),
        INPUT=scene,
        SCHEDULER=dask.address,
    )
    with Client(dask.address, set_as_default=False) as client:
        for _ in range(200):
            if not (
                remaining_task_count := client.run_on_scheduler(
                    lambda dask_scheduler: len(dask_scheduler.tasks)
                )
            ):
                break
            time.sleep(0.05)
    assert remaining_task_count == 0


def test_unreachable_scheduler_and_missing_workers_are_reported(
    run, empty_cluster, scene, monkeypatch
):
    monkeypatch.setattr(dask_cluster, "CONNECT_TIMEOUT_SECONDS", 1)
    assert "no workers" in run.get_error_message(
        "glcmtextures", INPUT=scene, SCHEDULER=empty_cluster.address
    )
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        assert "No Dask scheduler answers" in run.get_error_message(
            "glcmtextures", INPUT=scene, SCHEDULER=address
        )
    assert "tcp://host:8786" in run.get_error_message("glcmtextures", INPUT=scene, SCHEDULER="yes")


@pytest.mark.parametrize(
    ("version", "expected_message"), [("0.0.1", "has Landgrain 0.0.1"), (None, "has no Landgrain")]
)
def test_missing_or_mismatched_landgrain_on_a_worker_is_reported(
    run, empty_cluster, scene, tmp_path, version, expected_message
):
    if version:
        (tmp_path / "landgrain.py").write_text(f"__version__ = {version!r}")
    empty_cluster.add_workers(1, python_path=tmp_path)
    assert expected_message in run.get_error_message(
        "glcmtextures", INPUT=scene, SCHEDULER=empty_cluster.address
    )


def test_file_inaccessible_to_workers_is_reported(run, dask, scene):
    with gdal.ExceptionMgr():
        gdal.Translate("/vsimem/private.tif", str(scene))
    assert "same files" in run.get_error_message(
        "glcmtextures", INPUT="/vsimem/private.tif", SCHEDULER=dask.address
    )


def test_without_a_scheduler_dask_is_never_needed(run, scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert run("structuraldiversity", INPUT=scene)["DOMAIN_VALUE"] > 0
    assert "needs the library distributed" in run.get_error_message(
        "glcmtextures", INPUT=scene, SCHEDULER="tcp://127.0.0.1:1"
    )
