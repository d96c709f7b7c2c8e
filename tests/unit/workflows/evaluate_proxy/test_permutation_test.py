"""The P value of hits, for isolated and for spatially clustered sites."""

import numpy as np
import pytest
from scipy.stats import binom

from landgrain.core import evaluate_proxy


def test_p_value_of_widely_spaced_sites_equals_the_binomial_test():
    proxy = np.random.default_rng(0).random((200, 200)) < 0.002
    evaluation = evaluate_proxy(proxy, 21 * np.argwhere(np.ones((9, 9))), buffer=10)
    *_, (_, sites, hits, p_value) = evaluation.table.rows()
    assert p_value == pytest.approx(binom.sf(hits - 1, sites, evaluation.chance))


def test_clustered_sites_near_one_proxy_cell_count_as_one_trial_in_the_p_value():
    """Sites near the same predicted cell are not independent evidence that the map is right."""
    proxy = np.zeros((200, 200))
    proxy[100, 100] = 1
    sites = [*(98 + np.argwhere(np.ones((3, 3)))), [20, 20]]
    evaluation = evaluate_proxy(proxy, sites, types=["near"] * 9 + ["far"], buffer=40)
    assert evaluation.group_count == 2
    assert evaluation.table["p"] == pytest.approx(
        [1, evaluation.chance, evaluation.chance], rel=0.15
    )


def test_p_values_are_about_uniform_for_random_maps_and_clustered_sites():
    p_values = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        proxy = np.where(np.arange(200) < 30, np.nan, rng.random((200, 200)) < 6e-4)
        sites = rng.integers(35, 195, (8, 1, 2)) + rng.integers(-4, 5, (8, 4, 2))
        p_values.append(evaluate_proxy(proxy, sites.reshape(-1, 2), buffer=10).table["p"][-1])
    assert np.mean(np.less(p_values, 0.05)) <= 0.08
    assert np.mean(np.less(p_values, 0.5)) == pytest.approx(0.5, abs=0.12)
