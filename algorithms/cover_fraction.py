from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.cover_fraction.settings import FractionSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, declare_raster_output
from .shared.styles import WOODY_COVER_STYLE, RasterOutput
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class CoverFraction(Algorithm):
    title = tr("Cover fraction")
    summary = tr("Turns fine rasters into percent woody cover on a coarse grid.")
    help_text = tr(
        "One rule decides which fine cells are woody: a minimum height, a list of classes, or "
        "training samples (examples) marked on photos. Each fine cell is weighted by its area "
        "of overlap with the coarse cell, so the grids need not be aligned.\n\n"
        "A coarse cell is nodata if it crosses a reference's edge, or if less than 90 percent "
        "of it is valid."
    )
    keywords = tr(
        "tree cover, canopy cover, fractional cover, percent cover, aggregate, lidar, canopy "
        "height model, chm, orthophoto, drone, shrub"
    )
    toolbox_group = groups.PREPARE
    required_libraries = ("numba", "scipy")
    settings_class = FractionSettings
    main_parameter_names = "GRID REFERENCE THRESHOLD WOODY EXAMPLES EXAMPLE_FIELD"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the percent cover raster."""
        return [
            declare_raster_output(
                "OUTPUT", tr("Cover fraction"), tr("Percent woody in each coarse cell.")
            )
        ]

    def run_job(self, job: Job) -> None:
        """Write the references' percent woody cover on the coarse grid, and warn if it is all 0."""
        from ..core.vector.area import clip_to_area
        from ..core.workflows.cover_fraction.rules import compute_reference_covers
        from ..core.workflows.cover_fraction.workflow import MeanOfReferences

        covers = compute_reference_covers(job.settings, job.grid, job.engine)
        cover = clip_to_area(MeanOfReferences(covers.sources), job.settings.area)
        (preview,) = job.write_rasters(
            [cover], {"OUTPUT": RasterOutput(WOODY_COVER_STYLE)}
        ).values()
        if preview.step == 1 and not (preview.cells > 0).any():
            job.engine.feedback.warn(
                tr("No cell has any cover. Check the rule, and that references span whole cells.")
            )
