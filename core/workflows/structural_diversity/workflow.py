"""The public function `structural_diversity`."""

from __future__ import annotations

from ...api.decorators import expose_function
from ...arrays import Map
from ...raster.engine import Engine
from .diversity_map import compute_diversity_map
from .settings import DiversitySettings


@expose_function(DiversitySettings, "image")
def structural_diversity(settings: DiversitySettings, engine: Engine) -> Map:
    """Compute the structural diversity (Schuh et al.) of one band, as (window, row, column).

    `details.domain_value` is the metric of the whole raster. The formulas are in
    docs/structural-diversity.md.

    >>> ndvi = np.random.default_rng(0).random((40, 50))
    >>> structural_diversity(ndvi, window=5, delta=2).shape
    (1, 40, 50)
    """
    result = compute_diversity_map(settings.image, settings, engine)
    return Map.from_sources(engine, result.map, details=result)
