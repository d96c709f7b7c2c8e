"""Reproduce the manual's results on real data with `qgis_process`. Run with `make real-runs`."""

from pathlib import Path

import numpy as np
from osgeo import gdal
from scipy import ndimage
from scipy.spatial import KDTree

from .files import (
    make_point_wkts,
    read_raster,
    read_raster_info,
    read_table,
    write_raster,
    write_vector,
)
from .harness import CHECKOUT, QgisProcess, mirror_shared_directory

DATA_DIRECTORY = mirror_shared_directory() / "data"
OUTPUT_DIRECTORY = CHECKOUT / "build" / "real"


def read_georeferencing(path: Path, factor: int = 1) -> dict[str, object]:
    """Read the transform and CRS of a raster, with the cell size multiplied by `factor`."""
    info = read_raster_info(path)
    transform = np.multiply(info["geoTransform"], (1, factor, factor) * 2).tolist()
    return {"transform": transform, "crs": info["coordinateSystem"]["wkt"]}


def format_scores(truth: np.ndarray, predictions: np.ndarray) -> str:
    """Format R2, RMSE and bias of band 0, and the interval coverage if there are three bands."""
    is_valid = ~np.isnan(truth + predictions[0])
    errors = (predictions[0] - truth)[is_valid]
    text = (
        f"R2 {1 - np.mean(errors**2) / truth[is_valid].var():.2f}, RMSE "
        f"{np.sqrt(np.mean(errors**2)):.1f}, bias {errors.mean():+.1f}"
    )
    if len(predictions) != 3:
        return text
    is_in_interval = (predictions[1] <= truth) & (truth <= predictions[2])
    return f"{text}, {is_in_interval[is_valid].mean():.0%} in the prediction interval"


def aggregate_raster(path: Path, factor: int) -> Path:
    """Write the means of `factor` x `factor` blocks. Cells that are 0 in all bands are nodata."""
    cells = read_raster(path)
    bands = len(cells)
    rows = cells.shape[1] // factor
    cols = cells.shape[2] // factor
    cells = np.where(cells.any(axis=0), cells, np.nan)[:, : rows * factor, : cols * factor]
    means = cells.reshape(bands, rows, factor, cols, factor).mean(axis=(2, 4))
    return write_raster(
        OUTPUT_DIRECTORY / f"{path.stem}_coarse.tif", means, **read_georeferencing(path, factor)
    )


def evaluate_west_to_east(name: str, image: Path, truth: np.ndarray, **parameters: object) -> None:
    """Train woody cover on the western half of `truth`, and score it on the eastern half."""
    is_west = np.arange(truth.shape[1]) < truth.shape[1] // 2
    reference = write_raster(
        OUTPUT_DIRECTORY / "west.tif",
        np.where(is_west, truth, np.nan),
        **read_georeferencing(image),
    )
    for label, method in (("defaults", {}), ("study", {"METHOD": "median_cart", "CONTEXT": 0})):
        outputs = {"OUTPUT": OUTPUT_DIRECTORY / f"{name}_{label}.tif"} | (
            {} if method else {"REPORT": OUTPUT_DIRECTORY / f"{name}.html"}
        )
        run("woodycover", INPUT=image, REFERENCE=reference, **parameters, **method, **outputs)
        print(
            f"woodycover {name}, {label}:",
            format_scores(np.where(is_west, np.nan, truth), read_raster(outputs["OUTPUT"])),
        )


def evaluate_woody_cover() -> None:
    """Run the woody cover algorithms on three real data sets, and print their accuracy."""
    (cover,) = read_raster(DATA_DIRECTORY / "gewata/tree_cover_vcf.tif")
    evaluate_west_to_east(
        "gewata",
        DATA_DIRECTORY / "gewata/landsat.tif",
        np.where(cover <= 100, cover, np.nan),
        RED=3,
        NIR=4,
    )

    photo = DATA_DIRECTORY / "kootenay/ortho_rgb.tif"
    heights = DATA_DIRECTORY / "kootenay/chm.tif"
    grid = aggregate_raster(photo, 10)
    (height,) = read_raster(heights)
    georeferencing = read_georeferencing(photo)
    (lidar,) = read_raster(
        run(
            "coverfraction",
            GRID=grid,
            REFERENCE=heights,
            THRESHOLD=2,
            OUTPUT=OUTPUT_DIRECTORY / "height_cover.tif",
        )["OUTPUT"]
    )
    sample_cells = np.random.default_rng(0).permutation(np.argwhere(~np.isnan(height)))[:200].T
    examples = write_vector(
        OUTPUT_DIRECTORY / "marks.gpkg",
        make_point_wkts(*sample_cells, georeferencing["transform"]),
        georeferencing["crs"],
        woody=height[tuple(sample_cells)] >= 2,
    )
    results = run(
        "coverfraction",
        GRID=grid,
        REFERENCE=photo,
        EXAMPLES=examples,
        EXAMPLE_FIELD="woody",
        OUTPUT=OUTPUT_DIRECTORY / "photo_cover.tif",
    )
    print(
        "coverfraction kootenay, photo against heights:",
        format_scores(lidar, read_raster(results["OUTPUT"])),
    )
    evaluate_west_to_east("kootenay", grid, lidar)

    chip = DATA_DIRECTORY / "naip_chico/chico_2020_8.tif"
    georeferencing = read_georeferencing(chip)
    grid = aggregate_raster(chip, 10)
    trees = [row["shape"] for row in read_table(chip.with_name("chico_2020_8_trees.gpkg"))]
    random_points = make_point_wkts(
        *np.random.default_rng(0).integers(0, 256, (2, 1000)), georeferencing["transform"]
    )
    stems = KDTree(np.float64([tree[7:-1].split() for tree in trees]))
    treeless_points = [
        point for point in random_points if stems.query(np.float64(point[7:-1].split()))[0] > 7
    ][: len(trees)]
    labels = [1] * len(trees) + [0] * len(trees)
    examples = write_vector(
        OUTPUT_DIRECTORY / "trees.gpkg",
        trees + treeless_points,
        georeferencing["crs"],
        woody=labels,
    )
    results = run(
        "woodycover",
        INPUT=grid,
        REFERENCE=chip,
        EXAMPLES=examples,
        EXAMPLE_FIELD="woody",
        RED=1,
        NIR=4,
        MODEL=OUTPUT_DIRECTORY / "naip.json",
        OUTPUT=OUTPUT_DIRECTORY / "naip.tif",
    )
    print(f"woodycover naip_chico: cross-validated R2 {results['R2']:.2f}")
    for other_chip in sorted(chip.parent.glob("chico_2020_*[0-9].tif")):
        predictions = run(
            "applymodel",
            INPUT=aggregate_raster(other_chip, 10),
            MODEL=results["MODEL"],
            OUTPUT=OUTPUT_DIRECTORY / "applied.tif",
        )
        count = len(read_table(other_chip.with_name(f"{other_chip.stem}_trees.gpkg")))
        print(
            f"  {other_chip.stem}: {count} trees, "
            f"{np.nanmean(read_raster(predictions['OUTPUT'])[0]):.0f}% cover"
        )


def print_cross_validation_scores(name: str, algorithm: str, **parameters: object) -> None:
    """Run `algorithm`, and print its R² by field, method and folds. `name` is the output stem."""
    outputs = {
        "OUTPUT": OUTPUT_DIRECTORY / f"{name}.tif",
        "SCORES": OUTPUT_DIRECTORY / f"{name}.gpkg",
        "REPORT": OUTPUT_DIRECTORY / f"{name}.html",
    }
    rows = read_table(run(algorithm, **parameters, **outputs)["SCORES"])
    print(
        f"{algorithm} {name}:",
        ", ".join(
            f"{row['field']} {row['method']} {row['folds']} {row['r2']:.2f}"
            for row in rows
            if row["method"] != "mean"
        ),
    )


def evaluate_plot_models() -> None:
    """Print the cross-validated R² of `upscaleplots` and `texturemodels` on real data sets."""
    mongon = {"PLOTS": DATA_DIRECTORY / "mongon/plots.gpkg", "FIELDS": ["spri", "total_cover"]}
    print_cross_validation_scores(
        "mongon_idw", "upscaleplots", INPUT=DATA_DIRECTORY / "mongon/predictors.tif", **mongon
    )
    print_cross_validation_scores(
        "mongon_ndvi", "texturemodels", INPUT=DATA_DIRECTORY / "mongon/ndvi.tif", WINDOW=5, **mongon
    )
    print_cross_validation_scores(
        "mongon_all",
        "texturemodels",
        INPUT=DATA_DIRECTORY / "mongon/predictors.tif",
        WINDOW=5,
        **mongon,
    )
    photo = DATA_DIRECTORY / "kootenay/ortho_rgb.tif"
    (height,) = read_raster(DATA_DIRECTORY / "kootenay/chm.tif")
    georeferencing = read_georeferencing(photo)
    means = ndimage.generic_filter(height, np.mean, 15, mode="constant", cval=np.nan)[7::15, 7::15]
    cells = np.random.default_rng(0).permutation(np.argwhere(~np.isnan(means)))[:60].T
    stands = write_vector(
        OUTPUT_DIRECTORY / "stands.gpkg",
        make_point_wkts(*(15 * cells + 7), georeferencing["transform"]),
        georeferencing["crs"],
        height=means[tuple(cells)],
    )
    print_cross_validation_scores(
        "kootenay_height", "texturemodels", INPUT=photo, PLOTS=stands, FIELDS="height"
    )


def evaluate_window_sizes() -> None:
    """Print the cross-validated R² of canopy height from one and from several texture windows.

    The plots are chosen so that the largest window contains only valid cells.
    """
    for name, photo, lidar in [
        (
            "kootenay",
            DATA_DIRECTORY / "kootenay/ortho_rgb.tif",
            DATA_DIRECTORY / "kootenay/chm.tif",
        ),
        ("tahoe", DATA_DIRECTORY / "tahoe/predictors.tif", DATA_DIRECTORY / "tahoe/truth.tif"),
    ]:
        (height,) = read_raster(lidar)
        georeferencing = read_georeferencing(photo)
        valid = (read_raster(photo).sum(axis=0) > 0) & ~np.isnan(height)
        centres = (
            15 * np.argwhere(ndimage.minimum_filter(valid, 31, mode="constant")[7::15, 7::15]) + 7
        )
        cells = np.random.default_rng(0).permutation(centres)[:100].T
        means = ndimage.uniform_filter(np.nan_to_num(height), 15)[tuple(cells)]
        shapes = make_point_wkts(*cells, georeferencing["transform"])
        plots = write_vector(
            OUTPUT_DIRECTORY / f"{name}_plots.gpkg", shapes, georeferencing["crs"], height=means
        )
        for label, windows in [("one", {"WINDOW": 15}), ("several", {"WINDOWS": "3,7,15,31"})]:
            print_cross_validation_scores(
                f"{name}_{label}",
                "texturemodels",
                INPUT=photo,
                PLOTS=plots,
                FIELDS="height",
                **windows,
            )


def evaluate_land_use() -> None:
    """Train `landuseproxy` on one polygon per class, and print its hits on the other polygons."""
    cases = [
        ("amazon_s2_lonlat/sentinel2.tif", "class", "village", 50),
        ("gewata/landsat.tif", "Class", "cropland", 100),
        ("gewata/landsat.tif", "Class", "wetland", 100),
        ("north_carolina/landsat7_2000.tif", "label", "forest", 100),
        ("north_carolina/landsat7_2000.tif", "label", "water", 100),
    ]
    for image, field, class_name, near_buffer in cases:
        polygons = (DATA_DIRECTORY / image).with_name("training_polygons.gpkg")
        with gdal.OpenEx(str(polygons)) as dataset:
            crs = dataset.GetLayer().GetSpatialRef().ExportToWkt()
        training_polygon, *test_polygons = [
            row["shape"] for row in read_table(polygons) if row[field] == class_name
        ]
        layers = {
            "TRAINING": write_vector(OUTPUT_DIRECTORY / "one.gpkg", [training_polygon], crs),
            "SITES": write_vector(OUTPUT_DIRECTORY / "others.gpkg", test_polygons, crs),
        }
        for min_similarity in (1, 0.8):
            proxy = run(
                "landuseproxy",
                INPUT=DATA_DIRECTORY / image,
                MIN_SIMILARITY=min_similarity,
                BUFFER=near_buffer,
                OUTPUT=OUTPUT_DIRECTORY / "proxy.tif",
                REPORT=OUTPUT_DIRECTORY / f"{class_name}.html",
                **layers,
            )
            for buffer in (400, near_buffer):
                results = run(
                    "evaluateproxy",
                    INPUT=proxy["OUTPUT"],
                    BUFFER=buffer,
                    OUTPUT=OUTPUT_DIRECTORY / "hits.gpkg",
                    **layers,
                )
                row = read_table(results["OUTPUT"])[-1]
                print(
                    f"{image} {class_name}, similarity {min_similarity}, "
                    f"{proxy['MATCHED']:.1f}% matched, "
                    f"{buffer} m: {row['hits']} of {row['sites']}, chance {results['CHANCE']:.2f}, "
                    f"P {row['p']:.2g}"
                )


if __name__ == "__main__":
    gdal.UseExceptions()
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    run = QgisProcess().run
    evaluate_plot_models()
    evaluate_window_sizes()
    evaluate_woody_cover()
    evaluate_land_use()
