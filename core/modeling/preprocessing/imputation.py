"""Impute the bands that are nodata in a cell from its valid bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...jit import compile_kernel
from ...json_reader import JsonReader, to_json_list
from ...raster.grid import Window
from ...raster.source import Source, View
from ...statistics.standardization import Standardizer

MAX_FACTORS = 16
MIN_NOISE_VARIANCE = 1e-3
SIMULATED_GAP_SIZE = 32  # in cells


@dataclass(frozen=True)
class BandImputer:
    """Model the standardised bands as a few latent factors plus isotropic noise.

    This is probabilistic PCA (Tipping and Bishop 1999). `noise` is the variance of the noise.
    """

    scaling: Standardizer
    loadings: np.ndarray  # (band, factor)
    noise: float

    @classmethod
    def fit(cls, cells: np.ndarray) -> BandImputer:
        """Fit to a sample of `cells` (band, n), which may contain NaN."""
        is_complete = ~np.isnan(cells).any(axis=0)
        if is_complete.mean() > 0.2 and is_complete.sum() > 10 * len(cells):
            cells = cells[:, is_complete]
        scaling = Standardizer.from_samples(cells)
        validity = (~np.isnan(cells)).astype(float)
        standardized = np.nan_to_num(scaling.transform(cells)).astype(float)
        pairwise_covariance = standardized @ standardized.T / np.maximum(validity @ validity.T, 1)
        eigenvalues, eigenvectors = np.linalg.eigh(pairwise_covariance)
        factor_count = max(min(len(cells) - 1, MAX_FACTORS), 1)
        # Each pair of bands uses different cells, so the covariance may have negative eigenvalues.
        noise = max(
            eigenvalues[: max(len(cells) - factor_count, 1)].mean(),
            -2 * eigenvalues[0],
            MIN_NOISE_VARIANCE,
        )
        factor_scales = np.sqrt(np.maximum(eigenvalues[-factor_count:] - noise, 0))
        return cls(
            scaling,
            np.ascontiguousarray(eigenvectors[:, -factor_count:] * factor_scales),
            float(noise),
        )

    def fill(self, cells: np.ndarray) -> np.ndarray:
        """Replace NaN in `cells` (band, n) by its conditional mean, in place.

        Returns the fraction of each cell's variance that remains unknown (n,): 0 for a complete
        cell, and NaN for a cell without any valid band.
        """
        unknown_fractions = np.zeros(cells.shape[1], np.float32)
        _impute_cells(cells, self.scaling, self.loadings, self.noise, unknown_fractions)
        return unknown_fractions

    def to_json(self) -> dict[str, Any]:
        return self.scaling.to_json() | {
            "loadings": to_json_list(self.loadings.T),
            "noise": self.noise,
        }

    @classmethod
    def from_json(cls, document: JsonReader, band_count: int) -> BandImputer:
        loadings = document.read_array("loadings", -1, band_count, low=-1e3, high=1e3)
        document.require_valid(len(loadings) <= MAX_FACTORS, "loadings", "is too long")
        noise = document.read_number("noise", MIN_NOISE_VARIANCE, 1e6)
        return cls(
            Standardizer.from_json(document, band_count), np.ascontiguousarray(loadings.T), noise
        )


@compile_kernel
def _impute_cells(
    cells: np.ndarray,
    scaling: Standardizer,
    loadings: np.ndarray,
    noise: float,
    unknown_fractions: np.ndarray,
) -> None:
    """Replace NaN in `cells` (band, n) by its conditional mean under probabilistic PCA, in place.

    `unknown_fractions` (n,) receives the fraction of each cell's variance that its valid bands
    leave unexplained: 0 for a complete cell, and NaN for a cell without a valid band.
    """
    band_count, factor_count = loadings.shape
    is_missing = np.zeros(band_count, np.bool_)
    scores = np.empty(factor_count)
    score_weights = np.empty((band_count, factor_count))
    unknown_fraction = 0.0
    for cell in range(cells.shape[1]):
        missing_count = 0
        has_new_pattern = False
        for band in range(band_count):
            missing_count += np.isnan(cells[band, cell])
            has_new_pattern |= np.isnan(cells[band, cell]) != is_missing[band]
        if missing_count in (0, band_count):
            unknown_fractions[cell] = np.nan if missing_count else 0
            continue
        # The weights depend only on which bands are missing. That rarely differs from the previous
        # cell, because nodata is spatially contiguous.
        if has_new_pattern:
            for band in range(band_count):
                is_missing[band] = np.isnan(cells[band, cell])
            score_weights = _compute_score_weights(loadings, is_missing, noise)
            missing_leverage = 0.0
            for band in range(band_count):
                for factor in range(factor_count if is_missing[band] else 0):
                    missing_leverage += score_weights[band, factor] * loadings[band, factor]
            unknown_fraction = noise * (missing_count + missing_leverage) / band_count
        scores[:] = 0
        for band in range(band_count):
            standardized = (cells[band, cell] - scaling.offset[band]) * scaling.factor[band]
            for factor in range(0 if is_missing[band] else factor_count):
                scores[factor] += score_weights[band, factor] * standardized
        for band in range(band_count):
            if is_missing[band]:
                standardized = 0.0
                for factor in range(factor_count if scaling.factor[band] else 0):
                    standardized += loadings[band, factor] * scores[factor] / scaling.factor[band]
                cells[band, cell] = scaling.offset[band] + standardized
        unknown_fractions[cell] = unknown_fraction


@compile_kernel
def _compute_score_weights(
    loadings: np.ndarray, is_missing: np.ndarray, noise: float
) -> np.ndarray:
    """Return the (band, factor) weights of the valid bands in the expected factor scores.

    They are `loadings @ inv(V.T @ V + noise * I)`, where V holds the rows of the valid bands. Loops
    replace boolean indexing and array expressions, which take seconds to compile.
    """
    factor_count = loadings.shape[1]
    valid_rows = np.empty(loadings.shape)
    valid_count = 0
    for band in range(len(loadings)):
        for factor in range(factor_count):
            valid_rows[valid_count, factor] = loadings[band, factor]
        valid_count += not is_missing[band]
    precision = valid_rows[:valid_count].T @ valid_rows[:valid_count]
    for factor in range(factor_count):
        precision[factor, factor] += noise
    return loadings @ np.linalg.inv(precision)


class ImputedView(View):
    """A raster whose nodata bands are imputed in every cell that has a valid band."""

    def __init__(self, source: Source, imputer: BandImputer) -> None:
        super().__init__(source)
        self.imputer = imputer

    @property
    def band_numbers(self) -> Sequence[int]:
        return self.source.band_numbers

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as (band, row, column), with the nodata bands of each cell imputed."""
        cells = np.ascontiguousarray(self.source.read_inside(window))
        self.imputer.fill(cells.reshape(len(cells), -1))
        return cells


class SimulatedGapsView(View):
    """A raster with some bands set to nodata in each square block, to validate imputation."""

    def __init__(self, source: Source, bands: Sequence[int], gaps: np.ndarray, seed: int) -> None:
        """Draw each block's nodata pattern from the mask `gaps` (band, n) of a sample of `bands`.

        If the sample has no gaps, random patterns are generated instead.
        """
        super().__init__(source)
        self.bands = list(bands)
        rng = np.random.default_rng(seed)
        random_patterns = rng.random((len(gaps), 1000)) < 0.2
        random_patterns[rng.integers(len(random_patterns), size=1000), np.arange(1000)] = True
        self.patterns = gaps[:, gaps.any(axis=0)] if gaps.any() else random_patterns
        self.seed = seed

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as (band, row, column), with random bands of each block set to NaN."""
        all_bands = self.source.read_inside(window)
        cells = all_bands[self.bands]
        for block in self.grid.window.find_overlapping_blocks(window, SIMULATED_GAP_SIZE):
            rng = np.random.default_rng([self.seed, block.row, block.col])
            is_masked = self.patterns[:, rng.integers(self.patterns.shape[1]), None, None]
            block_cells = cells[block.clip_to(window).get_slices_in(window)]
            keeps_a_valid_band = ~(is_masked | np.isnan(block_cells)).all(axis=0)
            block_cells[is_masked & keeps_a_valid_band] = np.nan
        all_bands[self.bands] = cells
        return all_bands
