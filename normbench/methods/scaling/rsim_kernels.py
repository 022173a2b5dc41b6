"""RSim's loops over pairs of taxa."""

# Inside a kernel, Python's int and numpy's integers are one type.
# mypy: disable-error-code="assignment"

from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.compiled import compile_kernel
from normbench.data.table import Floats, Indices

Compressed = tuple[NDArray[Any], ...]
"""A sparse matrix's line starts, indices and values."""


@compile_kernel()
def add_shared_samples(
    products: Floats,
    shared: NDArray[np.float32],
    rows: Indices,
    by_taxon: Compressed,
    by_sample: Compressed,
) -> None:
    """Add up, for each of `rows` and every taxon, the samples in which both are positive."""
    taxon_starts, samples, own_ranks = by_taxon
    sample_starts, taxa, other_ranks = by_sample
    for line in range(len(rows)):
        a = rows[line]
        for cell in range(taxon_starts[a], taxon_starts[a + 1]):
            sample, rank = samples[cell], np.float64(own_ranks[cell])
            for other in range(sample_starts[sample], sample_starts[sample + 1]):
                products[line, taxa[other]] += rank * other_ranks[other]
                shared[line, taxa[other]] += np.float32(1)


@compile_kernel()
def _compute_covariance(product: float, shared: float, k_a: float, k_b: float, n: float) -> float:
    """12 C_ab for two taxa that are positive in k_a and k_b of the n samples."""
    both_zero = n - k_a - k_b + shared
    among_zeros = both_zero * ((n - k_a - 1) * (n - k_b - 1) + 2 * (both_zero - 1))
    return 3 * (product - n * k_a * k_b) + among_zeros


@compile_kernel()
def convert_to_correlations(
    products: Floats,
    shared: NDArray[np.float32],
    rows: Indices,
    positives: Floats,
    scales: Floats,
    n: float,
) -> None:
    """Turn the rank products into correlations, in place."""
    for line in range(len(rows)):
        k_a, scale = positives[rows[line]], scales[rows[line]]
        for b in range(len(positives)):
            both = np.float64(shared[line, b])
            covariance = _compute_covariance(products[line, b], both, k_a, positives[b], n)
            products[line, b] = covariance * (scale * scales[b])


def compute_inverse_deviations(squares: Floats, positives: Floats, n: float) -> Floats:
    """1 / sqrt(12 C_aa), or 0 for a constant taxon."""
    variances = _compute_covariance.py_func(squares, positives, positives, positives, n)
    return np.divide(1, np.sqrt(variances), out=np.zeros(len(variances)), where=variances > 0)


@compile_kernel()
def _choose_pivot(values: Floats, size: int) -> float:
    """The middle one of three values, from indices that no natural order of taxa singles out."""
    a, b, c = values[size * 211 // 997], values[size * 523 // 997], values[size * 829 // 997]
    return max(min(a, b), min(max(a, b), c))


@compile_kernel()
def _select_median(values: Floats) -> float:
    """Destroys `values`. Counts before it moves anything, so that ties end the search early."""
    size = len(values)
    rank, is_even = size // 2, size % 2 == 0
    before = -np.inf  # the greatest value known to lie below the one sought
    while True:
        pivot = _choose_pivot(values, size)
        below = up_to = 0
        for i in range(size):
            below += values[i] < pivot
            up_to += values[i] <= pivot
        if below <= rank < up_to:
            break
        side = 1.0 if rank < below else -1.0
        if rank >= up_to:
            rank, before = rank - up_to, pivot
        kept = np.uint64(0)
        for i in range(size):  # without a branch, which would be mispredicted half of the time
            value = values[i]
            values[kept] = value
            kept += np.uint64(side * value < side * pivot)
        size = np.int64(kept)
    if not is_even or rank > below:
        return pivot
    for i in range(size):
        before = max(before, values[i] if values[i] < pivot else before)
    return (before + pivot) / 2


@compile_kernel()
def compute_row_medians(block: Floats) -> Floats:
    """Destroys `block`."""
    medians = np.empty(len(block))
    for line in range(len(block)):
        medians[line] = _select_median(block[line])
    return medians


@compile_kernel()
def compute_subset_medians(
    matrix: NDArray[Any], rows: Indices, columns: NDArray[np.uint32]
) -> Floats:
    """The median of each of these rows over these columns, which may repeat."""
    medians, values = np.empty(len(rows)), np.empty(len(columns))
    for line in range(len(rows)):
        row = matrix[rows[line]]
        for index in range(len(columns)):
            values[index] = row[columns[index]]
        medians[line] = _select_median(values)
    return medians
