"""Numbers, metrics and labels as text, for the terminal, the report and its figures."""

from collections.abc import Sequence

import pandas as pd

from normbench.data.table import Indices
from normbench.evaluation.outcomes import get_signal_metric
from normbench.evaluation.ranking import FriedmanResult
from normbench.evaluation.refitting import PermutationTest
from normbench.evaluation.score_matrix import ScoreMatrix
from normbench.formatting import escape_control_characters, format_list
from normbench.store.reader import Run

MAX_METHOD_COUNT = 48
"""More would not fit a page. The tables have them all."""
MAX_LABEL_LENGTH = 60
_CONTROL_NAMES = {
    "shuffled": "shuffled labels: {}",
    "batch": "batch alone",
    "confounder": "confounders alone",
    "depth": "depth and richness alone",
    "within": "within each study: {}",
    "cases_10": "10% cases: {}",
    "cases_90": "90% cases: {}",
}
_METRIC_NAMES = {
    "auc": "AUC",
    "auprc": "AUPRC",
    "spearman": "Spearman correlation",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R\N{SUPERSCRIPT TWO}",
    "fdr": "FDR",
    "balanced_accuracy": "balanced accuracy",
    "permanova_reject": "PERMANOVA rejection rate",
    "mirkat_reject": "MiRKAT rejection rate",
}


def format_number(value: float) -> str:
    return "" if pd.isna(value) else f"{value:z.3f}"


def format_interval(low: float, high: float) -> str:
    return "" if pd.isna(low) else f"{format_number(low)} to {format_number(high)}"


def format_metric(name: str) -> str:
    return _METRIC_NAMES.get(name, name)


def format_gain(value: float) -> str:
    return f"{value:+z.3f}"


def format_signal_metric(run: Run) -> str:
    return format_metric(get_signal_metric(run) or "")


def format_score_name(matrix: ScoreMatrix) -> str:
    """What a gain is measured in, such as 'AUC' or 'absolute bias'."""
    absolute = "absolute " if matrix.metric.better == "nearer_zero" else ""
    return absolute + format_metric(matrix.metric.name)


def format_error_rate(matrix: ScoreMatrix) -> str:
    """The name of the error rate that is, or that guards, this metric."""
    metric = matrix.metric
    return (
        "type I error"
        if metric.guard == metric.name
        else format_metric(metric.guard or metric.name)
    )


def format_control(name: str, label: str) -> str:
    return _CONTROL_NAMES.get(name, f"{name}: {{}}").format(label)


def describe_friedman_test(run: Run, test: FriedmanResult) -> str:
    p_value = "< 0.001" if test.p_value < 0.001 else f"= {test.p_value:.3f}"
    blocks = f"{test.block_count:,} {'test studies' if run.has_cohorts else 'grid points'}"
    return (
        f"Friedman test over {blocks} (descriptive): chi-square {test.statistic:.1f}, p {p_value}."
    )


def describe_unranked(run: Run, ranked_labels: Sequence[str]) -> str:
    """Why some of a run's methods are missing from a ranking."""
    absent = [method for method in run.manifest.methods if method.label not in ranked_labels]
    absence_reason = "Not applicable" if run.manifest.complete else "Not applicable, or not run yet"
    groups = {
        absence_reason: [method.label for method in absent if method.ranked],
        "Not ranked, because it knows the truth": [m.label for m in absent if not m.ranked],
    }
    return " ".join(
        f"{reason}: {format_list(labels)}." for reason, labels in groups.items() if labels
    )


def format_label(name: str) -> str:
    """As typed, on one line, and cut in the middle if it would crowd out the figure."""
    name = escape_control_characters(name).replace("\n", " ")
    half = MAX_LABEL_LENGTH // 2
    return (
        name
        if len(name) <= MAX_LABEL_LENGTH
        else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"
    )


def format_conditions(run: Run, indices: Indices) -> list[str]:
    rows = run.conditions.iloc[indices]
    if run.has_cohorts and {"train", "test"} <= set(rows):
        return [
            format_label(test)
            if train == test
            else f"{format_label(train)} \N{RIGHTWARDS ARROW} {format_label(test)}"
            for train, test in zip(rows["train"], rows["test"], strict=True)
        ]
    varying = [column for column in rows if rows[column].nunique() > 1] or list(rows)
    return [
        ", ".join(f"{column} {format_label(row[column])}" for column in varying if row[column])
        or "all"
        for _, row in rows.iterrows()
    ]


def group_by_family(run: Run) -> dict[str, list[str]]:
    """Each family's methods, in the run's order."""
    members: dict[str, list[str]] = {}
    for method in run.manifest.methods:
        members.setdefault(method.family, []).append(method.label)
    return members


def describe_truncation(count: int, total: int) -> str:
    return f" Only {count} of the {total} methods fit here." if count < total else ""


def format_permutation_result(test: PermutationTest) -> str:
    """A test that is not significant may have stopped early, so it has no p-value."""
    text = f"{test.exceedance_count} of {len(test.permuted)} permuted outcomes scored as high"
    return f"{text} (p = {test.p_value:.2f})" if test.is_significant else text
