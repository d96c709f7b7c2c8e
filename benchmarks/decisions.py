"""Totals, change, plot planning and patches on 50 million cells, against prediction or I/O time."""

import numpy as np

from tools.files import make_box_wkt, make_point_wkts, write_vector

from .measure import (
    SCENE,
    ResultTable,
    get_qgis_process,
    get_scratch_directory,
    measure_end_to_end,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)


def run_suite(shape: tuple[int, int] = SCENE) -> None:
    """Print time and memory of totals, change, plot planning and patches on a `shape` raster."""
    table, rng = ResultTable(), np.random.default_rng(0)
    cells, cover = (
        tile_by_mirroring(read_sample_raster(), shape),
        tile_by_mirroring(read_sample_raster("gewata/tree_cover_vcf.tif"), shape),
    )
    scene, rows, cols = save_scratch_raster("scene6", cells), *rng.integers(0, min(shape), (2, 200))
    cells[:, 1000:1400, 1000:1400] = cells[:, :400, :400]
    later = save_scratch_raster("later6", cells + rng.integers(0, 20, cells.shape, cells.dtype))
    band = save_scratch_raster("band", cells[3])
    del cells
    plots = write_vector(
        get_scratch_directory() / "plots.gpkg",
        make_point_wkts(rows, cols),
        y=1.0 * cover[rows, cols],
    )
    model = {"MODEL": get_scratch_directory() / "model.json"}
    get_qgis_process().run(
        "upscaleplots",
        INPUT=scene,
        PLOTS=plots,
        FIELDS="y",
        OUTPUT=get_scratch_directory() / "y.tif",
        **model,
    )
    side = min(shape) / 317
    corners = side * np.argwhere(np.ones((317, 317)))[:100_000]
    zones = write_vector(
        get_scratch_directory() / "zones.gpkg",
        [make_box_wkt(*corner, *corner + side) for corner in corners],
    )
    few_zones = write_vector(
        get_scratch_directory() / "few.gpkg",
        [make_box_wkt(*corner, *corner + 900) for corner in corners[::2000]],
    )
    layer = {"OUTPUT": "{out}/table.gpkg"}

    def measure_copy_seconds(path: object) -> float:
        """Return the seconds that QGIS's `native:fillnodata` takes to copy band 1 of `path`."""
        return measure_end_to_end("native:fillnodata", INPUT=path, BAND=1).seconds

    def measure_prediction_seconds() -> float:
        """Return the wall time of `applymodel` on the benchmark raster, as a baseline."""
        return measure_end_to_end(
            "applymodel", INPUT=scene, APPLICABILITY="{out}/a.tif", **model
        ).seconds

    prediction_seconds, copy_seconds = (
        min(measure_prediction_seconds(), measure_prediction_seconds()),
        measure_copy_seconds(scene),
    )
    cases = {
        "Totals of 50 zones": (
            "estimatetotals",
            {"INPUT": scene, "ZONES": few_zones} | model | layer,
        ),
        "Change": ("mapchange", {"BEFORE": scene, "AFTER": later} | model),
        "Plan of 100 plots": ("planplots", {"INPUT": scene, "COUNT": 100} | layer),
        "Patches": ("findpatches", {"INPUT": band} | layer),
    }
    baselines = [
        ("`applymodel`", prediction_seconds),
        ("`applymodel` twice", 2 * prediction_seconds),
    ]
    baselines += [
        ("QGIS copying one band", seconds) for seconds in (copy_seconds, measure_copy_seconds(band))
    ]
    for (job, (algorithm, parameters)), baseline in zip(cases.items(), baselines, strict=True):
        usage = min(measure_end_to_end(algorithm, **parameters) for _ in range(2))
        table.add_time_ratio(job, usage.seconds, *baseline, 2)
        table.add_resource_limit(job, usage)
    usage = measure_end_to_end("estimatetotals", INPUT=scene, ZONES=zones, **model, **layer)
    table.add_resource_limit("Totals of 100,000 zones", usage)
    usage = measure_end_to_end(
        "mapchange", BEFORE=scene, AFTER=later, MIN_AREA=1, ZONES=zones, **model
    )
    table.add_resource_limit("Change in 100,000 zones, with a least area", usage)
