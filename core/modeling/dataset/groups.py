"""Find the plots that are not independent, and must therefore be in the same fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ...feedback import raise_if_cancelled
from ...raster.grid import Grid
from ...vector.features import Area
from .revisits import label_components, label_revisits

# Limits for nearby points with equal values to count as duplicates of one plot.
MAX_DUPLICATE_DISTANCE = 2  # in cells
MAX_DUPLICATE_COUNT = 9


@dataclass(frozen=True)
class PlotCells:
    """The raster cells that plots cover."""

    grid: Grid
    pixel_indices: np.ndarray  # (sample, 2)
    plot_indices: np.ndarray  # (sample,)
    # (plot index, polygon) of each plot so large that `pixel_indices` lists only some of its cells.
    subsampled_polygons: Sequence[tuple[int, Area]] = ()

    def find_plots_on_cells(self, query_pixels: np.ndarray) -> np.ndarray:
        """Find the plots that cover `query_pixels` (cell, 2).

        The result has shape (2, match): an index into `query_pixels`, and a plot that covers that
        cell.
        """
        sample_keys, query_keys = (
            cells @ [self.grid.width, 1] for cells in (self.pixel_indices, query_pixels)
        )
        order = np.argsort(sample_keys, kind="stable")
        nearest = order[
            np.searchsorted(sample_keys[order], query_keys).clip(max=len(sample_keys) - 1)
        ]
        shared = np.flatnonzero(sample_keys[nearest] == query_keys)
        matches = [np.array([shared, self.plot_indices[nearest[shared]]])]
        row_order = np.argsort(query_pixels[:, 0], kind="stable")
        rows = query_pixels[row_order, 0]
        for plot, polygon in self.subsampled_polygons:
            raise_if_cancelled()
            bounds = polygon.find_window(self.grid)
            candidates = row_order[slice(*np.searchsorted(rows, [bounds.row, bounds.bottom]))]
            for tile in bounds.split(2048):
                tile_pixels = query_pixels[candidates] - tile[:2]
                is_in_tile = ((tile_pixels >= 0) & (tile_pixels < tile.shape)).all(axis=1)
                if is_in_tile.any():
                    is_covered = polygon.rasterize_mask(self.grid, tile)[
                        tuple(tile_pixels[is_in_tile].T)
                    ]
                    covered = candidates[is_in_tile][is_covered]
                    matches.append(np.array([covered, np.full(len(covered), plot)]))
        return np.hstack(matches)


def label_sites_and_fold_groups(
    plot_cells: PlotCells, centres: np.ndarray, values: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two integer ids (plot,) for each plot: its site and its fold group.

    Plots of one site share a raster cell or are repeated visits to one location, so they count as
    one sampling unit. A fold group must stay in one cross-validation fold: it joins the sites that
    have the same name in `groups` or, without names, adjacent points with equal `values`.
    """
    plot_count = len(values)
    has_group = groups != ""
    sample_indices, overlapping_plots = plot_cells.find_plots_on_cells(plot_cells.pixel_indices)
    revisit_links = _link_equal_keys(
        np.arange(plot_count), label_revisits(plot_cells.grid, centres, groups)
    )
    site_links = np.hstack(
        [[plot_cells.plot_indices[sample_indices], overlapping_plots], revisit_links]
    )
    if has_group.any():
        fold_links = _link_equal_keys(np.flatnonzero(has_group), groups[has_group])
    else:
        fold_links = (
            _link_duplicate_points(centres, values) if values.size else np.empty((2, 0), np.int64)
        )
    return (
        label_components(plot_count, site_links),
        label_components(plot_count, np.hstack([site_links, fold_links])),
    )


def _link_equal_keys(plots: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return edges (2, plot) from each of `plots` to the first plot with the same key."""
    _, first_indices, key_indices = np.unique(keys, return_index=True, return_inverse=True)
    return np.array([plots, plots[first_indices[key_indices]]], np.int64)


def _link_duplicate_points(centres: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return index pairs (2, pair) of adjacent points that probably record the same plot.

    These are small clusters of points with equal `values`, such as the corners of one plot.
    """
    value_labels = np.unique(np.nan_to_num(values, nan=np.inf), axis=0, return_inverse=True)[
        1
    ].ravel()
    points = np.column_stack([np.floor(centres), value_labels * (MAX_DUPLICATE_DISTANCE + 1)])
    distances, neighbours = KDTree(points).query(
        points, MAX_DUPLICATE_COUNT + 1, p=np.inf, distance_upper_bound=MAX_DUPLICATE_DISTANCE + 0.5
    )
    links = np.array([np.nonzero(np.isfinite(distances))[0], neighbours[np.isfinite(distances)]])
    components = label_components(len(values), links)
    sizes = np.bincount(components)[components[links[0]]]
    # A component needs more than two points, because two neighbours are often equal by chance.
    return links[:, (sizes > 2) & (sizes <= MAX_DUPLICATE_COUNT)]
