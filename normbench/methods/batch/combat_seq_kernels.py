"""ComBat-seq's loops over counts. In numpy, the method executed four times the instructions."""

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats, Indices

MAX_TERMS = 1000
"""Summing this many probabilities costs about as much as a search with the beta function."""
_RIDGE = 1e-10  # a group without reads has no finite optimum


@compile_kernel()
def fit_coefficients(
    counts: Floats,
    sizes: Floats,
    bounds: Indices,
    design: Floats,
    phi: Floats,
    coefficients: Floats,
) -> None:
    """Move each taxon's `coefficients` to the maximum of its likelihood.

    Samples `bounds[g]:bounds[g + 1]` share the row `design[g]` and the dispersions `phi[:, g]`.
    Each Newton step is shortened from length r to ln(1 + r): the likelihood's third derivative
    is bounded by its second, so that always ascends, and no line search is needed.
    """
    group_count, width = design.shape
    step, hessian = np.empty(width), np.empty((width, width))
    for taxon in range(len(counts)):
        for _ in range(100):
            step[:], hessian[:] = 0.0, 0.0
            for group in range(group_count):
                own = slice(bounds[group], bounds[group + 1])
                rate = np.exp(_compute_dot_product(design[group], coefficients[taxon]))
                score, curvature = _sum_derivatives(
                    counts[taxon, own], sizes[own], rate, phi[taxon, group]
                )
                for i in range(width):
                    if design[group, i]:
                        step[i] += score * design[group, i]
                        for j in range(width):
                            hessian[i, j] += curvature * design[group, i] * design[group, j]
            max_score, length = 0.0, 1e-300
            for i in range(width):
                max_score = max(max_score, abs(step[i]))
                hessian[i, i] += _RIDGE
            _solve_in_place(hessian, step)
            for group in range(group_count):
                length = max(length, abs(_compute_dot_product(design[group], step)))
            damping = np.log1p(length) / length
            for i in range(width):
                coefficients[taxon, i] += step[i] * damping
            if length <= 1e-6 or max_score <= 1e-13:
                break


@compile_kernel(fastmath={"reassoc", "contract"})
def _sum_derivatives(counts: Floats, sizes: Floats, rate: float, phi: float) -> tuple[float, float]:
    """The score and the curvature in ln `rate`."""
    score = curvature = 0.0
    for sample in range(len(counts)):
        mu = rate * sizes[sample]
        weight = 1 / (1 + phi * mu)
        score += (counts[sample] - mu) * weight
        curvature += mu * weight * weight * (1 + phi * counts[sample])
    return score, curvature


@compile_kernel(inline="always")
def _compute_dot_product(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@compile_kernel(inline="always")
def _solve_in_place(matrix: Floats, vector: Floats) -> None:
    """Gaussian elimination, which needs no pivoting as `matrix` is positive definite.

    Most systems have one unknown, and a call of LAPACK would cost more than their sums.
    """
    size = len(vector)
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = matrix[row, pivot] / matrix[pivot, pivot]
            if factor != 0:
                vector[row] -= factor * vector[pivot]
                for column in range(pivot + 1, size):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            vector[row] -= matrix[row, column] * vector[column]
        vector[row] /= matrix[row, row]


@compile_kernel()
def sum_zero_likelihoods(rates: Floats, sizes: Floats, phi: float) -> Floats:
    """Each taxon's log-likelihood if all its counts were 0, with the Cox-Reid adjustment."""
    likelihoods = np.empty(len(rates))
    for taxon, rate in enumerate(rates):
        # One logarithm for many samples: `excess` is the product of the (1 + phi mu), minus 1.
        logs = excess = information = 0.0
        for size in sizes:
            odds = phi * rate * size
            excess = excess * (1 + odds) + odds
            information += odds / (1 + odds)
            if excess > 1e150:
                logs, excess = logs + np.log(excess), 0.0
        likelihoods[taxon] = -(logs + np.log1p(excess)) / phi - 0.5 * np.log(information / phi)
    return likelihoods


@compile_kernel()
def sum_probabilities(
    max_counts: Floats, max_probabilities: Floats, mu: Floats, phi: Floats
) -> tuple[Floats, Floats]:
    """Sum the probabilities of 0, 1, ... until either limit, and return the count and its CDF.

    Both are NaN where that takes over `MAX_TERMS` terms, or the first term underflows.
    """
    counts, totals = np.full(len(mu), np.nan), np.full(len(mu), np.nan)
    for index in range(len(mu)):
        odds = phi[index] * mu[index]
        total = term = np.exp(-np.log1p(odds) / phi[index])
        if term < 1e-300 or MAX_TERMS <= max_counts[index] < np.inf:
            continue
        intercept, slope = mu[index] / (1 + odds), odds / (1 + odds)
        for count in range(MAX_TERMS):
            if count >= max_counts[index] or total >= max_probabilities[index]:
                counts[index], totals[index] = count, total
                break
            term *= (intercept + slope * count) / (count + 1)
            total += term
    return counts, totals
