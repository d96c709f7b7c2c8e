"""The selected back end writes what it is given, and both back ends write the same bytes."""

import sys
from importlib import import_module

import numpy as np
import pytest
import rasterio
from rasterio.crs import CRS

from landgrain.core.errors import InputError
from landgrain.core.io.errors import translate_gdal_errors
from landgrain.core.io.raster_reader import RasterDataset
from landgrain.core.io.raster_types import BandHeader, RasterHeader
from landgrain.core.io.raster_writer import GeoTiffDataset, write_vrt
from landgrain.core.raster.writer import CREATION_OPTIONS, parse_creation_options
from tests.support.subprocesses import run_python
from tools.files import TRANSFORM, UTM, write_raster

CELLS = np.random.default_rng(0).integers(0, 3, (2, 40, 50), np.uint8)
HEADER = RasterHeader(
    transform=TRANSFORM,
    crs=CRS.from_user_input(UTM).to_wkt(),
    metadata={"METHOD": "a < é"},
    nodata=255,
    categories=["", "<shrub> & é", "grass"],
    bands=[BandHeader("cover é", "%", {"unit": "%"}), BandHeader("class", "", {})],
)
OPTION_SETS = [
    {},
    {"COMPRESS": "DEFLATE", "PREDICTOR": "2", "ZLEVEL": "1"},
    {"TILED": "ON", "BLOCKXSIZE": "16", "BLOCKYSIZE": "32", "COMPRESS": "ZSTD"},
    {"TILED": "NO", "BLOCKYSIZE": "8", "INTERLEAVE": "PIXEL", "BIGTIFF": "YES"},
    {"PROFILE": "BASELINE"},  # GDAL writes a sidecar file, to which the class names are added.
]


def write_geotiff(dataset_class, path, options):
    with translate_gdal_errors("Cannot write the test file."):
        dataset = dataset_class(str(path), CELLS.shape, np.uint8, CREATION_OPTIONS | options)
        dataset.write_header(HEADER)
        for band_number, values in enumerate(CELLS, 1):
            dataset.write_band(band_number, values, 0, 0)
            dataset.flush_band(band_number)
        dataset.close()
    return path


@pytest.mark.parametrize("is_mosaic", [False, True])
@pytest.mark.parametrize("options", OPTION_SETS)
def test_cells_and_header_are_stored(tmp_path, options, is_mosaic):
    path = write_geotiff(GeoTiffDataset, tmp_path / "a.tif", options)
    with translate_gdal_errors("Cannot read the test file."):
        if is_mosaic:
            path = tmp_path / "a.vrt"
            write_vrt(path, CELLS.shape, np.uint8, HEADER, {"a.tif": (0, 0, 40, 50)})
        assert RasterDataset(str(path)).describe_band(2).categories == tuple(HEADER.categories)
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read(), CELLS)
        assert (file.transform.to_gdal(), file.crs, file.nodata) == (TRANSFORM, UTM, 255)
        assert file.descriptions == ("cover é", "class")
        assert (file.tags()["METHOD"], file.tags(1)) == ("a < é", {"unit": "%"})
        assert file.units == ("%", None)


@pytest.mark.parametrize("options", OPTION_SETS)
def test_backends_write_the_same_bytes(tmp_path, options):
    pytest.importorskip("osgeo.gdal")
    contents = []
    for name in ("osgeo", "rasterio"):
        backend = import_module(f"landgrain.core.io.{name}_backend.raster_writer")
        path = write_geotiff(backend.GeoTiffDataset, tmp_path / f"{name}.tif", options)
        contents.append(path.read_bytes())
    assert contents[0] == contents[1]


@pytest.mark.parametrize("method", ["NONE", "LZW", "DEFLATE", "ZSTD", "PACKBITS", "LERC_ZSTD"])
def test_lossless_compression_is_accepted(method):
    assert parse_creation_options(f"COMPRESS={method}") == {"COMPRESS": method}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("COMPRESS=UNKNOWN", "lacks"),
        ("COMPRESS=LERC|MAX_Z_ERROR=5", "would change values"),
        ("BLOCKXSIZE=17|BLOCKYSIZE=17", "cannot write"),
        ("COMPRESS=LZW|PREDICTOR=7", "cannot write"),
    ],
)
def test_invalid_creation_options_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_creation_options(text)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the file size")
def test_failed_write_raises_an_error(tmp_path):
    output = run_python(
        "import numpy, pathlib, resource\n"
        "from landgrain.core.errors import InputError\n"
        "from landgrain.core.raster.geotiff import GeoTiffWriter, RasterOutputSpec\n"
        "from landgrain.core.raster.grid import Grid\n"
        "from landgrain.core.raster.writer import CREATION_OPTIONS\n"
        f"spec = RasterOutputSpec(pathlib.Path({str(tmp_path / 'a.tif')!r}))\n"
        "cells = numpy.random.default_rng(0).random((1, 512, 512), 'f4')\n"
        "grid = Grid(512, 512)\n"
        "for limit in (100, 300_000, 800_000):\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))\n"
        "    for options in ({}, {'TILED': 'NO'}, {'COMPRESS': 'DEFLATE', 'NUM_THREADS': '2'}):\n"
        "        options = CREATION_OPTIONS | options\n"
        "        try:\n"
        "            with GeoTiffWriter(spec, grid, [('b', {})], options) as writer:\n"
        "                writer.write_tile(0, grid.window, cells)\n"
        "        except InputError as error:\n"
        "            print(error)\n"
        "        spec.path.unlink()"
    )
    assert output.count("Check the free disk space") == 9


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the file size")
def test_failed_write_does_not_deadlock_with_reading_threads(tmp_path):
    """Strips stay in the small block cache, so the reading threads evict and write them."""
    cells = np.random.default_rng(0).integers(1, 200, (4, 2048, 2048), np.uint8)
    path = write_raster(tmp_path / "in.tif", cells, options=["TILED=YES", "COMPRESS=LZW"])
    output = run_python(
        "import faulthandler, pathlib, resource\n"
        "from landgrain.core import InputError, open_raster\n"
        "from landgrain.core.raster import block_cache, engine, writer\n"
        "block_cache.BASE_CACHE_BYTES = 2 << 20\n"
        f"source = open_raster({str(path)!r})\n"
        f"spec = writer.RasterOutputSpec(pathlib.Path({str(tmp_path / 'out.tif')!r}))\n"
        "options = {'TILED': 'NO', 'BLOCKYSIZE': '3'}\n"
        "faulthandler.dump_traceback_later(120, exit=True)\n"
        "for megabytes in range(1, 11):\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (megabytes << 20, resource.RLIM_INFINITY))\n"
        "    try:\n"
        "        with engine.Engine(4) as threads:\n"
        "            writer.write_rasters([source], [spec], threads, options=options)\n"
        "    except InputError as error:\n"
        "        print(error)\n"
        "    spec.path.unlink()"
    )
    assert output.count("Check the free disk space") == 10
