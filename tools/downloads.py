"""Mock downloads for the demo, tests and benchmarks: Landsat products, and a cloudy series."""

import tarfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from .files import TRANSFORM, UTM, make_box_wkt, write_raster, write_vector
from .harness import create_scratch_directory

# Values of the QA_PIXEL band, and the reflectance scaling, of Landsat Collection 2 Level-2.
CLEAR = 21824
CLOUD = 22280
SCALE = 2.75e-5
OFFSET = -0.2


def write_landsat(
    output_directory: Path,
    reflectance: np.ndarray,
    cloud: np.ndarray,
    date: str = "2024-03-10",
    satellite: int = 9,
    transform: Sequence[float] = TRANSFORM,
    crs: str = UTM,
    options: Sequence[str] = (),
) -> Path:
    """Write a Landsat Level-2 product into `output_directory`, and return the product's directory.

    `reflectance` has shape (6, row, column), from blue to swir2, with NaN for nodata. `cloud` is
    a boolean mask of shape (row, column).
    """
    sensor = {4: "T", 5: "T", 7: "E"}.get(satellite, "C")
    compact_date = date.replace("-", "")
    name = f"L{sensor}0{satellite}_L2SP_168077_{compact_date}_{compact_date}_02_T1"
    directory = output_directory / name
    directory.mkdir(parents=True)
    band_numbers = (2, 3, 4, 5, 6, 7) if satellite >= 8 else (1, 2, 3, 4, 5, 7)
    raster_options = {"transform": transform, "crs": crs, "options": options}
    for band_number, band in zip(band_numbers, reflectance, strict=True):
        cloudy_band = np.where(np.isfinite(band), np.where(cloud, 0.6, band), np.nan)
        digital_numbers = np.nan_to_num((cloudy_band - OFFSET) / SCALE).round()
        write_raster(
            directory / f"{name}_SR_B{band_number}.TIF",
            digital_numbers.astype("u2"),
            nodata=0,
            **raster_options,
        )
    quality = np.where(np.isnan(reflectance[0]), 1, np.where(cloud, CLOUD, CLEAR)).astype("u2")
    write_raster(directory / f"{name}_QA_PIXEL.TIF", quality, **raster_options)
    metadata_lines = [
        "GROUP = PRODUCT_CONTENTS",
        'PROCESSING_LEVEL = "L2SP"',
        f'SPACECRAFT_ID = "LANDSAT_{satellite}"',
        f"DATE_ACQUIRED = {date}",
        "GROUP = LEVEL2_SURFACE_REFLECTANCE_PARAMETERS",
        *(f"REFLECTANCE_MULT_BAND_{band_number} = {SCALE}" for band_number in range(1, 8)),
        *(f"REFLECTANCE_ADD_BAND_{band_number} = {OFFSET}" for band_number in range(1, 8)),
    ]
    (directory / f"{name}_MTL.txt").write_text("\n".join(metadata_lines))
    return directory


def write_tar(directory: Path, path: Path) -> Path:
    """Pack the files of `directory` at the top level of a tar archive, as USGS does."""
    with tarfile.open(path, "w", dereference=True) as archive:
        for file in sorted(directory.iterdir()):
            archive.add(file, file.name)
    return path


def generate_clouds(
    shape: tuple[int, ...], cloud_fraction: float, seed: int, sigma: float = 6
) -> np.ndarray:
    """Generate a cloud mask of `shape` (date, row, column) that covers `cloud_fraction`.

    `sigma` is the standard deviation of the Gaussian filter that shapes the clouds, in cells.
    """
    noise = np.random.default_rng(seed).normal(size=shape)
    random_field = ndimage.gaussian_filter(noise, (0, sigma, sigma), mode="wrap")
    return random_field > np.quantile(random_field, 1 - cloud_fraction)


def generate_season_curve(
    days: np.ndarray, greenup: np.ndarray, senescence: np.ndarray
) -> np.ndarray:
    """Generate a double logistic curve of shape (date, row, column), from 0 to 1 and back to 0.

    It passes 0.5 on the days `greenup` and `senescence`.
    """
    days = days[:, None, None]
    return 1 / (1 + np.exp((greenup - days) / 10)) - 1 / (1 + np.exp((senescence - days) / 14))


def save_downloads(savanna, directory: Path) -> dict[str, Path]:
    """Write three cloudy products, a study area, soils and a year of NDVI; return paths by name."""
    side = savanna.side
    paths = {}
    dates = {"march": "2024-03-10", "april": "2024-04-11", "may": "2024-05-13"}
    for (name, date), cloud in zip(
        dates.items(), generate_clouds((3, side, side), 0.2, 1), strict=True
    ):
        product = write_landsat(create_scratch_directory(), savanna.image, cloud, date)
        paths[name] = write_tar(product, directory / f"landsat_{name}.tar")
    reserve_polygons = [make_box_wkt(0.1 * side, 0.1 * side, 0.9 * side, 0.55 * side)]
    reserve_polygons += [make_box_wkt(0.4 * side, 0.5 * side, 0.9 * side, 0.9 * side)]
    (directory / "reserve.gpkg").unlink(missing_ok=True)
    paths["reserve"] = write_vector(directory / "reserve.gpkg", reserve_polygons)
    soils = np.array([30, 10, 20], "u1")[np.digitize(savanna.elevation, [380, 420])]
    paths["soil"] = write_raster(directory / "soil.tif", soils)

    woody, early_grass, late_grass, _ = savanna.cover
    days = np.arange(0, 365, 10)
    ndvi = (
        0.15
        + 0.5 * woody
        + 0.6
        * (
            early_grass * generate_season_curve(days, 70, 180)
            + late_grass * generate_season_curve(days, 170, 290)
        )
    )
    cloud = generate_clouds(ndvi.shape, 1 / 3, 2)
    ndvi = np.where(cloud, 0.05, ndvi) + np.random.default_rng(3).normal(0, 0.02, ndvi.shape)
    names = (np.datetime64("2024-01-01") + days.astype("m8[D]")).astype(str).tolist()
    paths["series"] = write_raster(directory / "ndvi_series.tif", ndvi.astype("f4"), names=names)
    paths["clouds"] = write_raster(directory / "clouds.tif", cloud.astype("u1"), names=names)
    return paths
