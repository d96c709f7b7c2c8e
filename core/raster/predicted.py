"""Sources that are computed cell by cell from the bands of another source."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .grid import Window
from .preview import Preview
from .source import Source, View
from .tiling import split_for_cpu_cache


class Predictor(Protocol):
    @property
    def names(self) -> tuple[str, ...]:
        """The name of each output band."""

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Map (variable, cell) to (output band, cell), with NaN where there is no prediction."""


@dataclass(frozen=True)
class FunctionPredictor:
    """Adapts a function of (variable, cell) to the `Predictor` protocol."""

    names: tuple[str, ...]
    function: Callable[[np.ndarray], np.ndarray]

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Apply `function` to (variable, cell) values, and return (output band, cell)."""
        return self.function(cells)


@dataclass(frozen=True)
class BandPredictor:
    """Copies the variable at index `position` unchanged."""

    position: int
    names: tuple[str, ...]

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return the row `position` of the (variable, cell) values, as (1, cell)."""
        return cells[[self.position]]


@dataclass(frozen=True)
class TwoStagePredictor:
    """Computes `second_stage(first_stage(cells))`.

    Within a `PredictedSource`, predictors with an equal `first_stage` share its result.
    """

    names: tuple[str, ...]
    first_stage: Callable[[np.ndarray], Any]
    second_stage: Callable[[Any], np.ndarray]
    units: tuple[str, ...] = ()  # the unit of each band, or ""; empty if no band has a unit

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Apply both stages to (variable, cell) values, and return (output band, cell)."""
        return self.second_stage(self.first_stage(cells))


class PredictedSource(View):
    """The output bands of several predictors, for which `variables` is read only once."""

    def __init__(
        self,
        variables: Source,
        predictors: Sequence[Predictor],
        previewed: Sequence[Predictor] = (),
        window: Window | None = None,
    ) -> None:
        """Define a raster whose bands are the outputs of `predictors` on the raster `variables`.

        The outputs of the predictors `previewed` come last. They are computed only at the
        subsampled cells that a report's preview image of `window` shows.
        """
        super().__init__(variables)
        self.predictors = predictors
        self.previewed = previewed
        self.preview = Preview(window or self.grid.window, 0)
        self.names = tuple(
            name for predictor in (*predictors, *previewed) for name in predictor.names
        )
        self.dtype = np.float32

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        """The metadata items to write for each band of an output file."""
        return [
            {"unit": unit} if unit else {}
            for predictor in (*self.predictors, *self.previewed)
            for unit in _get_units(predictor)
        ]

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the output of all predictors in `window`, as (band, row, column)."""
        out = np.empty((len(self.names), *window.shape), np.float32)
        for subtile in split_for_cpu_cache(self.source, window):
            self._predict_window(subtile, out[subtile.get_slices_in(window)])
        return out

    def _predict_window(self, window: Window, out: np.ndarray) -> None:
        """Fill the (band, row, column) array `out` with all predictions for `window`."""
        cells = self.source.read_inside(window)
        preview_slices = self.preview.get_subsample_slices(window)
        full_band_count = sum(len(predictor.names) for predictor in self.predictors)
        _write_predictions(self.predictors, cells, out[:full_band_count])
        if self.previewed:
            out[full_band_count:] = np.nan
            _write_predictions(
                self.previewed,
                np.ascontiguousarray(cells[preview_slices]),
                out[full_band_count:][preview_slices],
            )


def _get_units(predictor: Predictor) -> tuple[str, ...]:
    """Return the unit of each output band of `predictor`, with "" for none."""
    units = predictor.units if isinstance(predictor, TwoStagePredictor) else ()
    return units or ("",) * len(predictor.names)


def _write_predictions(predictors: Sequence[Predictor], cells: np.ndarray, out: np.ndarray) -> None:
    """Apply `predictors` to (variable, row, column) `cells`, and fill the bands of `out`."""
    if not out.size:
        return
    cells = cells.reshape(len(cells), -1)
    first_stage_results = {}
    first_band = 0
    for predictor in predictors:
        bands = out[first_band : first_band + len(predictor.names)]
        first_band += len(predictor.names)
        if isinstance(predictor, TwoStagePredictor):
            if predictor.first_stage not in first_stage_results:
                first_stage_results[predictor.first_stage] = predictor.first_stage(cells)
            bands[:] = predictor.second_stage(first_stage_results[predictor.first_stage]).reshape(
                bands.shape
            )
        else:
            bands[:] = predictor(cells).reshape(bands.shape)
