"""The coverage of the confidence interval of net change, in simulated scenarios."""

from collections import defaultdict

import numpy as np
import pytest

from landgrain.core import map_change
from tests.support.inputs import change_scenarios as scenarios

SCENE_COUNT = 17
# Each scenario is a type of change, the fraction of the area that changes, and the radiometric
# difference between the two dates.
SCENARIOS = [
    ("mixed", 0, "illumination"),
    ("mixed", 0.85, "equal"),
    ("mixed", 0.85, "illumination"),
    ("mixed", 1, "equal"),
    ("mixed", 1, "illumination"),
    ("replaced", 0.5, "equal"),
    ("replaced", 1, "illumination"),
    ("mixed", 0, "stable areas"),
    ("mixed", 0.2, "stable areas"),
    ("mixed", 0.85, "stable areas"),
    ("replaced", 0.85, "stable areas"),
]


@pytest.fixture(scope="module")
def results():
    """Map each scenario to (4, scene) values: true change, estimate, lower and upper bound."""
    rows = defaultdict(list)
    for seed in range(SCENE_COUNT):
        rng, scene = np.random.default_rng(seed), scenarios.make_scene(seed, 40)
        model = scenarios.fit_model(scene, rng, method="kriging", threads=1)
        for kind, changed_fraction, radiometry in SCENARIOS:
            is_changed = scenarios.select_changed_cells(scene, changed_fraction, rng)
            if kind == "replaced":
                image, cover = scenarios.replace_with_open_cells(scene, is_changed, rng)
            else:  # the mean cover of the whole raster rises by 5 percentage points
                fraction = 5 / np.mean((100 - scene.cover) * is_changed) if changed_fraction else 0
                image, cover = scenarios.mix_with_endmember(scene, is_changed, fraction)
            if seed % 4:
                image = scenarios.add_noise(image, rng)
            if radiometry != "equal":
                image = scenarios.change_illumination(image, rng)
            stable_areas = ~is_changed if radiometry == "stable areas" else None
            change = map_change(scene.image, image, model, stable_areas=stable_areas, threads=1)
            (row,) = change.details.whole_area_rows
            truth = np.mean(cover - scene.cover)
            rows[kind, changed_fraction, radiometry].append(
                [truth, row["net"], row["lower"], row["upper"]]
            )
    return {scenario: np.transpose(values) for scenario, values in rows.items()}


def test_the_confidence_interval_has_nominal_coverage_in_every_scenario(results):
    coverage = {}
    for scenario, (truth, _, lower, upper) in results.items():
        coverage[scenario] = np.mean((lower <= truth) & (truth <= upper))
        print(*scenario, f"holds {coverage[scenario]:.0%}, width {np.mean(upper - lower):.1f}")
    assert min(coverage.values()) >= 0.85
    assert np.mean(list(coverage.values())) >= 0.9


def test_change_of_five_percentage_points_is_estimated_without_bias_with_stable_areas(results):
    for changed_fraction in (0.2, 0.85):
        _, net, lower, _ = results["mixed", changed_fraction, "stable areas"]
        assert np.mean(lower > 0) >= 0.9
        assert net.mean() == pytest.approx(5, rel=0.2)
