"""Inputs shared by the unit and QGIS tests of time series."""

import numpy as np

from tools.downloads import generate_clouds, generate_season_curve

NEW_YEAR = np.datetime64("2021-01-01")
RNG = np.random.default_rng(0)
GREENUP, SENESCENCE = RNG.uniform(90, 140, (30, 40)), RNG.uniform(240, 290, (30, 40))
DAYS = np.arange(2, 365, 8)
DATES = (NEW_YEAR + DAYS.astype("m8[D]")).astype(str).tolist()


def compute_true_series(days, shift=0):
    """Return noise-free (date, row, column) NDVI at `days`, with the season `shift` days later."""
    return 0.2 + 0.6 * generate_season_curve((days - shift) % 365.25, GREENUP, SENESCENCE)


def simulate_observations(days, shift=0):
    """Return (noisy NDVI with clouds, cloud mask) at `days`, each as (date, row, column)."""
    cloud = generate_clouds((len(days), 30, 40), 1 / 3, 1, 2)
    noise = np.random.default_rng(2).normal(0, 0.02, cloud.shape)
    return np.where(cloud, 0.05, compute_true_series(days, shift) + noise).astype("f4"), cloud


SERIES, CLOUD = simulate_observations(DAYS)
