"""The public function `glcm_textures`."""

from __future__ import annotations

from ...api.decorators import expose_function
from ...arrays import Map
from ...raster.engine import Engine
from ...texture.glcm import build_texture_sources
from ...texture.settings import GlcmSettings


@expose_function(GlcmSettings, "image")
def glcm_textures(settings: GlcmSettings, engine: Engine) -> Map:
    """Compute GLCM and run-length textures of each band in a moving window.

    The result is (band x window x measure, row, column). The measures follow Haralick et al.
    (1973) and Galloway (1975); docs/glcm-textures.md has the formulas.

    >>> image = np.random.default_rng(0).random((40, 50))
    >>> glcm_textures(image, window=7, measures=["contrast", "entropy"]).names
    ('b1_contrast', 'b1_entropy')
    """
    return Map.from_sources(engine, *build_texture_sources(settings.image, settings, engine))
