"""The outputs of maptrend, through Processing."""

import numpy as np
import pytest

from tools.files import (
    make_box_wkt,
    read_band_names,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)


def test_maptrend_writes_the_trend_series_estimates_and_report(run, tmp_path):
    years = range(2015, 2025)
    ndvi = np.random.default_rng(0).normal(0.4, 0.005, (10, 40, 30))
    ndvi[:, :20] += 0.01 * np.arange(10)[:, None, None]
    ndvi[6:, 30:] -= 0.2
    ndvi[..., 20:] = np.nan
    parameters = {
        "INPUT": write_raster(tmp_path / "a.tif", ndvi, names=[f"ndvi_{year}" for year in years]),
        "AREA": write_vector(tmp_path / "a.gpkg", [make_box_wkt(10, 0, 40, 30)]),
        "ZONES": write_vector(
            tmp_path / "z.gpkg", [make_box_wkt(10, 0, 20, 30), make_box_wkt(0, 90, 9, 99)]
        ),
        "SERIES": tmp_path / "s.tif",
        "ESTIMATES": tmp_path / "e.gpkg",
        "REPORT": tmp_path / "r.html",
    }
    output = run("maptrend", **parameters, UNMAPPED="extrapolate", CONFIDENCE=99)["OUTPUT"]
    assert (read_raster(output)[4, 20:, :20] == 2021).all()
    assert read_band_names(parameters["SERIES"]) == [f"ndvi_{year}" for year in years]
    np.testing.assert_allclose(read_raster(parameters["SERIES"]), ndvi[:, 10:], 1e-6)
    rising_zone, empty_zone, _ = read_table(parameters["ESTIMATES"])
    assert rising_zone["lower"] < 0.01 < rising_zone["upper"]
    assert (rising_zone["area_ha"], rising_zone["rising_ha"]) == pytest.approx((18, 27), 0.01)
    assert empty_zone["slope"] is None
    page = parameters["REPORT"].read_text()
    assert "<p>ndvi had no clear trend from 2015 to 2024." in page
    assert "99% confidence interval" in page
