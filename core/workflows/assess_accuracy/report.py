"""The HTML report of `assess_accuracy`."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from ...report import citations
from ...report.figures import plot_intervals, plot_observed_vs_predicted
from ...report.page import Report, Section
from ...text_format import format_number
from ...vector.table import Table, make_unique_names
from .workflow import Assessment

MAX_SUMMARY_CLASSES = 8
MAX_PLOTTED_CLASSES = 40
QUANTITY_LABELS = {
    "mean": "Mean (model-assisted)",
    "bias": "Bias (map minus reference)",
    "rmse": "RMSE",
    "r2": "R\N{SUPERSCRIPT TWO}",
}


def build_assessment_report(assessment: Assessment) -> Report:
    """Return the report of a class map or of a quantity."""
    if assessment.has_classes:
        return _build_class_report(assessment)
    return _build_quantity_report(assessment)


def _build_class_report(assessment: Assessment) -> Report:
    rows, names = assessment.area_rows, list(assessment.classes.names)
    level_text = f"{assessment.confidence:g} percent confidence intervals"

    def format_column(column: str) -> list[str]:
        """Return each class's estimate of `column` with its limits."""
        return [assessment.format_interval(column, row) for row in range(len(names))]

    areas = format_column("area_ha")
    largest = np.argsort(-rows["area_ha"], kind="stable")
    area_list = "; ".join(f"{names[row]} {areas[row]}" for row in largest[:MAX_SUMMARY_CLASSES])
    scope = "each class" if len(names) <= MAX_SUMMARY_CLASSES else "the largest classes"
    summary = [
        assessment.describe_result(),
        f"Corrected for the map's errors, the hectares of {scope} are: {area_list}.",
    ]
    is_uninformative = bool(assessment.accuracy < rows["area_ha"].max() / rows["area_ha"].sum())
    if is_uninformative:
        summary.append("The map is less accurate than the commonest class everywhere.")
    estimates = {
        "Class": names,
        "Plots": rows["plots"],
        "Mapped area (ha)": rows["map_ha"],
        "Estimated area (ha)": areas,
        "User's accuracy (%)": format_column("users_accuracy"),
        "Producer's accuracy (%)": format_column("producers_accuracy"),
    }
    plotted = largest[:MAX_PLOTTED_CLASSES]
    sections = [
        Section(
            "Area and accuracy",
            f"Estimates with {level_text}. Plots are counted by map class. User's accuracy is the "
            "part of a mapped class that is correct, and producer's accuracy is the part of a true "
            "class that is mapped as such. The overall accuracy is "
            f"{assessment.format_interval('overall_accuracy')} percent.",
            Table(estimates),
            plot_intervals(
                "Estimated area",
                [names[row] for row in plotted],
                [rows[column][plotted] for column in ("area_ha", "area_lower", "area_upper")],
                f"hectares, with {assessment.confidence:g}% intervals",
            ),
        ),
        Section(
            "Error matrix",
            "Rows are map classes, and columns reference classes. In plots:",
            _build_matrix_table(names, assessment.sum_error_matrix()),
            "In estimated proportions of the area:",
            _build_matrix_table(
                names, assessment.sum_error_matrix(assessment.design.sample.area_weights)
            ),
        ),
        _build_margin_section(assessment),
        _build_zone_section(
            assessment,
            {"class": "Class", "plots": "Plots", "map_ha": "Mapped area (ha)"}
            | {"area_ha": "Estimated area (ha)", "area_lower": "Lower", "area_upper": "Upper"}
            | {"users_accuracy": "User's accuracy", "producers_accuracy": "Producer's accuracy"},
        ),
        _build_strata_section(assessment),
    ]
    method = (
        f"{_describe_sample(assessment)} Class areas and the overall, user's and producer's "
        "accuracies were estimated from the error matrix in proportions of area (Olofsson et al. "
        f"2014; Stehman 2014), without a finite population correction. The {level_text} use the "
        "normal approximation where the sample has enough errors, and otherwise beta intervals at "
        "the effective sample size (after Korn and Graubard 1998), combined as by Zou and Donner "
        "(2008)."
    )
    references = (
        citations.CLASS_AREAS,
        citations.OTHER_STRATA,
        citations.SMALL_COUNTS,
        citations.COMBINED_LIMITS,
    )
    return Report("Accuracy and area", summary, sections, references, is_uninformative, method)


def _build_matrix_table(names: list[str], matrix: np.ndarray) -> Table:
    """Return `matrix` (map class, reference class) with its row and column totals."""
    matrix = np.column_stack([matrix, matrix.sum(axis=1)])
    matrix = np.vstack([matrix, matrix.sum(axis=0)])
    if matrix.dtype.kind == "f":
        matrix = np.char.mod("%.4f", matrix)
    headers = [*make_unique_names(names, ["Map class", "Total"]), "Total"]
    return Table({"Map class": [*names, "Total"], **dict(zip(headers, matrix.T, strict=True))})


def _build_margin_section(assessment: Assessment) -> Section:
    """Return the estimates with symmetric margins, in the form of Olofsson et al. (2014)."""
    rows = assessment.area_rows
    quantile = ndtri((1 + assessment.confidence / 100) / 2)

    def format_margins(column: str, errors: str) -> list[str]:
        """Return each value of `column`, plus or minus the margin from its standard `errors`."""
        format_value = format_number if column == "area_ha" else "{:.3f}".format
        return [
            format_number(None)
            if np.isnan(value)
            else f"{format_value(value)} \N{PLUS-MINUS SIGN} {format_value(quantile * error)}"
            for value, error in zip(rows[column], rows[errors], strict=True)
        ]

    columns = {
        "Class": assessment.classes.names,
        "Standard error of the area (ha)": rows["area_se"],
        "Area (ha)": format_margins("area_ha", "area_se"),
        "User's accuracy": format_margins("users_accuracy", "users_se"),
        "Producer's accuracy": format_margins("producers_accuracy", "producers_se"),
    }
    return Section(
        "Standard errors",
        f"Some protocols prescribe a symmetric margin of {quantile:.3f} standard errors, as in "
        "Olofsson et al. (2014). It is too short where the sample has few errors of a class, which "
        "the intervals above allow for. The overall accuracy is "
        f"{format_margins('overall_accuracy', 'overall_se')[0]}.",
        Table(columns),
    )


def _build_quantity_report(assessment: Assessment) -> Report:
    get_value = assessment.get_area_value
    level_text = f"{assessment.confidence:g} percent confidence intervals"
    estimates = {
        "Statistic": list(QUANTITY_LABELS.values()),
        "Estimate": [assessment.format_interval(column) for column in QUANTITY_LABELS],
        "Standard error": [get_value(f"{column}_se") for column in QUANTITY_LABELS],
    }
    summary = [assessment.describe_result()]
    is_uninformative = get_value("r2") <= 0
    if is_uninformative:
        summary.append("The map is no better than the mean everywhere. Check the units of FIELD.")
    sections = [
        Section(
            "Mean and accuracy",
            f"Estimates with {level_text}. The map's own mean is "
            f"{format_number(get_value('map_mean'))}. R\N{SUPERSCRIPT TWO} is 1 minus the mean "
            "squared error over the variance of the reference, so a bias lowers it.",
            Table(estimates),
            plot_observed_vs_predicted(
                assessment.classes.names[0],
                assessment.reference,
                assessment.mapped,
                prediction_label="map",
            ),
        ),
        _build_zone_section(
            assessment,
            {"plots": "Plots", "map_ha": "Area (ha)", "map_mean": "Map's mean", "mean": "Mean"}
            | {"mean_lower": "Lower", "mean_upper": "Upper", "bias": "Bias", "rmse": "RMSE"},
        ),
        _build_strata_section(assessment),
    ]
    method = (
        f"{_describe_sample(assessment)} The mean is the map's mean minus its estimated bias "
        f"(the model-assisted difference estimator of Särndal et al. 1992). The {level_text} use "
        "Student's t, with a correction for skewed errors in the mean and the bias, and on a "
        "logarithmic scale for the RMSE and the unexplained variance."
    )
    references = (citations.MODEL_ASSISTED,)
    return Report("Accuracy and mean", summary, sections, references, is_uninformative, method)


def _describe_sample(assessment: Assessment) -> str:
    """Return the first sentence of the methods paragraph."""
    return (
        f"The map ({format_number(assessment.classes.hectares.sum())} ha) was compared with "
        f"{len(assessment.mapped):,} reference plots, analysed as {assessment.design.description}."
    )


def _build_zone_section(assessment: Assessment, headers: dict[str, str]) -> Section:
    """Return the columns `headers` of the zones' rows. The section is empty without ZONES."""
    row_count = len(assessment["zone"]) - len(assessment.classes.names)
    if not row_count:
        return Section("Zones")
    headers = {"zone": "Zone"} | headers
    return Section(
        "Zones",
        "Each zone is estimated from its own plots, so zones need not add up to the whole area.",
        Table({header: assessment[column][:row_count] for column, header in headers.items()}),
    )


def _build_strata_section(assessment: Assessment) -> Section:
    """Return the area and plot count of each stratum. The section is empty for one stratum."""
    sample = assessment.design.sample
    if len(sample.proportions) == 1:
        return Section("Strata")
    columns = {
        "Stratum": assessment.design.stratum_names,
        "Area (ha)": sample.proportions * assessment.classes.hectares.sum(),
        "Proportion of the area": sample.proportions,
        "Plots": np.bincount(sample.strata),
    }
    return Section("Strata", Table(columns))
