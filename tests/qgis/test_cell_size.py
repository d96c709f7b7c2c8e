"""CELL_SIZE: averages of finer layers, majorities of classes, and interpolation."""

import numpy as np

from tests.support.inputs.cell_size import LANDSAT, X, Y, load_stack, make_transform
from tools.files import TRANSFORM, read_raster_info, write_raster


def test_cell_size_averages_a_finer_elevation_model(run, tmp_path):
    dem = np.random.default_rng(1).normal(400, 5, (367, 487)).astype("f4")
    layers = [
        write_raster(tmp_path / "dem.tif", dem, make_transform(1, X - 7, Y + 7)),
        write_raster(tmp_path / "landsat.tif", LANDSAT),
    ]
    actual = load_stack(layers, cell_size=30)
    assert actual.names == ("dem", "landsat_b1", "landsat_b2")
    np.testing.assert_allclose(actual[0], dem[7:, 7:].reshape(12, 30, 16, 30).mean((1, 3)), 1e-6)
    np.testing.assert_array_equal(actual[1:], LANDSAT)
    info = read_raster_info(run("kmeans", INPUT=layers, CELL_SIZE=30)["OUTPUT"])
    assert (info["size"], tuple(info["geoTransform"])) == ([16, 12], TRANSFORM)
