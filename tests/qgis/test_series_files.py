"""Series as files: variables in file names, dated cloud masks, flags and NetCDF calendars."""

import numpy as np
import pytest
from osgeo import gdal

from landgrain import core
from tools.files import read_band_names, write_raster

DATES = np.arange("2021-01-05", "2021-12-31", 45, "datetime64[D]")
SHAPE = len(DATES), 8, 9
CURVE = np.sin(np.linspace(0, np.pi, len(DATES)))[:, None, None]
NDVI = (0.2 + 0.6 * CURVE + np.random.default_rng(0).normal(0, 0.01, SHAPE)).astype(np.float32)
CLOUD = np.random.default_rng(1).random(SHAPE) < 0.3


def write_series(directory, pattern, cells, **options):
    """Write one raster per date of `DATES`, named `pattern.format(date)`. Return the paths."""
    return [
        write_raster(directory / pattern.format(day), band, **options)
        for day, band in zip(DATES.tolist(), cells, strict=True)
    ]


@pytest.mark.parametrize("names", [(), ["Band 1"]])
def test_ndvi_or_evi_files_are_selected_by_the_index_name_in_their_file_names(run, tmp_path, names):
    files = write_series(tmp_path, "{:%Y%m%d}_EVI.tif", NDVI / 2, names=names)
    files += write_series(tmp_path, "{:%Y%m%d}_NDVI.tif", NDVI, names=names)
    expected = core.time_series(NDVI, dates=DATES)
    np.testing.assert_array_equal(run.read_output("timeseries", INPUT=files), expected)
    np.testing.assert_array_equal(core.time_series(files, variable="evi"), expected / 2)


def test_multiband_file_per_date_requires_the_variable_parameter_to_select_a_band(tmp_path):
    files = write_series(tmp_path, "scene_{}.tif", np.stack([NDVI / 2, NDVI], axis=1))
    with pytest.raises(core.InputError, match=r"b1, .*b2.*VARIABLE"):
        core.time_series(files)
    expected = core.time_series(NDVI, dates=DATES)
    np.testing.assert_array_equal(core.time_series(files, variable="b2"), expected)


def test_fmask_files_are_decoded_as_bit_flags_and_matched_by_date(run, tmp_path):
    pattern = "HLS.S30.T33SWA.{:%Y%j}T100031.v2.0."
    images = write_series(tmp_path, pattern + "NDVI.tif", np.where(CLOUD, np.float32(0), NDVI))
    cloud_codes = np.random.default_rng(2).choice([66, 68, 72, 255], SHAPE)
    codes = np.where(CLOUD, cloud_codes, 64).astype(np.uint8)
    masks = write_series(tmp_path, pattern + "Fmask.tif", codes)
    actual = run.read_output("timeseries", INPUT=images, CLOUDS=masks[::-1])
    np.testing.assert_array_equal(actual, core.time_series(NDVI, dates=DATES, clouds=CLOUD))


def test_error_gives_the_unscaled_flag_value_and_the_nodata_parameter_masks_it(run, tmp_path):
    """An undeclared cloud code of 250 is an error that suggests NODATA=250, which then works."""
    percent = np.rint(100 * NDVI)
    path = write_raster(
        tmp_path / "cover.tif",
        np.where(CLOUD, 250, percent).astype(np.uint8),
        names=DATES.astype(str).tolist(),
    )
    with gdal.Open(str(path), gdal.GA_Update) as dataset:
        for number in range(1, len(DATES) + 1):
            dataset.GetRasterBand(number).SetScale(0.01)
    assert "NODATA=250." in run.get_error_message("timeseries", INPUT=path)
    expected = core.time_series(percent / 100, dates=DATES, clouds=CLOUD)
    actual = run.read_output("timeseries", INPUT=path, NODATA="250")
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_netcdf_times_in_the_noleap_calendar_are_decoded_to_dates(run, tmp_path):
    values = 171 * 365 + (DATES - np.datetime64("2021-01-01")).astype(np.int64)
    path = tmp_path / "ndvi.nc"
    with gdal.Open(str(write_raster(tmp_path / "ndvi.tif", NDVI)), gdal.GA_Update) as dataset:
        dataset.SetMetadata(
            {
                "NETCDF_DIM_EXTRA": "{time}",
                "NETCDF_DIM_time_DEF": f"{{{len(values)},6}}",
                "NETCDF_DIM_time_VALUES": f"{{{','.join(map(str, values))}}}",
                "time#units": "days since 1850-01-01",
                "time#calendar": "noleap",
            }
        )
        for number in range(1, len(values) + 1):
            dataset.GetRasterBand(number).SetMetadataItem("NETCDF_VARNAME", "ndvi")
        gdal.GetDriverByName("netCDF").CreateCopy(str(path), dataset).Close()
    output = run("timeseries", INPUT=path, STEP=45)["OUTPUT"]
    assert read_band_names(output) == DATES.astype(str).tolist()
