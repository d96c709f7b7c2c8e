"""The public function `apply_model`."""

from __future__ import annotations

from ...api.decorators import expose_function
from ...arrays import Map
from ...modeling.inference.prediction import prepare_prediction
from ...modeling.inference.settings import ApplySettings
from ...raster.engine import Engine


@expose_function(ApplySettings, "image", "model")
def apply_model(settings: ApplySettings, engine: Engine) -> Map:
    """Predict a map with a fitted model or a model file, on an image with the same bands.

    The result's `details` give `interval()`, `map_exceedance()`, `applicability()` and
    `probability()`.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> apply_model(image[:, :20], kmeans(image).details.model).shape
    (1, 20, 50)
    """
    return prepare_prediction(settings, engine).to_map(engine)
