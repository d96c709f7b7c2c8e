"""The HTML report of `upscale_plots`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...modeling.clustering.kmeans import Clustering
from ...modeling.dataset.metrics import compute_aic
from ...modeling.dataset.samples import Samples
from ...modeling.estimators.idw import FittedIdw
from ...modeling.estimators.linear import LinearModel
from ...modeling.reporting.sections import build_fit_report
from ...modeling.training.fit_result import FitResult
from ...raster.preview import Preview
from ...report import citations
from ...report.figures import plot_cluster_map, plot_lines
from ...report.page import Report, Section
from ...vector.table import Table
from ..kmeans.report import plot_cluster_profiles


def build_upscaling_report(result: FitResult, previews: Mapping[str, Preview]) -> Report:
    estimator = result.model.estimator
    sections = []
    if isinstance(estimator, FittedIdw) and estimator.clustering and estimator.tuning_errors:
        sections.append(_build_tuning_section(estimator, estimator.tuning_errors))
        if len(estimator.clusters) > 1:
            sections.append(
                _build_cluster_section(estimator, estimator.clustering, previews["CLUSTER_MAP"])
            )
    continuous_band_count = len(result.model.inputs.names) - len(result.model.class_bands)
    samples = result.validation.samples.select_first_features(continuous_band_count)
    sections.append(
        Section(
            "Linear regression on the bands",
            "This regression is fitted to all plots, without cross-validation, and needs more "
            "plots than bands. Compare its AIC (Akaike information criterion) between runs on the "
            "same plots to see whether extra dates help: lower is better.",
            score_linear_regressions(samples),
        )
    )
    return build_fit_report(
        "Plots upscaled to maps", result, previews, citations.UPSCALING, sections
    )


def _build_tuning_section(
    idw: FittedIdw, relative_errors: Mapping[tuple[int, float], float]
) -> Section:
    """Plot the scores of IDW tuning. `relative_errors` maps (cluster count, power) to 1 - R²."""
    cluster_counts = sorted({cluster_count for cluster_count, _ in relative_errors})
    powers = sorted({power for _, power in relative_errors})
    r2_by_power = {
        f"power {power:g}": [1 - relative_errors[count, power] for count in cluster_counts]
        for power in powers
    }
    axis_labels = ("clusters (k)", "cross-validated R², mean of the fields")
    return Section(
        "Clusters and power",
        f"The map has k = {len(idw.clusters)} and power {idw.power:g}. The best score below is "
        "slightly optimistic, because it was selected on these same cross-validation folds. The "
        "score at the top of this report allows for that selection.",
        plot_lines("Score by k", cluster_counts, r2_by_power, axis_labels),
    )


def _build_cluster_section(idw: FittedIdw, clustering: Clustering, preview: Preview) -> Section:
    """Build the report section with the k-means map and the number of plots in each cluster."""
    centres = clustering.centres
    plot_counts = np.bincount(idw.labels, idw.sample_weights, len(idw.clusters))
    unsampled_percent = centres["percent"][plot_counts == 0].sum()
    coverage_text = "Every cluster has a plot."
    if unsampled_percent:
        coverage_text = (
            f"{unsampled_percent:.3g}% of the area is in clusters without a plot. Their cells are "
            "interpolated from all plots."
        )
    columns = {
        "cluster": centres["cluster"],
        "percent of the area": centres["percent"],
        "plots": plot_counts,
    }
    return Section(
        "Plots per cluster",
        plot_cluster_map(preview, len(idw.clusters)),
        plot_cluster_profiles(clustering),
        coverage_text,
        Table(columns),
    )


def score_linear_regressions(samples: Samples) -> Table:
    """Regress each field on the plots' mean band values, and tabulate R², adjusted R² and AIC.

    The scores are NaN for a constant field, or where no residual degree of freedom remains.
    """
    plot_bands = samples.average_by_plot(samples.cells)
    rows = []
    for field, values in zip(samples.fields, samples.values.T, strict=True):
        has_value = ~np.isnan(values)
        observed = values[has_value]
        predictors = plot_bands[has_value]
        plot_count = len(observed)
        regression = LinearModel.fit(predictors, observed, np.arange(predictors.shape[1]))
        degrees_of_freedom = plot_count - regression.rank - 1
        r2 = adjusted_r2 = aic = np.nan
        if degrees_of_freedom > 0 and np.ptp(observed):
            residuals = observed - regression.predict_transformed(predictors.T)
            residual_sum_of_squares = float((residuals**2).sum())
            unexplained_fraction = residual_sum_of_squares / (plot_count * observed.var())
            r2 = 1 - unexplained_fraction
            adjusted_r2 = 1 - unexplained_fraction * (plot_count - 1) / degrees_of_freedom
            aic = compute_aic(residual_sum_of_squares, plot_count, regression.rank + 1)
        rows.append(
            {"field": field, "plots": plot_count, "R²": r2, "adjusted R²": adjusted_r2, "AIC": aic}
        )
    return Table.from_rows(rows)
