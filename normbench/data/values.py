"""Operations on a table's values, which are a dense array or a sparse one.

A sparse one is a canonical `scipy.sparse.csr_array`: float64, with sorted indices, and without
duplicate entries or stored zeros. Both kinds have `shape`, row indexing and `sum(axis=...)`, whose
column sums are equal to the last bit. `size` and `len` are for dense arrays only.
"""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Values: TypeAlias = "Floats | csr_array"

MIN_SPARSE_CELLS = 2**22  # a smaller table does not repay the import of scipy.sparse
_MAX_SPARSE_DENSITY = 0.25


def is_sparse(values: object) -> bool:
    """Whether this is a SciPy sparse matrix or array. It does not import SciPy."""
    return not isinstance(values, np.ndarray) and (
        "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)
    )


def prefers_sparse(shape: tuple[int, int], nonzero_count: int) -> bool:
    cell_count = shape[0] * shape[1]
    return cell_count >= MIN_SPARSE_CELLS and nonzero_count <= _MAX_SPARSE_DENSITY * cell_count


def to_sparse(source: Any, shape: tuple[int, int] | None = None) -> "csr_array":
    """Return a canonical copy of anything that `csr_array` accepts."""
    from scipy.sparse import csr_array

    values = csr_array(source, shape=shape, dtype=np.float64, copy=True)
    values.sum_duplicates()
    values.eliminate_zeros()
    return values


def to_dense(values: Values) -> Floats:
    """For a block of bounded size; `Table.values` checks the available memory first."""
    sparse: Any = values
    return sparse.toarray() if is_sparse(values) else values


def build_values(
    shape: tuple[int, int], rows: Any, columns: Any, entries: Any, sparse: bool
) -> Values:
    """Return a table that is 0 except at these coordinates. Duplicate entries are added."""
    if sparse:
        return to_sparse((entries, (rows, columns)), shape)
    offsets = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(offsets, entries, shape[0] * shape[1]).astype(float).reshape(shape)


def get_stored(values: Any) -> Floats:
    """Return every cell of a dense table, or the nonzero entries of a sparse one."""
    return values.data if is_sparse(values) else values


def list_entries(values: Any) -> tuple[Indices, Indices, Floats]:
    """Return the rows, columns and values of the nonzero cells, row by row."""
    if not is_sparse(values):
        rows, columns = values.nonzero()
        return rows, columns, values[rows, columns]
    rows = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))
    return rows, values.indices.astype(np.intp), values.data


def find_cell(values: Values, predicate: Callable[[Floats], Mask]) -> tuple[int, int, float] | None:
    """Return the row, column and value of the first match. `predicate` must be false for 0."""
    if not predicate(get_stored(values)).any():
        return None
    rows, columns, entries = list_entries(values)
    index = predicate(entries).argmax()
    return int(rows[index]), int(columns[index]), float(entries[index])


def are_equal(first: Values, second: Values) -> bool:
    return first.shape == second.shape and not (first != second).sum()


def count_nonzero(values: Any, axis: int) -> Indices:
    if not is_sparse(values):
        return np.count_nonzero(values, axis=axis)
    if axis == 1:
        return np.diff(values.indptr).astype(np.intp)
    return np.bincount(values.indices, minlength=values.shape[1])


def compute_maxima(values: Values, axis: int) -> Floats:
    return to_dense(values.max(axis=axis)).ravel()


def sum_rows(values: Values, mask: Mask) -> Floats:
    """Return the sum of the rows in `mask`."""
    if is_sparse(values):
        return values[np.flatnonzero(mask)].sum(axis=0)
    return values.sum(axis=0, where=mask[:, None])


def divide_columns(values: Any, divisors: Floats, unit: float = 1.0) -> Values:
    """Return values / divisors * unit. Dividing first keeps equal fractions exactly equal."""
    if not is_sparse(values):
        quotients = values / divisors
        if unit != 1:
            quotients *= unit
        return quotients
    entries = values.data / np.broadcast_to(divisors, values.shape[1])[values.indices] * unit
    return to_sparse((entries, values.indices, values.indptr), values.shape)


def transpose_values(values: Any) -> Values:
    return values.T.tocsr() if is_sparse(values) else values.T


def take_rows(values: Values, rows: Indices) -> Values:
    return values[rows] if is_sparse(values) else values.take(rows, axis=0)


def take_columns(values: Any, columns: Indices) -> Values:
    return values[:, columns].sorted_indices() if is_sparse(values) else values.take(columns, 1)


def reindex_rows(values: Values, rows: Indices) -> Values:
    """Take `rows`, in which -1 stands for a row of zeros."""
    shape, targets = (len(rows), values.shape[1]), np.flatnonzero(rows >= 0)
    if is_sparse(values):
        sources, columns, entries = list_entries(values[rows[targets]])
        return build_values(shape, targets[sources], columns, entries, sparse=True)
    result = np.zeros(shape)
    result[targets] = values[rows[targets]]
    return result


def join_columns(
    parts: Sequence[Values], rows: Sequence[Indices], row_count: int, sparse: bool
) -> Values:
    """Concatenate the columns of `parts`. `rows` has each part's row indices in the result."""
    offsets = np.cumsum([0, *(part.shape[1] for part in parts)]).tolist()
    shape = (row_count, offsets[-1])
    if not sparse:
        result = np.zeros(shape)
        for part, targets, offset in zip(parts, rows, offsets, strict=False):
            result[targets, offset : offset + part.shape[1]] = to_dense(part)
        return result
    entries = [
        (targets[sources], columns + offset, values)
        for (sources, columns, values), targets, offset in zip(
            map(list_entries, parts), rows, offsets, strict=False
        )
    ]
    all_rows, all_columns, all_values = map(np.concatenate, zip(*entries, strict=True))
    return build_values(shape, all_rows, all_columns, all_values, sparse=True)
