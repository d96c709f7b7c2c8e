"""The default estimator: Gaussian processes and randomized trees, fitted jointly to all fields."""

from __future__ import annotations

import math

import numpy as np

from .ensemble_predictor import FieldScaling, JointPredictor
from .extra_trees import TreeHyperparameters, grow_trees
from .field_groups import find_unrelated_fields
from .field_transform import FieldTransform
from .joint_trees import LEAF_UNITS_PER_DEVIATION, average_fields_in_leaves, summarize_fields
from .kriging import KrigingRegressor, LocationData
from .processes import FittedProcess, ProcessFitter
from .trees import Trees

TREE_HYPERPARAMETERS = TreeHyperparameters(
    tree_count=48, min_samples_leaf=2, sample_fraction=0.5, feature_fraction=0.5
)
# With at least this many plots, only LARGE_SAMPLE_TREE_COUNT trees are grown: the trees are then
# deep and slow, and fewer of them are nearly as accurate.
LARGE_PLOT_COUNT = 1000
LARGE_SAMPLE_TREE_COUNT = 24
# Limits the leaf count times the field count, and thus the memory and the model file's size.
MAX_LEAF_VALUES = 3_000_000
# The weight of a Gaussian process is proportional to its leave-one-out error to this power.
ERROR_WEIGHT_EXPONENT = -8
# The mean of the normal prior on the trees' weight in the ensemble. It is lower with many bands,
# because splits on single features suit collinear bands poorly.
PRIOR_TREE_WEIGHT = 0.5
MANY_BANDS_PRIOR_TREE_WEIGHT = 0.2
TREE_WEIGHT_PRIOR_DEVIATION = 0.1
TREE_WEIGHT_LIMITS = 0.05, 0.9
PILOT_PLOT_COUNT = 200
PILOT_TREE_COUNT = 24
PILOT_NEWTON_STEPS = 3


class EnsembleRegressor(KrigingRegressor):
    """A weighted mean of three models, with the parameters of `KrigingRegressor`.

    The models are a Gaussian process on all features and the coordinates, universal kriging, and
    extremely randomized trees whose out-of-bag residuals are kriged. Fields that were measured on
    the same plots share the covariance parameters and the splits of the trees, except those that
    `find_unrelated_fields` gives a model of their own.
    """

    description = (
        "a weighted mean of a Gaussian process on the bands, their focal statistics and the "
        "coordinates, of universal kriging, and of extremely randomised trees with kriged residuals"
    )

    def _fit_fields(self, data: LocationData, is_composition: bool) -> list[JointPredictor]:
        columns = list(range(len(data.fields)))
        unrelated = [] if is_composition or len(columns) == 1 else self._find_unrelated_fields(data)
        groups = [[column] for column in unrelated]
        if related := [column for column in columns if column not in unrelated]:
            groups.append(related)
        return list(
            self.map_function(lambda group: self._fit_jointly(data.select_fields(group)), groups)
        )

    def _find_unrelated_fields(self, data: LocationData) -> list[int]:
        """Compare quick joint and separate models on a subset of the plots of `data`."""
        pilot_rows = slice(PILOT_PLOT_COUNT)
        y = FieldTransform.fit(data.values).standardize(data.values)[pilot_rows]
        fitter = ProcessFitter(self.whitener_, np.ascontiguousarray(data.cells[:, pilot_rows]))
        features = self.whitener_.projection(fitter.cells)
        hyperparameters = TREE_HYPERPARAMETERS._replace(tree_count=PILOT_TREE_COUNT)

        def compute_residuals(columns: list[int]) -> np.ndarray:
            """Return the out-of-sample residuals (plot, field) of a joint model of `columns`."""
            values = y[:, columns]
            process = fitter.fit_full_process(values, PILOT_NEWTON_STEPS)
            _, out_of_bag = self._fit_trees(
                features, data.sites[pilot_rows], values, values, hyperparameters
            )
            return (process.posterior.leave_one_out_residuals + values - out_of_bag) / 2

        return find_unrelated_fields(y, compute_residuals)

    def _fit_jointly(self, data: LocationData) -> JointPredictor:
        """Fit the three models to all fields of `data`, and sum their terms into one predictor.

        The processes and the trees' splits use the transformed fields. The trees' leaves and the
        weighted mean use the fields themselves, in standard deviations above their minima.
        """
        fitter = ProcessFitter(self.whitener_, data.cells)
        transform = FieldTransform.fit(data.values)
        y = transform.standardize(data.values)
        processes = [fitter.fit_full_process(y), fitter.fit_kriging(y)]
        process_weights, residuals = _weight_processes(processes)
        validated_y = y[: len(residuals)]
        bias_factors = transform.estimate_bias_factors(validated_y, residuals)
        process_predictions = bias_factors * transform.invert(validated_y - residuals)

        deviations = data.values.std(axis=0)
        scaled_values = (data.values - data.low) / deviations
        trees, out_of_bag = self._fit_trees(
            self.whitener_.projection(data.cells),
            data.sites,
            y,
            scaled_values,
            _choose_tree_hyperparameters(*y.shape),
        )
        tree_residuals = scaled_values - out_of_bag
        residual_scales = np.sqrt(np.maximum(np.mean(tree_residuals**2, axis=0), 1e-3))
        residual_process = fitter.fit_residual_kriging(tree_residuals / residual_scales)
        tree_weight = _estimate_tree_weight(
            (data.values[: len(residuals)] - process_predictions) / deviations,
            residual_process.posterior.leave_one_out_residuals * residual_scales,
            MANY_BANDS_PRIOR_TREE_WEIGHT if self.whitener_.has_many_bands else PRIOR_TREE_WEIGHT,
        )

        # The Gaussian processes contribute (1 - tree_weight) * bias_factors * transform.invert(s)
        # to a prediction, where s is their weighted sum. For a field with a square-root transform,
        # `invert` squares, so the factor is applied before squaring, as its square root. It must
        # then also scale the mean of the transformed field.
        factors = (1 - tree_weight) * bias_factors / deviations
        factors = np.where(transform.is_square_root, np.sqrt(factors), factors)
        weighted_processes = [
            (process, weight * factors * transform.deviations)
            for process, weight in zip(processes, process_weights, strict=True)
        ]
        intercepts, slopes = fitter.sum_trends(weighted_processes)
        intercepts += np.where(transform.is_square_root, factors * transform.means, 0)
        residual_factors = tree_weight * residual_scales
        offsets = tree_weight * data.low
        offsets += np.where(transform.is_square_root, 0, (1 - tree_weight) * transform.means)
        offsets += deviations * residual_factors * residual_process.posterior.intercepts
        scaling = FieldScaling(
            offsets=offsets,
            deviations=deviations,
            intercepts=intercepts,
            is_square_root=transform.is_square_root,
            tree_weights=np.full(len(offsets), tree_weight / LEAF_UNITS_PER_DEVIATION),
            uncertainty_factors=deviations / LEAF_UNITS_PER_DEVIATION,
            low=data.low,
            high=data.high,
        )
        return JointPredictor(
            data.fields.tolist(),
            scaling,
            slopes,
            fitter.build_smooth_term(*weighted_processes[0]),
            fitter.build_spatial_term(weighted_processes),
            trees,
            fitter.build_spatial_term([(residual_process, residual_factors)]),
        )

    def _fit_trees(
        self,
        features: np.ndarray,
        sites: np.ndarray,
        split_values: np.ndarray,
        leaf_values: np.ndarray,
        hyperparameters: TreeHyperparameters,
    ) -> tuple[Trees, np.ndarray]:
        """Return trees that split on `split_values` and predict `leaf_values`.

        The second result is their out-of-bag prediction of `leaf_values` (plot, field).
        """
        grown_trees = grow_trees(
            features,
            summarize_fields(split_values),
            np.ones(len(sites)),
            sites,
            hyperparameters,
            self.random_state,
            self.map_function,
        )
        return average_fields_in_leaves(grown_trees, leaf_values, len(features))


def _weight_processes(processes: list[FittedProcess]) -> tuple[np.ndarray, np.ndarray]:
    """Return each process's weight, and the leave-one-out residuals of their weighted mean."""
    residuals = np.array([process.posterior.leave_one_out_residuals for process in processes])
    errors = np.maximum(np.mean(residuals**2, axis=(1, 2)), 1e-12)
    weights = (errors / errors.min()) ** ERROR_WEIGHT_EXPONENT
    weights /= weights.sum()
    return weights, np.tensordot(weights, residuals, 1)


def _choose_tree_hyperparameters(plot_count: int, field_count: int) -> TreeHyperparameters:
    """Return TREE_HYPERPARAMETERS, with fewer trees for many plots and leaves for many fields."""
    defaults = TREE_HYPERPARAMETERS
    tree_count = LARGE_SAMPLE_TREE_COUNT if plot_count >= LARGE_PLOT_COUNT else defaults.tree_count
    bag_size = min(defaults.sample_fraction * plot_count, defaults.max_samples)
    min_samples_leaf = math.ceil(tree_count * bag_size * field_count / MAX_LEAF_VALUES)
    return defaults._replace(
        tree_count=tree_count, min_samples_leaf=max(defaults.min_samples_leaf, min_samples_leaf)
    )


def _estimate_tree_weight(
    process_residuals: np.ndarray, tree_residuals: np.ndarray, prior_weight: float
) -> float:
    """Return the trees' weight in the ensemble, from out-of-sample residuals (plot, field).

    The least-squares weight is shrunk towards `prior_weight`, by its variance between plots.
    """
    differences = process_residuals - tree_residuals
    scores = ((process_residuals - prior_weight * differences) * differences).sum(axis=1)
    curvature = max((differences**2).sum(), 1e-12)
    sampling_variance = len(scores) * scores.var() / curvature**2
    shrinkage = 1 / (1 + sampling_variance / TREE_WEIGHT_PRIOR_DEVIATION**2)
    return float(np.clip(prior_weight + shrinkage * scores.sum() / curvature, *TREE_WEIGHT_LIMITS))
