"""The Processing algorithm preparescene."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.errors import require
from ..core.products.stac.settings import proxy_variables
from ..core.workflows.prepare_scene.settings import SceneSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.libraries import OPTIONAL_GROUPS, check_libraries
from .shared.parameters import Parameter, declare_raster_output
from .shared.proxy import get_proxy_variables
from .shared.styles import RasterOutput, create_ramp_style, create_true_colour_renderer
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class PrepareScene(Algorithm):
    title = tr("Prepare Landsat or Sentinel-2 scenes")
    summary = tr("Converts products, or a catalog search, to cloud-masked reflectance and indices.")
    help_text = tr(
        "Give each product as it was downloaded; archives need no unpacking. The result has the "
        "bands blue, green, red, nir, swir1 and swir2, on one scale for every satellite and year. "
        "Fill, cloud, cirrus and cloud shadow become nodata.\n\n"
        "Or leave the products empty, and give a catalog, a study area and two dates. Only the "
        "blocks of the study area are downloaded. This needs the STAC option of 'Install "
        "libraries'.\n\n"
        "A median composite of several scenes fills their cloud gaps, and mosaics neighbouring "
        "tiles. A stack keeps the dates apart, for 'Smooth a time series'. Yearly "
        "composites of one season are the input of 'Map a trend over years'."
    )
    keywords = tr(
        "landsat, sentinel, cloud mask, median composite, mosaic, surface reflectance, "
        "spectral index, vegetation index, ndvi, evi, nbr, ndmi, hls, stac, download, dem"
    )
    toolbox_group = groups.PREPARE
    settings_class = SceneSettings
    main_parameter_names = (
        "SCENES AREA CATALOG COLLECTION START END MAX_CLOUD INDICES COMBINE MONTHS"
    )

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the reflectance raster, and optionally the elevation."""
        return [
            declare_raster_output(
                "OUTPUT", tr("Reflectance"), tr("Six reflectance bands, then the indices.")
            ),
            declare_raster_output(
                "ELEVATION",
                tr("Elevation from the catalog"),
                tr("The Copernicus DEM GLO-30 in metres, on the same grid. It needs a catalog."),
            ),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {"CLEAR": tr("Percent of the imaged cells that is clear in at least one scene")}

    def prepareAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> bool:
        """Also read the proxy settings, which are current only on the main thread."""
        self._proxy_variables = get_proxy_variables()
        return super().prepareAlgorithm(parameters, context, feedback)

    def execute(self, values: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        """Run the algorithm with QGIS's proxy, after checking the libraries that CATALOG needs."""
        if values["CATALOG"]:
            library_error = check_libraries(OPTIONAL_GROUPS["STAC"].modules)
            require(not library_error, library_error)
        reset_token = proxy_variables.set(self._proxy_variables)
        try:
            return super().execute(values, context, feedback)
        finally:
            proxy_variables.reset(reset_token)

    def run_job(self, job: Job) -> None:
        """Write the cloud-masked reflectance and spectral indices of the scenes to OUTPUT."""
        from ..core.workflows.prepare_scene.workflow import prepare_scenes

        prepared = prepare_scenes(job.settings, job.engine)
        job.add_metadata(SCENE_IDS=",".join(prepared.scene_ids))
        if prepared.elevation_source:
            tiles = job.settings.scenes.elevation_tiles
            job.add_metadata(ELEVATION_IDS=",".join(tile.label for tile in tiles))
            outputs = {"ELEVATION": RasterOutput(create_ramp_style())}
            job.write_rasters([prepared.elevation_source], outputs)
        job.write_rasters(prepared.parts, {"OUTPUT": RasterOutput(create_true_colour_renderer)})
        job.set_numeric_outputs(CLEAR=prepared.clear)
