from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.workflows.estimate_totals.settings import TotalsSettings
from .shared import groups
from .shared.base import Algorithm
from .shared.parameters import Parameter, declare_report_output, declare_table_output
from .shared.styles import apply_outline_style
from .shared.text import tr

if TYPE_CHECKING:
    from .shared.job import Job


class EstimateTotals(Algorithm):
    title = tr("Estimate means and totals")
    summary = tr("Estimates means and totals by zone, with confidence intervals.")
    help_text = tr(
        "Give the images and the model of a map from plots or examples. The map's mean is "
        "corrected by its cross-validation errors, and the confidence interval allows for spatial "
        "autocorrelation of the errors. Zones without a plot get an interval too.\n\n"
        "A total is the mean times the hectares. For a class or a percent cover, it is the "
        "hectares covered. A zone of which under 95 percent is mapped gets a total only if you say "
        "how to treat its unmapped part.\n\n"
        "With a cutoff, it also estimates the hectares above that value. Counting the map's cells "
        "above it would miss many of them, because a map understates extremes."
    )
    keywords = tr(
        "zonal statistics, inventory, area estimation, model-assisted, small area, "
        "confidence interval, uncertainty, design-based, variogram, spatial autocorrelation, "
        "threshold, exceedance"
    )
    toolbox_group = groups.REPORT
    required_libraries = ("numba", "scipy", "threadpoolctl")
    settings_class = TotalsSettings
    main_parameter_names = "INPUT MODEL ZONES ZONE_FIELD PERCENT CUTOFF UNMAPPED"

    def declare_outputs(self) -> list[Parameter]:
        """Declare the outputs: the table of zonal estimates and the report."""
        help_text = tr("A row for each zone and field. The zone 'all' comes last.")
        return [declare_table_output("OUTPUT", tr("Totals"), help_text), declare_report_output()]

    def run_job(self, job: Job) -> None:
        """Estimate the means and totals of each zone, and write the table and report."""
        from ..core.workflows.estimate_totals.workflow import compute_totals

        totals = compute_totals(job.settings, job.engine)
        job.write_table("OUTPUT", lambda: totals.table, apply_outline_style)
        if job["REPORT"]:
            from ..core.workflows.estimate_totals.report import build_totals_report

            job.write_report(build_totals_report(totals))
