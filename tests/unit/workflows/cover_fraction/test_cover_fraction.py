import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from landgrain.core import ArraySource, Grid, InputError, cover_fraction
from landgrain.core.raster import area_mean
from landgrain.core.raster.engine import Engine
from landgrain.core.workflows.cover_fraction.settings import parse_class_ranges
from tests.support.inputs.cover_fraction import compute_exact_cover, make_crown_mask
from tests.support.strategies import seeds


@settings(max_examples=25)
@given(
    seeds,
    st.sampled_from([0.7, 3, 4.3, 7]),
    st.sampled_from([0, 0, 0.3, 2]),
    st.sampled_from([0, 0.37]),
    st.sampled_from([1, -1]),
)
def test_agrees_with_exact_geometry_on_shifted_rotated_and_non_nesting_grids(
    monkeypatch, seed, size, rotation, shift, flip
):
    monkeypatch.setattr(area_mean, "FINE_BLOCK_SIDE", 8)
    fine, fine_transform = make_crown_mask(seed), (-15, 1, 0, 15, 0, -1)
    cos_step, sin_step = size * np.cos(rotation), size * np.sin(rotation)
    transform = (
        shift - 4 * (cos_step + flip * sin_step),
        cos_step,
        flip * sin_step,
        shift - 4 * (sin_step - flip * cos_step),
        sin_step,
        -flip * cos_step,
    )
    source = ArraySource(fine, Grid(30, 30, fine_transform))
    cover = cover_fraction(source, Grid(8, 8, transform), woody="1")[0]
    np.testing.assert_allclose(
        cover, compute_exact_cover(fine, fine_transform, (8, 8), transform), atol=1e-3
    )


def test_area_mean_is_identical_for_any_tile_size_and_thread_count():
    fine = ArraySource(
        100 * np.random.default_rng(1).random((700, 900)), Grid(700, 900, (0, 1, 0, 0, 0, -1))
    )
    cover = area_mean.AreaMean(fine, Grid(90, 120, (3.3, 7.1, 0.4, -5, 0.4, -7.1)))
    maps = []
    for threads, side in [(1, 512), (3, 7)]:
        with Engine(threads, tile_side=side) as engine:
            maps.append(engine.read_array([cover]))
    np.testing.assert_array_equal(*maps)


def test_woody_classes_or_threshold_select_woody_cells_and_invalid_combinations_raise():
    fine = np.float32([[3, 7, 2.1, 2], [13, 15, 0, 1]])
    assert cover_fraction(fine, (1, 2), woody="3, 7;12-14").tolist() == [[[75, 0]]]
    assert cover_fraction(fine, (1, 2), threshold=2.1).tolist() == [[[100, 25]]]
    with pytest.raises(InputError, match="WOODY and THRESHOLD"):
        cover_fraction(fine, (1, 2), woody=[1], threshold=1)
    with pytest.raises(InputError, match="EXAMPLES for a photo"):
        cover_fraction(np.ones((3, 4, 4)), (2, 2), threshold=1)


def test_cover_values_out_of_range_are_nodata_and_ambiguous_units_raise(caplog):
    np.testing.assert_array_equal(cover_fraction([[10, 30, 200, 40]], (1, 2)), [[[20, np.nan]]])
    assert "1 values of REFERENCE lie outside 0 to 100" in caplog.text
    with pytest.raises(InputError, match="COVER_UNITS"):
        cover_fraction([[0.25, 0.75, 200, 1]], (1, 2))
    with pytest.raises(InputError, match="COVER_UNITS"):
        cover_fraction([ArraySource([[60.0]]), ArraySource([[0.6]])], (1, 1))
    assert cover_fraction([[0.25, 0.75]], (1, 1), cover_units="fraction").item() == 50
    assert cover_fraction([[0.25, 0.75]], (1, 1), cover_units="percent").item() == 0.5


def test_training_labels_must_be_0_or_1_and_include_both():
    photo, cells = np.random.default_rng(2).random((3, 8, 8)), [[0, 0], [5, 5]]
    for labels, message in [([1, 1], "both woody"), ([1, 2], "feature 1 is 2")]:
        with pytest.raises(InputError, match=message):
            cover_fraction(photo, (2, 2), examples=(cells, labels))


def test_class_lists_are_parsed_to_ranges():
    assert parse_class_ranges("3,7, 12 - 14;-2--1 0-9999999999") == [
        (3, 3),
        (7, 7),
        (12, 14),
        (-2, -1),
        (0, 9999999999),
    ]


@settings(max_examples=500)
@given(
    st.text()
    | st.text("0123456789-,; .e\N{ARABIC-INDIC DIGIT ONE}")
    | st.sampled_from(["9" * 10**5, "1," * 10**5, " -" * 10**5])
)
def test_class_list_parser_accepts_arbitrary_text_or_raises_a_short_error(text):
    try:
        assert all(low <= high for low, high in parse_class_ranges(text))
    except InputError as error:
        assert str(error).startswith("WOODY")
        assert len(str(error)) < 600


def make_noisy_photo(woody_fraction, seed=0):
    """Return a photo with low contrast between crowns and ground, and its true crown mask."""
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=(160, 160)), 3)
    woody = field > np.quantile(field, 1 - woody_fraction)
    return 100 + 10 * woody + random.normal(0, 12, (3, 160, 160)), woody


def draw_examples(woody, count_per_class):
    """Return random (row, column) cells of the mask `woody` and their labels, 1 or 0."""
    random = np.random.default_rng(1)
    cells = [random.permutation(np.argwhere(woody == label))[:count_per_class] for label in (1, 0)]
    return np.vstack(cells), np.repeat([1, 0], count_per_class)


def test_class_balanced_training_samples_do_not_overestimate_a_10_percent_cover():
    photo, woody = make_noisy_photo(0.1)
    assert cover_fraction(
        photo, (10, 10), examples=draw_examples(woody, 40)
    ).mean() == pytest.approx(10, abs=4)


@pytest.mark.parametrize("settings", [{}, {"classes": 30}])
def test_random_labels_score_at_chance_level_and_log_a_warning(settings, caplog):
    photo, woody = make_noisy_photo(0.5)
    cells, labels = draw_examples(woody, 100)
    examples = cells, np.random.default_rng(2).permutation(labels)
    scores = cover_fraction(photo, (10, 10), examples=examples, **settings).details.examples
    assert scores.accuracy < 0.6
    assert len(scores.missed.rows()) == round(200 * (1 - scores.accuracy))
    assert "cover is uncertain" in caplog.text
