"""The compiled loops over pairs of samples: Manhattan distances, and sums within groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.compiled import compile_kernel
from normbench.data.table import Floats

Compressed = tuple[NDArray[Any], ...]
"""A sparse matrix's line starts, indices and values."""

_CACHED_ROWS = 32
_CACHED_COLUMNS = 1024


def convert_sparse(matrix: Any) -> Compressed:
    """Unsigned types spare the kernel the check for negative indices."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


@compile_kernel()
def _sum_magnitudes(by_sample: Compressed) -> Floats:
    starts, _, values = by_sample
    sums = np.zeros(len(starts) - 1)
    for sample in range(len(sums)):
        for entry in range(starts[sample], starts[sample + 1]):
            sums[sample] += abs(values[entry])
    return sums


@compile_kernel()
def sum_sparse_differences(
    left: Compressed, right_by_taxon: Compressed, right: Compressed
) -> Floats:
    """``|a - b| = |a| + |b| - 2 min(|a|, |b|)``, where the minimum counts only for equal signs.

    So only shared taxa are visited. All sums are in the taxa's order: equal samples give 0.
    """
    starts, taxa, values = left
    taxon_starts, samples, other_values = right_by_taxon
    left_sums, right_sums = _sum_magnitudes(left), _sum_magnitudes(right)
    tile = np.zeros((len(left_sums), len(right_sums)))
    for j in range(len(tile)):
        shared = tile[j]
        for entry in range(starts[j], starts[j + 1]):
            value, first, last = values[entry], taxon_starts[taxa[entry]], taxa[entry] + 1
            if value > 0:
                for other in range(first, taxon_starts[last]):
                    shared[samples[other]] += max(min(other_values[other], value), 0.0)
            else:
                for other in range(first, taxon_starts[last]):
                    shared[samples[other]] -= min(max(other_values[other], value), 0.0)
        for k in range(len(shared)):
            shared[k] = max(left_sums[j] + right_sums[k] - 2 * shared[k], 0.0)
    return tile


@compile_kernel()
def add_dense_differences(left: Floats, right: Floats, tile: Floats) -> None:
    """Add ``sum_i |left[i, j] - right[i, k]|`` to `tile`, four taxa for each store."""
    unrolled = len(left) // 4 * 4
    for start in range(0, len(tile), _CACHED_ROWS):
        stop = min(start + _CACHED_ROWS, len(tile))
        for i in range(0, unrolled, 4):
            p, q, r, s = right[i], right[i + 1], right[i + 2], right[i + 3]
            for j in range(start, stop):
                a, b, c, d = left[i, j], left[i + 1, j], left[i + 2, j], left[i + 3, j]
                row = tile[j]
                for k in range(len(row)):
                    row[k] += (abs(a - p[k]) + abs(b - q[k])) + (abs(c - r[k]) + abs(d - s[k]))
        for i in range(unrolled, len(left)):
            for j in range(start, stop):
                a, p, row = left[i, j], right[i], tile[j]
                for k in range(len(row)):
                    row[k] += abs(a - p[k])


@compile_kernel()
def _sort_by_group(codes: NDArray[np.uint32], group_count: int) -> tuple[Any, Any]:
    """For each column of `codes`: its rows sorted by code, and where each code starts."""
    members = np.empty(codes.shape[::-1], np.uint16)
    starts = np.zeros((len(members), group_count + 2), np.uint16)
    for column in range(len(members)):
        for row in range(len(codes)):
            starts[column, codes[row, column] + 2] += 1
        for group in range(group_count):
            starts[column, group + 2] += starts[column, group + 1]
        for row in range(len(codes)):
            members[column, starts[column, codes[row, column] + 1]] = row
            starts[column, codes[row, column] + 1] += 1
    return members, starts


@compile_kernel()
def sum_within_groups(symmetric: Floats, codes: NDArray[np.uint32], weights: Floats) -> Floats:
    """For each column of `codes`, sum `symmetric` over each group's pairs, times its weight."""
    sums, one, two = np.zeros(codes.shape[1]), np.uint64(1), np.uint64(2)
    for start in range(0, len(codes), _CACHED_COLUMNS):
        stop = min(start + _CACHED_COLUMNS, len(codes))
        members, starts = _sort_by_group(codes[start:stop], len(weights))
        tile_sums = np.zeros(len(sums))
        for i in range(start, len(codes)):
            row, multiplicity = symmetric[i, start:stop], 1 if i < stop else 2
            for column in range(len(sums)):
                group, indices = codes[i, column], members[column]
                entry, end = np.uint64(starts[column, group]), np.uint64(starts[column, group + 1])
                even = odd = 0.0
                while entry + one < end:
                    even += row[indices[entry]]
                    odd += row[indices[entry + one]]
                    entry += two
                even += row[indices[entry]] if entry < end else 0.0
                tile_sums[column] += multiplicity * weights[group] * (even + odd)
        sums += tile_sums
    return sums
