"""Sample the features at the training and test plots, and declare the target."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from ...errors import require
from ...raster.engine import Engine
from ...raster.source import Source
from ..dataset.design_weights import assign_weight_field
from ..dataset.field_units import PERCENT, parse_units
from ..dataset.samples import Samples, sample_plots
from ..dataset.target import Target
from ..dataset.value_checks import check_unit_bounds
from .settings import PlotSettings


class TrainingSet(NamedTuple):
    samples: Samples
    test_samples: Samples | None
    target: Target
    unit: str = "plots"  # the noun for the samples in reports


def build_training_set(
    feature_source: Source,
    settings: PlotSettings,
    engine: Engine,
    rescale: bool = False,
    **options: Any,
) -> TrainingSet:
    """Sample `feature_source` at PLOTS and TEST_PLOTS. `options` are passed to `sample_plots`."""
    units = parse_units(settings.units, settings.fields)
    if rescale:
        require(
            set(units.values()) <= {PERCENT, ""},
            "RESCALE is for covers in percent, but UNITS declares another unit. Map those fields "
            "in a run without RESCALE.",
        )
        units = dict.fromkeys(units, PERCENT)
    fields = list(units)
    test_plots = settings.test_plots
    weight_field, test_weight_field = assign_weight_field(
        settings.weight_field, settings.plots, test_plots
    )
    read_samples = partial(sample_plots, feature_source, fields=fields, engine=engine, **options)
    samples = read_samples(
        plots=settings.plots, group_field=settings.group_field, weight_field=weight_field
    )
    test_samples = (
        read_samples(plots=test_plots, weight_field=test_weight_field, min_plot_count=1)
        if test_plots
        else None
    )
    for layer, layer_samples in ((settings.plots, samples), (test_plots, test_samples)):
        if layer and layer_samples:
            check_unit_bounds(layer_samples, units, layer.label, rescale)
    return TrainingSet(
        samples, test_samples, Target.from_samples(samples, list(units.values()), rescale)
    )
