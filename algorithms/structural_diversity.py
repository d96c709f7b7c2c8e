from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.palettes import MAGMA
from ..core.patches.settings import PatchSettings
from ..core.workflows.structural_diversity.settings import DiversitySettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import (
    Parameter,
    declare_patches_output,
    declare_raster_output,
    declare_report_output,
)
from .shared.styles import RasterOutput, apply_ranked_polygon_style, create_ramp_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class StructuralDiversity(Algorithm):
    title = tr("Structural diversity")
    summary = tr("Maps transition zones and patches that stand out at more than one scale.")
    help_text = tr(
        "Pairs of neighbouring grey levels are counted in a moving window, and the counts of a "
        "wider extent are added as an empirical Bayes prior (Schuh et al.; R's StrucDiv).\n\n"
        "Choose a recipe for what you look for: lines along transition zones, narrow borders, "
        "patches, or regimes such as bare against vegetated land. Give several window sizes to see "
        "in the report which features persist across scales.\n\n"
        "On a smooth gradient, few levels draw stripes where one level steps to the next. They are "
        "quantization artefacts, and they move when you change the number of levels."
    )
    keywords = tr(
        "strucdiv, heterogeneity, entropy, landscape, ecotone, edge, multi-scale, texture"
    )
    toolbox_group = groups.DESCRIBE
    required_libraries = ("numba", "scipy")
    settings_class = DiversitySettings
    main_parameter_names = "INPUT BAND RECIPE METRIC WINDOW WINDOWS"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the diversity raster, report and patch polygons."""
        return [
            declare_raster_output(
                "OUTPUT",
                tr("Structural diversity"),
                tr("The metric in the window around each cell."),
            ),
            declare_report_output(),
            declare_patches_output(
                "PATCHES",
                tr("Transition zones"),
                tr("Polygons of the highest 5 percent of values, for the first window size."),
            ),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {"DOMAIN_VALUE": tr("Metric of the whole raster")}

    def run_job(self, job: Job) -> None:
        """Write the diversity raster, the polygons of its highest values, and the report."""
        from ..core.patches.ranking import rank_patches
        from ..core.raster.spool import SpooledSource
        from ..core.workflows.structural_diversity.diversity_map import compute_diversity_map

        result = compute_diversity_map(job.settings.image, job.settings, job.engine)
        diversity_map = SpooledSource(result.map, job.engine, 0.7) if job["PATCHES"] else result.map
        job.write_table(
            "PATCHES",
            lambda: rank_patches(diversity_map, PatchSettings(), job.engine),
            apply_ranked_polygon_style,
        )
        previews = job.write_rasters(
            [diversity_map], {"OUTPUT": RasterOutput(create_ramp_style(MAGMA, (0, 95), low=0))}
        )
        job.set_numeric_outputs(DOMAIN_VALUE=result.domain_value)
        if job["REPORT"]:
            from ..core.workflows.structural_diversity.report import build_diversity_report

            job.write_report(build_diversity_report(result, job.settings, previews["OUTPUT"]))
