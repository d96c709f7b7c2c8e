"""Each cell's slope, test and break, against SciPy and direct least squares."""

import warnings

import numpy as np
import pytest
from scipy import stats

from landgrain.core.workflows.map_trend.breaks import find_breaks
from landgrain.core.workflows.map_trend.significance import (
    FALSE_DISCOVERY_RATE,
    MAX_P_VALUE,
    count_p_values,
    find_p_value_threshold,
)
from landgrain.core.workflows.map_trend.theil_sen import fit_theil_sen


@pytest.mark.parametrize(("date_count", "level"), [(3, 0.9), (7, 0.5), (20, 0.9), (40, 0.99)])
def test_slopes_limits_and_p_values_equal_scipy_with_gaps_and_ties(date_count, level):
    rng = np.random.default_rng(date_count)
    times = np.cumsum(rng.uniform(0.5, 2, date_count))
    values = rng.normal(size=(date_count, 75)) + times[:, None] * rng.normal(0, 0.05, 75)
    values[:, ::2] = values[:, ::2].round()
    values[:, 0] = 5
    values[rng.random(values.shape) < rng.uniform(-0.2, 0.5, 75)] = np.nan
    values = values.astype(np.float32)
    fit = fit_theil_sen(values, times, level)
    for cell, actual in zip(values.T, np.transpose(fit), strict=True):
        y, x = cell[~np.isnan(cell)].astype(float), times[~np.isnan(cell)]
        if len(y) < 3:
            assert np.isnan(actual).all()
            continue
        with warnings.catch_warnings(action="ignore"):
            slope, _, lower, upper = stats.theilslopes(y, x, level)
            tau, p_value = np.nan_to_num(stats.kendalltau(x, y), nan=0)
        np.testing.assert_allclose(actual[:3], [slope, lower, upper], rtol=1e-5, atol=1e-7)
        assert actual[3] == pytest.approx(p_value if np.ptp(y) else 1, rel=1e-5)
        assert np.sign(actual[4]) == np.sign(tau)


@pytest.mark.parametrize("trend_fraction", [0, 0.02, 0.1, 0.8])
def test_the_threshold_equals_benjamini_hochberg_within_one_bin(trend_fraction):
    rng = np.random.default_rng(0)
    p_values = rng.random(20_000) ** np.where(rng.random(20_000) < trend_fraction, 12, 1)
    is_expected = stats.false_discovery_control(p_values) <= FALSE_DISCOVERY_RATE
    is_expected &= p_values <= MAX_P_VALUE
    is_flagged = p_values <= find_p_value_threshold(count_p_values(p_values))
    assert not (is_flagged & ~is_expected).any()
    assert is_flagged.sum() >= 0.99 * is_expected.sum()


@pytest.mark.parametrize("slope", [0, 3])
def test_a_break_has_its_first_valid_year_and_its_least_squares_size(slope):
    rng = np.random.default_rng(0)
    years = np.arange(2010, 2026)
    times = years - years.mean()
    break_years = rng.integers(2013, 2023, 50)
    values = (
        rng.normal(size=(16, 50)) + slope * times[:, None] - 40 * (years[:, None] >= break_years)
    )
    values[rng.integers(0, 16, 50), range(50)] = np.nan
    fit = find_breaks(values, times, years, 0.5)
    for cell, break_year, year, size in zip(values.T, break_years, fit.year, fit.size, strict=True):
        is_valid = ~np.isnan(cell)
        assert year == years[is_valid & (years >= break_year)][0]
        design = np.column_stack([years >= break_year, np.ones(16), times])[is_valid]
        step, sloped = (np.linalg.lstsq(design[:, :k], cell[is_valid], None)[0][0] for k in (2, 3))
        assert size == pytest.approx(sloped, 1e-4) or (
            not slope and size == pytest.approx(step, 1e-4)
        )


@pytest.mark.parametrize(("slope", "noise"), [(0, 1), (0.5, 1), (3, 1), (0, 0), (0.3, 0)])
def test_a_linear_series_rarely_has_a_break(slope, noise):
    times = np.arange(12) - 5.5
    values = 50.1 + slope * times[:, None] + np.random.default_rng(0).normal(0, noise, (12, 4000))
    assert np.isfinite(find_breaks(values, times, times, noise / 2).year).mean() < 0.04
