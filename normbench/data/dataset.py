"""Counts with everything that is known about their samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from normbench.data.metadata import Metadata
from normbench.data.table import Floats, Indices, Mask, Selection, Table

OutcomeType = Literal["binary", "multiclass", "continuous"]
Covariate = Floats | tuple[str, ...]
"""One number, or one level, for each sample."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """The variable that is predicted or tested."""

    name: str
    values: Floats
    """For each sample, an index into `levels`, or the value of a continuous variable."""
    levels: tuple[str, ...] = ()
    """The reference (control) level first. Empty for a continuous variable."""

    @property
    def kind(self) -> OutcomeType:
        if not self.levels:
            return "continuous"
        return "binary" if len(self.levels) == 2 else "multiclass"


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table and its sample annotations. Each sequence has one entry for each sample.

    A normalization receives only `table`, `batches`, `covariates` and `differential`.
    """

    table: Table
    batches: Sequence[str] | None = None
    covariates: Mapping[str, Covariate] | None = None
    """The variables whose effects a batch correction preserves."""
    differential: Sequence[str] | frozenset[str] | None = None
    """The truly differential taxa of a simulation, for `oracle`."""
    batch_column: str = "batch"
    """The name of the batch labels in messages."""
    outcome: Outcome | None = None
    studies: Sequence[str] | None = None
    subjects: Sequence[str] | None = None
    metadata: Metadata | None = None
    """All metadata columns, looked up by sample id."""

    def get_outcome(self) -> Outcome:
        assert self.outcome is not None
        return self.outcome

    @property
    def cases(self) -> Mask:
        """Which samples have the second level of a binary outcome."""
        assert self.outcome is not None and self.outcome.kind == "binary"
        return self.outcome.values == 1

    @property
    def subject_ids(self) -> Sequence[str]:
        """Without `subjects`, each sample is its own."""
        return self.subjects or self.table.samples

    @property
    def study_labels(self) -> Sequence[str]:
        """Without `studies`, all samples are one."""
        return self.studies or ("all",) * len(self.table.samples)

    @property
    def batch_labels(self) -> Sequence[str]:
        """Without `batches`, each study is one."""
        return self.batches or self.study_labels

    def take_samples(self, selection: Selection) -> Self:
        """Select samples with their annotations. Every taxon is kept."""
        indices = np.arange(len(self.table.samples))[selection]
        covariates = {
            name: values[indices]
            if isinstance(values, np.ndarray)
            else _take_labels(values, indices)
            for name, values in (self.covariates or {}).items()
        }
        return replace(
            self,
            table=self.table.take_samples(indices),
            batches=self.batches and _take_labels(self.batches, indices),
            covariates=covariates,
            outcome=self.outcome and replace(self.outcome, values=self.outcome.values[indices]),
            studies=self.studies and _take_labels(self.studies, indices),
            subjects=self.subjects and _take_labels(self.subjects, indices),
        )


def _take_labels(labels: Sequence[str], indices: Indices) -> tuple[str, ...]:
    return tuple(labels[index] for index in indices.tolist())
