"""Fit one model to a species table, and map ordination axes, diversity, types and species."""

from __future__ import annotations

from ...api.decorators import expose_function
from ...arrays import Map
from ...modeling.training.training import fit_model
from ...raster.engine import Engine
from .model import CommunityModel
from .result import CommunityResult
from .settings import CommunitySettings
from .targets import CommunityTargets


@expose_function(CommunitySettings, "image", "plots", "species")
def map_communities(settings: CommunitySettings, engine: Engine) -> Map:
    """Predict three ordination axes of species composition, as (3, row, column).

    `species` is a path, a DataFrame or a mapping of columns. A DataFrame without ids has a row for
    each plot, in order. `groups` may be a mapping from species to group. The result's `details`
    give `map_diversity()`, `map_types()`, `map_species()`, the `types` by code, their `indicators`,
    the `scores` and a `plot_summary`.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> plots = np.random.default_rng(1).integers(0, 40, (30, 2))
    >>> is_wet = image[0, plots[:, 0], plots[:, 1]] > 0.5
    >>> axes = map_communities(image, plots, {"sedge": 60 * is_wet, "heather": 80 * ~is_wet})
    >>> axes.details.map_species().names
    ('sedge', 'heather')
    """
    return fit_communities(settings, engine).to_map(engine)


def fit_communities(settings: CommunitySettings, engine: Engine) -> CommunityResult:
    """Fit and cross-validate the ensemble on the `CommunityTargets`, and log its scores."""
    targets = CommunityTargets(settings, engine)
    fit = fit_model(
        settings,
        engine,
        "ensemble",
        targets.sample_features,
        refit_targets=targets.refit_targets,
        log_scores=False,
    )
    model = CommunityModel(fit.model.inputs, fit.model, len(targets.types))
    result = CommunityResult.from_fit(fit, model, targets)
    for is_warning, sentence in result.describe_accuracy():
        (engine.feedback.warn if is_warning else engine.feedback.info)(sentence)
    return result
