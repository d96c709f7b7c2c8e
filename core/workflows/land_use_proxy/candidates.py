"""Rank candidate sites by their similarity to the training areas."""

from __future__ import annotations

from ...patches.ranking import rank_patches
from ...patches.settings import PatchSettings
from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.source import Source
from ...raster.stack import Stack
from ...vector.area import AreaMaskSource
from ...vector.features import Features
from ...vector.table import Table

MAX_CANDIDATE_COUNT = 100
# Patches are joined over this gap, because a single cell of a class that is absent from the
# training areas has a similarity of 0, and must not split a site.
MAX_GAP_CELLS = 1.5


def rank_candidate_sites(similarity: Source, training: Features, engine: Engine) -> Table:
    """Return the patches of highest similarity, best first.

    The column `training` is the fraction of each patch that lies in a training area.
    """
    training_mask = AreaMaskSource([area for area in training.shapes if area], similarity.grid)
    stack = Stack([similarity, training_mask])
    stack.names = ("similarity", "training")
    cell_metrics = CellMetrics(similarity.grid)
    gap_metres = MAX_GAP_CELLS * min(cell_metrics.height, cell_metrics.width)
    return rank_patches(stack, PatchSettings(gap=gap_metres, count=MAX_CANDIDATE_COUNT), engine)
