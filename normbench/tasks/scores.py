"""The metrics of predictions."""

import numpy as np

from normbench.data.dataset import Outcome
from normbench.data.table import Floats, Mask
from normbench.stats.ranks import average_ranks

THRESHOLD = 0.5
"""A sample is called a case at a score above this."""

METRICS = ("auc", "accuracy", "sensitivity", "specificity", "balanced_accuracy", "auprc")
METRICS_BY_OUTCOME_TYPE = {
    "binary": METRICS,
    "multiclass": ("auc", "accuracy", "balanced_accuracy", "auprc"),
    "continuous": ("spearman", "rmse", "mae", "r2"),
}


def compute_weighted_metric(name: str, labels: Mask, scores: Floats, weights: Floats) -> Floats:
    """One metric for each row of `weights` (resamples x samples); NaN where a class is missing.

    AUC counts a tie as one half and is never flipped. `auprc` is average precision.

    >>> labels, scores = np.array([False, True, False, True]), np.array([0.1, 0.4, 0.4, 0.9])
    >>> compute_weighted_metric("auc", labels, scores, np.ones((1, 4))).tolist()
    [0.875]
    """
    labels = np.asarray(labels, dtype=bool)
    with np.errstate(invalid="ignore", divide="ignore"):
        if name in ("auc", "auprc"):
            return _compute_area(name, labels, scores, weights)
        correct = (scores > THRESHOLD) == labels
        if name == "accuracy":
            return weights @ correct / weights.sum(axis=1)
        sensitivity = weights @ (correct & labels) / (weights @ labels)
        specificity = weights @ (correct & ~labels) / (weights @ ~labels)
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "balanced_accuracy": (sensitivity + specificity) / 2,
    }[name]


def compute_metrics(labels: Mask, scores: Floats) -> dict[str, float]:
    weights = np.ones((1, len(labels)))
    return {
        name: float(compute_weighted_metric(name, labels, scores, weights)[0]) for name in METRICS
    }


def compute_outcome_metrics(outcome: Outcome, scores: Floats) -> dict[str, float]:
    """The metrics of any outcome type. For several classes, `scores` is classes x samples."""
    if outcome.kind == "binary":
        return compute_metrics(outcome.values == 1, scores)
    if outcome.kind == "continuous":
        errors = scores - outcome.values
        return {
            "spearman": float(correlate_ranks(scores[None], outcome.values)[0]),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.mean(np.abs(errors))),
            "r2": float(1 - np.mean(errors**2) / outcome.values.var()),
        }
    present = np.unique(outcome.values).astype(int)
    by_class = [compute_metrics(outcome.values == code, scores[code]) for code in present]
    is_correct = scores.argmax(axis=0) == outcome.values
    recalls = [is_correct[outcome.values == code].mean() for code in present]
    return {
        "auc": float(np.mean([metrics["auc"] for metrics in by_class])),
        "accuracy": float(is_correct.mean()),
        "balanced_accuracy": float(np.mean(recalls)),
        "auprc": float(np.mean([metrics["auprc"] for metrics in by_class])),
    }


def correlate_ranks(rows: Floats, values: Floats) -> Floats:
    """Spearman's r of each row with `values`; 0 for a constant row."""
    ranks = average_ranks(np.vstack([values, rows])) - (len(values) + 1) / 2
    norms = np.linalg.norm(ranks, axis=1)
    return ranks[1:] @ ranks[0] / np.maximum(norms[1:] * norms[0], 1e-300)


def _compute_area(name: str, labels: Mask, scores: Floats, weights: Floats) -> Floats:
    order = np.argsort(-scores, kind="stable")
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    ordered = weights[:, order]
    cases = np.add.reduceat(ordered * labels[order], starts, axis=1)
    controls = np.add.reduceat(ordered, starts, axis=1) - cases
    true_positives = cases.cumsum(axis=1)
    if name == "auc":
        return (controls * (true_positives - cases / 2)).sum(axis=1) / (
            true_positives[:, -1] * controls.sum(axis=1)
        )
    called = true_positives + controls.cumsum(axis=1)
    return (
        np.where(cases > 0, cases * true_positives / called, 0).sum(axis=1) / true_positives[:, -1]
    )
