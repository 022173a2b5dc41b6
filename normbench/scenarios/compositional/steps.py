"""The configurable steps of the generative model: group assignment, effect and sequencing.

Tables are sparse (taxa x samples), so that a step's cost is proportional to the nonzero entries.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy.sparse import csc_array

from normbench.data.table import Floats, Indices, Mask
from normbench.errors import InputError


def require_valid(condition: bool, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


def get_column_indices(matrix: csc_array) -> Indices:
    """Return the column index of each entry of `matrix.data`."""
    return np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))


def replace_data(matrix: csc_array, data: Floats) -> csc_array:
    """Copy `matrix` with `data` as its entries, dropping those that are zero."""
    result = csc_array((data, matrix.indices, matrix.indptr), matrix.shape, np.float64, copy=True)
    result.eliminate_zeros()
    return result


def add_block(matrix: csc_array, rows: Mask, columns: Mask, block: Floats) -> csc_array:
    """Add a dense block, given as samples x taxa, at the selected `rows` and `columns`."""
    starts = np.concatenate([[0], np.cumsum(columns * rows.sum())])
    indices = np.tile(np.flatnonzero(rows), columns.sum())
    return matrix + csc_array((block.ravel(), indices, starts), matrix.shape, np.float64)


def count_occurrences(matrix: csc_array) -> Indices:
    """Count the samples in which each taxon is nonzero."""
    return np.bincount(matrix.indices, minlength=matrix.shape[0])


def round_down(value: Floats | float) -> Floats:
    """Floor with a tolerance, so that 0.29 * 100 (28.999...) gives 29."""
    return np.floor(np.add(value, 1e-9))


@dataclass(frozen=True)
class RandomSplit:
    """Group 1 is the samples that were drawn first."""

    def assign_groups(self, depths: Floats, balance: float) -> Indices:
        """1 or 2 for each sample, or 0 for one in neither group."""
        return np.where(np.arange(len(depths)) < round_down(balance * len(depths)), 1, 2)


@dataclass(frozen=True)
class DepthSplit(RandomSplit):
    """Group 1 is the deepest samples. With limits: above `high`, against below `low`."""

    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        require_valid(
            (self.low is None) == (self.high is None), "write it as depth or depth(low, high)"
        )
        require_valid((self.low or 0) <= (self.high or 0), "low cannot be above high")

    def assign_groups(self, depths: Floats, balance: float) -> Indices:
        if self.low is None or self.high is None:
            depth_ranks = np.argsort(np.argsort(-depths, kind="stable"))
            return super().assign_groups(depths, balance)[depth_ranks]
        return np.select([depths > self.high, depths < self.low], [1, 2], 0)


SPLITS: dict[str, type[RandomSplit]] = {"random": RandomSplit, "depth": DepthSplit}


@dataclass(frozen=True)
class Effect:
    """No effect. Subclasses change the `rows` of the differential taxa, given y per sample.

    y is the group, 1 or 2, unless the effect is `continuous`.
    """

    continuous: ClassVar[bool] = False

    def get_latent_range(self) -> tuple[float, float]:
        """The interval on which a continuous y is uniform."""
        raise NotImplementedError

    def apply_effect(self, matrix: csc_array, rows: Mask, y: Floats, rng: Generator) -> csc_array:
        return matrix


def _multiply_rows(matrix: csc_array, rows: Mask, sample_factors: Floats) -> csc_array:
    factors = np.where(rows[matrix.indices], sample_factors[get_column_indices(matrix)], 1)
    return replace_data(matrix, matrix.data * factors)


@dataclass(frozen=True)
class FoldEffect(Effect):
    """``factor * T`` in group 1: zeros stay zero."""

    factor: float

    def __post_init__(self) -> None:
        require_valid(self.factor >= 0, "the factor cannot be negative")

    def apply_effect(self, matrix: csc_array, rows: Mask, y: Floats, rng: Generator) -> csc_array:
        return _multiply_rows(matrix, rows, np.where(y == 1, self.factor, 1))


@dataclass(frozen=True)
class FoldPlusOneEffect(FoldEffect):
    """``factor * (T + 1)`` in group 1."""

    def apply_effect(self, matrix: csc_array, rows: Mask, y: Floats, rng: Generator) -> csc_array:
        ones = np.ones((np.count_nonzero(y == 1), rows.sum()))
        return super().apply_effect(add_block(matrix, rows, y == 1, ones), rows, y, rng)


@dataclass(frozen=True)
class AdditiveEffect(Effect):
    """``T + Poisson(mean)`` in group 1."""

    mean: float

    def __post_init__(self) -> None:
        require_valid(self.mean > 0, "the mean must be above 0; for no effect, write none")

    def apply_effect(self, matrix: csc_array, rows: Mask, y: Floats, rng: Generator) -> csc_array:
        increments = rng.poisson(self.mean, (np.count_nonzero(y == 1), rows.sum()))
        return add_block(matrix, rows, y == 1, increments.astype(np.float64))


@dataclass(frozen=True)
class ContinuousFoldEffect(Effect):
    """``y * T`` in every sample, with y uniform from low to high."""

    low: float
    high: float
    continuous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_valid(0 <= self.low < self.high, "low must be at least 0, and below high")

    def get_latent_range(self) -> tuple[float, float]:
        return self.low, self.high

    def apply_effect(self, matrix: csc_array, rows: Mask, y: Floats, rng: Generator) -> csc_array:
        return _multiply_rows(matrix, rows, y)


@dataclass(frozen=True)
class ContinuousAdditiveEffect(Effect):
    """``T + Poisson(y)`` in every sample, with y uniform from 1 to high."""

    high: float
    continuous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_valid(self.high > 1, "high must be above 1")

    def get_latent_range(self) -> tuple[float, float]:
        return 1, self.high

    def apply_effect(self, matrix: csc_array, rows: Mask, y: Floats, rng: Generator) -> csc_array:
        increments = rng.poisson(y[:, None], (len(y), rows.sum()))
        return add_block(matrix, rows, np.ones(len(y), dtype=bool), increments.astype(np.float64))


@dataclass(frozen=True)
class LossEffect(Effect):
    """Each sample of group 1 loses each of its rare taxa with probability `share`.

    The differential taxa are then all the rare ones, which breaks RSim's assumption that most
    taxa are not differential.
    """

    share: float
    MAX_PREVALENCE: ClassVar[float] = 0.1
    """A rare taxon occurs in less than this proportion of the samples."""

    def __post_init__(self) -> None:
        require_valid(0 < self.share <= 1, "the share must be above 0 and at most 1")

    def apply_effect(self, matrix: csc_array, rows: Mask, y: Floats, rng: Generator) -> csc_array:
        is_eligible = rows[matrix.indices] & (y == 1)[get_column_indices(matrix)]
        is_lost = is_eligible & (rng.random(matrix.nnz) < self.share)
        return replace_data(matrix, matrix.data * ~is_lost)


EFFECTS: dict[str, type[Effect]] = {
    "none": Effect,
    "fold": FoldEffect,
    "fold1": FoldPlusOneEffect,
    "add": AdditiveEffect,
    "cfold": ContinuousFoldEffect,
    "cadd": ContinuousAdditiveEffect,
    "lose": LossEffect,
}


@dataclass(frozen=True)
class Sequencing:
    """Every microbe is counted. Subclasses draw a sampling fraction for each sample."""

    min_taxa: ClassVar[int] = 2
    """A sample of group 1 with fewer taxa is dropped."""

    def draw_fractions(self, y: Floats, is_group1: Mask, rng: Generator) -> Floats:
        """Fractions above 0 and at most 1."""
        return np.ones(len(y))

    def draw_reads(self, matrix: csc_array, fractions: Floats, rng: Generator) -> csc_array:
        """``c_ij ~ Binomial(A_ij, f_j)``."""
        reads = rng.binomial(matrix.data.astype(np.int64), fractions[get_column_indices(matrix)])
        return replace_data(matrix, reads.astype(float))


@dataclass(frozen=True)
class UniformSequencing(Sequencing):
    """Uniform from low to 1, whatever y is."""

    low: float

    def __post_init__(self) -> None:
        require_valid(0 <= self.low <= 1, "low must be from 0 to 1")

    def draw_fractions(self, y: Floats, is_group1: Mask, rng: Generator) -> Floats:
        return 1 - rng.uniform(0, 1 - self.low, len(y))


@dataclass(frozen=True)
class LogNormalSequencing(Sequencing):
    """``exp(Normal(mean, sd))``, with a mean for each group."""

    mean1: float
    mean2: float
    sd: float

    def __post_init__(self) -> None:
        require_valid(self.sd >= 0, "the sd cannot be negative")

    def draw_fractions(self, y: Floats, is_group1: Mask, rng: Generator) -> Floats:
        logs = rng.normal(np.where(is_group1, self.mean1, self.mean2), self.sd)
        return np.exp(np.minimum(logs, 0))


@dataclass(frozen=True)
class InverseSequencing(Sequencing):
    """``1 / Normal(y, 1)``: the more microbes, the smaller the sampling fraction."""

    def draw_fractions(self, y: Floats, is_group1: Mask, rng: Generator) -> Floats:
        return 1 / np.maximum(rng.normal(y, 1), 1)


@dataclass(frozen=True)
class StepSequencing(Sequencing):
    """Uniform from 0.5 to 1 in group 1, and from 0.1 to 0.6 in group 2."""

    def draw_fractions(self, y: Floats, is_group1: Mask, rng: Generator) -> Floats:
        return np.where(is_group1, 0.5, 0.1) + rng.uniform(0, 0.5, len(y))


@dataclass(frozen=True)
class RarefiedSequencing(Sequencing):
    """Each sample of group 1 keeps ``floor(N / k)`` of its reads, drawn without replacement."""

    k: float
    min_taxa: ClassVar[int] = 5

    def __post_init__(self) -> None:
        require_valid(self.k >= 1, "k must be at least 1: rarefy(3) keeps a third of the reads")

    def draw_fractions(self, y: Floats, is_group1: Mask, rng: Generator) -> Floats:
        return np.where(is_group1, 1 / self.k, 1)

    def draw_reads(self, matrix: csc_array, fractions: Floats, rng: Generator) -> csc_array:
        if matrix.sum(axis=0).max() >= 1e9:
            raise InputError("fraction: rarefy needs samples with fewer than 1e9 reads.")
        counts = matrix.data.astype(np.int64)
        for fraction, (start, stop) in zip(fractions, pairwise(matrix.indptr), strict=True):
            if fraction < 1 and stop > start:
                sample = counts[start:stop]
                sample[:] = rng.multivariate_hypergeometric(sample, int(sample.sum() / self.k))
        return replace_data(matrix, counts.astype(np.float64))


FRACTIONS: dict[str, type[Sequencing]] = {
    "none": Sequencing,
    "unif": UniformSequencing,
    "logn": LogNormalSequencing,
    "inverse": InverseSequencing,
    "step": StepSequencing,
    "rarefy": RarefiedSequencing,
}
