"""Read the reference, the map and the sampling design at each plot, and validate the plots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError, require
from ...feedback import log_info_once, log_warning_once
from ...raster.engine import Engine
from ...raster.source import Source
from ...text_format import format_list
from ...vector.area import StudyAreaView
from ...vector.features import find_containing_cells
from ...vector.labels import fold_label
from ...vector.locating import NO_GEOMETRY, ON_NODATA, OUTSIDE, locate_features, read_cells
from ...vector.numbers import parse_number
from ...vector.plan_columns import find_plan_weights
from ...vector.strata import get_class_names
from .settings import AssessmentSettings

MAX_CELLS_PER_PLOT = 1000
# Integer values without metadata are classes if there are at most MAX_IMPLICIT_CLASS_COUNT
# distinct ones. With more, they are a quantity if map and reference are seldom exactly equal.
MAX_IMPLICIT_CLASS_COUNT = 20
MAX_QUANTITY_AGREEMENT = 0.2
MAX_CLASS_COUNT = 255
MAX_LISTED_ITEMS = 8


class ReferencePlots(NamedTuple):
    """The features of PLOTS. Each array has one entry per feature."""

    has_classes: bool  # whether INPUT is a class map
    cells: np.ndarray  # (plot, 2) the row and column of each centre
    mapped: np.ndarray  # the map's class code or value
    reference: np.ndarray  # labels for a class map, and otherwise numbers
    stratum_codes: np.ndarray | None  # each plot's code in STRATA
    weights: np.ndarray | None  # from WEIGHT_FIELD or a plan; 0 where missing
    is_inside: np.ndarray  # whether the plot is on a valid cell within AREA and MASK
    # Whether the plot `is_inside`, and has a reference value and any required weight.
    is_used: np.ndarray


def read_reference_plots(
    settings: AssessmentSettings, image: Source, strata: Source | None, engine: Engine
) -> ReferencePlots:
    """Sample the one-band `image` and `strata` at PLOTS. An invalid plot raises `InputError`."""
    plots = settings.plots
    require(plots.ids, f"PLOTS ({plots.label}) has no features.")
    centres, polygon_cells, _ = locate_features(plots, image.grid, MAX_CELLS_PER_PLOT)
    cells, is_on_grid = find_containing_cells(centres, image.grid)
    mapped = np.where(is_on_grid, read_cells(image, cells, engine)[0].astype(np.float64), np.nan)
    is_inside = ~np.isnan(mapped)
    is_on_map, is_in_scope = _find_plots_in_scope(settings, centres, is_inside)
    labels = np.array(plots.read_labels(settings.field), object)
    has_classes = _decide_map_type(settings, image, mapped[is_inside], labels[is_inside])
    reference = labels if has_classes else plots.read_numbers(settings.field)
    if not has_classes:
        _average_over_polygons(mapped, polygon_cells, image, engine)
    weights = (
        plots.read_numbers(settings.weight_field)
        if settings.weight_field
        else find_plan_weights(plots)
    )
    stratum_codes = read_cells(strata, cells, engine)[0] if strata else None

    is_valid_by_reason = {
        NO_GEOMETRY: np.array([shape is not None for shape in plots.shapes]),
        OUTSIDE: is_on_map,
        ON_NODATA: is_inside,
        f"no reference in FIELD ({settings.field})": (
            labels != "" if has_classes else ~np.isnan(reference)
        ),
    }
    if stratum_codes is not None:
        is_valid_by_reason["outside STRATA"] = ~np.isnan(stratum_codes)
    if weights is not None:
        is_valid_by_reason["no positive sampling weight"] = weights > 0
        weights = np.fmax(weights, 0)
    is_used = _validate_plots(settings, is_valid_by_reason, is_in_scope)
    return ReferencePlots(
        has_classes, cells, mapped, reference, stratum_codes, weights, is_inside, is_used
    )


def _find_plots_in_scope(
    settings: AssessmentSettings, centres: np.ndarray, is_inside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which plots lie on the unclipped raster, and which AREA and MASK do not exclude."""
    image = settings.image
    offset = image.bounds[:2] if isinstance(image, StudyAreaView) else (0, 0)
    _, is_on_map = find_containing_cells(centres + offset, image.full_extent.grid)
    if settings.area is None and settings.mask is None:
        return is_on_map, np.ones(len(centres), bool)
    is_excluded = is_on_map & ~is_inside
    if is_excluded.any():
        log_warning_once(
            f"{is_excluded.sum():,} of {len(centres):,} plots have no valid cell within AREA and "
            "MASK, and are left out."
        )
    return is_on_map, ~is_excluded


def _validate_plots(
    settings: AssessmentSettings, is_valid_by_reason: dict[str, np.ndarray], is_in_scope: np.ndarray
) -> np.ndarray:
    """Return the mask of valid plots in scope. Others raise, unless EXCLUDE_INVALID is set."""
    plots = settings.plots
    is_used = is_in_scope.copy()
    problems = []
    for reason, is_valid in is_valid_by_reason.items():
        if indices := np.flatnonzero(is_used & ~is_valid).tolist():
            id_list = format_list((plots.ids[index] for index in indices), MAX_LISTED_ITEMS)
            problems.append(f"{len(indices):,} {reason} (feature {id_list})")
        is_used &= is_valid
    message = f"PLOTS ({plots.label}) has invalid plots: {'; '.join(problems)}."
    require(is_used.any() or problems, "No plot of PLOTS lies within AREA and MASK.")
    require(is_used.any(), f"{message} No plot is left. Check FIELD, and the layer's CRS.")
    if problems:
        require(
            settings.exclude_invalid,
            f"{message} Omitting plots can bias the estimates. Label them, or check their "
            "coordinates and CRS. If they are missing at random, set EXCLUDE_INVALID=true.",
        )
        log_warning_once(f"{message} They are left out, as if missing at random.")
    return is_used


def _average_over_polygons(
    mapped: np.ndarray, plot_cells: Sequence[np.ndarray], image: Source, engine: Engine
) -> None:
    """Replace `mapped` in place by the mean of the valid cells, for plots of several cells."""
    cell_counts = np.array([len(cells) for cells in plot_cells], np.int64)
    indices = np.flatnonzero((cell_counts > 1) & ~np.isnan(mapped))
    if len(indices):
        cells = np.vstack([plot_cells[index] for index in indices.tolist()])
        values = read_cells(image, cells, engine)[0]
        plot_indices = np.repeat(indices, cell_counts[indices])
        valid_counts = np.bincount(plot_indices, ~np.isnan(values))
        sums = np.bincount(plot_indices, np.nan_to_num(values))
        indices = np.flatnonzero(valid_counts)
        mapped[indices] = sums[indices] / valid_counts[indices]


def _decide_map_type(
    settings: AssessmentSettings, image: Source, mapped: np.ndarray, labels: np.ndarray
) -> bool:
    """Return whether `image` holds classes, from its `mapped` values and the reference `labels`."""
    if settings.map_type:
        return settings.map_type == "classes"
    if image.band_info[0].holds_classes:
        return True
    if (mapped % 1).any():
        return False
    mapped, labels = mapped[labels != ""], labels[labels != ""]
    reference = np.array([min(parse_number(label).values(), default=np.nan) for label in labels])
    is_number = ~np.isnan(reference)
    if 2 * is_number.sum() <= len(labels):
        return True
    if (reference[is_number] % 1).any():
        return False
    distinct_count = max(len(np.unique(mapped)), len(np.unique(reference[is_number])))
    agreement = np.mean(mapped == reference)
    if distinct_count <= MAX_IMPLICIT_CLASS_COUNT and not image.band_info[0].unit:
        log_info_once("INPUT is assessed as classes. If it holds counts, set MAP_TYPE=quantity.")
        return True
    if distinct_count > MAX_IMPLICIT_CLASS_COUNT and agreement < MAX_QUANTITY_AGREEMENT:
        return False
    raise InputError(
        f"INPUT and FIELD hold {distinct_count:,} distinct integers, which may be class codes or "
        "a quantity. Set MAP_TYPE to classes or quantity."
    )


def match_classes(
    image: Source, codes: np.ndarray, labels: Sequence[str]
) -> tuple[list[str], np.ndarray]:
    """Return the names of all classes, and the class index of each of the reference `labels`.

    A label matches a category name of `image`, or else a code. The classes are the map's `codes`,
    followed by those that only the reference has.
    """
    categories = image.band_info[0].categories
    names = get_class_names(image, codes)
    index_by_key = {str(int(code)): index for index, code in enumerate(codes)}
    index_by_key |= {fold_label(name): index for index, name in enumerate(names)}
    keys = list(map(fold_label, names))
    ambiguous_names = {label for label in set(labels) if keys.count(fold_label(label)) > 1}
    require(
        not ambiguous_names,
        f"Several classes of INPUT have the name {format_list(sorted(ambiguous_names), 3, 30)}. "
        "Give class codes in FIELD, or merge those classes.",
    )
    require(
        any(fold_label(label) in index_by_key for label in set(labels)),
        f"No value of FIELD ({format_list(sorted(set(labels)), 4, 30)}) is a class of INPUT "
        f"({format_list(names, MAX_LISTED_ITEMS, 30)}). Label the plots with the map's classes, "
        "or set MAP_TYPE=quantity.",
    )
    name_by_code = {str(code): name.strip() for code, name in enumerate(categories)}
    for label in sorted(set(labels)):
        if fold_label(label) not in index_by_key:
            name = name_by_code.get(label) or label
            index = index_by_key.setdefault(fold_label(name), len(names))
            index_by_key[fold_label(label)] = index
            if index == len(names):
                names.append(name)
    require(
        len(names) <= MAX_CLASS_COUNT,
        f"INPUT and FIELD have {len(names):,} classes, and the limit is {MAX_CLASS_COUNT}. Merge "
        "classes, or set MAP_TYPE=quantity.",
    )
    if unmapped_names := names[len(codes) :]:
        log_warning_once(
            "These reference classes are not on the map, so their plots count as errors: "
            f"{format_list(unmapped_names, MAX_LISTED_ITEMS, 30)}. Check their spelling."
        )
    return names, np.array([index_by_key[fold_label(label)] for label in labels], np.int64)
