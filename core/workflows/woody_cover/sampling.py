"""Read training and test samples of woody cover from reference rasters or from plots."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import require
from ...modeling.dataset.design_weights import assign_weight_field
from ...modeling.dataset.field_units import FRACTION, PERCENT
from ...modeling.dataset.groups import PlotCells
from ...modeling.dataset.limits import MAX_SAMPLES, MAX_VALUES
from ...modeling.dataset.samples import MIN_PLOTS, Samples, require_finite, sample_plots
from ...raster.area_mean import AreaMean
from ...raster.engine import Engine
from ...raster.source import Source
from ...raster.stack import Stack
from ...raster.views import CroppedView
from ...statistics.band_statistics import sample_cells
from ...vector.features import Features
from ..cover_fraction.cover_units import CoverScale, count_percent_majority, format_fraction_error
from .settings import WoodySettings

# With SAMPLES=0, the limits on the total number of sampled cells, and on the number of sampled
# values (cells times features).
DEFAULT_SAMPLE_COUNT = 20_000
DEFAULT_VALUE_COUNT = 4_000_000


def sample_references(
    feature_source: Source,
    covers: Sequence[AreaMean],
    test_samples: Samples | None,
    settings: WoodySettings,
    engine: Engine,
) -> Samples:
    """Draw random coarse cells under each reference, with their cover and features.

    With several references, the cells of each form one cross-validation group.
    """
    cells_by_reference, pixels_by_reference = _draw_cells(feature_source, covers, settings, engine)
    cells = np.hstack(cells_by_reference)  # the cover in row 0, then the features
    pixel_indices = np.vstack(pixels_by_reference)
    cell_counts = [len(pixels) for pixels in pixels_by_reference]
    reference_indices = np.repeat(np.arange(len(covers)), cell_counts)

    # A cell under two references is used once, so that it is never in a training and a test fold.
    _, selected = np.unique(pixel_indices @ [feature_source.grid.width, 1], return_index=True)
    if test_samples and test_samples.weights is not None and test_samples.plot_cells:
        # Test plots of a probability sample must all be kept. Where one shares a cell with the
        # training data, the training cell is removed instead.
        test_indices = test_samples.plot_cells.find_plots_on_cells(pixel_indices)[0]
        selected = selected[~np.isin(selected, test_indices)]
    cells = cells.take(selected, axis=1)
    pixel_indices = pixel_indices[selected]
    reference_indices = reference_indices[selected]
    require(
        len(selected) >= MIN_PLOTS,
        f"The references give {len(selected)} coarse cells, and at least {MIN_PLOTS} are needed. "
        "Check that INPUT is the coarse raster, or add references.",
    )
    require_finite(cells, feature_source)
    reference_count = len(set(reference_indices))
    noun = "references" if reference_count > 1 else "reference"
    engine.feedback.info(f"Sampled {len(selected):,} cells of {reference_count} {noun}.")

    # `Samples` groups cells into plots. Here, each sampled cell is a plot with one cell.
    sample_indices = np.arange(len(selected))
    ids = sample_indices + 1
    cover_values = cells[:1].T.astype(float)
    centres = pixel_indices + 0.5
    fold_groups = reference_indices if reference_count > 1 else sample_indices
    return Samples(
        ("cover",),
        ids,
        cover_values,
        centres,
        sample_indices,
        fold_groups,
        sample_indices,
        cells[1:],
        pixel_indices,
        plot_cells=PlotCells(feature_source.grid, pixel_indices, sample_indices),
    )


def _draw_cells(
    feature_source: Source, covers: Sequence[AreaMean], settings: WoodySettings, engine: Engine
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Draw random valid coarse cells under each of the reference rasters `covers`.

    Returns two lists with an array per reference: the cover followed by the features, as (1 +
    feature, cell), and the rows and columns, as (cell, 2).
    """
    feature_count = len(feature_source.names)
    default_total = min(DEFAULT_SAMPLE_COUNT, DEFAULT_VALUE_COUNT // feature_count)
    max_total = min(MAX_SAMPLES, MAX_VALUES // feature_count)
    require(
        sum(min(settings.samples, cover.overlap.cell_count) for cover in covers) <= max_total,
        f"SAMPLES for {len(covers)} references come to more than {max_total:,}, which is the limit "
        "with these bands. Lower SAMPLES.",
    )
    sample_size = settings.samples or default_total
    cells_by_reference = []
    pixels_by_reference = []
    for index, cover in enumerate(covers):
        stack = CroppedView(Stack([cover, feature_source]), cover.overlap)
        sample = sample_cells(stack, engine, sample_size, settings.seed + index, 0.2 / len(covers))
        cells_by_reference.append(sample.cells)
        pixels_by_reference.append(sample.pixel_indices + cover.overlap[:2])
        if not sample.valid_cell_count:
            engine.feedback.warn(
                f"Left out {cover.label}: its valid cells cover less than 90 percent of every "
                "valid coarse cell."
            )
    if settings.samples:
        return cells_by_reference, pixels_by_reference
    quota = _compute_quota([len(pixels) for pixels in pixels_by_reference], default_total)
    return (
        [cells[:, :quota] for cells in cells_by_reference],
        [pixels[:quota] for pixels in pixels_by_reference],
    )


def _compute_quota(cell_counts: Sequence[int], total_count: int) -> int:
    """Return the largest per-reference sample size that keeps the sum within `total_count`.

    The quota that small references leave unused goes to the larger ones (max-min fairness).
    """
    remaining_count = total_count
    for index, cell_count in enumerate(sorted(cell_counts)):
        quota = remaining_count // (len(cell_counts) - index)
        if cell_count > quota:
            return quota
        remaining_count -= cell_count
    return max(cell_counts)


def sample_cover_plots(feature_source: Source, settings: WoodySettings, engine: Engine) -> Samples:
    """Return the features and the percent woody cover at the training plots (PLOTS)."""
    field = _get_cover_field(settings.plots, settings.fields)
    plots = _convert_to_percent(settings.plots, field, settings, engine)
    weight_field, _ = assign_weight_field(settings.weight_field, plots, settings.test_plots)
    return sample_plots(feature_source, plots, [field], engine, settings.group_field, weight_field)


def sample_test_plots(
    feature_source: Source, settings: WoodySettings, engine: Engine
) -> Samples | None:
    """Return the features and the percent woody cover at TEST_PLOTS, or None without them."""
    if (plots := settings.test_plots) is None:
        return None
    field = _get_cover_field(plots, settings.fields)
    plots = _convert_to_percent(plots, field, settings, engine, enforce_units=False)
    _, weight_field = assign_weight_field(settings.weight_field, settings.plots, plots)
    return sample_plots(
        feature_source, plots, [field], engine, weight_field=weight_field, min_plot_count=1
    )


def _get_cover_field(plots: Features, fields: Sequence[str] | None) -> str:
    """Return the name of the attribute with woody cover: the one of `fields`, or "cover"."""
    fields = fields or ()
    require(
        len(fields) == 1 or (not fields and "cover" in plots.columns),
        f"FIELDS must name the one field of {plots.label} that holds the woody cover, unless that "
        "is called cover.",
    )
    return fields[0] if fields else "cover"


def _convert_to_percent(
    plots: Features, field: str, settings: WoodySettings, engine: Engine, enforce_units: bool = True
) -> Features:
    """Return `plots` with `field` converted to percent, and out-of-range values as NaN.

    Test plots may be in percent although the training data are declared as fractions. For them,
    `enforce_units` is False.
    """
    values = plots.read_numbers(field)
    require(
        (values > 100).sum() <= (values <= 100).sum(),
        f"Most values of field {field} of {plots.label} are above 100, so they are not percent "
        "cover. Map them with 'Upscale plots to maps' (landgrain:upscaleplots).",
    )
    max_value = np.max(values, initial=-np.inf, where=(values >= 0) & (values <= 100))
    units = settings.get_cover_units()
    label = f"field {field} of {plots.label}"
    if count_percent_majority(values) > 0:
        require(not enforce_units or units != FRACTION, format_fraction_error(label))
        units = PERCENT
    scale = CoverScale.from_max_value(max_value, units, label)
    percent = scale(values)
    out_of_range_count = int((np.isnan(percent) & ~np.isnan(values)).sum())
    scale.warn_out_of_range(out_of_range_count, plots.label, engine)
    return plots.with_columns({field: percent})
