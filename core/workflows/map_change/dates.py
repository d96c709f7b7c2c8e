"""BEFORE and AFTER, masked for clouds, aligned with the model and radiometrically normalized."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import require
from ...modeling.inference.date_series import DatePair, align_dates
from ...modeling.inference.input_alignment import (
    rasterize_stable_areas,
)
from ...modeling.training.supervised_model import SupervisedModel
from ...raster.engine import Engine
from ...raster.masks import MaskedSource, read_clear_mask
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.resample import find_overlap_window
from ...raster.source import Source
from ...raster.stack import Stack, resample_to_grid
from .settings import ChangeSettings

# Resampling CLOUDS from another grid gives partly clear cells. A cell is used only if its clear
# fraction is 1, within rounding error.
MIN_CLEAR_FRACTION = 1 - 1e-6


def prepare_dates(settings: ChangeSettings, model: SupervisedModel, engine: Engine) -> DatePair:
    """Mask and align both dates, choose the reference date, and fit the normalization."""
    require(
        find_overlap_window(settings.after.grid, settings.before.grid).cell_count,
        "BEFORE and AFTER do not overlap. Check their CRSs and extents.",
    )
    dates = [
        _mask_clouds(date, settings.clouds or ()) for date in (settings.before, settings.after)
    ]
    stable_mask = rasterize_stable_areas(settings.stable_areas, settings.before)
    series = align_dates(
        dates, model, engine, settings.normalization, stable_mask, settings.check_bands
    )
    return series.pair_with_reference(1 - series.reference_index)


def _mask_clouds(date: Source, clouds: Sequence[Source]) -> Source:
    """Mask `date` with every band of `clouds`.

    A cell must be clear at both dates, so it does not matter which band belongs to which date.
    """
    if not clouds:
        return date
    band_count = sum(len(layer.names) for layer in clouds)
    require(
        band_count <= 2,
        f"CLOUDS has {band_count} bands for 2 dates. Give one for both dates, or one for each.",
    )
    for layer in clouds:
        require(
            find_overlap_window(layer.grid, date.grid).cell_count,
            f"CLOUDS ({layer.label}) does not overlap {date.label}. Check their CRSs.",
        )
    grid = date.full_extent.grid
    clear_fractions = Stack(
        [resample_to_grid(read_clear_mask(layer), grid) for layer in clouds], grid
    )
    clear_mask = PredictedSource(clear_fractions, [FunctionPredictor(("clear",), _is_clear)])
    return date.derive_from_full_extent(lambda full_extent: MaskedSource(full_extent, clear_mask))


def _is_clear(clear_fractions: np.ndarray) -> np.ndarray:
    """Return a (1, cell) mask of the cells that are cloud-free in every band."""
    return (clear_fractions >= MIN_CLEAR_FRACTION).all(axis=0, keepdims=True)
