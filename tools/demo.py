"""Run every algorithm through `qgis_process`; write maps, PNG images and a QGIS project."""

import argparse
import os
import time
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import QSize, Qt

from .files import read_raster_info
from .harness import CHECKOUT, QgisProcess, create_scratch_directory
from .landscape import COVERS, Savanna

Step = tuple[str, dict[str, object]]  # an algorithm name and its parameters


def list_raster_steps(image: Path, band: int, output_directory: Path) -> list[Step]:
    """Return the demo's (algorithm, parameters) pairs whose only input is `image`."""
    measures = ["entropy", "contrast", "homogeneity", "correlation"]
    return [
        (
            "glcmtextures",
            {
                "INPUT": image,
                "BANDS": band,
                "MEASURES": measures,
                "WINDOW": 7,
                "OUTPUT": output_directory / "textures.tif",
            },
        ),
        (
            "glcmtextures",
            {"INPUT": image, "BANDS": band, "MEASURES": ["long_runs", "run_percentage"]}
            | {"LEVELS": 8, "WINDOWS": "7,15", "OUTPUT": output_directory / "run_lengths.vrt"},
        ),
        (
            "structuraldiversity",
            {"INPUT": image, "BAND": band, "RECIPE": "lines", "WINDOWS": "7,13,25"}
            | {
                "OUTPUT": output_directory / "diversity.tif",
                "REPORT": output_directory / "diversity.html",
            },
        ),
    ]


def list_savanna_steps(data: dict[str, Path], output_directory: Path) -> list[Step]:
    """Return the demo's (algorithm, parameters) pairs that need synthetic plots or other layers.

    `data` maps names to paths, as `Savanna.save` returns them.
    """

    def get_raster_outputs(name: str) -> dict[str, object]:
        """Return the OUTPUT (GeoTIFF) and REPORT paths with the file stem `name`."""
        return {
            "OUTPUT": output_directory / f"{name}.tif",
            "REPORT": output_directory / f"{name}.html",
        }

    seasons = {"INPUT": [data["ndvi"], data["dem"]]}
    plots = {"PLOTS": data["plots"]}
    model = {"MODEL": output_directory / "plant_cover.json"}
    covers = {
        "FIELDS": list(COVERS),
        "APPLICABILITY": output_directory / "plant_cover_applicability.tif",
    }
    photos = {
        "REFERENCE": [path for name, path in data.items() if name.startswith("photo")],
        "EXAMPLES": data["examples"],
        "EXAMPLE_FIELD": "woody",
    }
    farms = {"TRAINING": data["known_farm"], "SITES": data["other_farms"], "BUFFER": 100}
    downloads = {"SCENES": [data["march"], data["april"], data["may"]], "AREA": data["reserve"]}
    series = {"INPUT": data["series"], "CLOUDS": data["clouds"]}
    prepared_inputs = {
        "INPUT": [output_directory / "reflectance.tif", output_directory / "seasons.tif"],
        "CLASS_INPUT": data["soil"],
        "AREA": data["reserve"],
    }
    woody_model = {"MODEL": output_directory / "woody_cover.json"}
    units = {"ZONES": data["units"], "ZONE_FIELD": "name"}
    dates = {"BEFORE": data["satellite"], "AFTER": data["satellite_later"]}

    def get_table_outputs(name: str) -> dict[str, object]:
        """Return the OUTPUT (GeoPackage) and REPORT paths with the file stem `name`."""
        return get_raster_outputs(name) | {"OUTPUT": output_directory / f"{name}.gpkg"}

    return [
        (
            "polygontextures",
            {"INPUT": data["satellite"], "BANDS": 4, "POLYGONS": data["known_farm"]}
            | {"OUTPUT": output_directory / "farm_textures.gpkg"},
        ),
        (
            "preparescene",
            downloads | {"INDICES": "ndvi", "OUTPUT": output_directory / "reflectance.tif"},
        ),
        (
            "timeseries",
            series
            | {
                "OUTPUT": output_directory / "smooth.tif",
                "SEASON": output_directory / "seasons.tif",
            },
        ),
        (
            "upscaleplots",
            prepared_inputs | plots | {"FIELDS": "late_grass"} | get_raster_outputs("late_grass"),
        ),
        (
            "planplots",
            seasons
            | {"COUNT": 40, "GPX": output_directory / "field_plan.gpx"}
            | get_table_outputs("field_plan"),
        ),
        ("kmeans", seasons | get_raster_outputs("clusters")),
        ("upscaleplots", seasons | plots | covers | model | get_raster_outputs("plant_cover")),
        (
            "representativeness",
            seasons
            | plots
            | {"PROPOSED": output_directory / "new_plots.gpkg"}
            | get_raster_outputs("representativeness"),
        ),
        (
            "coverfraction",
            photos | {"GRID": data["satellite"], "OUTPUT": output_directory / "photo_cover.tif"},
        ),
        (
            "woodycover",
            {"INPUT": data["satellite"], "RED": 3, "NIR": 4}
            | photos
            | woody_model
            | get_raster_outputs("woody_cover"),
        ),
        (
            "estimatetotals",
            {"INPUT": data["satellite"]} | woody_model | units | get_table_outputs("woody_totals"),
        ),
        (
            "mapchange",
            dates
            | woody_model
            | units
            | {"MIN_AREA": 0.5, "ESTIMATES": output_directory / "woody_change.gpkg"}
            | get_raster_outputs("woody_change"),
        ),
        (
            "maptrend",
            {"INPUT": data["satellite_years"], "ESTIMATES": output_directory / "woody_trend.gpkg"}
            | woody_model
            | units
            | get_raster_outputs("woody_trend"),
        ),
        (
            "findpatches",
            {
                "INPUT": output_directory / "woody_cover.tif",
                "MIN_AREA": 2,
                "OUTPUT": output_directory / "thickets.gpkg",
            },
        ),
        (
            "texturemodels",
            {
                "INPUT": data["photo_3"],
                "PLOTS": data["stands"],
                "FIELDS": "canopy",
                "RED": 3,
                "NIR": 4,
            }
            | get_raster_outputs("canopy"),
        ),
        (
            "landuseproxy",
            {"INPUT": data["satellite"], "SIMILARITY": output_directory / "farm_similarity.tif"}
            | {"CANDIDATES": output_directory / "farm_candidates.gpkg"}
            | farms
            | get_raster_outputs("farms"),
        ),
        (
            "evaluateproxy",
            {"INPUT": output_directory / "farms.tif", "OUTPUT": output_directory / "farm_hits.csv"}
            | farms,
        ),
        (
            "classify",
            {"INPUT": data["satellite"], "TRAINING": data["land_cover"], "CLASS_FIELD": "class"}
            | get_raster_outputs("land_cover"),
        ),
        (
            "assessaccuracy",
            {"INPUT": output_directory / "land_cover.tif", "PLOTS": data["reference"]}
            | {"FIELD": "class", "MATRIX": output_directory / "error_matrix.csv"}
            | units
            | get_table_outputs("land_cover_accuracy"),
        ),
        (
            "mapcommunities",
            seasons
            | {"PLOTS": data["releves"], "SPECIES": data["species"], "ID_FIELD": "plot"}
            | {"TYPES": output_directory / "vegetation_types.tif"}
            | get_raster_outputs("communities"),
        ),
        ("applymodel", seasons | model | {"OUTPUT": output_directory / "plant_cover_again.tif"}),
    ]


def render_layer(layer: QgsRasterLayer, path: Path, max_size: int = 720) -> None:
    """Render `layer` with its style to an image whose longer side has `max_size` pixels."""
    extent = layer.extent()
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    size = QSize(round(1e4 * extent.width() / extent.height()), 10_000)
    settings.setOutputSize(size.scaled(max_size, max_size, Qt.AspectRatioMode.KeepAspectRatio))
    settings.setExtent(extent)
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(str(path))


def save_project(rasters: list[Path], output_directory: Path) -> Path:
    """Write a QGIS project of `rasters` and a PNG image of each, and return the project's path."""
    project = QgsProject()
    layers = [QgsRasterLayer(str(path), path.stem) for path in rasters]
    for layer in layers:
        render_layer(layer, output_directory / f"{layer.name()}.png")
        project.addMapLayer(layer, False)
        project.layerTreeRoot().insertLayer(0, layer)
    project.setCrs(layers[0].crs())
    project.viewSettings().setDefaultViewExtent(
        QgsReferencedRectangle(layers[0].extent(), layers[0].crs())
    )
    project.write(str(output_directory / "demo.qgz"))
    return output_directory / "demo.qgz"


def main() -> None:
    """Run the demo on `--raster` or a synthetic savanna, and write the results to `--out`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--raster", type=Path, help="your own image, instead of the generated savanna"
    )
    parser.add_argument("--out", type=Path, default=CHECKOUT / "build" / "demo")
    gdal.UseExceptions()
    arguments = parser.parse_args()
    output_directory = arguments.out.resolve()
    output_directory.mkdir(parents=True, exist_ok=True)
    if arguments.raster:
        image = arguments.raster.resolve()
        if not image.exists():
            parser.error(f"there is no file {image}")
        steps = list_raster_steps(
            image, 4 if len(read_raster_info(image)["bands"]) > 4 else 1, output_directory
        )
    else:
        data = Savanna().save(output_directory / "data")
        image = data["satellite"]
        steps = list_raster_steps(image, 3, output_directory) + list_savanna_steps(
            data, output_directory
        )

    qgis_process = QgisProcess()
    rasters = [image]
    for algorithm, parameters in steps:
        start_time = time.perf_counter()
        try:
            results = qgis_process.run(algorithm, **parameters)
        except RuntimeError as error:
            raise SystemExit(str(error)) from None
        numeric_results = [
            f"{key} = {value:.3g}"
            for key, value in results.items()
            if isinstance(value, int | float)
        ]
        elapsed_seconds = time.perf_counter() - start_time
        print(f"{algorithm:<20} {elapsed_seconds:5.1f} s  {', '.join(numeric_results)}")
        rasters += [
            Path(value) for value in results.values() if str(value).endswith((".tif", ".vrt"))
        ]

    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    gdal.SetConfigOption("GDAL_PAM_ENABLED", "NO")  # prevents .aux.xml files beside the input
    application = QgsApplication([], False, str(create_scratch_directory()))
    application.initQgis()
    project = save_project(rasters, output_directory)
    application.exitQgis()
    print(f"Maps, images and reports: {output_directory}")
    print(f"QGIS project: {project}")


if __name__ == "__main__":
    main()
