"""Read the parameter STRATA, a class raster or polygons, as a stratum code for each cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError, require
from ..raster.engine import Engine
from ..raster.grid import Grid, Window
from ..raster.source import BandInfo, Source
from ..raster.stack import resample_to_grid
from ..text_format import format_list
from .area_table import MAX_CLASS_COUNT, NO_CLASS, tabulate_areas
from .edges import concatenate_ranges
from .features import Features
from .zones import Zones


class Strata(NamedTuple):
    """The strata that have a valid cell of an image. Each array has shape (stratum,)."""

    source: Source  # one band on the image's grid: the stratum's code, or NaN outside all strata
    codes: np.ndarray  # ascending, so `np.searchsorted(codes, cells)` gives stratum indices
    names: list[str]
    hectares: np.ndarray
    cell_counts: np.ndarray
    unstratified_hectares: float  # the area of the image's valid cells that are in no stratum


def compute_stratum_areas(source: Source, image: Source, engine: Engine) -> Strata:
    """Return each stratum's code, name, hectares and count of the valid cells of `image`.

    `source` is the result of `open_strata`.
    """
    table = tabulate_areas(image, source, Zones([], image.grid), engine, progress_fraction=0.0)
    is_stratified = table.stratum_codes != NO_CLASS
    require(is_stratified.any(), "STRATA covers no valid cell of INPUT. Check its CRS and extent.")
    codes = table.stratum_codes[is_stratified]
    return Strata(
        source,
        codes,
        get_class_names(source, codes),
        table.hectares[is_stratified],
        table.cell_counts[is_stratified].astype(np.int64),
        float(table.hectares[~is_stratified].sum()),
    )


def open_strata(strata: Source | Features, field: str | None, grid: Grid) -> Source:
    """Return one band on `grid` with each cell's stratum code, and NaN outside all strata.

    A raster is resampled by nearest neighbour. Polygons with the same value of `field` form one
    stratum; without `field`, each polygon is a stratum. No cell is read yet.
    """
    if isinstance(strata, Features):
        return PolygonStrataSource(strata, field, grid)
    require(not field, "STRATA_FIELD applies to polygons, but STRATA is a raster. Leave it empty.")
    require(
        len(strata.names) == 1,
        f"STRATA ({strata.label}) has {len(strata.names)} bands. Give one band of class codes.",
    )
    return resample_to_grid(strata, grid)


def get_class_names(source: Source, codes: np.ndarray) -> list[str]:
    """Return the category name of each of `codes` in the first band, or else the code as text."""
    categories = dict(enumerate(source.band_info[0].categories))
    return [categories.get(int(code), "").strip() or str(int(code)) for code in codes]


class PolygonStrataSource(Source):
    """The index of the stratum whose polygon contains each cell's centre."""

    names = ("stratum",)

    def __init__(self, polygons: Features, field: str | None, grid: Grid) -> None:
        self.grid = grid
        self.label = polygons.label
        require(
            not any(getattr(shape, "point", None) for shape in polygons.shapes),
            f"STRATA ({self.label}) holds points. Give polygons or a class raster.",
        )
        labels = polygons.read_labels(field) if field else list(map(str, polygons.ids))
        unnamed_ids = [polygons.ids[index] for index, label in enumerate(labels) if not label]
        require(
            not unnamed_ids,
            f"STRATA_FIELD ({field}) is empty for feature {format_list(unnamed_ids)} of STRATA. "
            "Give every polygon a stratum.",
        )
        code_by_name = {name: code for code, name in enumerate(dict.fromkeys(labels))}
        require(
            len(code_by_name) <= MAX_CLASS_COUNT,
            f"STRATA has {len(code_by_name):,} strata, and the limit is {MAX_CLASS_COUNT:,}. Set "
            "STRATA_FIELD to a field that groups the polygons.",
        )
        self._stratum_names = tuple(code_by_name)
        self._polygon_codes = np.array([code_by_name[label] for label in labels], np.float32)
        self._polygons = Zones(polygons.shapes, grid)

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return [BandInfo(self.names[0], categories=self._stratum_names)]

    def read_inside(self, window: Window) -> np.ndarray:
        """Rasterize `window` as (1, row, column). Overlapping strata raise `InputError`."""
        cells = np.full(window.cell_count, np.nan, np.float32)
        for runs in self._polygons.iter_runs(window):
            lengths = runs.stop - runs.start
            indices = concatenate_ranges(runs.row * window.width + runs.start, lengths)
            codes = np.repeat(self._polygon_codes[runs.zone], lengths)
            # Check for overlap with the polygons of earlier batches.
            self._require_no_overlap(cells[indices], codes)
            cells[indices] = codes
            # Check for overlap within this batch, where a later polygon has overwritten a code.
            self._require_no_overlap(cells[indices], codes)
        return cells.reshape(1, *window.shape)

    def _require_no_overlap(self, stored_codes: np.ndarray, codes: np.ndarray) -> None:
        """Raise `InputError` where a cell's stored code is neither NaN nor its new code."""
        conflicts = np.flatnonzero(abs(stored_codes - codes) > 0)
        if len(conflicts):
            first, second = get_class_names(self, np.array([stored_codes, codes])[:, conflicts[0]])
            raise InputError(
                f"The strata {first[:30]} and {second[:30]} of STRATA overlap. Edit the polygons "
                "so that each cell is in one stratum."
            )
