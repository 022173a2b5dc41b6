"""Random-effects meta-analysis of many taxa at once."""

from typing import NamedTuple

import numpy as np

from normbench.data.table import Floats
from normbench.stats.differential import compute_t_p_values

_GRID = np.concatenate([[0], np.geomspace(1e-8, 4, 80)])


class PooledEffects(NamedTuple):
    """One value per taxon; NaN for a taxon with estimates from fewer than two studies."""

    pooled_effect: Floats
    pooled_ci_low: Floats
    pooled_ci_high: Floats
    pooled_p_value: Floats
    tau2: Floats
    i2: Floats


def pool_effects(effects: Floats, errors: Floats) -> PooledEffects:
    """Pool taxa x studies estimates, of which NaN are missing, with a 95% Hartung-Knapp interval.

    The weights are ``w = 1 / (se^2 + tau^2)``, with tau^2 by REML. The pooled effect's variance is
    ``sum w (y - mean)^2 / ((k - 1) sum w)`` on k - 1 degrees of freedom, and I^2 is
    ``tau^2 / (tau^2 + s^2)`` for the typical within-study variance s^2.

    Hartung and Knapp (2001), Stat Med 20:1771; Higgins and Thompson (2002), Stat Med 21:1539.

    >>> pooled = pool_effects(np.array([[1.0, 2.0, 3.0]]), np.full((1, 3), 0.5))
    >>> [round(x.item(), 3) for x in (pooled.pooled_effect, pooled.tau2, pooled.i2)]
    [2.0, 0.75, 0.75]
    """
    from scipy.special import stdtrit

    is_known = np.isfinite(effects) & (errors > 0)
    rows = is_known.sum(axis=1) >= 2
    y = np.where(is_known, effects, 0)[rows]
    variances = np.where(is_known, errors**2, np.inf)[rows]
    degrees_of_freedom = is_known[rows].sum(axis=1) - 1
    tau2 = _estimate_tau2(y, variances)
    weights, mean, squares = _fit_mean(y, variances, tau2)
    error = np.sqrt((weights * squares).sum(axis=1) / (degrees_of_freedom * weights.sum(axis=1)))
    margin = stdtrit(degrees_of_freedom, 0.975) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        p_values = compute_t_p_values(mean / error, degrees_of_freedom)
    typical_variance = degrees_of_freedom / _compute_trace(1 / variances)
    results = np.full((6, len(effects)), np.nan)
    i2 = tau2 / (tau2 + typical_variance)
    results[:, rows] = mean, mean - margin, mean + margin, p_values, tau2, i2
    return PooledEffects(*results)


def _fit_mean(y: Floats, variances: Floats, tau2: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the weights, the weighted mean and the squared residuals."""
    weights = 1 / (variances + tau2[:, None])
    mean = (weights * y).sum(axis=1) / weights.sum(axis=1)
    return weights, mean, (y - mean[:, None]) ** 2


def _compute_trace(weights: Floats) -> Floats:
    """``sum w - sum w^2 / sum w``, from the products of pairs so that nothing cancels."""
    products = weights[:, 1:] * np.cumsum(weights, axis=1)[:, :-1]
    return 2 * products.sum(axis=1) / weights.sum(axis=1)


def _estimate_tau2(y: Floats, variances: Floats) -> Floats:
    """Search a grid, as the likelihood may have two maxima, then bisect on its derivative."""

    def compute_deviance(tau2: Floats) -> Floats:
        weights, _, squares = _fit_mean(y, variances, tau2)
        terms = weights * squares - np.log(np.where(weights > 0, weights, 1))
        return terms.sum(axis=1) + np.log(weights.sum(axis=1))

    scale = np.ptp(y, axis=1) ** 2
    best = np.argmin([compute_deviance(scale * point) for point in _GRID], axis=0)
    low, high = (scale * _GRID.take(best + offset, mode="clip") for offset in (-1, 1))
    for _ in range(40):
        middle = (low + high) / 2
        weights, _, squares = _fit_mean(y, variances, middle)
        is_rising = (weights**2 * squares).sum(axis=1) > _compute_trace(weights)
        low, high = np.where(is_rising, middle, low), np.where(is_rising, high, middle)
    return low
