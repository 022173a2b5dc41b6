"""Which candidate to use, as data. report/verdict.py puts it into words.

Choosing a candidate is a decision, made on the posterior of its gain over the baseline.
Claiming a difference, or any signal, is a test. The two are computed separately.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from normbench.evaluation.atlas import BASELINE, AtlasPrior, load_atlas_prior, matches_atlas
from normbench.evaluation.comparison import (
    Gains,
    estimate_gains,
    find_excess_error,
    find_significant_gains,
)
from normbench.evaluation.outcomes import get_outcome_type
from normbench.evaluation.posterior import Posterior, compute_posterior, make_exchangeable_prior
from normbench.evaluation.refitting import PermutationTest
from normbench.evaluation.score_matrix import (
    ScoreMatrix,
    build_score_matrix,
)
from normbench.evaluation.signal import estimate_signal, is_borderline
from normbench.evaluation.uncertainty import ALPHA
from normbench.store.reader import Run
from normbench.tasks.base import Metric

EQUIVALENCE_MARGIN = 0.003
"""Among candidates whose expected gain is this close to the highest, the simplest is chosen."""
_STORED_FIELDS = (
    *("recommended", "recommended_per_sample", "baseline", "metric", "expected_gain", "ci_low"),
    *("ci_high", "probability_better", "significant", "nested_gain", "has_signal", "prior"),
)


@dataclass(frozen=True)
class Recommendation:
    """The candidate to use, and the evidence for it.

    Gains are over `baseline`, and positive where the candidate is better. A value that the run
    cannot give is None, and so are the labels if nothing can be ranked.

    Attributes
    ----------
    metric
        What the candidates were compared on.
    recommended, recommended_per_sample
        The choice among all candidates, and among those that can score one sample alone.
    baseline
        `tss`, or in a run without it the simplest candidate.
    expected_gain, ci_low, ci_high, probability_better
        The posterior of the recommended candidate's gain: mean, 95% CI and mass above 0.
    significant
        The candidates that are better than the baseline by Dunnett's one-sided test.
    nested_gain
        The mean gain when each study is scored by the candidate chosen without it.
    has_signal
        Whether the AUC, or Spearman's correlation, is significantly above chance.
    prior
        `atlas` or `exchangeable`.
    candidates
        One row for each compared candidate, best first: `mean`, `observed_gain`,
        `expected_gain`, `ci_low`, `ci_high`, `probability_better`, `significant` and `eligible`
        (False where its error rate is too high).
    signal
        What `has_signal` rests on: `metric`, `chance`, `mean`, `ci_low`, `ci_high`, `primary`,
        `by_permutation` (the source of the variance) and `borderline`. The CIs are simultaneous
        at 90%, so their lower limits are a one-sided test at 5%.
    permutation_test
        The test with refitted models that decides a borderline result.
    controls_error
        False if every candidate's error rate is significantly above its level somewhere.
    best, best_batch
        The highest observed mean, and the choice among the candidates that need a batch.
    """

    metric: str
    recommended: str | None = None
    recommended_per_sample: str | None = None
    baseline: str | None = None
    expected_gain: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    probability_better: float | None = None
    significant: list[str] = field(default_factory=list)
    nested_gain: float | None = None
    has_signal: bool | None = None
    prior: str | None = None
    candidates: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False, compare=False)
    signal: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False, compare=False)
    permutation_test: PermutationTest | None = field(default=None, repr=False, compare=False)
    controls_error: bool = field(default=True, repr=False)
    best: str | None = field(default=None, repr=False)
    best_batch: str | None = field(default=None, repr=False)
    scores: ScoreMatrix | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The content of recommendation.json."""
        return {name: getattr(self, name) for name in _STORED_FIELDS}


class _Decision:
    """The expected gains on one set of conditions, and the choices that follow from them."""

    def __init__(self, matrix: ScoreMatrix, baseline: str, atlas: AtlasPrior | None) -> None:
        self.run, self.baseline = matrix.run, baseline
        self.gains: Gains = estimate_gains(matrix, baseline)
        self.atlas_prior = (
            atlas.select_candidates(self.run, self.gains.labels, baseline) if atlas else []
        )
        self.posterior: Posterior | None = None
        if self.gains.has_intervals:
            prior = self.atlas_prior or make_exchangeable_prior(self.gains)
            self.posterior = compute_posterior(self.gains, prior)
        means = self.posterior.means if self.posterior else self.gains.values
        self.expected = self.to_series(means)

    def to_series(self, values: np.ndarray, baseline_value: float = 0.0) -> pd.Series:
        return pd.Series([baseline_value, *values], [self.baseline, *self.gains.labels])

    def choose_candidate(self, labels: list[str]) -> str | None:
        if not labels:
            return None
        expected = self.expected.to_dict()
        ordered = sorted(labels, key=lambda label: -expected[label])
        threshold = expected[ordered[0]] - EQUIVALENCE_MARGIN
        return _select_simplest(self.run, [x for x in ordered if expected[x] >= threshold])

    def build_table(self) -> pd.DataFrame:
        table = {"observed_gain": self.to_series(self.gains.values), "expected_gain": self.expected}
        names = ("ci_low", "ci_high", "probability_better")
        table |= dict.fromkeys(names, self.expected * np.nan)
        if posterior := self.posterior:
            limits = map(posterior.compute_quantiles, (ALPHA / 2, 1 - ALPHA / 2))
            columns = map(self.to_series, (*limits, 1 - posterior.compute_cdf(0)))
            table |= dict(zip(names, columns, strict=True))
        table["significant"] = self.to_series(find_significant_gains(self.gains), False)
        return pd.DataFrame(table)


def compute_recommendation(
    run: Run, metric: str | None = None, prior: str | AtlasPrior | None = None
) -> Recommendation:
    """Evaluate a run on one metric, by default its task's first.

    `prior` is `atlas`, `none` or another atlas's prior; by default the spec's. An atlas is used
    only for scores of its kind. An error rate is a constraint: the recommendation is made on the
    power that it guards, among the candidates that control it.
    """
    chosen, eligible, controls_error = _apply_error_constraint(run, run.get_metric(metric))
    matrix = build_score_matrix(run, chosen)
    if not controls_error:
        matrix = matrix.select_conditions(matrix.is_error_rate)
    matrix = _select_complete(matrix.select_comparable(), eligible)
    if chosen.better == "unranked" or not matrix.means.size:
        return Recommendation(chosen.name)
    eligible = [label for label in matrix.labels if label in eligible]
    baseline = run.manifest.details.get("baseline", BASELINE)
    if baseline not in matrix.labels:
        baseline = _select_simplest(run, matrix.labels)
    prior, atlas = prior or run.spec.get("prior", "atlas"), None
    if prior != "none" and matches_atlas(matrix):
        atlas = prior if isinstance(prior, AtlasPrior) else load_atlas_prior(get_outcome_type(run))

    decision = _Decision(matrix, baseline, atlas)
    table = decision.build_table()
    table.insert(0, "mean", pd.Series(matrix.means.mean(axis=0), matrix.labels))
    table["eligible"] = table.index.isin(eligible)
    table["significant"] &= table["eligible"]
    table = table.sort_values(["eligible", "expected_gain"], ascending=False, kind="stable")
    recommended = decision.choose_candidate(eligible)
    needs_batch = {method.label: method.needs_batch for method in run.manifest.methods}
    primary = [baseline]
    if decision.atlas_prior:
        primary.append(decision.to_series(decision.atlas_prior[0].mean).idxmax())
    summary = table.loc[recommended, ["expected_gain", "ci_low", "ci_high", "probability_better"]]
    recommendation = Recommendation(
        chosen.name,
        recommended,
        decision.choose_candidate([label for label in eligible if not needs_batch[label]]),
        baseline,
        **{name: _to_stored_number(value) for name, value in summary.items()},
        significant=list(table.index[table["significant"]]),
        nested_gain=_to_stored_number(_compute_nested_gain(matrix, baseline, atlas, eligible)),
        prior="atlas" if decision.atlas_prior else "exchangeable",
        candidates=table,
        controls_error=controls_error,
        best=table.loc[eligible, "observed_gain"].idxmax(),
        best_batch=decision.choose_candidate([label for label in eligible if needs_batch[label]]),
        scores=matrix,
    )
    return decide_signal(replace(recommendation, signal=estimate_signal(run, primary)), run)


def decide_signal(recommendation: Recommendation, run: Run) -> Recommendation:
    """Set `has_signal` from `signal` and, if that is borderline, from the run's permutations."""
    signal, test = recommendation.signal, None
    if signal.empty:
        return recommendation
    if is_borderline(signal) and (table := run.read_table("permutations")) is not None:
        test = PermutationTest.from_table(table, signal)
        signal = test.apply_limits(signal)
    has_signal = bool((signal["ci_low"] > signal["chance"]).any())
    return replace(recommendation, signal=signal, permutation_test=test, has_signal=has_signal)


def _to_stored_number(value: float) -> Any:
    return None if np.isnan(value) else round(float(value), 6) + 0.0


def _select_simplest(run: Run, labels: list[str]) -> str:
    """Among equally simple ones, BASELINE or else the first."""
    complexity = {method.label: method.complexity for method in run.manifest.methods}
    return min(labels, key=lambda label: (complexity[label], label != BASELINE))


def _apply_error_constraint(run: Run, metric: Metric) -> tuple[Metric, list[str], bool]:
    """The metric to decide on, the candidates that may be chosen, and whether they control errors.

    Those are the ones whose error rate is nowhere significantly above its level, and the power
    that it guards decides among them. Without a power or any such candidate, the rate decides.
    """
    powers = [other for other in run.manifest.metrics if other.guard == metric.name]
    power = metric if metric.guard else next(iter(powers), None)
    if power is None:
        return metric, run.methods, True
    rate = run.get_metric(power.guard)
    excess = find_excess_error(run, power)
    eligible = [run.methods[i] for i in build_score_matrix(run, rate).methods if not excess[i]]
    if not eligible:
        return rate, run.methods, False
    return power if build_score_matrix(run, power).means.size else rate, eligible, True


def _select_complete(matrix: ScoreMatrix, eligible: list[str]) -> ScoreMatrix:
    """A candidate that lacks a condition is excluded, or it could win on the easier ones.

    If every candidate lacks some, the conditions are those of the eligible one that has the most.
    """
    present = ~np.isnan(matrix.means)
    counts = present.sum(axis=0) * np.isin(matrix.labels, eligible)
    if not counts.any():
        return matrix.select_methods([])
    conditions = present[:, counts.argmax()]
    labels = np.array(matrix.labels)[present[conditions].all(axis=0)].tolist()
    return matrix.select_conditions(conditions).select_methods(labels)


def _compute_nested_gain(
    matrix: ScoreMatrix, baseline: str, atlas: AtlasPrior | None, eligible: list[str]
) -> float:
    if not matrix.run.has_cohorts or len(matrix.studies) < 2:
        return np.nan
    scores, test, gains = matrix.to_oriented_score(matrix.means), matrix.get_column("test"), []
    for study in matrix.studies:
        others = matrix.select_conditions(matrix.exclude_study(study))
        choice = _Decision(others, baseline, atlas).choose_candidate(eligible)
        means = dict(zip(matrix.labels, scores[test == study].mean(axis=0), strict=True))
        gains.append(means[choice or baseline] - means[baseline])
    return float(np.mean(gains))
