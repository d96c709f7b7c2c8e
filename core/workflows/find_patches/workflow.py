"""The public function `find_patches`."""

from __future__ import annotations

from ...api.decorators import expose_function
from ...patches.ranking import rank_patches
from ...patches.settings import PatchSettings
from ...raster.engine import Engine
from ...vector.table import Table


@expose_function(PatchSettings, "image")
def find_patches(settings: PatchSettings, engine: Engine) -> Table:
    """Find patches of high values, and return a table of them in order of rank.

    The table's `polygons()` returns their outlines as WKB, and needs GDAL. The cells of a bare
    array are 1 metre wide; pass `ArraySource(image, grid)` for another size.

    >>> find_patches(np.pad(np.ones((10, 10)), 20), threshold=1)["rank"].tolist()
    [1]
    """
    return find_input_patches(settings, engine)


def find_input_patches(settings: PatchSettings, engine: Engine) -> Table:
    """Return a ranked table of the patches of high values in band BAND of the input image."""
    source = engine.cache_in_memory(
        settings.image.select_by_band_numbers("BAND", [settings.band]), 0.2
    )
    return rank_patches(source, settings, engine)
