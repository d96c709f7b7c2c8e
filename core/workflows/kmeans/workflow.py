"""The public function `kmeans`."""

from __future__ import annotations

from ...api.decorators import expose_function
from ...arrays import Map
from ...modeling.clustering.kmeans import fit_kmeans
from ...modeling.clustering.settings import KMeansSettings
from ...raster.engine import Engine


@expose_function(KMeansSettings, "image")
def kmeans(settings: KMeansSettings, engine: Engine) -> Map:
    """Cluster the cells by k-means. Returns (1, row, column), where cluster 1 is the darkest.

    The result's `details` has the table of `centres`, the `inertia` and the `model`.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> kmeans(image, clusters=4).details.centres["cluster"].tolist()
    [1, 2, 3, 4]
    """
    clustering = fit_kmeans(settings.image, settings, engine, 0.7)
    return Map.from_sources(engine, clustering.map, details=clustering)
