"""Each candidate's observed gain over the baseline, its sampling error, and significance tests."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri, polygamma, stdtrit

from normbench.data.table import Floats, Mask
from normbench.evaluation.influence import get_study_sizes
from normbench.evaluation.outcomes import CHANCE, get_signal_metric
from normbench.evaluation.score_matrix import DIGITS, ScoreMatrix, get_error_rates
from normbench.evaluation.uncertainty import (
    ALPHA,
    TRAINING_ALLOWANCE,
    Estimates,
    VarianceComponent,
    Variances,
    compute_comparison_level,
    estimate_oriented_means,
    sum_variances,
)
from normbench.store.reader import Run
from normbench.tasks.base import Metric

ASSUMED_VARIANCE_RATIO = 2.0
"""Between-study over sampling variance, for weighting the studies of a run without predictions."""


@dataclass(frozen=True)
class Gains:
    """Mean paired differences from the baseline, oriented so that higher is better."""

    labels: list[str]
    """The candidates, without the baseline."""
    values: Floats
    covariance: Floats
    df: Floats
    """0 where the error cannot be estimated."""

    @property
    def has_intervals(self) -> bool:
        return bool(self.labels) and bool((self.df > 0).all())

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))


def estimate_gains(matrix: ScoreMatrix, baseline: str, weight_studies: bool = True) -> Gains:
    """`matrix` must have no missing mean. With `weight_studies`, small studies weigh less."""
    estimates = estimate_oriented_means(matrix, np.ones(len(matrix.conditions)))
    if weight_studies and matrix.run.has_cohorts and estimates.replicates:
        estimates = estimate_oriented_means(matrix, _weight_conditions(matrix, estimates))
    index, labels = matrix.labels.index(baseline), [*matrix.labels]
    contrasts = np.delete(np.eye(len(labels)) - np.eye(len(labels))[index], index, axis=0)
    labels.remove(baseline)
    values = (contrasts @ estimates.means).round(DIGITS)
    subjects, replicates = estimates.subjects, estimates.replicates
    if not labels or not (subjects or replicates):
        return Gains(labels, values, np.zeros((len(labels), len(labels))), np.zeros(len(labels)))
    variance, df = sum_variances(
        subjects.difference_variances if subjects else None,
        _shrink_variances(replicates, subjects) if replicates else None,
        _get_training_allowance(matrix),
    )
    if matrix.run.has_cohorts and subjects is None:
        variance = (1 + TRAINING_ALLOWANCE) * variance  # the studies' bounds the subjects'
    errors, df = np.sqrt(np.delete(variance[index], index)), np.delete(df[index], index)
    correlation = _estimate_correlation(estimates, contrasts)
    return Gains(labels, values, np.outer(errors, errors) * correlation, np.nan_to_num(df))


def find_significant_gains(gains: Gains) -> Mask:
    """One-sided tests of all gains, at a family-wise level of 5% (Dunnett 1955).

    The maximum of the correlated statistics is simulated. Its critical value gives the level of
    one comparison, which is applied with that comparison's own degrees of freedom.
    """
    if not gains.has_intervals:
        return np.zeros(len(gains.labels), dtype=bool)
    level = compute_comparison_level(gains.covariance)
    return gains.values + stdtrit(gains.df, level) * gains.errors > 10.0**-DIGITS


def find_excess_error(run: Run, power: Metric) -> Mask:
    """For each method, whether the error rate that guards `power` is ever significantly too high.

    One-sided tests with Bonferroni's adjustment for the conditions. Their margin is capped by the
    largest variance of values in 0..1 whose mean is the level, which also serves one iteration.
    """
    rate, means = run.get_metric(power.guard), get_error_rates(run, power)
    sds, counts = (run.get_summary_matrix(rate.name, column) for column in ("sd", "iterations"))
    level, tail = rate.nominal or 0, ALPHA / max(1, (~np.isnan(means)).any(axis=1).sum())
    margins = np.fmin(-stdtrit(counts - 1, tail) * sds, -ndtri(tail) * np.sqrt(level * (1 - level)))
    return np.asarray(((means - margins / np.sqrt(counts)).round(DIGITS) > level).any(axis=0))


def _get_training_allowance(matrix: ScoreMatrix) -> float:
    """TRAINING_ALLOWANCE is exact without signal. The more signal, the less a model is noise.

    1 - D^2, with the median candidate's Somers' D (2 AUC - 1) or Spearman correlation, bounded the
    true allowance of a gain in AUC in simulations of linear models with 20 and 200 features.
    """
    if (name := get_signal_metric(matrix.run)) is None:
        return TRAINING_ALLOWANCE
    scores = matrix.run.get_summary_matrix(name)[np.ix_(matrix.conditions, matrix.methods)]
    signal = max(float(np.median(scores.mean(axis=0))) - CHANCE[name], 0) / (1 - CHANCE[name])
    return TRAINING_ALLOWANCE * max(1 - signal**2, 0.5)


def _weight_conditions(matrix: ScoreMatrix, unweighted: Estimates) -> Floats:
    """Inverse variances of the test studies: sampling error plus a candidate-by-study term.

    Sampling error is taken from the class sizes. A study's own estimate would give an AUC of 1
    all the weight.
    """
    sizes = get_study_sizes(matrix.run)
    if not set(matrix.studies) <= set(sizes):
        return np.ones(len(matrix.conditions))
    sampling = np.array([sizes[study].variance_factor for study in matrix.get_column("test")])
    ratio = ASSUMED_VARIANCE_RATIO
    if unweighted.subjects and unweighted.replicates:
        within, _ = unweighted.subjects.difference_variances
        ratio, _ = _fit_variance_prior(unweighted.replicates, within)
    return 1 / (sampling + max(ratio - 1, 0) * sampling.mean())


def _fit_variance_prior(replicates: VarianceComponent, scale: Floats) -> tuple[float, float]:
    """The typical pair's variance as a multiple of its `scale`, and the prior degrees of freedom.

    The latter match the spread of the log ratios beyond their own sampling error (Smyth 2004).
    """
    variance, df = replicates.difference_variances
    pairs = np.triu((variance > 10.0**-DIGITS) & (scale > 10.0**-DIGITS) & (df > 0), 1)
    if not pairs.any():
        return 0.0, 0.0
    ratios, df = variance[pairs] / scale[pairs], df[pairs]
    excess = np.log(ratios).var() - polygamma(1, df / 2).mean()
    distinct_count = len(np.unique(replicates.covariance.round(DIGITS), axis=0))
    prior_df = min(2 / excess + 1 if excess > 0 else np.inf, max(distinct_count - 2, 0))
    # The median, or one erratic method would blur the comparisons among all the others.
    return float(np.median(ratios * df / chdtri(df, 0.5))), prior_df


def _shrink_variances(
    replicates: VarianceComponent, subjects: VarianceComponent | None
) -> Variances:
    """Moderate each pair's variance toward the typical pair's, as in an empirical Bayes t-test.

    What is typical is proportional to the subjects' variance. An erratic candidate keeps at least
    the lower 95% limit of its own variance; with no subjects to scale by, its own variance.
    """
    variance, df = replicates.difference_variances
    scale = subjects.difference_variances[0] if subjects else np.ones_like(variance)
    ratio, prior_df = _fit_variance_prior(replicates, scale)
    if not prior_df or not df.all():
        return variance, df
    moderated = (df * variance + prior_df * ratio * scale) / (df + prior_df)
    if subjects:
        return np.maximum(moderated, variance * df / chdtri(df, ALPHA)), df + prior_df
    # A variance that is kept borrows no degrees of freedom.
    return np.maximum(moderated, variance), np.where(moderated > variance, df + prior_df, df)


def _estimate_correlation(estimates: Estimates, contrasts: Floats) -> Floats:
    """Of the gains' errors; shrunk toward 0.5, as for independent candidates, to have full rank."""
    part = estimates.subjects or estimates.replicates
    assert part is not None
    covariance = contrasts @ part.covariance @ contrasts.T
    errors = np.sqrt(np.maximum(np.diag(covariance), 10.0**-DIGITS))
    weight = part.df.min() / (part.df.min() + len(contrasts))
    correlation = weight * covariance / np.outer(errors, errors) + (1 - weight) / 2
    np.fill_diagonal(correlation, 1)
    return correlation
