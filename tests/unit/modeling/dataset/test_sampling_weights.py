import numpy as np
import pytest

from landgrain.core import InputError, upscale_plots
from landgrain.core.modeling.dataset.metrics import compute_score
from landgrain.core.vector.features import build_cell_features
from tests.support.inputs.plot_values import BIOMASS, FAST_OPTIONS, IMAGE, PLOTS, read_plots

WEIGHTS = np.linspace(1, 9, 30)


def make_layer(cells, label, **columns):
    """Return plot Features at `cells`, with biomass as field y and the extra `columns`."""
    return build_cell_features(cells, label).with_columns(
        {"y": read_plots(BIOMASS, cells), **columns}
    )


def get_validation_weights(columns, test_columns, **options):
    """Fit a model, and return the sampling weights of its training and test plots.

    `columns` and `test_columns` are the extra fields of each layer. An unweighted layer gives None.
    """
    plots = make_layer(PLOTS[:30], "plots", **columns)
    tests = make_layer(PLOTS[30:], "tests", **test_columns)
    result = upscale_plots(IMAGE, plots, ["y"], test_plots=tests, **FAST_OPTIONS, **options)
    validation = result.details.validation
    return validation.samples.weights, validation.tests[0].samples.weights


@pytest.mark.parametrize(
    "columns",
    [{"Weight": WEIGHTS, "Order": ["Poales"] * 30}, {"weight": WEIGHTS, "order": range(1, 31)}],
)
def test_fields_named_weight_and_order_are_not_used_as_sampling_weights(columns):
    assert get_validation_weights(columns, columns) == (None, None)


def test_weight_field_applies_to_each_layer_that_has_it():
    weights, test_weights = get_validation_weights(
        {}, {"hectares": WEIGHTS}, weight_field="hectares"
    )
    assert weights is None
    np.testing.assert_array_equal(test_weights, WEIGHTS)
    weights, test_weights = get_validation_weights(
        {"hectares": WEIGHTS}, {}, weight_field="hectares"
    )
    assert test_weights is None
    np.testing.assert_array_equal(weights, WEIGHTS)
    with pytest.raises(InputError, match="WEIGHT_FIELD"):
        get_validation_weights({}, {}, weight_field="hectares")


def test_integer_weights_score_like_repeated_plots():
    observed, estimated = np.random.default_rng(0).normal(size=(2, 12))
    weights = np.arange(12) % 4
    expected = compute_score(observed.repeat(weights), estimated.repeat(weights))
    assert compute_score(observed, estimated, weights) == pytest.approx((9, *expected[1:]))
