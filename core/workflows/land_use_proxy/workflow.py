"""Map the locations with the same composition and arrangement of classes as a training area."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...modeling.base.input_schema import InputSchema
from ...modeling.clustering.clusters import Clusters
from ...modeling.clustering.kmeans import fit_kmeans
from ...modeling.clustering.settings import KMeansSettings
from ...raster.engine import Engine
from ...raster.predicted import BandPredictor, FunctionPredictor, PredictedSource, Predictor
from ...raster.source import Source
from ...raster.spool import SpooledSource
from ...statistics.band_statistics import sample_pixels
from ...vector.locating import Exclusion
from ...vector.table import Table
from ..evaluate_proxy.evaluation import Evaluation, Sites
from ..evaluate_proxy.training_areas import require_on_raster
from ..evaluate_proxy.workflow import evaluate_levels, log_evaluation
from .classes import ClassMap
from .model import ProxyModel, SimilarityThreshold
from .rules import learn_rules
from .settings import ProxySettings
from .similarity import Similarity

# The values of MIN_SIMILARITY whose results the report compares.
REPORTED_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
MAX_USEFUL_MATCHED_PERCENT = 50


@expose_function(ProxySettings, "image", "training")
def land_use_proxy(settings: ProxySettings, engine: Engine) -> Map:
    """Map a land use from training areas, as the bands `proxy` (1 or 0) and `similarity` (0 to 1).

    The method is Spatial Relational Post Classification. `training` is polygons, a mask or a stack
    of masks.

    An array's cells are 1 metre wide; use `ArraySource(image, grid)` for another size. The
    result's `details` has the percent `matched`, the distance `matrix`, the
    `evaluation` and the `model`.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> farm = np.zeros((40, 50))
    >>> farm[10:20, 10:20] = 1
    >>> land_use_proxy(image, farm, classes=8).names
    ('proxy', 'similarity')
    """
    result = map_land_use(settings, engine)
    predictors: list[Predictor] = [result.model.estimator, BandPredictor(0, ("similarity",))]
    return Map.from_sources(engine, PredictedSource(result.similarity, predictors), details=result)


@dataclass(frozen=True)
class LandUseResult:
    model: ProxyModel
    class_map: ClassMap
    similarity: Source
    excluded: list[Exclusion]  # the training areas without a valid cell
    matched_by_threshold: dict[float, float]  # percent of the valid area, by minimum similarity
    evaluation_by_threshold: dict[float, Evaluation]  # empty if no sites were given

    @property
    def matched(self) -> float:
        """The percent of the valid area that matches at the model's minimum similarity."""
        return self.matched_by_threshold[self.model.estimator.min_similarity]

    @property
    def evaluation(self) -> Evaluation | None:
        """The test against SITES at the model's minimum similarity, or None without SITES."""
        return self.evaluation_by_threshold.get(self.model.estimator.min_similarity)

    @property
    def warning(self) -> str:
        """Which parameters to change if too much or too little of the area matches, or else ""."""
        if self.matched > MAX_USEFUL_MATCHED_PERCENT:
            return (
                f"Most of the image matches ({self.matched:.0f}%), so the rules are not selective. "
                "Draw a tighter training area, raise MIN_SIMILARITY or CLASSES, or lower STRETCH."
            )
        training_cell_count = sum(rules.cell_counts.sum() for rules in self.model.rules)
        training_percent = 100 * training_cell_count / self.class_map.cell_counts.sum()
        if self.matched < 2 * training_percent:
            return (
                "Few cells outside the training area match. Lower MIN_SIMILARITY to about 0.8, "
                "raise STRETCH, use fewer CLASSES, or add training areas."
            )
        return ""

    @property
    def matrix(self) -> Table:
        """The distance matrices of all training areas, as one long-format table.

        Each row is a rule: in training area `feature`, every cell of `from_class` has a cell of
        `to_class` within `distance` metres. `from_share` is the fraction of the area in
        `from_class`, and `weight` is the normalized weight of the rule.
        """
        return Table.from_rows(
            [
                {
                    "feature": rules.feature_id,
                    "from_class": int(rules.classes[from_index]),
                    "to_class": int(rules.classes[to_index]),
                    "distance": rules.distances[from_index, to_index],
                    "from_share": rules.class_proportions[from_index],
                    "weight": rules.weights[to_index] / rules.weights.sum(),
                }
                for rules in self.model.rules
                for from_index, to_index in np.ndindex(rules.distances.shape)
            ]
        )


def map_land_use(settings: ProxySettings, engine: Engine) -> LandUseResult:
    """Learn class distance rules from the training areas, and map the similarity to them.

    The result includes the matched percent of the area and, with SITES, the test of the map.
    """
    training = settings.training
    require_on_raster(training, settings.image)
    sites = None
    if settings.sites:
        sites = Sites.from_features(settings.sites, settings, settings.image.grid, engine)
    class_source, clusters, inputs = _classify_image(settings, engine)
    class_map, rules, excluded = learn_rules(class_source, training, settings.salience, engine)
    model = ProxyModel(
        inputs, clusters, rules, settings.stretch, SimilarityThreshold(settings.min_similarity)
    )
    similarity = SpooledSource(Similarity(class_map, rules, settings.stretch), engine, 0.7)

    # `level_source` holds the number of `thresholds` that each cell's similarity reaches. The
    # binary map of the k-th threshold is then `level >= k`, so one raster serves all thresholds.
    thresholds = sorted({*REPORTED_THRESHOLDS, settings.min_similarity})
    level_predictor = FunctionPredictor(("level",), partial(_count_thresholds_reached, thresholds))
    level_source = PredictedSource(similarity, [level_predictor])
    level_map = ClassMap(level_source, np.arange(len(thresholds) + 1), engine, 0.1)
    # The area at or above each threshold, as a cumulative sum from the highest level downwards.
    matched_areas = np.cumsum(level_map.areas[:0:-1])[:0:-1]
    matched_percents = (100 * matched_areas / level_map.areas.sum()).tolist()
    matched_by_threshold = dict(zip(thresholds, matched_percents, strict=True))
    evaluation_by_threshold = {}
    if sites:
        evaluations = evaluate_levels(level_map, sites, training, engine, 0.5)
        evaluation_by_threshold = dict(zip(thresholds, evaluations, strict=True))

    result = LandUseResult(
        model, class_map, similarity, excluded, matched_by_threshold, evaluation_by_threshold
    )
    engine.feedback.info(f"{result.matched:.3g}% of the area matches.")
    if result.warning:
        engine.feedback.warn(result.warning)
    if result.evaluation:
        log_evaluation(result.evaluation, 0, engine)
    return result


def _classify_image(
    settings: ProxySettings, engine: Engine
) -> tuple[Source, Clusters | None, InputSchema]:
    """Return INPUT as a class raster, its k-means clusters, and the description of its bands.

    With CLASSES=0, INPUT already is a class raster, and the clusters are None.
    """
    image = settings.image
    if settings.classes:
        kmeans_settings = KMeansSettings(clusters=settings.classes, seed=settings.seed)
        clustering = fit_kmeans(image, kmeans_settings, engine, 0.3)
        return clustering.map, clustering.clusters, clustering.model.inputs
    require(
        len(image.names) == 1,
        f"CLASSES=0 takes one band of classes, but {image.label} has {len(image.names)}. "
        "Set CLASSES, such as 40.",
    )
    class_source = image.as_classes()
    sample = sample_pixels(class_source, engine, 10_000, 0)
    return class_source, None, InputSchema.from_sample(class_source, *sample)


def _count_thresholds_reached(thresholds: list[float], similarity: np.ndarray) -> np.ndarray:
    """Return the number of `thresholds` at or below each cell's similarity, or NaN for nodata."""
    counts = np.zeros_like(similarity)
    for threshold in thresholds:
        counts += similarity >= np.float32(threshold)
    counts[np.isnan(similarity)] = np.nan
    return counts
