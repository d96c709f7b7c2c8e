"""Training samples: plots with the raster values under them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...errors import InputError, require
from ...raster.engine import Engine
from ...raster.source import Source
from ...raster.stack import format_missing_bands_error
from ...vector.area import StudyAreaView
from ...vector.features import Features
from ...vector.locating import (
    ON_NODATA,
    OUTSIDE_AREA,
    Exclusion,
    locate_features,
    read_cells,
    report_excluded,
)
from .design_weights import read_sampling_weights
from .groups import PlotCells, label_sites_and_fold_groups
from .limits import MAX_PLOTS, MAX_VALUES

MAX_CELLS_PER_PLOT = 25
# Limits the total number of cells sampled from polygons, by sampling fewer cells in each.
MAX_POLYGON_SAMPLES = 200_000
MIN_PLOTS = 8
MAX_FIELD_VALUE = 1e30


class PlotStructure(NamedTuple):
    """How samples are grouped into plots. `Samples` documents the attributes."""

    plot_indices: np.ndarray
    centres: np.ndarray
    sites: np.ndarray
    folds: np.ndarray | None = None


@dataclass(frozen=True)
class Samples:
    """The training data. A plot has one sample for each of its raster cells."""

    fields: tuple[str, ...]
    ids: np.ndarray  # (plot,): the feature ids in the plot layer
    values: np.ndarray  # (plot, field), NaN where not measured
    centres: np.ndarray  # (plot, 2) as row and column
    sites: np.ndarray  # (plot,): equal for plots that share a cell, or are visits to one location
    fold_groups: np.ndarray  # (plot,): equal for plots that must be in the same fold
    plot_indices: np.ndarray  # (sample,): the plot of each sample, in ascending order
    cells: np.ndarray  # (feature, sample)
    pixel_indices: np.ndarray  # (sample, 2) as row and column
    folds: np.ndarray | None = None  # (plot,)
    excluded: Sequence[Exclusion] = ()
    # The cells that the original plots cover. `select_plots` leaves this unchanged.
    plot_cells: PlotCells | None = None
    weights: np.ndarray | None = None  # (plot,): the design weights of a probability sample
    custom_sample_weights: np.ndarray | None = None  # (sample,): overrides `sample_weights`

    @classmethod
    def from_arrays(
        cls,
        cells: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None = None,
        plots: PlotStructure | None = None,
    ) -> Samples:
        """Wrap the arguments of `Estimator.fit`. All samples of a plot must have the same `y`."""
        sample_count = cells.shape[-1]
        if cells.ndim != 2 or len(y) != sample_count:
            raise ValueError(
                f"X must have shape (sample, feature) with one row for each of the {len(y)} "
                f"entries of y, but has shape {cells.shape[::-1]}."
            )
        if plots is None:
            indices = np.arange(sample_count, dtype=np.int64)
            plots = PlotStructure(indices, np.zeros((sample_count, 2)), indices)
        ids = np.arange(len(plots.sites), dtype=np.int64)
        first_samples = np.searchsorted(plots.plot_indices, ids)
        values = np.asarray(y, float).reshape(sample_count, -1)[first_samples]
        return cls(
            fields=tuple(f"y{index}" for index in range(values.shape[1])),
            ids=ids,
            values=values,
            centres=plots.centres,
            sites=plots.sites,
            fold_groups=plots.sites,
            plot_indices=plots.plot_indices,
            cells=cells,
            pixel_indices=plots.centres[plots.plot_indices].astype(np.int64),
            folds=plots.folds,
            custom_sample_weights=None
            if sample_weight is None
            else np.asarray(sample_weight, float),
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def plot_structure(self) -> PlotStructure:
        """Each sample's plot index, and each plot's centre, site id and cross-validation fold."""
        return PlotStructure(self.plot_indices, self.centres, self.sites, self.folds)

    @property
    def sample_weights(self) -> np.ndarray:
        """The weight of each sample in a fit. By default, the weights of each plot sum to 1."""
        if self.custom_sample_weights is None:
            return self._inverse_sample_counts
        return self.custom_sample_weights

    @cached_property
    def _inverse_sample_counts(self) -> np.ndarray:
        """For each sample, 1 divided by the number of samples in its plot."""
        return 1 / np.bincount(self.plot_indices)[self.plot_indices]

    def select_plots(self, plot_mask: np.ndarray) -> Samples:
        """Return the plots where `plot_mask` (plot,) is true, with their samples."""
        sample_mask = plot_mask[self.plot_indices]
        custom_weights = self.custom_sample_weights
        return replace(
            self,
            ids=self.ids[plot_mask],
            values=self.values[plot_mask],
            centres=self.centres[plot_mask],
            sites=self.sites[plot_mask],
            fold_groups=self.fold_groups[plot_mask],
            plot_indices=(np.cumsum(plot_mask) - 1)[self.plot_indices[sample_mask]],
            cells=self.cells.compress(sample_mask, axis=1),
            pixel_indices=self.pixel_indices[sample_mask],
            folds=None if self.folds is None else self.folds[plot_mask],
            weights=None if self.weights is None else self.weights[plot_mask],
            custom_sample_weights=None if custom_weights is None else custom_weights[sample_mask],
        )

    def split_by_field(self) -> Iterator[tuple[Samples, np.ndarray] | None]:
        """For each response field, yield the plots where it is not NaN, and its values (plot,).

        Yields None for a field that no plot has measured.
        """
        for values in self.values.T:
            is_measured = ~np.isnan(values)
            if not is_measured.any():
                yield None
            else:
                subset = self if is_measured.all() else self.select_plots(is_measured)
                yield subset, values[is_measured]

    def select_first_features(self, feature_count: int) -> Samples:
        """Return a copy with only the first `feature_count` predictor variables."""
        return replace(self, cells=self.cells[:feature_count])

    def average_by_plot(self, sample_values: np.ndarray) -> np.ndarray:
        """Average `sample_values` (column, sample) within each plot, as (plot, column)."""
        if len(self.plot_indices) == len(self):
            return sample_values.T.astype(float)
        return np.column_stack(
            [
                np.bincount(self.plot_indices, row * self._inverse_sample_counts, len(self))
                for row in sample_values
            ]
        )


def group_fields_by_valid_rows(values: np.ndarray) -> list[tuple[np.ndarray, list[int]]]:
    """Group the fields of `values` (row, field) that are not NaN in the same rows.

    Each item has the mask of those rows and the field indices. Fields without values are omitted.
    """
    groups: dict[bytes, tuple[np.ndarray, list[int]]] = {}
    for field, row_mask in enumerate(~np.isnan(values.T)):
        if row_mask.any():
            groups.setdefault(row_mask.tobytes(), (row_mask, []))[1].append(field)
    return list(groups.values())


def require_finite(cells: np.ndarray, source: Source) -> None:
    """Raise `InputError` if `cells`, which were read from `source`, contain an infinity."""
    require(
        not np.isinf(cells).any(),
        f"{source.label} has values beyond 3e38, which look like undeclared nodata. Set them as "
        "its nodata.",
    )


def sample_plots(
    source: Source,
    plots: Features,
    fields: Sequence[str],
    engine: Engine,
    group_field: str | None = None,
    weight_field: str | None = None,
    *,
    max_cells_per_plot: int = MAX_CELLS_PER_PLOT,
    min_plot_count: int = MIN_PLOTS,
    nodata_reason: str = ON_NODATA,
) -> Samples:
    """Read the cells of `source` under `plots`, and log the plots that must be excluded.

    `nodata_reason` is the reason that is logged for a plot without a valid cell.
    """
    max_sample_count = MAX_VALUES // len(source.names)
    max_plot_count = min(max_sample_count, MAX_PLOTS)
    require(
        len(plots.ids) <= max_plot_count,
        f"{plots.label} has {len(plots.ids):,} features, and the limit with these bands is "
        f"{max_plot_count:,}. Use fewer.",
    )
    cell_limit = min(
        max_cells_per_plot, min(max_sample_count, MAX_POLYGON_SAMPLES) // max(len(plots.ids), 1)
    )
    values = _read_field_values(plots, fields)
    groups = plots.read_labels(group_field) if group_field else [""] * len(values)
    weights = read_sampling_weights(plots, weight_field) if fields else None

    centres, pixels_by_plot, reasons = locate_features(plots, source.grid, cell_limit)
    pixel_indices = np.vstack([np.empty((0, 2), np.int64), *pixels_by_plot])
    plot_indices = np.repeat(
        np.arange(len(pixels_by_plot)), [len(pixels) for pixels in pixels_by_plot]
    )
    cells = read_cells(source, pixel_indices, engine)
    require_finite(cells, source)
    is_valid = ~np.isnan(cells).any(axis=0)
    bands = cells[: len(source.original_bands.names)]
    if (
        nodata_reason == ON_NODATA
        and np.isnan(bands).any(axis=0).all()
        and not np.isnan(bands).all()
    ):
        raise InputError(format_missing_bands_error(source.original_bands, bands))

    has_valid_cell = np.bincount(plot_indices[is_valid], minlength=len(pixels_by_plot)) > 0
    for plot, pixels in enumerate(pixels_by_plot):
        if not has_valid_cell[plot]:
            is_outside = plots.shapes[plot] is not None and _is_outside_area(source, pixels)
            reasons[plot] = OUTSIDE_AREA if is_outside else reasons[plot] or nodata_reason
        elif len(fields) and np.isnan(values[plot]).all():
            reasons[plot] = reasons[plot] or "no value"
    is_usable = np.array([not reason for reason in reasons], bool)
    excluded = [
        (plot_id, reason) for plot_id, reason in zip(plots.ids, reasons, strict=True) if reason
    ]
    report_excluded(plots, excluded, min_plot_count, engine)
    values, centres = values[is_usable], centres[is_usable]
    for field, count in zip(fields, (~np.isnan(values)).sum(axis=0), strict=True):
        require(
            count >= min_plot_count,
            f"Field {field} has a value in {count} of the usable plots, and needs "
            f"{min_plot_count}.",
        )

    is_valid &= is_usable[plot_indices]
    plot_indices = (np.cumsum(is_usable) - 1)[plot_indices[is_valid]]
    subsampled_polygons = [
        (plot, plots.shapes[layer_index])
        for plot, layer_index in enumerate(np.flatnonzero(is_usable).tolist())
        if len(pixels_by_plot[layer_index]) == cell_limit > 1
    ]
    plot_cells = PlotCells(source.grid, pixel_indices[is_valid], plot_indices, subsampled_polygons)
    sites, fold_groups = label_sites_and_fold_groups(
        plot_cells, centres, values, np.array(groups)[is_usable]
    )
    return Samples(
        fields=tuple(fields),
        ids=np.array(plots.ids)[is_usable],
        values=values,
        centres=centres,
        sites=sites,
        fold_groups=fold_groups,
        plot_indices=plot_indices,
        cells=cells.compress(is_valid, axis=1),
        pixel_indices=pixel_indices[is_valid],
        excluded=excluded,
        plot_cells=plot_cells,
        weights=None if weights is None else weights[is_usable],
    )


def _read_field_values(plots: Features, fields: Sequence[str]) -> np.ndarray:
    """Return the values of `fields` as (plot, field)."""
    columns = np.array([plots.read_numbers(field) for field in fields])
    values = columns.reshape(len(fields), len(plots.ids)).T
    oversized = np.argwhere(abs(values) > MAX_FIELD_VALUE)
    if len(oversized):
        plot, field = oversized[0].tolist()
        raise InputError(
            f"In {plots.label}, field {fields[field]} of feature {plots.ids[plot]} is "
            f"{values[plot, field]:g}, which no map can hold. If it means no data, leave it empty."
        )
    return values


def _is_outside_area(source: Source, pixel_indices: np.ndarray) -> bool:
    """Whether `source` is restricted to a study area that contains none of `pixel_indices`."""
    if not isinstance(source, StudyAreaView):
        return False
    return not (len(pixel_indices) and source.contains_cells(pixel_indices).any())
