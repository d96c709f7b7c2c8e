"""A median composite of a small area from a STAC API, against odc-stac on the same server."""

import os
import warnings
from functools import partial

import numpy as np
import odc.stac
import pystac_client
from pystac_client.stac_api_io import StacApiIO
from rasterio.warp import transform_bounds

from landgrain.core import prepare_scene
from tools.downloads import generate_clouds
from tools.files import make_box_wkt, write_raster, write_vector
from tools.stac_servers import HOST, FileServer, build_item, serve_catalog, serve_files, write_cog

from .measure import (
    THREADS,
    ResultTable,
    get_scratch_directory,
    measure_interleaved,
    read_sample_raster,
    tile_by_mirroring,
)

LATENCY_SECONDS = 0.05
SCENE_COUNT = 12
# The side of a scene in 10 m cells. A real Sentinel-2 tile is larger, but the same blocks of it
# would be read.
SIDE = 3072
BLOCK_SIDE = 512
AREA_WINDOW = (900, 900, 1200, 1200)  # top, left, bottom and right: 3 x 3 km, over four blocks
CRS = "EPSG:32633"
WEST, NORTH = 499_980, 5_400_000
CELL_SIZES = {"blue": 10, "green": 10, "red": 10, "nir": 10, "swir16": 20, "swir22": 20, "scl": 20}
CLEAR_CLASSES = [2, 4, 5, 6, 7, 11]
COLLECTION = "sentinel-2-c1-l2a"
START, END = "2024-06-01", "2024-06-30"


def build_transform(cell_size: int) -> tuple[int, ...]:
    return WEST, cell_size, 0, NORTH, 0, -cell_size


def publish_scenes(server: FileServer) -> list[dict]:
    """Write Sentinel-2 COGs of real pixels in Earth Search's layout, and return their items.

    The scenes have the same reflectance under different URLs, and each has its own clouds.
    """
    directory = server.directory

    def write_band(name: str, cells: np.ndarray, cell_size: int):
        cells = tile_by_mirroring(cells, (SIDE * 10 // cell_size,) * 2)
        transform = build_transform(cell_size)
        source = write_raster(directory / "source.tif", cells, transform, CRS, nodata=0)
        return write_cog(directory / f"{name}.tif", source, BLOCK_SIDE, predictor="2")

    stored = (np.nan_to_num(read_sample_raster()).clip(0, 9000) + 1000).astype(np.uint16)
    bands = {
        key: write_band(key, cells, CELL_SIZES[key])
        for key, cells in zip(CELL_SIZES, stored, strict=False)
    }
    items = []
    for day, cloud in enumerate(generate_clouds((SCENE_COUNT, 256, 256), 0.3, 0), 1):
        files = {key: directory / f"{day}_{key}.tif" for key in bands}
        for key, path in files.items():
            path.hardlink_to(bands[key])
        files["scl"] = write_band(f"{day}_scl", np.where(cloud, 9, 4).astype(np.uint8), 20)
        properties = {
            "datetime": f"2024-06-{day:02}T10:00:00Z",
            "platform": "sentinel-2a",
            "proj:epsg": 32633,
        }
        item_id = f"S2A_T33UWP_202406{day:02}T100000_L2A"
        item = build_item(server, item_id, COLLECTION, files, properties)
        # odc-stac reads an extension's fields only if its id is listed. No schema is fetched.
        item["stac_extensions"] = [
            f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json"
            for name in ("projection", "raster")
        ]
        for key, size in CELL_SIZES.items():
            band = {"data_type": "uint16", "scale": 1e-4, "offset": -0.1}
            item["assets"][key] |= {
                "type": "image/tiff; application=geotiff; profile=cloud-optimized",
                "roles": ["data"],
                "proj:shape": [SIDE * 10 // size] * 2,
                "proj:transform": [size, 0, WEST, 0, -size, NORTH],
                "raster:bands": [
                    {"nodata": 0} | ({"data_type": "uint8"} if key == "scl" else band)
                ],
            }
        items.append(item)
    return items


def composite_with_odc(url: str, thread_count: int) -> np.ndarray:
    """Return the median reflectance (band, row, column) of the area, by odc-stac and NumPy."""
    top, left, bottom, right = AREA_WINDOW
    x, y = (WEST + 10 * left, WEST + 10 * right), (NORTH - 10 * bottom, NORTH - 10 * top)
    bbox = transform_bounds(CRS, "EPSG:4326", x[0], y[0], x[1], y[1])
    search = pystac_client.ItemSearch(
        f"{url}/search",
        stac_io=StacApiIO(),
        collections=[COLLECTION],
        bbox=bbox,
        datetime=f"{START}/{END}",
        limit=100,
    )
    dataset = odc.stac.load(
        list(search.items()), list(CELL_SIZES), x=x, y=y, crs=CRS, resolution=10, pool=thread_count
    )
    stored = np.array([dataset[key] for key in list(CELL_SIZES)[:6]], np.float32)
    is_valid = np.isin(dataset["scl"], CLEAR_CLASSES) & (stored > 0)
    with warnings.catch_warnings(action="ignore"):  # for cells that are never clear
        return np.nanmedian(np.where(is_valid, stored, np.nan), axis=1) * 1e-4 - 0.1


def run_suite() -> None:
    """Print the speedups, the difference between the results, and the bytes fetched twice."""
    table = ResultTable()
    (directory := get_scratch_directory() / "stac").mkdir()
    shape = make_box_wkt(*AREA_WINDOW, build_transform(10))
    area = write_vector(directory / "area.gpkg", [shape], CRS)
    os.environ["no_proxy"] = HOST
    # These are odc-stac's recommended settings. Without CPL_VSIL_CURL_NON_CACHED, GDAL would reuse
    # the blocks that it fetched in earlier runs.
    odc.stac.configure_rio(cloud_defaults=True, CPL_VSIL_CURL_NON_CACHED="/vsicurl/http://")
    with serve_files(directory) as server, serve_catalog(server, publish_scenes(server)):
        server.latency_seconds = LATENCY_SECONDS
        search = {"catalog": server.url, "collection": COLLECTION, "start": START, "end": END}
        run_landgrain = partial(prepare_scene, **search, area=area)
        result = np.asarray(run_landgrain())
        table.add_upper_limit("Bytes fetched more than once", server.count_repeated_bytes(), 0, "B")
        expected = composite_with_odc(server.url, 32)
        assert np.array_equal(np.isnan(result), np.isnan(expected))
        difference = np.nanmax(abs(result - expected))
        table.add_upper_limit("Largest difference from odc-stac", difference, 1e-6, "reflectance")
        thread_counts = (THREADS, 32)  # 32 is Landgrain's number of HTTP connections
        seconds, *peer_seconds = measure_interleaved(
            run_landgrain,
            *(partial(composite_with_odc, server.url, count) for count in thread_counts),
            rounds=2,
        )
        for count, peer in zip(thread_counts, peer_seconds, strict=True):
            job = f"Composite of {SCENE_COUNT} scenes, 3 x 3 km, 50 ms of latency"
            table.add_speedup(job, seconds, f"odc-stac, {count} threads", peer, 2)
