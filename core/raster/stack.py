"""Stack the bands of several layers on one grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from ..errors import require
from ..feedback import Feedback
from ..io.crs import is_same_crs
from ..text_format import format_list
from .band_files import detect_shared_backgrounds
from .grid import PIXEL_TRANSFORMS, Grid, Window
from .resample import (
    NearestNeighbourView,
    compute_relative_cell_area,
    find_cell_offset,
    find_overlap_window,
)
from .sample import LatticeSample
from .source import BandInfo, MetadataView, Source, require_band_count
from .views import CroppedView

MAX_LISTED_BANDS = 8


class Stack(Source):
    """The bands of sources that share a grid."""

    def __init__(self, layers: Sequence[Source], grid: Grid | None = None) -> None:
        self.layers = layers
        self.grid = grid or layers[0].grid
        self.names = tuple(name for layer in layers for name in layer.names)
        self.label = " + ".join(dict.fromkeys(layer.label for layer in layers))
        self.dtype = np.result_type(*(layer.dtype for layer in layers))
        self.halo = max(layer.halo for layer in layers)
        self.max_tile_side = min(layer.max_tile_side for layer in layers)
        self.scratch_bytes = max(layer.cell_bytes for layer in layers)

    @property
    def parents(self) -> Sequence[Source]:
        """The input rasters from which this raster is computed."""
        return self.layers

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return [info for layer in self.layers for info in layer.band_info]

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        """The metadata items to write for each band of an output file."""
        return [metadata for layer in self.layers for metadata in layer.band_metadata]

    def select_bands(self, bands: Sequence[int]) -> Source:
        """Return a stack that reads only the layers that contain `bands`."""
        band_locations = [
            (layer_index, band)
            for layer_index, layer in enumerate(self.layers)
            for band in range(len(layer.names))
        ]
        parts = []
        for layer_index, group in groupby((band_locations[band] for band in bands), itemgetter(0)):
            layer = self.layers[layer_index]
            layer_bands = [band for _, band in group]
            parts.append(
                layer
                if layer_bands == list(range(len(layer.names)))
                else layer.select_bands(layer_bands)
            )
        subset = Stack(parts, self.grid)
        subset.names = tuple(self.names[band] for band in bands)
        subset.label = self.label
        return subset

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the bands of all layers in `window`, concatenated as (band, row, column)."""
        cells = np.empty((len(self.names), *window.shape), self.dtype)
        band = 0
        for layer in self.layers:
            cells[band : band + len(layer.names)] = layer.read_inside(window)
            band += len(layer.names)
        return cells

    def read_scattered_cells(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the values of all layers at the (n, 2) `pixel_indices`, as (band, n)."""
        return np.vstack(
            [layer.read_scattered_cells(pixel_indices) for layer in self.layers], dtype=self.dtype
        )


class BandSubset(MetadataView):
    """A subset of bands that keep their original band numbers."""

    def __init__(self, source: Source, bands: Sequence[int]) -> None:
        super().__init__(source.select_bands(bands))
        self._band_numbers = [source.band_numbers[band] for band in bands]

    @property
    def band_numbers(self) -> Sequence[int]:
        """The 1-based number by which parameters refer to each band."""
        return self._band_numbers


def stack_layers(
    layers: Sequence[Source],
    feedback: Feedback,
    keep_empty: bool = False,
    resize: Callable[[Sequence[Source]], Sequence[Source]] = list,
) -> Source:
    """Stack `layers` over their common extent, on the finest grid after `resize`.

    File bands without a valid cell are dropped, unless `keep_empty`.
    """
    require(layers, "INPUT is empty. Choose at least one raster.")
    stack = align_layers(resize(layers), feedback)
    empty_bands: dict[int, str] = {}
    band_count = 0
    for layer in () if keep_empty else layers:
        empty_bands |= {
            band_count + band: f"{layer.names[band]} of {layer.label}"
            for band in layer.find_empty_bands()
        }
        band_count += len(layer.names)
    if not empty_bands:
        return stack
    require(
        len(empty_bands) < band_count,
        f"Every cell of {stack.label} is nodata. Check its nodata value.",
    )
    band_list = format_list(empty_bands.values(), MAX_LISTED_BANDS)
    feedback.warn(f"Left out for having no valid cell: band {band_list}.")
    return BandSubset(stack, [band for band in range(band_count) if band not in empty_bands])


def format_missing_bands_error(source: Source, plot_values: np.ndarray | None = None) -> str:
    """Return the error message for a stack in which no cell is valid in every band.

    It names the bands with the most nodata. With `plot_values` (band, n), it refers to the plots.
    """
    full_window = source.grid.window
    band_count = len(source.names)
    cells = (
        LatticeSample(source.read, full_window, band_count, 0).cells
        if plot_values is None
        else plot_values
    )
    is_valid = ~np.isnan(cells.reshape(band_count, -1))
    sparse_bands = []
    for band in np.argsort(is_valid.sum(axis=1), kind="stable").tolist():
        if is_valid.all(axis=0).any():
            break
        sparse_bands.append(f"{source.names[band]} ({1 - is_valid[band].mean():.0%} nodata)")
        is_valid[band] = True
    if len(sparse_bands) in (0, band_count):
        return (
            f"Every cell of {source.label} is nodata in at least one band. Check its nodata "
            "value, and any MASK or AREA."
        )
    return (
        f"No {'cell of' if plot_values is None else 'plot on'} {source.label[:200]} has a value in "
        f"every band. Leave out band {format_list(sparse_bands, MAX_LISTED_BANDS)}, or fill "
        "the gaps."
    )


def align_layers(layers: Sequence[Source], feedback: Feedback) -> Source:
    """Resample `layers` to the finest of their grids, and stack them over their common extent."""
    if len(layers) == 1:
        return layers[0]
    require_band_count("these layers", sum(len(layer.names) for layer in layers))
    _check_missing_crs(layers, feedback)
    cell_areas = [compute_relative_cell_area(layer.grid, layers[0].grid) for layer in layers]
    # Among layers within 1 percent of the smallest cell area, the first defines the grid.
    finest = next(
        layer
        for layer, area in zip(layers, cell_areas, strict=True)
        if area <= min(cell_areas) * 1.01
    )
    overlap = finest.grid.window
    for layer in layers:
        overlap = overlap.clip_to(find_overlap_window(layer.grid, finest.grid))
        labels_without_crs = [
            candidate.label for candidate in (layer, finest) if not candidate.grid.crs
        ]
        is_one_crs_missing = len(labels_without_crs) == 1
        hint = (
            f"Set the CRS of {labels_without_crs[0]}."
            if is_one_crs_missing
            else "Check their extents and CRSs. If they are tiles, give each variable as one "
            "raster, from Raster > Miscellaneous > Build Virtual Raster."
        )
        require(overlap.cell_count, f"{layer.label} does not overlap the other layers. {hint}")
    crs_grid = next((layer.grid for layer in (finest, *layers) if layer.grid.crs), finest.grid)
    grid = replace(
        finest.grid.crop_to(overlap),
        crs=crs_grid.crs,
        geographic=crs_grid.geographic,
        unit=crs_grid.unit,
    )
    _log_excluded_area(layers, finest, grid, feedback)
    stack = Stack(
        [resample_to_grid(layer, grid) for layer in detect_shared_backgrounds(layers)], grid
    )
    stack.names = tuple(name for layer in layers for name in _get_stacked_band_names(layer))
    return stack


def _check_missing_crs(layers: Sequence[Source], feedback: Feedback) -> None:
    """Warn that a layer without a CRS is assumed to have that of the other layers.

    Raise `InputError` if it has no geotransform, or if the other layers differ in CRS.
    """
    crs_list = [layer.grid.crs for layer in layers if layer.grid.crs]
    for layer in layers:
        if crs_list and not layer.grid.crs:
            require(
                layer.grid.transform not in PIXEL_TRANSFORMS,
                f"{layer.label} has no CRS and no geotransform, unlike the other layers. "
                "Georeference it.",
            )
            require(
                all(is_same_crs(crs, crs_list[0]) for crs in crs_list),
                f"{layer.label} has no CRS, and the other layers have different ones. Set the CRS "
                f"of {layer.label}.",
            )
            feedback.warn(
                f"{layer.label} has no CRS, so it is taken to be that of the other layers."
            )


def _get_stacked_band_names(layer: Source) -> list[str]:
    """Return the band names of `layer`, with unnamed bands named after the layer."""
    names = []
    for name, info in zip(layer.names, layer.band_info, strict=True):
        if info.name or not layer.layer_name:
            names.append(name)
        elif len(layer.names) > 1:
            names.append(f"{layer.layer_name}_{name}")
        else:
            names.append(layer.layer_name)
    return names


def _log_excluded_area(
    layers: Sequence[Source], finest: Source, grid: Grid, feedback: Feedback
) -> None:
    """Log how much of the first or finest layer lies outside the common extent `grid`."""
    for reference in (layers[0], finest):
        area = reference.grid.window.cell_count * compute_relative_cell_area(reference.grid, grid)
        excluded_fraction = (
            1
            - find_overlap_window(grid, reference.grid).cell_count
            / reference.grid.window.cell_count
        )
        if excluded_fraction >= 0.01 and grid.window.cell_count < area:
            others = [layer for layer in layers if layer is not reference]
            smallest = min(
                others, key=lambda layer: find_overlap_window(layer.grid, reference.grid).cell_count
            )
            log = feedback.warn if excluded_fraction > 0.5 else feedback.info
            log(
                f"{min(excluded_fraction, 0.99):.0%} of {reference.label} is left out, since the "
                f"layers do not all cover it. {smallest.label} covers the least of it."
            )
            return


def resample_to_grid(source: Source, grid: Grid) -> Source:
    """Return `source` on `grid`: cropped if their cells coincide, else by nearest neighbour."""
    if offset := find_cell_offset(source.grid, grid):
        window = Window(*offset, grid.height, grid.width)
        if window.clip_to(source.grid.window) == window or not source.grid.longitude_period:
            return CroppedView(source, window)
    return NearestNeighbourView(source, grid)
