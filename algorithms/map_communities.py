from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.map_communities.settings import CommunitySettings
from .shared import groups
from .shared.base import FITTING_LIBRARIES, Algorithm
from .shared.model_outputs import (
    declare_community_outputs,
    declare_fit_outputs,
    declare_interval_output,
    write_fit_outputs,
)
from .shared.parameters import Parameter, declare_raster_output, declare_table_output
from .shared.styles import apply_point_categories
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class MapCommunities(Algorithm):
    title = tr("Map plant communities")
    summary = tr("Maps vegetation types, diversity and species from a species table and images.")
    help_text = tr(
        "Give the plots and their species table, with cover, counts or presence. The table may "
        "have a row for each plot, for each species, or for each species in a plot. It is joined "
        "to the plots by their id.\n\n"
        "The plots are ordinated and clustered by species composition. One model then maps the "
        "ordination axes, the vegetation types, diversity and every species. The report has the "
        "indicator species of each type, and the cross-validated accuracy of each map."
    )
    keywords = tr(
        "vegetation survey, releve, species distribution model, joint species model, ordination, "
        "floristic gradient, vegetation types, indicator species, biodiversity, species richness, "
        "shannon, simpson, plant functional types, auc, cross-validation"
    )
    toolbox_group = groups.MAP
    required_libraries = FITTING_LIBRARIES
    settings_class = CommunitySettings
    main_parameter_names = "INPUT PLOTS SPECIES ID_FIELD FIELDS TYPE_COUNT"

    def declare_outputs(self) -> list[Parameter]:
        return [
            declare_raster_output(
                "OUTPUT",
                tr("Ordination axes"),
                tr("Three axes as a colour composite. Similar colours have similar species."),
            ),
            *declare_community_outputs(by_default=True),
            declare_table_output(
                "PLOT_SUMMARY",
                tr("Plots with their types"),
                tr("A point for each plot, with its observed axis scores, diversity and type."),
                points=True,
            ),
            *declare_fit_outputs(
                declare_interval_output(),
                scores_help=tr("AUC and R2 of each species, type, axis and diversity index."),
            ),
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the display label of each number that the algorithm returns, by output name."""
        return {
            "ACCURACY": tr("Cross-validated accuracy of the vegetation types"),
            "R2": tr("Cross-validated R2 of the first ordination axis"),
            "AUC": tr("Mean cross-validated AUC of the species"),
        }

    def run_job(self, job: Job) -> None:
        """Fit the model, and write its maps, tables and report."""
        from ..core.workflows.map_communities.workflow import fit_communities

        result = fit_communities(job.settings, job.engine)
        previews = write_fit_outputs(job, result, unpreviewed=result.list_unreported_outputs())
        legend = {
            code: (colour, name)
            for (code, name), colour in zip(
                result.types.items(), result.model.type_colours, strict=True
            )
        }
        job.write_table(
            "PLOT_SUMMARY",
            lambda: result.plot_summary,
            lambda layer: apply_point_categories("type", legend, layer),
        )
        if job["REPORT"]:
            from ..core.workflows.map_communities.report import build_community_report

            job.write_report(build_community_report(result, previews))
