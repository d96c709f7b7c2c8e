"""Band standardization (z-scores)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..jit import compile_inline, compile_kernel
from ..json_reader import JsonReader, to_json_list


class Standardizer(NamedTuple):
    """Computes (value - `offset`) * `factor` by band. A factor of 0 excludes a band."""

    offset: np.ndarray
    factor: np.ndarray

    @classmethod
    def create_identity(cls, band_count: int) -> Standardizer:
        return cls(np.zeros(band_count), np.ones(band_count))

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """Standardize `cells` (band, n) to float32."""
        return _standardize(np.ascontiguousarray(cells), self)

    def to_json(self) -> dict[str, Any]:
        return {"offset": to_json_list(self.offset), "factor": to_json_list(self.factor)}

    @classmethod
    def from_json(cls, reader: JsonReader, band_count: int) -> Standardizer:
        return cls(
            reader.read_array("offset", band_count), reader.read_array("factor", band_count, low=0)
        )

    @classmethod
    def from_samples(cls, cells: np.ndarray, weights: np.ndarray | float = 1.0) -> Standardizer:
        """Fit to `cells` (band, n), for mean 0 and standard deviation `weights`. NaN is ignored."""
        valid_cells = np.ma.masked_invalid(cells.astype(float))
        deviation = np.where(
            valid_cells.ptp(axis=1).filled(0) > 0, valid_cells.std(axis=1).filled(0), np.inf
        )
        return cls(valid_cells.mean(axis=1).filled(0), weights / deviation)


@compile_kernel
def _standardize(cells: np.ndarray, standardizer: Standardizer) -> np.ndarray:
    """Return (`cells` - offset) * factor as float32, for `cells` of shape (band, n)."""
    scaled = np.empty(cells.shape, np.float32)
    for band in range(len(cells)):
        scale_band(cells[band], standardizer, band, scaled[band])
    return scaled


@compile_inline
def scale_band(
    values: np.ndarray, standardizer: Standardizer, band: int, out_row: np.ndarray
) -> None:
    """Write the standardized `values` of one band to `out_row`."""
    offset = standardizer.offset[band]
    factor = standardizer.factor[band]
    for x in range(values.size):
        out_row[x] = (values[x] - offset) * factor
