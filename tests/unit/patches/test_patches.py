"""Block-wise patch labelling, compared with SciPy on the whole raster."""

import numpy as np
import pytest
import shapely
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from landgrain.core import ArraySource, Grid, InputError, find_patches
from landgrain.core.raster import tiling
from landgrain.core.vector import outlines
from landgrain.core.vector.geometry import Geometry


@pytest.fixture
def small_blocks(monkeypatch):
    """Shrink the tiles of labelling and outlining, so that patches span several tiles."""
    monkeypatch.setattr(tiling, "TILE_BYTES", 1)
    monkeypatch.setattr(outlines, "TILE_SIDE", 20)


@pytest.mark.parametrize(("seed", "blur", "top"), [(0, 0, 40), (1, 2, 20), (2, 5, 60)])
def test_blockwise_patches_equal_scipy_labels(small_blocks, seed, blur, top):
    rng = np.random.default_rng(seed)
    cells = ndimage.gaussian_filter(rng.normal(size=(70, 90)), blur)
    cells[rng.random(cells.shape) < 0.03] = np.nan
    grid = Grid(70, 90, (500.1, 10, 0, 900.3, 0, -20))
    patches = find_patches(ArraySource(cells, grid), top=top, min_area=0.04)

    threshold = np.nanpercentile(cells, 100 - top)
    labels, count = ndimage.label(cells >= threshold, np.ones((3, 3)))
    masks = [mask for index in range(count) if (mask := labels == index + 1).sum() >= 2]
    masks.sort(key=lambda mask: -(cells[mask] - threshold).sum())
    np.testing.assert_allclose(patches["area_ha"], [0.02 * mask.sum() for mask in masks])
    np.testing.assert_allclose(patches["mean"], [cells[mask].mean() for mask in masks])
    peaks = np.array(grid.to_cells(patches["peak_x"], patches["peak_y"])).astype(np.int64)
    assert cells[tuple(peaks)].tolist() == [cells[mask].max() for mask in masks]
    for wkb, mask in zip(patches.polygons(), masks, strict=True):
        assert shapely.from_wkb(wkb).is_valid
        np.testing.assert_array_equal(Geometry(wkb, "").rasterize_mask(grid, grid.window), mask)
    top_two = find_patches(ArraySource(cells, grid), top=top, min_area=0.04, count=2)
    assert top_two.rows() == patches.rows()[:2]


@pytest.mark.parametrize("gap", [1, 1.5, 2.5, 4, 7.5, 20])
def test_fragments_closer_than_gap_are_merged(small_blocks, gap):
    for gap_cells in (int(np.ceil(gap)) - 1, int(np.ceil(gap))):
        line = np.zeros((40, 60))
        line[15, [14, 15 + gap_cells]] = 1
        for cells in (line, line.T):
            assert len(find_patches(cells, threshold=1, gap=gap)["rank"]) == 1 + (gap_cells >= gap)
    cells = np.random.default_rng(0).random((90, 90)) < 0.15 / gap**2
    pixel_indices = np.argwhere(cells)
    edge_distances = np.hypot(
        *((cdist(axis, axis) - 1).clip(0) for axis in pixel_indices.T[..., None])
    )
    min_count, max_count = (
        connected_components(edge_distances < max(gap + tolerance, 1))[0] for tolerance in (1, -1)
    )
    patches = find_patches(cells, threshold=1, gap=gap)
    assert min_count <= len(patches["rank"]) <= max_count
    assert patches["area_ha"].sum() == pytest.approx(len(pixel_indices) / 1e4)


def test_constant_background_forms_no_patch_and_invalid_input_is_rejected():
    cells = np.pad(np.ones((2, 3)), 20)
    assert find_patches(cells)["area_ha"] == pytest.approx([6e-4])
    assert find_patches(cells, threshold=2).polygons() == []
    with pytest.raises(InputError, match="GAP"):
        find_patches(cells, gap=1000)
    with pytest.raises(InputError, match="is nodata"):
        find_patches(cells * np.nan)
