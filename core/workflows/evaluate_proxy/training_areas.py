"""Check that training areas overlap the raster."""

from __future__ import annotations

from ...errors import require
from ...raster.source import Source
from ...vector.features import Features


def require_on_raster(training: Features, source: Source) -> None:
    """Raise `InputError` unless at least one polygon of `training` overlaps `source`."""
    require(training.ids, f"{training.label} has no features. Draw or select a training area.")
    require(
        any(area and area.find_window(source.grid).cell_count for area in training.shapes),
        f"No feature of {training.label} lies on {source.label}. Check their CRSs.",
    )
