"""Linear combinations of bands, whose results do not depend on a cell's position in a tile."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..jit import compile_inline, compile_kernel
from ..json_reader import JsonReader, to_json_float32_list
from .standardization import Standardizer

CHUNK_SIZE = 512
# A principal component with less than this fraction of the largest variance is rounding noise.
MIN_RELATIVE_VARIANCE = 1e-9


class LinearTransform(NamedTuple):
    """Computes `weights @ (cells - offset)` in float32. `weights` is (output, band)."""

    offset: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_weights(cls, offset: np.ndarray, weights: np.ndarray) -> LinearTransform:
        return cls(offset.astype(np.float32), np.ascontiguousarray(weights, np.float32))

    @classmethod
    def fit_pca(cls, cells: np.ndarray, max_count: int, whitening: float = 0) -> LinearTransform:
        """Fit up to `max_count` principal components to the standardized `cells` (band, n).

        The outputs are scaled so that their variances sum to 1. A `whitening` of 1 makes the
        variances equal, and 0.5 makes them proportional to the square roots of the eigenvalues.
        """
        standardizer = Standardizer.from_samples(cells)
        scaled = (cells - standardizer.offset[:, None]) * standardizer.factor[:, None]
        variances, axes = np.linalg.eigh(scaled @ scaled.T / cells.shape[1])
        # An eigenvector's sign depends on the LAPACK build, so orient each along a fixed vector.
        axes *= np.where(np.sqrt(np.arange(2, len(axes) + 2)) @ axes < 0, -1, 1)
        is_nonzero = variances > MIN_RELATIVE_VARIANCE * variances[-1]
        components = np.flatnonzero(is_nonzero)[::-1][:max_count]
        if not len(components):
            return cls.from_weights(standardizer.offset, np.zeros((1, len(cells))))
        scales = np.maximum(variances[components], 1e-4 * variances[-1]) ** (-whitening / 2)
        scales /= np.sqrt(variances[components] @ scales**2)
        return cls.from_weights(
            standardizer.offset, (axes[:, components] * scales).T * standardizer.factor
        )

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Transform (band, n) to (output, n)."""
        out = np.empty((len(self.weights), cells.shape[1]), np.float32)
        _apply_transform(np.ascontiguousarray(cells[: len(self.offset)], np.float32), self, out)
        return out

    def to_json(self) -> dict[str, Any]:
        return {
            "offset": to_json_float32_list(self.offset),
            "weights": to_json_float32_list(self.weights),
        }

    @classmethod
    def from_json(cls, reader: JsonReader, band_count: int, max_count: int) -> LinearTransform:
        offset = reader.read_points("offset", band_count, 1)[0]
        return cls(offset, reader.read_points("weights", band_count, max_count))


@compile_kernel
def _apply_transform(cells: np.ndarray, transform: LinearTransform, out: np.ndarray) -> None:
    """Fill `out` (output, cell) with `transform.weights @ (cells - transform.offset)`."""
    for start in range(0, cells.shape[1], CHUNK_SIZE):
        for row in range(len(out)):
            out_row = out[row, start : start + CHUNK_SIZE]
            write_weighted_sum(cells, start, transform.offset, transform.weights[row], out_row)


@compile_inline
def write_weighted_sum(
    cells: np.ndarray, start: int, offset: np.ndarray, weights: np.ndarray, out_row: np.ndarray
) -> None:
    """Write `weights @ (cells - offset)` to `out_row`, for the cells from index `start`.

    `cells` is (band, cell). Bands of weight 0 are skipped, so their NaNs do not propagate.
    """
    out_row[:] = 0
    for band in range(len(weights)):
        weight = weights[band]
        if weight:
            values = cells[band, start:]
            band_offset = offset[band]
            for x in range(out_row.size):
                out_row[x] += (values[x] - band_offset) * weight
