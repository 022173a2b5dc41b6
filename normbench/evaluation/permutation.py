"""The variance of an AUC or Spearman's correlation under permutation of the test labels.

Both are chance plus a sum of products of a label weight and a centred rank, so the variance of
their permutation distribution has a closed form, ties included.
"""

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.evaluation.score_matrix import average_present
from normbench.stats.ranks import average_ranks


def compute_null_deviations(scores: Floats, labels: Floats, subjects: Indices, kind: str) -> Floats:
    """Methods x terms: the product of two rows is a covariance under permutation.

    `scores` is columns x methods x iterations x samples, and NaN where a sample was not scored.
    `subjects` numbers each sample's subject from 0. Subjects are exchangeable, and so are the
    samples of one subject: the variance is the sum of these two strata's.
    """
    tested = ~np.isnan(scores).all(axis=(0, 1, 2))
    weights, ranks = np.zeros((len(scores), len(labels))), np.zeros(scores[:, :, 0].shape)
    weights[:, tested] = _compute_label_weights(labels[tested], len(scores), kind)
    ranks[..., tested] = _average_centred_ranks(scores[..., tested], kind)
    sizes = np.bincount(subjects, tested)
    is_present = sizes > 0

    def sum_by_subject(values: Floats) -> Floats:
        return np.apply_along_axis(lambda row: np.bincount(subjects, row), -1, values)

    totals, means = sum_by_subject(weights), sum_by_subject(ranks) / np.maximum(sizes, 1)
    centred = means - means[..., is_present].mean(axis=-1, keepdims=True)
    between = _scale_ranks(totals, centred * is_present, is_present.sum() - 1)
    within = _scale_ranks(
        (weights - (totals / np.maximum(sizes, 1))[:, subjects]) * tested,
        (ranks - means[..., subjects]) * tested,
        tested.sum() - is_present.sum(),
    )
    return np.hstack([between, within])


def _compute_label_weights(labels: Floats, column_count: int, kind: str) -> Floats:
    """Columns x samples. Several classes average the AUCs of those that are present."""
    if kind == "continuous":
        return _normalize_rows(_centre_ranks(labels[None]))
    members = labels == (np.arange(column_count)[:, None] if kind == "multiclass" else [[1]])
    counts = members.sum(axis=1, keepdims=True)
    pair_counts = np.maximum(counts * (len(labels) - counts), 1)
    return (members - counts / len(labels)) / pair_counts / np.count_nonzero(counts)


def _average_centred_ranks(scores: Floats, kind: str) -> Floats:
    """Columns x methods x samples, averaged over the iterations that a method has."""
    ranks = _centre_ranks(np.nan_to_num(scores))
    if kind == "continuous":
        ranks = _normalize_rows(ranks)
    is_absent = np.isnan(scores).any(axis=-1, keepdims=True)
    return np.nan_to_num(average_present(np.where(is_absent, np.nan, ranks), axis=2))


def _centre_ranks(values: Floats) -> Floats:
    ranks = average_ranks(values)
    return ranks - ranks.mean(axis=-1, keepdims=True)


def _normalize_rows(values: Floats) -> Floats:
    norms = np.linalg.norm(values, axis=-1, keepdims=True)
    return values / np.where(norms > 0, norms, 1)


def _scale_ranks(weights: Floats, ranks: Floats, df: int) -> Floats:
    """Multiply by the square root of the weights' covariance between columns."""
    eigenvalues, vectors = np.linalg.eigh(weights @ weights.T / max(df, 1))
    root = vectors * np.sqrt(eigenvalues.clip(0)) @ vectors.T
    return np.einsum("cd,dms->mcs", root, ranks).reshape(ranks.shape[1], -1)
