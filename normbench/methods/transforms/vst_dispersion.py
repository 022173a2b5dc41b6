"""Each taxon's negative-binomial dispersion, by the same search as DESeq2's.

DESeq2 stops before its search has converged, so only the same path gives the same numbers. The
likelihood on that path is rearranged to need no gamma function per count: with k = 1/alpha and
Stirling's remainder R(x) = lgamma(x) - (x - 1/2) ln x + x - ln(2 pi)/2, a count y with mean mu adds

    (y + k) ln((y + k) / (mu + k)) - ln(1 + alpha y)/2 - y + R(y + k) - R(k),

which compiles to vector instructions and does not cancel as alpha nears 0.
"""

import math

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats
from normbench.parallel import map_in_threads

MIN_DISPERSION = 1e-8
MAX_ITERATIONS = 100
GRID_POINTS = 20
SERIES_FROM = 16  # the series for R and its derivative are good to 1e-14 from here on
_BLOCK_ROWS = 256
VECTORIZED = {"reassoc", "contract"}


@compile_kernel(fastmath={"contract"}, forceinline=True)
def _compute_log(x: float, x_less_1: float) -> float:
    """ln x, exact near 1 too. Unlike math.log, it lets the loop around it be vectorized."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa from sqrt(1/2) to sqrt(2)
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    excess = x_less_1 if exponent == 0 else mantissa - 1
    s = excess / (2 + excess)  # ln(mantissa) = 2 atanh(s)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail))))
    return np.int32(exponent) * 0.6931471805599453 + 2 * s * series


@compile_kernel(fastmath={"contract"}, forceinline=True)
def _evaluate_series(x: float) -> tuple[float, float]:
    """R(x) and digamma(x) - ln x, for large x."""
    r = 1 / x
    z = r * r
    remainder = r * (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z * (1 / 1680 - z * (1 / 1188)))))
    excess = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z * (1 / 132)))))
    return remainder, -r / 2 - excess


@compile_kernel()
def _sum_small_count_terms(histogram: Floats, k: float, samples: int) -> tuple[float, float]:
    """The sums of `_series`' two terms where it does not hold: at small counts, and at k.

    Recurs downward from SERIES_FROM + k, so the cost does not depend on the number of samples.
    """
    remainder, excess = _evaluate_series(SERIES_FROM + k)
    remainders = excesses = 0.0
    for count in range(SERIES_FROM - 1, -1, -1):
        r = 1 / (count + k)
        step = _compute_log(1 + r, r)
        remainder += (count + k + 0.5) * step - 1
        excess += step - r
        remainders += histogram[count] * remainder
        excesses += histogram[count] * excess
    return remainders - samples * remainder, excesses - samples * excess


@compile_kernel(fastmath=VECTORIZED)
def _evaluate_objective(
    log_alpha: float, y: Floats, mu: Floats, histogram: Floats
) -> tuple[float, float]:
    """The Cox-Reid adjusted log-likelihood and its derivative in ln alpha."""
    alpha = math.exp(log_alpha)
    k = 1 / alpha
    value = slope = weights = squared_weights = 0.0
    for j in range(len(y)):
        inverse = 1 / (mu[j] + k)
        residual = (y[j] - mu[j]) * inverse
        log_ratio = _compute_log((y[j] + k) * inverse, residual)
        remainder, excess = _evaluate_series(y[j] + k)
        if y[j] < SERIES_FROM:
            remainder = excess = 0.0
        spread = alpha * y[j]
        value += (y[j] + k) * log_ratio - 0.5 * _compute_log(1 + spread, spread) - y[j] + remainder
        slope += residual - log_ratio - excess
        weight = mu[j] * inverse
        weights += weight
        squared_weights += weight * weight
    remainders, excesses = _sum_small_count_terms(histogram, k, len(y))
    value += remainders - 0.5 * math.log(k * weights)
    return value, k * (slope - excesses) + 0.5 * squared_weights / weights


@compile_kernel()
def _maximize_objective(
    start: float, y: Floats, mu: Floats, histogram: Floats
) -> tuple[float, bool]:
    """Gradient ascent with backtracking: the dispersion, and whether DESeq2 would trust it."""
    a = math.log(start)
    current, slope = _evaluate_objective(a, y, mu, histogram)
    needed = current + 1e-6 * abs(current)
    step, moves, iterations = 1.0, 0, 0
    while iterations < MAX_ITERATIONS:
        iterations += 1
        if a + step * slope < -30:
            step = (-30 - a) / slope
        if a + step * slope > 10:
            step = (10 - a) / slope
        new, new_slope = _evaluate_objective(a + step * slope, y, mu, histogram)
        if new < current + 1e-4 * step * slope * slope:
            step /= 2
            continue
        a += step * slope
        if new - current < 1e-6:
            current = new
            break
        if a < math.log(MIN_DISPERSION / 10):
            break
        current, slope, moves = new, new_slope, moves + 1
        step = min(1.1 * step, 1.0) / (2 if moves % 5 == 0 else 1)
    return (start if current < needed else math.exp(a)), 1 < iterations < MAX_ITERATIONS


@compile_kernel()
def _search_grid(low: float, high: float, y: Floats, mu: Floats, histogram: Floats) -> float:
    """The best ln alpha on a coarse grid, refined on a second one around it."""
    best = low
    for _ in range(2):
        spacing, highest = (high - low) / (GRID_POINTS - 1), -math.inf
        for point in range(GRID_POINTS):
            value = _evaluate_objective(low + point * spacing, y, mu, histogram)[0]
            if value > highest:
                best, highest = low + point * spacing, value
        low, high = best - spacing, best + spacing
    return best


@compile_kernel(fastmath=VECTORIZED)
def _estimate_by_moments(y: Floats, inverse_factors: Floats, mean: float) -> float:
    """The lesser of DESeq2's two rough estimates."""
    n, floored = len(y), max(1.0, mean)
    squares = shot_noise = 0.0
    for j in range(n):
        deviation = y[j] * inverse_factors[j] - mean
        squares += deviation * deviation
        shot_noise += inverse_factors[j]
    around_floored = squares + n * (mean - floored) * (mean - floored)
    rough = (around_floored - n * floored) / (floored * floored * (n - 1))
    return min(rough, (squares / (n - 1) - mean * shot_noise / n) / (mean * mean))


@compile_kernel()
def _estimate_in_place(
    counts: Floats, factors: Floats, inverse_factors: Floats, means: Floats, scratch: Floats
) -> None:
    """Replace each taxon's mean by its dispersion."""
    n = len(factors)
    cap = max(10.0, float(n))
    mu, histogram = scratch[:n], scratch[n:]
    for taxon in range(len(counts)):
        y, mean = counts[taxon], means[taxon]
        for count in range(SERIES_FROM):
            equal = 0
            for j in range(n):
                equal += y[j] == count
            histogram[count] = equal
        for j in range(n):
            mu[j] = max(0.5, mean * factors[j])
        start = min(max(_estimate_by_moments(y, inverse_factors, mean), MIN_DISPERSION), cap)
        alpha, converged = _maximize_objective(start, y, mu, histogram)
        if not converged and alpha > 10 * MIN_DISPERSION:
            alpha = math.exp(
                _search_grid(math.log(MIN_DISPERSION), math.log(cap), y, mu, histogram)
            )
        means[taxon] = min(max(alpha, MIN_DISPERSION), cap)


def estimate_dispersions(counts: Floats, factors: Floats) -> Floats:
    """One dispersion per row of positive integer counts, given the samples' size factors."""
    counts = np.require(counts, np.float64, ["C", "W"])
    estimates = counts @ (1 / factors) / len(factors)

    def estimate_block(start: int) -> None:
        rows, scratch = slice(start, start + _BLOCK_ROWS), np.empty(len(factors) + SERIES_FROM)
        _estimate_in_place(counts[rows], factors.copy(), 1 / factors, estimates[rows], scratch)

    map_in_threads(estimate_block, range(0, len(counts), _BLOCK_ROWS))
    return estimates
