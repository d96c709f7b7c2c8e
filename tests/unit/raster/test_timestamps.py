"""Acquisition times in names, NetCDF metadata and xarray coordinates."""

import sys

import numpy as np
import pytest
import xarray

from landgrain import core
from landgrain.core.raster.data_array import from_xarray
from landgrain.core.raster.dates import find_band_dates, parse_timestamp


def decode_time(value, units, calendar):
    """Decode a time from the metadata that GDAL's NetCDF driver gives."""
    file_metadata = {"time#units": units, "time#calendar": calendar}
    return find_band_dates([{"NETCDF_DIM_time": str(value)}] * 2, file_metadata, "", "")[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("MOD13Q1.061__250m_16_days_NDVI_doy2016001000000_aid0001", "2016-01-01"),
        ("ECO2LSTE.001_SDS_LST_doy2020366235950_aid0001", "2020-12-31T23:59:50"),
        ("HLS.S30.T33SWA.2021100T100031.v2.0", "2021-04-10T10:00:31"),
        ("MOD13Q1.A2020065.h18v04.061.2020082123456_saved_20240101", "2020-03-05"),
        ("ndvi20200601103000", "2020-06-01T10:30:00"),
        ("2020-06-01 10:30:00.250Z", "2020-06-01T10:30:00"),
        ("ndvi_20200601_190030", "2020-06-01"),
        ("2020-06-01mean", "2020-06-01"),
        ("A2021366", ""),
        ("ndvi_2020_250m", ""),
        ("ndvi_2020_10m", ""),
    ],
)
def test_timestamps_are_parsed(text, expected):
    assert parse_timestamp(text) == expected


@pytest.mark.parametrize(
    ("value", "units", "calendar", "expected"),
    [
        (171 * 365 + 59, "days since 1850-01-01", "noleap", "2021-03-01"),
        (21 * 365 + 364, "days since 2000-1-1 00:00:00", "365_day", "2021-12-31"),
        (21 * 360 + 195, "days since 2000-01-01", "360_day", "2021-07-16"),
        (59, "days since 2021-01-01", "360_day", "2021-02-28"),
        (3 * 366 + 60, "days since 2000-01-01", "all_leap", "2003-03-01"),
        (17067072, "hours since 1-1-1 00:00:0.0", "standard", "1948-01-01"),
    ],
)
def test_cf_calendars_are_decoded(value, units, calendar, expected):
    assert decode_time(value, units, calendar) == expected


def test_without_cftime_standard_and_julian_calendars_decode_but_noleap_does_not(monkeypatch):
    monkeypatch.setitem(sys.modules, "cftime", None)
    assert decode_time(12, "hours since 2020-02-28 18:00:00", "standard") == "2020-02-29T06:00:00"
    assert decode_time(5844, "days since 2000-01-01 00:00:00", "julian") == "2016-01-01"
    assert decode_time(5844, "days since 2000-01-01", "noleap") == ""
    with pytest.raises(core.InputError, match=r"Give DATES.*cftime"):
        core.time_series(np.ones((3, 2, 2)))


def test_xarray_times_become_band_dates_and_an_overpass_across_midnight_gets_one_date():
    times = np.array(["2021-01-01T23:59:50", "2021-01-02T00:00:14", "2021-01-03T10:00"], "M8[ns]")
    array = xarray.DataArray(np.ones((3, 2, 2)), {"time": times}, ("time", "y", "x"))
    assert from_xarray(array).names == ("2021-01-01", "2021-01-01", "2021-01-03")


def test_cftime_coordinates_name_the_bands():
    times = xarray.date_range("2021-01-30", periods=3, freq="30D", calendar="360_day")
    array = xarray.DataArray(np.ones((3, 2, 2)), {"time": times}, ("time", "y", "x"))
    assert from_xarray(array).names == ("2021-01-30", "2021-02-28", "2021-03-30")
