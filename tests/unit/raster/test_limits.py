"""Memory and open-file limits of large runs. `benchmarks/limits.py` measures them."""

import threading
from pathlib import Path

import numpy as np
import pytest
from rasterio.env import get_gdal_config
from scipy.stats import binom

from landgrain.core import InputError, evaluate_proxy, open_raster
from landgrain.core.io.backend import BACKEND_NAME
from landgrain.core.raster import block_cache, sparse
from landgrain.core.raster import idle_datasets as idle_files
from landgrain.core.raster.engine import MAX_THREADS, Engine
from tests.support.inputs.limits import CELLS, requires_procfs
from tools.files import write_raster, write_sparse


def count_open_files(directory):
    """Return how many file descriptors of this process refer to files in `directory`."""
    return sum(link.resolve().parent == directory for link in Path("/proc/self/fd").iterdir())


def test_sparse_blocks_without_nodata_are_not_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(sparse, "SPARSE_CHECK_MIN_CELLS", 0)
    path, _ = write_sparse(tmp_path / "zeros.tif", CELLS, 5000, None)
    source = open_raster(path, detect_fill=False)
    assert sparse.find_stored_blocks(source, 512) == source.grid.window.split(512)
    monkeypatch.setattr(sparse, "MAX_CELLS", 5000**2 - 1)
    with pytest.raises(InputError, match="Clip"):
        sparse.find_stored_blocks(source, 512)


def test_thread_count_is_limited_to_max_threads():
    barrier = threading.Barrier(MAX_THREADS, timeout=30)

    def get_thread_id(_):
        barrier.wait()
        return threading.get_ident()

    with Engine(64) as engine:
        assert (
            len(set(engine.map_tasks(get_thread_id, range(4 * MAX_THREADS), task_bytes=1)))
            == MAX_THREADS
        )


def test_proxy_evaluation_counts_hits_for_300_site_types():
    random = np.random.default_rng(0)
    proxy, sites = CELLS > 120, random.integers(0, 70, (900, 2))
    types, is_hit = random.integers(0, 300, 900).astype(str), proxy[tuple(sites.T)]
    *rows, total = evaluate_proxy(proxy, sites, types=types, buffer=0).table.rows()
    assert total[:3] == ("all", 900, is_hit.sum())
    assert [row[0] for row in rows] == sorted(set(types))
    for name, count, hits, p in rows:
        assert (count, hits) == ((types == name).sum(), is_hit[types == name].sum())
        assert p == pytest.approx(binom.sf(hits - 1, count, proxy.mean()))


@requires_procfs
def test_open_file_count_stays_bounded_when_reading_many_rasters(tmp_path, monkeypatch):
    monkeypatch.setattr(idle_files, "MAX_IDLE_DATASETS", 5)
    sources = [
        open_raster(write_raster(tmp_path / f"{index}.tif", CELLS + index)) for index in range(30)
    ]
    with Engine(1) as engine:
        for index, source in enumerate(sources):
            np.testing.assert_array_equal(engine.read_array([source])[0], CELLS + index)
            assert 0 < count_open_files(tmp_path) <= 5
    assert not count_open_files(tmp_path)


def test_retained_exception_keeps_no_file_open(tmp_path):
    with pytest.raises(InputError) as error:
        open_raster(write_raster(tmp_path / "complex.tif", CELLS.astype("c8")))
    assert "complex" in str(error.value)
    assert not count_open_files(tmp_path)


def test_gdal_cache_keeps_its_size_and_the_blocks_of_other_datasets(tmp_path, monkeypatch):
    gdal = pytest.importorskip("osgeo.gdal")
    monkeypatch.setattr(block_cache, "BASE_CACHE_BYTES", 1 << 20)
    tiles = ["TILED=YES", "COMPRESS=LZW"]
    path = write_raster(tmp_path / "image.tif", np.tile(CELLS, (40, 40)), options=tiles)
    with gdal.ExceptionMgr(), gdal.Open(str(path)) as external_dataset:
        external_dataset.ReadAsArray()
        size, initial_usage, source = gdal.GetCacheMax(), gdal.GetCacheUsed(), open_raster(path)
        with source.open_for_pass():
            for tile in source.grid.window.split(256):
                source.read(tile)
                assert gdal.GetCacheMax() == size
                assert initial_usage <= gdal.GetCacheUsed() < initial_usage + (3 << 20)


@pytest.mark.skipif(BACKEND_NAME != "rasterio", reason="tests the rasterio back end")
def test_rasterio_cache_limit_is_lowered_only_during_a_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(block_cache, "BASE_CACHE_BYTES", 1 << 20)
    original_limit = get_gdal_config("GDAL_CACHEMAX")
    source = open_raster(write_raster(tmp_path / "image.tif", CELLS, options=["TILED=YES"]))
    with source.open_for_pass():
        assert get_gdal_config("GDAL_CACHEMAX") == (1 << 20) + source.cache_bytes
    assert get_gdal_config("GDAL_CACHEMAX") == original_limit


@pytest.mark.parametrize(("progress_fraction", "last_pass"), [(1, False), (0.1, True)])
def test_chunks_stay_cached_only_if_another_scan_follows_whatever_the_progress_fraction(
    tmp_path, progress_fraction, last_pass
):
    path = write_raster(tmp_path / "image.tif", CELLS, options=["BLOCKYSIZE=8", "COMPRESS=LZW"])
    with Engine(1) as engine:
        list(engine.iter_tiles([open_raster(path)], progress_fraction, last_pass=last_pass))
        assert bool(engine._chunk_store._persistent_cache) != last_pass
