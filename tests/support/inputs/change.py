"""Inputs shared by the unit and QGIS tests of change."""

import numpy as np

from tools.landscape import SPECTRA, Savanna

LAND = Savanna(120, farms=0)
IMAGE, COVER = LAND.image, 100 * LAND.cover[0]
PLOTS = np.random.default_rng(0).integers(0, 120, (80, 2))
SPECTRUM_PER_WOODY_PERCENT = (
    np.subtract(SPECTRA["woody"], SPECTRA["early_grass"])[:, None, None] / 100
)
CHANGE_SIGN = np.zeros((120, 120))
CHANGE_SIGN[10:40, 10:40], CHANGE_SIGN[70:100, 60:100] = -1, 1
CHANGE_SIGN *= np.where(CHANGE_SIGN < 0, COVER > 35, COVER < 45)
CHANGED_IMAGE = IMAGE + 30 * CHANGE_SIGN * SPECTRUM_PER_WOODY_PERCENT


def apply_radiometric_shift(image, seed=0):
    """Add noise, and apply a random gain and offset to each band."""
    rng = np.random.default_rng(seed)
    noisy = image + rng.normal(0, 0.002, image.shape)
    return noisy * rng.uniform(0.8, 1.3, (6, 1, 1)) + rng.uniform(0, 0.04, (6, 1, 1))
