"""Phenology metrics near New Year, and where a series lacks a crossing."""

import numpy as np
import pytest

from landgrain import core

NEW_YEAR = np.datetime64("2021-01-01")


def compute_season(days, cells):
    """Return each phenology metric's first raster row by name. `days` count from NEW_YEAR."""
    season = core.time_series(cells, dates=NEW_YEAR + days.astype("m8[D]")).details.season()
    return dict(zip(season.names, np.asarray(season)[:, 0], strict=True))


def compute_day_error(actual, expected):
    """Return `actual - expected` in days, wrapped to within half a year of zero."""
    return (actual - expected + 182.5) % 365 - 182.5


@pytest.mark.parametrize(
    "days",
    [np.arange(0, 365, 10), np.arange(0, 365, 16), np.arange(14, 365, 30), np.arange(0, 730, 16)],
    ids=["10 days", "16 days", "monthly", "two years"],
)
def test_a_peak_near_new_year_is_timed_within_three_days(days):
    peaks = np.linspace(-30, 30, 121)
    distances = compute_day_error(days[:, None, None] + 1, peaks)
    cells = 0.2 + 0.6 * np.exp(-((distances / 60) ** 2))
    cells += np.random.default_rng(0).normal(0, 0.002, cells.shape)
    season = compute_season(days, cells)
    assert abs(compute_day_error(season["peak_day"], peaks)).max() < 3
    # Shifting all dates by 180 days must shift greenup and senescence by 180 days too.
    shifted = compute_season((days + 180) % 365 + days // 365 * 365, cells)
    for name in ("greenup", "senescence"):
        assert abs(compute_day_error(season[name], shifted[name] - 180)).max() < 1.5, name


def test_greenup_day_near_new_year_is_estimated_within_three_days():
    days, greenup = np.arange(0, 365, 16), np.linspace(-20, 20, 41)
    distances = compute_day_error(days[:, None, None] + 1, greenup + 50)
    season = compute_season(days, 0.2 + 0.6 * 0.5 ** ((distances / 50) ** 2))
    assert abs(compute_day_error(season["greenup"], greenup)).max() < 3


@pytest.mark.parametrize("last_day", [240, 360])
def test_phenology_dates_are_nodata_where_the_curve_lacks_a_rise_or_a_fall(last_day):
    days = np.arange(0, last_day, 8)
    rising = 0.2 + 0.6 / (1 + np.exp((120 - days) / 25))
    complete = 0.2 + 0.6 * np.exp(-(((days - 120) / 40) ** 2))
    cells = np.stack([rising, 1 - rising, complete, np.full(len(days), 0.5)], axis=1)
    season = compute_season(days, cells[:, None])
    np.testing.assert_allclose(season["greenup"], [121, np.nan, 88, np.nan], atol=3)
    np.testing.assert_allclose(season["senescence"], [np.nan, 121, 154, np.nan], atol=3)
    np.testing.assert_allclose(season["peak_day"], [np.nan, np.nan, 121, np.nan], atol=3)
    assert np.isfinite(season["amplitude"]).all()
