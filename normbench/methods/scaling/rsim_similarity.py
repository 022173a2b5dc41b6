"""RSim's statistic M: each taxon's median rank correlation with all the taxa.

Ranks are sparse and doubled, so sums are exact integers that do not depend on the sample order.
Correlations exist only for one block of taxa at a time, and taxa with the same ranks (most of
those seen once) are computed once.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from normbench.data.table import Floats, Indices
from normbench.memo import memoize
from normbench.methods.scaling import rsim_kernels as kernels
from normbench.parallel import map_in_threads, multiply_matrices, split_range

BLAS_ROWS = 512
CACHED_CELLS = 1 << 15  # a block that is passed over several times should stay in the CPU's cache
DENSE_PREVALENCE = 0.25  # above this, BLAS is faster than iterating over the positive cells
DENSE_ROWS = 256
MAX_CACHED_BYTES = 1 << 27  # above this, each set of taxa computes its own products in blocks

_TASK_CELLS = 1 << 20
_TITLE = "Running rsim"

PairSums = tuple[Floats, NDArray[np.float32]]
"""The products of some taxa's ranks with all taxa's, and their shared positive samples."""


def compute_sparse_ranks(counts: Floats) -> csr_array:
    """Twice the height of each count's mean rank above that of its taxon's zeros.

    >>> compute_sparse_ranks(np.array([[0.0, 7, 0, 3]])).toarray().tolist()  # ranks 1.5, 4, 1.5, 3
    [[0.0, 5.0, 0.0, 3.0]]
    """
    taxa, samples = counts.shape
    cells = np.flatnonzero(counts > 0)
    starts = np.searchsorted(cells, np.arange(taxa + 1) * samples)
    return _rank_rows(csr_array((counts.take(cells), cells % samples, starts), shape=counts.shape))


@memoize(1)
def _rank_rows(counts: csr_array) -> csr_array:
    starts, positives = counts.indptr, np.diff(counts.indptr)
    rows = np.repeat(np.arange(len(positives)), positives)
    levels, codes = np.unique(counts.data, return_inverse=True)
    _, tie, sizes = np.unique(rows * len(levels) + codes, return_inverse=True, return_counts=True)
    among_positive = (np.cumsum(sizes) - (sizes - 1) / 2)[tie] - starts[rows]
    zeros = counts.shape[1] - positives
    return csr_array((2 * among_positive + zeros[rows] - 1, counts.indices, starts), counts.shape)


def find_distinct_rows(ranks: csr_array) -> tuple[Indices, Indices]:
    """Return the first index of each distinct row, and each row's index among those."""
    cells = np.column_stack([ranks.indices, ranks.data]).astype(np.int32)
    raw, bounds = cells.tobytes(), (ranks.indptr.astype(np.int64) * cells.strides[0]).tolist()
    codes_by_row: dict[bytes, int] = {}
    row_codes = np.array(
        [codes_by_row.setdefault(raw[a:b], len(codes_by_row)) for a, b in pairwise(bounds)]
    )
    return np.unique(row_codes, return_index=True)[1], row_codes


def _split_rows(rows: NDArray[Any], size: int = BLAS_ROWS) -> list[NDArray[Any]]:
    return [rows[block] for block in split_range(len(rows), size)]


@memoize(64)
def compute_median_spearman(ranks: csr_array) -> Floats:
    """M from Spearman's correlation, averaged over every shared order of the taxa's zeros."""
    order = np.argsort(-np.diff(ranks.indptr), kind="stable")
    ranks, samples = ranks[order], float(ranks.shape[1])
    positives = np.diff(ranks.indptr).astype(np.float64)
    squares = np.asarray(ranks.power(2).sum(axis=1))
    scales = kernels.compute_inverse_deviations(squares, positives, samples)
    distinct, inverse = find_distinct_rows(ranks)
    taxon_count, common = len(positives), int((positives > DENSE_PREVALENCE * samples).sum())
    sum_pairs = _prepare_pair_sums(ranks, common)

    def compute_medians(task: Indices) -> Floats:
        medians = []
        for rows in [task] if task[0] < common else _split_rows(task, CACHED_CELLS // taxon_count):
            products, shared = sum_pairs(rows)
            kernels.convert_to_correlations(products, shared, rows, positives, scales, samples)
            medians.append(kernels.compute_row_medians(products))
        return np.concatenate(medians)

    tasks = _split_rows(distinct[distinct < common], DENSE_ROWS)
    tasks += _split_rows(distinct[distinct >= common], min(DENSE_ROWS, _TASK_CELLS // taxon_count))
    medians = np.concatenate(map_in_threads(compute_medians, tasks, _TITLE))
    return medians.round(9)[inverse][np.argsort(order)]


def _prepare_pair_sums(ranks: csr_array, common: int) -> Callable[[Indices], PairSums]:
    """The first `common` taxa use BLAS among themselves. A call takes only them, or only others."""
    values = ranks[:common].toarray()
    present = (values > 0).astype(np.float32)
    by_taxon, by_sample = _to_kernel_arrays(ranks), _to_kernel_arrays(ranks.tocsc())
    rare_by_sample = _to_kernel_arrays(ranks[common:].tocsc(), common)

    def sum_pairs(rows: Indices) -> PairSums:
        products = np.zeros((len(rows), ranks.shape[0]))
        shared, is_common = np.zeros(products.shape, dtype=np.float32), rows[0] < common
        partners = rare_by_sample if is_common else by_sample
        kernels.add_shared_samples(products, shared, rows, by_taxon, partners)
        if is_common:
            np.matmul(values[rows], values.T, out=products[:, :common])
            np.matmul(present[rows], present.T, out=shared[:, :common])
        return products, shared

    return sum_pairs


def _to_kernel_arrays(matrix: Any, first: int = 0) -> tuple[NDArray[Any], ...]:
    """Narrow types for the kernel; unsigned ones spare it the check for negative indices."""
    return (
        matrix.indptr.astype(np.uint64),
        matrix.indices.astype(np.uint32) + np.uint32(first),
        matrix.data.astype(np.float32),
    )


class _Orders(NamedTuple):
    distinct: NDArray[Any]
    """The permutations, each once."""
    inverse_rows: Indices
    """Each taxon's row in `distinct`."""
    products: NDArray[Any] | None
    """Of all pairs of those rows. The null distribution's sets of taxa need them again."""


@memoize(64)
def compute_median_order_correlation(ranks: csr_array, taxa: Indices) -> Floats:
    """M of RSim's authors, from the permutations that sort the counts, among `taxa` alone."""
    orders = _compute_orders(ranks)
    rows, inverse = np.unique(orders.inverse_rows[taxa], return_inverse=True)
    if orders.products is not None:
        medians = _compute_medians(orders.products, rows, rows[inverse])
    else:
        own = orders.distinct[rows]

        def compute_block(block: NDArray[Any]) -> Floats:
            return _compute_medians(block @ own.T, np.arange(len(block)), inverse)

        medians = np.concatenate(map_in_threads(compute_block, _split_rows(own), _TITLE))
    positions = _make_positions(ranks.shape[1]).astype(np.float64)
    offset = positions.sum() ** 2 / len(positions)
    return ((medians - offset) / (positions @ positions - offset))[inverse]


@memoize(1)
def _compute_orders(ranks: csr_array) -> _Orders:
    firsts, inverse_rows = find_distinct_rows(ranks)
    positions = _make_positions(ranks.shape[1])
    blocks = map_in_threads(lambda rows: positions[_sort_stably(ranks[rows])], _split_rows(firsts))
    distinct = np.vstack(blocks)
    fits = len(distinct) ** 2 * distinct.itemsize <= MAX_CACHED_BYTES
    return _Orders(
        distinct, inverse_rows, multiply_matrices(distinct, distinct.T) if fits else None
    )


def _make_positions(samples: int) -> NDArray[Any]:
    """Centring on an integer keeps the products exact, mostly even in single precision."""
    positions = np.arange(samples) - samples // 2
    return positions.astype(np.float32 if positions @ positions <= 2**24 else np.float64)


def _sort_stably(ranks: csr_array) -> Indices:
    """A stable argsort of each row, by way of a plain sort, which numpy vectorizes."""
    bits = ranks.shape[1].bit_length()
    keys = (ranks.astype(np.int64) * (1 << bits)).toarray() | np.arange(ranks.shape[1])
    keys.sort(axis=1)
    return keys & ((1 << bits) - 1)


def _compute_medians(products: NDArray[Any], rows: Indices, columns: Indices) -> Floats:
    return kernels.compute_subset_medians(products, rows, np.sort(columns).astype(np.uint32))
