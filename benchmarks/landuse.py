"""Run time and memory of `landuseproxy`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage

from landgrain.core import kmeans, land_use_proxy
from tools.files import make_box_wkt, make_point_wkts, write_vector

from .measure import (
    SCENE,
    THREADS,
    ResultTable,
    get_scratch_directory,
    measure_end_to_end,
    measure_interleaved,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)


def compute_scipy_distances(classes: np.ndarray) -> None:
    """Compute and discard SciPy's distance transform of each class, as a timing baseline."""
    with ThreadPoolExecutor(THREADS) as pool:
        list(
            pool.map(
                lambda value: ndimage.distance_transform_edt(classes != value).max(),
                np.unique(classes),
            )
        )


def find_square_with_all_classes(classes: np.ndarray) -> np.ndarray:
    """Return the boolean mask of a small square window that contains every value of `classes`."""
    for side in range(20, 1000, 20):
        for top, left in np.ndindex(tuple(np.array(classes.shape) // side)):
            area = np.s_[top * side : (top + 1) * side, left * side : (left + 1) * side]
            if len(np.unique(classes[area])) == classes.max():
                mask = np.zeros(classes.shape, bool)
                mask[area] = True
                return mask
    raise ValueError("no square holds every class")


def run_suite() -> None:
    """Print the speedup of `land_use_proxy` over SciPy, and its end-to-end time and memory."""
    table = ResultTable()
    classes = np.asarray(kmeans(read_sample_raster(), clusters=25)[0], np.uint8)
    mask = find_square_with_all_classes(classes)
    landgrain_seconds, peer_seconds = measure_interleaved(
        lambda: land_use_proxy(classes, mask, classes=0, threads=THREADS),
        lambda: compute_scipy_distances(classes),
    )
    job = f"Rules and similarity, 1.8 M cells, 25 classes in {mask.sum():,} training cells"
    table.add_speedup(job, landgrain_seconds, "SciPy", peer_seconds, 10)

    small = write_vector(get_scratch_directory() / "small.gpkg", [make_box_wkt(300, 500, 315, 515)])
    large = write_vector(
        get_scratch_directory() / "large.gpkg", [make_box_wkt(100, 100, 3100, 3100)]
    )
    sites = write_vector(
        get_scratch_directory() / "sites.gpkg",
        make_point_wkts(*np.random.default_rng(0).integers(0, SCENE[0], (2, 70))),
    )
    scene = save_scratch_raster("scene6", tile_by_mirroring(read_sample_raster(), SCENE))
    measure_end_to_end(
        "landuseproxy",
        INPUT=save_scratch_raster("gewata", read_sample_raster()),
        TRAINING=small,
        SITES=sites,
    )
    optional_outputs = {
        "SITES": sites,
        "SIMILARITY": "{out}/similarity.tif",
        "REPORT": "{out}/report.html",
    }
    table.add_resource_limit(
        "End to end, 50 M cells, 6 bands, with sites and report",
        measure_end_to_end("landuseproxy", INPUT=scene, TRAINING=small, **optional_outputs),
    )
    with_rare_class = tile_by_mirroring(classes, SCENE)
    with_rare_class[150, 150] = 99
    usage = measure_end_to_end(
        "landuseproxy",
        INPUT=save_scratch_raster("classes", with_rare_class),
        CLASSES=0,
        TRAINING=large,
    )
    table.add_resource_limit(
        "End to end, 50 M cells, 9 M of them training, a class of one cell", usage
    )
