"""Textures of polygon plots that are larger than the window, computed from all their cells."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...modeling.dataset.samples import Samples
from ...modeling.preprocessing.textures import Channels, TextureFeatures
from ...raster.engine import Engine
from ...raster.source import Source
from ...vector.features import Features
from ...vector.zones import Zones
from ..polygon_textures.workflow import compute_zone_textures


def apply_polygon_textures(
    samples: Samples, plots: Features, source: Source, textures: TextureFeatures, engine: Engine
) -> tuple[Samples, np.ndarray]:
    """Replace window textures with whole-polygon textures for plots larger than the window.

    Returns the updated `samples`, and the textures as measured, as (feature, plot). Entropy, ASM,
    range and variance depend on the number of cells, and the map is predicted from windows. In the
    samples, each polygon texture is therefore offset so that its mean over the large plots equals
    that of their centre windows. Without a large plot, `samples` itself is returned.
    """
    window_values = samples.cells[: len(textures.feature_window_sizes)]
    shape_by_id = dict(zip(plots.ids, plots.shapes, strict=True))
    shapes = [shape_by_id[plot_id] for plot_id in samples.ids.tolist()]
    # Plots that are points or cell indices cannot be larger than the texture window, so skip them.
    shapes = [shape if hasattr(shape, "wkb") and not shape.point else None for shape in shapes]
    if not any(shapes):
        return samples, window_values
    levels = {layer.channel: layer.levels for layer in textures.layers}
    zones = engine.run(Zones, shapes, source.grid, False)
    channels = Channels(source, list(levels))
    cell_counts, measures = compute_zone_textures(
        channels, list(levels.values()), zones, textures.settings, engine, 0.03
    )
    channel_indices = [list(levels).index(layer.channel) for layer in textures.layers]
    polygon_values = measures[channel_indices].reshape(window_values.shape)
    is_large = (cell_counts.min(axis=0) > textures.feature_window_sizes[:, None] ** 2) & ~np.isnan(
        polygon_values
    )
    if not is_large.any():
        return samples, window_values
    engine.feedback.info(
        f"{is_large.any(axis=0).sum():,} of {plots.label} are larger than a window, and get the "
        "texture of the whole polygon."
    )
    shift = np.where(is_large, window_values - polygon_values, 0).sum(axis=1) / is_large.sum(
        axis=1
    ).clip(1)
    training_values = samples.cells.copy()
    training_values[: len(window_values)] = np.where(
        is_large, polygon_values + shift[:, None], window_values
    )
    return replace(samples, cells=training_values), np.where(
        is_large, polygon_values, window_values
    ).astype(window_values.dtype)


def select_distinct_windows(
    measured: np.ndarray, textures: TextureFeatures, engine: Engine
) -> list[int]:
    """Return the window sizes in ascending order, without the redundant ones.

    A size is redundant if most plots have the same `measured` textures (feature, plot) at the
    next size, because both use the whole polygon.
    """
    feature_sizes = textures.feature_window_sizes
    window_sizes = np.unique(feature_sizes).tolist()
    for window_size, next_size in list(pairwise(window_sizes)):
        if (measured[feature_sizes == window_size] == measured[feature_sizes == next_size]).all(
            axis=0
        ).mean() > 0.5:
            engine.feedback.info(
                f"Skipped window {window_size}: most plots are also larger than window {next_size}."
            )
            window_sizes.remove(window_size)
    return window_sizes
