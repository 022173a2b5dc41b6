"""One draw of the generative model: samples, differential taxa, effect, sequencing."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.random import Generator
from scipy.sparse import csc_array

from normbench.data.table import Floats, Indices, Mask, Table
from normbench.errors import InputError
from normbench.scenarios.compositional.settings import ModelParameters, parse_rule
from normbench.scenarios.compositional.steps import (
    EFFECTS,
    FRACTIONS,
    SPLITS,
    LossEffect,
    RarefiedSequencing,
    count_occurrences,
    replace_data,
    round_down,
)
from normbench.scenarios.compositional.template import Template
from normbench.seeds import derive_seed, make_generator

_DROP_NOTICE = "Samples that sequencing left with too few taxa were dropped for every method."


@dataclass(frozen=True)
class SimulatedDataset:
    """A count table and its ground truth. The arrays follow the table's samples or taxa."""

    table: Table
    group: Indices
    """1 or 2, or 0 for a sample that is normalized but not scored."""
    y: Floats
    """The latent variable: the group, or a number that is below its mean in group 1."""
    continuous: bool
    differential: Mask
    fractions: Floats | None
    """True sampling fractions up to a constant; None where real depths define the groups."""
    from_spike_in: bool
    covariate: Floats | None
    iteration: int
    seed: int
    """For the methods and tests that score this table."""
    notices: tuple[str, ...]


class DatasetGenerator:
    """Each step has its own random stream, which depends only on what the step uses.

    So conditions of one iteration share their samples, and a condition and its null
    condition share their groups and sampling fractions too.
    """

    def __init__(
        self, template: Template, model: ModelParameters, seed: int, iteration: int
    ) -> None:
        self.template, self.model, self.iteration = template, model, iteration
        self.seed = derive_seed(seed, "compositional", iteration, model.n)
        self.effect = parse_rule(model.effect, EFFECTS)
        self.sequencing = parse_rule(model.fraction, FRACTIONS)

    def generate_dataset(self) -> SimulatedDataset:
        columns, group, y = self.draw_samples()
        original = self.template.counts[:, columns]
        rows = (count_occurrences(original) > 0) | self.model.keep_rows
        differential = self._select_differential(original, rows)
        fractions = self.sequencing.draw_fractions(y, group == 1, self._make_rng("fractions"))
        absolute = self._compute_abundances(original, differential, y)
        counts = self.sequencing.draw_reads(absolute, fractions, self._make_rng("reads"))

        kept = self._select_columns(counts, group)
        counts = counts[:, kept]
        if isinstance(self.sequencing, RarefiedSequencing):
            rows &= count_occurrences(counts) > 0
        spikes, covariate = self.template.spike_counts, self.template.covariate
        if spikes is not None:
            fractions = fractions * spikes[columns]
        has_true_fractions = spikes is not None or self.model.split == "random"
        return SimulatedDataset(
            table=self._build_table(counts, rows, columns[kept]),
            group=group[kept],
            y=y[kept],
            continuous=self.effect.continuous,
            differential=differential[rows],
            fractions=fractions[kept] if has_true_fractions else None,
            from_spike_in=spikes is not None,
            covariate=None if covariate is None else covariate[columns[kept]],
            iteration=self.iteration,
            seed=derive_seed(self.seed, "scoring"),
            notices=(_DROP_NOTICE,) if len(kept) < len(columns) else (),
        )

    def draw_samples(self) -> tuple[Indices, Indices, Floats]:
        """Return the selected columns of the template, their groups and their latent variable."""
        columns = np.arange(len(self.template.samples))
        if self.model.n != "all":
            columns = self._make_rng("samples").permutation(columns)[: self.model.n]
        elif self.model.order == "shuffled":
            columns = self._make_rng("samples").permutation(columns)
        scored = self.template.scored[columns]
        group = np.zeros(len(columns), dtype=np.intp)
        if self.effect.continuous:
            y = self._make_rng("latent").uniform(*self.effect.get_latent_range(), len(columns))
            group[scored] = np.where(y < y.mean(), 1, 2)[scored]
        else:
            depths = self.template.counts.sum(axis=0)[columns[scored]]
            split = parse_rule(self.model.split, SPLITS)
            group[scored] = split.assign_groups(depths, self.model.balance)
            y = np.where(group == 1, 1.0, 2.0)
        if self.model.normalize == "all":
            return columns, group, y
        indices = np.flatnonzero(group)
        if not self.effect.continuous:
            indices = indices[np.argsort(group[indices], kind="stable")]
        return columns[indices], group[indices], y[indices]

    def _select_differential(self, original: csc_array, rows: Mask) -> Mask:
        if self.model.signal == "off":
            return np.zeros(len(rows), dtype=bool)
        if isinstance(self.effect, LossEffect):
            occurrences = count_occurrences(original)
            is_rare = occurrences < LossEffect.MAX_PREVALENCE * original.shape[1]
            selected, cause = np.flatnonzero(is_rare & (occurrences > 0)), "none is rare"
        else:
            count = int(round_down(self.model.share * rows.sum()))
            selected, cause = self._rank_taxa(original, rows)[:count], "`share` is too small"
        if not len(selected):
            raise InputError(
                f"{self.template.name}: the effect {self.model.effect} changes none of the "
                f"{rows.sum()} taxa: {cause}."
            )
        return np.isin(np.arange(len(rows)), selected)

    def _rank_taxa(self, original: csc_array, rows: Mask) -> Indices:
        """Return the indices of `rows` in the order in which `pick` selects them."""
        candidates = np.flatnonzero(rows)
        if self.model.pick == "random":
            return self._make_rng("taxa").permutation(candidates)
        return candidates[np.argsort(-original.sum(axis=1)[candidates], kind="stable")]

    def _compute_abundances(self, original: csc_array, differential: Mask, y: Floats) -> csc_array:
        if differential.any():
            original = self.effect.apply_effect(original, differential, y, self._make_rng("effect"))
        absolute = round_down(self.model.scale * original.data)
        if absolute.max(initial=0) > 2**53:
            raise InputError("`effect` and `scale` give abundances too large to count exactly.")
        return replace_data(original, absolute)

    def _select_columns(self, counts: csc_array, group: Indices) -> Indices:
        """Return the columns with at least `min_taxa` taxa, in output order."""
        min_taxa = np.where(group == 1, self.sequencing.min_taxa, 2)
        kept = np.flatnonzero(np.diff(counts.indptr) >= min_taxa)
        require_groups(group[kept], f"{self.template.name}, after sequencing")
        return kept if self.model.order == "paper" else self._make_rng("order").permutation(kept)

    def _build_table(self, counts: csc_array, rows: Mask, columns: Indices) -> Table:
        return Table(
            matrix=counts.tocsr()[rows].toarray(),
            taxa=tuple(compress(self.template.taxa, rows)),
            samples=tuple(self.template.samples[column] for column in columns),
            name="the simulated table",
        )

    def _make_rng(self, step: str) -> Generator:
        return make_generator(self.seed, step)


def require_groups(group: Indices, context: str) -> None:
    _, first, second = np.bincount(group, minlength=3)
    if min(first, second) < 2:
        raise InputError(
            f"{context}: the groups have {first} and {second} samples, and each needs at least 2.\n"
            "Check `n`, `split`, `balance` and `fraction`."
        )
