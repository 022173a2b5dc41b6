"""Each method's mean score in each condition, and the ranking rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from normbench.data.table import Floats, Indices, Mask, Selection
from normbench.store.reader import Run
from normbench.tasks.base import Metric

FunctionT = TypeVar("FunctionT", bound=Callable)
DIGITS = 12
"""Means that agree to this many decimals tie: summing in another order must not separate them."""


def cache_by_run(function: FunctionT) -> FunctionT:
    """Cache a function of a Run and hashable arguments, for as long as that Run lives."""
    caches: WeakKeyDictionary[Run, dict] = WeakKeyDictionary()

    @wraps(function)
    def get_cached(run: Run, *arguments: object) -> Any:
        cache = caches.setdefault(run, {})
        if arguments not in cache:
            cache[arguments] = function(run, *arguments)
        return cache[arguments]

    return cast(FunctionT, get_cached)


_get_metric_array = cache_by_run(Run.get_metric_array)


@cache_by_run
def _get_condition_column(run: Run, name: str) -> np.ndarray:
    return run.conditions[name].to_numpy(dtype=object)


@dataclass(frozen=True)
class ScoreMatrix:
    """One metric of one run. Arrays are conditions x methods."""

    run: Run
    metric: Metric
    conditions: Indices
    """Indices into `run.conditions`."""
    methods: Indices
    """Indices into `run.methods`."""
    means: Floats
    """Over iterations; NaN where the method has no value."""
    has_excess_error: Mask
    """A power that does not count, because the method's error rate is too high."""
    is_error_rate: Mask
    """For each condition, whether the metric is an error rate there."""

    @property
    def labels(self) -> list[str]:
        return [self.run.methods[index] for index in self.methods]

    def select_conditions(self, rows: Selection) -> "ScoreMatrix":
        """Only these of its conditions."""
        return replace(
            self,
            conditions=self.conditions[rows],
            means=self.means[rows],
            has_excess_error=self.has_excess_error[rows],
            is_error_rate=self.is_error_rate[rows],
        )

    def select_methods(self, labels: list[str]) -> "ScoreMatrix":
        """Only these of its methods, in this order."""
        columns = pd.Index(self.labels).get_indexer(labels)
        return replace(
            self,
            methods=self.methods[columns],
            means=self.means[:, columns],
            has_excess_error=self.has_excess_error[:, columns],
        )

    def select_comparable(self) -> "ScoreMatrix":
        """The conditions that one mean can summarize: a power, without its null conditions."""
        return self if self.is_error_rate.all() else self.select_conditions(~self.is_error_rate)

    def get_column(self, name: str) -> np.ndarray:
        """A condition column's text for each of its conditions."""
        return _get_condition_column(self.run, name)[self.conditions]

    def get_iteration_values(self) -> Floats | None:
        """Conditions x methods x iterations; None if the run has no metrics.csv."""
        values = _get_metric_array(self.run, self.metric.name)
        return None if values is None else values[np.ix_(self.conditions, self.methods)]

    @cached_property
    def studies(self) -> list[str]:
        """The test studies of a cohort run."""
        return list(pd.unique(self.get_column("test")))

    def exclude_study(self, study: str) -> Mask:
        """The conditions that neither test nor, if any is left then, train on `study` alone."""
        untested = self.get_column("test") != study
        unused = untested & (self.get_column("train") != study)
        return unused if unused.any() else untested

    def get_summary(self, column: str) -> Floats:
        """Another column of summary.csv, in the shape of `means`."""
        values = self.run.get_summary_matrix(self.metric.name, column)
        return values[np.ix_(self.conditions, self.methods)]

    def compute_slope(self, means: Floats) -> Floats:
        """The derivative of the oriented score at these means: 1, -1, or 0 where rates tie."""
        if self.metric.better == "nearer_zero":
            return np.where(means < 0, 1.0, -1.0)
        slope = np.full(means.shape, 1.0 if self.metric.better == "higher" else -1.0)
        rates = self.is_error_rate
        slope[rates] = np.where(means[rates] > (self.metric.nominal or 0), -1.0, 0.0)
        return slope

    def to_oriented_score(self, means: Floats) -> Floats:
        """Means on a scale where higher is better."""
        slope = self.compute_slope(means)
        tied = (slope == 0) & ~np.isnan(means)
        return np.where(tied, -(self.metric.nominal or 0), slope * means)

    @cached_property
    def ranks(self) -> Floats:
        return rank_rows(
            np.where(self.has_excess_error, np.nan, self.to_oriented_score(self.means))
        )


def rank_rows(scores: Floats) -> Floats:
    """1 is best, ties share the mean rank, and NaN ranks last."""
    return pd.DataFrame(-scores.round(DIGITS)).rank(axis=1, na_option="bottom").to_numpy()


def build_score_matrix(run: Run, metric: Metric) -> ScoreMatrix:
    """The ranked methods that have, or failed to give, a value of this metric."""
    means = run.get_summary_matrix(metric.name)
    ranked = np.array([method.ranked for method in run.manifest.methods], dtype=bool)
    has_value = ~np.isnan(means) & ranked
    methods = np.flatnonzero(has_value.any(axis=0) | (ranked & _find_failed_methods(run)))
    null = _find_null_conditions(run)
    is_error_rate = null if metric.guard == metric.name else np.zeros_like(null)
    if metric.guard is None and metric.nominal is not None:
        is_error_rate = np.ones_like(null)
    matrix = ScoreMatrix(
        run,
        metric,
        np.arange(len(means)),
        methods,
        means[:, methods],
        _exceeds_nominal_error_rate(run, metric)[:, methods],
        is_error_rate,
    )
    powerless = null & (metric.guard not in (None, metric.name))  # there is nothing to find
    return matrix.select_conditions(has_value.any(axis=1) & ~powerless)


def _find_failed_methods(run: Run) -> Mask:
    """Methods that failed in every cell. Unlike skipped ones, they rank last."""
    failures, ranks = run.read_table("failures"), run.read_table("ranks")
    failed: set[str] = set()
    if failures is not None:
        failed = set(failures.loc[failures["status"] == "failed", "method"])
    elif ranks is not None:
        failed = set(ranks["method"])
    failed -= set(run.summary["method"].cat.categories)
    return np.array([label in failed for label in run.methods], dtype=bool)


def _find_null_conditions(run: Run) -> Mask:
    if "signal" not in run.conditions:
        return np.zeros(len(run.conditions), dtype=bool)
    return (run.conditions["signal"] == "off").to_numpy()


def get_error_rates(run: Run, metric: Metric) -> Floats:
    """The error rate that is or guards `metric`, in all conditions; NaN where it is a power."""
    means = run.get_summary_matrix(metric.guard or metric.name)
    if metric.guard != metric.name:
        return means
    return np.where(_find_null_conditions(run)[:, None], means, np.nan)


def _exceeds_nominal_error_rate(run: Run, metric: Metric) -> Mask:
    """Where the guarding rate, there or under the null, is two standard errors over its level."""
    if metric.guard is None:
        return np.zeros((len(run.conditions), len(run.methods)), dtype=bool)
    guard, null = run.get_metric(metric.guard), _find_null_conditions(run)
    sds, counts = (run.get_summary_matrix(guard.name, column) for column in ("sd", "iterations"))
    lower = get_error_rates(run, metric) - 2 * sds / np.sqrt(counts)
    excess, groups = lower.round(DIGITS) > (guard.nominal or 0), _match_null_conditions(run)
    excess_under_null = np.zeros_like(excess)
    np.logical_or.at(excess_under_null, groups[null], excess[null])
    return (excess | excess_under_null[groups]) & ~null[:, None]


def _match_null_conditions(run: Run) -> Indices:
    """An index that conditions have in common if they differ only in `signal`."""
    others = [column for column in run.conditions if column != "signal"]
    if not others:
        return np.zeros(len(run.conditions), dtype=np.intp)
    return run.conditions.groupby(others, observed=True, sort=False).ngroup().to_numpy()


def average_present(values: Floats, axis: int) -> Floats:
    """The mean of the values that are not NaN; NaN, with no warning, where there is none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / (~np.isnan(values)).sum(axis=axis)
