"""RDB: iterated Welch statistics on proportions, renormalized over the taxa not yet rejected."""

from typing import NamedTuple

import numpy as np

from normbench.data.table import Floats, Mask


class Moments(NamedTuple):
    """Mean proportions and their variances: controls and cases x the `present` taxa."""

    means: Floats
    variances: Floats
    present: Mask


def compute_moments(counts: Floats, is_case: Mask) -> Moments:
    totals, present = counts.sum(axis=0), np.asarray(counts.any(axis=1))
    groups = [counts.compress(mask, axis=1) / totals[mask] for mask in (~is_case, is_case)]
    means = [group.mean(axis=1)[present] for group in groups]
    variances = [group.var(axis=1, ddof=1)[present] / group.shape[1] for group in groups]
    return Moments(np.array(means), np.array(variances), present)


def find_rejections(moments: Moments, alpha: float, controls_fdr: bool) -> Mask:
    """`alpha` bounds the FDR if `controls_fdr`, and otherwise the family-wise error rate."""
    from scipy.special import ndtr

    means, variances, present = moments
    taxon_count = means.shape[1]
    thresholds = np.linspace(0, np.sqrt(2 * np.log(taxon_count / alpha)), 100)
    expected_false = 2 * taxon_count * ndtr(-thresholds)
    rejected = _reject_taxa(means, variances, thresholds[-1])
    if controls_fdr and expected_false[-1] < alpha * max(1, rejected.sum()):
        for index in np.flatnonzero(expected_false <= alpha * taxon_count):
            rejected = _reject_taxa(means, variances, thresholds[index])
            if expected_false[index] <= alpha * max(1, rejected.sum()):
                break
    rejections = present.copy()
    rejections[present] = rejected
    return rejections


def compute_adjusted_statistics(moments: Moments, rejections: Mask) -> Floats:
    """Compute Welch's statistics on the proportions renormalized over the taxa not rejected."""
    means, variances, present = moments
    sums, statistics = means @ ~rejections[present], np.full(len(present), np.nan)
    statistics[present] = _compute_statistics(means, variances, sums if sums.all() else np.ones(2))
    return statistics


def _compute_statistics(means: Floats, variances: Floats, sums: Floats) -> Floats:
    """Where only one group has a positive sum, its mean is compared with 0. 0 / 0 is 0."""
    weights = np.array([-1, 1]) / sums if sums.all() else np.sign(sums)
    differences = weights @ means
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(differences == 0, 0, differences / np.sqrt(weights**2 @ variances))


def _reject_taxa(means: Floats, variances: Floats, threshold: float) -> Mask:
    active = np.ones(means.shape[1], dtype=bool)
    margin = np.sqrt(2 * np.log(len(active)) / len(active))
    while (sums := means @ active).any():
        statistics = _compute_statistics(means, variances, sums)
        median = np.median(statistics[active])
        if abs(median) > margin:
            selected = -np.sign(median) * statistics > threshold
        else:
            selected = abs(statistics) > threshold + 0.2 * margin
        if not (selected & active).any():
            break
        active &= ~selected
    return ~active
