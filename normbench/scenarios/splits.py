"""Labelled training and test datasets: what the prediction task scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Indices, Mask, Table
from normbench.scenarios.base import Labels
from normbench.seeds import derive_seed, make_generator

FOLD_COUNT = 5


@dataclass(frozen=True)
class Split:
    train: Dataset
    tests: Sequence[Dataset]
    """One for each part."""
    seed: int
    """Of all that is fitted; it depends on neither the method nor the test tables."""


@dataclass(frozen=True)
class Splits:
    """A work item's data. The predictions of several splits (a study's folds) are pooled."""

    splits: Sequence[Split]
    parts: Sequence[Labels] = ({},)
    min_prevalence: float = 0.0
    keep_predictions: bool = False
    cross_validated: Dataset | None = None
    """The study whose folds the splits are."""
    control_features: Mapping[str, Table] = field(default_factory=dict)
    """By control name, the metadata that its model sees, as features x samples."""
    disease_taxa: Sequence[tuple[str, str, str]] = ()
    """A simulation's truth: study, taxon and direction."""


def take_cohort(dataset: Dataset, keep: Mask, name: str | None = None) -> Dataset:
    """Select samples, on the taxa that have reads in them."""
    cohort = dataset.take_samples(keep)
    table = cohort.table.drop_absent_taxa()
    return replace(cohort, table=Table(table.values, table.taxa, table.samples, name or table.name))


def split_folds(cohort: Dataset, seed: int) -> list[Split]:
    """Cross-validate by subject, stratified by class and batch."""
    folds = _assign_folds(cohort, make_generator(seed, "folds"))
    return [
        Split(
            take_cohort(cohort, folds != fold),
            [take_cohort(cohort, folds == fold)],
            derive_seed(seed, "fold", fold),
        )
        for fold in np.unique(folds)
    ]


def _bin_values(values: Floats) -> Indices:
    """Quintiles stand in for the classes of a continuous outcome."""
    return np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values)


def _assign_folds(cohort: Dataset, rng: np.random.Generator) -> Indices:
    """Subjects, the largest first, go where their stratum is scarcest, and then their class."""
    _, subject, sizes = np.unique(cohort.subject_ids, return_inverse=True, return_counts=True)
    batch = np.unique(cohort.batch_labels, return_inverse=True)[1]
    outcome = cohort.get_outcome()
    classes = outcome.values.astype(int) if outcome.levels else _bin_values(outcome.values)
    counts = np.zeros((len(sizes), batch.max() + 1, classes.max() + 1))
    np.add.at(counts, (subject, batch, classes), 1)
    order = rng.permutation(len(sizes))
    totals = np.zeros((FOLD_COUNT, *counts.shape[1:]))
    folds = np.zeros(len(sizes), dtype=np.intp)
    for index in order[np.argsort(-sizes[order], kind="stable")]:
        in_class = totals.sum(axis=1) @ counts[index].sum(axis=0)
        in_stratum = (totals * counts[index]).sum(axis=(1, 2))
        folds[index] = np.lexsort((totals.sum(axis=(1, 2)), in_class, in_stratum))[0]
        totals[folds[index]] += counts[index]
    return folds[subject]
