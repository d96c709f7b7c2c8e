from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.land_use_proxy.settings import ProxySettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import (
    Parameter,
    declare_model_output,
    declare_patches_output,
    declare_raster_output,
    declare_report_output,
    declare_table_output,
)
from .shared.styles import (
    RasterOutput,
    apply_ranked_polygon_style,
    create_ramp_style,
    describe_cluster_output,
    describe_model_outputs,
)
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class LandUseProxy(Algorithm):
    title = tr("Find a land use from an example")
    summary = tr(
        "Finds locations with the same composition and arrangement of land cover as your polygon."
    )
    help_text = tr(
        "The method is Spatial Relational Post Classification (SRPC). The image is clustered "
        "into spectral classes. The training area gives the distance from each class to each "
        "other class, and a cell matches when the same classes lie within those distances of "
        "it.\n\n"
        "Draw the polygon tightly around one typical site. The published method is strict, so "
        "look at the similarity map too; a minimum similarity of about 0.8 finds more. The "
        "report shows what each value would match."
    )
    keywords = tr(
        "srpc, land use, farm, village, similar places, similarity search, landscape pattern, "
        "spatial context, post classification"
    )
    toolbox_group = groups.MAP
    required_libraries = ("numba", "scipy")
    settings_class = ProxySettings
    main_parameter_names = "INPUT TRAINING CLASSES MIN_SIMILARITY SITES"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the rasters, candidate polygons, matrix table, model file and
        report.
        """
        return [
            declare_raster_output(
                "OUTPUT", tr("Land-use proxy"), tr("1 where a cell matches, else 0.")
            ),
            declare_raster_output(
                "SIMILARITY", tr("Similarity"), tr("From 0 to 1."), by_default=True
            ),
            declare_patches_output(
                "CANDIDATES",
                tr("Candidate sites"),
                tr("The 100 most similar sites. 'training' is the fraction in a training area."),
                by_default=True,
            ),
            declare_report_output(),
            declare_model_output(),
            declare_raster_output(
                "CLASS_MAP", tr("Spectral classes"), tr("The class of each cell.")
            ),
            declare_table_output(
                "MATRIX",
                tr("Distance matrix"),
                tr("A row for each training area and pair of classes, in metres."),
            ),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {"MATCHED": tr("Percent of the area that matches")}

    def run_job(self, job: Job) -> None:
        """Map similarity to the training areas, and write the rasters, tables, model and report."""
        from ..core.raster.predicted import BandPredictor
        from ..core.raster.stack import Stack
        from ..core.workflows.land_use_proxy.candidates import rank_candidate_sites
        from ..core.workflows.land_use_proxy.workflow import map_land_use

        result = map_land_use(job.settings, job.engine)
        layers = [result.similarity]
        outputs = describe_model_outputs(result.model)
        outputs["SIMILARITY"] = RasterOutput(
            create_ramp_style(low=0, high=1), BandPredictor(0, ("similarity",))
        )
        if job["CLASS_MAP"]:
            layers.append(result.class_map.source)
            clusters = result.model.clusters
            class_output = (
                describe_cluster_output(clusters) if clusters else RasterOutput(create_ramp_style())
            )
            outputs["CLASS_MAP"] = class_output._replace(predictor=BandPredictor(1, ("class",)))
        previews = job.write_predictions(Stack(layers), outputs)
        job.set_numeric_outputs(MATCHED=result.matched)
        job.write_table("MATRIX", lambda: result.matrix)
        job.write_table(
            "CANDIDATES",
            lambda: rank_candidate_sites(result.similarity, job.settings.training, job.engine),
            apply_ranked_polygon_style,
        )
        job.write_model(result.model)
        if job["REPORT"]:
            from ..core.workflows.land_use_proxy.report import build_proxy_report

            job.write_report(build_proxy_report(result, previews, job.settings.show_plots))
