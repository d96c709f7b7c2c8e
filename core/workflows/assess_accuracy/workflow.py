"""Estimate the accuracy of a map, and its class areas or mean, from reference plots."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from ...api.decorators import expose_function
from ...errors import require
from ...feedback import log_warning_once, raise_if_cancelled
from ...modeling.area_estimation.map_accuracy import (
    Estimate,
    estimate_class_accuracy,
    estimate_quantity_accuracy,
)
from ...modeling.area_estimation.sampling_design import MIN_AREA_PLOTS
from ...modeling.area_estimation.stratified_sample import StratifiedSample
from ...raster.engine import Engine
from ...raster.source import Source
from ...text_format import format_list, format_number
from ...vector.area_table import AreaTable, tabulate_areas
from ...vector.labels import fold_label
from ...vector.named_zones import NamedZones
from ...vector.strata import open_strata
from ...vector.table import Table
from .design import Design, MapClasses, post_stratify_zone, select_design, select_rows
from .reference_plots import match_classes, read_reference_plots
from .settings import AssessmentSettings

MAX_INDICATOR_COUNT = 10_000_000  # plots times classes; keeps the estimators within 1.5 GB
DECIMALS = 10  # accuracies are rounded so that a perfect one is exactly 1


@dataclass(frozen=True, kw_only=True)
class Assessment(Table):
    """A row for each zone and class, or for each zone of a quantity. The whole area is last."""

    has_classes: bool
    confidence: float  # the confidence level, in percent
    design: Design
    classes: MapClasses
    mapped: np.ndarray  # (used plot,) the map's class index or value
    reference: np.ndarray  # (used plot,) the reference class index or value
    area_rows: Mapping[str, np.ndarray]  # the numeric columns of the whole area's rows

    @property
    def accuracy(self) -> float:
        """The overall accuracy of a class map, as a fraction of the area. NaN for a quantity."""
        return self.get_area_value("overall_accuracy")

    def get_area_value(self, column: str) -> float:
        """Return `column` in the whole area's first row, or NaN if there is no such column."""
        return float(self.area_rows.get(column, [np.nan])[0])

    def sum_error_matrix(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the count, or the sum of `weights`, of plots by (map class, reference class)."""
        class_count = len(self.classes.names)
        keys = self.mapped * class_count + self.reference
        return np.bincount(keys, weights, class_count**2).reshape(class_count, class_count)

    @property
    def matrix(self) -> Table:
        """A row for each pair of map class and reference class. A quantity has no rows."""
        names = np.array(self.classes.names if self.has_classes else [], object)
        counts = proportions = np.zeros(0)
        if self.has_classes:
            counts = self.sum_error_matrix().ravel()
            proportions = self.sum_error_matrix(self.design.sample.area_weights).ravel()
        return Table(
            {
                "map_class": np.repeat(names, len(names)),
                "reference_class": np.tile(names, len(names)),
                "count": counts.astype(np.int64),
                "proportion": proportions,
                "area_ha": proportions * self.classes.hectares.sum(),
            }
        )

    def format_interval(self, column: str, row: int = 0) -> str:
        """Format a whole-area estimate and limits as "1.0 (0.5 to 1.5)"; accuracies in percent."""
        prefix = column.partition("_")[0]
        names = column, f"{prefix}_lower", f"{prefix}_upper"
        numbers = [float(self.area_rows[name][row]) for name in names]
        if np.isnan(numbers[0]):
            return format_number(None)
        if column.endswith("accuracy"):
            return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * number for number in numbers))
        return "{} ({} to {})".format(*map(format_number, numbers))

    def describe_result(self) -> str:
        """Return the sentences of the log and the report on the whole area's main estimates."""
        if self.has_classes:
            scores = f"overall accuracy is {self.format_interval('overall_accuracy')} percent"
        else:
            scores = (
                f"RMSE is {self.format_interval('rmse')}, its bias (map minus reference) "
                f"{self.format_interval('bias')}, and its R\N{SUPERSCRIPT TWO} "
                f"{self.format_interval('r2')}. Corrected for the bias, the mean is "
                f"{self.format_interval('mean')}"
            )
        return (
            f"The map's {scores}. Ranges are {self.confidence:g} percent confidence intervals from "
            f"{len(self.mapped):,} plots, analysed as {self.design.description}."
        )


@expose_function(AssessmentSettings, "image", "plots", "field")
def assess_accuracy(settings: AssessmentSettings, engine: Engine) -> Table:
    """Estimate a map's accuracy, and its class areas or mean, with confidence intervals.

    `field` is a field name, or one reference value per plot. The table has a row for each class,
    or one row for a quantity. That of a class map also has its overall `accuracy` and `matrix`.

    >>> classes = np.repeat([[1, 2]], 50, axis=0)
    >>> plots = [(row, column) for column in (0, 1) for row in range(10)]
    >>> result = assess_accuracy(classes, plots, [1] * 8 + [2] * 12)
    >>> result.accuracy, result["users_accuracy"].tolist()
    (0.9, [0.8, 1.0])
    """
    return compute_assessment(settings, engine)


def compute_assessment(settings: AssessmentSettings, engine: Engine) -> Assessment:
    """Validate the plots, scan the map once, and estimate each zone and the whole area."""
    image = _select_band(settings)
    strata = None
    if settings.strata is not None:
        strata = open_strata(settings.strata, settings.strata_field, image.grid)
    plots = read_reference_plots(settings, image, strata, engine)
    has_classes = plots.has_classes
    mapped, reference = plots.mapped[plots.is_used], plots.reference[plots.is_used]
    rows_per_zone = len(np.unique(mapped)) if has_classes else 1
    zones = NamedZones.from_features(settings.zones, settings.zone_field, image.grid, rows_per_zone)
    table = tabulate_areas(image, strata, zones.zones, engine, 0.95, has_classes)

    area_table = select_rows(table, table.zone_indices == zones.zones.count)
    codes = np.unique(area_table.class_codes)
    if has_classes:
        names, reference = match_classes(image, codes, reference.tolist())
        mapped = class_indices = np.searchsorted(codes, mapped).astype(np.int64)
    else:
        names, class_indices = [str(settings.field)], np.zeros(len(mapped), np.int64)
    require(
        len(mapped) * len(names) <= MAX_INDICATOR_COUNT,
        f"{len(mapped):,} plots times {len(names)} classes is over the limit of "
        f"{MAX_INDICATOR_COUNT:,}. Merge classes, or use a subsample of PLOTS.",
    )
    hectares, map_means = _sum_by_zone_and_class(table, codes, (len(zones.names), len(names)))
    classes = MapClasses(codes, names, hectares[-1], class_indices)
    design = select_design(settings, plots, classes, strata, area_table)

    level = settings.confidence_level
    columns = {"plots": np.zeros(hectares.shape, np.int64), "map_ha": hectares}
    if not has_classes:
        columns["map_mean"] = map_means
    zone_samples = _iter_zone_samples(zones, plots.cells[plots.is_used], design, classes, hectares)
    with threadpool_limits(1, "blas"):  # so that sums do not depend on the number of threads
        for zone, members, zone_sample in zone_samples:
            columns["plots"][zone] = np.bincount(class_indices[members], minlength=len(names))
            if zone_sample is None:
                continue
            indices, sample, mapped_fractions = zone_sample
            values = sample, mapped[indices], reference[indices]
            if has_classes:
                estimates = _estimate_class_columns(
                    *values, mapped_fractions, hectares[zone], level
                )
            else:
                estimates = _estimate_quantity_columns(*values, map_means[zone, 0], level)
            for name, estimate in estimates.items():
                if name not in columns:
                    columns[name] = np.full(hectares.shape, np.nan)
                columns[name][zone] = estimate
    _warn_about_sparse_zones(zones, columns["area_ha" if has_classes else "mean"])

    rows = zones.build_table(names, columns)
    renamed = {"field": "class"} if has_classes else {}
    assessment = Assessment(
        {renamed.get(name, name): values for name, values in rows.columns.items()},
        polygons=rows.polygons,
        grid=rows.grid,
        has_classes=has_classes,
        confidence=settings.confidence,
        design=design,
        classes=classes,
        mapped=mapped,
        reference=reference,
        area_rows={name: values[-1] for name, values in columns.items()},
    )
    engine.feedback.info(assessment.describe_result())
    return assessment


def _select_band(settings: AssessmentSettings) -> Source:
    """Return the band of INPUT to assess: BAND, the only one, or the one named like FIELD."""
    image = settings.image
    if settings.band is not None:
        return image.select_by_band_numbers("BAND", [settings.band])
    if len(image.names) == 1:
        return image
    field_key = fold_label(str(settings.field))
    indices = [index for index, name in enumerate(image.names) if fold_label(name) == field_key]
    require(
        len(indices) == 1,
        f"INPUT has {len(image.names)} bands: {format_list(image.names, 8, 30)}. Set BAND to the "
        "one to assess.",
    )
    return image.select_bands(indices)


def _sum_by_zone_and_class(
    table: AreaTable, codes: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mapped hectares and the map's mean, each of `shape` (zone, class)."""
    hectares, value_sums = np.zeros((2, *shape))
    indices = table.zone_indices, np.searchsorted(codes, table.class_codes)
    np.add.at(hectares, indices, table.hectares)
    np.add.at(value_sums, indices, table.hectares * table.means)
    return hectares, value_sums / np.where(hectares > 0, hectares, np.nan)


def _iter_zone_samples(
    zones: NamedZones, cells: np.ndarray, design: Design, classes: MapClasses, hectares: np.ndarray
) -> Iterator[tuple[int, np.ndarray, tuple[np.ndarray, StratifiedSample, np.ndarray] | None]]:
    """Yield the whole area and each zone with plots: its index, its plots, and its sample.

    The sample is a result of `post_stratify_zone`, or None if the zone has too few plots.
    """
    all_plots = np.arange(len(cells), dtype=np.int64)
    yield zones.zones.count, all_plots, (all_plots, design.sample, design.mapped_fractions)
    for zone, members in zones.zones.iter_members(cells):
        raise_if_cancelled()
        if len(members) < MIN_AREA_PLOTS:
            yield zone, members, None
        else:
            yield zone, members, post_stratify_zone(design, classes, members, hectares[zone])


def _name_columns(column: str, estimate: Any) -> dict[str, np.ndarray]:
    """Name the parts of an `Estimate`, as area_ha, area_lower, area_upper and area_se."""
    prefix = column.partition("_")[0]
    names = column, f"{prefix}_lower", f"{prefix}_upper", f"{prefix}_se"
    return dict(zip(names, estimate, strict=True))


def _estimate_class_columns(
    sample: StratifiedSample,
    mapped: np.ndarray,
    reference: np.ndarray,
    mapped_fractions: np.ndarray,
    class_hectares: np.ndarray,
    level: float,
) -> dict[str, np.ndarray]:
    """Return the estimates of one zone of a class map, by column name."""
    result = estimate_class_accuracy(sample, mapped, reference, mapped_fractions, level)
    area = Estimate(*np.multiply(result.area, class_hectares.sum()))
    return {
        **_name_columns("area_ha", area),
        "area_margin": ndtri((1 + level) / 2) * area.standard_error,
        **_name_columns("users_accuracy", np.round(result.users_accuracy, DECIMALS)),
        **_name_columns("producers_accuracy", np.round(result.producers_accuracy, DECIMALS)),
        **_name_columns("overall_accuracy", np.round(result.overall_accuracy, DECIMALS)),
    }


def _estimate_quantity_columns(
    sample: StratifiedSample,
    mapped: np.ndarray,
    reference: np.ndarray,
    map_mean: float,
    level: float,
) -> dict[str, np.ndarray]:
    """Return the estimates of one zone of a quantity, by column name."""
    result = estimate_quantity_accuracy(sample, mapped, reference, map_mean, level)
    return {
        name: values
        for column, estimate in result._asdict().items()
        for name, values in _name_columns(column, estimate).items()
    }


def _warn_about_sparse_zones(zones: NamedZones, estimates: np.ndarray) -> None:
    """Log a warning about the zones whose `estimates` (zone, class) are NaN."""
    if indices := np.flatnonzero(np.isnan(estimates[:, 0])).tolist():
        log_warning_once(
            f"{len(indices):,} of {zones.zones.count:,} zones have no estimate, because they have "
            f"under {MIN_AREA_PLOTS} plots, or under two in a large map class: "
            f"{format_list((zones.names[index] for index in indices), 8, 40)}."
        )
