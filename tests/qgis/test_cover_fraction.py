import numpy as np
import pyproj
import pytest

from tests.support.inputs.cover_fraction import compute_exact_cover, make_crown_mask
from tools.files import (
    TRANSFORM,
    make_point_wkts,
    write_raster,
    write_vector,
)
from tools.landscape import Savanna

X, Y = TRANSFORM[0], TRANSFORM[3]


@pytest.mark.parametrize(("crs", "size"), [("EPSG:4326", 6e-5), ("EPSG:32735", 7)])
def test_cover_on_a_grid_in_another_crs_matches_exact_polygon_intersection(
    run, tmp_path, crs, size
):
    x, y = pyproj.Transformer.from_crs("EPSG:32736", crs, always_xy=True).transform(X, Y)
    transform = (x - size, size, 0, y + size, 0, -size)
    fine, fine_transform = make_crown_mask(0, 60), (X, 1, 0, Y, 0, -1)
    cover = run.read_output(
        "coverfraction",
        REFERENCE=[write_raster(tmp_path / "fine.tif", fine, fine_transform)],
        GRID=write_raster(tmp_path / "grid.tif", np.zeros((12, 12)), transform, crs),
        THRESHOLD=0.5,
    )[0]
    assert np.count_nonzero(~np.isnan(cover)) > 40
    np.testing.assert_allclose(
        cover, compute_exact_cover(fine, fine_transform, (12, 12), transform, crs), atol=0.01
    )


@pytest.mark.parametrize(("label_by", "max_error"), [("clusters", 0.5), ("learner", 1)])
@pytest.mark.slow
def test_classifier_trained_on_labelled_points_gives_accurate_crown_cover_for_five_photos(
    run, tmp_path, label_by, max_error
):
    land = Savanna(90, farms=0)
    paths, first_photo = land.save(tmp_path), land.photos[0]
    photos = [paths[f"photo_{number}"] for number in range(1, 6)]
    rows, cols = np.random.default_rng(0).integers(0, 700, (2, 60))
    first_photo_examples = write_vector(
        tmp_path / "one.gpkg",
        make_point_wkts(rows, cols, first_photo.transform),
        woody=first_photo.crowns[rows, cols],
    )
    for examples in (paths["examples"], first_photo_examples):
        (cover,) = run.read_output(
            "coverfraction",
            REFERENCE=photos,
            GRID=paths["satellite"],
            EXAMPLES=examples,
            EXAMPLE_FIELD="woody",
            LABEL_BY=label_by,
        )
        assert "of the examples are classified correctly" in run.log
        assert np.count_nonzero(~np.isnan(cover)) == 5 * 24**2
        assert np.nanmean(abs(cover - 100 * land.cover[0])) < max_error
    assert "also trained on the examples of" in run.log


def test_a_reference_outside_the_grid_raises_an_error(run, tmp_path):
    disjoint_reference = write_raster(
        tmp_path / "away.tif", make_crown_mask(0), (0, 1, 0, 0, 0, -1)
    )
    grid = write_raster(tmp_path / "grid.tif", np.zeros((5, 5)))
    assert "No reference overlaps" in run.get_error_message(
        "coverfraction", REFERENCE=[disjoint_reference], GRID=grid, WOODY="1"
    )
