from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.modeling.clustering.settings import KMeansSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import (
    Parameter,
    declare_model_output,
    declare_raster_output,
    declare_report_output,
    declare_table_output,
)
from .shared.styles import describe_cluster_output
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class KMeans(Algorithm):
    title = tr("K-means clusters")
    summary = tr("Sorts every cell of one or more rasters into clusters of similar values.")
    help_text = tr(
        "The layers are stacked on the grid of the finest, and each band is standardised so that "
        "all have equal weight. Every valid cell is used, however large the raster.\n\n"
        "Clusters are numbered from 1, darkest first. Save the model to find the same clusters in "
        "another scene."
    )
    keywords = tr("unsupervised, classification, cluster, stratify, spectral classes, isodata")
    toolbox_group = groups.DESCRIBE
    settings_class = KMeansSettings
    main_parameter_names = "INPUT CLUSTERS"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the cluster raster, report, table of centres and model file."""
        return [
            declare_raster_output("OUTPUT", tr("Clusters"), tr("The cluster of each cell.")),
            declare_report_output(),
            declare_table_output(
                "CENTRES",
                tr("Cluster centres"),
                tr("In the bands' original units, with areas over the whole raster."),
            ),
            declare_model_output(),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {"INERTIA": tr("Mean squared distance to the centres")}

    def run_job(self, job: Job) -> None:
        """Fit k-means, and write the cluster raster, centres, model and report."""
        from ..core.modeling.clustering.kmeans import fit_kmeans

        clustering = fit_kmeans(job.settings.image, job.settings, job.engine, 0.7)
        previews = job.write_predictions(
            job.settings.image, {"OUTPUT": describe_cluster_output(clustering.clusters)}
        )
        job.set_numeric_outputs(INERTIA=clustering.inertia)
        is_cropped = job["EXTENT"] is not None
        job.write_table(
            "CENTRES",
            lambda: clustering.centres_with_area_note if is_cropped else clustering.centres,
        )
        job.write_model(clustering.model)
        if job["REPORT"]:
            from ..core.workflows.kmeans.report import build_kmeans_report

            job.write_report(build_kmeans_report(clustering, previews["OUTPUT"]))
