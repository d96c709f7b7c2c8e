"""Reject, before any computation, GeoTIFF creation options that would fail or change values."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..errors import require
from ..io.errors import translate_gdal_errors
from ..io.memory_files import generate_directory_name, remove_directory
from ..io.raster_reader import RasterDataset
from ..io.raster_writer import list_geotiff_compressions
from .geotiff import create_geotiff

LOSSY_COMPRESSIONS = ("JPEG", "WEBP")
# These options change the stored values or the meaning of a band, or prevent writing by tiles.
UNSUPPORTED_OPTIONS = ("NBITS", "DISCARD_LSB", "PIXELTYPE", "ALPHA", "STREAMABLE_OUTPUT")
OUTPUT_DTYPES = (np.float32, np.uint8, np.uint16)
TRIAL_SHAPE = 2, 16, 16


def check_creation_options(options: Mapping[str, str], defaults: Mapping[str, str]) -> None:
    """Raise `InputError` unless `options`, over `defaults`, write every output dtype losslessly."""
    compression = options.get("COMPRESS", "NONE").upper()
    require(
        compression not in LOSSY_COMPRESSIONS,
        f"COMPRESS={compression} in CREATION_OPTIONS would change values. Use DEFLATE or LZW.",
    )
    # For an unknown method, GDAL only logs a warning and writes an uncompressed file.
    require(
        compression in list_geotiff_compressions(),
        f"CREATION_OPTIONS asks for COMPRESS={compression[:50]}, which the installed GDAL "
        "lacks. Use DEFLATE or LZW.",
    )
    for key, value in options.items():
        is_color_model = key == "PHOTOMETRIC" and value.upper() != "MINISBLACK"
        require(
            key not in UNSUPPORTED_OPTIONS and not is_color_model,
            f"{key}={value[:50]} in CREATION_OPTIONS is not supported, because Landgrain's "
            "outputs keep their data type and exact values. Remove it.",
        )
    options_text = "|".join(f"{key}={value}" for key, value in options.items())[:200]
    for dtype in OUTPUT_DTYPES:
        with translate_gdal_errors(
            f"CREATION_OPTIONS={options_text} cannot write {np.dtype(dtype)} rasters."
        ):
            require(
                _preserves_values({**defaults, **options}, dtype),
                f"CREATION_OPTIONS={options_text} would change values. Use DEFLATE or LZW.",
            )


def _preserves_values(options: Mapping[str, str], dtype: type[np.number]) -> bool:
    """Return whether a small random raster, written in memory, reads back unchanged."""
    band_count, height, width = TRIAL_SHAPE
    band_numbers = list(range(1, band_count + 1))
    expected = np.random.default_rng(0).uniform(0, 255, TRIAL_SHAPE).astype(dtype)
    actual = np.empty_like(expected)
    directory = generate_directory_name()
    try:
        path = f"{directory}/trial.tif"
        output_dataset = create_geotiff(path, TRIAL_SHAPE, dtype, options)
        try:
            for band_number, values in zip(band_numbers, expected, strict=True):
                output_dataset.write_band(band_number, values, row=0, col=0)
        finally:
            output_dataset.close()
        input_dataset = RasterDataset(path)
        try:
            input_dataset.read_into(actual, band_numbers, (0, 0, height, width))
        finally:
            input_dataset.close()
    finally:
        remove_directory(directory)
    return np.array_equal(actual, expected)
