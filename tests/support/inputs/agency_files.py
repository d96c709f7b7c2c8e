"""Write small Landsat and Sentinel-2 products, with control over their names and metadata."""

import numpy as np

from tools.files import TRANSFORM, write_raster

SENTINEL_BANDS = ("B02_10m", "B03_10m", "B04_10m", "B08_10m", "B11_20m", "B12_20m")
LANDSAT_CLEAR, LANDSAT_CLOUD = 21824, 22280


def write_landsat_product(
    directory, reflectance, name, *, time="", has_metadata=True, cloud=False, transform=TRANSFORM
):
    """Write a Landsat Level-2 product, and return the paths of its six band files.

    `name` is the product ID, from the sensor (such as LC08) to the tier.
    """
    directory.mkdir(parents=True, exist_ok=True)
    satellite, acquired = int(name[2:4]), name.split("_")[3]
    numbers = (2, 3, 4, 5, 6, 7) if satellite >= 8 else (1, 2, 3, 4, 5, 7)
    stored = np.rint((reflectance + 0.2) / 2.75e-5).astype(np.uint16)
    quality = np.where(np.broadcast_to(cloud, stored[0].shape), LANDSAT_CLOUD, LANDSAT_CLEAR)
    write_raster(directory / f"{name}_QA_PIXEL.TIF", quality.astype(np.uint16), transform)
    lines = [
        "GROUP = PRODUCT_CONTENTS",
        'PROCESSING_LEVEL = "L2SP"',
        f'SPACECRAFT_ID = "LANDSAT_{satellite}"',
        f"DATE_ACQUIRED = {acquired[:4]}-{acquired[4:6]}-{acquired[6:]}",
        f'SCENE_CENTER_TIME = "{time}:10.5Z"' if time else "",
        "GROUP = LEVEL2_SURFACE_REFLECTANCE_PARAMETERS",
        *(
            f"REFLECTANCE_MULT_BAND_{number} = 2.75e-05\nREFLECTANCE_ADD_BAND_{number} = -0.2"
            for number in range(8)
        ),
    ]
    if has_metadata:
        (directory / f"{name}_MTL.txt").write_text("\n".join(lines))
    return [
        write_raster(directory / f"{name}_SR_B{number}.TIF", band, transform, nodata=0)
        for number, band in zip(numbers, stored, strict=True)
    ]


def write_sentinel_product(
    directory,
    reflectance,
    sensed="20210610T100031",
    baseline="0300",
    *,
    processed="20230101T000000",
    datastrip="100031",
    has_metadata=True,
    transform=TRANSFORM,
):
    """Write a Sentinel-2 Level-2A product, and return the paths of its six band files.

    NaN cells are written as nodata.
    """
    directory.mkdir(parents=True)
    offset = 1000 if baseline >= "0400" else 0
    stored = np.nan_to_num(np.rint(reflectance * 10_000) + offset).astype(np.uint16)
    classes = np.where(np.isnan(reflectance[0]), 0, 4).astype(np.uint8)
    write_raster(directory / f"T33UUP_{sensed}_SCL_20m.jp2", classes, transform)
    start = f"{sensed[:4]}-{sensed[4:6]}-{sensed[6:11]}:{sensed[11:13]}:{sensed[13:]}.024Z"
    name = f"S2A_MSIL2A_{sensed}_N{baseline}_R122_T33UUP_{processed}.SAFE"
    offsets = [f'<BOA_ADD_OFFSET band_id="{band}">-1000</BOA_ADD_OFFSET>' for band in range(13)]
    lines = [
        f"<PRODUCT_START_TIME>{start}</PRODUCT_START_TIME><PRODUCT_URI>{name}</PRODUCT_URI>",
        "<PROCESSING_LEVEL>Level-2A</PROCESSING_LEVEL>",
        f'<Granule datastripIdentifier="S2A_DS_{processed}_S{sensed[:9]}{datastrip}_N05.00"/>',
        '<BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>',
        *(offsets if offset else ()),
    ]
    if has_metadata:
        (directory / "MTD_MSIL2A.xml").write_text("\n".join(["<Product>", *lines, "</Product>"]))
    return [
        write_raster(directory / f"T33UUP_{sensed}_{band}.jp2", cells, transform)
        for band, cells in zip(SENTINEL_BANDS, stored, strict=True)
    ]


def make_reflectance(seed=0, low=0.01, shape=(24, 30)):
    """Return random (6, row, column) reflectance of at least `low`, rounded to 0.0001."""
    spans = np.array([0.03, 0.06, 0.08, 0.4, 0.25, 0.15])[:, None, None]
    return (low + spans * np.random.default_rng(seed).random((6, *shape))).round(4)
