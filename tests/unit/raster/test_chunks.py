"""The chunk store returns correct values, decodes each chunk once and respects its capacity."""

import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain.core import open_raster
from landgrain.core.raster import chunks, raw
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.geotiff import RasterOutputSpec
from landgrain.core.raster.grid import Window
from landgrain.core.raster.source import View
from landgrain.core.raster.views import CroppedView
from landgrain.core.raster.writer import write_rasters
from tests.support.strategies import seeds
from tools.files import read_raster, translate_raster, write_raster, write_vrt

TILED_LAYOUT = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=32", "COMPRESS=DEFLATE"]
LAYOUTS = [
    TILED_LAYOUT,
    [*TILED_LAYOUT, "INTERLEAVE=BAND"],
    ["BLOCKYSIZE=3", "COMPRESS=LZW"],
    ["BLOCKYSIZE=1"],
]
IMAGE = np.random.default_rng(0).integers(1, 999, (3, 300, 150)).astype("i2")


@pytest.fixture
def decoded_windows(monkeypatch):
    """Use small chunks, and record each raster window that is decompressed into the cache."""
    monkeypatch.setattr(raw, "MIN_CHUNK_SIDE", 16)
    monkeypatch.setattr(raw, "MIN_CHUNK_ROWS", 4)
    monkeypatch.setattr(chunks, "OVERLAP_ROWS", 96)
    windows = []
    original_decode = raw.RawReader.decode_window

    def record_decode(self, band_numbers, window, *out):
        windows.append(window)
        return original_decode(self, band_numbers, window, *out)

    monkeypatch.setattr(raw.RawReader, "decode_window", record_decode)
    return windows


def assert_pass_matches_image(engine, selections, side, halo, progress_fraction):
    """Read all tiles once, and assert that they equal IMAGE and the cache is within capacity.

    `selections` holds (source, band indices in IMAGE) pairs. `side` and `halo` are in cells.
    A `progress_fraction` of 1 makes this the engine's last pass.
    """
    padded = np.pad(IMAGE.astype("f4"), [(0, 0), *[(halo, halo)] * 2], constant_values=np.nan)
    full_window = selections[0][0].grid.window
    jobs = [
        (*selection, tile.expand_by(halo))
        for tile in full_window.split(side)
        for selection in selections
    ]
    sources = [source for source, _ in selections]
    results = engine.map_tasks(
        lambda job: job[0].read(job[2]),
        jobs,
        progress_fraction,
        sources,
        last_pass=progress_fraction == 1,
    )
    for cells, (_, bands, window) in zip(results, jobs, strict=True):
        np.testing.assert_array_equal(
            cells, padded[window.get_slices_in(full_window.expand_by(halo))][bands]
        )
        cells[:] = 0
        store = engine._chunk_store
        with store._lock:
            cached_chunks = [*store._transient_cache.values(), *store._persistent_cache.values()]
        assert sum(chunk.byte_count for chunk in cached_chunks) <= chunks.CAPACITY_BYTES


@given(seeds, st.sampled_from(LAYOUTS), st.sampled_from([1, 60_000, 150_000, 10**6]))
def test_cached_reads_of_random_bands_and_tile_sizes_are_correct_for_every_tiff_layout(
    decoded_windows, monkeypatch, tmp_path, seed, layout, capacity
):
    monkeypatch.setattr(chunks, "CAPACITY_BYTES", capacity)
    generator = np.random.default_rng(seed)
    source = open_raster(write_raster(tmp_path / "image.tif", IMAGE, options=layout))
    with Engine(3) as engine:
        for progress_fraction in (0.5, 0.5, 1):
            band_selections = [
                generator.permutation(3)[: generator.integers(1, 4)].tolist() for _ in range(2)
            ]
            selections = [
                (source.select_bands(bands), bands)
                for bands in band_selections[: generator.integers(1, 3)]
            ]
            side, halo = int(generator.choice([64, 77])), int(generator.choice([0, 5]))
            assert_pass_matches_image(engine, selections, side, halo, progress_fraction)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_chunks_are_decoded_once_across_threads_halos_bands_and_passes(
    decoded_windows, tmp_path, layout
):
    source = open_raster(write_raster(tmp_path / "image.tif", IMAGE, options=layout))
    with Engine(4) as engine:
        assert_pass_matches_image(engine, [(source, [0, 1, 2])], 32, 0, 0.5)
        assert_pass_matches_image(
            engine, [(source.select_bands([band]), [band]) for band in (2, 0)], 32, 7, 1
        )
    assert sum(window.cell_count for window in decoded_windows) == IMAGE[0].size


def test_second_scan_reuses_the_top_rows_of_a_raster_larger_than_the_cache(
    decoded_windows, monkeypatch, tmp_path
):
    monkeypatch.setattr(chunks, "CAPACITY_BYTES", int(0.8 * IMAGE.nbytes))
    source = open_raster(write_raster(tmp_path / "image.tif", IMAGE, options=TILED_LAYOUT))
    with Engine(1) as engine:
        for progress_fraction in (0.5, 1):
            assert_pass_matches_image(engine, [(source, [0, 1, 2])], 32, 3, progress_fraction)
    decode_counts = Counter(decoded_windows)
    assert {count for window, count in decode_counts.items() if window.bottom <= 128} == {1}
    assert max(decode_counts.values()) == 2


WIDE_IMAGE = np.random.default_rng(1).integers(1, 999, (3, 160, 1200)).astype("i2")


class HaloView(View):
    """A view that returns its source unchanged, but reads a 3-cell halo around each window."""

    def __init__(self, source):
        super().__init__(source)
        self.halo = 3

    def read_inside(self, window):
        """Read `window` with a 3-cell margin, as a moving window would, and crop the margin."""
        return self.source.read(window.expand_by(3))[:, 3:-3, 3:-3]


@pytest.mark.parametrize(("layout", "capacity"), [(TILED_LAYOUT, 250_000), (LAYOUTS[2], 700_000)])
def test_a_wide_raster_is_decoded_about_once(
    decoded_windows, monkeypatch, tmp_path, layout, capacity
):
    monkeypatch.setattr(chunks, "CAPACITY_BYTES", capacity)
    source = HaloView(open_raster(write_raster(tmp_path / "wide.tif", WIDE_IMAGE, options=layout)))
    with Engine(1, tile_side=32) as engine:
        np.testing.assert_array_equal(engine.read_array([source]), WIDE_IMAGE)
    assert sum(window.cell_count for window in decoded_windows) < 1.15 * WIDE_IMAGE[0].size


@pytest.mark.parametrize("blocks", [{}, {"BLOCKXSIZE": "64", "BLOCKYSIZE": "64"}, {"TILED": "NO"}])
def test_each_tiff_block_of_a_wide_output_raster_is_written_once(
    decoded_windows, monkeypatch, tmp_path, blocks
):
    source = HaloView(
        open_raster(write_raster(tmp_path / "wide.tif", WIDE_IMAGE, options=TILED_LAYOUT))
    )
    sizes = set()
    for capacity in (200_000, 10**8):
        monkeypatch.setattr(chunks, "CAPACITY_BYTES", capacity)
        path, options = tmp_path / f"{capacity}.tif", {"COMPRESS": "LZW"} | blocks
        with Engine(2, tile_side=32) as engine:
            write_rasters([source], [RasterOutputSpec(path)], engine, options=options)
        np.testing.assert_array_equal(read_raster(path), WIDE_IMAGE)
        sizes.add(path.stat().st_size)
    assert len(sizes) == 1


def test_large_chunks_limit_the_number_of_reading_threads(decoded_windows, monkeypatch, tmp_path):
    monkeypatch.setattr(
        "landgrain.core.raster.engine.MAX_WORKING_BYTES", 3 * chunks.THREAD_MEMORY_CHUNKS * 3072
    )
    source = open_raster(write_raster(tmp_path / "wide.tif", WIDE_IMAGE, options=TILED_LAYOUT))
    barrier = threading.Barrier(3, timeout=60)

    def get_thread_id(_):
        barrier.wait()
        return threading.get_ident()

    with Engine(8) as engine:
        passes = [set(engine.map_tasks(get_thread_id, range(24), 0, [source], 1)) for _ in range(2)]
    assert len(passes[0] | passes[1]) == 3


@pytest.mark.parametrize("driver", ["PNG", "VRT", "PCIDSK"])
def test_formats_without_independently_decodable_blocks_are_not_cached(
    decoded_windows, tmp_path, driver
):
    tiff = write_raster(tmp_path / "image.tif", IMAGE.astype("u2"), options=TILED_LAYOUT)
    path = translate_raster(tmp_path / f"image.{driver.lower()}", tiff, driver)
    with Engine(2) as engine:
        assert_pass_matches_image(engine, [(open_raster(path), [0, 1, 2])], 64, 3, 1)
    assert not decoded_windows


def test_uncompressed_tiff_tiles_are_read_directly_without_caching(decoded_windows, tmp_path):
    source = open_raster(write_raster(tmp_path / "image.tif", IMAGE, options=TILED_LAYOUT[:-1]))
    with Engine(2) as engine:
        assert_pass_matches_image(engine, [(source, [0, 1, 2])], 64, 3, 0.5)
    assert not decoded_windows


def test_vrt_stack_of_striped_files_is_decoded_once_and_not_modified(decoded_windows, tmp_path):
    bands = [
        write_raster(tmp_path / f"{index}.tif", IMAGE[index], options=LAYOUTS[3])
        for index in range(3)
    ]
    path = write_vrt(tmp_path / "stack.vrt", [[(band, 1)] for band in bands], IMAGE.shape[1:])
    original_mtime = path.stat().st_mtime_ns
    with Engine(3) as engine:
        assert_pass_matches_image(engine, [(open_raster(path), [0, 1, 2])], 64, 3, 1)
    assert sum(window.cell_count for window in decoded_windows) == IMAGE[0].size
    assert path.stat().st_mtime_ns == original_mtime


def test_window_of_vrt_mosaic_decodes_only_overlapping_sources(decoded_windows, tmp_path):
    tile_paths = [
        write_raster(
            tmp_path / f"{left}.tif",
            IMAGE[..., left : left + 50],
            transform=(left, 1, 0, 0, 0, -1),
            options=LAYOUTS[3],
        )
        for left in (0, 50, 100)
    ]
    bands = [[(path, band_number) for path in tile_paths] for band_number in (1, 2, 3)]
    write_vrt(tmp_path / "mosaic.vrt", bands, IMAGE.shape[1:], (0, 1, 0, 0, 0, -1))
    corner = CroppedView(open_raster(tmp_path / "mosaic.vrt"), Window(0, 0, 20, 20))
    with Engine(2) as engine:
        np.testing.assert_array_equal(engine.read_array([corner]), IMAGE[:, :20, :20])
    assert all(window.right <= 50 for window in decoded_windows)


@pytest.mark.parametrize("options", ["outsize=50,100&r=average", "scale=0,7,0,1"])
def test_integer_vrt_values_are_equal_with_and_without_the_chunk_cache(tmp_path, options):
    """Dask workers read without the chunk cache, and must get the same values."""
    band = write_raster(tmp_path / "band.tif", IMAGE[0], options=LAYOUTS[3])
    expected = read_raster(translate_raster(tmp_path / "band.vrt", band, "VRT", options))
    source = open_raster(tmp_path / "band.vrt")
    with Engine(2) as engine:
        np.testing.assert_array_equal(engine.read_array([source], 0.5), expected)
    np.testing.assert_array_equal(source.read(source.grid.window), expected)
