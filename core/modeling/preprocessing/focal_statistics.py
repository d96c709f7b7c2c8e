"""Focal (moving-window) statistics as features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...jit import compile_inline, compile_kernel
from ...json_reader import JsonReader
from ...texture.settings import MAX_WINDOW
from .transformer import FeatureAppender

SCALE_FACTOR = 3  # ratio between the window sizes of consecutive scales
MAX_SCALES = 3


@dataclass(frozen=True)
class FocalStatistics(FeatureAppender):
    """Append the mean and standard deviation of the valid cells in a square moving window.

    `scales` of 2 or 3 add the means of windows three and nine times as wide. `slopes` adds the
    vertical and horizontal gradient of the mean, at every scale but the widest. Gradients let an
    estimator correct an offset: crowns lean, shadows have a direction, and plot locations have
    errors.
    """

    kind = "context"
    window_size: int  # in cells; odd
    first_feature: int  # index of the first of the consecutive input features to summarize
    feature_count: int  # the number of those features
    scales: int = 1
    slopes: bool = False
    allows_gaps: bool = False  # whether a cell with nodata in some features counts for the others

    @property
    def feature_slice(self) -> slice:
        """The slice of the input features whose focal statistics are computed."""
        return slice(self.first_feature, self.first_feature + self.feature_count)

    @property
    def window_sizes(self) -> list[int]:
        """The width in cells of the moving window at each scale, in ascending order."""
        return [self.window_size * SCALE_FACTOR**scale for scale in range(self.scales)]

    @property
    def halo(self) -> int:
        """The number of cells that the widest window reaches on each side of its centre."""
        return self.window_sizes[-1] // 2

    @property
    def statistic_names(self) -> list[str]:
        """The names of the focal statistics of one input feature, in output order."""
        gradient_window_sizes = self.window_sizes[:-1] if self.slopes else []
        return [
            "mean",
            "sd",
            *(f"mean {window_size}" for window_size in self.window_sizes[1:]),
            *(
                f"slope {direction} {window_size}"
                for window_size in gradient_window_sizes
                for direction in ("down", "across")
            ),
        ]

    def get_feature_names(self, input_names: Sequence[str]) -> list[str]:
        names = input_names[self.feature_slice]
        return [f"{name} {statistic}" for statistic in self.statistic_names for name in names]

    def get_origins(self, input_origins: Sequence[str]) -> Sequence[str]:
        """Return the name of the input band from which each output feature is derived."""
        return [
            *input_origins,
            *list(input_origins[self.feature_slice]) * len(self.statistic_names),
        ]

    def compute_features(self, cells: np.ndarray, out: np.ndarray, *_: object) -> None:
        """Write the focal statistics of the padded `cells` to `out` (feature, row, column)."""
        if not self.allows_gaps and (has_nodata := np.isnan(cells).any(axis=0)).any():
            cells[:, has_nodata] = np.nan
        by_statistic = out.reshape(len(self.statistic_names), -1, *out.shape[1:])
        _compute_focal_statistics(
            cells[self.feature_slice], self.window_size, self.scales, self.allows_gaps, by_statistic
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "side": self.window_size,
            "first": self.first_feature,
            "count": self.feature_count,
            "scales": self.scales,
            "slopes": self.slopes,
            "gaps": self.allows_gaps,
        }

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> FocalStatistics:
        window_size = document.read_integer("side", 3, MAX_WINDOW)
        document.require_valid(window_size % 2, "side", "is even")
        first_feature = document.read_integer("first", 0, feature_count - 1)
        return cls(
            window_size,
            first_feature,
            document.read_integer("count", 1, feature_count - first_feature),
            document.read_integer("scales", 1, MAX_SCALES),
            document.read_boolean("slopes"),
            document.read_boolean("gaps"),
        )


@compile_kernel
def _compute_focal_statistics(
    cells: np.ndarray, window_size: int, scales: int, allows_gaps: bool, out: np.ndarray
) -> None:
    """Fill `out` (statistic, feature, row, column) from `cells`, which are padded by the halo.

    The intermediate arrays store each window's sum at the window's top left cell.
    """
    height, width = cells.shape[1:]
    halo = (height - out.shape[2]) // 2
    powers = np.empty((height, width))
    square_sums = np.empty((height, width))
    inverse_counts = np.empty((scales, height, width))
    sums = np.empty((scales, height, width))
    column_sums = np.empty(width)
    for feature in range(len(cells)):
        values = cells[feature]
        if allows_gaps or feature == 0:  # without gaps, all features have the same valid cells
            _compute_powers(values, 0, powers)
            _sum_nested_windows(powers, window_size, column_sums, inverse_counts)
            _invert_counts(inverse_counts, window_size)
        _compute_powers(values, 2, powers)
        _sum_windows(powers, window_size, 1, 0, column_sums, square_sums)
        _compute_powers(values, 1, powers)
        _sum_nested_windows(powers, window_size, column_sums, sums)
        for y in range(out.shape[2]):
            centres = values[y + halo, halo:]
            _write_statistics_row(
                sums, square_sums, inverse_counts, centres, window_size, halo, y, feature, out
            )


@compile_inline
def _compute_powers(values: np.ndarray, power: int, out: np.ndarray) -> None:
    """Write `values` raised to `power` (0, 1 or 2) to `out`, with 0 in place of NaN."""
    for y in range(len(values)):
        for x in range(values.shape[1]):
            value = np.float64(values[y, x])
            term = value * value if power == 2 else value if power else 1.0
            out[y, x] = term if value == value else 0.0


@compile_inline
def _sum_nested_windows(
    values: np.ndarray, window_size: int, column_sums: np.ndarray, out: np.ndarray
) -> None:
    """Write the window sums of each scale to `out`, building each from the previous scale."""
    _sum_windows(values, window_size, 1, 0, column_sums, out[0])
    for scale in range(1, len(out)):
        _sum_windows(
            out[scale - 1], SCALE_FACTOR, window_size, window_size - 1, column_sums, out[scale]
        )
        window_size *= SCALE_FACTOR


@compile_inline
def _sum_windows(
    values: np.ndarray,
    count: int,
    stride: int,
    invalid_margin: int,
    column_sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum windows of `count` x `count` values that are `stride` cells apart.

    The last `invalid_margin` rows and columns of `values` are not read. `column_sums` is scratch
    space.
    """
    # Each window is summed separately, since a running sum would round differently in each tile.
    width = values.shape[1]
    valid_width = width - invalid_margin
    flat_values = values.reshape(values.size)
    extent = (count - 1) * stride
    for y in range(len(values) - invalid_margin - extent):
        _sum_shifted(flat_values[y * width :], count, stride * width, column_sums[:valid_width])
        _sum_shifted(column_sums, count, stride, out[y, : valid_width - extent])


@compile_inline
def _sum_shifted(values: np.ndarray, count: int, shift: int, out: np.ndarray) -> None:
    """Sum `count` (at least 3) slices of `values`, which start `shift` apart, into `out`."""
    second, third = values[shift:], values[2 * shift :]
    for x in range(len(out)):
        out[x] = values[x] + second[x] + third[x]
    for term in range(3, count):
        addends = values[term * shift :]
        for x in range(len(out)):
            out[x] += addends[x]


@compile_inline
def _invert_counts(counts: np.ndarray, window_size: int) -> None:
    """Replace each window's count of valid cells by its reciprocal, in place."""
    for scale in range(len(counts)):
        for y in range(counts.shape[1] - window_size + 1):
            row_values = counts[scale, y]
            for x in range(row_values.size - window_size + 1):
                row_values[x] = 1 / row_values[x]
        window_size *= SCALE_FACTOR


@compile_inline
def _write_statistics_row(
    sums: np.ndarray,
    square_sums: np.ndarray,
    inverse_counts: np.ndarray,
    centres: np.ndarray,
    window_size: int,
    halo: int,
    y: int,
    feature: int,
    out: np.ndarray,
) -> None:
    """Write all statistics of row `y` of one `feature` to `out`, from the window sums."""
    scale_count = len(sums)
    for scale in range(scale_count):
        start = halo - window_size // 2
        means = out[scale + (scale > 0), feature, y]  # statistic 1 is the standard deviation
        row_sums = sums[scale, y + start, start:]
        row_inverse_counts = inverse_counts[scale, y + start, start:]
        # Adding 0 * centres[x] propagates a NaN centre cell without a branch.
        for x in range(means.size):
            means[x] = row_sums[x] * row_inverse_counts[x] + 0 * centres[x]
        if not scale:
            deviations = out[1, feature, y]
            row_squares = square_sums[y + start, start:]
            for x in range(means.size):
                mean = row_sums[x] * row_inverse_counts[x] + 0 * centres[x]
                deviations[x] = np.sqrt(abs(row_squares[x] * row_inverse_counts[x] - mean * mean))
        gradient_index = scale_count + 1 + 2 * scale
        if gradient_index < len(out):
            # The gradient is the difference between the means of two windows, shifted forward and
            # backward by half their size. Both contain the centre cell, so neither is empty.
            for axis in range(2):
                row_offset, column_offset = (0, window_size // 2) if axis else (window_size // 2, 0)
                forward_sums = sums[scale, y + start + row_offset, start + column_offset :]
                backward_sums = sums[scale, y + start - row_offset, start - column_offset :]
                forward_inverse_counts = inverse_counts[
                    scale, y + start + row_offset, start + column_offset :
                ]
                backward_inverse_counts = inverse_counts[
                    scale, y + start - row_offset, start - column_offset :
                ]
                gradients = out[gradient_index + axis, feature, y]
                for x in range(means.size):
                    gradients[x] = (
                        forward_sums[x] * forward_inverse_counts[x]
                        - backward_sums[x] * backward_inverse_counts[x]
                        + 0 * centres[x]
                    )
        window_size *= SCALE_FACTOR
