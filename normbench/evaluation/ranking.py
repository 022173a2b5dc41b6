"""Rank tables: of one run, of its conditions by one column, and of several runs together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from normbench.data.table import Floats
from normbench.errors import InputError, log_notice
from normbench.evaluation.score_matrix import (
    DIGITS,
    ScoreMatrix,
    average_present,
    build_score_matrix,
    rank_rows,
)
from normbench.evaluation.uncertainty import ALPHA, estimate_means
from normbench.formatting import suggest_name
from normbench.store.reader import Run
from normbench.tasks.base import Metric

MIN_BLOCK_COUNT = 5
_SIGNED_RANGES = {"spearman": (-1, 1), "r2": (-np.inf, 1)}
COLUMNS = (
    "experiment",
    "metric",
    "method",
    "mean_rank",
    "median_rank",
    "mean_value",
    "ci_low",
    "ci_high",
    "conditions",
    "failures",
)


@dataclass(frozen=True)
class Ranking:
    """One table of ranks, best first."""

    experiment: str
    metric: Metric
    rows: pd.DataFrame
    runs: Sequence[Run]
    """Several for an overall ranking."""
    level: tuple[str, str] | None = None
    """The condition column and value that it is limited to."""


def rank_all_metrics(run: Run) -> list[Ranking]:
    return [rank_run(run, metric) for metric in run.manifest.metrics if metric.better != "unranked"]


def concatenate_rankings(rankings: Sequence[Ranking]) -> pd.DataFrame:
    tables = [ranking.rows for ranking in rankings if len(ranking.rows)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def rank_run(run: Run, metric: Metric, name: str | None = None) -> Ranking:
    matrix = build_score_matrix(run, metric)
    name = name or run.manifest.name
    return Ranking(name, metric, _build_rows(name, matrix, get_intervals(matrix)), [run])


def rank_levels(run: Run, metric: Metric, column: str, name: str) -> list[Ranking]:
    """A ranking for each value of one condition column."""
    matrix = build_score_matrix(run, metric)
    values = matrix.get_column(column)
    rankings = []
    for value in pd.unique(values):
        part = matrix.select_conditions(values == value)
        rows = _build_rows(name, part, _compute_intervals(part))
        rows[column] = value
        rankings.append(Ranking(name, metric, rows, [run], (column, value)))
    return rankings


def rank_runs(runs: Sequence[Run], metric: str | None, by: str | None) -> list[Ranking]:
    """Each run's ranking, then an overall one for each set of runs that can be pooled."""
    if metric is not None:
        runs = _select_runs_with_metric(runs, metric)
    if by is not None:
        by = _find_column(runs, by)
    rankings: list[Ranking] = []
    rankable = []
    for run, name in zip(runs, _get_unique_names(runs), strict=True):
        chosen = run.get_metric(metric)
        if chosen.better == "unranked":
            log_notice(f"{name}: {chosen.name} is not ranked; its values are in summary.csv.")
        elif by is None:
            rankings.append(rank_run(run, chosen, name))
            rankable.append(build_score_matrix(run, chosen))
        elif by in run.conditions:
            rankings += rank_levels(run, chosen, by, name)
        else:
            log_notice(f"{name}: left out: it has no condition column {by!r}.")
    return rankings + _rank_overall([matrix for matrix in rankable if len(matrix.conditions)])


def _select_runs_with_metric(runs: Sequence[Run], metric: str) -> list[Run]:
    selected = [run for run in runs if run.has_metric(metric)]
    if not selected:
        known = (known.name for run in runs for known in run.manifest.metrics)
        raise InputError(f"`metric`: no run has {metric!r}. {suggest_name(metric, known)}")
    for run in runs:
        if run not in selected:
            log_notice(f"{run.directory}: left out: it has no metric {metric!r}.")
    return selected


def _find_column(runs: Sequence[Run], name: str) -> str:
    known = {column.casefold(): column for run in runs for column in run.manifest.condition_columns}
    if name.casefold() not in known:
        hint = (
            suggest_name(name, known.values()) if known else "These runs have a single condition."
        )
        raise InputError(f"`by`: no run has the condition column {name!r}. {hint}")
    return known[name.casefold()]


def _get_unique_names(runs: Sequence[Run]) -> list[str]:
    """Each run's name, or its directory where the name would not tell it from another."""
    uses = Counter([*(run.manifest.name for run in runs), "overall"])
    return [
        run.manifest.name if uses[run.manifest.name] == 1 else str(run.directory) for run in runs
    ]


def _rank_overall(matrices: Sequence[ScoreMatrix]) -> list[Ranking]:
    pools: dict[tuple[str, ...], list[ScoreMatrix]] = defaultdict(list)
    for matrix in matrices:
        pools[_get_pool_key(matrix)].append(matrix)
    pools = {key: pool for key, pool in pools.items() if len(pool) > 1}
    rankings = []
    for key, pool in pools.items():
        name = "overall" if len(pools) == 1 else f"overall ({', '.join(filter(None, key))})"
        common = [label for label in pool[0].labels if all(label in one.labels for one in pool)]
        if common:
            rows = _build_pooled_rows(name, [matrix.select_methods(common) for matrix in pool])
            rankings.append(Ranking(name, pool[0].metric, rows, [matrix.run for matrix in pool]))
        else:
            log_notice(f"{name}: no ranking: its runs have no method in common.")
    return rankings


def _get_pool_key(matrix: ScoreMatrix) -> tuple[str, ...]:
    manifest, metric = matrix.run.manifest, matrix.metric
    pairing = manifest.details.get("pairing")
    return (
        "published" if manifest.published else "",
        manifest.task,
        metric.name,
        f"{pairing} pairing" if pairing else "",
        # One metric is both an error rate and a power, whose mean together says nothing.
        "no signal" if metric.guard == metric.name and matrix.is_error_rate.all() else "",
    )


def _build_rows(name: str, matrix: ScoreMatrix, intervals: Floats) -> pd.DataFrame:
    if not matrix.means.size:
        return pd.DataFrame(columns=COLUMNS)
    return _build_pooled_rows(name, [matrix], intervals)


def _build_pooled_rows(
    name: str, pool: Sequence[ScoreMatrix], intervals: Floats | None = None
) -> pd.DataFrame:
    """Each experiment weighs the same, however many conditions it has."""
    ranks = np.concatenate([matrix.ranks for matrix in pool])
    weights = np.concatenate([np.full(len(one.ranks), 1 / len(one.ranks)) for one in pool])
    values = np.array(
        [average_present(matrix.select_comparable().means, axis=0) for matrix in pool]
    )
    low, high = (np.nan, np.nan) if intervals is None else intervals
    columns = (
        name,
        pool[0].metric.name,
        pool[0].labels,
        np.mean([matrix.ranks.mean(axis=0) for matrix in pool], axis=0).round(DIGITS),
        _compute_weighted_medians(ranks, weights),
        average_present(values, axis=0),
        low,
        high,
        len(ranks),
        sum(np.isnan(matrix.means).sum(axis=0) for matrix in pool),
    )
    rows = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    return rows.sort_values("mean_rank", kind="stable", ignore_index=True)


def _compute_weighted_medians(values: Floats, weights: Floats) -> Floats:
    """Of each column; midway between two values where the weight divides evenly between them."""
    halves = [0.5 - 1e-9, 0.5 + 1e-9]
    return np.quantile(values, halves, axis=0, weights=weights, method="inverted_cdf").mean(axis=0)


def get_intervals(matrix: ScoreMatrix) -> Floats:
    """The limits of `_compute_intervals`, or the stored ones if the run lacks the large files."""
    computed = _compute_intervals(matrix)
    stored = _read_intervals(matrix) if np.isnan(computed).all() else None
    return computed if stored is None else stored


def _compute_intervals(matrix: ScoreMatrix) -> Floats:
    """The lower and the upper 95% limit of each method's mean value."""
    if not matrix.means.size:
        return np.empty((2, 0))
    estimates = estimate_means(matrix.select_comparable())
    limits = estimates.means + np.outer([-1, 1], estimates.compute_margins())
    metric, means = matrix.metric, matrix.means[~np.isnan(matrix.means)]
    if metric.name in _SIGNED_RANGES:
        return limits.clip(*_SIGNED_RANGES[metric.name])
    if metric.better != "nearer_zero" and (means >= 0).all():
        is_proportion = (metric.better == "higher" or metric.nominal) and (means <= 1).all()
        return limits.clip(0, 1 if is_proportion else None)
    return limits


def _read_intervals(matrix: ScoreMatrix) -> Floats | None:
    """From ranks.csv, which outlives the large files, unless it describes other values."""
    stored = matrix.run.read_table("ranks")
    if stored is None:
        return None
    rows = stored[stored["metric"] == matrix.metric.name].astype({"method": str})
    rows = rows.drop_duplicates("method").set_index("method").reindex(matrix.labels)
    means = average_present(matrix.select_comparable().means, axis=0)
    is_current = np.allclose(rows["mean_value"], means, rtol=1e-6, equal_nan=True)
    return rows[["ci_low", "ci_high"]].to_numpy().T if is_current else None


@dataclass(frozen=True)
class FriedmanResult:
    """Friedman's test (Demsar 2006, JMLR 7:1-30). Descriptive: blocks are not independent."""

    block_count: int
    mean_ranks: dict[str, float]
    statistic: float
    p_value: float

    @cached_property
    def critical_difference(self) -> float:
        """Nemenyi's: mean ranks that are further apart than this differ at the 5% level."""
        from scipy.stats import studentized_range  # slow to import

        count = len(self.mean_ranks)
        error = np.sqrt(count * (count + 1) / (12 * self.block_count))
        return float(studentized_range.ppf(1 - ALPHA, count, np.inf) * error)


def run_friedman_test(matrix: ScoreMatrix) -> FriedmanResult | None:
    """Blocks are test studies or grid points. None with under five, or with a single method."""
    if len(matrix.methods) < 2:
        return None
    ranks = _rank_by_study(matrix) if matrix.run.has_cohorts else matrix.ranks
    blocks, methods = ranks.shape
    if blocks < MIN_BLOCK_COUNT:
        return None
    centred = ranks - (methods + 1) / 2
    spread = (centred**2).sum()  # smaller with ties, which corrects for them
    statistic = (methods - 1) * (centred.sum(axis=0) ** 2).sum() / spread if spread else 0.0
    return FriedmanResult(
        blocks,
        dict(zip(matrix.labels, ranks.mean(axis=0).tolist(), strict=True)),
        float(statistic),
        float(chdtrc(methods - 1, statistic)),
    )


def _rank_by_study(matrix: ScoreMatrix) -> Floats:
    """By the mean over training studies; a method that lacks one of them ranks last."""
    scores, test = matrix.to_oriented_score(matrix.means), matrix.get_column("test")
    return rank_rows(np.array([scores[test == study].mean(axis=0) for study in pd.unique(test)]))
