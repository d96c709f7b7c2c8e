"""The largest significant p-value of a map, at a controlled false discovery rate."""

from __future__ import annotations

import numpy as np

FALSE_DISCOVERY_RATE = 0.05
# All cells share the errors of a year, so many false trends can occur together. Control of the
# false discovery rate alone would allow that in 5 percent of maps. This limit on the p-value bounds
# the expected fraction of falsely flagged cells for any dependence between cells.
MAX_P_VALUE = 0.005
MIN_SIGNIFICANT_YEAR_COUNT = 6  # with fewer years, every Mann-Kendall p-value exceeds MAX_P_VALUE
# The candidate p-value thresholds, about 1 percent apart. A histogram over fixed bins does not
# depend on the tiling.
BIN_EDGES = np.geomspace(1e-12, MAX_P_VALUE, 2001).astype(np.float32)


def count_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return the histogram of `p_values` over BIN_EDGES, with a last bin for larger values."""
    small_p_values = p_values[p_values <= BIN_EDGES[-1]]
    counts = np.bincount(np.searchsorted(BIN_EDGES, small_p_values), minlength=len(BIN_EDGES))
    return np.append(counts, np.count_nonzero(p_values > BIN_EDGES[-1])).astype(np.int64)


def find_p_value_threshold(counts: np.ndarray) -> float:
    """Return the Benjamini-Hochberg threshold for the `counts` of `count_p_values`, or else 0."""
    is_controlled = BIN_EDGES * float(counts.sum()) <= FALSE_DISCOVERY_RATE * counts[:-1].cumsum()
    return float(BIN_EDGES[is_controlled].max(initial=0))
