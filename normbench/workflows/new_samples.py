"""Loading new samples for a trained model, and checking that they resemble its training data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from normbench.data.annotation import require_metadata
from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Table
from normbench.data.values import sum_rows
from normbench.errors import InputError, collect_notices, log_notice
from normbench.formatting import format_names
from normbench.io import infer_units, load_dataset, match_taxa

_MAX_UNSEEN_FRACTION = 0.5
_MIN_COVERAGE, _LOW_COVERAGE = 0.5, 0.8
_MIN_SAMPLES_FOR_REFUSAL = 5  # fewer samples may lack most taxa by themselves


@dataclass(frozen=True)
class TrainingSummary:
    """What new samples are checked against. It describes no single sample."""

    taxa: tuple[str, ...]
    prevalence: Floats
    """Each taxon's prevalence in the training study where it is lowest."""
    units: str
    level: str | None
    """The taxonomic rank that was read."""

    @classmethod
    def from_cohort(cls, cohort: Dataset, level: str | None) -> Self:
        present, studies = cohort.table.values > 0, np.array(cohort.study_labels)
        by_study = [present[:, studies == study].mean(axis=1) for study in np.unique(studies)]
        return cls(cohort.table.taxa, np.min(by_study, axis=0), infer_units(cohort.table), level)

    def load_samples(
        self,
        counts: Any,
        metadata: Any = None,
        batch: str | Sequence[str] | None = None,
        allow_missing_taxa: bool = False,
        **table_options: Any,
    ) -> Dataset:
        """Read new samples, spell their taxa as in training, and refuse a table that differs."""
        table_options["level"] = table_options.get("level") or self.level
        dataset = load_dataset(counts, metadata, **table_options)
        table = match_taxa(self._orient_table(dataset.table), self.taxa)
        table.require_reads()
        self._check_unseen_taxa(table)
        self._check_missing_taxa(table, allow_missing_taxa)
        if not batch:
            return Dataset(table)
        columns = [batch] if isinstance(batch, str) else batch
        labels = [require_metadata(dataset, "batch").get_values(c, table.samples) for c in columns]
        batches = tuple(map("/".join, zip(*labels, strict=True)))
        return Dataset(table, batches, batch_column="/".join(columns))

    def _orient_table(self, table: Table) -> Table:
        known = set(self.taxa)
        if not known.isdisjoint(table.taxa) or known.isdisjoint(table.samples):
            return table
        log_notice(f"{table.name}: read with samples in rows, because its columns are taxa.")
        return Table(np.ascontiguousarray(table.values.T), table.samples, table.taxa, table.name)

    def compute_unseen_fractions(self, table: Table) -> Floats:
        """Each sample's proportion of reads in taxa that training lacked."""
        known = set(self.taxa)
        is_unseen = np.array([taxon not in known for taxon in table.taxa])
        return sum_rows(table.matrix, is_unseen) / table.totals

    def _check_unseen_taxa(self, table: Table) -> None:
        unseen = self.compute_unseen_fractions(table)
        if (unseen == 1).all():
            raise InputError(
                f"{table.name}: shares no taxon with the training cohorts. It has "
                f"{format_names(table.taxa, 3)}; they have {format_names(self.taxa, 3)}.\n"
                "Use the same taxon names and rank, and `samples_in_rows` if each row is a sample."
            )
        if (is_foreign := unseen > _MAX_UNSEEN_FRACTION).any():
            log_notice(
                f"Most reads of {format_names(np.array(table.samples)[is_foreign])} are in taxa "
                "that the training cohorts lack, so their results mean little."
            )

    def _check_missing_taxa(self, table: Table, is_allowed: bool) -> None:
        """A taxon without a row counts as absent, which is wrong if the table was filtered."""
        count, listed = len(table.samples), set(table.taxa)
        missing = np.array([taxon not in listed for taxon in self.taxa])
        expected = 1 - (1 - self.prevalence) ** count  # the chance of reads in some new sample
        coverage = 1 - expected[missing].sum() / (expected.sum() or 1)
        is_small = count < _MIN_SAMPLES_FOR_REFUSAL
        if coverage >= (_MIN_COVERAGE if is_small else _LOW_COVERAGE):
            return
        commonest = np.array(self.taxa)[missing][np.argsort(-expected[missing], kind="stable")]
        message = (
            f"{table.name}: has {(~missing).sum()} of the {len(self.taxa)} training taxa, and "
            f"lacks {1 - coverage:.0%} of those expected in {count} samples, such as "
            f"{format_names(commonest, 3)}. A taxon without a row counts as absent, so the results "
            "are wrong if the table was filtered or made with another database."
        )
        if coverage < _MIN_COVERAGE and not (is_small or is_allowed):
            raise InputError(
                f"{message}\nUse the whole table, or pass `allow_missing_taxa` if they are absent."
            )
        log_notice(message)

    def check_units(self, new: Dataset, normalize: Callable[[Dataset], Floats]) -> None:
        """Refuse other units than training's, unless rescaling leaves the normalized values."""
        units = infer_units(new.table)
        if units == self.units:
            return
        difference = f"{new.table.name} holds {units}, and the training data held {self.units}"
        rescaled = replace(new, table=new.table.with_values(new.table.matrix * 1024))
        with collect_notices():
            is_invariant = np.allclose(normalize(new), normalize(rescaled), rtol=1e-6, atol=1e-12)
        if not is_invariant:
            raise InputError(
                f"{difference}. This normalization depends on the units.\nProvide {self.units}, or "
                "train with a method that starts from proportions, such as tss or log."
            )
        log_notice(f"{difference}; this normalization gives the same values for both.")


def apply_in_id_order(function: Callable[[Dataset], Floats], new: Dataset) -> Floats:
    """Sort as a benchmark does, since some methods break ties by position, and then sort back."""
    order = np.argsort(new.table.samples)
    table = new.table.take_taxa(np.argsort(new.table.taxa)).drop_absent_taxa()
    return function(replace(new, table=table).take_samples(order))[..., order.argsort()]
