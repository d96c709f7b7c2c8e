import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from tests.support.inputs.kmeans import standardize_valid_cells
from tools.files import read_raster, read_raster_info, read_table


@pytest.mark.parametrize(
    ("name", "clusters"),
    [
        ("slovenia_phenology/ndvi_cloudfree.tif", 6),
        ("north_carolina/landsat7_2000.tif", 6),
        ("north_carolina/landsat7_2000.vrt", 40),
    ],
)
def test_kmeans_converges_with_an_inertia_as_low_as_scikit_learn(
    run, data, tmp_path, name, clusters
):
    results = run("kmeans", INPUT=[data / name], CLUSTERS=clusters, CENTRES=tmp_path / "c.gpkg")
    image, (labels,) = read_raster(data / name), read_raster(results["OUTPUT"])
    valid = ~np.isnan(image).any(axis=0)
    np.testing.assert_array_equal(~np.isnan(labels), valid)
    assert read_raster_info(results["OUTPUT"])["bands"][0]["type"] == "Byte"

    cells, labels = standardize_valid_cells(image), labels[valid].astype(int) - 1
    centres = np.array([cells[labels == label].mean(axis=0) for label in range(clusters)])
    squared_distances = cdist(cells, centres, "sqeuclidean")
    assert np.mean(squared_distances.argmin(axis=1) != labels) < 0.001
    assert results["INERTIA"] == pytest.approx(squared_distances.min(axis=1).mean(), rel=1e-4)
    assert results["INERTIA"] <= 1.01 * KMeans(clusters, n_init=1, random_state=0).fit(
        cells
    ).inertia_ / len(cells)
    assert np.all(np.diff(centres.mean(axis=1)) > -1e-3)

    rows = read_table(tmp_path / "c.gpkg")
    assert [row["cells"] for row in rows] == np.bincount(labels).tolist()
    _, width, _, _, _, height = read_raster_info(data / name)["geoTransform"]
    assert sum(row["area_ha"] for row in rows) == pytest.approx(valid.sum() * width * -height / 1e4)
    first_band = [list(row.values())[4] for row in rows]
    assert first_band == pytest.approx(
        [image[0][valid][labels == label].mean() for label in range(clusters)], rel=0.01
    )
