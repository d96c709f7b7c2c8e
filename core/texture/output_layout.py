"""The order of the measures among the output bands of windows, or output columns of polygons."""

from collections.abc import Sequence

import numpy as np

from .measures import REQUIRED_TOTALS, Measure, Total
from .settings import DIRECTION_OFFSETS, FIRST_ORDER_MEASURES, RUN_MEASURES, MeasureSettings


class OutputLayout:
    """Maps directions to matrices, and matrices to named outputs, according to COMBINE.

    A group is the set of matrices whose measures are averaged into one output.

    Attributes:
        matrices: for each matrix, the unit offsets of the directions that are pooled in it.
        suffixes: for each group, the suffix of its output names, such as "_45".
        names: the output names, in output order.
        measure_indices: for each group, an array of rows (`Measure` code, output index).
        totals: the totals that the selected measures require.
    """

    def __init__(self, settings: MeasureSettings) -> None:
        """Derive the output names and their order from MEASURES, DIRECTIONS and COMBINE."""
        offsets = [DIRECTION_OFFSETS[str(direction)] for direction in settings.directions]
        self.matrices = (
            [offsets] if settings.combine == "pooled" else [[offset] for offset in offsets]
        )
        is_separate = settings.combine == "separate"
        self.suffixes = (
            [f"_{direction}" for direction in settings.directions] if is_separate else [""]
        )
        self.names = [
            measure + suffix
            for measure in settings.measures
            for suffix in ([""] if measure in FIRST_ORDER_MEASURES else self.suffixes)
        ]
        measures = {
            measure.name.lower(): measure
            for measure in Measure
            if measure.name.lower() in settings.measures
        }
        self.measure_indices = [
            np.array(
                [(code, self.names.index(name + suffix)) for name, code in measures.items()],
                np.int64,
            ).reshape(-1, 2)
            for suffix in self.suffixes
        ]
        self.totals = {Total.COUNT}.union(
            *(REQUIRED_TOTALS[measure] for measure in measures.values())
        )
        self.has_runs = not set(RUN_MEASURES).isdisjoint(settings.measures)
        self.has_first_order = not set(FIRST_ORDER_MEASURES).isdisjoint(settings.measures)

    def write_run_measures(
        self, measures: np.ndarray, is_defined: np.ndarray, out: np.ndarray
    ) -> None:
        """Copy the run-length measures that the user selected to their bands of `out`.

        `measures` is (direction, measure, ...), with a first axis of length 1 if the directions are
        combined. Cells where `is_defined` is False become NaN.
        """
        for suffix, group_measures in zip(self.suffixes, measures, strict=True):
            self.write_measures(
                [name + suffix for name in RUN_MEASURES], group_measures, is_defined, out
            )

    def write_measures(
        self, names: Sequence[str], measures: np.ndarray, is_defined: np.ndarray, out: np.ndarray
    ) -> None:
        """Copy each array of `measures` to the band of `out` that has its name in `names`.

        Names that are not outputs are skipped. Cells where `is_defined` is False become NaN.
        """
        for name, values in zip(names, measures, strict=True):
            if name in self.names:
                out[self.names.index(name)] = np.where(is_defined, values, np.nan)
