"""Wilcoxon's rank tests on every row, with R's choice between exact and normal p-values.

Each returns the statistic, the rank-biserial correlation and the two-sided p-value.
Wilcoxon (1945), Biometrics Bulletin 1:80.
"""

from functools import cache

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.stats.linear import compute_squared_norms
from normbench.stats.ranks import average_ranks

_MIN_ASYMPTOTIC_SIZE = 50  # samples per group, or pairs; and only without ties


def run_rank_sum(rows: Floats, is_case: Mask) -> tuple[Floats, Floats, Floats]:
    """W counts the pairs of a case and a control in which the case is larger, ties as halves."""
    size, cases = len(is_case), int(is_case.sum())
    pairs = cases * (size - cases)
    centred = average_ranks(rows) - (size + 1) / 2
    excess, squares = centred @ is_case.astype(np.float64), compute_squared_norms(centred)
    p = _compute_normal_p_values(excess, squares * pairs / (size * (size - 1)))
    if max(cases, size - cases) < _MIN_ASYMPTOTIC_SIZE:
        untied = squares == size * (size**2 - 1) / 12
        p[untied] = _compute_exact_p_values(excess[untied], _count_rank_sums(size, cases))
    return excess + pairs / 2, 2 * excess / pairs, p


def run_van_elteren(rows: Floats, is_case: Mask, strata: Indices) -> tuple[Floats, Floats, Floats]:
    """Sum the strata's centred rank sums with weights ``1 / (n_s + 1)``. The statistic is z.

    Van Elteren (1960), Bull Int Stat Inst 37:351.
    """
    from scipy.special import ndtr

    excess, variance, pair_count = np.zeros(len(rows)), np.zeros(len(rows)), 0.0
    for stratum in range(strata.max() + 1):
        cases = is_case[strata == stratum].astype(np.float64)
        size = len(cases)
        if pairs := cases.sum() * (size - cases.sum()):
            centred = average_ranks(rows[:, strata == stratum]) / (size + 1) - 0.5
            excess += centred @ cases
            variance += compute_squared_norms(centred) * pairs / (size * (size - 1))
            pair_count += pairs / (size + 1)
    z = excess / np.sqrt(variance)
    return z, 2 * excess / pair_count, 2 * ndtr(-abs(z))


def run_signed_rank(differences: Floats) -> tuple[Floats, Floats, Floats]:
    """V sums the ranks by size of the positive differences; zero differences are excluded."""
    size = differences.shape[1]
    zeros = np.count_nonzero(differences == 0, axis=1)
    signed = np.sign(differences) * (average_ranks(abs(differences)) - zeros[:, None])
    excess, squares = signed.sum(axis=1) / 2, compute_squared_norms(signed)
    p = _compute_normal_p_values(excess, squares / 4)
    if size < _MIN_ASYMPTOTIC_SIZE:
        untied = squares == size * (size + 1) * (2 * size + 1) / 6
        p[untied] = _compute_exact_p_values(excess[untied], _count_subsets(size).sum(axis=0))
    expected = abs(signed).sum(axis=1) / 2
    return excess + expected, excess / expected, p


def _compute_normal_p_values(excess: Floats, variance: Floats) -> Floats:
    """With the continuity correction; NaN without variance."""
    from scipy.special import ndtr

    return 2 * ndtr(-np.maximum(abs(excess) - 0.5, 0) / np.sqrt(variance))


def _compute_exact_p_values(excess: Floats, counts: Floats) -> Floats:
    """`counts` is the null frequency of each value of a symmetric statistic, from 0 up."""
    lower = np.rint((len(counts) - 1) / 2 - abs(excess)).astype(np.intp)
    return np.minimum(2 * np.cumsum(counts)[lower] / counts.sum(), 1)


def _count_rank_sums(size: int, cases: int) -> Floats:
    return np.trim_zeros(_count_subsets(size)[cases])


@cache
def _count_subsets(size: int) -> Floats:
    """Entry (k, s) is the number of sets of k ranks out of 1..size whose sum is s."""
    counts = np.zeros((size + 1, size * (size + 1) // 2 + 1))
    counts[0, 0] = 1
    for rank in range(1, size + 1):
        counts[1 : rank + 1, rank:] += counts[:rank, :-rank].copy()
    return counts
