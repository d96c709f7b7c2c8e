"""CREATION_OPTIONS either work for every output, or are rejected before any computation."""

import numpy as np
import pytest

from landgrain.core import InputError, open_raster
from landgrain.core.arrays import Map
from landgrain.core.raster.grid import Grid
from landgrain.core.raster.writer import parse_creation_options
from tools.files import read_raster, write_raster


@pytest.mark.parametrize("suffix", ["tif", "vrt"])
def test_floating_point_tiff_predictor_option_leaves_integer_output_unchanged(
    run, tmp_path, suffix
):
    image = write_raster(tmp_path / "image.tif", np.random.default_rng(0).random((2, 20, 30)))
    options = {
        "CREATION_OPTIONS": "COMPRESS=DEFLATE|PREDICTOR=3",
        "OUTPUT": tmp_path / f"a.{suffix}",
    }
    actual = read_raster(run("kmeans", INPUT=image, CLUSTERS=3, **options)["OUTPUT"])
    np.testing.assert_array_equal(actual, run.read_output("kmeans", INPUT=image, CLUSTERS=3))


@pytest.mark.parametrize(
    "text",
    [
        "COMPRESS=DEFLATE|PREDICTOR=7",
        "COMPRESS=CCITTFAX4",
        "COMPRESS=LERC|MAX_Z_ERROR=1",
        "BLOCKXSIZE=100",
        "NBITS=2",
        "DISCARD_LSB=4",
        "PHOTOMETRIC=YCBCR",
        "STREAMABLE_OUTPUT=YES",
    ],
)
def test_options_that_fail_or_change_values_are_rejected(text):
    with pytest.raises(InputError, match="CREATION_OPTIONS"):
        parse_creation_options(text)


@pytest.mark.parametrize(
    "text",
    [
        "COMPRESS=DEFLATE|PREDICTOR=2|ZLEVEL=9",
        "COMPRESS=NONE|BIGTIFF=IF_NEEDED",
        "COMPRESS=PACKBITS|TILED=NO|BLOCKYSIZE=7",
        "COMPRESS=LZW|PREDICTOR=3|INTERLEAVE=PIXEL|TFW=YES",
        "BLOCKXSIZE=512|BLOCKYSIZE=512",
    ],
)
def test_lossless_options_are_accepted(text):
    assert parse_creation_options(text) == dict(option.split("=") for option in text.split("|"))


def test_a_saved_map_declares_its_units(tmp_path):
    Map.from_array(np.ones((2, 3, 4)), "ab", Grid(3, 4), units=("t/ha", "")).save(
        tmp_path / "map.tif"
    )
    assert [info.unit for info in open_raster(tmp_path / "map.tif").band_info] == ["t/ha", ""]
