"""Detect the background of an image that comes as one file per band, over all its files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .background_mask import BackgroundMask, detect_background, read_raw_bands, select_probe_bands
from .grid import Grid
from .source import Source
from .views import FlippedView

if TYPE_CHECKING:  # Arrays are processed without GDAL.
    from .file import FileSource


def get_file(layer: Source) -> FileSource | None:
    """Return the `FileSource` of `layer` if it has `detect_fill` enabled, and otherwise None."""
    file: Any = layer.source if isinstance(layer, FlippedView) else layer
    return file if getattr(file, "detect_fill", False) else None


def replace_file(layer: Source, file: FileSource) -> Source:
    """Return `file` as a replacement for `layer`, flipped if `layer` is a south-up file."""
    if not isinstance(layer, FlippedView):
        return file
    flipped = FlippedView(file)
    flipped.label = layer.label
    flipped.layer_name = layer.layer_name
    return flipped


def detect_shared_backgrounds(layers: Sequence[Source]) -> list[Source]:
    """Return `layers` with undeclared nodata masked, detected jointly across band files.

    Single-band files with the same grid and dtype are treated as the bands of one image.
    """
    results = list(layers)
    file_groups: dict[tuple[Grid, np.dtype], dict[int, FileSource]] = defaultdict(dict)
    for index, layer in enumerate(layers):
        file = get_file(layer)
        if file and len(file.names) == 1 and file.bands[0].may_have_background:
            file_groups[file.grid, file.bands[0].raw_type][index] = file
    for files in file_groups.values():
        if len(files) > 1 and (mask := _detect_across_files(files)):
            for index, file in files.items():
                if not file.backgrounds or not mask.background.is_ambiguous:
                    results[index] = replace_file(layers[index], file.with_background(mask))
    return results


def _detect_across_files(files: dict[int, FileSource]) -> BackgroundMask | None:
    """Detect the background of single-band `files` as if they were the bands of one image."""
    probes = [files[index] for index in select_probe_bands(list(files))]
    sample = probes[0].read_sample(partial(read_raw_bands, probes), len(probes))
    return detect_background(probes, sample)
