"""ANCOM-BC: linear models of log counts, less a bias that a normal mixture estimates."""

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats
from normbench.errors import NotApplicable
from normbench.stats.peers.regression import Regression


def fit_ancombc(logs: Floats, regression: Regression) -> tuple[Floats, Floats, float]:
    """Return the natural-log fold changes, their sandwich standard errors and the bias."""
    residuals = regression.compute_residuals(logs)
    residuals -= residuals.mean(axis=0)
    variances = np.square(residuals, out=residuals) @ regression.contrast**2
    if variances.min() < 1e-24 * regression.variance_factor:
        raise NotApplicable("ancombc needs a positive residual variance for every taxon.")
    coefficients = logs @ regression.contrast
    bias = estimate_bias(coefficients, variances)
    return coefficients - bias, np.sqrt(variances), bias


def estimate_bias(coefficients: Floats, variances: Floats) -> float:
    """Fit a mixture of unchanged, decreased and increased taxa; return the first one's mean."""
    lowest, low, high, highest = np.quantile(coefficients, [0.125, 0.25, 0.75, 0.875])
    middle = coefficients[(low <= coefficients) & (coefficients <= high)]
    shifts, spreads = np.array([0, coefficients.min(), coefficients.max()]), np.array([0, 1, 1.0])
    for component, in_tail in ((1, coefficients < lowest), (2, coefficients > highest)):
        if in_tail.any():
            shifts[component] = coefficients[in_tail].mean()
        if in_tail.sum() > 1:
            spreads[component] = coefficients[in_tail].var(ddof=1) or 1
    start = (middle if len(middle) else coefficients).mean()
    return _run_em(coefficients, variances, start, shifts, spreads)


@compile_kernel()
def _run_em(
    coefficients: Floats, variances: Floats, bias: float, shifts: Floats, spreads: Floats
) -> float:
    """Component g has the mean `bias + shifts[g]` and the variances `variances + spreads[g]`."""
    proportions, posteriors = np.array([0.75, 0.125, 0.125]), np.empty((3, len(variances)))
    for _ in range(100):
        for taxon in range(len(variances)):
            total = 1e-320
            for g in range(3):
                variance = variances[taxon] + spreads[g]
                exponent = -0.5 * (coefficients[taxon] - bias - shifts[g]) ** 2 / variance
                posteriors[g, taxon] = proportions[g] * np.exp(exponent) / np.sqrt(variance)
                total += posteriors[g, taxon]
            for g in range(3):
                posteriors[g, taxon] /= total
        change = bias_sum = bias_weight = 0.0
        for g in range(3):
            mass = weight = moment = 0.0
            for taxon in range(len(variances)):
                precision = posteriors[g, taxon] / (variances[taxon] + spreads[g])
                mass += posteriors[g, taxon] / len(variances)
                weight += precision
                moment += precision * coefficients[taxon]
            bias_sum += moment - weight * shifts[g]
            bias_weight += weight
            change += (mass - proportions[g]) ** 2
            proportions[g] = mass
            if g > 0:
                mean = bias + shifts[g]
                spread = _fit_spread(coefficients, variances, posteriors[g], mean, spreads[g])
                shift = moment / weight - bias if weight > 0 else 0.0
                shift = min(shift, 0.0) if g == 1 else max(shift, 0.0)
                change += (shift - shifts[g]) ** 2 + (spread - spreads[g]) ** 2
                shifts[g], spreads[g] = shift, spread
        change += (bias_sum / bias_weight - bias) ** 2
        bias = bias_sum / bias_weight
        if change <= 1e-10:
            break
    return bias


@compile_kernel()
def _fit_spread(
    coefficients: Floats, variances: Floats, posteriors: Floats, mean: float, spread: float
) -> float:
    """Maximize a component's likelihood from `spread`, by Fisher scoring within a bracket."""
    low, high = -1.0, np.inf
    for _ in range(100):
        score = information = 0.0
        for taxon in range(len(variances)):
            precision = 1 / (variances[taxon] + spread)
            weight = posteriors[taxon] * precision
            score += weight * ((coefficients[taxon] - mean) ** 2 * precision - 1)
            information += weight * precision
        if information == 0:
            break
        low, high = (spread, high) if score > 0 else (low, spread)
        updated = max(spread + score / information, 0.0)
        if abs(updated - spread) <= 1e-9 * spread:
            break
        spread = updated if low < updated < high else (max(low, 0.0) + high) / 2
    return spread
