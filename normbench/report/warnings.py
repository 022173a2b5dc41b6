"""What a reader must weigh before trusting a recommendation."""

from collections.abc import Iterator

import numpy as np

from normbench.evaluation.controls import assess_controls, get_control_scores
from normbench.evaluation.recommendation import Recommendation
from normbench.evaluation.score_matrix import ScoreMatrix, build_score_matrix
from normbench.formatting import format_count, format_list
from normbench.report.formatting import format_control, format_error_rate, format_signal_metric
from normbench.store.reader import Run

MIN_CLASS_ACCURACY = 0.2
"""A sensitivity or specificity under this means that nearly every sample gets the same call."""
_UNDERMINED = {
    "batch": "The outcome is confounded with the batch: the batch alone predicts it with "
    "{score}, so the scores may reflect the batch and not the microbiome.",
    "shuffled": "Labels shuffled within study and batch still give {score}: the outcome is "
    "confounded with the batch, or samples leak between the splits. Do not trust the scores.",
    "confounder": "The confounders alone ({confounders}) predict the outcome with {score}, so "
    "the scores may reflect them and not the microbiome.",
    "depth": "Read depth and richness alone predict the outcome with {score}, so the scores may "
    "reflect them and not particular taxa.",
}


def warn_undermined(run: Run, label: str) -> list[str]:
    """A warning for each control that undermines the result, for the headline."""
    scores: dict[str, float] = {}
    for control in assess_controls(run, label):
        if control.undermines:
            scores[control.name] = max(control.score, scores.get(control.name, 0))
    if "batch" in scores:  # it explains the shuffled labels' score
        scores.pop("shuffled", None)
    confounders = format_list(run.manifest.details.get("confounders") or [])
    return [
        _UNDERMINED[name].format(
            score=f"{format_signal_metric(run)} {score:.3f}", confounders=confounders
        )
        for name, score in scores.items()
    ]


def warn_unfinished(run: Run) -> Iterator[str]:
    manifest = run.manifest
    if not manifest.complete and manifest.cells_done == manifest.cells_total:
        yield "This run is unfinished: its controls or its report are missing. Run it again."
    elif not manifest.complete:
        yield (
            f"This run is unfinished ({manifest.cells_done:,} of {manifest.cells_total:,} model "
            "fits are done), so everything here is provisional."
        )


def list_warnings(run: Run, recommendation: Recommendation) -> Iterator[str]:
    """Those that bear on using the recommended candidate."""
    yield from warn_unfinished(run)
    compared, label = recommendation.scores, recommendation.recommended
    if compared is None or label is None:
        return
    for control in assess_controls(run, label):
        if control.is_substantial and not control.undermines:
            name, metric = format_control(control.name, control.label), format_signal_metric(run)
            yield f"A control scores above chance: {name}, with {metric} {control.score:.3f}."
    yield from _warn_excess_error(recommendation, compared)
    yield from _warn_excluded(compared)
    yield from _warn_missing_iterations(compared)
    details = run.manifest.details
    if run.manifest.task == "prediction" and recommendation.has_signal is not False:
        yield from _warn_unbalanced_predictions(run, label)
    if run.has_cohorts and details.get("pairing") == "study":
        yield (
            "With `pairing: study`, some methods see the test table while normalizing the "
            "training table, which a deployed model cannot do (`pairing: frozen`)."
        )
    if details.get("shuffle_labels"):
        yield "This run's labels were shuffled on purpose: no candidate should beat chance."


def _warn_excess_error(recommendation: Recommendation, compared: ScoreMatrix) -> Iterator[str]:
    candidates, name = recommendation.candidates, format_error_rate(compared)
    if ineligible := list(candidates.index[~candidates["eligible"]]):
        yield (
            f"The {name} is significantly above its level in at least one condition for "
            f"{format_list(ineligible, max_count=12)}, so these are not recommended."
        )


def _warn_excluded(compared: ScoreMatrix) -> Iterator[str]:
    matrix = build_score_matrix(compared.run, compared.metric)
    matrix = matrix.select_conditions(matrix.is_error_rate == compared.is_error_rate.any())
    total, missing = len(matrix.conditions), np.isnan(matrix.means).sum(axis=0)
    excluded = [
        f"{label} (in {count} of {format_count(total, 'condition')})"
        for label, count in zip(matrix.labels, missing, strict=True)
        if label not in compared.labels
    ]
    if excluded:
        yield f"Not compared, because skipped or failed: {format_list(excluded, max_count=8)}."
    if (used := len(compared.conditions)) < total:
        yield f"No candidate has a usable value in all {total} conditions; this rests on {used}."


def _warn_missing_iterations(compared: ScoreMatrix) -> Iterator[str]:
    counts = compared.get_summary("iterations")
    is_short = (counts < counts.max(axis=1, keepdims=True)).any(axis=0)
    if is_short.any() and compared.get_iteration_values() is not None:
        labels = format_list(np.array(compared.labels)[is_short].tolist())
        yield f"Missing iterations of {labels} count as the worst candidate's value."


def _warn_unbalanced_predictions(run: Run, label: str) -> Iterator[str]:
    for name, call in (("sensitivity", "control"), ("specificity", "case")):
        if not run.has_metric(name):
            continue
        values = run.get_summary_matrix(name)[:, run.methods.index(label)]
        if count := (values < MIN_CLASS_ACCURACY).sum():
            unit = "test" if run.has_cohorts else "condition"
            yield (
                f"At a threshold of 0.5, {label} calls nearly every sample a {call} in {count} of "
                f"{format_count(len(values), unit)} ({name} under {MIN_CLASS_ACCURACY})."
            )
        for percent in (10, 90):
            value = get_control_scores(run, f"cases_{percent}", name).get(label, 1)
            if value < MIN_CLASS_ACCURACY:
                yield f"In a batch with {percent}% cases, the {name} of {label} is {value:.2f}."
