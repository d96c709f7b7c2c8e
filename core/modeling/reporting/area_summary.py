"""Sentences that report the estimated means of the whole area."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from ...raster.grid import Grid
from ...raster.preview import Preview
from ...text_format import format_level, format_number
from ..area_estimation.estimators import Means
from ..area_estimation.sampling_design import MIN_AREA_PLOTS, MIN_ZONE_PLOTS
from ..area_estimation.total_units import convert_to_total_unit
from ..area_estimation.zonal_estimates import estimate_preview_means
from ..dataset.field_units import UPPER_BOUNDS, format_unit_suffix
from ..dataset.target import Target
from ..training.supervised_model import SupervisedModel

ESTIMATOR_DESCRIPTIONS = (
    "Model-assisted: the map's mean plus the mean cross-validation error of the plots. The "
    "confidence interval comes from the variance of those errors, and is valid even if the map is "
    f"poor. It needs a probability sample of {MIN_AREA_PLOTS} plots for the whole area, or of "
    f"{MIN_ZONE_PLOTS} for a zone. For classes, it corrects each area for misclassification.",
    "Model-based: where plots are few, clustered, unlike the area or of another date, the map's "
    "mean gets the whole area's correction. The confidence interval comes from a variogram of the "
    "errors, which describes their spatial autocorrelation. It is widened for extrapolation, for "
    "selection bias and for another date or scene.",
)


def format_with_interval(estimate: Iterable[float], unit: str, level: float) -> str:
    """Format (value, lower, upper), omitting NaN limits. `unit` follows each number."""
    value, lower, upper = estimate
    if np.isnan(lower):
        return f"{format_number(value)}{unit}"
    limits = f"{format_number(lower)}{unit} to {format_number(upper)}{unit}"
    return f"{format_number(value)}{unit} ({format_level(level)} confidence interval {limits})"


def describe_reasons(means: Means) -> list[tuple[bool, str]]:
    """Return (is_warning, sentence) for each cause of a missing or widened confidence interval.

    Each sentence says how many zones it affects. It is a warning if intervals are missing, or if no
    plot lies in the area.
    """
    descriptions = []
    for reason in sorted(set(means.reason.ravel()) - {""}):
        has_reason = means.reason == reason
        zone_count = int(has_reason[:-1].any(axis=1).sum())
        scopes = ["the whole area"] if has_reason[-1].any() else []
        if zone_count:
            scopes.append(f"{zone_count:,} of {len(has_reason) - 1:,} zones")
        is_empty = bool(np.isnan(means.lower[has_reason]).any())
        is_warning = is_empty or not means.plots[-1].any()
        descriptions.append((is_warning, f"{reason} This applies to {' and '.join(scopes)}."))
    return descriptions


def summarize_area(
    target: Target, hectares: float, means: Means, max_field_count: int, sample_name: str
) -> list[str]:
    """Return report sentences on the whole area's estimated means and confidence intervals.

    There is one for each of the first `max_field_count` fields, followed by sentences on the
    estimator. `sample_name` is the plural noun for the samples, such as "plots".
    """
    sentences = []
    area = f"the {format_number(hectares)} ha"
    limits_by_field = np.array([means.mean[-1], means.lower[-1], means.upper[-1]]).T
    names = target.names[:max_field_count]
    for field, unit, limits in zip(names, target.output_units, limits_by_field, strict=False):
        if np.isnan(limits[0]):
            continue
        mean = format_with_interval(limits, format_unit_suffix(unit), means.level)
        if unit in UPPER_BOUNDS:
            factor, total_unit = convert_to_total_unit(unit, field)
            covered = format_with_interval(
                limits * hectares * factor, f" {total_unit}", means.level
            )
            sentences.append(f"{field}: {mean} of {area}, which is {covered}.")
        else:
            sentences.append(f"{field}: the mean over {area} is {mean}.")
    if not sentences:
        return []
    if means.assisted[-1].all():
        sentences.append(
            "This is the map corrected by its errors at a probability sample of "
            f"{means.plots[-1].max():,} {sample_name}. The variance of those errors gives the "
            "confidence interval (model-assisted)."
        )
    elif not np.isnan(means.lower[-1]).all():
        sentences.append(
            f"The {sample_name} are not a probability sample of this area and date, so the "
            "confidence interval rests on a model of the map's errors (model-based)."
        )
    return [*sentences, *sorted(set(means.reason[-1, :max_field_count]) - {""})]


def summarize_fit(
    model: SupervisedModel,
    previews: Mapping[str, Preview],
    grid: Grid,
    max_field_count: int,
    sample_name: str,
) -> list[str]:
    """Return report sentences on the mapped area's means and their confidence intervals.

    They are estimated from `previews`, the subsampled output rasters of `model` on its training
    `grid`. `sample_name` is the plural noun for the samples, such as "plots".
    """
    estimates = estimate_preview_means(model, previews, grid, max_field_count)
    if estimates is None:
        return []
    zone_means, means = estimates
    hectares = zone_means.hectares[-1]
    return summarize_area(model.target, hectares, means, max_field_count, sample_name)
