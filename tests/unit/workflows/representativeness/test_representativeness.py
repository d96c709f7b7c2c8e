import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from landgrain.core import representativeness, upscale_plots
from landgrain.core.modeling.training import applicability
from tests.support.inputs.upscaling import (
    draw_random_cells,
    make_smooth_image,
    standardize_bands,
)
from tools.landscape import COVERS, Savanna


@pytest.mark.slow
def test_adding_plots_proposed_in_unrepresented_areas_lowers_map_rmse_more_than_random_plots():
    errors = []
    for seed in range(4):
        land = Savanna(150, seed, farms=0)

        def compute_rmse(plots, land=land):
            """Return the RMSE against true cover of a map fitted at the cells `plots`."""
            fields = {
                name: land.cover[cover_index, plots[:, 0], plots[:, 1]]
                for cover_index, name in enumerate(COVERS)
            }
            return np.sqrt(
                np.mean(
                    (upscale_plots(land.ndvi, plots, fields, clusters=1, power=4) - land.cover) ** 2
                )
            )

        plots = draw_random_cells(seed, 20, 70)
        proposed = representativeness(land.ndvi, plots).details.proposed
        gaps = proposed.cells[proposed["kind"] == "gap"].astype(int)
        random_rmse = np.mean(
            [
                compute_rmse(np.vstack([plots, draw_random_cells(plot_seed, 6, 150)]))
                for plot_seed in range(10, 16)
            ]
        )
        errors.append((compute_rmse(np.vstack([plots, gaps])), random_rmse))
    assert all(gap_rmse < random_rmse for gap_rmse, random_rmse in errors)


@pytest.mark.parametrize("kd_tree_min_count", [0, 1000])
def test_dissimilarity_index_and_area_of_applicability_equal_a_brute_force_computation(
    monkeypatch, kd_tree_min_count
):
    monkeypatch.setattr(applicability, "KD_TREE_MIN_POINT_COUNT", kd_tree_min_count)
    image, plots = make_smooth_image(4), draw_random_cells(4, 15, 40)
    image[1, 50:, 50:] = np.nan
    result, cells = representativeness(image, plots), standardize_bands(image)
    points = cells[plots @ [60, 1]]
    distance, mean = cdist(cells, points).min(axis=1), pdist(points).mean()
    plot_dissimilarity = np.sort(cdist(points, points), axis=1)[:, 1] / mean
    low, high = np.quantile(plot_dissimilarity, [0.25, 0.75])
    inside = np.where(
        np.isnan(distance),
        np.nan,
        distance / mean <= min(high + 1.5 * (high - low), plot_dissimilarity.max()),
    )
    np.testing.assert_allclose(
        result.reshape(3, -1), [distance, distance / mean, inside], atol=1e-5
    )
    assert result.details.covered == pytest.approx(100 * np.nanmean(inside))
