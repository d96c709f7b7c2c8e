"""Assess whether the plots in a zone can be treated as a probability sample of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .bias_bounds import (
    Extrapolation,
    FieldStatistics,
    compute_imbalance_p_value,
    compute_omission_p_value,
)
from .class_proportions import compute_class_imbalance_p_value, is_quota_sample
from .spatial_layout import SpatialLayout

# The minimum sample sizes of the model-assisted estimator.
MIN_AREA_PLOTS = 8
MIN_ZONE_PLOTS = 20
WIDENING_P_VALUE = 0.15  # below this, the confidence interval includes an allowance for bias
REJECTION_P_VALUE = 0.02  # below this, the plots are not treated as a probability sample


class SamplingDesign(NamedTuple):
    """The plots of one zone, and the evidence against their being a probability sample of it."""

    members: np.ndarray  # indices into the `ValidationSample`
    weights: np.ndarray  # (member,) positive weights that sum to 1
    is_spread: bool  # whether the plots cover the zone as evenly as random plots would
    is_planned: bool = False  # whether the declared sampling weights add up to the area
    imbalance_p_value: float = 1.0
    omission_p_value: float = 1.0
    # Whether the samples were hand-picked: drawn polygons, unambiguous examples of each class, or
    # an equal number for each class.
    is_purposive: bool = False

    @property
    def is_probability_sample(self) -> bool:
        """Whether the plots are evenly spread, not hand-picked, and pass both randomness tests."""
        p_value = min(self.imbalance_p_value, self.omission_p_value)
        return self.is_spread and p_value >= REJECTION_P_VALUE and not self.is_purposive


@dataclass(frozen=True)
class ValidationSample:
    """The sites with an observation of one field, or of all classes, and the map's zone means."""

    layout: SpatialLayout
    fields: list[int]
    has_classes: bool
    map_means: np.ndarray  # (zone, field)
    extrapolation: Extrapolation
    # Whether the plots are independent test plots, and so did not define the model's area of
    # applicability.
    is_test_sample: bool

    @cached_property
    def plots(self) -> np.ndarray:
        """The indices in `layout.plots` of the plot locations where `fields` were measured."""
        return np.flatnonzero(self.layout.plots.visit_counts[:, self.fields].all(axis=1))

    @cached_property
    def observed(self) -> np.ndarray:
        """The observed values, as (site, field)."""
        return self.layout.plots.out_of_fold.observed[self.plots][:, self.fields]

    @cached_property
    def predicted(self) -> np.ndarray:
        """The out-of-fold predictions, as (site, field)."""
        return self.layout.plots.out_of_fold.predictions[self.plots][:, self.fields]

    @cached_property
    def errors(self) -> np.ndarray:
        """The observed minus the predicted values, as (site, field)."""
        return self.observed - self.predicted

    @cached_property
    def strata(self) -> np.ndarray:
        """The stratum index of each plot location: its predicted class, or 0 in regression."""
        return self.predicted.argmax(axis=1)

    @cached_property
    def stratum_proportions(self) -> np.ndarray:
        """The fraction of each zone in each stratum, as (zone, stratum)."""
        return self.map_means if self.has_classes else np.ones_like(self.map_means)

    @cached_property
    def statistics(self) -> FieldStatistics:
        """The spread of the observations, and the slope and error of the predictions, by field."""
        return FieldStatistics.from_records(self.observed, self.predicted)

    @cached_property
    def area_members(self) -> np.ndarray:
        """The indices into `plots` of the plot locations that lie on a valid cell of the map."""
        return np.flatnonzero(self.layout.plots.inside[self.plots])

    @cached_property
    def area_design(self) -> SamplingDesign | None:
        """The plots' weights and randomness tests, as a sample of the whole mapped area.

        It is None if fewer than MIN_AREA_PLOTS plot locations lie on the map.
        """
        members = self.area_members
        is_planned = self.layout.is_planned(self.plots[members], MIN_AREA_PLOTS)
        return self._assess_design(self.layout.zones.count, members, MIN_AREA_PLOTS, is_planned)

    def assess_zone_design(self, zone: int, members: np.ndarray) -> SamplingDesign | None:
        """Test whether the plot locations `members` (indices) are a probability sample of `zone`.

        Returns their weights and the test results, or None for fewer than MIN_ZONE_PLOTS locations.
        """
        area_design = self.area_design
        if area_design and area_design.is_planned and len(members) >= MIN_ZONE_PLOTS:
            members = np.intersect1d(members, area_design.members)
            return self._assess_design(zone, members, MIN_ZONE_PLOTS, is_planned=True)
        return self._assess_design(zone, members, MIN_ZONE_PLOTS, is_planned=False)

    def count_visits(self, members: np.ndarray) -> int:
        """Return the total number of plot visits to the sites with the indices `members`."""
        return int(self.layout.plots.visit_counts[self.plots[members], self.fields[0]].sum())

    def compute_map_excess(self, zone: int, design: SamplingDesign) -> np.ndarray:
        """Return the map's mean minus the weighted mean prediction at the plots, as (field,)."""
        return self.map_means[zone] - design.weights @ self.predicted[design.members]

    def compute_imbalance_p_value(
        self, zone: int, design: SamplingDesign, design_effect: float
    ) -> float:
        """Test that the map has the same mean, or class proportions, at the plots as in `zone`."""
        if self.has_classes:
            strata = self.strata[design.members]
            return compute_class_imbalance_p_value(strata, design.weights, self.map_means[zone])
        predicted = self.predicted[design.members, 0]
        errors = self.errors[design.members, 0]
        map_mean = self.map_means[zone, 0]
        return compute_imbalance_p_value(predicted, errors, design.weights, map_mean, design_effect)

    def _assess_design(
        self, zone: int, members: np.ndarray, min_count: int, is_planned: bool
    ) -> SamplingDesign | None:
        """Test whether the sites `members` are a probability sample of `zone`.

        Returns their weights and the test results, or None for fewer than `min_count` sites.
        `is_planned` (the declared weights add up to the area) skips the spread and imbalance tests.
        """
        if len(members) < min_count:
            return None
        weights = self.layout.get_design_weights(self.plots[members], min_count)
        has_weight = weights > 0
        members = members[has_weight]
        weights = weights[has_weight] / weights.sum()
        records = self.layout.plots.out_of_fold
        is_spread = is_planned or self.layout.is_spread(zone, self.plots[members], weights)
        design = SamplingDesign(members, weights, is_spread, is_planned)
        if not self.is_test_sample:
            p_value = compute_omission_p_value(self.extrapolation.unsupported[zone], len(members))
            design = design._replace(omission_p_value=p_value)
        if is_planned:
            return design._replace(is_purposive=records.has_selected_labels)
        is_purposive = records.has_selected_labels
        if self.has_classes and records.weights is None:
            is_purposive |= is_quota_sample(self.observed[members].sum(axis=0))
        p_value = self.compute_imbalance_p_value(zone, design, 1.0)
        return design._replace(imbalance_p_value=p_value, is_purposive=is_purposive)


def select_sample(candidates: list[ValidationSample]) -> ValidationSample | None:
    """Choose which of `candidates` (training plots, test plots) corrects the map's mean.

    Among probability samples, it prefers one with sampling weights, and then the one with more
    plots. If there is none, it returns the first candidate with at least two plots, or None.
    """
    candidates = [sample for sample in candidates if len(sample.plots) >= 2]

    def rank_sample(sample: ValidationSample) -> tuple[int, ...]:
        """Return the sort key (has weights, plot count), or () if not a probability sample."""
        design = sample.area_design
        if design is None or not design.is_probability_sample:
            return ()
        return sample.layout.plots.out_of_fold.weights is not None, len(design.members)

    return max(candidates, key=rank_sample, default=None)
