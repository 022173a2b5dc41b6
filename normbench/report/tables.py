"""The tables of the report and the terminal, as frames of formatted cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from normbench.evaluation.controls import assess_controls, get_control_scores
from normbench.evaluation.outcomes import CHANCE, get_outcome_type
from normbench.evaluation.ranking import Ranking
from normbench.evaluation.recommendation import Recommendation
from normbench.evaluation.replication import summarize_replication
from normbench.evaluation.score_matrix import ScoreMatrix, average_present, get_error_rates
from normbench.report.formatting import (
    format_control,
    format_error_rate,
    format_gain,
    format_interval,
    format_metric,
    format_number,
    format_signal_metric,
)
from normbench.store.reader import Run

MAX_ROW_COUNT = 200
"""Of skips, failures or notices in the page. The result files have them all."""
_format_integer = "{:,.0f}".format


@dataclass(frozen=True)
class TableCell:
    text: str
    key: float | None = None
    """What a number sorts by. A cell without one sorts by its text."""


def make_text_cells(values: Iterable[Any]) -> list[TableCell]:
    return [TableCell(str(value)) for value in values]


def make_number_cells(
    values: Iterable[float], to_text: Callable[[float], str] = format_number
) -> list[TableCell]:
    return [TableCell("") if pd.isna(x) else TableCell(to_text(x), x) for x in values]


def _make_interval_cells(rows: pd.DataFrame) -> list[TableCell]:
    limits = zip(rows["ci_low"], rows["ci_high"], strict=True)
    return [TableCell(format_interval(a, b), None if pd.isna(a) else a) for a, b in limits]


def get_study_counts(run: Run) -> pd.DataFrame:
    """`study`, each class's samples and `subjects`; in the first releases, those tested."""
    if studies := run.manifest.details.get("studies"):
        return pd.DataFrame(studies)
    predictions = run.read_table("predictions") if run.has_cohorts else None
    if predictions is None:
        return pd.DataFrame()
    groups = predictions.drop_duplicates(["test", "sample"]).groupby("test", observed=True)
    cases = groups["label"].sum().astype(int)
    counts = {"cases": cases, "controls": groups.size() - cases}
    return pd.DataFrame(counts | {"subjects": groups["subject"].nunique()}).reset_index(
        names="study"
    )


def build_cohort_table(run: Run) -> pd.DataFrame:
    if (counts := get_study_counts(run)).empty:
        return counts
    columns = {"study": make_text_cells(counts["study"])}
    is_binary = get_outcome_type(run) == "binary"
    for name in counts.columns[1:]:
        level = run.manifest.details.get(name[:-1]) if is_binary and name != "subjects" else None
        heading = f"{name} ({level})" if level else name
        columns[heading] = make_number_cells(counts[name], _format_integer)
    return pd.DataFrame(columns)


def build_candidate_table(recommendation: Recommendation) -> pd.DataFrame:
    """Indexed by label. Without signal it has the CIs of that test, and no gains."""
    rows, matrix = recommendation.candidates, recommendation.scores
    if matrix is None:
        return rows
    columns = {
        "candidate": make_text_cells(rows.index),
        f"mean {format_metric(matrix.metric.name)}": make_number_cells(rows["mean"]),
    }
    if matrix.metric.guard or matrix.is_error_rate.any():
        rates = _get_highest_error_rates(matrix)[rows.index]
        if rates.notna().any():
            columns[f"highest {format_error_rate(matrix)}"] = make_number_cells(rates)
    if recommendation.has_signal is False:
        signal = recommendation.signal.reindex(rows.index)
        columns[f"90% CI of the {format_signal_metric(matrix.run)}, as tested"] = (
            _make_interval_cells(signal)
        )
    elif recommendation.ci_low is not None:
        columns["expected gain"] = make_number_cells(rows["expected_gain"], format_gain)
        columns["95% CI"] = _make_interval_cells(
            rows.drop(recommendation.baseline).reindex(rows.index)
        )
    columns["note"] = make_text_cells(_describe_role(x, recommendation) for x in rows.index)
    return pd.DataFrame(columns, rows.index)


def _get_highest_error_rates(matrix: ScoreMatrix) -> pd.Series:
    return pd.Series(np.fmax.reduce(get_error_rates(matrix.run, matrix.metric)), matrix.run.methods)


def _describe_role(label: str, recommendation: Recommendation) -> str:
    has_signal, is_recommended = (
        recommendation.has_signal is not False,
        label == recommendation.recommended,
    )
    roles = {
        "recommended": has_signal and is_recommended,
        "best per sample": has_signal
        and label == recommendation.recommended_per_sample
        and not is_recommended,
        "baseline": label == recommendation.baseline,
        "significant": has_signal and label in recommendation.significant,
        "too many errors": not recommendation.candidates.loc[label, "eligible"],
    }
    return ", ".join(role for role, applies in roles.items() if applies)


def build_observed_table(run: Run) -> pd.DataFrame:
    """What each per-taxon test finds on the real outcome, and how it replicates."""
    headings = {
        "discoveries": ("discoveries", _format_integer),
        "tested": ("tested taxa", _format_integer),
        "same_sign": ("same sign in another study", format_number),
        "opposite_significant": ("significantly opposite there", format_number),
    }
    summary = summarize_replication(run)
    columns = {headings[k][0]: make_number_cells(summary[k], headings[k][1]) for k in summary}
    return pd.DataFrame({"candidate": make_text_cells(summary.index)} | columns)


def build_control_table(run: Run, recommendation: Recommendation) -> pd.DataFrame:
    checks = run.read_table("checks")
    if checks is None or checks.empty or recommendation.recommended is None:
        return pd.DataFrame()
    notes = {
        (control.name, control.label): "undermines the result"
        if control.undermines
        else f"{'' if control.is_significant else 'not '}significantly above chance"
        for control in assess_controls(run, recommendation.recommended)
    }
    keys = list(dict.fromkeys(zip(checks["check"], checks["method"], strict=True)))
    columns = {"control": make_text_cells(format_control(*key) for key in keys)}
    for metric in filter(run.has_metric, (*CHANCE, "sensitivity", "specificity", "rmse")):
        values = (get_control_scores(run, name, metric).get(label, np.nan) for name, label in keys)
        columns[f"mean {format_metric(metric)}"] = make_number_cells(values)
    return pd.DataFrame(columns | {"note": make_text_cells(notes.get(key, "") for key in keys)})


def build_ranking_table(ranking: Ranking, recommendation: Recommendation) -> pd.DataFrame:
    rows = ranking.rows
    family = {method.label: method.family for method in ranking.runs[0].manifest.methods}
    columns = {
        "method": make_text_cells(rows["method"]),
        "family": make_text_cells(family[label] for label in rows["method"]),
        "mean rank": make_number_cells(rows["mean_rank"], "{:.2f}".format),
        "median rank": make_number_cells(rows["median_rank"], "{:.1f}".format),
        f"mean {format_metric(ranking.metric.name)}": make_number_cells(rows["mean_value"]),
    }
    heading, limits = get_displayed_intervals(ranking, recommendation)
    if limits["ci_low"].notna().any():
        columns[heading] = _make_interval_cells(limits)
    if rows["failures"].any():
        columns["conditions with no value"] = make_number_cells(rows["failures"], _format_integer)
    return pd.DataFrame(columns)


def get_displayed_intervals(
    ranking: Ranking, recommendation: Recommendation | None
) -> tuple[str, pd.DataFrame]:
    """The CIs of the test of signal, wherever those of ranks.csv could seem to contradict it."""
    rows = ranking.rows
    if recommendation and recommendation.has_signal is not None and ranking.metric.name in CHANCE:
        excludes_chance = (rows["ci_low"] > CHANCE[ranking.metric.name]).any()
        if not (recommendation.has_signal and excludes_chance):
            return "90% CI, as tested", recommendation.signal.reindex(rows["method"])
    return "95% CI", rows


def build_means_table(run: Run) -> pd.DataFrame:
    """Every method, on a task that is not ranked."""
    columns = {"method": make_text_cells(run.methods)}
    for metric in run.manifest.metrics:
        means = average_present(run.get_summary_matrix(metric.name), axis=0)
        columns[format_metric(metric.name)] = make_number_cells(means)
    return pd.DataFrame(columns)


def build_failures_table(run: Run) -> pd.DataFrame:
    failures = run.read_table("failures")
    if failures is None:
        return pd.DataFrame()
    counts = failures.groupby(["method", "status", "reason"], observed=True, sort=False).size()
    return _build_counts_table(
        counts.reset_index(name="count").sort_values("status", kind="stable")
    )


def build_notices_table(run: Run) -> pd.DataFrame:
    notices = run.manifest.notices
    rows = [(method, *entry) for method in notices for entry in notices[method].items()]
    return _build_counts_table(pd.DataFrame(rows, columns=["method", "notice", "count"]))


def _build_counts_table(counts: pd.DataFrame) -> pd.DataFrame:
    columns = {key: make_text_cells(counts[key]) for key in counts.columns[:-1]}
    return pd.DataFrame(
        columns | {"model fits": make_number_cells(counts["count"], _format_integer)}
    )
