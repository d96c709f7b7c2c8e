"""The full and the mapped area of each zone, and totals according to the parameter UNMAPPED."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..feedback import raise_if_cancelled
from ..raster.geodesy import CellMetrics
from ..raster.grid import Grid
from ..text_format import format_list
from .area import BLOCK_SIDE, AreaMaskSource
from .features import Features, Mask
from .named_zones import NamedZones
from .settings import MIN_MAPPED_PERCENT
from .zone_means import SQUARE_METRES_PER_HECTARE, ZoneMeans
from .zones import Zones, compute_row_prefix_sums

RELATIVE_TOLERANCE = 1e-6  # areas that differ by less are equal
MAX_LISTED_ZONES = 5


@dataclass(frozen=True)
class ZoneAreas:
    """The mapped and the full hectares of each zone, as (zone, 1).

    The last row is the study area (AREA) or, without one, all mapped cells.
    """

    names: Sequence[str]
    mapped_ha: np.ndarray
    zone_ha: np.ndarray
    unmapped: str | None  # the value of UNMAPPED

    @classmethod
    def measure(
        cls, zones: NamedZones, means: ZoneMeans, area: Features | None, unmapped: str | None
    ) -> ZoneAreas:
        """Compute the full and the mapped hectares of each zone, and of the study area."""
        grid = zones.zones.grid
        mapped_ha = means.hectares.copy()
        cell_counts, square_metres = zones.zones.edges.measure_zones(grid, zones.zones.count)
        is_complete = np.isclose(
            means.cell_counts[:-1], cell_counts, rtol=RELATIVE_TOLERANCE, atol=0
        )
        # A fully mapped zone gets 0 here, and is set to its mapped area below to avoid rounding
        # errors.
        zone_ha = np.append(np.where(is_complete, 0, square_metres / SQUARE_METRES_PER_HECTARE), 0)
        central_cell_area = CellMetrics(grid).compute_areas(grid.height / 2, grid.width / 2)
        cell_ha = central_cell_area / SQUARE_METRES_PER_HECTARE
        for index, mask in zones.zones.masks.items():
            outside_ha = mask.outside_count * cell_ha
            zone_ha[index] = _measure_cells([mask], grid) + outside_ha
        if area is not None:
            mapped_ha[-1], zone_ha[-1] = _measure_study_area(area, grid, mapped_ha[-1])
        zone_ha = np.where(zone_ha > mapped_ha * (1 + RELATIVE_TOLERANCE), zone_ha, mapped_ha)
        return cls(zones.names, mapped_ha[:, None], zone_ha[:, None], unmapped)

    @property
    def is_incomplete(self) -> np.ndarray:
        """Whether under `MIN_MAPPED_PERCENT` of each zone is mapped, as (zone, 1)."""
        threshold = MIN_MAPPED_PERCENT / 100 * (1 - RELATIVE_TOLERANCE)
        return self.mapped_ha < threshold * self.zone_ha

    def compute_totals(
        self, per_hectare: Sequence[np.ndarray], unmapped_range: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each zone's total (mean per hectare times area) and its bounds, as (zone, field).

        `per_hectare` is the estimate, lower bound and upper bound in the mapped part, and
        `unmapped_range` is a prediction interval for the mean per hectare of the unmapped part.
        """
        mean, lower, upper = per_hectare
        mapped_total = mean * self.mapped_ha
        mapped_lower = lower * self.mapped_ha
        mapped_upper = upper * self.mapped_ha
        if self.unmapped == "exclude":
            return mapped_total, mapped_lower, mapped_upper
        unmapped_ha = self.zone_ha - self.mapped_ha
        zone_lower = mapped_lower + unmapped_ha * np.minimum(lower, unmapped_range[0])
        zone_upper = mapped_upper + unmapped_ha * np.maximum(upper, unmapped_range[1])
        if self.unmapped == "extrapolate":
            return mean * self.zone_ha, zone_lower, zone_upper
        # If UNMAPPED is not set, an incomplete zone gets NaN. Any other zone gets the total of its
        # mapped area, with a confidence interval that also covers the total of the full zone.
        return (
            np.where(self.is_incomplete, np.nan, mapped_total),
            np.where(self.is_incomplete, np.nan, np.minimum(mapped_lower, zone_lower)),
            np.where(self.is_incomplete, np.nan, np.maximum(mapped_upper, zone_upper)),
        )

    def describe_incomplete(self) -> str:
        """Return a message on the partly mapped zones and their totals; empty if there are none."""
        indices = np.flatnonzero(self.is_incomplete & (self.mapped_ha > 0))
        if not len(indices):
            return ""
        percents = np.floor(100 * self.mapped_ha[indices, 0] / self.zone_ha[indices, 0] + 1e-6)
        labels = [
            f"{self.names[index][:30]} ({percent:.0f}% mapped)"
            for index, percent in zip(indices[: MAX_LISTED_ZONES + 1], percents, strict=False)
        ]
        outcomes = {
            None: "Their totals are empty. Set UNMAPPED to exclude for totals of the mapped part, "
            "or to extrapolate for totals of the whole zone.",
            "exclude": "Their totals are of the mapped part only (UNMAPPED=exclude).",
            "extrapolate": "Their totals are extrapolated from the mapped part, and the intervals "
            "allow for the rest (UNMAPPED=extrapolate).",
        }
        return (
            f"Under {MIN_MAPPED_PERCENT}% of some zones is mapped, and the rest is nodata or off "
            f"the raster ({len(indices):,} in all): {format_list(labels, MAX_LISTED_ZONES)}. "
            f"{outcomes[self.unmapped]}"
        )


def _measure_cells(shapes: Sequence[Any], grid: Grid) -> float:
    """Return the hectares of the full cells that `shapes` select."""
    # A mask has the input raster's resolution, which may differ from that of `grid`.
    if isinstance(shapes[0], Mask):
        grid = grid.with_shape(*shapes[0].array.shape)
    area_mask = AreaMaskSource(shapes, grid)
    metrics = CellMetrics(grid)
    blocks = area_mask.bounds.split(BLOCK_SIDE) if area_mask.areas else []
    square_metres = sum(
        (area_mask.read(block)[0] * metrics.compute_window_areas(block)).sum() for block in blocks
    )
    return square_metres / SQUARE_METRES_PER_HECTARE


def _measure_study_area(area: Features, grid: Grid, mapped_ha: float) -> tuple[float, float]:
    """Return the mapped and the full hectares of the union of the polygons of AREA.

    `mapped_ha` is the area of the valid cells whose centres lie in AREA.
    """
    shapes = [shape for shape in area.shapes if shape is not None]
    selected_ha = _measure_cells(shapes, grid)
    if isinstance(shapes[0], Mask):
        return mapped_ha, selected_ha
    from ..io.geometry import union_geometries
    from .geometry import Geometry

    union = union_geometries([shape.to_flat_wkb(grid) for shape in shapes])
    zones = Zones([Geometry(union, grid.crs)], grid)
    metrics = CellMetrics(grid)
    on_grid_sums = np.zeros(2)
    for block in grid.window.split(BLOCK_SIDE):
        raise_if_cancelled()
        for coverage in zones.iter_coverage(block):
            layers = np.array([np.ones(block.shape), metrics.compute_window_areas(block)])
            on_grid_sums += coverage.sum_by_zone(compute_row_prefix_sums(layers))[0]
    on_grid_cell_count, on_grid_square_metres = on_grid_sums
    (cell_count,), (square_metres,) = zones.edges.measure_zones(grid, 1)
    if np.isclose(on_grid_cell_count, cell_count, rtol=RELATIVE_TOLERANCE, atol=0):
        square_metres = on_grid_square_metres
    # AREA selects cells by their centres. The mapped fraction of those cells is applied to the
    # exact area of the part of AREA that is on the grid.
    mapped_fraction = mapped_ha / max(selected_ha, mapped_ha, 1e-300)
    return (
        mapped_fraction * on_grid_square_metres / SQUARE_METRES_PER_HECTARE,
        square_metres / SQUARE_METRES_PER_HECTARE,
    )
