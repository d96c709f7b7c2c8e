"""`map_trend` on series whose truth is known: dates, seasons, zones and models."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from landgrain.core import ArraySource, InputError, map_trend, prepare_scene, upscale_plots
from tests.support.inputs.agency_files import write_landsat_product
from tests.support.inputs.change import (
    COVER,
    IMAGE,
    PLOTS,
    SPECTRUM_PER_WOODY_PERCENT,
    apply_radiometric_shift,
)
from tools.files import TRANSFORM, write_raster
from tools.landscape import BANDS

YEARS = range(2015, 2025)
AGES = np.arange(10.0)[:, None, None]
IS_SOUTH = np.indices((120, 120))[0] >= 80
RISING_COVER = COVER + AGES * IS_SOUTH + np.random.default_rng(0).normal(0, 1, (10, 120, 120))
SMALL_SERIES = RISING_COVER[:, -6:, :7]


@cache
def fit_cover_model():
    """Return a model of percent woody cover, fitted on IMAGE with bands dated 2015."""
    image = ArraySource(IMAGE, names=[f"{band}_2015-07-01" for band in BANDS])
    fields = {"woody": COVER[tuple(PLOTS.T)]}
    return upscale_plots(image, PLOTS, fields, units="percent").details.model


def simulate_images(is_rising, has_shift):
    """Return (year, band, row, column) reflectance, with 1 point a year more cover if rising."""
    images = IMAGE + (AGES * is_rising)[:, None] * SPECTRUM_PER_WOODY_PERCENT
    if has_shift:
        return np.array([IMAGE, *map(apply_radiometric_shift, images[1:], range(9))])
    return images + np.random.default_rng(0).normal(0, 0.002, images.shape)


def test_a_rising_third_is_flagged_and_its_zone_has_the_regression_of_its_means():
    result = map_trend(RISING_COVER, dates=YEARS, zones=[IS_SOUTH, ~IS_SOUTH], confidence=95)
    suffixes = ("slope", "lower", "upper", "trend", "break_year", "break_size")
    assert result.names == tuple(f"value_{suffix}" for suffix in suffixes)
    assert (result[3][IS_SOUTH] == 1).mean() > 0.95
    assert (result[3][~IS_SOUTH] != 0).mean() < 0.01
    estimates = result.details.estimates
    means = RISING_COVER[:, IS_SOUTH].mean(axis=1)
    np.testing.assert_allclose([estimates[f"mean_{year}"][0] for year in YEARS], means, 1e-6)
    line = stats.linregress(YEARS, means)
    margin = stats.t.ppf(0.975, 8) * line.stderr
    assert estimates["slope"][0] == pytest.approx(line.slope, 1e-5)
    assert estimates["upper"][0] - estimates["slope"][0] == pytest.approx(margin, 1e-2)
    assert estimates["rising_ha"][-1] / estimates["area_ha"][-1] == pytest.approx(
        (result[3] == 1).mean()
    )
    np.testing.assert_array_equal(result.details.series(), RISING_COVER.astype(np.float32))


def test_errors_that_a_year_shares_do_not_shrink_with_the_area():
    series = RISING_COVER + np.random.default_rng(1).normal(0, 3, AGES.shape)
    small_zone = np.zeros((120, 120), bool)
    small_zone[:10, :10] = True
    estimates = map_trend(series, dates=YEARS, zones=[small_zone]).details.estimates
    small_width, full_width = estimates["upper"] - estimates["lower"]
    assert full_width == pytest.approx(small_width, rel=0.05)
    assert full_width > 0.5


def test_gaps_over_dense_cells_do_not_bias_the_yearly_means():
    clouds = (AGES >= 6) & (np.median(COVER) < COVER)
    estimates = map_trend(RISING_COVER, dates=YEARS, clouds=clouds).details.estimates
    assert estimates["mean_2024"][0] == pytest.approx(RISING_COVER[-1].mean(), abs=0.1)
    assert estimates["slope"][0] == pytest.approx(1 / 3, abs=0.02)


def test_stable_areas_remove_the_offsets_of_years():
    series = RISING_COVER + np.random.default_rng(1).normal(0, 5, AGES.shape)
    result = map_trend(series, dates=YEARS, stable_areas=~IS_SOUTH, zones=[IS_SOUTH])
    assert result.details.estimates["lower"][0] == pytest.approx(1, abs=0.03)
    assert (result[3][IS_SOUTH] == 1).mean() > 0.95


def test_years_come_from_file_names_in_any_order_and_on_any_grid(tmp_path):
    paths, cloud_paths = [], []
    clouds = np.random.default_rng(0).random(SMALL_SERIES.shape) < 0.2
    for year, cells, cloud in zip(YEARS, SMALL_SERIES, clouds, strict=True):
        transform = TRANSFORM
        if year % 2:
            cells, transform = (
                np.pad(cells, ((0, 0), (2, 0)), "edge"),
                (TRANSFORM[0] - 60, *TRANSFORM[1:]),
            )
        paths.append(write_raster(tmp_path / f"cover_{year}.tif", cells, transform))
        cloud_paths.append(write_raster(tmp_path / f"cloud_{year}.tif", cloud.astype("u1")))
    result = map_trend(paths[::-1], clouds=cloud_paths)
    assert result.names[0] == "cover_slope"
    np.testing.assert_array_equal(result, map_trend(SMALL_SERIES, dates=YEARS, clouds=clouds))


def test_yearly_composites_are_an_input_as_they_are(tmp_path):
    for year in YEARS[:3]:
        reflectance = np.full((6, 4, 5), 0.2)
        reflectance[3] = 0.3 + 0.1 * (year - YEARS[0])
        name = f"LC08_L2SP_190030_{year}0710_20250101_02_T1"
        write_landsat_product(tmp_path / name, reflectance, name)
    composites = prepare_scene(tmp_path, combine="yearly", indices="ndvi")
    assert map_trend(composites).names[0] == "ndvi_slope"
    np.testing.assert_allclose(map_trend(composites, variable="nir")[0], 0.1, atol=1e-4)


def test_a_season_across_the_new_year_is_one_year():
    dates = [date for year in YEARS[:5] for date in (f"{year}-12-10", f"{year + 1}-01-20")]
    series = map_trend(SMALL_SERIES, dates=dates).details.series()
    assert series.names == tuple(f"value_{year}" for year in YEARS[:5])
    np.testing.assert_allclose(series, SMALL_SERIES.reshape(5, 2, 6, 7).mean(axis=1), 1e-6)


def test_monthly_dates_with_seasonal_gaps_give_the_trend_without_the_season():
    dates = np.arange("2015-01", "2025-01", dtype="datetime64[M]")
    ages, months = np.divmod(np.arange(120), 12)
    series = (0.5 * ages + 30 * np.sin(np.pi * months / 12))[:, None, None] * np.ones((2, 2))
    series[(ages < 4) & (abs(months - 6) < 2), 0] = np.nan
    np.testing.assert_allclose(map_trend(series, dates=dates, detect_fill=False)[0], 0.5, atol=0.01)


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ([*YEARS[:9], "2024-01-15"], "different seasons: 2024-01-15, compared with 2015-07-01"),
        (
            [f"{year}-{'03' if year < 2020 else '09'}-01" for year in YEARS],
            "seasons: 20.*-01, comp",
        ),
        ([f"2020-{month:02}-01" for month in range(1, 11)], "at least 3 years, and INPUT has 1"),
        (None, "has no date"),
        (YEARS[:4], "DATES has 4 dates for 10 bands"),
    ],
)
def test_dates_that_cannot_be_compared_are_named(dates, message):
    with pytest.raises(InputError, match=message):
        map_trend(SMALL_SERIES, dates=dates)


def test_dates_on_another_scale_are_named():
    with pytest.raises(InputError, match=r"different scales.*2023-07-01, 2024-07-01"):
        map_trend(RISING_COVER.clip(1) * np.where(AGES > 7, 100, 0.01), dates=YEARS)


def test_a_series_without_three_valid_years_in_any_cell_is_an_error():
    with pytest.raises(InputError, match="No cell of INPUT is valid in 3 years"):
        map_trend(np.where(AGES > 1, np.nan, SMALL_SERIES), dates=YEARS)


def test_a_model_takes_dated_bands_and_omits_a_cloudy_year():
    images = simulate_images(IS_SOUTH, has_shift=False)[:6, ::-1]
    names = [f"{band}_{year}" for year in YEARS[:6] for band in BANDS[::-1]]
    clouds = np.zeros((6, 120, 120))
    clouds[2], clouds[4, :50] = 1, 1
    image = ArraySource(np.vstack(images), names=names)
    result = map_trend(image, model=fit_cover_model(), clouds=clouds, zones=[IS_SOUTH])
    series = result.details.series()
    assert series.names == tuple(f"woody_{year}" for year in (2015, 2016, 2018, 2019, 2020))
    np.testing.assert_array_equal(np.isnan(series[3]), clouds[4])
    estimates = result.details.estimates
    assert 0.65 < estimates["lower"][0] < 1 < estimates["upper"][0] < 1.35
    assert estimates["total_unit"][0] == "ha per year"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_rising", "has_shift", "stable_areas", "max_width"),
    [(True, False, None, 1.5), (IS_SOUTH, True, ~IS_SOUTH, 0.6), (IS_SOUTH, True, None, np.inf)],
)
def test_a_models_interval_holds_the_slope(is_rising, has_shift, stable_areas, max_width):
    """With MODEL, the confidence interval of a zone's slope contains the true slope of 1."""
    images = np.vstack(simulate_images(is_rising, has_shift))
    options = {"dates": YEARS, "zones": [IS_SOUTH], "stable_areas": stable_areas}
    estimates = map_trend(images, model=fit_cover_model(), **options).details.estimates
    assert estimates["lower"][0] < 1 < estimates["upper"][0] < estimates["lower"][0] + max_width
    assert estimates["slope"][0] == pytest.approx(1, abs=0.3)


def test_a_model_rejects_dates_of_different_seasons():
    with pytest.raises(InputError, match="different seasons: 2017-01-01"):
        map_trend(np.vstack([IMAGE] * 3), model=fit_cover_model(), dates="2015,2016,2017-01-01")
