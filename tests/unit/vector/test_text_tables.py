"""Each CSV dialect gives the same features, and each malformed file gives a specific error."""

import numpy as np
import pytest

from landgrain.core import InputError
from landgrain.core.raster.grid import Grid
from landgrain.core.vector.locating import locate_features
from landgrain.core.vector.reading import read_features
from tests.support.inputs.layer_files import TABLE_FORMS
from tests.support.inputs.plot_tables import CELLS, COVER, LAT, LON, X, Y, grid, image  # noqa: F401
from tools.files import get_crs_wkt

XY = f"{X[0]},{Y[0]}"


@pytest.fixture
def read_text(tmp_path, grid):
    """Return a function that writes text to plots.csv and reads that file as Features."""

    def read_text(text, encoding="utf-8", grid=grid):
        (tmp_path / "plots.csv").write_bytes(text.encode(encoding))
        return read_features(tmp_path / "plots.csv", "plots", grid)

    return read_text


@pytest.mark.parametrize("form", TABLE_FORMS)
def test_each_csv_dialect_gives_the_same_features(read_text, grid, form):
    plots = read_text(TABLE_FORMS[form])
    assert plots.ids == list(range(1, 13))
    np.testing.assert_array_equal(np.vstack(locate_features(plots, grid, 1)[1]), CELLS)
    np.testing.assert_array_equal(plots.read_numbers("cover"), COVER)


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "utf-16"])
def test_csv_that_is_not_utf8_is_rejected(read_text, encoding):
    text = f"x,y,class\n{XY},степь\n"
    assert read_text(text).read_labels("class") == ["степь"]
    with pytest.raises(InputError, match=r"encoding of plots \(plots.csv\) is not UTF-8"):
        read_text(text, encoding)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("12,5", "Line 4 of plots has 4 values for 3 columns"),
        ('"12', "Line 4 of plots is not valid CSV"),
        ("1.250", r"feature 2 \(line 4\) is '1.250', which may be either 1.25 or 1250"),
    ],
)
def test_csv_parse_error_includes_the_line_number(read_text, row, message):
    with pytest.raises(InputError, match=message):
        read_text(f"Title\nx,y,mass\n{XY},980\n{XY},{row}\n{XY},7\n").read_numbers("mass")


@pytest.mark.parametrize(
    ("delimiter", "value", "other", "expected"),
    [
        (",", "1.234", "7", 1.234),
        (";", "1.234", "7", None),
        (";", "1.234", "6.5", 1.234),
        (";", "1.234", "6,5", None),
        (";", "1,234", "6,5", 1.234),
        (",", '"1,234"', "6.5", None),
        (",", "1.234", '"6,5"', None),
    ],
)
def test_number_with_three_decimals_needs_evidence_of_the_decimal_separator(
    read_text, delimiter, value, other, expected
):
    rows = [("x", "y", "mass", "ph"), (str(X[0]), str(Y[0]), value, other)]
    plots = read_text("\n".join(map(delimiter.join, rows)))
    if expected is None:
        with pytest.raises(InputError, match="may be either"):
            plots.read_numbers("mass")
    else:
        assert plots.read_numbers("mass").tolist() == [expected]


def test_duplicate_column_name_is_rejected_but_names_differing_in_case_are_distinct(read_text):
    plots = read_text(f"x,y,mass,mass,Cover,cover\n{XY},1,2,3,4\n")
    assert (plots.read_numbers("Cover").tolist(), plots.read_numbers("cover").tolist()) == (
        [3],
        [4],
    )
    with pytest.raises(InputError, match=r"no field mass.*mass_2, mass_3"):
        plots.read_numbers("mass")


def test_wkt_takes_the_crs_of_a_prj_file(read_text, grid, tmp_path):
    (tmp_path / "plots.prj").write_text(get_crs_wkt("EPSG:4326"))
    plots = read_text(f"Title\nid;WKT\n1;POINT ({LON[0]} {LAT[0]})\n2;lost\n")
    _, cells, reasons = locate_features(plots, grid, 1)
    assert (cells[0].tolist(), reasons) == ([CELLS[0].tolist()], ["", "no geometry"])


def test_coordinates_valid_as_both_metres_and_degrees_require_lon_lat_column_names(read_text):
    world = Grid(400, 400, (-2e7, 1e5, 0, 2e7, 0, -1e5), get_crs_wkt("EPSG:3857"))
    with pytest.raises(InputError, match="Name them lon and lat"):
        read_text("x,y\n31.5,-24.5\n", grid=world)
    for text in ("lon,lat\n31.5,-24.5\n", "x,y\n3506564,-2814455\n"):
        assert locate_features(read_text(text, grid=world), world, 1)[1][0].tolist() == [[228, 235]]
    with pytest.raises(InputError, match="not georeferenced"):
        read_text("lon,lat\n31.5,24.5\n", grid=Grid(40, 40))
