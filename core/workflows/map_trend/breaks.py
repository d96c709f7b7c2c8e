"""The date and size of one abrupt break in each cell's series, by least squares.

Two models are fitted at every date: a step between two constant levels, and a step in a linear
trend, such as a clearing with regrowth. Each is tested with a Bonferroni correction for the number
of dates.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...jit import compile_kernel
from ...simd import (
    LANE_COUNT,
    add,
    broadcast,
    divide,
    is_greater,
    load,
    multiply,
    select,
    store,
    subtract,
)
from .theil_sen import copy_to_lanes

FALSE_BREAK_RATE = 0.005  # the significance level of each of the two tests for a break
# A model is preferred to a simpler one if it divides the residual sum of squares by this ratio.
MIN_ERROR_RATIO = 2
ROUNDING_ERROR = 1e-5  # the relative error of a float32 sum
SUMMARY_ROW_COUNT = 11  # the rows that `_fit_steps` writes


class BreakFit(NamedTuple):
    """Arrays of shape (cell,). `year` and `size` are NaN where there is no significant break."""

    year: np.ndarray  # the first valid year after the break
    size: np.ndarray
    mean_time: np.ndarray  # the mean time of the cell's valid dates
    mean_value: np.ndarray


def find_breaks(
    values: np.ndarray, times: np.ndarray, years: np.ndarray, min_noise: float
) -> BreakFit:
    """Find the most significant step in each cell of `values` (date, cell), with NaN for nodata.

    `times` (date,) are in years from their mean, and `years` label them. `min_noise` is a lower
    bound of the residual standard deviation, without which any step in a constant series, however
    small, would be significant.
    """
    cell_count = values.shape[1]
    summary = np.empty((SUMMARY_ROW_COUNT, -(-cell_count // LANE_COUNT) * LANE_COUNT), np.float32)
    _fit_steps(
        np.ascontiguousarray(values, np.float32),
        times.astype(np.float32),
        years.astype(np.float32),
        summary,
    )
    date_count, mean_time, mean_value, total_error, line_error = summary[:5, :cell_count]
    step_reduction, step_size, step_year = summary[5:8, :cell_count]
    sloped_reduction, sloped_size, sloped_year = summary[8:, :cell_count]
    min_error = np.float32(min_noise**2) * (date_count - 2) + ROUNDING_ERROR * total_error
    min_error += (ROUNDING_ERROR * mean_value) ** 2
    step_error = np.maximum(total_error - step_reduction, min_error)
    sloped_error = np.maximum(line_error - sloped_reduction, min_error)
    step_limit, sloped_limit = _tabulate_limits(len(times)).take(date_count.astype(np.int64), 1)
    is_step = step_reduction > step_limit * step_error
    is_step &= line_error > MIN_ERROR_RATIO * step_error
    is_sloped = sloped_reduction > sloped_limit * sloped_error
    is_sloped &= ~is_step | (step_error > MIN_ERROR_RATIO * sloped_error)
    year, size = (
        np.where(is_sloped, sloped, np.where(is_step, step, np.float32(np.nan)))
        for sloped, step in ((sloped_year, step_year), (sloped_size, step_size))
    )
    return BreakFit(year, size, mean_time, mean_value)


@cache
def _tabulate_limits(max_date_count: int) -> np.ndarray:
    """Return the critical ratios of explained to residual sum of squares, as (model, date count).

    They are NaN, so that no test passes, where a model has no degrees of freedom.
    """
    date_counts = np.arange(max_date_count + 1, dtype=np.float64)
    degrees_of_freedom = date_counts - np.array([[2], [3]])
    degrees_of_freedom[degrees_of_freedom < 1] = np.nan
    quantiles = stdtrit(degrees_of_freedom, FALSE_BREAK_RATE / 2 / (date_counts - 1).clip(1))
    return (quantiles**2 / degrees_of_freedom).astype(np.float32)


@compile_kernel
def _fit_steps(
    values: np.ndarray, times: np.ndarray, years: np.ndarray, summary: np.ndarray
) -> None:
    """Write the least-squares fits of `values` (date, cell) to `summary` (row, padded cell).

    The rows are the number of valid dates, their mean time and mean value, and the residual sums of
    squares of a constant and of a line. Three rows follow for the best step added to the constant,
    and three for that added to the line: its reduction of the sum of squares, its size and year.
    """
    lanes = np.zeros((len(values), LANE_COUNT), np.float32)
    zero, one = broadcast(np.float32(0)), broadcast(np.float32(1))
    infinity = broadcast(np.float32(np.inf))
    min_weight = broadcast(
        np.float32(1e-3)
    )  # a smaller variance of the step term is rounding error
    stride = summary.shape[1]
    for start in range(0, values.shape[1], LANE_COUNT):
        copy_to_lanes(values, start, lanes)
        count = time_sum = value_sum = zero
        for date in range(len(lanes)):
            value = load(lanes, date * LANE_COUNT)
            is_valid = is_greater(infinity, value)
            count = add(count, select(is_valid, one, zero))
            time_sum = add(time_sum, select(is_valid, broadcast(times[date]), zero))
            value_sum = add(value_sum, select(is_valid, value, zero))
        mean_time, mean_value = divide(time_sum, count), divide(value_sum, count)

        time_squares = value_squares = products = zero
        for date in range(len(lanes)):
            value = subtract(load(lanes, date * LANE_COUNT), mean_value)
            is_valid = is_greater(infinity, value)
            time = select(is_valid, subtract(broadcast(times[date]), mean_time), zero)
            value = select(is_valid, value, zero)
            time_squares = add(time_squares, multiply(time, time))
            value_squares = add(value_squares, multiply(value, value))
            products = add(products, multiply(time, value))
        slope = divide(products, time_squares)
        store(summary, start, count)
        store(summary, start + stride, mean_time)
        store(summary, start + 2 * stride, mean_value)
        store(summary, start + 3 * stride, value_squares)
        store(summary, start + 4 * stride, subtract(value_squares, multiply(slope, products)))

        inverse_count = divide(one, count)
        for model in range(2):
            # Both models use the same formulas. The constant one has no time term.
            model_slope = slope if model else zero
            inverse_time_squares = divide(one, time_squares) if model else zero
            later_count = later_times = later_residuals = zero  # sums over the dates from `date` on
            best_reduction = best_size = best_year = zero
            for date in range(len(lanes) - 1, 0, -1):
                time = subtract(broadcast(times[date]), mean_time)
                value = subtract(load(lanes, date * LANE_COUNT), mean_value)
                is_valid = is_greater(infinity, value)
                residual = subtract(value, multiply(model_slope, time))
                later_count = add(later_count, select(is_valid, one, zero))
                later_times = add(later_times, select(is_valid, time, zero))
                later_residuals = add(later_residuals, select(is_valid, residual, zero))
                # The sum of squares of the step's indicator variable that the model cannot fit.
                weight = subtract(
                    multiply(multiply(later_count, subtract(count, later_count)), inverse_count),
                    multiply(multiply(later_times, later_times), inverse_time_squares),
                )
                size = select(is_greater(weight, min_weight), divide(later_residuals, weight), zero)
                reduction = multiply(size, later_residuals)
                is_better = is_greater(reduction, best_reduction)  # never at a nodata date
                best_reduction = select(is_better, reduction, best_reduction)
                best_size = select(is_better, size, best_size)
                best_year = select(is_better, broadcast(years[date]), best_year)
            store(summary, start + (5 + 3 * model) * stride, best_reduction)
            store(summary, start + (6 + 3 * model) * stride, best_size)
            store(summary, start + (7 + 3 * model) * stride, best_year)
