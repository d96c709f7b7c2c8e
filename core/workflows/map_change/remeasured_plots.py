"""The model-assisted estimate of net change, from plots that were measured at both dates.

A regression predicts each plot's measured change from the images, and the area estimation corrects
the zone means of that prediction by its errors. The images only reduce the variance, so an error in
their normalization cannot bias the estimate (Särndal et al. 1992, chapter 6).
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from ...errors import require
from ...modeling.area_estimation.estimators import estimate_means
from ...modeling.area_estimation.sampling_design import MIN_AREA_PLOTS
from ...modeling.area_estimation.spatial_layout import LocatedPlots
from ...modeling.area_estimation.transfer import Transfer
from ...modeling.dataset.field_units import UPPER_BOUNDS
from ...modeling.dataset.samples import Samples, sample_plots
from ...modeling.dataset.target import Target
from ...modeling.inference.change_response import Response
from ...modeling.inference.date_series import DatePair, split_dates
from ...modeling.inference.input_alignment import list_measured_bands
from ...modeling.training.out_of_fold import OutOfFoldRecords
from ...raster.geodesy import CellMetrics
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.stack import Stack
from ...statistics.linear_transform import LinearTransform
from ...text_format import format_list
from ...vector.features import find_containing_cells
from ...vector.locating import read_cells
from ...vector.zone_means import ZoneMeans
from .estimates import PlotEstimate

if TYPE_CHECKING:
    from ...modeling.training.supervised_model import SupervisedModel
    from ...raster.engine import Engine
    from ...raster.source import Source
    from ...vector.features import Features
    from ...vector.zones import Zones
    from .settings import ChangeSettings

# The ridge regression of the plots' change is shrunk towards these coefficients, which average the
# two mapped estimates of change. The penalty is expressed as a number of plots.
PRIOR_COEFFICIENTS = np.array([0.5, 0.5, 0])
PRIOR_PLOT_COUNT = 3.0
# The plots are in another unit if their largest value differs by this factor from the model's.
MAX_SCALE_RATIO = 20


@dataclass(frozen=True)
class RemeasuredPlots:
    """The usable plots of PLOTS. Their values are those of BEFORE_FIELD and AFTER_FIELD."""

    field_index: int  # the index of the model's field that the plots measure
    samples: Samples

    @classmethod
    def read(cls, settings: ChangeSettings, dates: DatePair, engine: Engine) -> RemeasuredPlots:
        """Validate the two fields of PLOTS, and locate the plots on the cells of both dates."""
        plots = cast("Features", settings.plots)
        names = cast(tuple[str, str], (settings.before_field, settings.after_field))
        field_index = _find_model_field(names, dates.model.target.fields)
        values = np.array([plots.read_numbers(name) for name in names])
        before_count, after_count = np.isfinite(values).sum(axis=1)
        change = values[1] - values[0]
        complete_count = np.isfinite(change).sum()
        require(
            complete_count >= MIN_AREA_PLOTS,
            f"{complete_count} of the {len(change)} features of PLOTS have a value at both dates "
            f"({before_count} in {names[0]}, {after_count} in {names[1]}), and at least "
            f"{MIN_AREA_PLOTS} must. Measure more plots at both dates, or leave PLOTS out.",
        )
        for name, column in zip(names, values, strict=True):
            _check_unit(name, column, values, dates.model, field_index)
        # A plot with a value at only one date is excluded, and logged as having no value.
        columns = {
            name: np.ma.masked_where(np.isnan(change), column)
            for name, column in zip(names, values, strict=True)
        }
        samples = sample_plots(
            dates.stack(None),
            plots.with_columns(columns),
            names,
            engine,
            weight_field=settings.weight_field,
            min_plot_count=MIN_AREA_PLOTS,
        )
        return cls(field_index, samples)

    def estimate_net_change(
        self,
        change_source: Source,
        dates: DatePair,
        response: Response,
        zones: Zones,
        engine: Engine,
        level: float,
    ) -> PlotEstimate:
        """Return each zone's mean change, as (zone, 1), with its confidence interval at `level`.

        `change_source` has the bands of `ChangeClasses`.
        """
        samples = self.samples
        covariates = self._build_covariates(change_source, dates, response)
        zone_means = ZoneMeans.from_source(covariates, zones, engine, 0.5)
        area_cells = read_cells(covariates, zone_means.whole_area_sample_cells, engine)
        plot_cells = read_cells(covariates, samples.pixel_indices, engine)
        change = samples.values[:, 1] - samples.values[:, 0]
        residuals, zone_predictions = _fit_regression(
            change, samples.average_by_plot(plot_cells), zone_means.means, area_cells.std(axis=1)
        )
        # The area estimation gets the residuals alone, as the errors of a map of zeros. Otherwise
        # its test for selected plots would reject random plots that miss a rare change.
        records = OutOfFoldRecords(
            samples.centres,
            residuals[:, None],
            np.zeros((len(samples), 1)),
            samples.weights,
            sites=samples.sites,
        )
        sites, visit_counts = records.merge_visits()
        grid = covariates.grid
        cells, is_inside = find_containing_cells(sites.pixel_coordinates, grid)
        positions = CellMetrics(grid).compute_planar_positions(*sites.pixel_coordinates.T)
        located_plots = LocatedPlots(sites, visit_counts, positions, cells, is_inside)
        # The residuals are treated as errors of a map of zeros, so the zone means of that map and
        # of its three extrapolation measures are 0.
        zero_means = zone_means._replace(means=np.pad(0 * zone_predictions, ((0, 0), (0, 3))))
        target = Target(("residual",), np.full(1, np.nan), np.full(1, np.nan))
        means = engine.run(
            estimate_means, target, [located_plots], zones, zero_means, Transfer(), level
        )
        means = means._replace(
            mean=means.mean + zone_predictions,
            lower=means.lower + zone_predictions,
            upper=means.upper + zone_predictions,
        )
        return PlotEstimate(self.field_index, means, float(change.var()))

    def _build_covariates(self, change: Source, dates: DatePair, response: Response) -> Source:
        """Return three bands: two estimates of change, and a linear index of the field.

        The estimates come from the model and from the index, which is the model's linear
        approximation. The index of the reference date explains change that depends on the field's
        value, which a normalization removes.
        """
        index = self.field_index
        slope, gradient = response.shrinkage.slope[index], response.gradient[index]
        bands = list_measured_bands(dates.model)
        images = split_dates(dates.stack(dates.normalization.match))
        zeros = np.zeros(len(bands))
        reference_weights = [gradient, zeros] if dates.is_before_reference else [zeros, gradient]
        weights = [
            np.hstack([1 / slope, zeros, zeros]),
            np.hstack([0, -gradient / slope, gradient / slope]),
            np.hstack([0, *reference_weights]),
        ]
        offset = np.hstack([0, response.band_mean, response.band_mean])
        transform = LinearTransform.from_weights(offset, np.array(weights))
        return PredictedSource(
            Stack(
                [change.select_bands([2 * index]), *(date.select_bands(bands) for date in images)]
            ),
            [FunctionPredictor(("change", "linear_change", "linear_index"), transform.__call__)],
        )


def _fit_regression(
    change: np.ndarray, plot_covariates: np.ndarray, zone_covariates: np.ndarray, stds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress the plots' `change` on covariates, with a ridge penalty around PRIOR_COEFFICIENTS.

    The covariates are (plot or zone, 3), and `stds` (3,) are their standard deviations in the area.
    Returns the centred leave-one-out residuals (plot,), and the mean predictions (zone, 1).
    """
    scales = np.maximum(stds, plot_covariates.std(axis=0))
    plot_design, zone_design = (
        np.column_stack(
            [np.ones(len(values)), (values - zone_covariates[-1]) / np.where(scales, scales, 1)]
        )
        for values in (plot_covariates, zone_covariates)
    )
    penalty = np.diag([0, *[PRIOR_PLOT_COUNT] * len(scales)])
    projection = np.linalg.solve(plot_design.T @ plot_design + penalty, plot_design.T)
    errors = change - plot_covariates @ PRIOR_COEFFICIENTS
    coefficients = projection @ errors
    leverages = np.einsum("pc,cp->p", plot_design, projection)
    residuals = (errors - plot_design @ coefficients) / (1 - leverages)
    zone_predictions = zone_covariates @ PRIOR_COEFFICIENTS + zone_design @ coefficients
    return residuals - residuals.mean(), zone_predictions[:, None]


def _find_model_field(names: tuple[str, str], fields: tuple[str, ...]) -> int:
    """Return the index of the one of `fields` whose words occur in the column `names`."""
    if len(fields) == 1:
        return 0

    def split_words(text: str) -> set[str]:
        """Return the runs of letters and the runs of digits in `text`, in lower case."""
        return set(re.findall(r"[^\W\d_]+|\d+", text.casefold()))

    name_words = split_words(" ".join(names))
    candidates = {field: words for field in fields if (words := split_words(field)) <= name_words}
    # Of "grass" and "dry grass", the longer name is the match for "dry_grass_2020".
    matches = [
        field
        for field, words in candidates.items()
        if not any(words < other for other in candidates.values())
    ]
    require(
        len(matches) == 1,
        f"MODEL has the fields {format_list(fields)}, and BEFORE_FIELD ({names[0]}) and "
        f"AFTER_FIELD ({names[1]}) must name exactly one of them. Rename the columns, as in "
        f"{fields[0]}_before and {fields[0]}_after.",
    )
    return fields.index(matches[0])


def _check_unit(
    name: str, column: np.ndarray, values: np.ndarray, model: SupervisedModel, field_index: int
) -> None:
    """Raise `InputError` if the plots' `column` is not in the unit of the model's field.

    `values` (2, plot) holds both dates, since one date alone may be 0 in every plot.
    """
    field, unit = model.target.fields[field_index], model.target.units[field_index]
    low, high = np.nanmin(column), np.nanmax(column)
    is_valid = unit not in UPPER_BOUNDS or 0 <= low <= high <= UPPER_BOUNDS[unit] * (1 + 1e-6)
    expected = f"is in {unit}"
    if is_valid and model.out_of_fold:
        training_values = model.out_of_fold.observed[:, field_index] * model.target.display_scale
        training_max, plot_max = np.nanmax(abs(training_values)), np.nanmax(abs(values))
        is_valid = training_max / MAX_SCALE_RATIO <= plot_max <= training_max * MAX_SCALE_RATIO
        expected = f"was fitted on values up to {training_max:g}"
    require(
        is_valid,
        f"Field {name} of PLOTS runs from {low:g} to {high:g}, but the model's field {field} "
        f"{expected}. Give BEFORE_FIELD and AFTER_FIELD in the model's unit.",
    )
