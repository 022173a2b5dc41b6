"""How much each test subject moves each score: the subject bootstrap, in closed form.

Resampling subjects gives each one a random weight. To first order a score changes by the sum
of those weights times the subjects' *influences*, its derivatives with respect to them, so its
bootstrap variance is the sum of their squares (the infinitesimal jackknife; for the AUC this
is DeLong's variance). That takes one sort for each set of predictions instead of a thousand
resamples, and has no Monte Carlo error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from normbench.data.table import Floats, Indices, Mask
from normbench.evaluation.outcomes import (
    StudySize,
    get_class_counts,
    get_outcome_type,
    list_score_columns,
)
from normbench.evaluation.permutation import compute_null_deviations
from normbench.evaluation.score_matrix import average_present, cache_by_run
from normbench.store.reader import Run
from normbench.tasks.scores import THRESHOLD


@dataclass(frozen=True)
class StudyInfluence:
    """One test study's subjects."""

    name: str
    conditions: Indices
    """The conditions that test on it, as indices into `run.conditions`."""
    by_metric: dict[str, Floats]
    """Conditions x methods x subjects: products of two rows sum to a covariance."""
    size: StudySize
    null_deviations: Floats
    """Conditions x methods x terms: likewise, for the signal metric under permuted labels."""


@cache_by_run
def compute_influences(run: Run) -> list[StudyInfluence]:
    """For each test study; empty if the run has no predictions."""
    return [] if run.read_table("predictions") is None else [*_iterate_studies(run)]


def get_study_sizes(run: Run) -> dict[str, StudySize]:
    """Of each test study: from its subjects, or without predictions, from its samples."""
    if studies := compute_influences(run):
        return {study.name: study.size for study in studies}
    tested = set(run.conditions["test"])
    return {
        row["study"]: StudySize.from_counts(get_class_counts(row))
        for row in run.manifest.details.get("studies", ())
        if row["study"] in tested
    }


def _iterate_studies(run: Run) -> Iterator[StudyInfluence]:
    condition, method = run.locate_table("predictions")
    test, studies = pd.factorize(run.conditions["test"])
    for study in range(len(studies)):
        rows = np.flatnonzero(np.isin(condition, np.flatnonzero(test == study)) & (method >= 0))
        if influence := _compute_study_influence(run, rows):
            yield influence


def _compute_study_influence(run: Run, rows: Indices) -> StudyInfluence | None:
    """From these rows of the predictions."""
    table = run.read_table("predictions")
    assert table is not None
    condition, method = (indices[rows] for indices in run.locate_table("predictions"))
    condition, conditions = pd.factorize(condition)
    iteration, iterations = pd.factorize(table["iteration"].to_numpy()[rows])
    _, first, sample = np.unique(
        table["sample"].array.codes[rows], return_index=True, return_inverse=True
    )
    kind, labels = get_outcome_type(run), table["label"].to_numpy()[rows[first]]
    if len(np.unique(labels)) < 2:
        return None
    columns = list_score_columns(run)
    shape = (len(conditions), len(columns), len(run.methods), len(iterations), len(first))
    scores = np.full(shape, np.nan)
    for index, column in enumerate(columns):
        scores[condition, index, method, iteration, sample] = table[column].to_numpy()[rows]
    classes = np.zeros(len(labels)) if kind == "continuous" else labels
    subject = pd.factorize(table["subject"].array.codes[rows[first]])[0]
    subjects = _SubjectStrata(subject, classes)
    by_condition = [_average_test_sets(block, labels, subject, kind) for block in scores]
    stacked = {name: np.stack([block[name] for block in by_condition]) for name in by_condition[0]}
    null = stacked.pop("null")
    by_metric = {name: subjects.sum_by_subject(values) for name, values in stacked.items()}
    name = run.conditions["test"].iloc[conditions[0]]
    return StudyInfluence(name, conditions, by_metric, StudySize.from_counts(subjects.counts), null)


def _average_test_sets(
    scores: Floats, labels: Floats, subjects: Indices, kind: str
) -> dict[str, Floats]:
    """One condition's influences and `null` deviations, averaged over its iterations.

    With `test_case_share`, iterations test different samples.
    """
    is_scored = ~np.isnan(scores[0])
    has_iteration = is_scored.any(axis=-1)
    fractions = has_iteration / np.maximum(has_iteration.sum(axis=1, keepdims=True), 1)
    test_sets = pd.Series([mask.tobytes() for mask in is_scored.any(axis=0)])
    totals: dict[str, Floats] = {}
    for iterations in test_sets.groupby(test_sets).indices.values():
        if (weights := fractions[:, iterations].sum(axis=1, keepdims=True)).any():
            block = scores[:, :, iterations]
            means = _average_influences(block, labels, kind)
            means["null"] = compute_null_deviations(block, labels, subjects, kind)
            totals = {name: totals.get(name, 0) + weights * means[name] for name in means}
    return totals


def _average_influences(scores: Floats, labels: Floats, kind: str) -> dict[str, Floats]:
    """Methods x samples, averaged over the iterations that a method has."""
    tested = ~np.isnan(scores).all(axis=(0, 1, 2))  # not those of subjects that were trained on
    absent = np.isnan(scores[0][..., tested]).any(axis=-1, keepdims=True)
    influences = SAMPLE_INFLUENCES[kind](np.nan_to_num(scores[..., tested]), labels[tested])
    means = {name: np.zeros((scores.shape[1], len(labels))) for name in influences}
    for name, values in influences.items():
        means[name][:, tested] = np.nan_to_num(average_present(np.where(absent, np.nan, values), 1))
    return means


class _SubjectStrata:
    """Subjects are resampled whole, within strata of those who have the same set of classes."""

    def __init__(self, subject: Indices, classes: Floats) -> None:
        column = pd.factorize(classes)[0]
        self.order = np.argsort(subject, kind="stable")
        self.starts = np.unique(subject[self.order], return_index=True)[1]
        has_class = np.zeros((len(self.starts), column.max() + 1), dtype=bool)
        has_class[subject, column] = True
        self.strata = np.unique(has_class, axis=0, return_inverse=True)[1].ravel()
        self.counts = has_class.sum(axis=0)

    def sum_by_subject(self, by_sample: Floats) -> Floats:
        by_subject = np.add.reduceat(by_sample[..., self.order], self.starts, axis=-1)
        for stratum in np.unique(self.strata):
            members = by_subject[..., self.strata == stratum]
            if (size := members.shape[-1]) > 1:
                centred = members - members.mean(axis=-1, keepdims=True)
                by_subject[..., self.strata == stratum] = centred * np.sqrt(size / (size - 1))
        return by_subject


def _compute_binary_influences(columns: Floats, labels: Floats) -> dict[str, Floats]:
    [scores], cases = columns, labels == 1
    correct = ((scores > THRESHOLD) == cases).astype(float)
    sensitivity, specificity = (
        _compute_mean_influence(correct, cases),
        _compute_mean_influence(correct, ~cases),
    )
    auc, auprc = _compute_curve_influences(scores, cases)
    return {
        "auc": auc,
        "accuracy": _centre_values(correct),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "auprc": auprc,
    }


def _compute_multiclass_influences(columns: Floats, labels: Floats) -> dict[str, Floats]:
    """All but the accuracy are means over the classes that are present."""
    members = {level: labels == level for level in np.unique(labels).astype(int)}
    correct = (columns.argmax(axis=0) == labels).astype(float)
    curves = [_compute_curve_influences(columns[level], mask) for level, mask in members.items()]
    recalls = [_compute_mean_influence(correct, mask) for mask in members.values()]
    auc, auprc = np.mean(curves, axis=0)
    return {
        "auc": auc,
        "accuracy": _centre_values(correct),
        "balanced_accuracy": np.mean(recalls, axis=0),
        "auprc": auprc,
    }


def _compute_continuous_influences(columns: Floats, labels: Floats) -> dict[str, Floats]:
    """An influence is NaN where its metric is undefined, as for constant predictions."""
    errors, squares = columns[0] - labels, (labels - labels.mean()) ** 2
    mse = (errors**2).mean(axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "spearman": _compute_spearman_influence(columns[0], labels),
            "rmse": _centre_values(errors**2) / (2 * np.sqrt(mse)),
            "mae": _centre_values(np.abs(errors)),
            "r2": _centre_values(mse / squares.mean() * squares - errors**2) / squares.mean(),
        }


SAMPLE_INFLUENCES = {
    "binary": _compute_binary_influences,
    "multiclass": _compute_multiclass_influences,
    "continuous": _compute_continuous_influences,
}
"""Each metric's derivative with respect to each sample's weight. The scores' first axis is
`list_score_columns`, and their last the samples."""


def _compute_spearman_influence(scores: Floats, labels: Floats) -> Floats:
    """A sample's weight also moves the rank of every sample above it."""
    labels, ones = np.broadcast_to(labels, scores.shape), np.ones(scores.shape)
    u, v = 0.5 - _average_above(scores, ones), 0.5 - _average_above(labels, ones)
    uu, vv, uv = (product.mean(axis=-1, keepdims=True) for product in (u * u, v * v, u * v))
    of_uv = u * v + _average_above(scores, v) + _average_above(labels, u)
    of_uu, of_vv = u * u + 2 * _average_above(scores, u), v * v + 2 * _average_above(labels, v)
    return _centre_values(of_uv - uv / 2 * (of_uu / uu + of_vv / vv)) / np.sqrt(uu * vv)


def _average_above(keys: Floats, values: Floats) -> Floats:
    """For each sample, the sum of the values with a higher key, over n. A tie counts half."""
    order = np.argsort(keys, axis=-1)
    bounds = _find_tie_bounds(np.take_along_axis(keys, order, axis=-1))
    below, up_to = _sum_before(np.take_along_axis(values, order, axis=-1), *bounds)
    above = values.sum(axis=-1, keepdims=True) - (below + up_to) / 2
    return np.take_along_axis(above, np.argsort(order, axis=-1), axis=-1) / keys.shape[-1]


def _centre_values(values: Floats) -> Floats:
    """The influences on the mean of all the values."""
    return (values - values.mean(axis=-1, keepdims=True)) / values.shape[-1]


def _compute_mean_influence(values: Floats, members: Mask) -> Floats:
    """The influences on the mean of the members' values."""
    weights = members / members.sum(axis=-1, keepdims=True)
    return weights * (values - (weights * values).sum(axis=-1, keepdims=True))


def _compute_curve_influences(scores: Floats, cases: Mask) -> tuple[Floats, Floats]:
    """The influences on the AUC and on the average precision."""
    order = np.argsort(scores, axis=-1)
    start, stop = _find_tie_bounds(np.take_along_axis(scores, order, axis=-1))
    is_case, size, case_count = cases[order], len(cases), cases.sum()

    cases_below, cases_up_to = _sum_before(is_case, start, stop)
    beaten_cases = (cases_below + cases_up_to) / 2  # a tie counts half
    beaten_controls = (start + stop) / 2 - beaten_cases
    auc = _compute_mean_influence(beaten_controls / (size - case_count), is_case)
    auc -= _compute_mean_influence(beaten_cases / case_count, ~is_case)

    # A sample also enters the precision at every case that scores no higher than it does.
    precision = (case_count - cases_below) / (size - start)
    weights = is_case / (size - start) / case_count
    [gained] = _sum_before(weights, stop)
    [diluted] = _sum_before(weights * precision, stop)
    auprc = _compute_mean_influence(precision, is_case) + is_case * gained - diluted

    inverse_order = np.argsort(order, axis=-1)
    return np.take_along_axis(auc, inverse_order, axis=-1), np.take_along_axis(
        auprc, inverse_order, axis=-1
    )


def _find_tie_bounds(ordered: Floats) -> tuple[Indices, Indices]:
    """Where each sorted value's run of equals starts, and where it stops (exclusive)."""
    size = ordered.shape[-1]
    positions = np.arange(size)
    opens = np.diff(ordered, axis=-1, prepend=-np.inf) != 0
    closes = np.roll(opens, -1, axis=-1)
    start = np.maximum.accumulate(np.where(opens, positions, 0), axis=-1)
    stop = np.minimum.accumulate(np.where(closes, positions + 1, size)[..., ::-1], axis=-1)
    return start, stop[..., ::-1]


def _sum_before(values: np.ndarray, *positions: Indices) -> list[Floats]:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return [np.take_along_axis(sums, position, axis=-1) for position in positions]
