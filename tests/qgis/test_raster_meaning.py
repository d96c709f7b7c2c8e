"""Interpretation of raster metadata: units, palettes, longitudes, names and formats."""

import zipfile

import numpy as np
import pytest
from osgeo import gdal

from tests.support.inputs.nodata_detection import make_smooth_field
from tests.support.inputs.raster_inputs import gdal_exceptions  # noqa: F401
from tests.support.inputs.raster_meaning import (  # noqa: F401
    FINE_TRANSFORM,
    HEIGHTS,
    X,
    Y,
    global_rasters,
    read_stack,
)
from tools.files import make_point_wkts, read_raster, write_raster, write_vector


def set_band_properties(path, **setters):
    """Call GDAL setters on band 1, as in `SetUnitType="m"`, and return `path`."""
    with gdal.Open(str(path), gdal.GA_Update) as dataset:
        for name, value in setters.items():
            getattr(dataset.GetRasterBand(1), name)(value)
    return path


def compute_percent_cover(woody):
    """Return 100 times the mean of `woody` in 10 x 10 blocks, with shape (1, 9, 11)."""
    return 100 * woody.reshape(1, 9, 10, 11, 10).mean(axis=(2, 4))


@pytest.fixture
def write_reference(tmp_path):
    """A function that writes `cells` as a fine raster, and returns the GRID and REFERENCE
    parameters of coverfraction.
    """

    def write_inputs(cells, nodata=None, **setters):
        """Write both rasters. `setters` are passed to `set_band_properties`."""
        fine = write_raster(tmp_path / "fine.tif", cells, FINE_TRANSFORM, nodata=nodata)
        grid = write_raster(tmp_path / "grid.tif", np.ones((9, 11), "u1"))
        return {"GRID": grid, "REFERENCE": [set_band_properties(fine, **setters)]}

    return write_inputs


@pytest.mark.parametrize(
    "cells",
    [
        HEIGHTS,
        HEIGHTS.astype("u1"),
        5 * HEIGHTS,
        make_smooth_field(1, 7, "u1"),
        10 * make_smooth_field(1, 10, "u1"),
    ],
    ids=["metres", "integer metres", "feet", "classes", "classes in tens"],
)
def test_height_or_class_reference_without_threshold_or_woody_is_rejected(
    run, write_reference, cells
):
    """A raster of heights needs the parameter THRESHOLD, and one of classes needs WOODY."""
    error_message = run.get_error_message("coverfraction", **write_reference(cells))
    assert all(name in error_message for name in ("fine", "THRESHOLD", "WOODY", "COVER_UNITS"))


def test_detected_or_declared_percent_cover_needs_no_threshold(run, write_reference):
    cover, sparse = make_smooth_field(-30, 130, "f4").clip(0, 100), make_smooth_field(0, 30, "f4")
    for cells, parameters in [
        (cover, {}),
        (sparse, {"COVER_UNITS": "percent"}),
    ]:
        actual = run.read_output("coverfraction", **write_reference(cells), **parameters)
        np.testing.assert_allclose(actual, compute_percent_cover(cells) / 100, atol=1e-3)
    actual = run.read_output("coverfraction", **write_reference(sparse, SetUnitType="%"))
    np.testing.assert_allclose(actual, compute_percent_cover(sparse) / 100, atol=1e-3)


@pytest.mark.parametrize(
    ("unit", "metres"), [("ft", 0.3048), ("US survey foot", 0.3048), ("cm", 0.01), ("metre", 1)]
)
def test_height_threshold_is_in_metres_when_the_band_declares_a_length_unit(
    run, write_reference, unit, metres
):
    actual = run.read_output(
        "coverfraction", **write_reference(HEIGHTS / metres, SetUnitType=unit), THRESHOLD=2
    )
    np.testing.assert_allclose(actual, compute_percent_cover(HEIGHTS >= 2), atol=1e-3)


def test_zero_as_nodata_is_rejected_where_it_hides_open_ground(run, write_reference):
    """A canopy reference that declares 0 as nodata would omit treeless cells and inflate cover."""
    error_message = run.get_error_message(
        "coverfraction", **write_reference(HEIGHTS, nodata=0), THRESHOLD=2
    )
    assert "nodata value of fine is 0" in error_message
    mask = write_reference(np.uint8(HEIGHTS > 2), nodata=0)
    assert "nodata value of fine is 0" in run.get_error_message("coverfraction", **mask, WOODY="1")
    classes = make_smooth_field(1, 5, "u1")
    classes[:, :10] = 0
    actual = run.read_output("coverfraction", **write_reference(classes, nodata=0), WOODY="3")
    np.testing.assert_allclose(actual[:, 1:], compute_percent_cover(classes == 3)[:, 1:], atol=1e-3)


def test_shuffled_palette_is_rejected_but_colour_ramps_and_classes_are_accepted(run, tmp_path):
    """Values that only index a photo's colour table are not measurements, and are an error."""

    def write_paletted_raster(cells, colours):
        table = gdal.ColorTable()
        for index, colour in enumerate(colours.tolist()):
            table.SetColorEntry(index, tuple(colour))
        return set_band_properties(write_raster(tmp_path / "in.tif", cells), SetColorTable=table)

    rng, cover = np.random.default_rng(0), make_smooth_field(0, 100, "u1")
    ramp = np.linspace((250, 240, 200), (0, 90, 20), 101).astype(np.int64)
    np.testing.assert_array_equal(read_stack(write_paletted_raster(cover, ramp)), cover)
    order = rng.permutation(101).astype("u1")
    shuffled_path = write_paletted_raster(order[cover], ramp[order.argsort()])
    assert "palette" in run.get_error_message("glcmtextures", INPUT=shuffled_path)
    classes = rng.integers(30, size=(15, 18), dtype="u1").repeat(6, 0).repeat(6, 1)[None]
    np.testing.assert_array_equal(
        read_stack(write_paletted_raster(classes, rng.integers(256, size=(30, 3)))), classes
    )


def test_plots_at_negative_longitudes_are_sampled_from_a_0_to_360_degree_raster(
    run, tmp_path, global_rasters
):
    rng = np.random.default_rng(0)
    rows, cols = rng.integers(10, 80, 40), rng.integers(0, 90, 40)
    shapes = make_point_wkts(rows, cols, (-180, 2, 0, 90, 0, -2))
    values = read_raster(global_rasters[0])[0, rows, cols]
    plots = write_vector(tmp_path / "plots.gpkg", shapes, "EPSG:4326", mass=values)
    actual = run.read_output(
        "upscaleplots", INPUT=[global_rasters[1]], PLOTS=plots, FIELDS=["mass"]
    )
    assert np.corrcoef(actual[0].ravel(), read_raster(global_rasters[1]).ravel())[0, 1] > 0.9


@pytest.mark.parametrize("order", [1, -1])
def test_log_reports_the_area_lost_to_a_small_overlap(run, tmp_path, order):
    scene = write_raster(tmp_path / "scene.tif", make_smooth_field(0, 1, "f4"))
    beside = write_raster(
        tmp_path / "soil.tif", make_smooth_field(0, 1, "f4"), (X + 2970, 30, 0, Y, 0, -30)
    )
    run("kmeans", INPUT=[scene, beside][::order])
    first, second = ["scene", "soil"][::order]
    assert f"90% of {first} is left out" in run.log
    assert f"{second} covers the least" in run.log


def test_raster_with_ground_control_points_and_an_identity_geotransform_is_rejected(run, tmp_path):
    path = tmp_path / "tied.vrt"
    with gdal.Translate(str(path), str(write_raster(tmp_path / "raw.tif", HEIGHTS))) as dataset:
        dataset.SetGeoTransform((0, 1, 0, 0, 0, 1))
        control_points = [
            gdal.GCP(31 + x / 1e3, -y / 1e3, 0, x, y) for x, y in [(0, 0), (99, 0), (0, 80)]
        ]
        dataset.SetGCPs(control_points, dataset.GetProjection())
    assert "Warp it first" in run.get_error_message("glcmtextures", INPUT=path)


def test_netcdf_file_can_be_stacked(run, tmp_path):
    paths = [
        write_raster(tmp_path / f"{index}.tif", cells, (31, 0.01, 0, -24, 0, -0.01), "EPSG:4326")
        for index, cells in enumerate(make_smooth_field(0, 1, "f4", 2))
    ]
    gdal.Translate(str(tmp_path / "1.nc"), str(paths[1]))
    actual = run.read_output("kmeans", INPUT=[paths[0], tmp_path / "1.nc"])
    np.testing.assert_array_equal(actual, run.read_output("kmeans", INPUT=paths))


def test_zipped_hgt_file_is_read(run, tmp_path):
    heights, path = (
        make_smooth_field(100, 900, ">i2", shape=(1201, 1201)),
        tmp_path / "S25E031.hgt.zip",
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("S25E031.hgt", heights.tobytes())
    np.testing.assert_array_equal(read_stack(path), heights)
    assert run.read_output("kmeans", INPUT=[path], CLUSTERS=2).shape == heights.shape


@pytest.mark.parametrize("algorithm", ["kmeans", "glcmtextures"])
def test_a_file_of_several_variables_is_rejected_with_their_names(run, tmp_path, algorithm):
    path = tmp_path / "climate.nc"
    gdal.Translate(
        str(path), str(write_raster(tmp_path / "two.tif", make_smooth_field(0, 1, "f4", 2)))
    )
    assert "variables (Band1, Band2)" in run.get_error_message(algorithm, INPUT=path)
