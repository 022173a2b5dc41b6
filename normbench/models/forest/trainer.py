"""Fitting forests to any number of normalizations of one training table, and tuning mtry."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, Literal, Self

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.models.base import (
    MAX_CLASS_COUNT,
    Arrays,
    FittedModel,
    State,
    count_outputs,
    read_class_count,
    read_count,
)
from normbench.models.forest.ranks import RankMatrix
from normbench.models.forest.trees import Trees, TreeStructures, to_kernel_array
from normbench.models.resampling import draw_bags, draw_balanced_bags, make_folds
from normbench.parallel import get_thread_count, map_in_threads, split_range
from normbench.progress import track_step
from normbench.seeds import derive_seed, make_generator

Tuning = Literal["oob", "cv", "none"]
Mtry = int | float | str | None

# Each block of trees has its own seed, so that a forest can be extended after tuning.
_TREES_PER_BLOCK = 100
_TUNING_TREE_COUNTS = (100, 200, 400)
_MAX_CACHE_BYTES = 200_000_000
_MAX_CHUNK_SAMPLES = 4096


@dataclass(frozen=True)
class Forest(FittedModel):
    """The raw score is the mean of the trees' outputs: fractions of votes, or leaf values."""

    blocks: list[Trees]
    mtry: int
    feature_count: int
    impurity_decreases: Floats | None = None
    """By taxon, summed over the training splits. It is not stored."""

    kind = "forest"

    @property
    def taxon_count(self) -> int:
        return self.feature_count

    @property
    def class_count(self) -> int:
        return self.blocks[0].class_count

    def predict_raw(self, values: Floats) -> Floats:
        return self._sum_outputs(values) / sum(map(len, self.blocks))

    def predict_permuted(self, values: Floats, permutation: Indices) -> Floats:
        sums = self._sum_outputs(values)
        by_sample = np.array(values.T, np.float64, order="C")
        permuted = by_sample[permutation].reshape(by_sample.shape)  # the kernel checks no bounds
        changes = np.zeros((*by_sample.shape, len(sums)))

        def add_chunk(samples: slice) -> None:
            for block in self.blocks:
                block.add_permuted_outputs(by_sample[samples], permuted[samples], changes[samples])

        map_in_threads(add_chunk, _split_samples(len(by_sample)))
        return np.add(sums, changes.transpose(1, 2, 0), order="C") / sum(map(len, self.blocks))

    def _sum_outputs(self, values: Floats) -> Floats:
        self.validate_values(values)

        def sum_chunk(samples: slice) -> Floats:
            chunk = to_kernel_array(values[:, samples], np.float64)
            voting = np.ones((max(map(len, self.blocks)), chunk.shape[1]), bool)
            sums = np.zeros((count_outputs(self.class_count), chunk.shape[1]))
            for block in self.blocks:
                block.add_outputs(chunk, voting[: len(block)], sums)
            return sums

        return np.hstack(map_in_threads(sum_chunk, _split_samples(values.shape[1]), "Scoring"))

    def to_state(self) -> State:
        fields = self.get_common_fields() | {"taxon_count": self.taxon_count, "mtry": self.mtry}
        return fields, Trees.concatenate(self.blocks).to_arrays()

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Arrays) -> Self:
        taxon_count, mtry = read_count(fields, "taxon_count"), read_count(fields, "mtry")
        trees = Trees.from_arrays(arrays, taxon_count, read_class_count(fields))
        return cls([trees], mtry, taxon_count)


class ForestTrainer:
    """Fits forests for one set of targets: class indices, or values if `class_count` is 0.

    Matrices that order the samples alike in every taxon (tss, log and std) have the same tree
    structures, which are cached. Thresholds and tuning are per matrix, so no result changes.
    With `strata`, every bootstrap sample has equally many of each class in each stratum.
    """

    def __init__(
        self,
        targets: Floats | Mask,
        groups: Indices | None,
        seed: int,
        trees: int = 1000,
        tuning: Tuning = "none",
        mtry: Mtry = None,
        strata: Indices | None = None,
        class_count: int = 2,
    ) -> None:
        self.targets, self.class_count = np.array(targets, np.float64), class_count
        if class_count > MAX_CLASS_COUNT:
            raise ValueError(
                f"the outcome has {class_count} classes; the limit is {MAX_CLASS_COUNT}"
            )
        if not (
            np.isin(self.targets, range(class_count))
            if class_count
            else np.isfinite(np.ptp(self.targets))
        ).all():
            raise ValueError("targets must be finite values, or indices below class_count")
        self.seed, self.trees, self.tuning, self.mtry, self.strata = (
            seed,
            trees,
            tuning,
            mtry,
            strata,
        )
        labels = np.arange(len(targets)) if groups is None else groups
        self._subjects = np.unique(labels, return_inverse=True)[1]
        self.folds = make_folds(self._subjects, self.targets, seed) if tuning == "cv" else []
        self._bags: dict[tuple[int, int | None], Any] = {}
        self._structures: dict[tuple[bytes, int, int, int | None], TreeStructures] = {}
        self._cache_bytes = 0

    def fit(self, values: Floats) -> Forest:
        """Fit a taxa x samples matrix of finite values."""
        if values.shape[1] != len(self.targets):
            raise ValueError(f"values has {values.shape[1]} samples; expected {len(self.targets)}")
        values = to_kernel_array(values, np.float64)
        ranks = RankMatrix(values, self.class_count)
        mtry = self._select_mtry(values, ranks)
        build_block = partial(self._get_structures, ranks, mtry)
        blocks = map_in_threads(build_block, _list_blocks(self.trees), "Building trees")
        decreases = np.empty(len(values))
        decreases[ranks.taxa] = sum(block.impurity_decreases for block in blocks)
        trees = [block.with_thresholds(ranks, self.class_count) for block in blocks]
        return Forest(trees, int(mtry), len(values), decreases)

    def get_bags(self, block: int, fold: int | None) -> Any:
        """The bootstrap counts (trees x samples) of one block, without the samples of `fold`."""
        if (block, fold) not in self._bags:
            eligible = np.ones(len(self.targets), bool) if fold is None else ~self.folds[fold]
            tree_count = min(_TREES_PER_BLOCK, self.trees - block * _TREES_PER_BLOCK)
            rng = make_generator(self.seed, "bags", block, fold)
            if self.strata is None:
                bags = draw_bags(self._subjects, eligible, tree_count, rng)
            else:
                labels = self._subjects, self.targets, self.strata
                bags = draw_balanced_bags(*labels, eligible, tree_count, rng)
            self._bags[block, fold] = bags
        return self._bags[block, fold]

    def _get_structures(
        self, ranks: RankMatrix, mtry: int, block: int, fold: int | None = None
    ) -> TreeStructures:
        key = (ranks.digest, mtry, block, fold)
        structures = self._structures.get(key)
        if structures is None:
            seed = derive_seed(self.seed, "candidates", block, fold)
            bags = self.get_bags(block, fold)
            structures = TreeStructures.from_bags(
                ranks, self.targets, self.class_count, bags, mtry, seed
            )
            if self._cache_bytes < _MAX_CACHE_BYTES:
                self._structures[key] = structures
                self._cache_bytes += structures.nbytes
        return structures

    def _mark_out_of_bag(self, bags: Any) -> Mask:
        """Trees x samples: whether no sample of the sample's subject is in the bag."""
        if self.strata is None:  # these bags hold all or none of a subject's samples
            return bags == 0
        trees, samples = np.nonzero(bags)
        is_out_of_bag = np.ones(bags.shape, bool)
        is_out_of_bag[trees, self._subjects[samples]] = False
        return is_out_of_bag.take(self._subjects, axis=1)

    def _select_mtry(self, values: Floats, ranks: RankMatrix) -> int:
        if self.tuning == "none":
            return resolve_mtry(self.mtry, len(values))

        @cache
        def sum_outputs(mtry: int, fold: int | None, block: int) -> Floats:
            """The outputs of the trees that did not train on the sample; last, their number."""
            voting = self._mark_out_of_bag(self.get_bags(block, fold))
            if fold is not None:
                voting &= self.folds[fold]
            structures = self._get_structures(ranks, mtry, block, fold)
            sums = np.zeros((count_outputs(self.class_count), values.shape[1]))
            structures.with_thresholds(ranks, self.class_count).add_outputs(values, voting, sums)
            return np.vstack([sums, voting.sum(axis=0)])

        def score_samples(mtry: int, tree_count: int, fold: int | None = None) -> Floats:
            blocks = map_in_threads(partial(sum_outputs, mtry, fold), _list_blocks(tree_count))
            sums = reduce(np.add, blocks)
            return self._score_outputs(sums[:-1], sums[-1])

        def sum_fold_scores(mtry: int) -> float:
            folds = enumerate(self.folds)
            return sum(score_samples(mtry, self.trees, fold)[test].mean() for fold, test in folds)

        grid = make_mtry_grid(len(values))
        with track_step("Tuning mtry"):
            if len(self.folds) > 1:
                return max(grid, key=sum_fold_scores)
            return _select_mtry_by_oob(grid, self.trees, score_samples)

    def _score_outputs(self, sums: Floats, tree_counts: Floats) -> Floats:
        """Per sample: 1 if correctly classified, or the negative squared error."""
        if not self.class_count:
            return -(((sums[0] - tree_counts * self.targets) / np.maximum(tree_counts, 1)) ** 2)
        classes = 2 * sums[0] > tree_counts if self.class_count == 2 else sums.argmax(axis=0)
        return (classes == self.targets).astype(np.float64)


def _split_samples(sample_count: int) -> list[slice]:
    """Samples are scored independently, so these chunks may follow the thread count."""
    chunk_size = min(sample_count // get_thread_count() + 1, _MAX_CHUNK_SAMPLES)
    return split_range(max(sample_count, 1), chunk_size)


def _list_blocks(tree_count: int) -> range:
    return range(-(-tree_count // _TREES_PER_BLOCK))


def resolve_mtry(mtry: Mtry, taxon_count: int) -> int:
    """The candidate taxa per node, from a count, a fraction, or by default the square root.

    >>> [resolve_mtry(mtry, 468) for mtry in (None, "sqrt", "2 sqrt", 0.5, 1.0, 1, 1000)]
    [21, 21, 43, 234, 468, 1, 468]
    """
    if mtry is None or isinstance(mtry, str):
        return min(taxon_count, math.isqrt(taxon_count * (4 if mtry == "2 sqrt" else 1)))
    return min(taxon_count, max(1, int(mtry * taxon_count) if isinstance(mtry, float) else mtry))


def make_mtry_grid(taxon_count: int) -> list[int]:
    """The three values that caret tries: evenly spaced, and in log2 from 500 taxa up.

    >>> make_mtry_grid(468), make_mtry_grid(900), make_mtry_grid(1)
    ([2, 235, 468], [2, 42, 900], [1])
    """
    middle = (2 + taxon_count) // 2 if taxon_count < 500 else math.isqrt(2 * taxon_count)
    return sorted({min(value, taxon_count) for value in (2, middle, taxon_count)})


def _select_mtry_by_oob(
    grid: list[int], max_trees: int, score_samples: Callable[[int, int], Floats]
) -> int:
    """The value with the best out-of-bag score; of ties, the smallest.

    `score_samples(mtry, tree_count)` scores each sample. At each tree count, values more than
    two paired standard errors (for accuracy, McNemar's) below the best are dropped.
    """
    for tree_count in sorted({min(count, max_trees) for count in _TUNING_TREE_COUNTS}):
        if len(grid) == 1:
            break
        scores = np.array([score_samples(mtry, tree_count) for mtry in grid])
        best = int(scores.sum(axis=1).argmax())
        if tree_count == min(max_trees, _TUNING_TREE_COUNTS[-1]):
            return int(grid[best])
        deficits = scores[best] - scores
        grid = list(np.array(grid)[deficits.sum(axis=1) <= 2 * np.linalg.norm(deficits, axis=1)])
    return int(grid[0])
