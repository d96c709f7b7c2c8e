"""The table of the best linear models: R2, AICc, leave-two-out R2 and a permutation test."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ...modeling.dataset.metrics import compute_aic
from ...modeling.dataset.samples import Samples
from ...modeling.estimators.linear import MIN_EXTRA_PLOT_COUNT, LinearModel, group_fields_by_plots
from ...modeling.estimators.subset_search import BestSubsets, DesignMatrix, select_plot_pairs
from ...raster.engine import Engine
from ...vector.table import Table
from .settings import TextureModelSettings

MAX_BATCH_SIZE = 500
MAX_BATCH_VALUES = 2_000_000  # limits the size of the arrays of one batch of permutations
COLUMNS = (
    *("field", "terms", "criterion", "variables", "coefficients"),
    *("r2", "aicc", "p", "null_median", "r2_cv", "within_2_aicc", "scale"),
)


def build_model_table(
    samples: Samples,
    names: Sequence[str],
    settings: TextureModelSettings,
    engine: Engine,
    progress_fraction: float = 0,
) -> Table:
    """List the models with the largest R2 and leave-two-out R2, for each field and model size.

    `names` are the feature names of `samples.cells` (feature, plot). docs/texture-models.md
    defines the columns.
    """
    rows_by_field: dict[int, list[dict]] = {}
    for fields, field_samples, y, scales in group_fields_by_plots(samples, settings.transform):
        x = field_samples.cells.T.astype(float)
        design = DesignMatrix(x, min(settings.max_terms, len(x) - MIN_EXTRA_PLOT_COUNT))
        pairs = select_plot_pairs(len(x), settings.seed)
        step_progress = progress_fraction * len(fields) / len(samples.fields) / 2
        searches = engine.map_tasks(
            partial(design.search_by_leave_two_out, y, pairs), range(len(names)), step_progress
        )
        best_subsets = {
            "r2": engine.run(design.search_by_r2, y),
            "r2_cv": reduce(BestSubsets.merge_best, searches),
        }
        null_r2 = _compute_null_r2(design, y, settings, engine, step_progress)
        for column, field in enumerate(fields):
            target = y[:, column]
            max_size = design.max_terms if np.ptp(target) else 0
            rows: list[dict] = []
            for size in range(1, max_size + 1):
                for criterion, subsets in best_subsets.items():
                    variables = subsets.get_subset(size, column)
                    if variables is None:
                        continue
                    r2_cv = design.score_leave_two_out(variables, target, pairs)
                    rows.append(
                        {
                            "field": samples.fields[field],
                            "terms": size,
                            "criterion": criterion,
                            "scale": scales[column],
                            "variables": ",".join(names[variable] for variable in variables),
                            "r2_cv": r2_cv if np.isfinite(r2_cv) else np.nan,
                            **_compute_fit_statistics(
                                x, target, variables, null_r2[size - 1, column]
                            ),
                        }
                    )
            for row in rows:
                row["within_2_aicc"] = row["aicc"] < min(other["aicc"] for other in rows) + 2
            rows_by_field[field] = rows
    all_rows = [row for field in sorted(rows_by_field) for row in rows_by_field[field]]
    return Table({name: [row[name] for row in all_rows] for name in COLUMNS})


def _compute_fit_statistics(
    x: np.ndarray, y: np.ndarray, variables: np.ndarray, null_r2: np.ndarray
) -> dict[str, object]:
    """Regress `y` on the columns `variables` of `x`; return the coefficients, R2, AICc and P.

    P is from a permutation test, in which `null_r2` holds the best R2 of each permutation.
    """
    model = LinearModel.fit(x, y, variables)
    residual_sum = float(((model.predict_transformed(x.T) - y) ** 2).sum())
    plot_count = len(y)
    parameter_count = len(variables) + 2  # the slopes, the intercept and the residual variance
    r2 = 1 - residual_sum / (plot_count * y.var())
    return {
        "coefficients": ",".join(f"{value:.12g}" for value in model.coefficients),
        "r2": r2,
        "aicc": compute_aic(residual_sum, plot_count, parameter_count - 1)
        + 2 * parameter_count * (parameter_count + 1) / (plot_count - parameter_count - 1),
        "p": (1 + np.sum(null_r2 >= r2 - 1e-9)) / (1 + len(null_r2)) if len(null_r2) else np.nan,
        "null_median": np.median(null_r2) if len(null_r2) else np.nan,
    }


def _compute_null_r2(
    design: DesignMatrix,
    y: np.ndarray,
    settings: TextureModelSettings,
    engine: Engine,
    progress_fraction: float,
) -> np.ndarray:
    """Return the best-subset R2 for random permutations of `y` (plot, field).

    This is the null distribution of the permutation test, as (term count - 1, field, permutation).
    Every field gets the same permutations.
    """
    batch_size = int(np.clip(MAX_BATCH_VALUES // max(design.normalized.shape), 1, MAX_BATCH_SIZE))

    def search_permutations(job: tuple[int, int]) -> np.ndarray:
        """Return the best-subset R2 (term count - 1, permutation) for one batch of permutations.

        `job` is (column of `y`, index of the batch's first permutation).
        """
        column, start = job
        copies = np.tile(y[:, column], (min(batch_size, settings.permutations - start), 1))
        return design.search_by_r2(
            np.random.default_rng([settings.seed, start]).permuted(copies, axis=1).T, False
        ).scores

    jobs = [
        (column, start)
        for column in range(y.shape[1])
        for start in range(0, settings.permutations, batch_size)
    ]
    scores = np.hstack(
        [
            np.empty((design.max_terms, 0)),
            *engine.map_tasks(search_permutations, jobs, progress_fraction),
        ]
    )
    return scores.reshape(design.max_terms, y.shape[1], settings.permutations)
