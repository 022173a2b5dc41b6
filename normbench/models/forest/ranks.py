"""A training matrix as ranks, in the layouts that the tree kernels read."""

import hashlib
from functools import cached_property, partial
from typing import Any

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats
from normbench.models.forest.candidates import TaxonKeys
from normbench.models.forest.keys import choose_key_dtype, get_tag_bits
from normbench.models.forest.simd import MAX_LANES, REGISTER_BYTES
from normbench.parallel import map_in_threads

_BLOCK_SIZE = 32  # taxa of similar prevalence, which are sorted in one padded array


class RankMatrix:
    """Each taxon's dense ranks of the samples.

    A tree's structure depends on nothing else. Taxa are sorted by prevalence (`taxa` gives their
    rows in `values`), so that rare ones share SIMD vectors, which can then skip most samples.
    Only values above a taxon's minimum are sorted. `levels` holds the distinct values: those of
    row i from `list_starts[i] + i` on.
    """

    def __init__(self, values: Floats, class_count: int) -> None:
        (taxon_count, sample_count), minima = values.shape, values.min(axis=1)
        prevalence = np.count_nonzero(values > minima[:, None], axis=1)
        self.taxa = np.argsort(-prevalence, kind="stable").astype(np.uint32)
        self.varying_count = np.count_nonzero(prevalence)
        starts = np.append(0, prevalence[self.taxa].cumsum())
        dtype = np.uint16 if sample_count <= 2**16 else np.uint32
        word_count = _round_up(sample_count, 8 * REGISTER_BYTES) // 64
        self.keys = TaxonKeys(
            np.zeros(values.shape, dtype),
            allocate_aligned((sample_count, _round_up(taxon_count, MAX_LANES)), dtype),
            allocate_aligned((taxon_count, word_count), np.uint64),
            starts,
            np.empty(starts[-1], dtype),
            np.empty(starts[-1], choose_key_dtype(sample_count, class_count)),
        )
        self.levels = np.empty(starts[-1] + taxon_count)
        self.levels[starts[:-1] + np.arange(taxon_count)] = minima[self.taxa]
        blocks = range(0, self.varying_count, _BLOCK_SIZE)
        map_in_threads(partial(self._rank_block, values, minima), blocks)

    def _rank_block(self, values: Floats, minima: Floats, first: int) -> None:
        taxa, starts = self.taxa[first : first + _BLOCK_SIZE], self.keys.list_starts
        shape = len(taxa), starts[first + 1] - starts[first] + 1
        present, samples = np.full(shape, np.inf), np.empty(shape, np.uint32)
        _collect_present(values, minima, taxa, present, samples)
        _compute_ranks(present, samples, present.argsort(axis=1), first, self.keys, self.levels)

    @cached_property
    def digest(self) -> bytes:
        """Equal for matrices that give the same tree structures."""
        return hashlib.sha256(self.keys.by_taxon.data).digest()


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def allocate_aligned(shape: tuple[int, ...], dtype: Any) -> Any:
    """Zeros aligned to a cache line; a vector load across two lines costs double."""
    buffer = np.zeros(np.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    offset = -buffer.ctypes.data % 64
    return buffer[offset : offset - 64].view(dtype).reshape(shape)


@compile_kernel(_nrt=False)
def _collect_present(values: Any, minima: Any, taxa: Any, present: Any, samples: Any) -> None:
    """Move each taxon's values above its minimum, and their samples, to the front of a row."""
    for row, taxon in enumerate(taxa):
        count = 0
        for sample, value in enumerate(values[taxon]):
            present[row, np.uintp(count)], samples[row, np.uintp(count)] = value, sample
            count += value > minima[taxon]
        present[row, count] = np.inf


@compile_kernel(_nrt=False)
def _compute_ranks(
    present: Any, samples: Any, order: Any, first: int, keys: TaxonKeys, levels: Any
) -> None:
    for row in range(len(present)):
        taxon, rank, previous = first + row, 0, -np.inf
        start, stop = keys.list_starts[taxon], keys.list_starts[taxon + 1]
        for position in range(stop - start):
            value, sample = present[row, order[row, position]], samples[row, order[row, position]]
            rank += value > previous
            levels[start + taxon + rank] = previous = value
            keys.by_taxon[taxon, sample] = keys.by_sample[sample, taxon] = rank
            keys.presence[taxon, sample >> 6] |= np.uint64(1) << np.uint64(sample & 63)
            keys.list_samples[stop - 1 - position] = sample
            keys.list_keys[stop - 1 - position] = rank << get_tag_bits(keys.list_keys)
