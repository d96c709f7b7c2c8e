import pickle

import numpy as np
import pytest

from landgrain.core import InputError, open_raster
from landgrain.core.feedback import Feedback
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.stack import stack_layers
from tools.files import TRANSFORM, warp_raster, write_raster

X, Y = TRANSFORM[0], TRANSFORM[3]
FINE = np.arange(60 * 90, dtype="f4").reshape(60, 90)


def read_stack(*paths, tile_side=None):
    """Stack the rasters at `paths`, and return the grid and the (bands, rows, columns) array."""
    source = stack_layers([open_raster(path) for path in paths], Feedback())
    with Engine(tile_side=tile_side) as engine:
        return source.grid, engine.read_array([pickle.loads(pickle.dumps(source))])


def test_stack_uses_the_finest_grid_over_the_intersection_of_its_layers(tmp_path):
    coarse = np.arange(100, dtype="i2").reshape(10, 10)
    first = write_raster(tmp_path / "coarse.tif", coarse, (X + 300, 90, 0, Y + 90, 0, -90))
    grid, cells = read_stack(first, write_raster(tmp_path / "fine.tif", FINE))
    assert grid.transform == (X + 300, 30, 0, Y, 0, -30)
    np.testing.assert_array_equal(cells[0], np.kron(coarse, np.ones((3, 3)))[3:])
    np.testing.assert_array_equal(cells[1], FINE[:27, 10:40])


@pytest.mark.parametrize("offset", [1e-7, -1e-7, 0.5, -0.5])
def test_subpixel_offsets_do_not_shift_cells(tmp_path, offset):
    shifted_transform = (X + offset, 30 - 1e-9, 0, Y + offset, 0, -30)
    grid, cells = read_stack(
        write_raster(tmp_path / "a.tif", FINE),
        write_raster(tmp_path / "b.tif", FINE, shifted_transform),
    )
    assert grid.transform == TRANSFORM
    np.testing.assert_array_equal(cells, [FINE, FINE])


def test_south_up_and_rotated_layers_are_aligned(tmp_path):
    paths = [
        write_raster(tmp_path / "north.tif", FINE),
        write_raster(tmp_path / "south.tif", FINE[::-1], (X, 30, 0, Y - 1800, 0, 30)),
        write_raster(tmp_path / "turned.tif", FINE.T, (X, 0, 30, Y, -30, 0)),
    ]
    np.testing.assert_array_equal(read_stack(*paths)[1], [FINE] * 3)


def test_reprojects_as_gdals_exact_warper_does_for_any_tiling(tmp_path):
    fine = write_raster(tmp_path / "fine.tif", FINE)
    cells = np.random.default_rng(0).random((100, 100))
    degrees = write_raster(
        tmp_path / "degrees.tif", cells, (31, 1e-3, 0, -24.35, 0, -1e-3), "EPSG:4326"
    )
    expected = warp_raster(degrees, (60, 90), (X, 30, 0, Y, 0, -30))
    actual = read_stack(degrees, fine)[1]
    assert np.mean(actual[0] == expected[0]) > 0.999
    np.testing.assert_array_equal(read_stack(degrees, fine, tile_side=7)[1], actual)


def test_disjoint_layers_are_rejected(tmp_path):
    disjoint = write_raster(tmp_path / "away.tif", FINE, (X + 2700, 30, 0, Y, 0, -30))
    with pytest.raises(InputError, match=r"away\.tif does not overlap"):
        read_stack(write_raster(tmp_path / "a.tif", FINE), disjoint)


def test_layer_without_crs_is_accepted_only_if_its_extent_overlaps(tmp_path, caplog):
    georeferenced = write_raster(tmp_path / "placed.tif", FINE)
    grid, _ = read_stack(write_raster(tmp_path / "agrees.tif", FINE, crs=None), georeferenced)
    assert "32736" in grid.crs
    assert "agrees.tif has no CRS" in caplog.text
    mismatched = write_raster(tmp_path / "lost.tif", FINE, (31, 1e-3, 0, -24, 0, -1e-3), None)
    with pytest.raises(InputError, match=r"Set the CRS of lost\.tif"):
        read_stack(georeferenced, mismatched)
