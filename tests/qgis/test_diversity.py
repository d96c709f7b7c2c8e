import json

import numpy as np
import pytest

from landgrain.core import structural_diversity
from tests.support import texture_oracle as oracle
from tools.files import read_raster, read_raster_info, write_raster


@pytest.mark.parametrize("case", range(26))
def test_diversity_matches_reference_output_of_the_strucdiv_r_package(run, shared, case):
    directory = shared / "reference"
    options = json.loads((directory / "strucdiv.json").read_text())[case]
    image, expected = directory / "levels.tif", read_raster(directory / "strucdiv.tif")[case]
    (actual,) = run.read_output(
        "structuraldiversity", INPUT=image, QUANTIZE="none", LEVELS=50, **options
    )
    is_valid = ~np.isnan(expected)
    assert is_valid.sum() > 3000
    oracle.assert_close(actual[is_valid], expected[is_valid])


def test_aggregates_valid_cells_onto_a_coarser_grid(run, tmp_path):
    image = np.random.default_rng(2).random((41, 50))
    image[5, 5] = np.nan
    padded = np.pad(image, ((0, 1), (0, 1)), constant_values=np.nan)
    means = np.nanmean(padded.reshape(14, 3, 17, 3), axis=(1, 3))
    path = run("structuraldiversity", INPUT=write_raster(tmp_path / "in.tif", image), AGGREGATE=3)
    oracle.assert_close(read_raster(path["OUTPUT"]), structural_diversity(means))
    assert read_raster_info(path["OUTPUT"])["geoTransform"] == [300_000, 90, 0, 7_300_000, 0, -90]


@pytest.mark.parametrize("nesting", ["none", "window", "domain"])
def test_diversity_of_a_global_raster_wraps_around_the_antimeridian(run, tmp_path, nesting):
    image = np.random.default_rng(3).random((30, 72))
    maps = []
    for shift in (0, 31):
        rolled = np.roll(image, shift, axis=1)
        path = write_raster(tmp_path / f"{shift}.tif", rolled, (-180, 5, 0, 75, 0, -5), "EPSG:4326")
        maps.append(run.read_output("structuraldiversity", INPUT=path, NESTING=nesting))
    assert not np.isnan(maps[0][0, 3:-3]).any()
    np.testing.assert_array_equal(np.roll(maps[0], 31, axis=2), maps[1])
