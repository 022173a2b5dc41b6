"""Ranks, and scores made from them."""

from typing import Literal

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.errors import NotApplicable, log_notice
from normbench.formatting import format_names
from normbench.methods.transforms.proportions import Transformation
from normbench.pipeline.base import ABUNDANCES, ANYTHING, BatchMethod, Model
from normbench.pipeline.data import MethodInput
from normbench.seeds import make_generator
from normbench.stats.ranks import average_ranks

_BLOCK_CELLS = 1 << 16  # a block's temporaries stay in the processor's cache
_MIN_CONTROLS = 10  # what the authors' QIIME 2 plugin requires


def make_half_ranks(size: int) -> Floats:
    """0, 0.5, 1, ...: every rank among `size` values, or between them, at twice its index."""
    return np.arange(2 * size + 2) / 2


def to_rank_indices(ranks: Floats) -> Indices:
    """Ranks as positions in `make_half_ranks`."""
    return np.multiply(ranks, 2, out=np.empty(ranks.shape, np.intp), casting="unsafe")


class _RankScores(Transformation):
    """A score that depends only on a value's rank within its taxon."""

    takes = ANYTHING
    complexity = 3

    def compute_scores(self, size: int, positions: Indices) -> Floats:
        """Return the output for each half rank; `positions` index the table's own among them."""
        raise NotImplementedError

    def compute_positions(self, data: MethodInput) -> Indices:
        return to_rank_indices(average_ranks(data.values, axis=1))

    def normalize(self, data: MethodInput) -> Floats:
        positions = self.compute_positions(data)
        return self.compute_scores(len(data.samples), positions).take(positions)

    def fit_transform(self, data: MethodInput) -> tuple[Model, Floats]:
        positions = _RankScores.compute_positions(self, data)  # frozen values are never random
        scores = self.compute_scores(len(data.samples), positions)
        model = {"sorted_values": np.sort(data.values, axis=1), "scores": scores}
        return model, scores.take(positions)

    def transform(self, data: MethodInput, model: Model) -> Floats:
        """r = (training values below) + (training values equal + 1) / 2."""
        positions = np.empty(data.values.shape, np.intp)
        for training, new, out in zip(model["sorted_values"], data.values, positions, strict=True):
            np.add(training.searchsorted(new), training.searchsorted(new, "right"), out=out)
        return model["scores"][1:].take(positions)


class Rank(_RankScores):
    """Each taxon's rank among the samples.

    x = r, from 1 to n, of p. Ties are shuffled, or with `ties=average` share their mean rank, as
    they always do under frozen pairing.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("rank:ties=average", [[0, 3, 0], [1, 1, 1]])[0].tolist()
    [1.5, 3.0, 1.5]
    """

    name = "rank"
    citation = "Wang et al. (2024), Scientific Reports 14:7024"

    ties: Literal["random", "average"] = "random"

    def compute_positions(self, data: MethodInput) -> Indices:
        positions = super().compute_positions(data)
        if self.ties == "random":
            # rank and blom share the draw, so that the forest can share their work.
            bits = make_generator(data.seed, "ties", len(data.samples)).bit_generator
            step = max(1, _BLOCK_CELLS // len(data.samples))
            for start in range(0, len(positions), step):
                _shuffle_ties(positions[start : start + step], bits)
        return positions

    def compute_scores(self, size: int, positions: Indices) -> Floats:
        return make_half_ranks(size)


class Blom(Rank):
    """Normal scores of each taxon's ranks.

    x = Phi^-1((r - 3/8) / (n + 1/4)), with r and `ties` as in rank.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("blom", [[1, 3, 2], [1, 1, 1]])[0].round(3).tolist()
    [-0.869, 0.869, 0.0]
    """

    name = "blom"
    citation = "Blom (1958), Statistical Estimates and Transformed Beta-Variables"

    def compute_scores(self, size: int, positions: Indices) -> Floats:
        from scipy.special import ndtri

        return ndtri((make_half_ranks(size) - 3 / 8) / (size + 1 / 4))


class Nonparanormal(_RankScores):
    """Truncated normal scores of each taxon's ranks, as in huge.

    z = Phi^-1(r / n), with r / n kept e = 1 / (4 n^(1/4) sqrt(pi ln n)) away from 0 and 1, and
    mean ranks for ties. x = z / (the sd of z in the first taxon where it varies).

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("npn", [[1, 3, 2], [1, 1, 1]])[0].std(ddof=1).round(6).item()
    1.0
    """

    name = "npn"
    citation = "Liu et al. (2009), Journal of Machine Learning Research 10:2295"

    def compute_scores(self, size: int, positions: Indices) -> Floats:
        from scipy.special import ndtri

        margin = 1 / (4 * size**0.25 * np.sqrt(np.pi * np.log(size))) if size > 1 else 0.5
        scores = ndtri(np.clip(make_half_ranks(size) / size, margin, 1 - margin))
        rows = (scores.take(row) for row in positions)
        return scores / next((row.std(ddof=1) for row in rows if np.ptp(row)), 1.0)


class SampleRank(Transformation):
    """The taxa's ranks within each sample, scaled to unit length: SIAMCAT's `rank.unit`.

    x = r / sqrt(sum of r^2), with r the mean rank of c among the (training) taxa.

    >>> from normbench.pipeline import normalize_array
    >>> (normalize_array("sample_rank", [[9], [0], [4]]) * 14**0.5).round(6).ravel().tolist()
    [3.0, 1.0, 2.0]
    """

    name = "sample_rank"
    citation = "Wirbel et al. (2021), Genome Biology 22:93"
    takes = ANYTHING
    works_on = "input"

    def transform(self, data: MethodInput, model: None) -> Floats:
        ranks = average_ranks(data.values, axis=0)
        return ranks / np.sqrt(np.einsum("ij,ij->j", ranks, ranks))


class StudyRank(BatchMethod):
    """Each taxon's ranks within each batch, scaled to 0..1.

    x = (r - 1) / (n - 1) of p among the batch's n samples, with mean ranks for ties; 0.5 if n = 1.
    With `zeros=keep` an absent taxon stays 0: the mean rank of the tied zeros depends on the
    taxon's prevalence in the batch, and so gives absence another value in every study.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("study_rank", [[1, 2, 7, 6, 8], [1] * 5], batches="aabbb")[0].tolist()
    [0.0, 1.0, 0.5, 0.0, 1.0]
    >>> normalize_array("study_rank:zeros=keep", [[0, 0, 7], [1] * 3], batches="aaa")[0].tolist()
    [0.0, 0.0, 1.0]
    """

    name = "study_rank"
    citation = "Conover and Iman (1981), The American Statistician 35:124"
    takes = ANYTHING
    works_on = "proportions"
    gives = "scores"
    within_batch = True

    zeros: Literal["rank", "keep"] = "rank"

    def normalize(self, data: MethodInput) -> Floats:
        scores = np.full(data.values.shape, 0.5)
        for code, columns in enumerate(data.batches.members):
            if len(columns) > 1:
                ranks = average_ranks(data.take_batch(code).values, axis=1)
                scores[:, columns] = (ranks - 1) / (len(columns) - 1)
        if self.zeros == "keep":
            if data.scale not in ABUNDANCES:
                raise NotApplicable("study_rank:zeros=keep needs abundances, not logs or scores.")
            scores[data.values == 0] = 0
        return scores


class Percentile(BatchMethod):
    """Each value as a percentile among the controls of its batch.

    x = 100 (controls below p + controls up to p) / (2 K), over the batch's K controls: the samples
    whose covariate has the level `control`. Zeros are ordered at random, or with `zeros=tied` all
    get their expectation. It needs the labels of every batch, so it cannot be used in prediction.

    >>> from normbench import normalize
    >>> import pandas as pd
    >>> counts = pd.DataFrame({"t1": [1, 3, 2, 9], "t2": 5})
    >>> samples = pd.DataFrame({"run": "a", "status": ["control"] * 2 + ["case"] * 2}, [*"0123"])
    >>> options = {"method": "percentile", "batch": "run", "covariate": "status"}
    >>> normalize(counts, samples, **options)["t1"].tolist()
    [25.0, 75.0, 50.0, 100.0]
    """

    name = "percentile"
    citation = "Gibbons, Duvallet and Alm (2018), PLOS Computational Biology 14:e1006102"
    takes = ABUNDANCES
    works_on = "proportions"
    gives = "scores"
    within_batch = True
    uses_covariates = True
    needs_covariate = True

    control: str = "control"
    zeros: Literal["random", "tied"] = "random"

    def normalize(self, data: MethodInput) -> Floats:
        is_control, values = self._find_controls(data), data.values
        if self.zeros == "random":
            draws = make_generator(data.seed, "percentile").random(values.shape)
            values = np.where(values > 0, values, draws - 1)
        scores = np.empty(values.shape)
        for name, columns in zip(data.batches.names, data.batches.members, strict=True):
            controls, cases = columns[is_control[columns]], columns[~is_control[columns]]
            if not controls.size:
                raise NotApplicable(f"percentile: batch {name!r} has no {self.control!r} sample.")
            if controls.size < _MIN_CONTROLS:
                log_notice(f"percentile: batch {name!r} has only {controls.size} controls.")
            # A case's rank among all, less that among the cases, counts the controls below it.
            ranks = average_ranks(values[:, columns], axis=1)[:, ~is_control[columns]]
            scores[:, cases] = ranks - average_ranks(values[:, cases], axis=1)
            scores[:, controls] = average_ranks(values[:, controls], axis=1) - 0.5
            scores[:, columns] *= 100 / controls.size
        return scores

    def _find_controls(self, data: MethodInput) -> Mask:
        if len(data.covariates) != 1:
            raise NotApplicable(
                "percentile needs the control labels of every batch, as its one `covariate`. It "
                "cannot be used in prediction, where the labels of the test samples would leak."
            )
        ((name, values),) = data.covariates.items()
        labels = [item if isinstance(item, str) else f"{item:g}" for item in values]
        is_control = np.array([label.casefold() == self.control.casefold() for label in labels])
        if not is_control.any():
            raise NotApplicable(
                f"percentile: {name!r} has {format_names(sorted(set(labels)))}, and no "
                f"{self.control!r}. Name the controls' level as in percentile:control=LEVEL."
            )
        return is_control


def _shuffle_ties(positions: Indices, bits: np.random.BitGenerator) -> None:
    """Give each row's equal positions distinct ones, at random and in place.

    One sort of integers does it, each packed as position, then random bits, then column.
    """
    row_count, column_count = positions.shape
    column_bits = column_count.bit_length()
    keys = bits.random_raw(positions.shape).view(np.int64)
    keys &= (1 << (62 - column_bits)) - (1 << column_bits)
    keys |= positions << (62 - column_bits)
    keys |= np.arange(column_count)
    keys.sort(axis=1)
    keys &= (1 << column_bits) - 1
    keys += np.arange(row_count)[:, None] * column_count
    positions.ravel()[keys] = np.arange(2, 2 * column_count + 1, 2)
