from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.errors import require
from ..core.workflows.woody_cover.settings import WoodySettings
from .shared import groups
from .shared.base import FITTING_LIBRARIES, Algorithm
from .shared.libraries import check_libraries
from .shared.model_outputs import declare_fit_outputs, get_score_labels, write_fit_outputs
from .shared.parameters import Parameter, declare_raster_output
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class WoodyCover(Algorithm):
    title = tr("Woody cover")
    summary = tr(
        "Maps percent tree and shrub cover of a satellite scene, from a few photos or lidar."
    )
    help_text = tr(
        "The references give the true cover of some satellite cells. A regression model learns "
        "it from the bands and their focal statistics, and maps the whole scene with a "
        "prediction interval.\n\n"
        "Spread several references over the scene: cross-validation then leaves out one "
        "reference at a time, which is the best test of the map. Field plots can be used "
        "instead of references."
    )
    keywords = tr(
        "tree cover, canopy cover, fractional cover, shrub, savanna, encroachment, random "
        "forest, regression tree, cart, landsat, sentinel-2, lidar, uncertainty, prediction "
        "interval, cross-validation"
    )
    toolbox_group = groups.MAP
    required_libraries = FITTING_LIBRARIES
    settings_class = WoodySettings
    main_parameter_names = (
        "INPUT RED NIR REFERENCE THRESHOLD WOODY EXAMPLES EXAMPLE_FIELD PLOTS FIELDS"
    )

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the cover raster, validation outputs, model file and report."""
        return [
            declare_raster_output(
                "OUTPUT", tr("Woody cover"), tr("Bands cover, lower and upper, in percent.")
            ),
            *declare_fit_outputs(),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return get_score_labels()

    def run_job(self, job: Job) -> None:
        """Fit the woody cover model, and write its maps, validation outputs and report."""
        from ..core.workflows.woody_cover.workflow import fit_woody_cover

        # Importing scikit-learn takes about a second, so it is checked only where it is used.
        if job.settings.method == "median_cart" or job.settings.compare:
            library_error = check_libraries(["sklearn"])
            require(not library_error, library_error)
        result = fit_woody_cover(job.settings, job.engine)
        previews = write_fit_outputs(job, result)
        if job["REPORT"]:
            from ..core.workflows.woody_cover.report import build_woody_cover_report

            job.write_report(build_woody_cover_report(result, previews))
