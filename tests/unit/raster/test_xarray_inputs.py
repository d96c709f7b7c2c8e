"""What the attributes and coordinates of xarray objects declare."""

import numpy as np
import pytest
import xarray

from landgrain.core import InputError
from landgrain.core.raster.data_array import from_xarray

COORDINATES = {"y": [15.0, 5.0], "x": [5.0, 15.0, 25.0, 35.0]}
STORED = np.array([[1, 2, 3, 4], [5, 6, 7, 250]], np.uint8)


def read_cells(array):
    """Return the (bands, rows, columns) values that `from_xarray` reads from `array`."""
    source = from_xarray(array)
    return source.read(source.grid.window)


def test_each_variable_of_a_dataset_keeps_its_nodata_and_scale():
    unscaled = xarray.DataArray(STORED, COORDINATES, ("y", "x"))
    scaled = unscaled.assign_attrs(_FillValue=250, scale_factor=0.5, add_offset=-3)
    expected = [STORED, np.where(STORED == 250, np.nan, STORED / 2 - 3)]
    np.testing.assert_array_equal(
        read_cells(xarray.Dataset({"a": unscaled, "b": scaled})), expected
    )
    assert scaled.attrs["scale_factor"] == 0.5


def test_scales_by_band_are_applied_to_a_selection():
    array = xarray.DataArray([STORED] * 3, {"band": [1, 2, 3], **COORDINATES}, ("band", "y", "x"))
    array = array.assign_attrs(scales=(1, 0.5, 0.25), offsets=(0, 0, 1))
    np.testing.assert_array_equal(read_cells(array.sel(band=[3, 2])), [STORED / 4 + 1, STORED / 2])
    np.testing.assert_array_equal(read_cells(array.sel(band=2)), [STORED / 2])


def test_uneven_coordinates_are_rejected():
    array = xarray.DataArray(STORED, COORDINATES, ("y", "x"))
    assert from_xarray(array.isel(x=[0, 2])).grid.transform[1] == 20
    with pytest.raises(InputError, match=r"'x'.*not evenly spaced"):
        from_xarray(array.isel(x=[0, 1, 3]))
