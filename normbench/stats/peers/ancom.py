"""ANCOM: how many of its log ratios with the other taxa depend on the outcome."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.parallel import map_in_threads, split_range
from normbench.stats.linear import compute_squared_norms
from normbench.stats.peers.regression import Regression

Adjustment = Literal["bh", "holm"]
_BLOCK_ROWS = 256
_BLOCK_CELLS = 1 << 21  # 16 MB of pairs at a time, so that memory is linear in the taxa


def prepare_pairwise_statistics(logs: Floats, regression: Regression) -> Callable[[slice], Floats]:
    """Return a function for rows of the matrix of t^2 for the effect on `logs[i] - logs[k]`.

    One fit per taxon suffices, since coefficients and residuals are linear. Undefined values,
    such as the diagonal, are 0.
    """
    coefficients, residuals = logs @ regression.contrast, regression.compute_residuals(logs)
    residuals *= np.sqrt(regression.variance_factor)
    variances = compute_squared_norms(residuals)

    def compute_rows(rows: slice) -> Floats:
        denominators = (-2 * residuals[rows]) @ residuals.T
        denominators += variances
        # The floor is above rounding error, which is all that is left of identical taxa.
        denominators += variances[rows, None] * (1 + 1e-12) + 1e-20 * regression.variance_factor
        statistics = np.square(coefficients[rows, None] - coefficients)
        statistics /= denominators
        return statistics

    return compute_rows


def count_rejected_ratios(
    logs: Floats, regression: Regression, alpha: float, adjustment: Adjustment = "bh"
) -> Floats:
    """Compute W: each taxon's number of adjusted p-values below `alpha`, out of one per taxon.

    Sorted statistics are compared with their critical values, so no p-value is computed.
    """
    from scipy.special import stdtrit

    ranks = np.arange(len(logs), 0, -1)  # of the p-values, in ascending order of t^2
    levels = alpha * ranks / len(logs) if adjustment == "bh" else alpha / ranks[::-1]
    critical_values = stdtrit(regression.degrees_of_freedom, levels / 2) ** 2
    compute_statistics = prepare_pairwise_statistics(logs, regression)

    def count_rows(rows: slice) -> Indices:
        statistics = compute_statistics(rows)
        statistics.sort(axis=1)
        exceeds = statistics > critical_values
        if adjustment == "bh":
            return ranks[exceeds.argmax(axis=1)] * exceeds.any(axis=1)
        return exceeds[:, ::-1].argmin(axis=1)  # the diagonal never exceeds

    blocks = split_range(len(logs), min(_BLOCK_ROWS, _BLOCK_CELLS // len(logs)))
    return np.concatenate(map_in_threads(count_rows, blocks, "Running ANCOM"), dtype=np.float64)
