"""Detection of whether a reference holds percent, fractions, or something other than cover."""

import numpy as np
import pytest

from landgrain.core import InputError, cover_fraction, woody_cover
from tools.files import write_raster

VALUES = np.random.default_rng(0).random((40, 40))


def write_reference(path, values, name=""):
    """Write 40 by 40 `values` as a float32 GeoTIFF with band description `name`. Return `path`."""
    return write_raster(path, values.astype("f4"), (0, 1, 0, 40, 0, -1), None, [name])


@pytest.mark.parametrize(
    ("max_value", "name", "is_cover"),
    [
        (88, "", False),
        (30, "height_95th_percentile", False),
        (30, "percent_shrub", True),
        (100, "", True),
    ],
)
def test_reference_without_woody_or_threshold_must_be_unambiguously_percent(
    tmp_path, max_value, name, is_cover
):
    """Without the parameters WOODY or THRESHOLD, the reference must clearly hold percent cover."""
    path = write_reference(tmp_path / "reference.tif", max_value * VALUES, name)
    if is_cover:
        np.testing.assert_allclose(cover_fraction(path, path)[0], max_value * VALUES, atol=1e-3)
    else:
        with pytest.raises(InputError, match="THRESHOLD for heights"):
            cover_fraction(path, path)


def test_percent_that_is_declared_as_a_fraction_raises_input_error():
    cover = (150 * VALUES - 50).clip(0)
    with pytest.raises(InputError, match="COVER_UNITS to percent"):
        cover_fraction(cover, (40, 40), cover_units="fraction")
    plots = np.column_stack([np.arange(40), np.arange(40)])
    with pytest.raises(InputError, match="COVER_UNITS to percent"):
        woody_cover(VALUES, plots=plots, fields={"cover": cover.diagonal()}, units="fraction")


def test_units_parameter_acts_as_cover_units_and_conflicting_values_raise():
    options = {"method": "kriging", "samples": 40, "threads": 1}
    result = woody_cover(VALUES, VALUES, units="fraction", **options)
    assert result[0].mean() == pytest.approx(100 * VALUES.mean(), abs=1)
    with pytest.raises(InputError, match="UNITS is m"):
        woody_cover(VALUES, VALUES, units="m")
    with pytest.raises(InputError, match="but COVER_UNITS is percent"):
        woody_cover(VALUES, VALUES, units="fraction", cover_units="percent")
