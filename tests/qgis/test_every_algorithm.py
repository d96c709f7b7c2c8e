"""Properties of raster inputs and outputs that every mapping algorithm must have."""

import re

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsApplication

from tests.support.algorithm_cases import (
    ORIGIN_X,
    ORIGIN_Y,
    ROW_WITH_MOST_PLOTS,
    AlgorithmCase,
    assert_all_nodata_input_is_rejected,
    assert_failure_preserves_existing_output,
    generate_storage_variants,
)
from tests.support.running import TABLE_ALGORITHMS

ALGORITHMS = (
    "glcmtextures",
    "structuraldiversity",
    "kmeans",
    "upscaleplots",
    "representativeness",
    "texturemodels",
    "woodycover",
    "classify",
    pytest.param("mapcommunities", marks=pytest.mark.slow),
    "landuseproxy",
    "applymodel",
    "coverfraction",
    "evaluateproxy",
    "polygontextures",
    "timeseries",
)


@pytest.fixture(params=ALGORITHMS)
def case(request, run, tmp_path):
    """An `AlgorithmCase` for each of `ALGORITHMS`, with GDAL exceptions enabled."""
    with gdal.ExceptionMgr():
        yield AlgorithmCase(request.param, run, tmp_path)


def test_output_is_independent_of_input_storage(case):
    expected = case.compute_output(case.clean_path)
    for layer in generate_storage_variants(case):
        np.testing.assert_equal(case.compute_output(layer), expected, str(layer))


def test_south_up_input_gives_the_same_values_at_the_same_coordinates(case):
    south_up_path = case.write_raster(
        "south", case.fill_collar(np.nan)[:, ::-1], "f4", (ORIGIN_X, 30, 0, ORIGIN_Y - 1200, 0, 30)
    )
    actual = case.compute_output(south_up_path)
    uses_input_grid = case.algorithm not in ("coverfraction", *TABLE_ALGORITHMS)
    np.testing.assert_equal(
        actual[:, ::-1] if uses_input_grid else actual, case.compute_output(case.clean_path)
    )


def test_all_nodata_input_is_rejected(case):
    assert_all_nodata_input_is_rejected(case)


def test_single_row_input_gives_an_output_or_a_clear_error(case):
    single_row_path = case.write_raster(
        "row",
        case.cells[:, [ROW_WITH_MOST_PLOTS]],
        "f4",
        (ORIGIN_X, 30, 0, ORIGIN_Y - 30 * ROW_WITH_MOST_PLOTS, 0, -30),
    )
    if case.algorithm in (
        "upscaleplots",
        "texturemodels",
        "woodycover",
        "classify",
        "mapcommunities",
    ):
        assert "at least 8" in case.run.get_error_message(**case.build_arguments(single_row_path))
    elif case.algorithm == "coverfraction":
        assert "No reference overlaps" in case.run.get_error_message(
            **case.build_arguments(single_row_path)
        )
    else:
        assert len(case.compute_output(single_row_path))


def test_extent_crops_the_output_and_inputs_are_never_overwritten(case):
    if case.algorithm in TABLE_ALGORITHMS:
        assert "also an input" in case.run.get_error_message(
            **case.build_arguments(
                case.clean_path, OUTPUT=case.parameters.get("SITES") or case.parameters["POLYGONS"]
            )
        )
        return
    cell_size_ratio = 2 if case.algorithm == "coverfraction" else 1
    cropped = case.compute_output(
        case.clean_path,
        EXTENT=f"{ORIGIN_X + 300},{ORIGIN_X + 900},{ORIGIN_Y - 600},{ORIGIN_Y - 120} [EPSG:32736]",
        THREADS=1,
    )
    np.testing.assert_array_equal(
        cropped,
        case.compute_output(case.clean_path)[
            :,
            4 // cell_size_ratio : 20 // cell_size_ratio,
            10 // cell_size_ratio : 30 // cell_size_ratio,
        ],
    )
    assert "also an input" in case.run.get_error_message(
        **case.build_arguments(case.clean_path, OUTPUT=case.clean_path)
    )
    assert ".tif" in case.run.get_error_message(
        **case.build_arguments(case.clean_path, OUTPUT=case.directory / "output.img")
    )


def test_report_contains_no_raw_parameter_names(case):
    algorithm = QgsApplication.processingRegistry().algorithmById(f"landgrain:{case.algorithm}")
    names = {parameter.name() for parameter in algorithm.parameterDefinitions()}
    report_path = case.directory / "report.html"
    case.compute_output(case.clean_path, REPORT=report_path)
    assert report_path.exists() == ("REPORT" in names)
    text = (
        re.sub(r'src="[^"]*"', "", report_path.read_text(encoding="utf-8"))
        if report_path.exists()
        else ""
    )
    assert not names & {*re.findall(r"\w{4,}", text)}


def test_cancellation_or_corrupt_block_preserves_existing_output(case):
    assert_failure_preserves_existing_output(case)
