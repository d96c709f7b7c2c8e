"""Named zones, and the table of results by zone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import require
from ..feedback import log_warning_once
from ..raster.grid import Grid
from ..text_format import format_list
from .features import Features
from .table import Table
from .zone_means import ZoneMeans
from .zones import Zones

FULL_EXTENT_NAME = "all"
MAX_ROWS = 500_000


@dataclass(frozen=True)
class NamedZones:
    """The zones of the parameter ZONES. `names` has one more entry, for the entire area."""

    zones: Zones
    names: Sequence[str]
    shapes: Sequence[Any]

    @classmethod
    def from_features(
        cls, features: Features | None, field: str | None, grid: Grid, rows_per_zone: int
    ) -> NamedZones:
        """Name the zones by `field`, or by id. `rows_per_zone` is checked against `MAX_ROWS`."""
        if features is None:
            return cls(Zones([], grid), [FULL_EXTENT_NAME], [])
        require(
            len(features.ids) * rows_per_zone <= MAX_ROWS,
            f"{len(features.ids):,} zones with {rows_per_zone} fields make more than "
            f"{MAX_ROWS:,} rows, which is the limit. Run a part of the zones at a time.",
        )
        labels = features.read_strings(field) if field else map(str, features.ids)
        names = [
            {"": f"feature {feature_id}", FULL_EXTENT_NAME: f"{FULL_EXTENT_NAME} (a zone)"}.get(
                label, label
            )
            for feature_id, label in zip(features.ids, labels, strict=True)
        ]
        return cls(Zones(features.shapes, grid), [*names, FULL_EXTENT_NAME], features.shapes)

    def warn_about_empty_zones(self, means: ZoneMeans) -> None:
        """Log a warning about the zones that contain no valid cell."""
        empty_zones = np.flatnonzero(means.cell_counts[:-1] == 0).tolist()
        if empty_zones:
            zone_list = format_list((self.names[index] for index in empty_zones), max_length=40)
            log_warning_once(
                f"{len(empty_zones):,} of {self.zones.count:,} zones hold no mapped cell, "
                f"so their rows are empty. Check their CRS and extent: {zone_list}."
            )

    def build_table(self, fields: Sequence[str], columns: dict[str, np.ndarray]) -> Table:
        """Return a row for each zone and field, from `columns` that broadcast to (zone, field)."""
        labels = {"zone": np.array(self.names, object)[:, None], "field": np.array(fields, object)}
        shape = len(self.names), len(fields)
        flat_columns = {
            name: np.broadcast_to(values, shape).ravel()
            for name, values in (labels | columns).items()
        }
        # Masks, and the last zone (the entire area), have no polygon.
        zone_wkbs = [getattr(zone_shape, "wkb", None) for zone_shape in (*self.shapes, None)]
        row_wkbs = [wkb for wkb in zone_wkbs for _ in fields]
        polygons = row_wkbs.copy if any(row_wkbs) else None
        return Table(flat_columns, polygons=polygons, grid=self.zones.grid)
