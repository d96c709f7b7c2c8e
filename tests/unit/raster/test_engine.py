"""The engine's scheduling, error propagation and cancellation, and the sources that it reads."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain.core import ArraySource, glcm_textures
from landgrain.core.errors import CancelledError
from landgrain.core.feedback import Feedback, raise_if_cancelled
from landgrain.core.raster import spool
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.grid import Window
from landgrain.core.raster.stack import Stack
from landgrain.core.texture.glcm import build_texture_sources
from landgrain.core.texture.settings import MEASURES, GlcmSettings
from tests.support.strategies import seeds


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_nested_subtasks_preserve_order_and_thread_limit(threads):
    thread_ids = set()

    def multiply_pair(pair):
        thread_ids.add(threading.get_ident())
        return pair[0] * pair[1]

    def compute_row(i):
        return engine.map_subtasks(multiply_pair, [(i, j) for j in range(30)])

    with Engine(threads) as engine:
        tables = list(
            engine.map_tasks(lambda _: engine.map_subtasks(compute_row, range(9)), range(4))
        )
    assert tables == [np.outer(range(9), range(30)).tolist()] * 4
    assert len(thread_ids) <= threads


def test_submitted_task_runs_concurrently_and_propagates_errors():
    barrier = threading.Barrier(2, timeout=30)
    with Engine(2) as engine:
        wait_for_result = engine.submit_task(barrier.wait)
        assert {engine.run(barrier.wait), wait_for_result()} == {0, 1}
        with pytest.raises(KeyError):
            engine.submit_task(lambda: {}[0])()


def test_waiting_for_a_submitted_task_can_be_cancelled():
    started = threading.Event()

    def loop_until_cancelled():
        while True:
            started.set()
            raise_if_cancelled()

    feedback = Feedback()
    feedback.is_cancelled = started.is_set
    with pytest.raises(CancelledError), Engine(1, feedback=feedback) as engine:
        engine.submit_task(loop_until_cancelled)()


def test_subtask_runs_on_an_idle_thread_and_propagates_errors():
    barrier = threading.Barrier(2, timeout=30)

    def fail_on_other_thread(owner_thread_id):
        barrier.wait()
        if threading.get_ident() != owner_thread_id:
            raise KeyError

    with Engine(2) as engine, pytest.raises(KeyError):
        engine.run(lambda: engine.map_subtasks(fail_on_other_thread, [threading.get_ident()] * 2))


@pytest.mark.parametrize("memory_bytes", [0, 3000, 10**6])
def test_cached_raster_has_the_same_values_in_memory_and_in_its_temporary_file(
    monkeypatch, memory_bytes
):
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", memory_bytes)
    image = np.random.default_rng(0).random((2, 30, 41))
    with Engine(tile_side=8) as engine:
        spooled = spool.SpooledSource(ArraySource(image), engine, 0)
    spooled.read(Window(0, 0, 8, 8))[:] = 0
    np.testing.assert_array_equal(spooled.read(Window(1, 2, 29, 38)), image[:, 1:, 2:40])


@pytest.mark.parametrize("bands", [[0, 1], [1]])
@pytest.mark.parametrize("convert_array", [np.asarray, np.asfortranarray, np.ma.asarray])
def test_array_source_returns_copies(convert_array, bands):
    image = convert_array(np.ones((2, 3, 4), "f4"))
    for source in (ArraySource(image), ArraySource(image).select_bands(bands)):
        source.read(source.grid.window)[:] = 0
    assert image.all()


@given(seeds, st.sampled_from([3, 5, 9]), st.sampled_from(["symmetric", "envi"]), st.integers(1, 9))
def test_textures_computed_at_single_cells_equal_the_full_texture_raster(
    seed, window, convention, count
):
    rng = np.random.default_rng(seed)
    image = np.where(rng.random((2, 14, 17)) < 0.1, np.nan, rng.random((2, 14, 17)))
    measures = MEASURES if convention == "symmetric" else MEASURES[:8]
    settings = {"window": window, "convention": convention, "measures": measures, "min_valid": 40}
    pixel_indices = rng.integers(0, (14, 17), (count, 2))
    with Engine() as engine:
        textures = Stack(
            build_texture_sources(ArraySource(image), GlcmSettings(**settings), engine)
        )
    np.testing.assert_array_equal(
        textures.read_scattered_cells(pixel_indices),
        glcm_textures(image, **settings)[:, pixel_indices[:, 0], pixel_indices[:, 1]],
    )
