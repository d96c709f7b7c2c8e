"""Find the fields that a joint model predicts worse than a model of their own would."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

MAX_SMALL_TABLE_FIELDS = 10
LARGE_TABLE_TESTED_FIELDS = 5
# A field counts as unrelated to the other fields if its adjusted R2 on them is below this.
MIN_SHARED_VARIANCE = 0.1
MIN_R2_LOSS = 0.01
# Thresholds of the paired t statistic. In a large table, more fields look different by chance.
MIN_T_STATISTIC = 1.0
LARGE_TABLE_MIN_T_STATISTIC = 3.0


def find_unrelated_fields(
    y: np.ndarray, compute_residuals: Callable[[list[int]], np.ndarray]
) -> list[int]:
    """Return the columns of the standardized `y` (plot, field) that should be modelled apart.

    `compute_residuals` fits a joint model to some columns, and returns its out-of-sample residuals.
    A field leaves the joint model if it has clearly smaller errors alone or, among a few fields, if
    it is uncorrelated with the others. The remaining fields are then tested again. In a large
    table, only the few fields that correlate least with the others are tested, to bound the time.
    """
    joint_columns = list(range(y.shape[1]))
    is_large_table = len(joint_columns) > MAX_SMALL_TABLE_FIELDS
    min_t_statistic = LARGE_TABLE_MIN_T_STATISTIC if is_large_table else MIN_T_STATISTIC
    overlaps = ((y.T @ y) ** 2).sum(axis=1) / np.maximum((y**2).sum(axis=0), 1e-12) ** 2
    tested_count = LARGE_TABLE_TESTED_FIELDS if is_large_table else len(joint_columns)
    tested_columns = np.argsort(overlaps, kind="stable")[:tested_count].tolist()

    @cache
    def compute_separate_errors(column: int) -> np.ndarray:
        """Return each plot's squared out-of-sample error when `column` is modelled alone."""
        return compute_residuals([column])[:, 0] ** 2

    def find_harmed_columns() -> list[int]:
        """Return the tested columns of the joint model that have clearly smaller errors alone."""
        joint_errors = compute_residuals(joint_columns).T ** 2
        return [
            column
            for column, errors in zip(joint_columns, joint_errors, strict=True)
            if column in tested_columns
            and _is_significant_loss(errors - compute_separate_errors(column), min_t_statistic)
        ]

    while len(joint_columns) > 1:
        removed_columns = [] if is_large_table else _find_uncorrelated_columns(y, joint_columns)
        removed_columns = removed_columns or find_harmed_columns()
        if not removed_columns:
            break
        joint_columns = [column for column in joint_columns if column not in removed_columns]
    return [column for column in range(y.shape[1]) if column not in joint_columns]


def _find_uncorrelated_columns(y: np.ndarray, columns: list[int]) -> list[int]:
    """Return those `columns` of `y` of which a regression on the others explains very little."""
    covariance = np.cov(y[:, columns].T) + 1e-9 * np.eye(len(columns))
    unexplained_fractions = 1 / (np.linalg.inv(covariance).diagonal() * covariance.diagonal())
    adjusted_r2 = 1 - unexplained_fractions * (len(y) - 1) / max(len(y) - len(columns), 1)
    return np.compress(adjusted_r2 < MIN_SHARED_VARIANCE, columns).tolist()


def _is_significant_loss(error_increases: np.ndarray, min_t_statistic: float) -> bool:
    """Whether the mean of the plots' increases in squared error is both large and not chance."""
    standard_error = error_increases.std() / np.sqrt(len(error_increases))
    return error_increases.mean() > max(MIN_R2_LOSS, min_t_statistic * standard_error)
