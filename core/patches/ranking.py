"""Find and rank the patches of high values in a raster."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..errors import require
from ..raster.engine import Engine
from ..raster.grid import Grid, Window
from ..raster.percentiles import Distribution
from ..raster.source import Source
from ..vector.table import Table
from ..vector.zones import Runs
from .labelling import AREA, PEAK, PEAK_INDEX, SUMS, Labelling, has_min_area
from .settings import PatchSettings

# If the thresholds for TOP percent and for this multiple of TOP are equal, that value is treated as
# a constant background and excluded from the patches.
BACKGROUND_TIE_FACTOR = 3
MAX_RUNS = 5_000_000


def rank_patches(source: Source, settings: PatchSettings, engine: Engine) -> Table:
    """Return the ranked patches of the first band, with a column for each other band's mean."""
    threshold = settings.threshold
    if threshold is None:
        threshold = _compute_top_threshold(source.select_bands([0]), settings.top, engine)
    labelling = Labelling.from_source(source, threshold, settings.gap or 0)
    select_rows = partial(_select_top_ranked, threshold, settings.min_area or 0, settings.count + 1)
    labelling, table = labelling.merge_across_blocks(engine, 0.5, select_rows)
    is_truncated = len(table) > settings.count
    table = table[: settings.count]
    engine.feedback.info(f"Found {len(table):,} patches of {threshold:.6g} or more.")
    if is_truncated:
        engine.feedback.info(
            "There are more patches than COUNT. Those of the highest rank are kept."
        )
    if not len(table):
        engine.feedback.warn("There is no patch. Lower THRESHOLD or MIN_AREA, or raise TOP.")
    runs = []
    run_count = 0
    for block_runs in engine.map_blocks(
        partial(_find_patch_runs, labelling, table[:, PEAK_INDEX]), source, 0.7
    ):
        runs.append(block_runs)
        run_count += block_runs.shape[1]
        require(
            run_count <= MAX_RUNS,
            "The outlines of these patches are too long for a layer. Raise THRESHOLD, or lower TOP "
            "or COUNT.",
        )
    rows, cols = np.divmod(table[:, PEAK_INDEX], source.grid.width)
    x, y = source.grid.to_map(rows + 0.5, cols + 0.5)
    mean, *other_means = table[:, SUMS:].T / table[:, AREA]
    columns = {
        "rank": np.arange(1, len(table) + 1, dtype=np.int64),
        "area_ha": table[:, AREA],
        "mean": mean,
        "peak": table[:, PEAK],
        "peak_x": x,
        "peak_y": y,
        **dict(zip(source.names[1:], other_means, strict=True)),
    }
    return Table(
        columns, polygons=partial(_polygonize_runs, np.hstack(runs), source.grid), grid=source.grid
    )


def _compute_top_threshold(source: Source, top: float, engine: Engine) -> float:
    """Return the value that the highest `top` percent of the cells reach.

    If far more cells equal that value, it is a constant background, and the next larger float is
    returned to exclude it.
    """
    distribution = Distribution(source, engine, 0.1)
    require(
        distribution.counts[0], f"Every cell of {source.label} is nodata. Check its nodata value."
    )
    tie_quantile = max(1 - BACKGROUND_TIE_FACTOR * top / 100, 0)
    ((tie_value, threshold, maximum),) = distribution.compute_quantiles(
        [tie_quantile, 1 - top / 100, 1]
    )
    if tie_value == threshold < maximum and top < 100:
        return float(np.nextafter(*np.array([threshold, np.inf], source.dtype)))
    return float(threshold)


def _select_top_ranked(
    threshold: float, min_area: float, count: int, table: np.ndarray
) -> np.ndarray:
    """Return the `count` highest-ranked rows of the patch statistics `table`, in rank order.

    Patches below `min_area` hectares are dropped. The rank is by (mean - `threshold`) * area, then
    by area.
    """
    table = table[has_min_area(table, min_area)]
    mean_excess = table[:, SUMS] / table[:, AREA] - threshold
    excess = np.where(mean_excess > 1e-6 * abs(threshold), mean_excess, 0) * table[:, AREA]
    # Sort on float32 values, so that patches that differ only by rounding errors count as tied.
    keys = table[:, PEAK_INDEX], -table[:, AREA].astype(np.float32), -excess.astype(np.float32)
    return table[np.lexsort(keys)[:count]]


def _find_patch_runs(labelling: Labelling, peak_indices: np.ndarray, block: Window) -> np.ndarray:
    """Run-length encode the cells of the selected patches within `block`.

    `peak_indices` identifies each patch by the flat index of its highest cell. Returns (4, run):
    the patch's index in `peak_indices`, the row, and the start and stop columns.
    """
    if not len(peak_indices):
        return np.empty((4, 0), np.int32)
    is_member, labels, table = labelling.label_block(block)
    _, row, start, stop = Runs.from_mask(is_member)
    run_peak_indices = table[labels[row, start], PEAK_INDEX]
    order = np.argsort(peak_indices)
    patch = order.take(np.searchsorted(peak_indices[order], run_peak_indices), mode="clip")
    runs = np.array([patch, row + block.row, start + block.col, stop + block.col], np.int32)
    return runs[:, peak_indices[patch] == run_peak_indices]


def _polygonize_runs(runs: np.ndarray, grid: Grid) -> list[bytes]:
    """Return each patch's outline as WKB, from `runs` (4, n): patch, row, start and stop column."""
    from ..vector.outlines import polygonize_runs

    return polygonize_runs(Runs(*runs), grid)
