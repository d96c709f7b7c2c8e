"""Smoothing and phenology metrics, checked against simulated curves and a dense solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain import core
from landgrain.core import InputError
from landgrain.core.raster.dates import parse_date
from landgrain.core.raster.engine import Engine
from tests.support.inputs.time_series import (
    CLOUD,
    DATES,
    DAYS,
    GREENUP,
    NEW_YEAR,
    SENESCENCE,
    SERIES,
    compute_true_series,
    simulate_observations,
)


@pytest.mark.parametrize(
    ("days", "shift"),
    [
        (DAYS, 0),
        (DAYS, 200),
        (np.arange(190, 1100, 16), 0),
        (np.arange(190, 1100, 16), 200),
        (np.arange(220, 520, 5), 200),
    ],
    ids=["north", "south", "years", "southern years", "one southern season"],
)
def test_true_curve_and_phenology_metrics_are_recovered_with_a_third_of_observations_cloudy(
    days, shift
):
    cells, cloud = simulate_observations(days, shift)
    actual = core.time_series(cells, dates=NEW_YEAR + days.astype("m8[D]"), clouds=cloud, step=10)
    steps = (np.array(actual.names, "datetime64[D]") - NEW_YEAR).astype(float)
    assert np.sqrt(np.mean((actual - compute_true_series(steps, shift)) ** 2)) < 0.04
    seasons = actual.details.season()
    bands, year = (
        dict(zip(seasons.names, seasons, strict=True)),
        compute_true_series(np.arange(365)),
    )
    for name, day in (("greenup", GREENUP), ("senescence", SENESCENCE)):
        errors = (bands[name] - 1 - day - shift + 180) % 365.25 - 180
        assert np.median(abs(errors)) < 3
        assert np.quantile(abs(errors), 0.95) < 10
    peak = (bands["peak_day"] - shift) % 365.25
    assert ((peak > GREENUP) & (peak < SENESCENCE)).all()
    for name, expected in (
        ("least", year.min(0)),
        ("peak", year.max(0)),
        ("amplitude", np.ptp(year, 0)),
    ):
        assert np.median(abs(bands[name] - expected)) < 0.04
    if np.ptp(days) > 330:
        assert np.median(abs(bands["mean"] - year.mean(0))) < 0.01
    np.testing.assert_array_equal(bands["clear_dates"], (~cloud).sum(axis=0))


def test_peak_day_of_a_gaussian_curve_is_estimated_within_one_day():
    peaks = np.linspace(120, 240, 300)
    cells = np.exp(-(((DAYS[:, None, None] + 1 - peaks) / 50) ** 2))
    actual = core.time_series(cells, dates=DATES).details.season()
    np.testing.assert_allclose(actual[5, 0], peaks, atol=1)


def solve_dense(days, values, initial_weights, smoothing=8):
    """Return the daily curve by the formulas of docs/time-series.md, with dense matrices."""
    span, clear = np.ptp(days), ~np.isnan(values)
    knots = np.linspace(days.min(), days.max(), max(int(np.ceil(span / smoothing)), 4) + 1)
    spacing, eye = knots[1] - knots[0], np.eye(len(knots))
    basis = np.array([np.interp(days[clear], knots, row) for row in eye]).T
    slope, curvature = np.diff(eye, axis=0), np.diff(eye, 2, axis=0)
    penalty = (
        curvature.T @ curvature + (spacing / 4 / smoothing) ** 2 * slope.T @ slope + 1e-5 * eye
    )
    penalty *= smoothing**4 * len(days) / span / spacing**3
    y, weights = (
        values[clear] - values[clear].mean(),
        initial_weights[clear] / initial_weights[clear].mean(),
    )
    for _ in range(2):
        curve = np.linalg.solve(basis.T * weights @ basis + penalty, basis.T * weights @ y)
        residuals, weights = abs(y - basis @ curve), weights.clip(max=1)
        relative_residuals = residuals / (np.average(residuals, weights=weights) + 1e-30)
        weights = np.maximum(
            weights / (1 + (relative_residuals / 4) ** 4), 1 / (1 + (relative_residuals / 2) ** 4)
        )
    curve = curve.clip(y.min(), y.max()) + values[clear].mean()
    return np.interp(np.arange(days.min(), days.max() + 1), knots, curve)


@given(st.integers(0, 999), st.integers(4, 60), st.integers(20, 900), st.floats(0, 0.9))
def test_smoothed_series_equals_a_reference_smoother_that_uses_dense_matrices(
    seed, count, span, nodata_fraction
):
    rng = np.random.default_rng(seed)
    days = rng.permutation(np.unique([0, span // 2, span, *rng.integers(0, span, count - 3)]))
    count = len(days)
    cells = np.where(rng.random((count, 1, 3)) < nodata_fraction, np.nan, rng.random((count, 1, 3)))
    cells[0] = 0.5
    actual = core.time_series(cells, dates=NEW_YEAR + days.astype("m8[D]"), step=1)
    # Each date's weight comes from its clear fraction in a regular sample of cells. In this small
    # raster, that sample holds only the first cell.
    initial_weights = np.where(np.isnan(cells[:, 0, 0]), 0.01, 1.01)
    expected = np.array([solve_dense(days, values, initial_weights) for values in cells[:, 0].T]).T
    np.testing.assert_allclose(actual[:, 0], expected, atol=5e-3)
    assert np.isfinite(actual.details.season()[[0, 1, 2, 3, -1]]).all()


def test_an_unmasked_cloud_is_down_weighted():
    cells = compute_true_series(DAYS) + np.random.default_rng(1).normal(0, 0.01, SERIES.shape)
    clean = core.time_series(cells, dates=DATES, step=5)
    cells[23] = 0.1
    assert abs(core.time_series(cells, dates=DATES, step=5) - clean).max() < 0.05


def test_haze_near_a_masked_cloud_is_down_weighted():
    cells, cloud = (
        compute_true_series(DAYS) + np.random.default_rng(1).normal(0, 0.01, SERIES.shape),
        np.zeros_like(CLOUD),
    )
    clean = core.time_series(cells, dates=DATES, step=5)
    cells[22:25] -= 0.2
    cloud[22:25, :, :10] = True
    actual = core.time_series(cells, dates=DATES, clouds=cloud, step=5)
    assert np.median(abs(actual - clean).max(axis=0)) < 0.05
    blanked = core.time_series(np.where(cloud, np.nan, cells), dates=DATES, step=5)
    np.testing.assert_array_equal(actual, blanked)


def test_results_are_independent_of_tiling_and_always_cloudy_cells_are_nodata():
    cloud = CLOUD.copy()
    cloud[:, 3, 4] = True
    actual = core.time_series(SERIES, dates=DATES, clouds=cloud)
    seasons = actual.details.season()
    with Engine(tile_side=13) as engine:
        all_bands = engine.read_array([actual.details.build_source(series=True, season=True)])
    np.testing.assert_array_equal(all_bands, np.vstack([actual, seasons]))
    assert np.isnan(all_bands).sum() == np.isnan(all_bands[:-1, 3, 4]).sum() == len(all_bands) - 1
    masked = core.time_series(SERIES, dates=DATES, clouds=cloud, area=~cloud[0], mask=~cloud[1])
    seasons = core.time_series(SERIES, dates=DATES, clouds=cloud | cloud[1]).details.season()
    expected = np.where(cloud[0] | cloud[1], np.nan, seasons)
    np.testing.assert_array_equal(masked.details.season(), expected)


def test_resampled_cell_is_cloudy_if_any_of_its_fine_cells_is_cloudy():
    actual = core.time_series(SERIES, dates=DATES, clouds=CLOUD, cell_size=2)
    clear = ~CLOUD.reshape(-1, 15, 2, 20, 2).any(axis=(2, 4))
    np.testing.assert_array_equal(actual.details.season()[-1], clear.sum(axis=0))


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("2015-07-11T10:00:08", "2015-07-11"),
        ("LC08_L2SP_008059_20191201_20200825_02_T1", "2019-12-01"),
        ("T29UNU_20221005T115411_B02_60m", "2022-10-05"),
        ("MOD13Q1.A2020065.h18v04", "2020-03-05"),
        ("X2001.02.18", "2001-02-18"),
        ("ndvi_2020_06", "2020-06-15"),
        ("2020/6/1", "2020-06-01"),
        ("2021-02-30", ""),
        ("01/02/2021", ""),
        ("b2021", ""),
    ],
)
def test_dates_are_parsed_from_common_formats(text, date):
    assert parse_date(text) == date


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"dates": DATES[1:]}, "45 dates for 46 bands"),
        ({"dates": ["spring", *DATES[1:]]}, "'spring', which is not a date"),
        ({"dates": DATES[:2] * 23}, "at least 3"),
        ({"dates": DATES, "clouds": CLOUD[0]}, "as MASK"),
        ({"dates": ["2001-01-01", *DATES[1:]], "step": 1}, "Raise STEP"),
        ({"dates": DATES, "variable": "evi"}, "VARIABLE"),
    ],
)
def test_invalid_series_inputs_raise_input_error(options, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        core.time_series(SERIES, **options)
