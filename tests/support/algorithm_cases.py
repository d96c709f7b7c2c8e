"""Small inputs for each algorithm, and variants of how a raster can be stored."""

import re

import numpy as np
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsRasterLayer, QgsRasterRange
from scipy import ndimage

from landgrain.core import kmeans, save_model
from tests.support.running import TABLE_ALGORITHMS, RecordingFeedback
from tools.files import (
    TRANSFORM,
    make_box_wkt,
    make_point_wkts,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)

ORIGIN_X = TRANSFORM[0]
ORIGIN_Y = TRANSFORM[3]
SMOOTH_NOISE = ndimage.gaussian_filter(
    np.random.default_rng(0).normal(size=(3, 40, 50)), (0, 1.5, 1.5)
)
IMAGE = (120 + 150 * SMOOTH_NOISE).round()
# The nodata collar: a triangle in the top left corner.
COLLAR = np.add.outer(np.arange(40), np.arange(50)) < 9
PLOT_ROWS, PLOT_COLUMNS = 8 + 4 * np.array(
    np.divmod(np.random.default_rng(1).choice(49, 12, replace=False), 7)
)
ROW_WITH_MOST_PLOTS = int(np.bincount(PLOT_ROWS).argmax())


class AlgorithmCase:
    """An algorithm with the cells of its raster input and its other parameters.

    `clean_path` is that input as a float32 GeoTIFF, with NaN in the collar.
    """

    def __init__(self, algorithm, run, directory):
        self.algorithm = algorithm
        self.run = run
        self.directory = directory
        plots = write_vector(
            directory / "plots.gpkg",
            make_point_wkts(PLOT_ROWS, PLOT_COLUMNS),
            y=IMAGE[0, PLOT_ROWS, PLOT_COLUMNS] / 3,
            kind=list("ab") * 6,
            sedge=[0, 5, 20] * 4,
        )
        training_parameters = {"PLOTS": plots, "FIELDS": ["y"]}
        save_model(kmeans(IMAGE).details.model, directory / "model.json")
        grid = write_raster(
            directory / "grid.tif", np.zeros((20, 25)), (ORIGIN_X, 60, 0, ORIGIN_Y, 0, -60)
        )
        self.parameters = {
            "glcmtextures": {"WINDOW": 3},
            "upscaleplots": training_parameters | {"CLUSTERS": 2, "POWER": 2},
            "representativeness": {"PLOTS": plots},
            "classify": {"TRAINING": plots, "CLASS_FIELD": "kind"},
            "mapcommunities": {"PLOTS": plots, "FIELDS": ["y", "sedge"]},
            "texturemodels": training_parameters | {"WINDOW": 3, "PERMUTATIONS": 0},
            "woodycover": training_parameters | {"METHOD": "median_cart"},
            "landuseproxy": {
                "TRAINING": write_vector(
                    directory / "area.gpkg",
                    [make_box_wkt(ROW_WITH_MOST_PLOTS, 20, ROW_WITH_MOST_PLOTS + 5, 25)],
                ),
                "CLASSES": 8,
            },
            "timeseries": {"DATES": "2024-03-01,2024-05-01,2024-08-01"},
            "applymodel": {"MODEL": directory / "model.json"},
            "coverfraction": {"GRID": grid, "THRESHOLD": 120},
            "evaluateproxy": {"SITES": plots, "BUFFER": 60},
            "polygontextures": {
                "POLYGONS": write_vector(
                    directory / "stands.gpkg",
                    [make_box_wkt(0, 0, 39, 20), make_box_wkt(9, 9, 30, 45)],
                )
            },
        }.get(algorithm, {})
        self.cells = {"coverfraction": IMAGE[:1], "evaluateproxy": 1.0 * (IMAGE[:1] > 150)}.get(
            algorithm, IMAGE
        )
        self.clean_path = self.write_raster("clean", self.fill_collar(np.nan), "f4")

    def fill_collar(self, value):
        """Return a copy of `cells` with the nodata corner `COLLAR` set to `value`."""
        return np.where(COLLAR, value, self.cells)

    def write_raster(self, name, cells, dtype, *georeferencing, **options):
        """Write `cells` as `dtype` to `name`.tif in the case's directory, and return the path."""
        return write_raster(
            self.directory / f"{name}.tif", cells.astype(dtype), *georeferencing, **options
        )

    def build_arguments(self, layer, **overrides):
        """Return the keyword arguments of `run`, with `layer` as the raster input."""
        name = "REFERENCE" if self.algorithm == "coverfraction" else "INPUT"
        return {"algorithm": self.algorithm, name: layer} | self.parameters | overrides

    def compute_output(self, layer, **overrides):
        """Run the algorithm on `layer`, and return OUTPUT as an array or as table rows."""
        output = self.run(**self.build_arguments(layer, **overrides))["OUTPUT"]
        return read_table(output) if self.algorithm in TABLE_ALGORITHMS else read_raster(output)


def generate_storage_variants(case):
    """Yield the input of `case` with different data types, nodata conventions and formats."""
    yield case.write_raster("infinite", case.fill_collar(np.inf), "f8")
    yield case.write_raster("lowest", case.fill_collar(np.finfo("f4").min), "f4", nodata=-3.4e38)
    yield case.write_raster(
        "fill", case.fill_collar(-9999), "i2", options=["BLOCKYSIZE=999", "COMPRESS=LZW"]
    )

    scaled = case.write_raster("scaled", case.fill_collar(0) * 4 + 8, "u2")
    with gdal.Open(str(scaled), gdal.GA_Update) as dataset:
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.uint8(255) * ~COLLAR)
        for band_number in range(1, len(case.cells) + 1):
            dataset.GetRasterBand(band_number).SetScale(0.25)
            dataset.GetRasterBand(band_number).SetOffset(-2)
    yield scaled

    alpha = np.concatenate([case.cells, 255 * ~COLLAR[None]])
    yield case.write_raster("alpha", alpha, "u1", options=["ALPHA=YES"])
    if len(case.cells) == 3:
        yield case.write_raster("collar", case.fill_collar(0), "u1")

    layer = QgsRasterLayer(str(case.write_raster("bare", case.fill_collar(999), "i2", crs=None)))
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32736"))
    for band_number in range(1, len(case.cells) + 1):
        layer.dataProvider().setUserNoDataValue(band_number, [QgsRasterRange(999, 999)])
    yield layer

    for name, driver in (("virtual.vrt", "VRT"), ("envi.dat", "ENVI")):
        gdal.Translate(str(case.directory / name), str(case.clean_path), format=driver)
        yield case.directory / name


def assert_failure_preserves_existing_output(case):
    """Assert that neither a cancellation nor a corrupt input block changes an existing OUTPUT."""
    output_path = (
        case.directory / "été 1" / ("map.gpkg" if case.algorithm in TABLE_ALGORITHMS else "map.tif")
    )
    output_path.parent.mkdir()
    output_path.write_bytes(b"earlier")
    log = RecordingFeedback()
    log.progressChanged.connect(lambda percent: percent > 99 and log.cancel())
    assert not case.run(**case.build_arguments(case.clean_path, OUTPUT=output_path, feedback=log))

    damaged = case.write_raster(
        "damaged", case.cells, "f4", options=["COMPRESS=DEFLATE", "BLOCKYSIZE=8"]
    )
    with gdal.Open(str(damaged)) as dataset:
        block_offset = int(dataset.GetRasterBand(1).GetMetadataItem("BLOCK_OFFSET_0_2", "TIFF"))
    with damaged.open("r+b") as file:
        file.seek(block_offset)
        file.write(b"\xff" * 12)
    assert "Cannot read damaged" in case.run.get_error_message(
        **case.build_arguments(damaged, OUTPUT=output_path)
    )
    assert [path.read_bytes() for path in output_path.parent.iterdir()] == [b"earlier"]


def assert_all_nodata_input_is_rejected(case):
    message = case.run.get_error_message(
        **case.build_arguments(
            case.write_raster("empty", np.zeros_like(case.cells), "u1", nodata=0)
        )
    )
    expected = r"Every cell of .*empty.* is nodata.*nodata"
    if case.algorithm == "coverfraction":  # here 0 is a valid class, so the error is more specific
        expected = "The nodata value of empty is 0"
    assert re.search(expected, message), message
