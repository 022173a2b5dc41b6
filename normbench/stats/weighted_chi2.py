"""The tail probability of a weighted sum of chi-squares."""

import numpy as np

from normbench.data.table import Floats

_ACCURACY = 1e-9
_MAX_HALVINGS = 10


def weighted_chi2_sf(weights: Floats, degrees: Floats) -> float:
    """``Pr(sum_l w_l X_l > 0)`` for independent chi-squares X with these `degrees` of freedom h.

    With ``M(z) = prod (1 - 2 w_l z)^(-h_l / 2)`` the moment generating function, the probability
    is the integral of ``Re(M(c + it) / (c + it)) / pi`` over t > 0, for any c > 0 where M exists.
    Imhof's formula (1961, Biometrika 48:419) is the limit c = 0, where a small probability is
    the difference of two halves. At the saddle point nothing cancels, so it keeps its digits.

    >>> round(weighted_chi2_sf(np.array([1.0, -3.0]), np.ones(2)), 9)  # Pr(F(1, 1) > 3)
    0.333333333
    """
    if not (weights < 0).any():
        return 1.0  # also without weights: the statistic is then tied with every other
    if not (weights > 0).any():
        return 0.0
    doubled = weights / weights.max()  # 2w, on a scale that puts M's first pole at 1
    saddle = _find_saddle_point(doubled, degrees)
    tilted = doubled / (1 - doubled * saddle)
    width = (degrees @ tilted**2 / 2 + saddle**-2) ** -0.5
    height = np.exp(-degrees @ np.log1p(-doubled * saddle) / 2) / saddle
    area = _integrate_tail(tilted * width, degrees, width / saddle)
    return float(np.clip(height * width * area / np.pi, 0, 1))


def _find_saddle_point(doubled: Floats, degrees: Floats) -> float:
    """Where ``M(c) / c`` is least, by bisection; any c near it serves as well."""
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        rising = degrees @ (doubled / (1 - doubled * middle)) / 2 > 1 / middle
        low, high = (low, middle) if rising else (middle, high)
    return (low + high) / 2


def _integrate_tail(rates: Floats, degrees: Floats, pole: float) -> float:
    """Of ``Re(prod (1 - i rate t)^(-h / 2) / (1 + i pole t))`` over t > 0.

    With t = sinh(s) the integrand is smooth and falls exponentially, and the trapezoid rule
    doubles its correct digits with each halving of the step.
    """

    def evaluate_integrand(s: Floats) -> Floats:
        t = np.sinh(s)
        slopes = t[:, None] * rates
        logs = 0.5j * (np.arctan(slopes) @ degrees) - np.log1p(slopes**2) @ degrees / 4
        return np.exp(logs) * np.cosh(s) / (1 + 1j * pole * t)

    step = 0.5
    coarse = evaluate_integrand(np.arange(0, 60, step))
    end = step * (np.flatnonzero(abs(coarse) > _ACCURACY / 1000)[-1] + 1)
    area = step * (coarse.real.sum() - 0.5)
    for _ in range(_MAX_HALVINGS):
        previous = area
        area = (area + step * evaluate_integrand(np.arange(step / 2, end, step)).real.sum()) / 2
        step /= 2
        if abs(area - previous) < _ACCURACY:
            break
    return area
