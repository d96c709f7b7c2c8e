"""A transformer that computes GLCM textures of bands and vegetation indices as features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...json_reader import JsonReader
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import Source, View
from ...raster.stack import Stack
from ...texture import glcm
from ...texture.levels import GreyLevels, fit_grey_levels
from ...texture.settings import (
    CONVENTIONS,
    ENVI_MEASURES,
    MAX_LEVELS,
    MAX_WINDOW,
    MAX_WINDOWS,
    GlcmSettings,
)
from .indices import compute_evi, compute_ndvi_predictor
from .transformer import Transformer

MAX_CHANNELS = 200


class Channel(NamedTuple):
    """The input of a texture: a band, NDVI of (red, NIR), or EVI of (blue, red, NIR)."""

    name: str
    bands: tuple[int, ...]  # zero-based band indices
    scale: float = 1.0  # the factor that converts values to reflectance; only EVI uses it
    shift: float = 0.0  # added to the bands of an index before `scale` is applied
    bounded: bool = True  # whether an index is limited to -1..1; False in model formats 1 and 2


class Channels(View):
    """A view of `source` with one band for each of `channels`."""

    def __init__(self, source: Source, channels: Sequence[Channel]) -> None:
        self.input_source, self.channels = source, channels
        self.read_bands = sorted({band for channel in channels for band in channel.bands})
        super().__init__(source.select_bands(self.read_bands))
        self.names = tuple(channel.name for channel in channels)
        if any(len(channel.bands) > 1 for channel in channels):
            self.dtype = np.float64

    def select_bands(self, bands: Sequence[int]) -> Source:
        return Channels(self.input_source, [self.channels[band] for band in bands])

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as (channel, row, column), computing NDVI and EVI from their bands."""
        cells = self.source.read_inside(window).reshape(-1, window.cell_count)
        out = np.empty((len(self.channels), window.cell_count), self.dtype)
        for channel_values, (_, bands, scale, shift, bounded) in zip(
            out, self.channels, strict=True
        ):
            inputs = [cells[self.read_bands.index(band)] for band in bands]
            if shift:
                inputs = [np.add(band, shift, dtype=float) for band in inputs]
            if len(inputs) == 1:
                channel_values[:] = inputs[0]
            elif len(inputs) == 2:
                compute_ndvi_predictor(*inputs, bounded, channel_values)
            else:
                compute_evi(*inputs, float(scale), bounded, channel_values)
        return out.reshape(-1, *window.shape)


@dataclass(frozen=True)
class TextureLayer:
    """The selected measures of one channel in one window, with the channel's fitted quantizer."""

    channel: Channel
    levels: GreyLevels
    measures: tuple[str, ...]
    # This layer's size from `settings.windows`; None uses the transformer's default window size.
    window: int | None = None

    @property
    def suffix(self) -> str:
        """The suffix of the feature names, such as "_w5", or "" with the default window size."""
        return f"_w{self.window}" if self.window else ""


@dataclass(frozen=True)
class TextureFeatures(Transformer):
    """Replaces the input features with their GLCM textures.

    The fitted grey levels are stored, so that the textures of any image are comparable with
    those of the training image.
    """

    kind = "textures"
    layers: Sequence[TextureLayer]
    settings: GlcmSettings

    @classmethod
    def fit(
        cls, source: Source, channels: Sequence[Channel], settings: GlcmSettings, engine: Engine
    ) -> TextureFeatures:
        """Fit the grey levels of each channel, and create a layer for each channel and window."""
        levels = fit_grey_levels(Channels(source, channels), settings, engine, 0.15)
        fitted_channels = zip(channels, levels, strict=True)
        windows: Sequence[int | None] = settings.windows or [None]
        measures = tuple(settings.measures)
        return cls(
            [
                TextureLayer(*fitted_channel, measures, window_size)
                for fitted_channel in fitted_channels
                for window_size in windows
            ],
            settings,
        )

    def get_window_size(self, layer: TextureLayer) -> int:
        return layer.window or self.settings.window

    @property
    def feature_window_sizes(self) -> np.ndarray:
        """The window size of each output feature, as (feature,)."""
        return np.array(
            [self.get_window_size(layer) for layer in self.layers for _ in layer.measures], np.int64
        )

    @property
    def halo(self) -> int:
        """The number of cells that the widest texture window reaches on each side of its centre."""
        return int(self.feature_window_sizes.max()) // 2

    def transform(self, source: Source) -> Source:
        return _TextureStack(source, self)

    def get_origins(self, input_origins: Sequence[str]) -> Sequence[str]:
        """Return the texture feature names; permutation importance treats each separately."""
        return [
            f"{layer.channel.name}_{name}{layer.suffix}"
            for layer in self.layers
            for name in layer.measures
        ]

    def to_json(self) -> dict[str, Any]:
        settings = self.settings
        layers = [
            {
                "name": layer.channel.name,
                "bands": layer.channel.bands,
                "scale": layer.channel.scale,
                "shift": layer.channel.shift,
                "bounded": layer.channel.bounded,
                "limits": [layer.levels.low, layer.levels.high],
                "edges": layer.levels.edges or None,
                "measures": layer.measures,
                "window": layer.window,
            }
            for layer in self.layers
        ]
        return {
            "window": settings.window,
            "levels": settings.levels,
            "convention": settings.convention,
            "min_valid": settings.min_valid,
            "layers": layers,
        }

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> TextureFeatures:
        window = _read_window_size(document)
        level_count = document.read_integer("levels", 2, MAX_LEVELS)
        convention = document.read_choice("convention", CONVENTIONS)
        min_valid = document.read_number("min_valid", 0, 100)
        layers = []
        for layer in document.read_objects("layers", MAX_CHANNELS * MAX_WINDOWS):
            band_indices = layer.read_indices("bands", -1, feature_count).tolist()
            measures = layer.read_strings("measures", len(ENVI_MEASURES))
            layer.require_valid(len(band_indices) <= 3, "bands", "is too long")
            layer.require_valid(
                len(set(measures) & set(ENVI_MEASURES)) == len(measures), "measures", "is unknown"
            )
            edges = (
                layer.read_array("edges", level_count - 1).tolist()
                if layer.has_key("edges")
                else ()
            )
            low, high = layer.read_array("limits", 2).tolist()
            channel = Channel(
                layer.read_string("name"),
                tuple(band_indices),
                layer.read_number("scale", 1e-12, 1e12),
                layer.read_number("shift") if layer.has_key("shift") else 0.0,
                layer.read_boolean("bounded"),
            )
            layer_window = _read_window_size(layer) if layer.has_key("window") else None
            layers.append(
                TextureLayer(
                    channel,
                    GreyLevels(level_count, low, high, tuple(edges)),
                    measures,
                    layer_window,
                )
            )
        return cls(
            layers,
            GlcmSettings(
                window=window, levels=level_count, convention=convention, min_valid=min_valid
            ),
        )


def _read_window_size(document: JsonReader) -> int:
    window_size = document.read_integer("window", 3, MAX_WINDOW)
    document.require_valid(window_size % 2, "window", "is even")
    return window_size


class _TextureStack(Stack):
    """The lazy output of `TextureFeatures.transform`."""

    def __init__(self, source: Source, transformer: TextureFeatures) -> None:
        self.input_source, self.transformer = source, transformer
        plans = {
            (measures, window_size): glcm.TexturePlan(
                replace(transformer.settings, measures=measures, window=window_size)
            )
            for measures, window_size in {
                (layer.measures, transformer.get_window_size(layer)) for layer in transformer.layers
            }
        }
        super().__init__(
            [
                glcm.TextureSource(
                    Channels(source, [layer.channel]),
                    layer.levels,
                    plans[layer.measures, transformer.get_window_size(layer)],
                    layer.suffix,
                )
                for layer in transformer.layers
            ]
        )

    def select_bands(self, bands: Sequence[int]) -> Source:
        """Return a stack that computes only `bands`, which must be in ascending order."""
        layers = []
        first_band = 0
        for layer in self.transformer.layers:
            numbered = enumerate(layer.measures, first_band)
            measures = tuple(measure for band, measure in numbered if band in bands)
            if measures:
                layers.append(replace(layer, measures=measures))
            first_band += len(layer.measures)
        return _TextureStack(self.input_source, replace(self.transformer, layers=layers))
