"""`upscaleplots` at the size of the published study: 94 million cells of 31 bands."""

import numpy as np
from osgeo import gdal

from tools.files import TRANSFORM, make_point_wkts, write_vector

from .measure import (
    ResultTable,
    build_31_band_stack,
    get_scratch_directory,
    measure_end_to_end,
    measure_seconds,
    save_scratch_raster,
)

SIDE = 9700


def write_repeating_vrt(cells: np.ndarray) -> str:
    """Write a SIDE x SIDE VRT that repeats one GeoTIFF of `cells`, and return its path.

    It needs little disk space, but a reader still decodes every repetition.
    """
    original, (height, width) = save_scratch_raster("original", cells), cells.shape[1:]
    corners = [(row, col) for row in range(0, SIDE, height) for col in range(0, SIDE, width)]
    sources = "".join(
        f"<SimpleSource><SourceFilename>{original}</SourceFilename><SourceBand>BAND</SourceBand>"
        f'<SrcRect xOff="0" yOff="0" xSize="{width}" ySize="{height}"/>'
        f'<DstRect xOff="{col}" yOff="{row}" xSize="{width}" ySize="{height}"/></SimpleSource>'
        for row, col in corners
    )
    bands = "".join(
        f'<VRTRasterBand dataType="Float32">{sources.replace("BAND", str(n + 1))}</VRTRasterBand>'
        for n in range(len(cells))
    )
    georeference = (
        f"<SRS>EPSG:32736</SRS><GeoTransform>{','.join(map(str, TRANSFORM))}</GeoTransform>"
    )
    path = get_scratch_directory() / "continent.vrt"
    path.write_text(
        f'<VRTDataset rasterXSize="{SIDE}" rasterYSize="{SIDE}">{georeference}{bands}</VRTDataset>'
    )
    return str(path)


def run_suite() -> None:
    """Print the time and memory of `upscaleplots` on 94 million cells, and the decoding time."""
    table, cells = ResultTable(), build_31_band_stack()
    image, plots = write_repeating_vrt(cells), np.random.default_rng(0).integers(0, SIDE, (192, 2))
    plot_values = cells[:6, plots[:, 0] % cells.shape[1], plots[:, 1] % cells.shape[2]]
    fields = {f"cover{index}": values for index, values in enumerate(plot_values)}
    layer = write_vector(
        get_scratch_directory() / "corners.gpkg", make_point_wkts(*plots.T), **fields
    )
    parameters = {"INPUT": image, "PLOTS": layer, "FIELDS": list(fields)}
    for method, extra_parameters, max_seconds in (
        ("idw", {"CLUSTERS": 6}, 300),
        ("ensemble", {}, 600),
    ):
        usage = measure_end_to_end("upscaleplots", **parameters, **extra_parameters)
        table.add_resource_limit(
            f"`{method}` end to end: 94 M cells, 31 bands, 192 plots, 6 fields", usage, max_seconds
        )
    with gdal.ExceptionMgr():
        decode_seconds = measure_seconds(
            lambda: gdal.OpenEx(
                str(get_scratch_directory() / "original.tif"), open_options=["NUM_THREADS=ALL_CPUS"]
            ).ReadAsArray(),
            2,
        )
    table.add_result(
        "Decoding that input once, scaled from one copy",
        f"{decode_seconds * SIDE**2 / cells[0].size:.3g} s",
    )
