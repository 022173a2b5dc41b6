"""Drawing a node's candidate taxa, and selecting the one with the best split.

The candidates become the columns of small tables, one for each vector register. A table is as
long as its most prevalent taxon needs, so candidates of similar prevalence share one.
"""

from typing import Any, NamedTuple

import numpy as np

from normbench.models.forest.keys import get_sample, get_tag_bits, get_tag_mask
from normbench.models.forest.simd import (
    convert_vector,
    count_true_lanes,
    gather_vector,
    get_block_lanes,
    get_register_lanes,
    has_true_lane,
    inline_kernel,
    internal_kernel,
    load_vector,
    make_zeros,
    select_lanes,
    store_vector,
)
from normbench.models.forest.split_search import CANNOT_SPLIT, find_best_splits

# Candidates are ordered in batches, because counting ranks is quadratic.
_BATCH_BITS = 6
BATCH_SIZE = 1 << _BATCH_BITS
_SMALL_NODE_DIVISOR = 16  # from this fraction of the samples up, they share a taxon's cache lines


class TaxonKeys(NamedTuple):
    """One training matrix in the layouts that nodes of different sizes read fastest."""

    by_taxon: Any  # ranks
    by_sample: Any  # the transpose, padded to a multiple of `MAX_LANES` columns
    presence: Any  # by taxon, a bit for each sample above the lowest rank
    list_starts: Any  # of each taxon's list: those samples, the highest first
    list_samples: Any
    list_keys: Any


class Workspace(NamedTuple):
    members: Any
    tags: Any  # by sample
    steps: Any  # by sample: the lanes of a row, and 0 outside the node
    member_bits: Any  # a bit for each sample of the node
    scratch: Any  # the right child's members during a partition
    rows: Any  # the table that is sorted
    pool: Any  # all taxa; the first ones are the node's candidates
    batch: Any  # candidates as taxon << `_BATCH_BITS` | position in the draw: drawn, and ordered
    offsets: Any  # of a table's taxa in `by_taxon` or `by_sample`
    gains: Any  # of each candidate's best split
    cuts: Any  # the lowest key to the right of that split
    stack: Any  # a stack of nodes: start, stop, weight, cases, link
    state: Any  # of the random generator
    impurity_decreases: Any  # by taxon, summed over its splits
    class_weights: Any  # multiclass only: by class, `MAX_LANES` right-side weights and the node's


@inline_kernel
def draw_integer(state: Any, bound: int) -> int:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.intp(((bits >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@inline_kernel
def _draw_taxon(pool: Any, state: Any, drawn: int) -> int:
    """One more step of a Fisher-Yates shuffle."""
    index, swap_index = np.uintp(drawn), np.uintp(drawn + draw_integer(state, len(pool) - drawn))
    taxon = pool[swap_index]
    pool[swap_index], pool[index] = pool[index], taxon
    return taxon


@inline_kernel
def _has_variation(ranks: Any, keys: Any, members: Any) -> bool:
    first = ranks[get_sample(keys, members[0])]
    for member in members:  # noqa: SIM110  (numba has no generator expressions)
        if ranks[get_sample(keys, member)] != first:
            return True
    return False


@inline_kernel
def _is_sparse_node(keys: TaxonKeys, size: int) -> bool:
    """Whether the mean taxon is in at most 4 of `size` members, and its bits are few to test."""
    is_sparse = size * keys.list_starts[-1] <= 4 * keys.by_taxon.size
    return is_sparse and keys.presence.shape[1] <= 8 * size


@inline_kernel
def _mark_members(keys: Any, members: Any, member_bits: Any) -> None:
    lanes = get_register_lanes(member_bits)
    for word in range(0, len(member_bits), lanes):
        store_vector(member_bits, word, make_zeros(member_bits, lanes))
    for member in members:
        sample = get_sample(keys, member)
        member_bits[sample >> np.uintp(6)] |= np.uint64(1) << (sample & np.uintp(63))


@inline_kernel
def _drop_absent(presence: Any, batch: Any, member_bits: Any) -> int:
    """Move the candidates that some member has to the front, and return their number."""
    lanes, count = get_register_lanes(presence), 0
    for candidate in batch:
        union, start = make_zeros(presence, lanes), (candidate >> _BATCH_BITS) * len(member_bits)
        for word in range(0, len(member_bits), lanes):
            bits = load_vector(presence, start + word, lanes)
            union = union | bits & load_vector(member_bits, word, lanes)
        batch[np.uintp(count)] = candidate
        count += has_true_lane(union > 0)
    return count


@inline_kernel
def _order_batch(drawn: Any, count: int, ordered: Any) -> None:
    """Sort the first `count` entries by counting the smaller ones. Taxa ascend in rarity."""
    lanes = get_register_lanes(drawn)
    store_vector(drawn, count, make_zeros(drawn, lanes))
    for index in range(count):
        rank = count - 1
        for start in range(0, count, lanes):
            rank -= count_true_lanes(load_vector(drawn, start, lanes) > drawn[index])
        ordered[np.uintp(rank)] = drawn[index]


@inline_kernel
def _store_keys(rows: Any, offset: int, ranks: Any, member: int) -> None:
    keys = convert_vector(ranks, rows) << get_tag_bits(rows)
    store_vector(rows, offset, keys | (member & get_tag_mask(rows)))


@internal_kernel
def _gather_taxa(ranks: Any, sample_stride: int, offsets: Any, members: Any, rows: Any) -> int:
    """Fill `rows` with the taxa at `offsets`, unsorted, and return the end offset."""
    lanes = get_register_lanes(rows)
    taxon_offsets = load_vector(offsets, 0, lanes)
    for row in range(len(members)):
        base = np.intp(get_sample(rows, members[row])) * sample_stride
        _store_keys(rows, row * lanes, gather_vector(ranks, base, taxon_offsets), members[row])
    return len(members) * lanes


@inline_kernel
def _tag_members(keys: Any, members: Any, tags: Any, steps: Any) -> bool:
    """Return whether each sample is one member only, as reading the lists requires."""
    repeated = 0
    for member in members:
        sample = get_sample(keys, member)
        repeated |= steps[sample]
        tags[sample], steps[sample] = member & get_tag_mask(keys), get_register_lanes(keys)
    return not repeated


@internal_kernel
def _read_lists(
    starts: Any, samples: Any, keys: Any, batch: Any, size: int, tags: Any, steps: Any, rows: Any
) -> None:
    """Fill `rows` with the taxa of `batch`, sorted."""
    lanes, first = get_register_lanes(rows), batch[0] >> _BATCH_BITS
    for row in range(min(size, starts[first + 1] - starts[first]) + 1):
        store_vector(rows, row * lanes, make_zeros(rows, lanes))
    for lane, candidate in enumerate(batch):
        taxon, end = np.uintp(candidate >> _BATCH_BITS), lane
        for entry in range(np.uintp(starts[taxon]), np.uintp(starts[taxon + np.uintp(1)])):
            sample = samples[entry]
            rows[np.uintp(end)] = keys[entry] | tags[sample]
            end += np.intp(steps[sample])
        rows[np.uintp(end)] = 0


@inline_kernel
def _count_entries(starts: Any, batch: Any) -> int:
    count = 0
    for candidate in batch:
        taxon = np.uintp(candidate >> _BATCH_BITS)
        count += starts[taxon + np.uintp(1)] - starts[taxon]
    return count


@inline_kernel
def get_layout(keys: TaxonKeys, size: int) -> tuple[Any, int, int]:
    """The ranks that a node of `size` members reads, with their strides by taxon and by sample.

    A small node's samples stay in the cache for its whole subtree; a large node's do not.
    """
    if size * _SMALL_NODE_DIVISOR < len(keys.by_sample):
        return keys.by_sample, np.intp(1), keys.by_sample.shape[1]
    return keys.by_taxon, keys.by_taxon.shape[1], np.intp(1)


@inline_kernel
def _gather_batch(keys: TaxonKeys, batch: Any, members: Any, workspace: Workspace) -> int:
    ranks, taxon_stride, sample_stride = get_layout(keys, len(members))
    for lane in range(get_register_lanes(workspace.rows)):  # unused lanes repeat a taxon
        taxon = batch[np.uintp(min(lane, len(batch) - 1))] >> _BATCH_BITS
        workspace.offsets[lane] = taxon * taxon_stride
    return _gather_taxa(ranks, sample_stride, workspace.offsets, members, workspace.rows)


@inline_kernel
def _score_batch(
    keys: TaxonKeys, batch: Any, members: Any, weight: int, total: int, workspace: Workspace
) -> None:
    """Write the best split of each candidate in `batch` to `gains` and `cuts`."""
    rows, tags, lanes = workspace.rows, workspace.tags, get_register_lanes(workspace.rows)
    is_tagged = can_read_lists = False
    for first in range(0, len(batch), lanes):
        columns = batch[first : first + lanes]
        has_short_lists = _count_entries(keys.list_starts, columns) < lanes * len(members)
        if has_short_lists and not is_tagged:
            is_tagged, can_read_lists = True, _tag_members(rows, members, tags, workspace.steps)
        if has_short_lists and can_read_lists:
            lists = keys.list_starts, keys.list_samples, keys.list_keys
            _read_lists(*lists, columns, len(members), tags, workspace.steps, rows)
            end = -1
        else:
            end = _gather_batch(keys, columns, members, workspace)
        class_weights, gains, cuts = workspace.class_weights, workspace.gains, workspace.cuts
        find_best_splits(rows, end, weight, total, class_weights, gains, cuts, first, lanes)
    if is_tagged:
        for member in members:
            workspace.steps[get_sample(rows, member)] = 0


@inline_kernel
def _find_best_candidate(batch: Any, gains: Any) -> int:
    """The index of the highest gain; of equal ones, that drawn first."""
    best = np.int64(-1)
    for index, candidate in enumerate(batch):
        gain_bits = np.float32(gains[index]).view(np.int32)  # ordered like non-negative floats
        priority = ~np.int64(candidate) & (BATCH_SIZE - 1)
        best = max(best, np.int64(gain_bits) << 32 | priority << _BATCH_BITS | index)
    return best & (BATCH_SIZE - 1) if best >= 0 else -1


@inline_kernel
def select_among_drawn(
    keys: TaxonKeys, mtry: int, members: Any, weight: int, total: int, workspace: Workspace
) -> tuple[int, int, float]:
    """Draw `mtry` candidate taxa, score only those, and return the best taxon, cut and gain."""
    taxon, cut, best, drawn = -1, 0, CANNOT_SPLIT, 0
    pool, member_bits = workspace.pool, workspace.member_bits
    skips_absent = _is_sparse_node(keys, len(members))
    if skips_absent:
        _mark_members(workspace.rows, members, member_bits)
    while drawn < mtry or (taxon < 0 and drawn < len(pool)):
        first, batch = drawn, workspace.batch[0]
        drawn = max(min(first + BATCH_SIZE, mtry), first + 1)
        for index in range(first, drawn):
            batch[np.uintp(index - first)] = (
                _draw_taxon(pool, workspace.state, index) << _BATCH_BITS | index - first
            )
        count = drawn - first
        if skips_absent:
            count = _drop_absent(keys.presence, batch[:count], member_bits)
        if first >= mtry and not (
            count and _has_variation(keys.by_taxon[pool[first]], workspace.rows, members)
        ):
            continue
        ordered = workspace.batch[1, :count]
        _order_batch(batch, count, ordered)
        _score_batch(keys, ordered, members, weight, total, workspace)
        index = _find_best_candidate(ordered, workspace.gains)
        if index >= 0 and workspace.gains[index] > best:
            taxon, cut = ordered[index] >> _BATCH_BITS, workspace.cuts[index]
            best = workspace.gains[index]
    return taxon, cut, best


@inline_kernel
def _copy_adjacent_taxa(by_sample: Any, first: int, members: Any, rows: Any) -> int:
    """Fill `rows` with one block of adjacent taxa, and return the end offset."""
    lanes, end = get_block_lanes(rows), 0
    for member in members:
        offset = np.intp(get_sample(rows, member)) * by_sample.shape[1] + first
        ranks = load_vector(by_sample, offset, lanes)
        _store_keys(rows, end, ranks, member)
        end += lanes * has_true_lane(ranks > 0)  # a row of lowest ranks is overwritten
    return end


@inline_kernel
def select_among_all(
    keys: TaxonKeys, mtry: int, members: Any, weight: int, total: int, workspace: Workspace
) -> tuple[int, int, float]:
    """The same selection, scoring every taxon first: faster than gathering if `mtry` is large."""
    rows, gains, cuts = workspace.rows, workspace.gains, workspace.cuts
    lanes = get_block_lanes(rows)
    top = make_zeros(gains, lanes) + CANNOT_SPLIT
    for first in range(0, keys.by_sample.shape[1], lanes):
        if keys.list_starts[first] == keys.list_starts[-1]:  # the remaining taxa are constant
            break
        end = _copy_adjacent_taxa(keys.by_sample, first, members, rows)
        class_weights = workspace.class_weights
        find_best_splits(rows, end, weight, total, class_weights, gains, cuts, first, lanes)
        scored = load_vector(gains, first, lanes)
        top = select_lanes(scored > top, scored, top)
    taxon, best, drawn = -1, CANNOT_SPLIT, 0
    while (drawn < mtry or taxon < 0) and has_true_lane(top > best):
        candidate = _draw_taxon(workspace.pool, workspace.state, drawn)
        drawn += 1
        if gains[candidate] > best:
            taxon, best = candidate, gains[candidate]
    return taxon, cuts[taxon], best
