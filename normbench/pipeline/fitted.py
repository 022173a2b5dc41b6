"""A pipeline whose parameters were all learned from a training table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Indices, Table
from normbench.data.values import count_nonzero, reindex_rows
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.pipeline.base import format_label
from normbench.pipeline.data import MethodInput, Normalized
from normbench.pipeline.steps import Step, check_step_memory


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """The steps and their models, without sample ids. Every output has exactly the rows `taxa`."""

    steps: Sequence[Step]
    models: Sequence[Any]
    taxa: tuple[str, ...]
    seed: int

    @property
    def label(self) -> str:
        return "+".join(format_label(step.method) for step in self.steps if not step.implied)

    @property
    def needs_batch(self) -> bool:
        return any(step.method.needs_batch for step in self.steps)

    @property
    def holds_profiles(self) -> list[str]:
        """The methods whose models hold the values of individual training samples."""
        return [
            step.method.name
            for step, model in zip(self.steps, self.models, strict=True)
            if step.method.holds_profiles or (step.method.needs_batch and _has_profiles(model))
        ]

    def transform(self, dataset: Dataset) -> Normalized:
        data = align_taxa(dataset, self.taxa, self.seed)
        for step, model in zip(self.steps, self.models, strict=True):
            data = step.transform(data, model)
        return data.to_result(dataset.table)


def _has_profiles(model: Any) -> bool:
    return isinstance(model, dict) and "profiles" in model


def fit_steps(
    steps: Sequence[Step], train: Dataset, seed: int, reference_batch: str | None
) -> tuple[FittedPipeline, Normalized]:
    data, models = prepare_training(train, seed, reference_batch), []
    check_step_memory(steps, data)
    for step in steps:
        model, data = step.fit_transform(data)
        models.append(model)
    return FittedPipeline(steps, models, data.taxa, seed), data.to_result(train.table)


def sort_by_id(dataset: Dataset) -> Dataset:
    """Order samples and taxa as a benchmark does: ties and random draws depend on positions."""
    dataset = dataset.take_samples(np.argsort(dataset.table.samples, kind="stable"))
    return replace(dataset, table=dataset.table.take_taxa(np.argsort(dataset.table.taxa)))


def restore_order(result: Normalized, original: Table, restore_samples: bool) -> Normalized:
    """Undo `sort_by_id(original)` in a result's taxa and, for its own result, in its samples."""
    rows = _match_rows(result.table.taxa, original.taxa)[1]
    table = result.table.take_taxa(rows)
    if restore_samples:
        return Normalized(table.take_samples(np.argsort(original.samples, kind="stable").argsort()))
    members = None if result.reference_set is None else result.reference_set[rows]
    scores = None if result.reference_scores is None else result.reference_scores[rows]
    return replace(result, table=table, reference_set=members, reference_scores=scores)


def prepare_training(train: Dataset, seed: int, reference_batch: str | None) -> MethodInput:
    """Drop the taxa without reads, and choose the reference batch."""
    train = replace(train, table=train.table.drop_absent_taxa())
    data = MethodInput.from_dataset(train, seed, reference_batch)
    return replace(data, batches=data.batches.with_default_reference())


def align_taxa(dataset: Dataset, training_taxa: tuple[str, ...], seed: int) -> MethodInput:
    """Reindex a table to the training taxa, followed by its other taxa with reads."""
    data, known_count = MethodInput.from_dataset(dataset, seed), len(training_taxa)
    if data.taxa == training_taxa:
        return data
    shared, targets, unseen = _match_rows(training_taxa, data.taxa)
    if not shared.size:
        raise InputError(
            f"{data.name} shares no taxon with the training table: it has "
            f"{format_names(data.taxa, 3)}, and training has {format_names(training_taxa, 3)}."
        )
    unseen = unseen[count_nonzero(data.matrix[unseen], axis=1) > 0]
    rows = np.concatenate([np.full(known_count, -1), unseen])
    rows[targets] = shared
    taxa = training_taxa + tuple(data.taxa[row] for row in unseen.tolist())
    return replace(data, matrix=reindex_rows(data.matrix, rows), taxa=taxa, known_count=known_count)


def report_unseen_taxa(table: Table, training_taxa: tuple[str, ...]) -> None:
    """Log the taxa of `table` that the output omits."""
    rows = _match_rows(training_taxa, table.taxa)[2]
    if rows.size:
        fraction = table.matrix[rows].sum() / (table.totals.sum() or 1)
        log_notice(
            f"{table.name}: left out {rows.size} of {len(table.taxa)} taxa, with {fraction:.1%} of "
            f"the reads, that training lacks: {format_names(table.taxa[row] for row in rows)}."
        )


@lru_cache(maxsize=64)
def _match_rows(training_taxa: tuple[str, ...], taxa: tuple[str, ...]) -> tuple[Indices, ...]:
    """Return the rows of `taxa` that training has, their rows there, and the other rows."""
    training_rows = {taxon: row for row, taxon in enumerate(training_taxa)}
    targets = np.array([training_rows.get(taxon, -1) for taxon in taxa], dtype=np.intp)
    shared = np.flatnonzero(targets >= 0)
    return shared, targets[shared], np.flatnonzero(targets < 0)
