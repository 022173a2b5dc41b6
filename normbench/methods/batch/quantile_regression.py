"""Exact linear quantile regression at many levels, by one simplex walk through all of them.

An optimal fit passes through as many observations as it has coefficients: its basis. A pivot
releases one of them and moves the fit until the check loss stops falling, where another joins.
The optimum at one level is a few pivots from that at the next.

Row j of the tableau is the direction that raises the fit by 1 at basis member j and keeps it at
the others: its effect on each observation's fitted value, followed by that on each coefficient.
`residuals` has the same layout, so it ends with the negated coefficients.
"""

import math

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats, Indices
from normbench.errors import NormbenchError

TOLERANCE = 1e-9


def fit_quantile_regression(design: Floats, response: Floats, levels: Floats) -> Floats:
    """Coefficients (levels x columns) of least check loss, for a well-scaled, full-rank design.

    >>> response, levels = np.array([5.0, 1, 9]), np.array([0.1, 0.5])
    >>> fit_quantile_regression(np.ones((3, 1)), response, levels).tolist()
    [[1.0], [5.0]]
    """
    observations, columns = design.shape
    basis = _select_initial_basis(design, np.argsort(response))
    extended = np.vstack([design, np.eye(columns)])
    tableau = np.ascontiguousarray(np.linalg.solve(design[basis].T, extended.T))
    residuals = np.append(response, np.zeros(columns)) - response[basis] @ tableau
    sides = np.where(residuals[:observations] < 0, -1.0, 1.0)
    sides[basis] = 0
    coefficients = np.empty((len(levels), columns))
    if not _run_simplex(
        tableau, residuals, sides, basis, levels, np.empty(observations), coefficients
    ):
        raise NormbenchError("A quantile regression did not converge.")
    return coefficients


def _select_initial_basis(design: Floats, preferred: Indices) -> Indices:
    """A first basis: greedily, the earliest preferred rows that are far from dependent."""
    remainder, chosen = design[preferred], []
    for _ in range(design.shape[1]):
        lengths = np.einsum("ij,ij->i", remainder, remainder)
        row = np.argmax(lengths > 0.01 * lengths.max())
        remainder -= np.outer(remainder @ remainder[row] / lengths[row], remainder[row])
        chosen.append(row)
    return preferred[chosen]


@compile_kernel(fastmath={"reassoc"})
def _find_steepest_edge(tableau: Floats, sides: Floats, level: float) -> tuple[int, float, float]:
    """The basis member to release, the sign of the move, and the loss's slope along it."""
    member, sign, steepest = 0, 1.0, math.inf
    for j in range(len(tableau)):
        gain = 0.0
        for i in range(len(sides)):
            gain += tableau[j, i] * sides[i] * (0.5 + sides[i] * (level - 0.5))
        if 1 - level - gain < steepest:
            member, sign, steepest = j, 1.0, 1 - level - gain
        if level + gain < steepest:
            member, sign, steepest = j, -1.0, level + gain
    return member, sign, steepest


@compile_kernel()
def _find_entering_row(
    direction: Floats,
    sign: float,
    slope: float,
    residuals: Floats,
    sides: Floats,
    distances: Floats,
) -> int:
    """The observation at which the loss stops falling, or -1. Those passed change sides."""
    for i in range(len(sides)):
        approaches = sign * direction[i] * sides[i] > TOLERANCE
        distances[i] = sign * residuals[i] / direction[i] if approaches else math.inf
    while True:
        nearest, distance = -1, math.inf
        for i in range(len(sides)):
            if distances[i] < distance:
                nearest, distance = i, distances[i]
        slope += abs(direction[nearest])
        if nearest < 0 or slope > -TOLERANCE:
            return nearest
        sides[nearest], distances[nearest] = -sides[nearest], math.inf


@compile_kernel()
def _pivot_tableau(tableau: Floats, residuals: Floats, member: int, entering: int) -> None:
    direction = tableau[member]
    size, distance = direction[entering], residuals[entering]
    for i in range(len(direction)):
        direction[i] /= size
        residuals[i] -= distance * direction[i]
    for j in range(len(tableau)):
        other, multiplier = tableau[j], tableau[j, entering]
        if j != member and multiplier != 0:
            for i in range(len(direction)):
                other[i] -= multiplier * direction[i]


@compile_kernel()
def _run_simplex(
    tableau: Floats,
    residuals: Floats,
    sides: Floats,
    basis: Indices,
    levels: Floats,
    distances: Floats,
    coefficients: Floats,
) -> bool:
    """Fill in the coefficients; `sides` is 1 above the fit, -1 below it and 0 in the basis."""
    for k in range(len(levels)):
        for _ in range(100 * len(residuals)):
            member, sign, slope = _find_steepest_edge(tableau, sides, levels[k])
            if slope > -TOLERANCE:
                break
            entering = _find_entering_row(tableau[member], sign, slope, residuals, sides, distances)
            if entering < 0:
                return False
            _pivot_tableau(tableau, residuals, member, entering)
            sides[basis[member]], sides[entering] = -sign, 0.0
            basis[member] = entering
        else:
            return False
        for j in range(len(tableau)):
            coefficients[k, j] = -residuals[len(sides) + j]
    return True
