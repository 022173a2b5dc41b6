"""The design of a hypothesis test: outcome, covariates, strata and repeated samples."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.data.values import Values
from normbench.errors import log_notice
from normbench.formatting import format_names
from normbench.stats.linear import (
    Variable,
    compute_basis,
    compute_residuals,
    encode_groups,
    make_design_columns,
)


@dataclass(frozen=True, eq=False)
class ExperimentalUnits:
    """What a test compares: samples, subjects, or each subject under each outcome."""

    members: Indices
    """The samples' indices, unit after unit. An excluded sample does not appear."""
    sizes: Indices

    @classmethod
    def from_labels(cls, labels: Indices, included: Mask) -> Self:
        """Make one unit for each label among the included samples."""
        samples = np.flatnonzero(included)
        sizes = np.unique(labels[samples], return_counts=True)[1]
        return cls(samples[np.argsort(labels[samples], kind="stable")], sizes)

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    def sum_samples(self, values: Floats) -> Floats:
        return np.add.reduceat(values.take(self.members, axis=-1), self.starts, axis=-1)

    def average_samples(self, values: Floats) -> Floats:
        """Average as offsets from each unit's first sample, so that rounding cannot break ties."""
        values = np.asarray(values, dtype=np.float64).take(self.members, axis=-1)
        if len(self.sizes) == len(self.members):
            return values
        first = values[..., self.starts]
        offsets = values - np.repeat(first, self.sizes, axis=-1)
        return first + np.add.reduceat(offsets, self.starts, axis=-1) / self.sizes


@dataclass(frozen=True, eq=False)
class Design:
    """The variables of a test, with one row for each experimental unit.

    Attributes
    ----------
    outcome : ndarray
        0 for controls and 1 for cases, or a continuous variable.
    covariates : ndarray or None
        Units x columns. A categorical covariate has an indicator for every level.
    strata : ndarray or None
        Each unit's study, or batch within study, as codes from 0.
    pairs : ndarray or None
        Each unit's subject as codes from 0, if the outcome is compared within subjects.
    depths : ndarray or None
        For a test of counts, each column's total before rare taxa were dropped.
    units : ExperimentalUnits or None
        The samples of each unit. None if each sample is a unit.
    """

    outcome: Floats
    covariates: Floats | None = None
    strata: Indices | None = None
    pairs: Indices | None = None
    depths: Floats | None = None
    units: ExperimentalUnits | None = None

    @property
    def is_binary(self) -> bool:
        return len(np.unique(self.outcome)) == 2

    @property
    def cases(self) -> Mask:
        """Which units have the larger value of a binary outcome."""
        return self.outcome == self.outcome.max()

    @property
    def blocks(self) -> Indices | None:
        """The groups within which units are compared. Pairs are nested in strata."""
        return self.strata if self.pairs is None else self.pairs

    def average_samples(self, values: Floats) -> Floats:
        """Average the last axis from samples to units."""
        return values if self.units is None else self.units.average_samples(values)

    def compute_prevalences(self, counts: Values) -> Floats:
        """Return the proportion of samples in which a row is positive, weighting units equally."""
        weights = np.ones(counts.shape[1])
        if units := self.units:
            weights[:] = 0
            weights[units.members] = np.repeat(1 / units.sizes, units.sizes)
        return (counts > 0) @ weights / len(self.outcome)

    def find_prevalent_taxa(self, counts: Values, min_prevalence: float) -> Mask:
        return self.compute_prevalences(counts) >= min_prevalence - 1e-12

    def build_matrix(self) -> Floats:
        """Build a model matrix of full rank: intercept, outcome, covariates, then blocks.

        Categorical variables have treatment coding, with the first level as the reference.

        >>> Design(np.array([0.0, 1, 0, 1]), strata=np.array([0, 0, 1, 1])).build_matrix()[:, 2]
        array([0., 0., 1., 1.])
        """
        size = len(self.outcome)
        matrix = np.empty((size, 0))
        if self.blocks is not None:
            matrix = make_design_columns(self.blocks.astype(str))[:, 1:]
        for column in () if self.covariates is None else self.covariates.T[::-1]:
            residuals = compute_residuals(column, compute_basis(size, matrix))
            if np.linalg.norm(residuals) > 1e-9 * np.linalg.norm(column):
                matrix = np.column_stack([column, matrix])
        return np.column_stack([np.ones(size), self.outcome, matrix])


def make_design(
    outcome: Variable,
    covariates: Floats | None = None,
    studies: Variable | None = None,
    batches: Variable | None = None,
    subjects: Variable | None = None,
    categorical: bool | None = None,
) -> Design:
    """Make the design from one value for each sample. Batches and subjects are nested in studies.

    Each subject's samples form one unit, or a pair of units where the outcome varies within
    subjects. `categorical` says that `outcome` holds codes; by default, if it has two values.

    >>> make_design([0, 0, 1, 1], studies=list("aaab"), subjects=[1, 1, 2, 2]).outcome
    array([0., 1., 1.])
    """
    y = np.asarray(outcome, dtype=np.float64)
    strata = _combine_labels(studies, batches)
    codes = None if subjects is None else _combine_labels(studies, subjects)
    if subjects is None or codes is None or codes.max() + 1 == len(y):
        return Design(y, covariates, _encode_strata(strata))
    if strata is not None and len(set(zip(codes, strata, strict=True))) > codes.max() + 1:
        # A subject that spans batches has no stratum, so the batches become covariates.
        indicators = make_design_columns(strata.astype(str))
        covariates = indicators if covariates is None else np.hstack([covariates, indicators])
        strata = _combine_labels(studies)
    categorical = len(np.unique(y)) == 2 if categorical is None else categorical
    units, is_paired = _make_units(y, codes, np.asarray(subjects), categorical)
    first = units.members[units.starts]
    return Design(
        outcome=units.average_samples(y),
        covariates=None if covariates is None else units.average_samples(covariates.T).T,
        strata=None if strata is None or is_paired else _encode_strata(strata[first]),
        pairs=encode_groups(codes[first]) if is_paired else None,
        units=units,
    )


def _combine_labels(*variables: Variable | None) -> Indices | None:
    codes = [encode_groups(variable) for variable in variables if variable is not None]
    return np.unique(codes, axis=1, return_inverse=True)[1].ravel() if codes else None


def _encode_strata(labels: Indices | None) -> Indices | None:
    return None if labels is None or np.ptp(labels) == 0 else encode_groups(labels)


def _make_units(
    y: Floats, subjects: Indices, names: Variable, categorical: bool
) -> tuple[ExperimentalUnits, bool]:
    """Return the units, and whether they are paired: whichever design uses more subjects."""
    occasions = subjects * len(y) + encode_groups(y)
    varies = np.bincount(np.unique(occasions) // len(y)) > 1
    first = np.unique(subjects, return_index=True)[1]
    constant = encode_groups(y)[first[~varies]]
    group_sizes = np.bincount(constant, minlength=len(set(y))) if categorical else [len(constant)]
    is_paired = bool(varies.any() and varies.sum() >= min(group_sizes))
    excluded = ~varies if is_paired else varies & categorical
    if excluded.any():
        reason = "one value of the outcome" if is_paired else "samples in several groups"
        log_notice(
            f"Excluded {excluded.sum()} subjects with {reason}, as the test compares "
            f"{'within' if is_paired else 'between'} subjects: "
            f"{format_names(np.asarray(names)[first[excluded]])}."
        )
    elif varies.any() and not is_paired:
        log_notice(f"The outcome varies within {varies.sum()} subjects, and is averaged for each.")
    labels = occasions if is_paired else subjects
    return ExperimentalUnits.from_labels(labels, ~excluded[subjects]), is_paired
