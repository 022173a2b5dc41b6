"""LinDA: linear models of centred log ratios, less the mode of their coefficients."""

from typing import Literal

import numpy as np

from normbench.data.table import Floats
from normbench.stats.differential import compute_t_p_values
from normbench.stats.linear import compute_squared_norms
from normbench.stats.peers.regression import Regression

ZeroHandling = Literal["adaptive", "pseudo_count", "imputation"]
_BLOCK_CELLS = 1 << 15  # a block's temporaries stay in the processor's cache
_WINSOR_QUANTILE = 0.97


def fit_linda(
    counts: Floats, regression: Regression, zeros: ZeroHandling, winsorize: bool, is_relative: bool
) -> tuple[Floats, Floats, float]:
    """Return the log2 fold changes per unit of the outcome, their standard errors and the bias."""
    step = max(1, _BLOCK_CELLS // counts.shape[1])
    blocks = [counts[start : start + step] for start in range(0, len(counts), step)]
    totals = counts.sum(axis=0)
    if winsorize:
        blocks = [_winsorize_counts(block, totals, is_relative) for block in blocks]
        totals = np.maximum(sum(block.sum(axis=0) for block in blocks), 1)
    if zeros == "adaptive":
        is_confounded = _test_depth(np.log(totals), regression) <= 0.1
        zeros = "imputation" if is_confounded else "pseudo_count"
    pseudo_count = 0.0 if all(block.all() for block in blocks) else 0.5
    if is_relative:
        blocks = [_fill_half_minimum(block) for block in blocks]
    elif zeros == "imputation":
        blocks = [_impute_zeros(block, totals) for block in blocks]
    else:
        blocks = [block + pseudo_count for block in blocks]
    centre = sum(np.log2(block, out=block).sum(axis=0) for block in blocks) / len(counts)
    coefficients, errors = np.hstack([_fit_block(block - centre, regression) for block in blocks])
    bias = estimate_mode(coefficients)
    return coefficients - bias, errors, bias


def _fit_block(rows: Floats, regression: Regression) -> Floats:
    variances = (
        compute_squared_norms(regression.compute_residuals(rows)) * regression.variance_factor
    )
    return np.array([rows @ regression.contrast, np.sqrt(variances)])


def _winsorize_counts(counts: Floats, totals: Floats, is_relative: bool) -> Floats:
    position = _WINSOR_QUANTILE * (len(totals) - 1)
    low, high = np.sort(counts / totals, axis=1)[:, int(position) : int(position) + 2].T
    capped = np.minimum(counts, np.outer(low + position % 1 * (high - low), totals))
    return capped if is_relative else np.rint(capped, out=capped)


def _impute_zeros(counts: Floats, totals: Floats) -> Floats:
    """Replace each zero by its sample's depth over the largest depth at which the taxon is zero."""
    depths = (counts == 0) * totals
    return counts + depths / np.maximum(depths.max(axis=1, keepdims=True), totals.min())


def _fill_half_minimum(proportions: Floats) -> Floats:
    smallest = proportions.min(axis=1, keepdims=True, where=proportions > 0, initial=1e300)
    return np.where(proportions > 0, proportions, np.where(smallest < 1e300, smallest / 2, 1))


def _test_depth(log_depths: Floats, regression: Regression) -> float:
    """The smallest p-value of any term but the intercept in a regression of `log_depths`."""
    contrasts, degrees_of_freedom = regression.contrasts[1:], regression.degrees_of_freedom
    variance = compute_squared_norms(regression.compute_residuals(log_depths)) / degrees_of_freedom
    t = contrasts @ log_depths / np.sqrt(max(variance, 1e-20) * compute_squared_norms(contrasts))
    return float(compute_t_p_values(t, degrees_of_freedom).min())


def estimate_mode(values: Floats) -> float:
    """Find a mode by Gaussian mean shift from the shortest half, with Silverman's bandwidth.

    >>> round(estimate_mode(np.array([0.9, 1.0, 1.1, 1.0, 9.0])), 6)
    1.0
    """
    ascending, half = np.sort(values), (len(values) + 1) // 2
    ranges = ascending[half - 1 :] - ascending[: len(values) - half + 1]
    start = int(np.flatnonzero(ranges == ranges.min()).mean())
    mode = float(ascending[start : start + half].mean())
    if ascending[0] == ascending[-1]:
        return mode
    deviation = values.std(ddof=1)
    spread = min(deviation, np.ptp(np.quantile(ascending, [0.25, 0.75])) / 1.34) or deviation
    bandwidth = 0.9 * spread * len(values) ** -0.2
    for _ in range(1000):
        weights = np.exp(np.square(values - mode) * (-0.5 / bandwidth**2))
        updated = float(weights @ values / weights.sum())
        if abs(updated - mode) <= 2**-26 * abs(mode):
            break
        mode = updated
    return mode
