import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import chisquare

from landgrain.core import ArraySource, InputError, kmeans
from landgrain.core.modeling.clustering import lloyd
from landgrain.core.modeling.clustering.kmeans import fit_kmeans
from landgrain.core.modeling.clustering.settings import KMeansSettings
from landgrain.core.raster.engine import Engine
from landgrain.core.statistics.band_statistics import compute_band_statistics
from tests.support.inputs.kmeans import standardize_valid_cells
from tests.support.strategies import seeds


@given(seeds, st.integers(1, 9), st.integers(1, 12), st.sampled_from([1e-3, 0.1, 1.0]))
def test_caching_only_boundary_cells_converges_to_a_fixed_point(
    monkeypatch, seed, band_count, cluster_count, cached_fraction
):
    """k-means still converges exactly when it revisits only the cells near cluster boundaries."""
    monkeypatch.setattr(lloyd, "CACHED_FRACTIONS", (cached_fraction, cached_fraction))
    monkeypatch.setattr(lloyd, "CELLS_PER_CHUNK", 70)
    image = np.random.default_rng(seed).gamma(2, size=(band_count, 20, 30))
    result = kmeans(image, clusters=cluster_count, tolerance=0)
    cells = standardize_valid_cells(image)
    labels = result.ravel().astype(int) - 1
    centres = np.array([cells[labels == label].mean(axis=0) for label in range(cluster_count)])
    np.testing.assert_allclose(result.details.clusters.centres, centres, atol=1e-5)
    np.testing.assert_array_equal(cdist(cells, centres).argmin(axis=1), labels)


def test_an_empty_cluster_is_reinitialized():
    cells = np.float32([[0, 1, 10, 11, 30]])
    solution = lloyd.run_lloyd_in_memory(cells, np.float32([[0], [10], [1000]]), 0)
    assert sorted(solution.centres.ravel()) == [0.5, 10.5, 30]


def test_result_is_independent_of_tile_size_and_thread_count(monkeypatch):
    monkeypatch.setattr(lloyd, "CELLS_PER_CHUNK", 3000)
    image = np.random.default_rng(0).normal(size=(3, 600, 700)).cumsum(axis=1)
    maps = []
    for threads, tile_size in [(1, None), (3, 100)]:
        with Engine(threads, tile_side=tile_size) as engine:
            result = fit_kmeans(ArraySource(image), KMeansSettings(), engine, 0.5)
            maps.append((engine.read_array([result.map]).tobytes(), result.inertia))
    assert maps[0] == maps[1]


def test_the_band_of_largest_variance_dominates_without_standardization():
    rows, cols = np.mgrid[:20, :20]
    image = np.array([100.0 * cols, rows >= 10])
    assert np.array_equal(kmeans(image, clusters=2, standardize=False)[0], 1 + (cols >= 10))
    assert np.array_equal(kmeans(image, clusters=2)[0], 1 + (rows >= 10))


def test_a_constant_band_is_ignored_with_a_warning(caplog):
    image = np.random.default_rng(1).random((3, 20, 20))
    image[1] = 0.1
    result = kmeans(image)
    assert "b2 of the image is constant" in caplog.text
    np.testing.assert_array_equal(result, kmeans(image[[0, 2]]))
    assert result.details.centres["b2"] == pytest.approx(0.1)


@pytest.mark.parametrize("distinct_count", [1, 3])
def test_fewer_distinct_cells_than_clusters_gives_a_warning(caplog, distinct_count):
    image = np.arange(60)[None] % distinct_count
    np.testing.assert_array_equal(kmeans(image)[0], image + 1)
    assert f"only {distinct_count} of the 6 clusters" in caplog.text


def test_image_with_no_cell_valid_in_every_band_is_rejected():
    with pytest.raises(InputError, match="every band"):
        kmeans(np.array([[[1, np.nan]], [[np.nan, 1]]]))


def test_band_statistics_draw_a_full_sample_from_a_mostly_nodata_raster():
    image = np.full((2, 700, 900), np.nan)
    image[:, 600:640, 500:540] = 1e6 + np.random.default_rng(2).random((2, 40, 40))
    with Engine() as engine:
        statistics = compute_band_statistics(ArraySource(image), engine, 1000, 0, 0)
    assert len(np.unique(statistics.pixel_indices, axis=0)) == 1000
    np.testing.assert_array_equal(
        statistics.cells, image[:, statistics.pixel_indices[:, 0], statistics.pixel_indices[:, 1]]
    )
    np.testing.assert_allclose(
        statistics.moments.squared_deviations / statistics.valid_cell_count,
        np.nanvar(image, axis=(1, 2)),
    )


def test_band_statistics_sample_uniformly_across_blocks():
    with Engine() as engine:
        statistics = compute_band_statistics(
            ArraySource(np.ones((1200, 1300))), engine, 60_000, 0, 0
        )
    for pixel_indices in (statistics.pixel_indices, statistics.pixel_indices[:6000]):
        counts = np.histogram2d(*pixel_indices.T, (24, 13), [(0, 1200), (0, 1300)])[0]
        assert chisquare(counts.ravel()).pvalue > 0.001
