"""Decide whether a value that all bands share, usually 0, is an image's background or is data.

The background is undeclared nodata: a masked cloud, or the collar, which is the empty border
between a rotated or clipped image and the edges of its raster.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .nodata_detection import MAX_PERCENT
from .sample import LatticeSample, is_continuous

JPEG_TOLERANCE = 32  # JPEG compression adds up to this much noise to a black or white collar.
MIN_SIDE_ROWS = 40  # Over fewer rows, a natural boundary is often straight by chance.
MAX_REFLECTANCE = 1.6
MIN_LANDSAT_VALUE = 5000  # stored value of zero reflectance at Level 1; Level 2 is higher
SPECTRAL_NAME = re.compile(r"(?i:(?<![a-z])(red|green|blue|nir|swir)(?![a-z]))|(^|_)B\d\d?A?\b")
QUANTITY_NAME = re.compile(
    r"(?i)height|cover|biomass|canopy|elevation|(?<![a-z])(chm|agb|dem|dtm|[cdm]?m|ft)$"
)


class Background(NamedTuple):
    """A stored value that marks background cells where all bands have it."""

    value: float
    tolerance: float = 0
    # If true, only matching cells that are contiguous with the left or right edge are nodata.
    is_collar: bool = False
    # True if `value` may also be valid data, so that NODATA or the field plots must decide.
    is_ambiguous: bool = False
    # True if `value` was inferred only from the value range, so field plots can show it to be data.
    is_refutable: bool = False

    def match_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return a boolean array that is true where `cells` are within `tolerance` of `value`."""
        if not self.tolerance:
            return cells == self.value
        return (cells >= self.value - self.tolerance) & (cells <= self.value + self.tolerance)

    def __str__(self) -> str:
        if not self.is_collar:
            return f"cells of {self.value:g} in every band"
        colour = {0.0: "black ", 255.0: "white "}.get(self.value, "")
        return f"a {colour}collar of {'about ' if self.tolerance else ''}{self.value:g}"


class Declarations(NamedTuple):
    """What the files state about the sampled bands."""

    raw_type: np.dtype
    names: Sequence[str]  # each band's name, followed by its unit
    has_nodata: bool


class _Outline(NamedTuple):
    """The shape of the boundary between a candidate background and the other cells."""

    is_abrupt: bool  # the cells just inside the boundary differ strongly from the background
    is_slanted: bool  # the boundary has a straight side that is not parallel to the columns
    is_axis_aligned: bool  # the boundary's left and right sides are parallel to the columns


def find_background(sample: LatticeSample, declarations: Declarations) -> Background | None:
    """Detect an undeclared nodata value, such as a black image border; None if there is none.

    Declared nodata in `sample` is NaN. `declarations` holds the file's dtype and band names.
    """
    cells = sample.cells
    is_photo = declarations.raw_type == np.uint8 and len(cells) >= 3
    if is_photo and not cells.any() and not sample.is_complete:
        # Every sampled patch is black, so assume that the patches hit only a black border and
        # missed the image itself.
        return Background(0, is_collar=True)
    corners = cells[:, [0, 0, -1, -1], [0, -1, 0, -1]].T
    corner_values = [float(corner[0]) for corner in corners if (corner == corner[0]).all()]
    candidates = [Background(value) for value in dict.fromkeys([0.0, *corner_values])]
    if is_photo:
        for value in (0, 255):
            if (abs(corners - value) <= 8).all(axis=1).any():
                candidates.append(Background(value, JPEG_TOLERANCE))
    backgrounds = [_classify_candidate(candidate, sample, declarations) for candidate in candidates]
    # An unambiguous background takes precedence.
    return min(filter(None, backgrounds), key=attrgetter("is_ambiguous"), default=None)


def _classify_candidate(
    candidate: Background, sample: LatticeSample, declarations: Declarations
) -> Background | None:
    """Return `candidate` as nodata or as ambiguous, or None if its cells are data.

    The evidence is the band names, the range of the other values, and the position and outline of
    the cells that have the candidate value in every band.
    """
    cells = sample.cells
    band_count = len(cells)
    mask = candidate.match_cells(cells).all(axis=0)
    if not mask.any() or not any(is_continuous(np.where(mask, np.nan, band)) for band in cells):
        return None
    other_values = cells[:, ~mask & ~np.isnan(cells).any(axis=0)]
    if not other_values.size:
        return None
    is_byte = declarations.raw_type == np.uint8
    is_zero = candidate.value == 0
    is_photo = is_byte and band_count >= 3 and other_values.max() > MAX_PERCENT
    if (
        not (is_zero or candidate.tolerance)
        and other_values.min() < candidate.value < other_values.max()
    ):
        return None
    is_quantity = any(map(QUANTITY_NAME.search, declarations.names))
    is_imagery = all(map(SPECTRAL_NAME.search, declarations.names)) or (
        declarations.raw_type == np.uint16
        and other_values.min() >= MIN_LANDSAT_VALUE
        and not is_quantity
    )
    if declarations.has_nodata and not (is_imagery or band_count >= 3):
        return None

    # These value ranges are typical of imagery, but also of heights in centimetres and of cover
    # fractions, so they are only weak evidence.
    has_integer_scale = (
        other_values.max(axis=1).min() > 1000 and len(np.unique(other_values[0, :9999])) > 64
    )
    has_image_scale = not is_quantity and (
        has_integer_scale or other_values.max() <= MAX_REFLECTANCE
    )
    distances = abs(other_values - candidate.value).max(axis=0)
    # Height and cover rasters have valid values arbitrarily close to 0, whereas no valid cell of an
    # image is nearly 0 in every band. A gap around the candidate therefore suggests nodata.
    is_isolated = np.quantile(distances, 0.001) > 0.03 * np.median(distances)
    may_be_masked = bool(is_zero and band_count > 1 and not is_byte and is_isolated)
    outline = _measure_outline(candidate, sample, float(np.quantile(distances, 0.25)) / 2)
    is_exterior = mask.sum() >= 8 and _count_exterior_cells(mask) > 0.95 * mask.sum()
    is_border = bool(outline.is_abrupt and is_exterior)
    corner_count = int(mask[[0, 0, -1, -1], [0, -1, 0, -1]].sum())

    if is_photo and not is_quantity:
        is_nodata = outline.is_abrupt and _is_photo_collar(candidate, cells, mask, corner_count)
    elif candidate.tolerance:
        return None
    elif is_imagery and band_count > 1:
        is_nodata = may_be_masked or is_border
    elif is_border and outline.is_slanted:
        is_nodata = is_imagery or corner_count >= 3 or (band_count >= 3 and has_image_scale)
    else:
        is_nodata = is_border and (
            (is_imagery and outline.is_axis_aligned)
            or (band_count >= 3 and has_integer_scale and not is_quantity)
        )
    ambiguous_result = candidate._replace(is_ambiguous=True)
    if declarations.has_nodata:
        # A declared nodata value is trusted, unless strong evidence of a collar contradicts it.
        return ambiguous_result if is_nodata and (is_imagery or outline.is_slanted) else None
    if is_nodata:
        is_refutable = not (is_imagery or outline.is_slanted)
        return candidate._replace(is_collar=not may_be_masked, is_refutable=is_refutable)
    if is_photo or mask.sum() < 8:
        return None
    has_scene_edge = outline.is_abrupt and outline.is_slanted and (is_exterior or band_count > 1)
    has_padding = is_border and outline.is_axis_aligned and has_integer_scale and not is_quantity
    is_ambiguous = has_scene_edge or has_padding or (is_border and is_imagery)
    return ambiguous_result if is_ambiguous or (may_be_masked and has_image_scale) else None


def _is_photo_collar(
    candidate: Background, cells: np.ndarray, mask: np.ndarray, corner_count: int
) -> bool:
    """Return whether the `mask` cells of an 8-bit photo form a black or white collar."""
    if candidate.tolerance:
        # Dark water and deep shadow cover fewer cells than a noisy collar, and are less black.
        return mask.mean() >= 0.02 and np.median(abs(cells[:, mask] - candidate.value)) <= 6
    is_at_edge = corner_count > 0 or mask[:, [0, -1]].mean() > 0.1
    return candidate.value in (0, 255) and mask.sum() >= 8 and is_at_edge


def _count_exterior_cells(mask: np.ndarray) -> int:
    """Count the true cells of `mask` that are in a contiguous run from any edge."""
    exterior = np.zeros_like(mask)
    for axis in (0, 1):
        exterior |= np.minimum.accumulate(mask, axis)
        exterior |= np.flip(np.minimum.accumulate(np.flip(mask, axis), axis), axis)
    return int(exterior.sum())


def _measure_outline(candidate: Background, sample: LatticeSample, min_step: float) -> _Outline:
    """Describe the outline. It is abrupt if the median value step across it is >= `min_step`."""
    steps = [np.empty(0)]
    is_slanted = False
    is_axis_aligned = True
    for run_lengths, edge_cells in _iterate_runs(candidate, sample):
        steps.append(abs(edge_cells - candidate.value).max(axis=0))
        is_axis_aligned &= len(np.unique(run_lengths[run_lengths > 0])) <= 1
        side_length = (
            max(len(run_lengths) // 3, MIN_SIDE_ROWS) if sample.is_complete else len(run_lengths)
        )
        is_slanted |= _has_slanted_side(run_lengths, side_length)
    all_steps = np.concatenate(steps)
    all_steps = all_steps[~np.isnan(all_steps)]
    is_abrupt = not all_steps.size or bool(np.median(all_steps) >= min_step)
    return _Outline(is_abrupt, is_slanted, is_axis_aligned)


def _has_slanted_side(run_lengths: np.ndarray, row_count: int) -> bool:
    """Return whether the runs of `row_count` successive rows end on one slanted line.

    `run_lengths` is the width of the image border in each row. A straight, slanted boundary
    indicates the nodata border of a rotated scene.
    """
    if not MIN_SIDE_ROWS <= row_count <= len(run_lengths):
        return False
    sides = sliding_window_view(run_lengths, row_count)[:: row_count // 16]
    sides = sides[(sides.min(axis=1) > 0) & (abs(sides[:, -1] - sides[:, 0]) > 2)]
    deviations = sides - np.linspace(sides[:, 0], sides[:, -1], row_count, axis=1)
    return bool((abs(deviations) < 1).all(axis=1).any())


def _iterate_runs(
    candidate: Background, sample: LatticeSample
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, from the left and right image edges, each row's count of consecutive background cells.

    Each item also has the (band, n) values of the image cells next to those runs.
    """
    for rows in sample.read_cross_sections():
        run_lengths = candidate.match_cells(rows).all(axis=0).argmin(axis=1)
        row_indices = np.flatnonzero(run_lengths)
        # Two cells are skipped, because resampling blurs an edge over that distance.
        inner_cols = (run_lengths[row_indices] + 2).clip(max=rows.shape[2] - 1)
        yield run_lengths, rows[:, row_indices, inner_cols]
