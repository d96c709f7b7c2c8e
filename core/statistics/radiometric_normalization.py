"""Relative radiometric normalization of one date to a reference date, with its uncertainty.

A shift of the whole raster is either illumination or real change, and two images cannot show
which. STABLE_AREAS, NORMALIZATION, or cells that are equal at both dates resolve the ambiguity.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import chdtri, ndtri

from ..errors import InputError, require
from ..raster.engine import Engine
from ..raster.masks import MaskedSource
from ..raster.predicted import FunctionPredictor, PredictedSource
from ..raster.source import Source
from ..raster.stack import Stack, resample_to_grid
from .band_statistics import PATCH_SIDE, PATCHES_PER_ROUND, PixelSample, sample_pixels
from .radiometric_regression import MIN_CELL_COUNT, NormalizedView, RadiometricTransform

Basis = Literal["stable areas", "equal cells", "none", "majority", "undetermined"]

PAIR_SAMPLE_COUNT = 20_000
# At this sample size, `sample_pixels` considers every cell of the windows that it reads.
UNTHINNED_SAMPLE_COUNT = PATCHES_PER_ROUND * PATCH_SIDE**2 // 2
MIN_EQUAL_FRACTION = 0.02
MIN_EQUAL_COUNT = 20
MAX_ITERATIONS = 30
MAJORITY_FRACTION = 0.6  # if this fraction of cells is unchanged, a robust fit needs no mask
MIN_MINORITY_FRACTION = 0.1  # the fraction of outliers from which a second transform is fitted
MIN_CORRELATION = 0.5  # between dates in STABLE_AREAS, below which a gain cannot be estimated
# The following constants are in standard deviations of a band.
NEGLIGIBLE_SHIFT = 0.05
MIN_NOISE = 0.01
MAX_QUANTIZATION = 0.25
# The minimum spread of values among the cells that are equal at both dates. A smaller spread is no
# evidence of unchanged illumination, because saturated or dark cells are equal in any illumination.
MIN_EQUAL_SPREAD = 0.25


@dataclass(frozen=True)
class EqualCells:
    """A chi-squared test (p = 0.01) for cells whose two dates differ only by noise."""

    bands: list[int]
    noise: np.ndarray  # the standard deviation of the difference, for each of `bands`

    def compute_distances(self, cells: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """For each cell, the squared difference of the two dates, in units of the noise."""
        distances = np.zeros(cells.shape[1])
        for band, noise in zip(self.bands, self.noise, strict=True):
            distances += ((cells[band] - reference[band]) / noise) ** 2
        return distances

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        """Return whether each cell differs only by noise between two dates, as (1, cell).

        `pairs` is (2 * band, cell): the bands of one date, then those of the other.
        """
        return self.compute_distances(*np.split(pairs, 2))[None] <= chdtri(len(self.bands), 0.01)


@dataclass(frozen=True)
class Normalization:
    """A date's transform to the reference date. Arrays are by band."""

    # The evidence for `match`. With "undetermined", it is a robust fit to all cells, which may
    # remove real change.
    basis: Basis
    match: RadiometricTransform
    stable_match: RadiometricTransform  # the transform that leaves only noise on stable cells
    stable_mask: Source | None  # nonzero on stable cells; None where most cells are stable
    shift: np.ndarray  # the root mean square change in cell values when `match` is applied
    stable_mean: np.ndarray  # the mean of the sampled stable cells at the reference date
    gain_error: np.ndarray  # the relative uncertainty of a gain from STABLE_AREAS
    # A second transform, fitted to the outliers of `match`, which may be the unchanged cells.
    minority_match: RadiometricTransform | None = None

    @property
    def is_declared(self) -> bool:
        """Whether the user chose the normalization, through STABLE_AREAS or NORMALIZATION.

        Otherwise it was inferred from the images.
        """
        return self.basis in ("stable areas", "none", "majority")

    def apply(self, source: Source) -> Source:
        """Return `source` with the fitted gain and offset applied to each band."""
        if self.basis == "none":
            return source
        return source.derive_from_full_extent(
            lambda full_extent_source: NormalizedView(full_extent_source, self.match)
        )


def fit_normalization(
    source: Source,
    reference: Source,
    engine: Engine,
    bands: Sequence[int],
    method: str = "auto",
    stable_mask: Source | None = None,
) -> Normalization:
    """Fit the gain and offset that match `bands` of `source` radiometrically to `reference`.

    `method` is the value of NORMALIZATION. `stable_mask` is nonzero on ground that is known to be
    unchanged.
    """
    full_extent_source = source.full_extent  # ignore AREA, which may hold only changed cells
    pair = Stack(
        [full_extent_source, resample_to_grid(reference.full_extent, full_extent_source.grid)]
    )
    cells, reference_cells = np.split(_sample_pairs(pair, source, reference, engine), 2)
    if stable_mask is not None:
        stable_pairs = sample_stable_cells(pair, stable_mask, engine, PAIR_SAMPLE_COUNT).cells
        cells, reference_cells = np.split(stable_pairs.astype(float), 2)
    # A band such as elevation is identical at both dates, and is no evidence on illumination.
    bands = [band for band in bands if (cells[band] != reference_cells[band]).any()]
    identity = _build_identity(len(cells))
    zeros = np.zeros(len(cells))
    stable_mean = reference_cells.mean(axis=1)
    result = Normalization("none", identity, identity, stable_mask, zeros, stable_mean, zeros)
    if not bands:
        return result
    if stable_mask is not None:
        result = engine.run(_fit_stable_areas, result, cells, reference_cells, bands)
    else:
        result = engine.run(_fit_imagery, result, pair, cells, reference_cells, bands, method)
    if method == "none":
        return replace(result, basis="none", match=identity, gain_error=zeros)
    return replace(result, shift=compute_shift(result.match, cells))


def sample_stable_cells(
    source: Source, mask: Source | None, engine: Engine, size: int
) -> PixelSample:
    """Draw up to `size` valid cells of `source` where `mask` is nonzero."""
    if mask is None:
        return sample_pixels(source, engine, size, 0)
    masked = MaskedSource(source, resample_to_grid(mask, source.grid))
    error_message = (
        f"STABLE_AREAS covers fewer than {MIN_CELL_COUNT} cells that are valid at both dates. "
        "Check its CRS, or add polygons on unchanged ground, both dark and bright."
    )
    try:
        sample = sample_pixels(masked, engine, size, 0)
    except InputError:
        raise InputError(error_message) from None
    if len(sample.pixel_indices) < size / 8:
        sample = sample_pixels(masked, engine, UNTHINNED_SAMPLE_COUNT, 0)
    require(len(sample.pixel_indices) >= MIN_CELL_COUNT, error_message)
    return PixelSample(sample.cells[:, :size], sample.pixel_indices[:size])


def find_equal_cells(
    cells: np.ndarray, reference: np.ndarray, bands: list[int]
) -> tuple[EqualCells, np.ndarray] | None:
    """Find the cells whose values are equal, up to noise, at two dates.

    `cells` and `reference` are (band, n). Returns a chi-squared test for such cells and their mask,
    or None if there is no convincing set. The set starts from the smallest differences, and grows
    until its noise estimate converges. It is accepted only if it spans a range of values, and no
    gain and offset fit it much better than the identity.
    """
    spread = reference[bands].std(axis=1) + 1e-30
    steps = np.array([np.diff(np.unique(reference[band])).min(initial=np.inf) for band in bands])
    min_noise = steps.clip(MIN_NOISE * spread, MAX_QUANTIZATION * spread)
    min_count = max(MIN_EQUAL_COUNT, int(MIN_EQUAL_FRACTION * cells.shape[1]))
    differences = abs(cells - reference)[bands]
    pairs = np.vstack([cells, reference])
    distances = EqualCells(bands, spread).compute_distances(cells, reference)
    is_equal = distances <= np.sort(distances)[:min_count][-1]
    for _ in range(MAX_ITERATIONS):
        noise = np.median(differences[:, is_equal], axis=1) / ndtri(0.75)
        equality_test = EqualCells(bands, np.maximum(noise, min_noise))
        previous = is_equal
        is_equal = equality_test(pairs)[0]
        if is_equal.sum() < min_count:
            return None
        if (previous == is_equal).all():
            break
    members = cells[bands][:, is_equal]
    reference_members = reference[bands][:, is_equal]
    match = RadiometricTransform.fit(members, reference_members)
    noise = _estimate_noise(match, members, reference_members)
    member_spread = _estimate_densest_spread(reference_members)
    is_centred = compute_shift(match, members) <= np.maximum(noise, 2 * MIN_NOISE * spread)
    is_informative = member_spread >= np.maximum(2 * noise, MIN_EQUAL_SPREAD * spread)
    return (equality_test, is_equal) if is_centred.all() and is_informative.mean() >= 0.5 else None


def compute_shift(match: RadiometricTransform, cells: np.ndarray) -> np.ndarray:
    """Return each band's root mean square change when the gain and offset `match` are applied."""
    return np.sqrt(np.mean((match(cells) - cells) ** 2, axis=1))


def compute_inlier_correlation(
    match: RadiometricTransform, cells: np.ndarray, reference: np.ndarray, bands: list[int]
) -> np.ndarray:
    """Return the correlation of two dates (band, n) in `bands`, without the outliers of `match`."""
    is_inlier, _ = _find_inliers(match, cells, reference, bands)
    return _correlate_bands(cells[bands][:, is_inlier], reference[bands][:, is_inlier])


def compute_gain_error(correlation: np.ndarray, cell_count: int) -> np.ndarray:
    """Return the relative error of gains that were fitted to dates with the given `correlation`."""
    # The regressions of each date on the other bound the gain, whichever date has the noise.
    correlation = correlation.clip(MIN_CORRELATION, 1)
    return 1 / correlation - 1 + np.sqrt((1 - correlation**2) / cell_count)


def _correlate_bands(cells: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return Pearson's correlation between two dates (band, n), for each band."""
    products = (cells.T - cells.mean(axis=1)) * (reference.T - reference.mean(axis=1))
    return products.mean(axis=0) / (cells.std(axis=1) * reference.std(axis=1) + 1e-300)


def _sample_pairs(pair: Source, source: Source, reference: Source, engine: Engine) -> np.ndarray:
    """Sample the cells that are valid at both dates, as (bands of both dates, n)."""
    pairs = sample_pixels(pair, engine, PAIR_SAMPLE_COUNT, 0, allow_nodata=True).cells
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if pairs.shape[1] < MIN_CELL_COUNT:
        for date in (source, reference):  # raises for a date without a valid cell
            sample_pixels(date.full_extent, engine, MIN_CELL_COUNT, 0)
        raise InputError(
            f"{source.label} and {reference.label} share fewer than {MIN_CELL_COUNT} valid cells, "
            "too few to compare. Give two dates of the same ground."
        )
    return pairs.astype(float)


def _build_identity(band_count: int) -> RadiometricTransform:
    """A transform with a gain of 1 and an offset of 0 for each band."""
    return RadiometricTransform(np.ones(band_count), np.zeros(band_count))


def fit_selected_bands(
    cells: np.ndarray, reference: np.ndarray, bands: list[int]
) -> RadiometricTransform:
    """Fit the gain and offset of `bands` to `reference`. Other bands get the identity."""
    match = _build_identity(len(cells))
    match.gain[bands], match.offset[bands] = RadiometricTransform.fit(
        cells[bands], reference[bands]
    )
    return match


def _estimate_noise(
    match: RadiometricTransform, cells: np.ndarray, reference: np.ndarray
) -> np.ndarray:
    """Estimate the residual standard deviation by band, from the median absolute residual."""
    return np.median(abs(match(cells) - reference), axis=1) / ndtri(0.75)


def _estimate_densest_spread(cells: np.ndarray) -> np.ndarray:
    """Estimate each band's standard deviation from the shortest interval with 25 percent of it.

    Unlike the ordinary standard deviation, this is small for a few narrow, distant clusters.
    """
    ordered = np.sort(cells, axis=1)
    count = cells.shape[1] // 4
    return (ordered[:, count:] - ordered[:, :-count]).min(axis=1) / (2 * ndtri(0.625))


def _find_inliers(
    match: RadiometricTransform, cells: np.ndarray, reference: np.ndarray, bands: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the cells that equal `reference`, up to noise, after the transform `match`.

    Also returns the residual standard deviation of each of `bands`.
    """
    min_noise = MIN_NOISE * reference.std(axis=1) + 1e-30
    noise = np.maximum(_estimate_noise(match, cells, reference), min_noise)[bands]
    return EqualCells(bands, noise)(np.vstack([match(cells), reference]))[0], noise


def _fit_stable_areas(
    base: Normalization, cells: np.ndarray, reference: np.ndarray, bands: list[int]
) -> Normalization:
    """Return `base` with a gain and offset fitted to unchanged cells, and the gain's uncertainty.

    `cells` and `reference` (band, n) are the two dates' values within STABLE_AREAS.
    """
    match = fit_selected_bands(cells, reference, bands)
    is_inlier, _ = _find_inliers(match, cells, reference, bands)
    cells, reference = cells[:, is_inlier], reference[:, is_inlier]
    correlation = _correlate_bands(cells, reference)
    gain = np.where(correlation >= MIN_CORRELATION, match.gain, 1)
    match = RadiometricTransform(gain, reference.mean(axis=1) - gain * cells.mean(axis=1))
    gain_error = compute_gain_error(correlation, cells.shape[1])
    return replace(
        base, basis="stable areas", match=match, stable_match=match, gain_error=gain_error
    )


def _fit_imagery(
    base: Normalization,
    pair: Source,
    cells: np.ndarray,
    reference: np.ndarray,
    bands: list[int],
    method: str,
) -> Normalization:
    """Return `base` with a gain and offset between two dates, when no unchanged area is given.

    They are fitted to the cells that are equal at both dates if there are enough, and otherwise
    robustly to all `cells` (band, n). `pair` stacks both rasters, and `method` is NORMALIZATION.
    """
    if method != "majority" and (equal := find_equal_cells(cells, reference, bands)):
        equality_test, is_equal = equal
        match = fit_selected_bands(cells[:, is_equal], reference[:, is_equal], bands)
        needs_mask = is_equal.mean() < MAJORITY_FRACTION and is_equal.sum() >= 2 * MIN_CELL_COUNT
        mask = (
            PredictedSource(pair, [FunctionPredictor(("equal",), equality_test)])
            if needs_mask
            else None
        )
        return replace(base, basis="equal cells", match=match, stable_match=match, stable_mask=mask)
    match = fit_selected_bands(cells, reference, bands)
    result = replace(base, basis="majority", match=match, stable_match=match)
    if method != "auto":
        return result
    if (compute_shift(match, cells) <= NEGLIGIBLE_SHIFT * reference.std(axis=1)).all():
        return replace(result, basis="equal cells")
    minority_match = _fit_minority(match, cells, reference, bands)
    return replace(result, basis="undetermined", minority_match=minority_match)


def _fit_minority(
    majority: RadiometricTransform, cells: np.ndarray, reference: np.ndarray, bands: list[int]
) -> RadiometricTransform | None:
    """Fit a second gain and offset to the cells that are outliers of the transform `majority`.

    Returns None if they are too few, or if their residual noise is more than twice that of
    `majority`.
    """
    is_inlier, noise = _find_inliers(majority, cells, reference, bands)
    cells, reference = cells[:, ~is_inlier], reference[:, ~is_inlier]
    if cells.shape[1] < max(MIN_MINORITY_FRACTION * len(is_inlier), MIN_CELL_COUNT):
        return None
    match = fit_selected_bands(cells, reference, bands)
    return match if (_estimate_noise(match, cells, reference)[bands] <= 2 * noise).all() else None
