from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.texture_models.settings import TextureModelSettings
from .shared import groups
from .shared.base import FITTING_LIBRARIES, Algorithm
from .shared.model_outputs import declare_fit_outputs, get_score_labels, write_fit_outputs
from .shared.parameters import Parameter, declare_raster_output, declare_table_output
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class TextureModels(Algorithm):
    title = tr("Forest attributes from texture")
    summary = tr(
        "Finds which image textures predict basal area, height or richness, and maps them."
    )
    help_text = tr(
        "Ten GLCM textures of each band are computed at the plots, and a regression model "
        "predicts each field from them. If you set the red, near infrared and blue bands, the "
        "textures are of red, near infrared, NDVI and EVI. Otherwise all bands are used.\n\n"
        "Every linear model of a few textures is also fitted (best-subset selection). Among "
        "thousands, some fit well by chance, so the report includes a permutation test.\n\n"
        "Use an image fine enough to show crowns, and a window about as large as a plot. With "
        "several sizes, the map takes the one that predicts best, and the report scores each."
    )
    keywords = tr(
        "basal area, biomass, stand age, richness, haralick, glcm, regression, succession, "
        "best-subset selection, permutation test, cross-validation, kriging, uncertainty"
    )
    toolbox_group = groups.MAP
    required_libraries = FITTING_LIBRARIES
    settings_class = TextureModelSettings
    main_parameter_names = "INPUT PLOTS FIELDS RED NIR WINDOW WINDOWS"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the prediction raster, regression tables and validation outputs."""
        return [
            declare_raster_output("OUTPUT", tr("Attribute map"), tr("A band for each field.")),
            *declare_fit_outputs(),
            declare_table_output(
                "FEATURES",
                tr("Textures at the plots"),
                tr("The plots, with a column for each variable."),
                points=True,
            ),
            declare_table_output(
                "MODELS",
                tr("Best models"),
                tr("The best linear models of each field and size, on the fitted scale."),
            ),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return get_score_labels()

    def run_job(self, job: Job) -> None:
        """Regress the plot fields on textures, and write the maps, tables and report."""
        from ..core.workflows.texture_models.workflow import fit_texture_models

        check_columns = job["FEATURES"].check_columns if job["FEATURES"] else None
        result = fit_texture_models(job.settings, job.engine, check_columns)
        previews = write_fit_outputs(job, result)
        job.write_table("FEATURES", lambda: result.features)
        job.write_table("MODELS", lambda: result.models)
        if job["REPORT"]:
            from ..core.workflows.texture_models.report import build_texture_report

            job.write_report(build_texture_report(result, previews))
