"""The per-cell loops of edgeR's exact test. The count's variance is mu + phi mu^2."""

import math

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats

NODE_SPACING = 0.125
LOWEST_NODE = -25.0
"""The nodes of `accumulate_node_weights` are exp(LOWEST_NODE + k NODE_SPACING)."""


@compile_kernel(fastmath=True)
def fit_rates(counts: Floats, prior_counts: Floats, sizes: Floats, dispersions: Floats) -> Floats:
    """Solve sum_j (c_j - rate L_j) / (1 + phi rate L_j) = 0 for each row, with c + `prior_counts`.

    Newton steps in ln(rate) are shortened from r to ln(1 + r), which always ascends.
    """
    rates = np.zeros(len(counts))
    for row in range(len(counts)):
        values, dispersion, rate = counts[row], dispersions[row], 0.0
        for column in range(len(sizes)):
            rate += (values[column] + prior_counts[column]) / sizes[column] / len(sizes)
        for _ in range(100 if rate > 0 else 0):
            score = curvature = 0.0
            for column in range(len(sizes)):
                count, mean = values[column] + prior_counts[column], rate * sizes[column]
                weight = 1 / (1 + dispersion * mean)
                score += (count - mean) * weight
                curvature += mean * (1 + dispersion * count) * weight * weight
            step = score / curvature
            rate = rate * (1 + step) if step > 0 else rate / (1 - step)
            if abs(step) < 1e-6:
                break
        rates[row] = rate
    return rates


@compile_kernel()
def _evaluate_gamma_tail(
    shape: float, log_gamma: float, log_x: float, is_upper: bool
) -> tuple[float, float, float]:
    """The log tail probability of the gamma distribution, and two derivatives in ln(x)."""
    x = math.exp(log_x)
    log_density = shape * log_x - x - log_gamma
    is_series = x < shape + 6
    if is_series:  # Abramowitz and Stegun 6.5.29, the lower tail
        term = ratio = 1 / shape
        denominator = shape
        while term > 1e-15 * ratio:
            denominator += 1
            term *= x / denominator
            ratio += term
    else:  # Legendre's continued fraction for the upper tail, summed as a series
        denominator = x + 1 - shape
        term = ratio = inverse = 1 / denominator
        index = 0
        while abs(term) > 1e-11 * ratio:
            index += 1
            denominator += 2
            inverse = 1 / (denominator + index * (shape - index) * inverse)
            term *= denominator * inverse - 1
            ratio += term
    if is_series == is_upper:
        density = math.exp(log_density)
        tail = max(1 - density * ratio, 1e-300)
        log_tail, slope = math.log(tail), density / tail
    else:
        log_tail, slope = log_density + math.log(ratio), 1 / ratio
    slope = -slope if is_upper else slope
    return log_tail, slope, slope * (shape - x - slope)


@compile_kernel()
def map_gamma_quantile(x: float, shape: float, new_shape: float, new_log_gamma: float) -> float:
    """The value with the same quantile under `new_shape`, by Halley's method on the log tail."""
    is_upper, log_x = x >= shape, math.log(x)
    target = _evaluate_gamma_tail(shape, math.lgamma(shape), log_x, is_upper)[0]
    root = math.sqrt(x) + math.sqrt(new_shape) - math.sqrt(shape)  # stabilizes the variance
    if root > 0.5 and max(shape, new_shape) > 1:
        log_x = 2 * math.log(root)
    for _ in range(200):
        log_tail, slope, curvature = _evaluate_gamma_tail(new_shape, new_log_gamma, log_x, is_upper)
        step = (target - log_tail) / slope
        correction = step * curvature / (2 * slope)
        if abs(correction) < 0.5:
            step /= 1 + correction
        limit = max(1.0, -log_x)
        log_x += min(max(step, -limit), limit)
        if abs(step) < 2e-3 and abs(correction) < 2e-3:
            break
    return math.exp(log_x)


@compile_kernel()
def map_counts(
    counts: Floats, rates: Floats, sizes: Floats, common_size: float, dispersions: Floats
) -> Floats:
    """Move counts to `common_size`: the mean of a normal and a gamma quantile mapping."""
    mapped = np.zeros(counts.shape)
    for row in np.flatnonzero(rates):
        dispersion, new_mean = dispersions[row], rates[row] * common_size
        new_scale = 1 + dispersion * new_mean
        new_shape = new_mean / new_scale
        new_log_gamma = math.lgamma(new_shape)
        for column in range(len(sizes)):
            mean = rates[row] * sizes[column]
            spread = math.sqrt(new_mean * new_scale / (mean * (1 + dispersion * mean)))
            mapped[row, column] = (new_mean + (counts[row, column] - mean) * spread) / 2
        for column in range(len(sizes)):
            if counts[row, column] > 0:
                mean = rates[row] * sizes[column]
                scale = 1 + dispersion * mean
                x = counts[row, column] / scale
                x = map_gamma_quantile(x, mean / scale, new_shape, new_log_gamma)
                mapped[row, column] += x * new_scale / 2
    return mapped


@compile_kernel()
def accumulate_node_weights(values: Floats, weights: Floats) -> Floats:
    """Add to `weights` so that sum_j f(values[i, j]) = weights[i] @ f(nodes), if f(0) = 0.

    This is six-point Lagrange interpolation in ln(value), with a relative error near 1e-8 for
    the log-gamma function. Values near or below 0 count as 0. Returns the other values' row sums.
    """
    totals = np.zeros(len(values))
    smallest = math.exp(LOWEST_NODE + 3 * NODE_SPACING)
    for row in range(len(values)):
        for value in values[row]:
            if value > smallest:
                totals[row] += value
                position = (math.log(value) - LOWEST_NODE) / NODE_SPACING
                node = int(position)
                t = position - node
                left, middle, right = (t + 2) * (t + 1), t * (t - 1), (t - 2) * (t - 3)
                weights[row, node - 2] -= (t + 1) * middle * right * (1 / 120)
                weights[row, node - 1] += (t + 2) * middle * right * (1 / 24)
                weights[row, node] -= left * (t - 1) * right * (1 / 12)
                weights[row, node + 1] += left * t * right * (1 / 12)
                weights[row, node + 2] -= left * middle * (t - 3) * (1 / 24)
                weights[row, node + 3] += left * middle * (t - 2) * (1 / 120)
    return totals


@compile_kernel()
def sum_beta_binomial_tails(
    successes: Floats, failures: Floats, shapes: Floats, other_shapes: Floats
) -> Floats:
    """P(K <= successes) / P(K = successes), for a beta-binomial K whose mean is larger."""
    ratios = np.ones(len(successes))
    for row in range(len(successes)):
        term, a, b = 1.0, shapes[row], other_shapes[row]
        for k in range(int(successes[row]), 0, -1):
            rest = successes[row] + failures[row] - k
            term *= k * (rest + b) / ((rest + 1) * (k - 1 + a))
            ratios[row] += term
    return ratios
