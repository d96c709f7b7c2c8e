"""The validation records that a model stores for area estimation."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...json_reader import JsonReader, to_json_float32_list, to_json_list
from ..dataset.limits import MAX_SAMPLES
from ..dataset.target import Target
from .predictive_distribution import FieldPredictions

if TYPE_CHECKING:
    from .cross_validation import CrossValidation, OutOfFoldPredictions


class OutOfFoldRecords(NamedTuple):
    """Plots on the training grid, and the prediction for each by a model that was not fitted on it.

    Values are single precision, as in the model file.
    """

    pixel_coordinates: np.ndarray  # (plot, 2) row and column; the first cell's centre is (0.5, 0.5)
    observed: np.ndarray  # (plot, field)
    predictions: np.ndarray
    weights: np.ndarray | None = None  # sampling weights; NaN for a plot that was not drawn
    has_selected_labels: bool = False  # the labels come from drawn polygons or selected clear cases
    # Each plot's site label, which repeated visits share; None if all sites are distinct.
    sites: np.ndarray | None = None
    test_plots: OutOfFoldRecords | None = None  # TEST_PLOTS, predicted by the final model
    # `uncertainties` and `imputed_fractions` are inputs of the predictive distribution. None stands
    # for zeros, and a classifier always has None.
    uncertainties: np.ndarray | None = None  # (plot, field)
    imputed_fractions: np.ndarray | None = None  # (plot,)

    @classmethod
    def from_validation(
        cls, validation: CrossValidation, target: Target, is_imputed: bool
    ) -> OutOfFoldRecords:
        """Build the records from the main cross-validation run, and from any test plots.

        `is_imputed` says that the last feature of the samples is their imputed fraction of bands.
        """
        # The first run on the test plots is the model's, and the second is the baseline's.
        test_run = next(
            (run for run in validation.additional_runs if run.split_strategy == "test plots"), None
        )
        records = cls._from_run(validation.headline, target, is_imputed)
        return records._replace(
            test_plots=cls._from_run(test_run, target, is_imputed) if test_run else None
        )

    @classmethod
    def _from_run(
        cls, run: OutOfFoldPredictions, target: Target, is_imputed: bool
    ) -> OutOfFoldRecords:
        """Build single-precision records from the plots and predictions of one validation run."""
        samples = run.samples
        has_drawn_polygons = len(samples.plot_indices) > len(samples) and samples.weights is None
        return cls(
            samples.centres.astype(np.float32),
            samples.values.astype(np.float32),
            run.predictions.astype(np.float32),
            None if samples.weights is None else samples.weights.astype(np.float32),
            target.has_classes and has_drawn_polygons,
            np.unique(samples.sites, return_inverse=True)[1].astype(np.int64),
            uncertainties=None if target.has_classes else run.uncertainties.astype(np.float32),
            imputed_fractions=samples.average_by_plot(samples.cells[-1:])[:, 0].astype(np.float32)
            if is_imputed and not target.has_classes
            else None,
        )

    def get_field_predictions(self, field: int) -> FieldPredictions:
        """Return the inputs of the predictive distribution of the field with index `field`."""
        uncertainty = None if self.uncertainties is None else self.uncertainties[:, field]
        return FieldPredictions(self.predictions[:, field], uncertainty, self.imputed_fractions)

    def transform_values(self, transform: Callable[[np.ndarray], np.ndarray]) -> OutOfFoldRecords:
        """Apply a function to each of the arrays of shape (plot, field)."""
        return self._replace(
            observed=transform(self.observed),
            predictions=transform(self.predictions),
            uncertainties=None if self.uncertainties is None else transform(self.uncertainties),
            test_plots=self.test_plots and self.test_plots.transform_values(transform),
        )

    def merge_visits(self) -> tuple[OutOfFoldRecords, np.ndarray]:
        """Return one averaged record per site, and the visit counts as (site, field)."""
        sites = (
            np.arange(len(self.pixel_coordinates), dtype=np.int64)
            if self.sites is None
            else self.sites
        )
        _, first_visits, site_indices = np.unique(sites, return_index=True, return_inverse=True)
        is_valid = ~np.isnan(self.observed + self.predictions)
        observed, predictions = (
            _average_by_site(np.where(is_valid, values, np.nan), site_indices)
            for values in (self.observed, self.predictions)
        )
        weights = self.weights
        if weights is not None:
            weights = _average_by_site(weights[:, None], site_indices)[:, 0]
        merged = OutOfFoldRecords(
            self.pixel_coordinates[first_visits],
            observed,
            predictions,
            weights,
            self.has_selected_labels,
        )
        return merged, sum_by_group(is_valid, site_indices, len(first_visits)).astype(np.int64)

    def to_json(self) -> dict[str, Any]:
        return {
            "places": to_json_float32_list(self.pixel_coordinates),
            "observed": to_json_float32_list(self.observed),
            "estimates": to_json_float32_list(self.predictions),
            "weights": _to_optional_json_list(self.weights),
            "uncertainties": _to_optional_json_list(self.uncertainties),
            "imputed_fractions": _to_optional_json_list(self.imputed_fractions),
            "outlined": self.has_selected_labels,
            "sites": None if self.sites is None else to_json_list(self.sites),
            "test_plots": self.test_plots and self.test_plots.to_json(),
        }

    @classmethod
    def from_json(cls, document: JsonReader, field_count: int) -> OutOfFoldRecords:
        records = cls._read_records(document, field_count)
        if not document.has_key("test_plots"):
            return records
        test_plots = cls._read_records(document.read_object("test_plots"), field_count)
        return records._replace(test_plots=test_plots)

    @classmethod
    def _read_records(cls, document: JsonReader, field_count: int) -> OutOfFoldRecords:
        """Read one set of records from a model file, without its nested `test_plots`."""
        pixel_coordinates = document.read_array("places", -1, 2, low=-1e10, high=1e10).astype(
            np.float32
        )
        plot_count = len(pixel_coordinates)
        document.require_valid(plot_count <= MAX_SAMPLES, "places", "is too long")
        observed, predictions = (
            document.read_array(key, plot_count, field_count, low=-1e38, high=1e38, allow_null=True)
            for key in ("observed", "estimates")
        )

        def read_optional_array(key: str, *shape: int) -> np.ndarray | None:
            if not document.has_key(key):
                return None
            values = document.read_array(key, *shape, low=0, high=1e38, allow_null=True)
            return values.astype(np.float32)

        return cls(
            pixel_coordinates,
            observed.astype(np.float32),
            predictions.astype(np.float32),
            read_optional_array("weights", plot_count),
            document.read_boolean("outlined"),
            document.read_indices("sites", plot_count, plot_count)
            if document.has_key("sites")
            else None,
            uncertainties=read_optional_array("uncertainties", plot_count, field_count),
            imputed_fractions=read_optional_array("imputed_fractions", plot_count),
        )


def _to_optional_json_list(values: np.ndarray | None) -> list | None:
    return None if values is None else to_json_float32_list(values)


def sum_by_group(values: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """Sum the rows of `values` (plot, field) by their index in `groups`, as (group, field)."""
    return np.column_stack([np.bincount(groups, column, group_count) for column in values.T])


def _average_by_site(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Means of (plot, field) that ignore NaN, as (site, field)."""
    sums = sum_by_group(np.nan_to_num(values), sites, 0)
    counts = sum_by_group(~np.isnan(values), sites, 0)
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
