"""Control experiments: modified copies of a work item's data, and models without taxa."""

from dataclasses import replace

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Table
from normbench.scenarios.splits import Split, Splits, split_folds, take_cohort
from normbench.seeds import make_generator


def shuffle_labels(data: Splits) -> Splits:
    """Permute outcomes within each study and batch: an AUC above 0.5 is confounding or a leak.

    A sample has one permuted outcome wherever it appears, or a leak would not show.
    """
    study, seed = data.cross_validated, data.splits[0].seed
    if study is not None and len(set(study.batch_labels)) > 1:
        # One fold may hold too few samples of a batch to permute, so the folds are drawn anew.
        study = _replace_outcome(study, _permute_outcome(study, seed))
        return replace(data, splits=split_folds(study, seed), cross_validated=study)
    labels: dict[str, float] = {}

    def relabel_cohort(cohort: Dataset, seed: int) -> Dataset:
        pairs = zip(cohort.table.samples, _permute_outcome(cohort, seed), strict=True)
        return _replace_outcome(cohort, np.array([labels.setdefault(*pair) for pair in pairs]))

    # Test cohorts first, so that the folds of a study stay stratified.
    tests = [[relabel_cohort(test, split.seed) for test in split.tests] for split in data.splits]
    splits = [
        Split(relabel_cohort(split.train, split.seed), cohorts, split.seed)
        for split, cohorts in zip(data.splits, tests, strict=True)
    ]
    return replace(data, splits=splits)


def _replace_outcome(cohort: Dataset, values: Floats) -> Dataset:
    return replace(cohort, outcome=replace(cohort.get_outcome(), values=values))


def _permute_outcome(cohort: Dataset, seed: int) -> Floats:
    """A subject's samples keep one outcome between them, as in the real data."""
    rng = make_generator(seed, "shuffled labels", cohort.table.name)
    subjects = np.unique(cohort.subject_ids, return_inverse=True)[1]
    values = cohort.get_outcome().values
    keys = len(values) * subjects + np.unique(values, return_inverse=True)[1]
    _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
    values, batches = values[first], np.array(cohort.batch_labels)[first]
    for batch in np.unique(batches):
        values[batches == batch] = rng.permutation(values[batches == batch])
    return values[unit]


def thin_test_cohorts(data: Splits, prevalence: float) -> Splits:
    """Subsample each test cohort, before any normalization, to this proportion of cases."""
    splits = [
        replace(split, tests=[_thin_cohort(test, prevalence, split.seed) for test in split.tests])
        for split in data.splits
    ]
    study = data.cross_validated
    if study is not None:
        kept = [sample for split in splits for sample in split.tests[0].table.samples]
        study = take_cohort(study, np.isin(study.table.samples, kept))
    return replace(data, splits=splits, cross_validated=study)


def _thin_cohort(cohort: Dataset, prevalence: float, seed: int) -> Dataset:
    rng = make_generator(seed, "case share", cohort.table.name, prevalence)
    groups = (np.flatnonzero(cohort.cases), np.flatnonzero(~cohort.cases))
    size = min(len(groups[0]) / prevalence, len(groups[1]) / (1 - prevalence))
    keep = np.zeros(len(cohort.cases), dtype=bool)
    for samples, fraction in zip(groups, (prevalence, 1 - prevalence), strict=True):
        keep[rng.permutation(samples)[: max(1, round(size * fraction))]] = True
    return take_cohort(cohort, keep)


def score_features(train: Dataset, test: Dataset, features: Table) -> Floats:
    """Score test samples by a ridge regression on a few standardized features.

    The training outcome and features are centred within studies, so the model gains nothing from
    recognizing a study.
    """
    index = {sample: column for column, sample in enumerate(features.samples)}
    known, new = (features.values[:, [index[s] for s in d.table.samples]].T for d in (train, test))
    new = new - known.mean(axis=0)
    outcome = train.get_outcome()
    is_multiclass = outcome.kind == "multiclass"
    targets = (
        np.eye(len(outcome.levels))[outcome.values.astype(int)] if is_multiclass else outcome.values
    )
    centred = np.column_stack([known, targets])
    studies = np.array(train.study_labels)
    for study in np.unique(studies):
        centred[studies == study] -= centred[studies == study].mean(axis=0)
    spread = centred[:, : known.shape[1]].std(axis=0)
    scale = np.where(spread > 1e-12, spread, np.inf)
    design = centred[:, : known.shape[1]] / scale
    weights = np.linalg.solve(
        design.T @ design + np.eye(len(scale)), design.T @ centred[:, len(scale) :]
    )
    effects = ((new / scale) @ weights).T
    if outcome.kind == "continuous":
        return outcome.values.mean() + effects[0]
    scores = 0.5 + np.arctan(np.pi * effects) / np.pi
    return scores / scores.sum(axis=0) if is_multiclass else scores[0]
