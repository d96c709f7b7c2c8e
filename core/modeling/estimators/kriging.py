"""Universal kriging, and the handling of plots and fields that the ensemble shares with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..dataset.composition import find_composition_total
from ..dataset.samples import Samples, group_fields_by_valid_rows
from .base import PlotRegressor, require_equal_plot_weights
from .ensemble_predictor import FieldScaling, FittedEnsemble, JointPredictor
from .field_transform import FieldTransform
from .processes import ProcessFitter
from .whitening import FeatureWhitener


class LocationData(NamedTuple):
    """Fields that were measured at the same distinct locations, which are in random order."""

    cells: np.ndarray  # (feature, location)
    sites: np.ndarray  # (location,)
    fields: np.ndarray  # (field,): the indices of these fields among all target fields
    values: np.ndarray  # (location, field): the mean of the plots at each location
    # (field,): the lower limit of the plot values; predictions are clipped to `low`..`high`.
    low: np.ndarray
    high: np.ndarray

    def select_fields(self, columns: np.ndarray | Sequence[int]) -> LocationData:
        """Return the fields that `columns`, a mask or indices, selects from `values`."""
        return self._replace(
            fields=self.fields[columns],
            values=self.values[:, columns],
            low=self.low[columns],
            high=self.high[columns],
        )


@dataclass(eq=False)
class KrigingRegressor(PlotRegressor):
    """Universal kriging: a linear trend in the bands, plus spatially autocorrelated residuals.

    `whitener` says which features are bands and coordinates. Without it, the last two columns of
    `X` are the coordinates, in units of cells, and the others are bands. Fields of different
    `units` are never treated as compositional (with a constant sum). All plots have the same
    weight.
    """

    fitted_class = FittedEnsemble
    description = "universal kriging with a linear trend in the bands"

    whitener: FeatureWhitener | None = None
    units: Sequence[str] = ()

    def fit_samples(self, samples: Samples) -> FittedEnsemble:
        """Fit a kriging model to the plots in `samples`, and return the fitted estimator."""
        require_equal_plot_weights(samples)
        band_count = len(samples.cells) - 2
        self.whitener_ = self.whitener or FeatureWhitener(samples.cells, band_count, band_count)
        # Without the `plots` argument of `fit`, all centres are 0, so use the coordinate features.
        if not samples.centres.any():
            centres = self.whitener_.get_coordinates(samples.average_by_plot(samples.cells).T)
            samples = replace(samples, centres=centres)
        composition_total = find_composition_total(samples.values, self.units)
        groups: list[JointPredictor] = []
        for data in self._merge_colocated_plots(samples):
            is_constant = np.ptp(data.values, axis=0) == 0
            if is_constant.any():
                groups.append(_build_constant_predictor(data.select_fields(is_constant)))
            if not is_constant.all():
                groups += self._fit_fields(data.select_fields(~is_constant), composition_total > 0)
        return FittedEnsemble(
            self.whitener_.projection,
            self.whitener_.coordinate_index,
            groups,
            samples.values.shape[1],
            composition_total,
        )

    def _merge_colocated_plots(self, samples: Samples) -> Iterator[LocationData]:
        """Group the fields by the plots that have a value, and yield the data of each group.

        The values of plots with equal coordinates are averaged.
        """
        for plot_mask, fields in group_fields_by_valid_rows(samples.values):
            subset = samples.select_plots(plot_mask)
            plot_values = subset.values[:, fields]
            _, first_plots, locations = np.unique(
                subset.centres.round(3), return_index=True, return_inverse=True, axis=0
            )
            sums = np.zeros((len(first_plots), len(fields)))
            np.add.at(sums, locations.ravel(), plot_values)
            means = sums / np.bincount(locations.ravel())[:, None]
            order = np.random.default_rng(self.random_state).permutation(len(means))
            plots = first_plots[order]
            yield LocationData(
                np.ascontiguousarray(subset.average_by_plot(subset.cells)[plots].T, np.float32),
                subset.sites[plots],
                np.array(fields, np.int64),
                means[order],
                plot_values.min(axis=0),
                plot_values.max(axis=0),
            )

    def _fit_fields(self, data: LocationData, is_composition: bool) -> list[JointPredictor]:
        """Return predictors that together cover the fields of `data`: here, one for each field."""
        return [
            self._krige_field(data.select_fields([column])) for column in range(len(data.fields))
        ]

    def _krige_field(self, data: LocationData) -> JointPredictor:
        """Fit universal kriging to the only field of `data`."""
        fitter = ProcessFitter(self.whitener_, data.cells)
        transform = FieldTransform.fit(data.values, allow_square_root=False)
        processes = [(fitter.fit_kriging(transform.standardize(data.values)), np.ones(1))]
        intercepts, slopes = fitter.sum_trends(processes)
        constant = _build_constant_predictor(data)
        scaling = constant.scaling._replace(deviations=transform.deviations, intercepts=intercepts)
        spatial_term = fitter.build_spatial_term(processes)
        return replace(constant, scaling=scaling, slopes=slopes, spatial_term=spatial_term)


def _build_constant_predictor(data: LocationData) -> JointPredictor:
    """Return a model that predicts the mean of each field of `data` in every cell."""
    zeros = np.zeros(len(data.fields))
    scaling = FieldScaling(
        offsets=data.values.mean(axis=0),
        deviations=zeros,
        intercepts=zeros,
        is_square_root=zeros,
        tree_weights=zeros,
        uncertainty_factors=zeros,
        low=data.low,
        high=data.high,
    )
    slopes = np.zeros((len(data.fields), len(data.cells)), np.float32)
    return JointPredictor(data.fields.tolist(), scaling, slopes)
