"""Coverage of the confidence interval of a total that is extrapolated to the whole zone."""

import numpy as np
import pytest

from landgrain.core import estimate_totals
from tests.support.inputs.zone_totals import SIDE, fit_model, make_scene, make_source

SCENE_COUNT, ZONE_SIDE = 25, 20  # nine zones in each scene


@pytest.mark.parametrize("is_skewed", [False, True])
def test_coverage_of_extrapolated_totals_for_zones_with_60_percent_cloud(is_skewed):
    rows, cols = np.indices((SIDE, SIDE))
    zones = rows // ZONE_SIDE * 3 + cols // ZONE_SIDE == np.arange(9)[:, None, None]
    is_covered = []
    for seed in range(SCENE_COUNT):
        rng = np.random.default_rng(seed)
        band, biomass = make_scene(rng)
        if is_skewed:
            biomass = np.exp(biomass / 50)
        band[cols % ZONE_SIDE < 0.6 * ZONE_SIDE] = np.nan
        model = fit_model(band, {"biomass": biomass}, rng)
        table = estimate_totals(
            make_source(band), model, zones=zones, unmapped="extrapolate", threads=1
        )
        lower, upper = table["total_lower"][:-1], table["total_upper"][:-1]
        truth = (zones * biomass).sum(axis=(1, 2))
        is_covered.extend(((lower <= truth) & (truth <= upper))[~np.isnan(lower)])
    assert len(is_covered) >= 0.8 * len(zones) * SCENE_COUNT
    assert np.mean(is_covered) >= 0.86
