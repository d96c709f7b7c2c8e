"""Inputs shared by the unit and QGIS tests of cover fraction."""

import numpy as np
import pyproj
import shapely

from tools.files import UTM, make_box_wkt


def compute_exact_cover(fine, fine_transform, shape, transform, crs=None):
    """Compute cover by polygon intersection. `crs` is that of the coarse grid, if it differs."""

    def merge_cell_polygons(cells):
        """Return the union of the fine cells where the boolean mask `cells` is true."""
        wkts = [make_box_wkt(*cell, *(cell + 1), fine_transform) for cell in np.argwhere(cells)]
        return shapely.union_all(shapely.from_wkt(wkts))

    woody, valid = merge_cell_polygons(fine == 1), merge_cell_polygons(~np.isnan(fine))
    extent = shapely.from_wkt(make_box_wkt(-1e-3, -1e-3, *np.add(fine.shape, 1e-3), fine_transform))
    to_utm = pyproj.Transformer.from_crs(crs or UTM, UTM, always_xy=True)
    cover = np.full(shape, np.nan)
    for row, col in np.ndindex(shape):
        cell = shapely.from_wkt(make_box_wkt(row, col, row + 1, col + 1, transform))
        if crs:
            cell = shapely.transform(cell, to_utm.transform, interleaved=False)
        valid_area = cell.intersection(valid).area if extent.contains(cell) else 0
        if valid_area >= (0.9 - 1e-9) * cell.area:
            cover[row, col] = 100 * cell.intersection(woody).area / valid_area
    return cover


def make_crown_mask(seed, side=30):
    """Return a random (side, side) mask: 1 for tree crown, 0 for ground, and about 4% NaN."""
    random = np.random.default_rng(seed)
    fine = (random.random((side, side)) < 0.4) * 1.0
    fine[random.random(fine.shape) < 0.04] = np.nan
    return fine
