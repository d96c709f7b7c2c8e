"""The sources of the dates of a series, in the QGIS algorithm."""

import numpy as np
from osgeo import gdal

from landgrain import core
from tests.support.inputs.time_series import CLOUD, DATES, DAYS, SERIES
from tools.files import read_band_names, read_raster, write_raster


def test_dates_from_band_names_file_names_metadata_or_a_parameter_give_the_same_series(
    run, tmp_path
):
    cloud = write_raster(tmp_path / "cloud.tif", CLOUD.astype("u1"), nodata=0)
    named, unnamed = write_raster(tmp_path / "a.tif", SERIES, names=DATES), tmp_path / "b.tif"
    result = run("timeseries", INPUT=named, CLOUDS=cloud, SEASON=tmp_path / "season.tif")
    expected = core.time_series(SERIES, dates=DATES, clouds=CLOUD)
    np.testing.assert_array_equal(read_raster(result["OUTPUT"]), expected)
    np.testing.assert_array_equal(read_raster(result["SEASON"]), expected.details.season())
    assert read_band_names(result["OUTPUT"])[:2] == ["2021-01-03", "2021-02-02"]

    write_raster(unnamed, SERIES)
    assert "Give DATES" in run.get_error_message("timeseries", INPUT=unnamed)
    with_dates = run.read_output("timeseries", INPUT=unnamed, CLOUDS=cloud, DATES=", ".join(DATES))
    with gdal.Open(str(unnamed), gdal.GA_Update) as dataset:
        dataset.SetMetadataItem("time#units", "hours since 2021-1-1 00:00:00")
        for number, day in enumerate(DAYS, 1):
            dataset.GetRasterBand(number).SetMetadataItem("NETCDF_DIM_time", str(24 * day))
    files = [
        write_raster(tmp_path / f"S2_{date.replace('-', '')}.tif", band, names=["NDVI"])
        for date, band in zip(DATES, SERIES, strict=True)
    ]
    for actual in (
        with_dates,
        *(core.time_series(paths, clouds=cloud) for paths in (unnamed, files)),
    ):
        np.testing.assert_array_equal(actual, expected)
