"""The layouts of a species table, its join to the plots, and its errors."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain.core import InputError
from landgrain.core.api.inputs import load_inputs
from landgrain.core.feedback import Feedback
from landgrain.core.vector.input_table import read_table
from landgrain.core.workflows.map_communities.settings import CommunitySettings
from landgrain.core.workflows.map_communities.species_input import read_species, sum_by_group

IMAGE = np.random.default_rng(0).random((1, 8, 8))
PLOTS = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": [1.5, 2.5, 3.5], "plot": [7.0, 8.0, 10.0]})
EXPECTED = {"Carex": [1.5, 0, 20], "Poa": [0, 3, 0.25]}
WIDE = "plot,Carex,Poa\n7,1.5,0\n8,0,3\n10,20,0.25\n"
LONG = "plot,species,cover\n7,Carex,1.5\n8,Poa,3\n10,Carex,20\n10,Poa,0.25\n"


def read_matrix(species, plots=PLOTS, **options):
    """Return the `SpeciesMatrix` that is read from the table `species` for `plots`."""
    settings = CommunitySettings(image=IMAGE, plots=plots, species=species, **options)
    return read_species(load_inputs(settings, Feedback()))


def to_columns(matrix):
    """Return the abundances of the `SpeciesMatrix` as a list for each species name."""
    return dict(zip(matrix.species, matrix.abundances.T.tolist(), strict=True))


@pytest.fixture
def read_csv_text(tmp_path):
    """A function that reads CSV text as the species table of PLOTS, and returns its columns."""

    def read_text(text, **options):
        (tmp_path / "species.csv").write_text(text, encoding="utf-8")
        return to_columns(read_matrix(tmp_path / "species.csv", **{"id_field": "plot"} | options))

    return read_text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (WIDE, {}),
        (WIDE, {"id_field": None}),
        ("Carex;PLOT ;Poa\n20;010;0,25\n1,5;007;\n;8.0;3\n;;\n", {}),
        ("\ufeffplot\tCarex\tPoa\n7\t1.5\t.\n8\t-\t3\n10\t20\t0.25\n", {}),
        ('"","Carex","Poa"\n"7",1.5,NA\n"8",NA,3\n"10",20,0.25\n', {}),
        ("Carex,Poa,nr\n1.5,0,7\n0,3,8\n20,0.25,10\n", {"table_id_field": "nr"}),
        ("plot,Carex,Poa,who\n7,1.5,0,A\n8,0,3,B\n10,20,0.25,A\n", {"ignore_fields": "who"}),
        ("species,10,8,7\nCarex,20,,1.5\nPoa,0.25,3,\n", {}),
        ("plot,10,8,7\nCarex,20,,1.5\nPoa,0.25,3,\n", {}),
        ('"","plot","Carex","Poa"\n"1",7,1.5,0\n"2",8,0,3\n"3",10,20,0.25\n', {}),
        (LONG, {}),
        (LONG.replace("species,cover", "Art,Deckung").replace("10,Poa", "10.0,poa "), {}),
        (LONG + "7,Poa,\n8,Carex,\n", {}),
        (LONG.replace("\n", ",2020\n").replace("cover,2020", "cover,year"), {}),
    ],
)
def test_every_layout_gives_the_same_matrix(read_csv_text, text, options):
    assert read_csv_text(text, **options) == EXPECTED


@given(st.integers(0, 10_000), st.sampled_from(["wide", "transposed", "long"]))
def test_shuffled_data_frames_give_the_original_matrix(seed, layout):
    random = np.random.default_rng(seed)
    values = random.integers(0, 4, (3, 5)) * random.random((3, 5))
    names = ["Poa", "x 'y'", "<b>", "Ilex", "Acer"]
    frame = pd.DataFrame(values, pd.Index(["07", "8", "10.0"], name="plot"), names)
    frame = frame.iloc[random.permutation(3), random.permutation(5)]
    if layout == "transposed":
        frame = frame.T
    elif layout == "long":
        frame = frame.reset_index().melt("plot", var_name="taxon").sample(frac=1, random_state=seed)
    actual = to_columns(read_matrix(frame, id_field="plot"))
    assert actual == dict(zip(names, values.T.tolist(), strict=True))


def test_fields_mappings_and_frames_without_ids_have_a_row_for_each_plot():
    cells = np.array([[1, 1], [2, 2], [3, 3]])
    assert to_columns(read_matrix(EXPECTED, cells)) == EXPECTED
    assert to_columns(read_matrix(pd.DataFrame(EXPECTED, [9, 4, 5]), cells)) == EXPECTED
    assert to_columns(read_matrix(None, PLOTS.assign(**EXPECTED), fields=[*EXPECTED])) == EXPECTED
    with pytest.raises(InputError, match="3 rows for 2 plots"):
        read_matrix(EXPECTED, cells[:2])
    with pytest.raises(InputError, match="in another order"):
        read_matrix(pd.DataFrame(EXPECTED)[::-1])
    with pytest.raises(InputError, match="not species: plot_id"):
        read_matrix(EXPECTED | {"plot_id": [1, 2, 3]}, cells)
    with pytest.raises(InputError, match="FIELDS has plot, which seems to be a plot id"):
        read_matrix(None, PLOTS.assign(**EXPECTED), fields=["plot", *EXPECTED])
    with pytest.raises(InputError, match="Give either"):
        read_matrix(EXPECTED, fields=["plot"])


def test_a_list_of_species_is_presence_and_a_row_without_one_is_an_empty_plot(read_csv_text):
    actual = read_csv_text("plot,name\n7,Carex\n7,Poa\n8,\n10,Poa\n")
    assert actual == {"Carex": [1, 0, 0], "Poa": [1, 0, 1]}


def test_species_codes_need_species_field(read_csv_text):
    text = "plot,code,n\n7,101,2\n7,102,3\n8,101,4\n10,102,5\n"
    with pytest.raises(InputError, match=r"more than one row for plots: 7\..*SPECIES_FIELD"):
        read_csv_text(text)
    assert read_csv_text(text, species_field="code") == {"101": [2, 4, 0], "102": [3, 0, 5]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("7,1,0\n8,,\n10,0,2\n", np.nan), ("7,1,\n8,,\n10,,2\n", 0)],
)
def test_a_blank_plot_is_unsurveyed_only_if_absences_are_zeros(
    read_csv_text, caplog, text, expected
):
    with caplog.at_level(logging.WARNING):
        np.testing.assert_equal(read_csv_text(f"plot,Carex,Poa\n{text}")["Poa"], [0, expected, 2])
    assert "plots 8 have only blanks" in caplog.text


def test_unmatched_decides_about_plots_without_rows(read_csv_text):
    """A plot that the species table lacks raises, is empty or is skipped, as UNMATCHED selects."""
    text = LONG.replace("8,Poa,3\n", "")
    with pytest.raises(InputError, match=r"lacks the plots 8\. Set UNMATCHED=empty"):
        read_csv_text(text)
    assert read_csv_text(text, unmatched="empty")["Poa"] == [0, 0, 0.25]
    mistyped = LONG.replace("8,Poa", "88,Poa")
    np.testing.assert_equal(read_csv_text(mistyped, unmatched="skip")["Poa"], [0, np.nan, 0.25])
    with pytest.raises(InputError, match="ids of SPECIES: 88"):
        read_csv_text(mistyped, unmatched="empty")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("8,", "9,"), r"lacks the plots 8\. No plot has these ids of SPECIES: 9\."),
        ("plot,Carex,Poa\n7,+,r\n8,2a,3\n10,1,5\n", r"'\+', '2a', 'r'.*Carex in plot 7.*Braun"),
        (LONG.replace("1.5", "+"), r"'\+'.*Carex in plot 7.*Braun-Blanquet"),
        (WIDE.replace("20", "<1"), "text among its abundances: '<1'. See Carex in plot 10"),
        (WIDE.replace("20", "-9999"), "nodata codes.*'-9999'"),
        (WIDE.replace("20", "999"), "nodata codes.*'999'"),
        ("plot;Carex;Poa\n7;1.250;980\n8;0;3\n10;2;0\n", "decimal or thousands.*'1.250'"),
        (WIDE + "007,1,1\n", "more than one row for plots: 7, 007"),
        (WIDE + ",1,1\n", "is empty in rows 5"),
        (WIDE.replace("Poa", "Carex"), "more than one column named Carex"),
        (WIDE.replace("Poa", "carex"), "more than once: Carex, carex"),
        (WIDE.replace("Poa", "Total"), "not species: Total.*IGNORE_FIELDS"),
        ("species,7,8,10\nCarex,1,2,3\nPoa,1,0,3\nelevation,9,9,9\n", "not species: elevation"),
        ("code,7,8,10\n7,1,2,3\n8,1,0,3\n10,0,0,1\n", "Both the header and the first column"),
        ("nr,Carex,Poa\nA,1,2\nB,2,1\nC,0,1\n", "no column plot.*TABLE_ID_FIELD"),
        (LONG + "7,carex,2\n", "more than once in a plot: 7: Carex"),
        (LONG.replace("1.5", ""), "without an abundance: 7: Carex"),
        (LONG.replace("8,Poa", "8,"), "without a species name, in plots 8"),
        ("plot,species,a,b\n7,Poa,1,2\n7,Ilex,1,2\n8,Poa,1,2\n10,Poa,1,2\n", "Set VALUE_FIELD"),
        ("plot,Carex,Poa,Gesamt\n7,1,2,3\n8,4,1,5\n10,0,9,9\n", "Gesamt is the sum"),
        ("plot,Carex,Poa,S\n7,5,7,2\n8,4,0,1\n10,0,0,0\n", "S is the sum or the number"),
        ("plot,Carex,Poa\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_invalid_table_raises_an_error_that_lists_the_cause(read_csv_text, text, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(text)


def test_plot_ids_must_be_present_and_distinct_also_between_training_and_test_plots(read_csv_text):
    with pytest.raises(InputError, match="same plot: 7, 07"):
        read_csv_text(WIDE, plots=PLOTS.assign(plot=["7", "07", "10"]))
    with pytest.raises(InputError, match="is empty in features 1"):
        read_csv_text(WIDE, plots=PLOTS.assign(plot=["7", None, "10"]))
    with pytest.raises(InputError, match="same plot: 10"):
        read_csv_text(WIDE, test_plots=PLOTS[2:])
    assert read_csv_text(WIDE, plots=PLOTS[:2], test_plots=PLOTS[2:]) == EXPECTED


def test_groups_sum_abundances_and_unite_presences():
    columns = {"Carex": [1, 0, 0], "Poa": [1, 1, 0], "Salix": [0, 0, 1], "absent": [0, 0, 0]}
    groups = {"carex": "grass", "Poa": "Grass ", "Salix": "shrub", "Ilex": "tree", "Zea": "grass"}
    table = read_table(groups, "GROUPS")
    presence = read_matrix(columns)
    assert to_columns(sum_by_group(presence, table, None)) == {
        "grass": [1, 1, 0],
        "shrub": [0, 0, 1],
    }
    cover = presence._replace(abundances=10 * presence.abundances)
    assert to_columns(sum_by_group(cover, table, None))["grass"] == [20, 10, 0]
    with pytest.raises(InputError, match="no group for Carex, Salix"):
        sum_by_group(cover, read_table({"Poa": "grass"}, "GROUPS"), None)
    with pytest.raises(InputError, match="more than one group for Poa"):
        sum_by_group(cover, read_table(groups | {"poa": "moss"}, "GROUPS"), None)
