"""Compute the area of applicability of field plots, and propose new plots."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...modeling.dataset.samples import Samples, sample_plots
from ...modeling.preprocessing.pipeline import FeaturePipeline
from ...modeling.training.applicability import BANDS, Applicability
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.source import Source
from ...raster.spool import SpooledSource
from ...statistics.band_statistics import BandStatistics, compute_band_statistics
from ...vector.table import Table
from .proposals import propose_plots
from .settings import RepresentativenessSettings

SAMPLE_CELL_COUNT = 20_000
MIN_PLOT_COUNT = 2


@expose_function(RepresentativenessSettings, "image", "plots")
def representativeness(settings: RepresentativenessSettings, engine: Engine) -> Map:
    """Map how similar each cell is to the plots, as the bands `distance`, `index` and `inside`.

    They are the distance to the nearest plot in standardized bands, the dissimilarity index, and
    1 inside the area of applicability or 0 outside it (Meyer and Pebesma 2021).

    The result's `details` has the percent `covered`, and the table of `proposed` plots.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> result = representativeness(image, [[5, 5], [20, 30], [35, 10]], new_plots=4)
    >>> len(result.details.proposed.rows())
    4
    """
    result = assess_representativeness(settings, engine)
    return Map.from_sources(engine, result.map, details=result)


@dataclass(frozen=True)
class RepresentativenessResult:
    map: Source
    applicability: Applicability
    samples: Samples
    band_statistics: BandStatistics
    covered: float  # the percent of the valid cells inside the area of applicability
    proposed: Table


def assess_representativeness(
    settings: RepresentativenessSettings, engine: Engine
) -> RepresentativenessResult:
    """Map the plots' area of applicability, measure the percent it covers, and propose plots."""
    plots = settings.plots
    pipeline = FeaturePipeline.from_source(settings.image, engine)
    source = pipeline.transform(settings.image)
    samples = sample_plots(source, plots, (), engine, min_plot_count=MIN_PLOT_COUNT)
    require(np.ptp(samples.sites), f"All of {plots.label} lie in one cell. Add plots elsewhere.")
    band_statistics = compute_band_statistics(
        source, engine, SAMPLE_CELL_COUNT, settings.seed, 0.25
    )
    applicability = Applicability.fit(
        samples.cells,
        samples.plot_indices,
        samples.sites,
        band_statistics.build_standardizer(engine.feedback),
        pipeline.one_hot_ranges,
        band_statistics.cells,
    )
    wait_for_proposals = engine.submit_task(
        partial(
            propose_plots, band_statistics, samples, applicability, settings, engine.map_subtasks
        )
    )
    # The distances are expensive, and both the output COVERED and the map need them, so
    # `SpooledSource` computes them once and stores them.
    distances = SpooledSource(
        PredictedSource(source, [FunctionPredictor(BANDS[:1], applicability.measure_distances)]),
        engine,
        0.6,
    )
    output_source = PredictedSource(
        distances, [FunctionPredictor(BANDS, applicability.classify_distances)]
    )

    def count_inside_cells(block: Window) -> int:
        """Return the number of cells of `block` that are inside the area of applicability."""
        dissimilarity = applicability.compute_index(distances.read(block))
        return int(np.count_nonzero(applicability.is_inside(dissimilarity)))

    inside_cell_count = sum(engine.map_blocks(count_inside_cells, output_source, 0.2))
    proposed = wait_for_proposals()
    if (proposed_count := len(proposed["rank"])) < settings.new_plots:
        engine.feedback.warn(
            f"Only {proposed_count} of the {settings.new_plots} new plots could be placed, given "
            "MIN_SPACING and the size of the poorly represented area."
        )
    covered_percent = 100 * inside_cell_count / band_statistics.valid_cell_count
    return RepresentativenessResult(
        output_source, applicability, samples, band_statistics, covered_percent, proposed
    )
