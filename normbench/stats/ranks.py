"""Ranks with ties averaged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.data.table import Floats, Indices, Mask

_BLOCK_CELLS = 1 << 17  # a block's temporaries stay in the processor's cache
_MAX_SPARSE_FRACTION = 0.25


def average_ranks(values: NDArray[Any], axis: int = -1) -> Floats:
    """Ascending ranks from 1 along an axis; equal values share the mean of their positions.

    The values must not hold NaN.

    >>> average_ranks(np.array([[0, 5, 0, 2]]), axis=1).tolist()
    [[1.5, 4.0, 1.5, 3.0]]
    """
    moved = np.moveaxis(np.asarray(values), axis, -1)
    ranks = np.empty(moved.shape)
    if ranks.size:
        length = moved.shape[-1]
        rows, ranked_rows = moved.reshape(-1, length), ranks.reshape(-1, length)
        step = max(1, _BLOCK_CELLS // length)
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            _rank_rows(np.ascontiguousarray(rows[block]), ranked_rows[block])
    return np.moveaxis(ranks, -1, axis)


def _rank_rows(rows: NDArray[Any], out: Floats) -> None:
    """Most cells of a sparse table tie at their row's minimum, and those need no sorting."""
    length = rows.shape[1]
    above = rows != rows.min(axis=1, keepdims=True)
    if np.count_nonzero(above) > _MAX_SPARSE_FRACTION * rows.size:
        row_starts = np.arange(0, rows.size, length)
        cells = (rows.argsort(axis=1) + row_starts[:, None]).ravel()
        sorted_counts = np.full(len(rows), length)
    else:
        cells = _sort_cells(rows, above)
        sorted_counts = np.bincount(cells // length, minlength=len(rows))
        out[:] = (length - sorted_counts[:, None] + 1) / 2
    out.ravel()[cells] = _compute_top_ranks(rows.ravel()[cells], sorted_counts, length)


def _sort_cells(rows: NDArray[Any], selected: Mask) -> Indices:
    cells = np.flatnonzero(selected)
    cells = cells[rows.ravel()[cells].argsort()]
    row_of = (cells // rows.shape[1]).astype(np.min_scalar_type(len(rows)))  # for a radix sort
    return cells[row_of.argsort(kind="stable")]


def _compute_top_ranks(ascending: NDArray[Any], counts: Indices, length: int) -> Floats:
    """Ranks of each row's `counts` largest values, which are given row after row."""
    ends = np.cumsum(counts)
    is_edge = np.ones(len(ascending) + 1, dtype=bool)
    is_edge[1:-1] = ascending[1:] != ascending[:-1]
    is_edge[ends] = True
    edges = np.flatnonzero(is_edge)
    middles = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return middles + np.repeat(length - ends, counts)
