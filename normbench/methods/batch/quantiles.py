"""Giving samples, or each taxon of a batch, the distribution of a reference."""

import numpy as np

from normbench.data.table import Floats
from normbench.methods.transforms.ranking import make_half_ranks, to_rank_indices
from normbench.pipeline.base import ANYTHING, BatchMethod, Method, Model
from normbench.pipeline.data import MethodInput
from normbench.pipeline.nonzero import NonzeroEntries
from normbench.stats.ranks import average_ranks

_BLOCK_CELLS = 1 << 16


class QuantileNormalization(Method):
    """Give every sample the same distribution of log values.

    The target is the mean of the sorted reference samples: all of them, unless there is a
    reference batch. Each value becomes the target at its (mean) rank in its sample.

    >>> from normbench.pipeline import normalize_array
    >>> np.exp(normalize_array("qn", [[1, 8], [4, 2]])).round(6).tolist()
    [[0.2, 0.8], [0.8, 0.2]]
    """

    name = "qn"
    family = "batch"
    citation = "Bolstad et al. (2003), Bioinformatics 19:185"
    takes = ANYTHING
    works_on = "log"
    gives = "log"
    reference_batch = "optional"

    def fit(self, data: MethodInput) -> Model:
        reference = data.batches.reference
        values = (data if reference is None else data.take_batch(reference)).values
        floor, entries = _split_minimum(values)
        positions = len(values) - entries.sizes[entries.columns] + entries.offsets
        excess = entries.ascending[:-1] - floor
        sums = np.bincount(positions, excess, minlength=len(values))
        return {"target": floor + sums / entries.sample_count}

    def transform(self, data: MethodInput, model: Model) -> Floats:
        taxon_count = len(data.taxa)
        target = _interpolate_sorted(model["target"], make_half_ranks(taxon_count))
        _, entries = _split_minimum(data.values)
        minimum_counts = taxon_count - entries.sizes
        ranks = average_ranks(entries.to_padded(), axis=1)[entries.columns, entries.offsets]
        mapped = target[to_rank_indices(ranks + minimum_counts[entries.columns])]
        return entries.to_dense(mapped, target[minimum_counts + 1], taxon_count)


class FeatureQuantiles(BatchMethod):
    """Give each taxon, in every batch, its distribution in the reference batch.

    A log value of (mean) rank r among k becomes the reference's quantile at (r - 1) / (k - 1).

    >>> from normbench.pipeline import normalize_array
    >>> counts = [[1, 3, 5, 9], [3, 1, 1, 1]]
    >>> np.exp(normalize_array("fsqn", counts, batches="aabb"))[0].round(6).tolist()
    [0.25, 0.75, 0.25, 0.75]
    """

    name = "fsqn"
    citation = "Franks et al. (2018), Biostatistics 19:185"
    takes = ANYTHING
    works_on = "log"
    gives = "log"
    reference_batch = "required"

    def normalize(self, data: MethodInput) -> Floats:
        mapped = data.values.copy()
        members = list(data.batches.members)
        reference = members.pop(data.batches.reference or 0)
        step = max(1, _BLOCK_CELLS // len(data.samples))
        for start in range(0, len(mapped) if members else 0, step):
            block = mapped[start : start + step]
            target = np.sort(block.take(reference, axis=1), axis=1)
            for columns in members:
                block[:, columns] = _map_rows(block.take(columns, axis=1), target)
        return mapped

    def summarize_reference(self, values: Floats) -> Model:
        return {"sorted_values": np.sort(values, axis=1)}

    def transform_batch(self, batch: MethodInput, model: Model) -> Floats:
        return _map_rows(batch.values, model["sorted_values"])


def _split_minimum(values: Floats) -> tuple[float, NonzeroEntries]:
    """Most log values are the table's lowest, that of the zeros, and need no sorting."""
    floor = values.min()
    return floor, NonzeroEntries.from_flat_indices(np.flatnonzero(values > floor), values)


def _map_rows(values: Floats, target: Floats) -> Floats:
    size, length = values.shape[1], target.shape[1]
    levels = (make_half_ranks(size) - 1) / (size - 1) if size > 1 else np.full(4, 0.5)
    by_rank = _interpolate_sorted(target, 1 + (length - 1) * levels)
    return np.take_along_axis(by_rank, to_rank_indices(average_ranks(values, axis=1)), axis=1)


def _interpolate_sorted(ascending: Floats, positions: Floats) -> Floats:
    """The last axis at these positions from 1. Between equal values it is exactly that value."""
    positions = np.clip(positions, 1, ascending.shape[-1]) - 1
    below = np.floor(positions)
    low, high = (
        ascending.take(index.astype(np.intp), axis=-1) for index in (below, np.ceil(positions))
    )
    high -= low
    high *= positions - below
    high += low
    return high
