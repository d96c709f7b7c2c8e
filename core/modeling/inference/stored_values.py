"""Convert reflectance back to stored integers, for a model that was fitted on those."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import numpy as np

from ...errors import require
from ...products.names import infer_sentinel_scaling
from ...products.reflectance import (
    IDENTITY,
    SENTINEL_OFFSET_SCALING,
    SENTINEL_SCALING,
    RescaledView,
    Scaling,
)
from ...raster.engine import Engine
from ...raster.resample import transform_pixel_coordinates
from ...raster.source import Source
from ...statistics.band_statistics import sample_pixels
from ...vector.locating import read_cells
from ..base.input_schema import STORED, InputSchema

SENTINEL_SCALINGS = (SENTINEL_SCALING, SENTINEL_OFFSET_SCALING)
MIN_REFERENCE_PIXELS = 10
SAMPLE_SIZE = 20_000
# Tolerances in reflectance. The two Sentinel-2 processing baselines differ by 0.1.
REFERENCE_PIXEL_TOLERANCE = 0.025
LOW_PERCENTILE_TOLERANCE = 0.01
# With the offset of baseline 04.00, this integer would be a reflectance of -0.05. Lower training
# values therefore show that the offset is absent.
MIN_OFFSET_VALUE = 500


def convert_to_model_units(
    source: Source, inputs: InputSchema, engine: Engine, check: bool
) -> Source:
    """Return `source`, whose bands are in the order of `inputs`, in the training raster's units.

    Only band files that are given to a model of format 1 or 2 are converted. Without `check`, a
    Sentinel-2 baseline that cannot be determined is assumed to be that of `source`.
    """
    bands_by_product: dict[tuple[str, Scaling], list[int]] = defaultdict(list)
    for band, info in enumerate(source.band_info):
        if info.reflectance and inputs.quantities[band] == STORED:
            bands_by_product[info.date, info.scaling].append(band)
    if not bands_by_product:
        return source
    inverse_scalings = [IDENTITY] * len(source.names)
    for (_, scaling), bands in bands_by_product.items():
        training_scaling: Scaling | None = scaling
        if scaling in SENTINEL_SCALINGS:
            training_scaling = _find_sentinel_scaling(source.full_extent, inputs, bands, engine)
        require(
            training_scaling or not check,
            f"MODEL was fitted on stored Sentinel-2 values, and does not record whether they have "
            f"the offset of baseline 04.00, so band {source.names[bands[0]]} cannot be converted "
            "to them. Fit the model again, or give its training images as MATCH_TO. If both have "
            "the same offset, set CHECK_BANDS=false.",
        )
        scale, offset = training_scaling or scaling
        for band in bands:
            inverse_scalings[band] = 1 / scale, -offset / scale
    return source.derive_from_full_extent(partial(_restore_stored_values, inverse_scalings))


def _restore_stored_values(inverse_scalings: list[Scaling], source: Source) -> Source:
    """Return a view of `source` that converts reflectance to the product's stored integers.

    `inverse_scalings` has a (scale, offset) for each band.
    """
    # Single precision rounds the result back to the stored integer.
    return RescaledView(source, inverse_scalings, np.float32)


def _find_sentinel_scaling(
    source: Source, inputs: InputSchema, bands: list[int], engine: Engine
) -> Scaling | None:
    """Infer the Sentinel-2 scaling of the training `bands`, or return None if it is unknown.

    The evidence is, in order: values that match `source`, dates in the band names, and stored
    values that are too low to include the offset.
    """
    reflectance, stored, tolerance = _sample_reflectance_and_stored_values(
        source.select_bands(bands), inputs, bands, engine
    )
    for scale, offset in SENTINEL_SCALINGS:
        if stored.size and np.median(abs(stored * scale + offset - reflectance)) <= tolerance:
            return scale, offset
    if all(infer_sentinel_scaling(inputs.names[band]) for band in bands):
        return SENTINEL_OFFSET_SCALING
    return SENTINEL_SCALING if inputs.low[bands].min() < MIN_OFFSET_VALUE else None


def _sample_reflectance_and_stored_values(
    source: Source, inputs: InputSchema, bands: list[int], engine: Engine
) -> tuple[np.ndarray, np.ndarray, float]:
    """Sample `source` and the training raster, to test which scaling converts one to the other.

    Returns the reflectances of `source`, the stored integers of the training `bands`, and the
    largest reflectance difference that counts as a match. The arrays are (band, pixel) at the
    training pixels saved in `inputs` or, if none are saved, each band's 0.1 percentile (band,).
    """
    if not (reference := inputs.reference_pixels):
        cells = sample_pixels(source, engine, SAMPLE_SIZE, 0).cells
        return InputSchema.compute_ranges(cells)[0], inputs.low[bands], LOW_PERCENTILE_TOLERANCE
    indices = np.column_stack(
        transform_pixel_coordinates(source.grid, reference.grid, *(reference.pixel_indices + 0.5).T)
    )
    is_inside = ((indices >= 0) & (indices < source.grid.window.shape)).all(axis=1)
    reflectance = read_cells(source, indices[is_inside].astype(np.int64), engine)
    stored = reference.cells[bands][:, is_inside]
    is_valid = ~np.isnan(reflectance + stored).any(axis=0)
    is_valid &= np.count_nonzero(is_valid) >= MIN_REFERENCE_PIXELS
    return reflectance[:, is_valid], stored[:, is_valid], REFERENCE_PIXEL_TOLERANCE
