"""Interpretation of raster metadata: units, palettes, longitudes, names and formats."""

import numpy as np
import pytest

from landgrain.core import ArraySource, InputError, open_raster
from landgrain.core.feedback import Feedback
from tests.support.inputs.nodata_detection import make_smooth_field
from tests.support.inputs.raster_meaning import (  # noqa: F401
    FINE_TRANSFORM,
    HEIGHTS,
    global_rasters,
    read_stack,
)
from tests.support.stacks import open_stack
from tools.files import read_raster, write_raster


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        ((-180, 2, 0, 90, 0, -2), "EPSG:4326"),
        ((-100, 0.25, 0, 40, 0, -0.25), "EPSG:4326"),
        ((-20, 0.25, 0, 40, 0, -0.25), "EPSG:4326"),
        ((160, 0.25, 0, 40, 0, -0.25), "EPSG:4326"),
        ((2e5, 3000, 0, 5e6, 0, -3000), "EPSG:32615"),
        ((4e5, 3000, 0, 5e6, 0, -3000), "EPSG:32630"),
    ],
)
def test_longitudes_from_0_to_360_stack_like_those_from_minus_180(
    tmp_path, global_rasters, transform, crs
):
    other = write_raster(
        tmp_path / "other.tif", make_smooth_field(0, 1, "f4", shape=(90, 180)), transform, crs
    )
    actual = read_stack(other, global_rasters[1])
    assert actual.shape == (2, 90, 180)
    assert not np.isnan(actual).any()
    np.testing.assert_array_equal(actual, read_stack(other, global_rasters[0]))


def test_first_layer_with_longitudes_from_0_keeps_its_grid(global_rasters):
    np.testing.assert_array_equal(
        read_stack(*global_rasters[::-1]), [read_raster(global_rasters[1])[0]] * 2
    )


def test_unnamed_bands_of_a_stack_take_their_layers_name(tmp_path):
    cells = make_smooth_field(0, 1, "f4", 2)
    red, pair = (
        write_raster(tmp_path / "red.tif", cells[0]),
        write_raster(tmp_path / "b.tif", cells),
    )
    named = write_raster(tmp_path / "dem.tif", cells[0], names=["height"])
    array = ArraySource(cells[1], open_raster(red).grid)
    source = open_stack([(red, ""), (pair, "radar"), (named, ""), (array, "nir")], Feedback())
    assert source.names == ("red", "radar_b1", "radar_b2", "height", "nir")
    assert [info.name for info in source.band_info] == ["", "", "", "height", ""]
    assert open_stack([(red, "")], Feedback()).names == ("b1",)


def test_category_names_survive_a_stack(tmp_path):
    classes = write_raster(tmp_path / "classes.tif", make_smooth_field(0, 2.9, "u1"))
    classes.with_suffix(".tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><CategoryNames><Category>water</Category>'
        "<Category>grass</Category><Category>forest</Category></CategoryNames></PAMRasterBand>"
        "</PAMDataset>"
    )
    fine = write_raster(tmp_path / "fine.tif", HEIGHTS, FINE_TRANSFORM)
    source = open_stack([(fine, ""), (classes, "")], Feedback())
    assert [info.categories for info in source.band_info] == [(), ("water", "grass", "forest")]


def test_nonexistent_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read gone\.zip"):
        open_raster(tmp_path / "gone.zip")
