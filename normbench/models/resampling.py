"""Bootstrap samples and cross-validation folds, both by subject."""

from typing import Any

import numpy as np

from normbench.data.table import Floats, Indices, Mask
from normbench.seeds import make_generator


def draw_bags(subjects: Indices, eligible: Mask, tree_count: int, rng: np.random.Generator) -> Any:
    """Trees x samples: how often each sample's subject is drawn among the `eligible` ones."""
    pool = np.flatnonzero(np.bincount(subjects, eligible))
    draws = pool[rng.integers(len(pool), size=(tree_count, len(pool)))]
    return _count_draws(draws, int(subjects.max()) + 1).take(subjects, axis=1)


def draw_balanced_bags(
    subjects: Indices,
    classes: Floats,
    strata: Indices,
    eligible: Mask,
    tree_count: int,
    rng: np.random.Generator,
) -> Any:
    """Trees x samples: bootstrap counts that balance the classes present in each stratum.

    Each class draws the smallest of their subject counts; a stratum with one class draws nothing.
    A drawn subject contributes one of its samples at random, so the samples are balanced too.
    """
    draws = []
    for stratum in np.unique(strata[eligible]):
        samples = np.flatnonzero(eligible & (strata == stratum))
        pools = [samples[classes[samples] == value] for value in np.unique(classes[samples])]
        size = tree_count, min(len(np.unique(subjects[pool])) for pool in pools)
        if len(pools) > 1:
            draws += [_draw_by_subject(pool, subjects, size, rng) for pool in pools]
    if not draws:
        return draw_bags(subjects, eligible, tree_count, rng)
    return _count_draws(np.hstack(draws), len(classes))


def _draw_by_subject(
    samples: Indices, subjects: Indices, size: tuple[int, int], rng: np.random.Generator
) -> Indices:
    samples = samples[np.argsort(subjects[samples], kind="stable")]
    _, starts, counts = np.unique(subjects[samples], return_index=True, return_counts=True)
    drawn = rng.integers(len(starts), size=size)
    return samples[starts[drawn] + rng.integers(counts[drawn])]


def _count_draws(draws: Indices, item_count: int) -> Any:
    """How often each row of `draws` contains each of 0 to `item_count` - 1."""
    offsets = item_count * np.arange(len(draws))[:, None]
    counts = np.bincount((draws + offsets).ravel(), minlength=len(draws) * item_count)
    return counts.reshape(len(draws), item_count).astype(np.uint8)


def make_folds(subjects: Indices, targets: Floats, seed: int, fold_count: int = 10) -> list[Mask]:
    """Each fold's held-out samples: shuffled subjects, sorted by target, assigned round-robin."""
    means = np.bincount(subjects, targets) / np.bincount(subjects)
    order = np.lexsort((make_generator(seed, "folds").random(len(means)), means))
    folds = np.argsort(order)[subjects] % fold_count
    return [folds == fold for fold in np.unique(folds)]
