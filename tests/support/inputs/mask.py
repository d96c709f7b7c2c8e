"""Masks shared by the unit and QGIS tests of MASK."""

import numpy as np

from tests.support.inputs.area import IMAGE

COARSE_MASK = np.random.default_rng(1).random((14, 18)) > 0.2
FINE_MASK = np.kron(COARSE_MASK, np.ones((5, 5), bool))
MASKED_IMAGE = np.where(FINE_MASK, IMAGE, np.nan)
