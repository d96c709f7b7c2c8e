"""Cover from chosen examples gets a confidence interval only from a probability sample."""

import logging

import numpy as np
import pytest
from scipy import ndimage

from landgrain.core import cover_fraction, estimate_totals, woody_cover
from landgrain.core.vector.features import build_cell_features

RANDOM = np.random.default_rng(0)
HEIGHTS = ndimage.gaussian_filter(RANDOM.normal(size=(120, 120)), 5)
HEIGHTS /= HEIGHTS.std()
PHOTO = HEIGHTS + RANDOM.normal(0, 0.2, (2, 120, 120))
COVER = 100 * (HEIGHTS > 0.6).reshape(30, 4, 30, 4).mean(axis=(1, 3))
IMAGE = PHOTO.reshape(2, 30, 4, 30, 4).mean(axis=(2, 4))
# CELLS holds only very high and very low HEIGHTS, so it does not constrain the decision boundary.
CELLS = np.vstack(
    [RANDOM.choice(np.argwhere(mask), 15) for mask in (HEIGHTS > 1.2, HEIGHTS < -1.2)]
)
EXAMPLES = CELLS, np.repeat([1, 0], 15)
OPTIONS = {"examples": EXAMPLES, "method": "kriging", "samples": 100, "threads": 1}


def test_cover_fraction_logs_how_to_get_a_confidence_interval(caplog):
    caplog.set_level(logging.INFO)
    cover_fraction(PHOTO, (30, 30), examples=EXAMPLES, threads=1)
    assert "no confidence interval" in caplog.text
    assert "TEST_PLOTS" in caplog.text


def test_examples_far_from_the_class_boundary_give_a_biased_mean_without_an_interval():
    """Training only on clear-cut cells biases mean cover, so no confidence interval is given."""
    table = estimate_totals(IMAGE, woody_cover(IMAGE, PHOTO, **OPTIONS).details.model)
    assert table["mean"][0] > COVER.mean() + 8
    assert np.isnan([table["lower"][0], table["total_upper"][0]]).all()
    assert "TEST_PLOTS" in table["note"][0]


def test_a_probability_sample_corrects_the_biased_mean():
    cells = np.column_stack(np.divmod(np.random.default_rng(1).choice(900, 150, False), 30))
    columns = {"cover": COVER[tuple(cells.T)], "hectares": np.full(150, 0.09 / 150)}
    test_plots = build_cell_features(cells, "tests").with_columns(columns)
    result = woody_cover(IMAGE, PHOTO, test_plots=test_plots, weight_field="hectares", **OPTIONS)
    table = estimate_totals(IMAGE, result.details.model)
    assert table["plots"][0] == 150  # all test plots are used, even those within the training photo
    assert table["mean"][0] == pytest.approx(COVER.mean(), abs=4)
    assert table["lower"][0] < COVER.mean() < table["upper"][0]
