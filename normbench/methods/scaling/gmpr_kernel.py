"""The compiled loop of gmpr over pairs of samples."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.compiled import compile_kernel
from normbench.data.table import Floats, Indices, Mask
from normbench.parallel import map_in_threads

Samples = tuple[Indices, Indices, Floats]
"""Where each sample's entries start, their rows and their counts."""

_TILE_SIZE = 64  # partners whose ratios to one sample stay in the processor's cache
_MAX_TASK_COUNT = 128  # each returns three numbers for every sample


def average_log_ratios(
    samples: Samples,
    partners: Samples,
    taxon_count: int,
    min_shared: int,
    within: bool,
    reciprocal: bool,
) -> tuple[Floats, Mask]:
    """Each sample's mean log median ratio to its partners, and whether it has none but itself.

    `within`: both are one table, so each pair is visited once and serves both of its samples.
    """
    tiles = np.arange(0, len(partners[0]) - 1, _TILE_SIZE)
    tasks = [tiles[first::_MAX_TASK_COUNT].copy() for first in range(_MAX_TASK_COUNT)][: len(tiles)]
    tasks[::2] = tasks[::2][::-1]  # later tiles have more pairs; this evens out the progress
    options = (taxon_count, min_shared, within, reciprocal)
    parts = map_in_threads(
        lambda task: _sum_log_ratios(samples, partners, task, *options), tasks, "Running gmpr"
    )
    sums, terms, others = sum(parts, np.zeros((3, len(samples[0]) - 1)))
    return sums / np.maximum(terms + within, 1), others == 0  # within a table, r_jj = 1 counts too


@compile_kernel(inline="always")
def _select_middle_values(
    buffer: Floats, source: Any, spare: Any, size: Any
) -> tuple[float, float]:
    """The values whose mean is the median of the `size` from `source` on.

    A quickselect without branches, which overwrites them and as many from `spare` on.
    """
    one, two = np.uint64(1), np.uint64(2)
    rank, is_odd, above = (size - one) // two, size % two == one, np.inf
    while True:
        first, middle = buffer[source], buffer[source + size // two]
        pivot = max(min(first, middle), min(max(first, middle), buffer[source + size - one]))
        lower, higher = source, spare
        for index in range(source, source + size):
            value = buffer[index]
            buffer[lower], buffer[higher] = value, value
            lower += np.uint64(value < pivot)
            higher += np.uint64(value > pivot)
        up_to_pivot = size - (higher - spare)
        if rank < lower - source:
            size, above = lower - source, pivot
        elif rank >= up_to_pivot:
            size, rank, source, spare = higher - spare, rank - up_to_pivot, spare, source
        elif is_odd or rank + one < up_to_pivot:
            return pivot, pivot
        else:
            for index in range(spare, higher):
                above = min(above, buffer[index])
            return pivot, above


@compile_kernel()
def _index_by_taxon(
    starts: Indices, rows: Indices, counts: Floats, taxon_count: int
) -> tuple[NDArray[np.uint64], NDArray[np.uint8], Floats]:
    """Transpose one tile: where each taxon's entries start, their samples and their counts."""
    taxon_starts, one = np.zeros(taxon_count + 2, np.uint64), np.uint64(1)
    for entry in range(starts[0], starts[-1]):
        taxon_starts[rows[entry] + 2] += one
    for taxon in range(taxon_count):
        taxon_starts[taxon + 2] += taxon_starts[taxon + 1]
    samples, values = np.empty(starts[-1] - starts[0], np.uint8), np.empty(starts[-1] - starts[0])
    for sample in range(len(starts) - 1):
        for entry in range(starts[sample], starts[sample + 1]):
            index = taxon_starts[rows[entry] + 1]
            samples[index], values[index] = sample, counts[entry]
            taxon_starts[rows[entry] + 1] += one
    return taxon_starts, samples, values


@compile_kernel()
def _sum_log_ratios(
    samples: Samples,
    partners: Samples,
    tiles: Indices,
    taxon_count: int,
    min_shared: int,
    within: bool,
    reciprocal: bool,
) -> Floats:
    """For the partners of `tiles`: each sample's sum, its number of terms, and of other samples.

    Only shared taxa are visited. Each partner's ratios go to its own range of one buffer.
    """
    starts, rows, counts = samples
    result = np.zeros((3, len(starts) - 1))
    sums, terms, others = result[0], result[1], result[2]
    for first in tiles:
        tile = partners[0][first : first + _TILE_SIZE + 1]
        taxon_starts, members, values = _index_by_taxon(tile, partners[1], partners[2], taxon_count)
        offsets = (tile - tile[0]).astype(np.uint64)
        ends, ratios = offsets.copy(), np.empty(2 * len(values))
        for j in range(first + len(tile) - 2 if within else len(sums)):
            for member in range(len(ends)):
                ends[member] = offsets[member]
            for entry in range(starts[j], starts[j + 1]):
                count, taxon = counts[entry], rows[entry]
                for other in range(taxon_starts[taxon], taxon_starts[taxon + 1]):
                    end = ends[members[other]]
                    ends[members[other]] = end + np.uint64(1)
                    ratios[end] = count / values[other]
            for member in range(max(j + 1 - first, 0) if within else 0, len(tile) - 1):
                offset, shared = offsets[member], ends[member] - offsets[member]
                if np.int64(shared) < min_shared:
                    continue
                is_itself = not within and ends[member] == offsets[member + 1]
                if is_itself:
                    is_itself = np.int64(shared) == starts[j + 1] - starts[j]
                    for index in range(offset, ends[member]):
                        is_itself &= ratios[index] == 1
                low, high = _select_middle_values(ratios, offset, offsets[-1], shared)
                forward = math.log((low + high) / 2)
                sums[j] += forward
                terms[j] += 1
                others[j] += not is_itself
                if within:
                    k, is_inverse = first + member, reciprocal or low == high
                    sums[k] += -forward if is_inverse else math.log((1 / low + 1 / high) / 2)
                    terms[k] += 1
                    others[k] += 1
    return result
