"""Forecast the confidence interval of a sample size, and find the size for a target error.

The forecast simulates surveys, and applies to them the estimators that `estimate_totals` and
`assess_accuracy` apply to the real one.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ...errors import InputError, require
from ...feedback import raise_if_cancelled
from ...modeling.area_estimation.confidence import compute_margins
from ...modeling.area_estimation.difference_estimator import estimate_correction
from ...modeling.area_estimation.map_accuracy import estimate_proportions
from ...modeling.area_estimation.stratified_sample import MIN_STRATUM_PLOTS, StratifiedSample
from ...modeling.inference.prediction import resolve_supervised_model
from ...modeling.training.supervised_model import SupervisedModel
from ...raster.engine import Engine
from ...statistics.band_statistics import compute_band_statistics
from ...text_format import format_list
from ...vector.strata import Strata
from .allocation import allocate_plots
from .candidates import MIN_CANDIDATE_COUNT, sample_strata
from .pilot import PilotErrors, estimate_pilot_confusion, estimate_pilot_errors, find_target_index
from .selection import REPRESENTED_PROBABILITY_FACTOR
from .settings import MAX_PLOT_COUNT, PlanSettings

SIMULATION_COUNT = 200
SIMULATION_SEED = 0  # not SEED, so that the sample size does not depend on the draw
MIN_FORECAST_PLOTS = 20  # the interval of a smaller sample varies too much to be planned
ERROR_QUANTILES = (0.1, 0.5, 0.9)


class SimulatedDesign(NamedTuple):
    """The plots of a simulated survey, sorted by stratum."""

    plot_counts: np.ndarray  # (stratum,)
    stratum_indices: np.ndarray  # (plot,)
    weights: np.ndarray  # (plot,) hectares


@dataclass(frozen=True)
class MeanSimulator:
    """Simulates the model-assisted mean of a quantity, by resampling a pilot's errors."""

    pilot: PilotErrors

    @property
    def estimand(self) -> str:
        """A description of the quantity that is estimated, for messages."""
        return f"the mean of {self.pilot.field}"

    def simulate_errors(
        self, design: SimulatedDesign, level: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the interval's half-width (simulation,), as a fraction of the mean."""
        errors = np.vstack(
            [
                rng.choice(self.pilot.errors, (count, SIMULATION_COUNT), p=probabilities)
                for count, probabilities in zip(
                    design.plot_counts, self.pilot.probabilities, strict=True
                )
            ]
        )
        errors *= self.pilot.compute_safety_factor() * self.pilot.compute_error_ratio(len(errors))
        # Match `estimate_totals`, which for a continuous field uses the weights and ignores strata.
        correction = estimate_correction(
            errors, design.weights, np.zeros(len(errors), np.int64), np.ones(1)
        )
        margins = compute_margins(correction.variance, len(errors) - 1, correction.skewness, level)
        return margins.mean(axis=0) / abs(self.pilot.mean)


@dataclass(frozen=True)
class ProportionSimulator:
    """Simulates the stratified estimate of a class's area, or of the overall accuracy."""

    estimand: str
    # (stratum,) the probability that a plot is of the class, or is classified correctly
    probabilities: np.ndarray
    proportions: np.ndarray  # (stratum,) fractions of the area
    is_class_area: bool

    def simulate_errors(
        self, design: SimulatedDesign, level: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the interval's half-width (simulation,), as a fraction of the proportion."""
        draws = rng.random((len(design.weights), SIMULATION_COUNT))
        conditions = draws < self.probabilities[design.stratum_indices, None]
        sample = StratifiedSample(design.stratum_indices, design.weights, self.proportions)
        margins = estimate_proportions(sample, conditions, 1.0, level, self.is_class_area).margins
        return margins.mean(axis=0) / (self.proportions * self.probabilities).sum()


@dataclass(frozen=True)
class ErrorForecast:
    """The error of a plan by its sample size: the interval's half-width, in percent."""

    simulator: MeanSimulator | ProportionSimulator
    strata: Strata | None
    allocation: str
    # Number of existing plots (PLOTS). New plots near them get higher sampling weights.
    existing_count: int
    confidence_level: float
    variance_source: str  # what the forecast assumes, for reports

    @property
    def min_plot_count(self) -> int:
        stratum_count = len(self.strata.names) if self.strata else 1
        return max(MIN_FORECAST_PLOTS, MIN_STRATUM_PLOTS * stratum_count)

    def predict_errors(self, plot_count: int) -> np.ndarray:
        """Return the ERROR_QUANTILES of the error over simulated surveys of `plot_count` plots."""
        raise_if_cancelled()
        rng = np.random.default_rng(SIMULATION_SEED)
        design = self._build_design(plot_count)
        with threadpool_limits(1, "blas"):
            errors = self.simulator.simulate_errors(design, self.confidence_level, rng)
        return 100 * np.quantile(errors, ERROR_QUANTILES)

    def find_plot_count(self, target_error: float) -> int:
        """Return the smallest sample size whose median error is at most `target_error` percent."""
        min_error = self.predict_errors(MAX_PLOT_COUNT)[1]
        require(
            min_error <= target_error,
            f"TARGET_ERROR is {target_error:g}% of {self.simulator.estimand}, which needs about "
            f"{round(MAX_PLOT_COUNT * (min_error / target_error) ** 2):,} plots. The limit is "
            f"{MAX_PLOT_COUNT:,} plots, which give {min_error:.3g}%. Raise TARGET_ERROR, or lower "
            "CONFIDENCE.",
        )
        counts = range(self.min_plot_count, MAX_PLOT_COUNT)
        return counts.start + bisect_left(
            counts, True, key=lambda count: bool(self.predict_errors(count)[1] <= target_error)
        )

    def describe_error(self, plot_count: int) -> str:
        """Return a sentence with the expected error of `plot_count` plots."""
        if plot_count < self.min_plot_count:
            return f"The error of fewer than {self.min_plot_count} plots cannot be forecast."
        return (
            f"With {plot_count:,} plots, the {100 * self.confidence_level:g}% confidence interval "
            f"of {self.simulator.estimand} is expected to have a half-width of "
            f"{self.predict_errors(plot_count)[1]:.3g}% of that value, given "
            f"{self.variance_source}."
        )

    def _build_design(self, plot_count: int) -> SimulatedDesign:
        """Return the strata and weights that a plan of `plot_count` plots is expected to have."""
        counts, hectares = np.array([plot_count], np.int64), np.ones(1)
        if self.strata:
            hectares = self.strata.hectares
            counts = allocate_plots(self.allocation, plot_count, hectares, self.strata.cell_counts)
        # Cells near existing plots cover the fraction existing_count / (existing_count +
        # plot_count) of the area, and have a lower inclusion probability. `near_fraction` is the
        # expected fraction of the new plots that falls in them.
        near_size = REPRESENTED_PROBABILITY_FACTOR * self.existing_count
        near_fraction = near_size / (near_size + plot_count)
        weights = []
        for count, stratum_hectares in zip(counts, hectares, strict=True):
            is_near = np.arange(count) < round(near_fraction * count)
            relative_weights = np.where(is_near, 1 / REPRESENTED_PROBABILITY_FACTOR, 1)
            weights.append(relative_weights * stratum_hectares / relative_weights.sum())
        stratum_indices = np.repeat(np.arange(len(counts), dtype=np.int64), counts)
        return SimulatedDesign(counts, stratum_indices, np.concatenate(weights))


def build_error_forecast(
    settings: PlanSettings, strata: Strata | None, existing_count: int, engine: Engine
) -> ErrorForecast | None:
    """Return the forecast from MODEL or USERS_ACCURACY, or None if both are empty."""
    if settings.model is None and settings.users_accuracy is None:
        return None
    model = None if settings.model is None else resolve_supervised_model(settings.model)
    simulator: MeanSimulator | ProportionSimulator
    if model and not model.target.has_classes:
        simulator = _build_mean_simulator(settings, model, strata, engine)
        variance_source = "the validation errors of MODEL, and a new fit on the new plots"
    elif strata:
        simulator = _build_proportion_simulator(settings, model, strata)
        variance_source = (
            "the validation errors of MODEL" if model else "the expected user's accuracies"
        )
    else:
        raise InputError(
            "MODEL maps classes, whose areas the forecast needs. Give its map as STRATA."
        )
    return ErrorForecast(
        simulator,
        strata,
        settings.allocation,
        existing_count,
        settings.confidence_level,
        variance_source,
    )


def _build_mean_simulator(
    settings: PlanSettings, model: SupervisedModel, strata: Strata | None, engine: Engine
) -> MeanSimulator:
    """Return a simulator of the error of a field's mean, from the errors of the pilot `model`."""
    image = settings.image
    if strata:
        proportions = strata.hectares / strata.hectares.sum()
        sizes = (MIN_CANDIDATE_COUNT * np.maximum(proportions, 1 / len(proportions))).astype(
            np.int64
        )
        cells = sample_strata(image, strata, sizes, SIMULATION_SEED, engine)
    else:
        proportions = np.ones(1)
        statistics = compute_band_statistics(
            image, engine, MIN_CANDIDATE_COUNT, SIMULATION_SEED, 0.2
        )
        cells = [statistics.pixel_indices]
    return MeanSimulator(estimate_pilot_errors(settings, model, cells, proportions, engine))


def _build_proportion_simulator(
    settings: PlanSettings, model: SupervisedModel | None, strata: Strata
) -> ProportionSimulator:
    """Return a simulator of the error of a class area or of the overall accuracy."""
    proportions = strata.hectares / strata.hectares.sum()
    require(
        len(proportions) > 1,
        "STRATA has one class in the area, so it has no accuracy to plan for. Give a class map.",
    )
    if model:
        counts, plot_counts = estimate_pilot_confusion(model, strata)
        # One pseudo-observation per class, at the pooled accuracy, covers errors the pilot missed.
        pooled_accuracy = (np.trace(counts) + 0.5) / (plot_counts.sum() + 1)
        prior = _distribute_errors(np.full(len(proportions), pooled_accuracy), proportions)
        confusion = (counts + prior) / (plot_counts[:, None] + 1)
    else:
        accuracies = np.array(settings.users_accuracy) / 100
        require(
            len(accuracies) in (1, len(proportions)),
            f"USERS_ACCURACY has {len(accuracies)} values for {len(proportions)} classes. Give one "
            f"value, or one for each of {format_list(strata.names, 20)}.",
        )
        confusion = _distribute_errors(np.broadcast_to(accuracies, len(proportions)), proportions)
    if not settings.target_name:
        return ProportionSimulator(
            "the overall accuracy", confusion.diagonal(), proportions, is_class_area=False
        )
    index = find_target_index(settings.target_name, strata.names, "the classes of STRATA")
    estimand = f"the area of class {strata.names[index]}"
    return ProportionSimulator(estimand, confusion[:, index], proportions, is_class_area=True)


def _distribute_errors(users_accuracies: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Return the probabilities (mapped class, reference class) for `users_accuracies` (class,).

    The commission errors of a class are distributed over the others in proportion to their areas.
    """
    confusion = np.outer((1 - users_accuracies) / (1 - proportions), proportions)
    np.fill_diagonal(confusion, users_accuracies)
    return confusion
