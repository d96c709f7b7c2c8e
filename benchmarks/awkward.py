"""Run time on data layouts and settings that were not optimized for, compared with I/O time."""

from pathlib import Path

import numpy as np
from osgeo import gdal
from scipy import ndimage

from tools.files import TRANSFORM, make_box_wkt, make_point_wkts, write_vector

from .measure import (
    TILED,
    ResultTable,
    get_scratch_directory,
    measure_end_to_end,
    measure_seconds,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)

SHAPE = (3000, 4000)
STRIPED = ["COMPRESS=DEFLATE", "ZLEVEL=1"]


def measure_copy_seconds(inputs: list[Path], bands: int) -> float:
    """Return the seconds to read `inputs` and write `bands` float32 bands of size SHAPE."""
    noise = tile_by_mirroring(
        read_sample_raster("slovenia_phenology/ndvi_cloudfree.tif")[0], SHAPE
    ) * np.random.default_rng(0).random(SHAPE, "f4")
    options = ["TILED=YES", "COMPRESS=ZSTD", "ZSTD_LEVEL=1", "NUM_THREADS=ALL_CPUS"]
    with gdal.ExceptionMgr():
        read_seconds = measure_seconds(
            lambda: [
                gdal.OpenEx(str(path), open_options=["NUM_THREADS=ALL_CPUS"]).ReadAsArray()
                for path in inputs
            ],
            1,
        )
    return read_seconds + bands * measure_seconds(
        lambda: save_scratch_raster("floor", noise, options), 2
    )


def run_suite() -> None:
    """Print each algorithm's time and memory on unfavourable inputs, and the time of I/O alone."""
    random = np.random.default_rng(0)
    is_nodata = ndimage.gaussian_filter(random.normal(size=SHAPE), 3) < -0.07
    floats = save_scratch_raster(
        "floats",
        np.where(
            is_nodata,
            np.nan,
            tile_by_mirroring(read_sample_raster("amazon_s2_lonlat/sentinel2.tif")[:8], SHAPE),
        ).astype("f4"),
        STRIPED,
    )
    photo = tile_by_mirroring(read_sample_raster("naip_chico/chico_2020_9.tif"), SHAPE)
    image_16_bit = save_scratch_raster(
        "deep", (photo.astype("u2") * 200 + random.integers(0, 200, photo.shape, "u2"))
    )
    single_strip = save_scratch_raster(
        "strip", photo[3].astype("u2") * 99, [*STRIPED, f"BLOCKYSIZE={SHAPE[0]}"]
    )
    dem = save_scratch_raster(
        "dem",
        tile_by_mirroring(read_sample_raster("amazon_tm/dem_srtm.tif"), (1200, 1500)),
        TILED,
        transform=(30.9, 1e-3, 0, -24.3, 0, -1e-3),
        crs="EPSG:4326",
    )
    plots = random.integers(60, np.subtract(SHAPE, 60), (3000, 2))
    fields = {
        name: np.clip(photo[band][tuple(plots.T)] / 2.6 + random.normal(0, 9, 3000), 0, 100)
        for band, name in enumerate("abc")
    }
    plot_parameters = {
        "PLOTS": write_vector(
            get_scratch_directory() / "many.gpkg", make_point_wkts(*plots.T), **fields
        ),
        "FIELDS": list(fields),
    }
    areas = write_vector(
        get_scratch_directory() / "areas.gpkg",
        [make_box_wkt(row, col, row + 40, col + 40) for row, col in plots[:20]],
    )
    rotated_grid = save_scratch_raster(
        "turned",
        np.zeros((500, 600), "u1"),
        transform=(TRANSFORM[0] + 9000, 170, 30, TRANSFORM[3] - 20000, 30, -170),
    )

    def make_output_paths(*names: str) -> dict[str, str]:
        """Map each output parameter in `names` to a file path under the `{out}` placeholder."""
        suffixes = {
            "REPORT": "html",
            "MODEL": "json",
            "APPLICABILITY": "tif",
            "CLUSTER_MAP": "tif",
            "SIMILARITY": "tif",
            "CLASS_MAP": "tif",
        }
        return {name: f"{{out}}/{name}.{suffixes.get(name, 'gpkg')}" for name in names}

    all_outputs = make_output_paths("REPORT", "MODEL", "APPLICABILITY", "VALIDATION", "SCORES")
    cases = [
        (
            "8 striped float bands with holes, window 7",
            "glcmtextures",
            [floats],
            64,
            {"WINDOW": 7, "MIN_VALID": 50},
        ),
        (
            "16-bit, 256 levels by quantile, window 51",
            "glcmtextures",
            [image_16_bit],
            8,
            {"BANDS": 4, "LEVELS": 256, "WINDOW": 51, "QUANTIZE": "quantile"},
        ),
        ("one huge strip", "glcmtextures", [single_strip], 8, {}),
        (
            "floats with holes, outer window 501",
            "structuraldiversity",
            [floats],
            1,
            {"NESTING": "window", "OUTER": 501, "MIN_VALID": 50},
        ),
        (
            "16-bit, 256 levels, blocks, ranks",
            "structuraldiversity",
            [image_16_bit],
            1,
            {"LEVELS": 256, "NESTING": "blocks", "RANK": "true", "DELTA": 1},
        ),
        (
            "13 bands on two grids, k = 100",
            "kmeans",
            [floats, image_16_bit, dem],
            0.25,
            {"CLUSTERS": 100} | make_output_paths("REPORT", "MODEL", "CENTRES"),
        ),
        (
            "13 bands, 3,000 plots",
            "upscaleplots",
            [floats, image_16_bit, dem],
            6,
            plot_parameters | all_outputs | make_output_paths("CLUSTER_MAP"),
        ),
        (
            "13 bands, 3,000 plots",
            "representativeness",
            [floats, image_16_bit, dem],
            3,
            {"PLOTS": plot_parameters["PLOTS"]} | make_output_paths("REPORT", "PROPOSED"),
        ),
        (
            "3,000 plots, window 31",
            "texturemodels",
            [image_16_bit],
            6,
            plot_parameters
            | all_outputs
            | {"WINDOW": 31}
            | make_output_paths("FEATURES", "MODELS"),
        ),
        (
            "3,000 plots, gaps filled, context 9",
            "woodycover",
            [floats, image_16_bit],
            6,
            plot_parameters | all_outputs | {"FIELDS": "a", "FILL_GAPS": "true", "CONTEXT": 9},
        ),
        (
            "20 training areas, 3,000 sites",
            "landuseproxy",
            [image_16_bit],
            1.5,
            {"TRAINING": areas, "SITES": plot_parameters["PLOTS"]}
            | make_output_paths("REPORT", "MODEL", "SIMILARITY", "CLASS_MAP", "MATRIX"),
        ),
    ]
    table = ResultTable("Algorithm, 12 M cells", "Case", "End to end", "Reading and writing alone")
    for case, algorithm, inputs, bands, parameters in cases:
        table.print_row(
            algorithm,
            case,
            measure_end_to_end(algorithm, INPUT=inputs, **parameters),
            f"{measure_copy_seconds(inputs, bands):.2g} s",
        )
    usage = measure_end_to_end(
        "coverfraction", REFERENCE=single_strip, THRESHOLD=12_000, GRID=rotated_grid
    )
    table.print_row(
        "coverfraction",
        "one huge strip, a turned grid",
        usage,
        f"{measure_copy_seconds([single_strip], 0):.2g} s",
    )
