"""Tiles, rotated grids and layers without a CRS."""

import pickle

import numpy as np
import pytest

from landgrain.core import InputError, find_patches
from landgrain.core.api.inputs import load_inputs
from landgrain.core.feedback import Feedback
from landgrain.core.modeling.clustering.settings import KMeansSettings
from landgrain.core.raster.engine import Engine
from tests.support.inputs.nodata_detection import make_smooth_field
from tools.files import TRANSFORM, warp_raster, write_raster

X, Y = TRANSFORM[0], TRANSFORM[3]
CORNERS = [(50, 60), (0, 0), (0, 60), (50, 0)]
DEGREES = (31, 1e-3, 0, -24.35, 0, -1e-3)


def load_layers(*paths):
    """Load `paths` as one image, and return its source and (bands, rows, columns) array."""
    source = load_inputs(KMeansSettings(image=list(paths)), Feedback()).image
    with Engine(1, tile_side=32) as engine:
        return source, engine.read_array([pickle.loads(pickle.dumps(source))])


def write_tiles(directory, name, cells, corners=CORNERS, margin=0, **options):
    """Write `cells` as GeoTIFF tiles of 50 by 60 cells, and return their paths.

    `corners` holds each tile's top-left (row, column). Tiles overlap by `margin` cells.
    """
    return [
        write_raster(
            directory / f"{name}-{row:010}-{col:010}.tif",
            cells[:, row : row + 50 + margin, col : col + 60 + margin],
            (X + 30 * col, 30, 0, Y - 30 * row, 0, -30),
            **options,
        )
        for row, col in corners
    ]


@pytest.mark.parametrize("margin", [0, 4])
def test_mosaic_of_tile_files_equals_the_original_raster(tmp_path, margin):
    cells = make_smooth_field(1, 9, "f4", 2)
    source, actual = load_layers(
        *write_tiles(tmp_path, "a", cells, margin=margin, names=["u", "v"])
    )
    np.testing.assert_array_equal(actual, cells)
    assert (source.names, source.grid.transform) == (("u", "v"), TRANSFORM)


def test_two_sets_of_tile_files_are_mosaicked_by_name_and_stacked_with_an_untiled_raster(tmp_path):
    cells = make_smooth_field(1, 9, "f4", 3)
    source, actual = load_layers(
        *write_tiles(tmp_path, "red", cells[:1], CORNERS[1:]),
        write_raster(tmp_path / "dem.tif", cells[1]),
        *write_tiles(tmp_path, "nir", cells[2:]),
    )
    cells[0, 50:, 60:] = np.nan
    np.testing.assert_array_equal(actual, cells)
    assert source.names == ("red", "dem", "nir")


def test_tile_file_that_holds_only_the_zero_border_of_a_scene_is_nodata(tmp_path):
    cells = make_smooth_field(8000, 20000, "u2", 3)
    cells[:, :, :70] = 0
    _, actual = load_layers(*write_tiles(tmp_path, "a", cells))
    np.testing.assert_array_equal(np.isnan(actual), cells == 0)


def test_partly_overlapping_variables_are_stacked(tmp_path):
    cells = make_smooth_field(1, 9, "f4", 2)
    _, actual = load_layers(
        write_raster(tmp_path / "a.tif", cells[0, :, :60]),
        write_raster(tmp_path / "b.tif", cells[1, :, 50:], (X + 1500, *TRANSFORM[1:])),
    )
    np.testing.assert_array_equal(actual, cells[..., 50:60])


def test_adjacent_layers_of_different_bands_are_rejected(tmp_path):
    cells = make_smooth_field(1, 9, "f4")
    west = write_tiles(tmp_path, "a", cells, [(0, 0)], names=["red"])
    east = write_tiles(tmp_path, "a", cells, [(0, 60)], names=["nir"])
    with pytest.raises(InputError, match="Build Virtual Raster"):
        load_layers(*west, *east)


def test_grid_rotated_by_90_degrees_is_resampled_as_gdal_does(tmp_path):
    rotated = write_raster(tmp_path / "a.tif", make_smooth_field(1, 9, "f4"), (X, 0, 30, Y, -30, 0))
    other = write_raster(
        tmp_path / "b.tif", make_smooth_field(1, 9, "f4", seed=1), DEGREES, "EPSG:4326"
    )
    expected = warp_raster(other, (110, 90), (X, 30, 0, Y, 0, -30))[0].T
    _, actual = load_layers(rotated, other)
    assert np.mean(actual[1] == expected[: actual.shape[1], : actual.shape[2]]) > 0.999


def test_missing_crs_is_not_guessed(tmp_path):
    cells = make_smooth_field(1, 9, "f4")
    utm = write_raster(tmp_path / "utm.tif", cells)
    degrees = write_raster(tmp_path / "degrees.tif", cells, DEGREES, "EPSG:4326")
    with pytest.raises(InputError, match=r"different ones\. Set the CRS of a\.tif"):
        load_layers(utm, degrees, write_raster(tmp_path / "a.tif", cells, crs=None))
    with pytest.raises(InputError, match=r"b\.tif has no CRS and no geotransform"):
        load_layers(degrees, write_raster(tmp_path / "b.tif", cells, None, None))
    with pytest.raises(InputError, match="degrees or metres"):
        find_patches(write_raster(tmp_path / "c.tif", cells, DEGREES, None), threshold=0)
    patches = find_patches(tmp_path / "a.tif", threshold=0)
    assert patches["area_ha"].sum() == pytest.approx(cells.size * 0.09)
