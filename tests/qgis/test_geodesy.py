"""Areas and distances against geodesics, in projections that stretch and skew."""

import numpy as np
import pytest

from landgrain.core.raster.crs import build_grid
from tests.support.inputs.geodesy import GRIDS, compute_geodesic_area
from tools.files import get_crs_wkt, read_table, write_raster


def test_cluster_areas_in_web_mercator_match_geodesic_areas(run, tmp_path):
    crs, transform, shape = GRIDS["mercator"]
    grid = build_grid(*shape, transform, get_crs_wkt(crs))
    cells = (np.indices(shape)[0] < 102) + np.random.default_rng(0).normal(5, 0.05, shape)
    image = write_raster(tmp_path / "image.tif", cells, transform, crs)
    run("kmeans", INPUT=[image], CLUSTERS=2, CENTRES=tmp_path / "c.gpkg")
    actual = sorted(row["area_ha"] * 1e4 for row in read_table(tmp_path / "c.gpkg"))
    expected = [compute_geodesic_area(grid, top, 0, top + 102, 40) for top in (0, 102)]
    assert actual == pytest.approx(expected, rel=2e-3)
