from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.upscale_plots.settings import UpscalingSettings
from .shared import groups
from .shared.base import FITTING_LIBRARIES, Algorithm
from .shared.model_outputs import declare_fit_outputs, get_score_labels, write_fit_outputs
from .shared.parameters import Parameter, declare_raster_output
from .shared.styles import describe_cluster_output
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class UpscalePlots(Algorithm):
    title = tr("Upscale plots to maps")
    summary = tr("Maps plant cover, or anything else measured in plots, from imagery and terrain.")
    help_text = tr(
        "Each field is predicted from the bands, their focal statistics and the nearby plots, "
        "by an ensemble of a Gaussian process, kriging and a random forest (extremely "
        "randomised trees). Each cell gets a prediction interval. Several dates help "
        "where plant types differ in phenology.\n\n"
        "At least 8 plots are needed; a few dozen do better. The report gives each map's "
        "accuracy by spatial cross-validation, and the area of applicability shows where that "
        "accuracy holds."
    )
    keywords = tr(
        "plant cover, vegetation, biomass, field plots, functional type, interpolate, "
        "interpolation, kriging, random forest, gaussian process, regression, machine learning, "
        "idw, inverse distance weighting, uncertainty, prediction interval, cross-validation, "
        "spatial autocorrelation"
    )
    toolbox_group = groups.MAP
    required_libraries = FITTING_LIBRARIES
    settings_class = UpscalingSettings
    main_parameter_names = "INPUT PLOTS FIELDS RESCALE"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the prediction and cluster rasters, validation outputs and model."""
        return [
            declare_raster_output("OUTPUT", tr("Upscaled map"), tr("A band for each field.")),
            *declare_fit_outputs(),
            declare_raster_output("CLUSTER_MAP", tr("Clusters"), tr("The cluster of each cell.")),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return get_score_labels()

    def run_job(self, job: Job) -> None:
        """Fit a model to the plots, and write its maps, validation outputs and report."""
        from ..core.workflows.upscale_plots.workflow import fit_upscaling_model, get_clustering

        result = fit_upscaling_model(job.settings, job.engine)
        extra_outputs = {}
        if job["CLUSTER_MAP"] or job.settings.method == "idw":
            clusters = get_clustering(result, job.settings, job.engine).clusters
            extra_outputs["CLUSTER_MAP"] = describe_cluster_output(clusters)
        previews = write_fit_outputs(job, result, extra_outputs)
        if job["REPORT"]:
            from ..core.workflows.upscale_plots.report import build_upscaling_report

            job.write_report(build_upscaling_report(result, previews))
