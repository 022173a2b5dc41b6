"""Permuting a dataset's outcome without changing its design."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from normbench.data.dataset import Dataset, Outcome
from normbench.data.table import Floats, Indices
from normbench.stats.linear import encode_groups


def permute_outcome(dataset: Dataset, rng: Generator) -> Outcome:
    """Permute the outcome among the subjects of each batch, or within a subject where it varies."""
    assert dataset.outcome is not None
    values = dataset.outcome.values
    studies = encode_groups(dataset.study_labels)
    subjects = encode_groups(dataset.subjects or dataset.table.samples)
    _, first, subjects = np.unique(
        subjects + studies * len(values), return_index=True, return_inverse=True
    )
    varies = np.bincount(subjects, values != values[first][subjects]) > 0
    strata = encode_groups(dataset.batches or dataset.study_labels)[first]
    between = _permute_within(values[first], np.where(varies, -1, strata), rng)[subjects]
    within = _permute_within(values, subjects, rng)
    return replace(dataset.outcome, values=np.where(varies[subjects], within, between))


def _permute_within(values: Floats, blocks: Indices, rng: Generator) -> Floats:
    permuted = np.empty_like(values)
    permuted[np.argsort(blocks, kind="stable")] = values[
        np.lexsort((rng.random(len(values)), blocks))
    ]
    return permuted
