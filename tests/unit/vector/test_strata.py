"""STRATA as a raster or as polygons, and the cross-tabulation of areas."""

import numpy as np
import pytest

from landgrain.core.errors import InputError
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.grid import Grid
from landgrain.core.raster.source import ArraySource
from landgrain.core.vector.area_table import NO_CLASS, tabulate_areas
from landgrain.core.vector.features import Features, Mask
from landgrain.core.vector.strata import compute_stratum_areas, open_strata
from landgrain.core.vector.zones import Zones

GRID = Grid(600, 530, (0, 100, 0, 0, 0, -100))  # cells of one hectare, in four blocks


@pytest.mark.parametrize("codes", [(0, 1, 7), (-5, 3, 20_000_000)])
@pytest.mark.parametrize("has_classes", [False, True])
def test_area_table_matches_boolean_masks(codes, has_classes):
    rng = np.random.default_rng(0)
    image, strata = rng.choice([*codes, np.nan], (2, *GRID.window.shape))
    zone_masks = [rng.random(image.shape) < 0.3, np.ones(image.shape, bool)]
    sources = ArraySource(image, GRID), ArraySource(strata, GRID)
    with Engine(1) as engine:
        table = tabulate_areas(*sources, Zones([Mask(zone_masks[0])], GRID), engine, 0, has_classes)
    assert len(table.hectares) == 2 * 4 * (3 if has_classes else 1)
    for zone, stratum, code, cell_count, hectares, mean in zip(*table, strict=True):
        mask = zone_masks[zone] & (np.fmin(strata, NO_CLASS) == stratum)
        mask &= image == code if has_classes else ~np.isnan(image)
        assert cell_count == hectares == mask.sum()
        assert mean == pytest.approx(0 if has_classes else image[mask].mean())


def build_polygons(column_ranges, names):
    """Return full-height polygons over the (start, stop) `column_ranges`, with `names`."""
    columns = np.broadcast_to(np.arange(GRID.width), GRID.window.shape)
    shapes = [Mask((columns >= start) & (columns < stop)) for start, stop in column_ranges]
    return Features("strata", range(len(shapes)), shapes, {"name": names})


def measure_on_constant_image(strata, field=None):
    """Return the result of `compute_stratum_areas` on an image whose cells are all valid."""
    image = ArraySource(np.ones(GRID.window.shape), GRID)
    with Engine(1) as engine:
        return compute_stratum_areas(open_strata(strata, field, GRID), image, engine)


def test_polygons_with_one_name_form_one_stratum():
    polygons = build_polygons([(0, 10), (10, 30), (500, 525)], ["fen", "bog", "fen"])
    strata = measure_on_constant_image(polygons, "name")
    assert strata.names == ["fen", "bog"]
    assert strata.hectares.tolist() == [35 * 600, 20 * 600]
    assert strata.unstratified_hectares == (530 - 55) * 600


def test_invalid_strata_raise():
    with pytest.raises(InputError, match="fen and bog of STRATA overlap"):
        measure_on_constant_image(build_polygons([(0, 11), (10, 30)], ["fen", "bog"]), "name")
    with pytest.raises(InputError, match="STRATA has fractional values"):
        measure_on_constant_image(ArraySource(np.full(GRID.window.shape, 0.5), GRID))
