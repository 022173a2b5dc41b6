"""Permutational analysis of variance on distances."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.errors import NotApplicable
from normbench.parallel import multiply_matrices, split_range
from normbench.stats.linear import (
    Variable,
    compute_basis,
    compute_residuals,
    encode_groups,
    is_continuous,
    make_design_columns,
)
from normbench.stats.permutations import compute_quadratic_forms, sum_over_permutations

_MIN_PAIRWISE_GROUPS = 5  # from here on, adding each group's pairs beats a product per group
_MIN_KERNEL_TERMS = 2e7  # groups x samples^2; BLAS finishes fewer before numba has loaded
_BLOCK_CELLS = 1 << 22
_TIE_TOLERANCE = 1.5e-8  # as in vegan

SumOfSquares = Callable[[Indices], Floats]
"""The term's sum of squares under each of several orders of the samples."""


class PermanovaResult(NamedTuple):
    statistic: float
    r2: float
    p_value: float


def run_permanova(
    centred: Floats,
    term: Variable,
    permutations: int,
    rng: np.random.Generator,
    strata: Variable | None = None,
    covariates: Floats | None = None,
) -> PermanovaResult:
    """Test one term, as vegan's adonis2 does. Numbers are continuous; text names groups.

    With G the centred matrix and S the projection onto the intercept and the term, of rank k:
    ``R2 = tr(SG) / tr(G)``, ``F = (R2 / (k - 1)) / ((1 - R2) / (n - k))``, and p is the proportion
    of permutations, the observed one included, whose F is at least as large. With `strata`,
    samples are permuted within their stratum only. `covariates` (samples x columns) enter the
    model before the term, whose residuals on them are permuted.

    McArdle and Anderson (2001), Ecology 82:290.

    >>> from normbench.stats.distances import centre_distances
    >>> line = np.array([0.0, 1.0, 4.0, 5.0])
    >>> centred = centre_distances(abs(line - line[:, None]))
    >>> result = run_permanova(centred, list("aabb"), 99, np.random.default_rng(0))
    >>> round(result.statistic, 6), round(result.r2, 3)
    (32.0, 0.941)
    """
    samples, total = len(centred), np.trace(centred)
    basis = compute_basis(samples, covariates)
    if basis.shape[1] == 1:
        sum_squares, term_degrees = _make_sum_of_squares(term, centred)
    else:
        sum_squares, term_degrees = _make_adjusted_sum_of_squares(term, centred, basis)
    adjusted_total = total - np.vdot(basis[:, 1:], multiply_matrices(centred, basis[:, 1:]))
    residual_degrees = samples - basis.shape[1] - term_degrees
    if min(term_degrees, residual_degrees) < 1:
        raise NotApplicable("PERMANOVA needs a term that varies, and more samples than groups.")
    if abs(adjusted_total) < 1e-12 * total:
        raise NotApplicable("PERMANOVA has nothing to test: the covariates explain all distances.")
    rounding = 1e-13 * total / abs(adjusted_total)

    def compute_pseudo_f(fraction: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            unexplained = np.where(abs(1 - fraction) < rounding, 0, 1 - fraction)
            return (fraction / term_degrees) / (unexplained / residual_degrees)

    r2 = sum_squares(np.arange(samples)[None]) / adjusted_total

    def count_exceedances(orders: Indices) -> float:
        fractions = sum_squares(orders) / adjusted_total
        tied = abs(fractions - r2) < rounding  # which moves a huge F by more than _TIE_TOLERANCE
        is_larger = compute_pseudo_f(fractions) >= compute_pseudo_f(r2) - _TIE_TOLERANCE
        return float((tied | is_larger).sum())

    exceedance_count = sum_over_permutations(
        count_exceedances, samples, permutations, rng, strata, "PERMANOVA"
    )
    p_value = (1 + exceedance_count) / (1 + permutations)
    return PermanovaResult(
        compute_pseudo_f(r2).item(), r2.item() * float(adjusted_total / total), p_value
    )


def _make_adjusted_sum_of_squares(
    term: Variable, centred: Floats, basis: Floats
) -> tuple[SumOfSquares, int]:
    """As `_make_sum_of_squares`, for the part of the term that is orthogonal to `basis`."""
    columns = compute_basis(len(centred), make_design_columns(term)).T
    _, sizes, vectors = np.linalg.svd(compute_residuals(columns, basis), full_matrices=False)
    contrasts = vectors[sizes > 1e-7]

    def sum_block(orders: Indices) -> Floats:
        permuted = compute_residuals(contrasts[:, orders], basis).transpose(1, 2, 0)
        directions = np.linalg.qr(permuted)[0].transpose(0, 2, 1).reshape(-1, len(centred))
        # A permutation into the span of `basis` leaves QR an arbitrary direction.
        forms = compute_quadratic_forms(centred, compute_residuals(directions, basis))
        return forms.reshape(len(orders), -1).sum(axis=1)

    def sum_squares(orders: Indices) -> Floats:
        blocks = split_range(len(orders), _BLOCK_CELLS // contrasts.size)
        return np.concatenate([sum_block(orders[block]) for block in blocks])

    return sum_squares, len(contrasts)


def _make_sum_of_squares(term: Variable, centred: Floats) -> tuple[SumOfSquares, int]:
    """The term's sum of squares as a function, and its degrees of freedom."""
    group_count = 0 if is_continuous(term) else int(encode_groups(term).max()) + 1
    if group_count >= _MIN_PAIRWISE_GROUPS and group_count * centred.size >= _MIN_KERNEL_TERMS:
        return _make_pairwise_sum_of_squares(encode_groups(term), centred), group_count - 1
    contrasts = compute_basis(len(centred), make_design_columns(term)).T[1:]

    def sum_squares(orders: Indices) -> Floats:
        return np.sum([compute_quadratic_forms(centred, row[orders]) for row in contrasts], axis=0)

    return sum_squares, len(contrasts)


def _make_pairwise_sum_of_squares(codes: Indices, centred: Floats) -> SumOfSquares:
    """``tr(SG)`` is the sum of G over each group's pairs, divided by the group's size."""
    from normbench.stats.distance_kernels import sum_within_groups

    weights, narrow = 1 / np.bincount(codes), codes.astype(np.uint32)
    return lambda orders: sum_within_groups(
        centred, narrow[np.ascontiguousarray(orders.T)], weights
    )
