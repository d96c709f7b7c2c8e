"""Response curves as accumulated local effects (ALE; Apley and Zhu 2020).

A variable's range is divided into bins. The local effect of a bin is the mean change in the
prediction when the samples in that bin move from its lower to its upper edge, and the curve is the
cumulative sum of the local effects. Samples stay close to their observed values, so correlated
variables do not make the model extrapolate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...feedback import raise_if_cancelled
from ...raster.engine import Engine
from ...raster.source import BandInfo, Source
from ...vector.locating import read_cells
from ...vector.table import Table
from ..dataset.samples import Samples
from ..preprocessing.one_hot_encoding import NODATA_CODE, OneHotEncoder, select_continuous_bands
from ..preprocessing.perturbation import FeaturePerturber
from ..preprocessing.pipeline import FeaturePipeline
from ..preprocessing.textures import TextureFeatures
from .supervised_model import TargetPostprocessor

BIN_COUNT_LIMITS = (5, 20)
SAMPLES_PER_BIN = 5
# Large training sets are subsampled, so that samples times variables is near this budget.
EVALUATION_BUDGET = 20_000
SAMPLE_COUNT_LIMITS = (200, 2000)


class Variable(NamedTuple):
    """An input of the model: a band, or a texture if the model reads only textures."""

    name: str
    unit: str
    # The variable's feature indices: one if it is continuous, and one for each class if
    # categorical.
    rows: range
    codes: Sequence[float] = ()  # the class codes; NaN for the class of nodata
    class_names: Sequence[str] = ()


class ResponseCurve(NamedTuple):
    """The response of one field to one variable, over the plots that have both."""

    field: str
    variable: Variable
    values: np.ndarray  # (point,): ascending values of the variable, or class codes
    class_names: Sequence[str]  # (point,) for a categorical variable, and otherwise empty
    effects: np.ndarray  # (point,): in the field's unit; the mean over the plots is 0
    sample_values: np.ndarray  # (sample,): the variable in the samples; class indices for classes
    effect_deviation: float  # the standard deviation of the effect over the plots


@dataclass(frozen=True, eq=False)
class ResponseAnalysis:
    """A final model with a subsample of its training data. `curves` is computed on first use."""

    model: TargetPostprocessor
    pipeline: FeaturePipeline
    variables: Sequence[Variable]
    cells: np.ndarray  # (feature, sample)
    plot_indices: np.ndarray  # (sample,)
    has_field: np.ndarray  # (field, sample): whether the sample's plot has a value of the field
    is_imputed: np.ndarray  # (variable, sample)

    @classmethod
    def from_training(
        cls,
        source: Source,
        pipeline: FeaturePipeline,
        samples: Samples,
        model: TargetPostprocessor,
        engine: Engine,
    ) -> ResponseAnalysis:
        """Subsample `samples`, whose features `pipeline` derived from the bands of `source`."""
        variables = _list_variables(source, pipeline)
        max_count = int(np.clip(EVALUATION_BUDGET // len(variables), *SAMPLE_COUNT_LIMITS))
        selected = _select_samples(samples.plot_indices, max_count)
        plot_indices = samples.plot_indices[selected]
        is_imputed = np.zeros((len(variables), len(selected)), bool)
        if pipeline.imputer and not _uses_textures(pipeline):
            bands = select_continuous_bands(source)
            band_values = read_cells(bands, samples.pixel_indices[selected], engine)
            is_imputed[: len(band_values)] = np.isnan(band_values)
        cells = samples.cells[: model.feature_count, selected].astype(np.float32)
        has_field = ~np.isnan(samples.values[plot_indices].T)
        return cls(model, pipeline, variables, cells, plot_indices, has_field, is_imputed)

    @cached_property
    def curves(self) -> list[ResponseCurve]:
        """The curves by field and then variable. A variable that is constant has none."""
        curves = []
        for variable, is_imputed in zip(self.variables, self.is_imputed, strict=True):
            raise_if_cancelled()
            if variable.codes:
                curves += self._compute_categorical_curves(variable)
            else:
                curves += self._compute_continuous_curves(variable, np.flatnonzero(~is_imputed))
        field_indices = {field: index for index, field in enumerate(self.model.target.fields)}
        return sorted(curves, key=lambda curve: field_indices[curve.field])

    @property
    def table(self) -> Table:
        """The curves in long format. The column `class` exists only with a categorical band."""
        columns: dict[str, list] = {
            name: [] for name in ("field", "variable", "value", "class", "effect")
        }
        for curve in self.curves:
            point_count = len(curve.values)
            columns["field"] += [curve.field] * point_count
            columns["variable"] += [curve.variable.name] * point_count
            columns["value"] += curve.values.tolist()
            columns["class"] += curve.class_names or [""] * point_count
            columns["effect"] += curve.effects.tolist()
        if not self.pipeline.class_bands:
            del columns["class"]
        return Table(columns)

    @cached_property
    def _perturber(self) -> FeaturePerturber:
        """The object that recomputes the samples' features when one variable is changed."""
        return FeaturePerturber(self.pipeline)

    @cached_property
    def _sample_weights(self) -> np.ndarray:
        """The weight of each sample, which gives all plots the same total."""
        return 1 / np.bincount(self.plot_indices)[self.plot_indices]

    def _compute_continuous_curves(
        self, variable: Variable, sample_indices: np.ndarray
    ) -> list[ResponseCurve]:
        """Return each field's curve from the samples at `sample_indices`, in bins of quantiles."""
        values = self.cells[variable.rows.start, sample_indices].astype(float)
        if len(np.unique(values)) < 2:
            return []
        bin_count = int(np.clip(len(values) // SAMPLES_PER_BIN, *BIN_COUNT_LIMITS))
        # The edges are observed values, so no bin is empty. A bin includes its upper edge.
        edges = np.unique(np.quantile(values, np.linspace(0, 1, bin_count + 1), method="nearest"))
        bin_indices = np.maximum(np.searchsorted(edges, values) - 1, 0)
        accumulated = self._accumulate_effects(variable, edges[None], sample_indices, bin_indices)
        curves = []
        for field, effects, has_field in zip(
            self.model.target.fields, accumulated, self.has_field[:, sample_indices], strict=True
        ):
            field_values = values[has_field]
            if len(np.unique(field_values)) < 2:
                continue
            points = np.unique(edges.clip(field_values.min(), field_values.max()))
            mean, deviation = _compute_moments(
                np.interp(field_values, edges, effects),
                self._sample_weights[sample_indices[has_field]],
            )
            centred = np.interp(points, edges, effects) - mean
            curves.append(
                ResponseCurve(field, variable, points, (), centred, field_values, deviation)
            )
        return curves

    def _compute_categorical_curves(self, variable: Variable) -> list[ResponseCurve]:
        """Return each field's effect of every sampled class.

        The classes are ordered by similarity and act as bin edges. Each bin holds the samples of
        the two classes at its edges.
        """
        class_indices = self.cells[variable.rows].argmax(axis=0)
        continuous_rows = [other.rows.start for other in self.variables if not other.codes]
        order = _order_classes(class_indices, self.cells[continuous_rows])
        if len(order) < 2:
            return []
        ranks = (class_indices[:, None] == order).argmax(axis=1)
        has_next = np.flatnonzero(ranks < len(order) - 1)
        has_previous = np.flatnonzero(ranks > 0)
        accumulated = np.zeros((len(self.has_field), len(variable.rows)))
        accumulated[:, order] = self._accumulate_effects(
            variable,
            np.eye(len(variable.rows))[:, order],
            np.concatenate([has_next, has_previous]),
            np.concatenate([ranks[has_next], ranks[has_previous] - 1]),
        )
        codes = np.array(variable.codes)
        curves = []
        for field, effects, has_field in zip(
            self.model.target.fields, accumulated, self.has_field, strict=True
        ):
            field_classes = class_indices[has_field]
            points = np.unique(field_classes)
            if len(points) < 2:
                continue
            points = points[np.argsort(codes[points])]
            mean, deviation = _compute_moments(
                effects[field_classes], self._sample_weights[has_field]
            )
            names = [variable.class_names[index] for index in points]
            centred = effects[points] - mean
            curves.append(
                ResponseCurve(
                    field, variable, codes[points], names, centred, field_classes, deviation
                )
            )
        return curves

    def _accumulate_effects(
        self,
        variable: Variable,
        edges: np.ndarray,
        sample_indices: np.ndarray,
        bin_indices: np.ndarray,
    ) -> np.ndarray:
        """Return the accumulated local effects as (field, edge), with 0 at the first edge.

        `edges` (row, edge) holds the features `variable.rows` at each edge. The samples at
        `sample_indices` move across the bins at `bin_indices`.
        """
        cells = self.cells[:, sample_indices]
        lower, upper = (
            self._predict_fields(
                self._perturber.replace_variable(cells, variable.rows, edges[:, edge_indices])
            )
            for edge_indices in (bin_indices, bin_indices + 1)
        )
        weights = self._sample_weights[sample_indices]
        sums = np.array([np.bincount(bin_indices, weights * change) for change in upper - lower])
        local_effects = sums / np.bincount(bin_indices, weights)
        return np.pad(local_effects.cumsum(axis=1), ((0, 0), (1, 0)))

    def _predict_fields(self, cells: np.ndarray) -> np.ndarray:
        """Return the mapped values, or the class probabilities, as (field, sample)."""
        target = self.model.target
        predictions = self.model.estimator.predict_cells(cells).mean
        if not target.has_classes:
            predictions = target.postprocess_predictions(predictions)[: len(target.fields)]
        return predictions.astype(float)


def _uses_textures(pipeline: FeaturePipeline) -> bool:
    """Whether `pipeline` replaces the continuous bands with their textures."""
    return bool(pipeline.steps) and isinstance(pipeline.steps[0], TextureFeatures)


def _list_variables(source: Source, pipeline: FeaturePipeline) -> list[Variable]:
    """Return the continuous variables of `pipeline`, followed by its categorical bands."""
    band_info = source.band_info
    if _uses_textures(pipeline):
        units = [""] * len(pipeline.steps[0].get_origins(()))
    else:
        units = [info.unit for info in band_info if not info.holds_classes]
    variables = [
        Variable(name, unit, range(row, row + 1))
        for row, (name, unit) in enumerate(zip(pipeline.origins, units, strict=False))
    ]
    for encoder in (step for step in pipeline.steps if isinstance(step, OneHotEncoder)):
        for name, codes, rows, band_index in zip(
            encoder.names, encoder.codes, pipeline.one_hot_ranges, pipeline.class_bands, strict=True
        ):
            class_names = [_format_class_name(code, band_info[band_index]) for code in codes]
            table_codes = [np.nan if code == NODATA_CODE else code for code in codes]
            variables.append(Variable(name, "", rows, table_codes, class_names))
    return variables


def _format_class_name(code: float, band_info: BandInfo) -> str:
    """Return the band's category name for `code`, or else the code as text."""
    if code == NODATA_CODE:
        return "nodata"
    has_category = code in range(len(band_info.categories))
    return (band_info.categories[int(code)] if has_category else "") or f"{code:.10g}"


def _select_samples(plot_indices: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices of at most `max_count` random samples, divided evenly among the plots."""
    random_keys = np.random.default_rng(0).random(len(plot_indices))
    by_plot = np.lexsort((random_keys, plot_indices))
    ranks_in_plot = np.arange(len(plot_indices)) - np.searchsorted(plot_indices, plot_indices)
    return np.sort(by_plot[np.lexsort((random_keys, ranks_in_plot))[:max_count]])


def _order_classes(class_indices: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return the distinct `class_indices` (sample,), ordered so that neighbours are similar.

    The order follows the first principal component of the classes' means of the standardized
    `covariates` (variable, sample).
    """
    classes = np.unique(class_indices)
    deviations = covariates.std(axis=1, dtype=float)
    scaled = covariates / np.where(deviations > 0, deviations, np.inf)[:, None]
    means = np.array([scaled[:, class_indices == index].mean(axis=1) for index in classes])
    scores = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0]
    return classes[np.argsort(scores, kind="stable")]


def _compute_moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the weighted mean and standard deviation of `values`."""
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
