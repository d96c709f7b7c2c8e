"""AREA restricts statistics and outputs to its cells, while moving windows read beyond it."""

import numpy as np
import pytest

from landgrain import core
from tests.support.inputs.area import AREA, BOUNDS, CLIPPED, IMAGE, INSIDE, PLOTS, VALUES, files  # noqa: F401
from tools.files import make_box_wkt, write_raster, write_vector


def test_grey_levels_come_from_the_area_and_windows_read_beyond_it():
    """Quantization is fitted in the study area, but moving windows also use cells outside it."""
    band = IMAGE[0] + 5 * ~AREA * (np.arange(90) > 85)
    limits = tuple(float(limit(band[AREA])) for limit in (np.min, np.max))
    unclipped = core.glcm_textures(band, window=7, range=limits)
    result = core.glcm_textures(band, window=7, quantize="range", area=AREA)
    np.testing.assert_array_equal(result, np.where(AREA, unclipped, np.nan)[BOUNDS])
    assert not np.isnan(result[:, AREA[BOUNDS]]).any()


@pytest.mark.parametrize("aggregate", [1, 5])
def test_diversity_windows_read_beyond_the_area_but_the_prior_does_not(aggregate):
    """Moving windows use cells outside the study area; the whole-area diversity value does not."""
    options = {"range": (0.4, 0.6), "aggregate": aggregate, "window": 3}
    unclipped = core.structural_diversity(IMAGE[0], nesting="none", **options)
    result = core.structural_diversity(IMAGE[0], nesting="none", area=AREA, **options)
    expected = np.where(AREA[::aggregate, ::aggregate], unclipped, np.nan)
    rows, cols = (
        slice(start // aggregate, stop // aggregate) for start, stop in ((10, 50), (20, 80))
    )
    np.testing.assert_array_equal(result, expected[:, rows, cols])
    clipped = core.structural_diversity(CLIPPED[0], **options)
    assert result.details.domain_value == pytest.approx(clipped.details.domain_value)


def test_study_area_gives_the_same_folds_scores_and_applicability_as_a_clipped_raster():
    result = core.upscale_plots(IMAGE, PLOTS, {"y": VALUES}, area=AREA, context=0)
    shifted_plots = PLOTS[INSIDE] - (10, 20)
    expected = core.upscale_plots(CLIPPED, shifted_plots, {"y": VALUES[INSIDE]}, context=0)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(result.details.applicability(), expected.details.applicability())
    assert result.details.headlines == expected.details.headlines
    assert result.details.covered == expected.details.covered
    folds = core.spatial_folds(IMAGE, PLOTS[INSIDE], area=AREA).folds
    np.testing.assert_array_equal(folds, core.spatial_folds(CLIPPED, shifted_plots).folds)


@pytest.mark.parametrize("fill_gaps", [False, True])
def test_predictions_in_an_area_equal_those_of_the_full_raster(files, fill_gaps):
    image, area = files.values()
    fitted = core.upscale_plots(image, PLOTS, {"y": VALUES}, area=area, fill_gaps=fill_gaps)
    unclipped = core.apply_model(image, fitted.details.model)
    np.testing.assert_array_equal(fitted, np.where(AREA, unclipped, np.nan)[BOUNDS])
    np.testing.assert_array_equal(fitted, core.apply_model(image, fitted.details.model, area=area))


def test_proposed_plots_lie_in_the_area():
    result = core.representativeness(IMAGE, PLOTS[:30], area=AREA, new_plots=20).details
    cells = np.floor(result.proposed.cells).astype(np.int64)
    assert len(cells) > 10
    assert AREA[BOUNDS][tuple(cells.T)].all()
    assert result.band_statistics.valid_cell_count == AREA.sum()


def test_land_use_proxy_and_cover_fraction_are_restricted_to_the_study_area():
    farm = np.zeros_like(AREA)
    farm[15:25, 25:35] = True
    result = core.land_use_proxy(IMAGE, farm, classes=5, area=AREA)
    expected = core.land_use_proxy(CLIPPED, farm[BOUNDS], classes=5)
    np.testing.assert_array_equal(result, expected)
    assert result.details.matched == expected.details.matched
    heights = np.random.default_rng(1).gamma(1, 2, (140, 180))
    unclipped = core.cover_fraction(heights, (70, 90), threshold=2)
    clipped = core.cover_fraction(heights, (70, 90), threshold=2, area=AREA)
    np.testing.assert_array_equal(clipped, np.where(AREA, unclipped, np.nan)[BOUNDS])


def test_negative_area_longitudes_match_a_grid_from_0_to_360(tmp_path):
    world = write_raster(tmp_path / "world.tif", IMAGE, (0, 4, 0, 70, 0, -2), "EPSG:4326")
    west = make_box_wkt(10, 20, 50, 45, (-200, 4, 0, 70, 0, -2))
    result = core.kmeans(world, area=write_vector(tmp_path / "west.gpkg", [west], "EPSG:4326"))
    np.testing.assert_array_equal(result, core.kmeans(IMAGE[:, 10:50, 60:85]))
