from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.patches.settings import PatchSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, declare_patches_output
from .shared.styles import apply_ranked_polygon_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class FindPatches(Algorithm):
    title = tr("Find patches")
    summary = tr("Outlines and ranks the patches of high values in a raster.")
    help_text = tr(
        "Cells at or above the threshold form a patch if they touch by an edge or a corner. "
        "Fragments closer than the gap are merged into one multipart patch.\n\n"
        "Patches are ranked by their excess over the threshold, summed over their area."
    )
    keywords = tr(
        "hotspots, clump, polygonize, threshold, sites, candidates, connected components, "
        "minimum mapping unit, sieve"
    )
    toolbox_group = groups.REPORT
    required_libraries = ("numba", "scipy")
    settings_class = PatchSettings
    main_parameter_names = "INPUT BAND THRESHOLD TOP MIN_AREA GAP"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the layer of patch polygons."""
        return [
            declare_patches_output(
                "OUTPUT", tr("Patches"), tr("One polygon per patch, in order of rank.")
            )
        ]

    def run_job(self, job: Job) -> None:
        """Write the connected components at or above the threshold as ranked polygons."""
        from ..core.workflows.find_patches.workflow import find_input_patches

        job.write_table(
            "OUTPUT",
            lambda: find_input_patches(job.settings, job.engine),
            apply_ranked_polygon_style,
        )
