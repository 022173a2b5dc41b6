"""The trees built from a matrix of ranks, and their votes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from normbench.compiled import compile_kernel
from normbench.data.table import Floats, Mask
from normbench.models.base import Arrays, read_array, require_valid_state
from normbench.models.forest.candidates import BATCH_SIZE, Workspace
from normbench.models.forest.keys import WEIGHT, get_tag_bits
from normbench.models.forest.ranks import RankMatrix, allocate_aligned
from normbench.models.forest.simd import MAX_LANES
from normbench.models.forest.sorting import PADDING_ROWS
from normbench.models.forest.split_search import CANNOT_SPLIT
from normbench.models.forest.tree_builder import build_trees

# From this fraction of the taxa up, scoring all of them is faster than gathering the candidates.
_SCORE_ALL_FRACTION = 0.35


@dataclass(frozen=True)
class TreeStructures:
    """Trees in terms of ranks, the same for every matrix that orders the samples alike.

    A row of `splits` is a taxon and the ranks on either side of its cut. `links` holds the roots,
    then each split's left and right child: the index of a split, or -1 - leaf. A leaf is a class,
    or for a continuous outcome an index into `leaf_values`.
    """

    splits: Any
    links: Any
    leaf_values: Floats
    impurity_decreases: Floats
    """By row of the `RankMatrix`."""

    @classmethod
    def from_bags(
        cls, ranks: RankMatrix, targets: Floats, class_count: int, bags: Any, mtry: int, seed: int
    ) -> Self:
        """Build one tree per row of `bags`, which holds each sample's bootstrap count."""
        capacity = int(np.count_nonzero(bags))
        splits = np.empty((capacity, 3), np.int32)
        links = np.empty(len(bags) + 2 * capacity, np.int32)
        leaf_values = np.empty(0 if class_count else capacity)
        score_all = mtry > MAX_LANES and mtry >= _SCORE_ALL_FRACTION * ranks.varying_count
        workspace = _allocate_workspace(ranks, class_count, bags, seed)
        outputs = splits, links, leaf_values
        count = build_trees(ranks.keys, targets, bags, mtry, score_all, workspace, *outputs)
        used = splits[:count], links[: len(bags) + 2 * count], leaf_values[: len(bags) + count]
        return cls(used[0].copy(), used[1].copy(), used[2].copy(), workspace.impurity_decreases)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    def with_thresholds(self, ranks: RankMatrix, class_count: int) -> "Trees":
        """Convert each split to a row of the matrix and the midpoint between its two ranks."""
        taxa, thresholds = np.empty(len(self.splits), np.uint32), np.empty(len(self.splits))
        _compute_midpoints(
            self.splits, ranks.taxa, ranks.keys.list_starts, ranks.levels, taxa, thresholds
        )
        return Trees(taxa, thresholds, self.links, self.leaf_values, class_count)


@dataclass(frozen=True)
class Trees:
    """`TreeStructures` with one matrix's thresholds; a value above its threshold goes right.

    The *outputs* are the case votes for two classes, each class's votes for more, and the sum of
    the leaf values for a continuous outcome.
    """

    taxa: Any
    thresholds: Floats
    links: Any
    leaf_values: Floats
    class_count: int

    def __len__(self) -> int:
        return len(self.links) - 2 * len(self.taxa)

    def _get_kernel_arrays(self) -> Iterator[Any]:
        increments = {0: self.leaf_values, 2: np.arange(2.0)}.get(
            self.class_count, np.ones(self.class_count)
        )
        return map(to_kernel_array, (self.taxa, self.thresholds, self.links, increments))

    def add_outputs(self, values: Floats, voting: Mask, sums: Floats) -> None:
        """Add to `sums` (outputs x samples) the trees that `voting` (trees x samples) selects."""
        queues = np.empty((2, values.shape[1] + 1), np.uint32)
        stack = np.empty((len(self.taxa) + 1, 3), np.intp)
        _add_outputs(*self._get_kernel_arrays(), values, voting, queues[0], queues[1], stack, sums)

    def add_permuted_outputs(self, by_sample: Floats, permuted: Floats, changes: Any) -> None:
        """Add to `changes` (samples x taxa x outputs) the effect of permuting each taxon alone."""
        is_rerouted, path = np.zeros(changes.shape[1], bool), np.empty(len(self.taxa), np.intp)
        arrays = self._get_kernel_arrays()
        _add_permuted_outputs(*arrays, by_sample, permuted, is_rerouted, path, changes)

    @classmethod
    def concatenate(cls, blocks: Sequence[Self]) -> Self:
        roots, children, split_offset, leaf_offset = [], [], 0, 0
        for block in blocks:
            links = np.where(block.links < 0, block.links - leaf_offset, block.links + split_offset)
            roots.append(links[: len(block)])
            children.append(links[len(block) :])
            split_offset += len(block.taxa)
            leaf_offset += len(block.leaf_values)
        taxa = np.concatenate([block.taxa for block in blocks])
        thresholds = np.concatenate([block.thresholds for block in blocks])
        leaf_values = np.concatenate([block.leaf_values for block in blocks])
        links = np.concatenate(roots + children)
        return cls(taxa, thresholds, links, leaf_values, blocks[0].class_count)

    @classmethod
    def from_arrays(cls, arrays: Arrays, taxon_count: int, class_count: int) -> Self:
        """Read stored trees. The kernels check no bounds, so every index is validated here."""
        taxa = read_array(arrays, "split_taxa", np.uint32)
        thresholds = read_array(arrays, "split_thresholds", np.float64, len(taxa))
        links = read_array(arrays, "links", np.int32)
        leaf_values = np.empty(0) if class_count else read_array(arrays, "leaf_values", np.float64)
        tree_count, splits = len(links) - 2 * len(taxa), np.arange(len(taxa))
        require_valid_state(tree_count > 0, "array links has no roots")
        require_valid_state((taxa < taxon_count).all(), "array split_taxa is out of range")
        children = links[tree_count:].reshape(-1, 2)
        require_valid_state(
            (links >= -(class_count or len(leaf_values))).all()
            and np.array_equal(np.sort(links[links >= 0]), splits)  # one parent each
            and ((children < 0) | (children > splits[:, None])).all(),  # no cycles
            "array links does not describe trees",
        )
        return cls(taxa, thresholds, links, leaf_values, class_count)

    def to_arrays(self) -> dict[str, Any]:
        arrays = {"split_taxa": self.taxa, "split_thresholds": self.thresholds, "links": self.links}
        return arrays if self.class_count else arrays | {"leaf_values": self.leaf_values}


def to_kernel_array(array: Any, dtype: Any = None) -> Any:
    """numba compiles again for each layout, and for read-only arrays such as joblib's."""
    return np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])


def _allocate_workspace(ranks: RankMatrix, class_count: int, bags: Any, seed: int) -> Workspace:
    (taxon_count, sample_count), keys = ranks.keys.by_taxon.shape, ranks.keys.list_keys
    dtype = keys.dtype
    max_members = sample_count + 1 + int(bags.sum(axis=1).max()) // WEIGHT
    member_dtype, tag_dtype = (
        (np.int32, np.uint8) if get_tag_bits(keys) <= 8 else (np.int64, np.int32)
    )
    class_weights = allocate_aligned((class_count, 2 * MAX_LANES), np.float32)
    return Workspace(
        members=np.empty(max_members, member_dtype),
        tags=np.zeros(sample_count, tag_dtype),
        steps=np.zeros(sample_count, np.uint8),
        member_bits=np.empty_like(ranks.keys.presence[0]),
        scratch=np.empty(max_members, member_dtype),
        rows=allocate_aligned(((max_members + PADDING_ROWS) * MAX_LANES,), dtype),
        pool=np.arange(taxon_count, dtype=np.uint32),
        batch=np.empty((2, BATCH_SIZE + MAX_LANES), np.int32),
        offsets=np.empty(MAX_LANES, np.intp),
        gains=np.full(taxon_count + MAX_LANES, CANNOT_SPLIT, np.float32),
        cuts=np.zeros(taxon_count + MAX_LANES, np.int64 if dtype == np.int64 else np.int32),
        stack=np.empty((max_members, 5), np.intp),
        state=np.array([seed], np.uint64),
        impurity_decreases=np.zeros(taxon_count),
        class_weights=class_weights if class_count > 2 else None,
    )


@compile_kernel(_nrt=False)
def _compute_midpoints(
    splits: Any, rows: Any, list_starts: Any, levels: Any, taxa: Any, thresholds: Any
) -> None:
    for split in range(len(splits)):
        row = splits[split, 0]
        taxa[split], start = rows[row], list_starts[row] + row
        below, above = levels[start + splits[split, 1]], levels[start + splits[split, 2]]
        middle = below / 2 + above / 2
        thresholds[split] = middle if middle < above else below  # adjacent floats have no midpoint


@compile_kernel(_nrt=False)
def _add_outputs(
    taxa: Any,
    thresholds: Any,
    links: Any,
    increments: Any,
    values: Any,
    voting: Any,
    samples: Any,
    scratch: Any,
    stack: Any,
    sums: Any,
) -> None:
    """Partition all samples at each node together, which avoids branch mispredictions."""
    for tree in range(len(voting)):
        node, start, stop, depth = links[tree], 0, 0, 0
        for sample in range(voting.shape[1]):
            samples[np.uintp(stop)] = sample
            stop += voting[tree, sample]
        while depth >= 0:
            if node >= 0 and start < stop:
                row, threshold, middle, right = values[taxa[node]], thresholds[node], start, 0
                for member in samples[start:stop]:
                    goes_right = np.intp(row[member] > threshold)
                    samples[np.uintp(middle)] = scratch[np.uintp(right)] = member
                    middle += 1 - goes_right
                    right += goes_right
                for index in range(right):
                    samples[np.uintp(middle + index)] = scratch[index]
                link = len(voting) + 2 * node
                stack[depth, 0], stack[depth, 1] = links[link + 1], middle
                stack[depth, 2] = stop
                node, stop, depth = links[link], middle, depth + 1
                continue
            if node < 0 and increments[-1 - node]:
                output, increment = sums[-1 - node if len(sums) > 1 else 0], increments[-1 - node]
                for member in samples[start:stop]:
                    output[member] += increment
            depth -= 1
            node, start, stop = stack[depth, 0], stack[depth, 1], stack[depth, 2]


@compile_kernel(_nrt=False)
def _add_permuted_outputs(
    taxa: Any,
    thresholds: Any,
    links: Any,
    increments: Any,
    by_sample: Any,
    permuted_by_sample: Any,
    is_rerouted: Any,
    path: Any,
    changes: Any,
) -> None:
    """Only a taxon on a sample's path can change its leaf, from the first split that flips.

    `by_sample` is modified, and restored.
    """
    tree_count = len(links) - 2 * len(taxa)
    children = links[tree_count:]
    for sample in range(len(by_sample)):
        original, permuted = by_sample[sample], permuted_by_sample[sample]
        for node in links[:tree_count]:
            flip_count = 0
            while node >= 0:
                taxon, threshold = taxa[np.uintp(node)], thresholds[np.uintp(node)]
                goes_right = original[taxon] > threshold
                path[np.uintp(flip_count)] = node
                flip_count += goes_right != (permuted[taxon] > threshold)
                node = children[np.uintp(2 * node + goes_right)]
            leaf = -1 - node
            for flip in range(flip_count):
                node = path[flip]
                taxon = taxa[np.uintp(node)]
                if is_rerouted[taxon]:
                    continue
                is_rerouted[taxon], value = True, original[taxon]
                original[taxon] = permuted[taxon]
                while node >= 0:
                    goes_right = original[taxa[np.uintp(node)]] > thresholds[np.uintp(node)]
                    node = children[np.uintp(2 * node + goes_right)]
                original[taxon] = value
                if changes.shape[2] > 1:
                    changes[sample, taxon, -1 - node] += 1
                    changes[sample, taxon, leaf] -= 1
                else:
                    changes[sample, taxon, 0] += increments[-1 - node] - increments[leaf]
            for flip in range(flip_count):
                is_rerouted[taxa[np.uintp(path[flip])]] = False
