"""The sampling error of methods' means.

The variances are those of resampling the run's replicates, computed in closed form. They are
used with Student's t: percentiles of a bootstrap over a handful of iterations or studies would
be far too narrow. docs/results.md gives the reasoning and the measured error rates.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from normbench.data.table import Floats
from normbench.evaluation.influence import compute_influences
from normbench.evaluation.score_matrix import DIGITS, ScoreMatrix, average_present
from normbench.seeds import make_generator

ALPHA = 0.05
STUDIES_TO_GENERALIZE = 5
"""With fewer test studies, a finding holds for these cohorts only."""
TRAINING_ALLOWANCE = 1.0
"""Every test subject also trains models that score the others, which resampling stored
predictions cannot see. This fraction of the subjects' variance is added for it."""
_MAXIMUM_DRAWS = 10_000


@dataclass(frozen=True)
class VarianceComponent:
    """One source of error in the methods' means."""

    covariance: Floats
    """Methods x methods."""
    df: Floats
    """Degrees of freedom for each method; 0 where its variance cannot be estimated."""
    floor: Floats | float = 0.0
    """A lower bound on each method's variance."""

    @property
    def mean_variances(self) -> "Variances":
        return np.maximum(np.diag(self.covariance), self.floor), self.df

    @property
    def difference_variances(self) -> "Variances":
        """Methods x methods."""
        diagonal = np.diag(self.covariance)
        variance = diagonal[:, None] + diagonal - 2 * self.covariance
        floor = np.maximum.outer(self.floor, self.floor)
        return np.maximum(variance, floor), np.minimum.outer(self.df, self.df)


Variances = tuple[Floats, Floats]
"""Variances, and their degrees of freedom."""


@dataclass(frozen=True)
class Estimates:
    """The methods' means over some conditions, with what is known of their errors."""

    means: Floats
    subjects: VarianceComponent | None = None
    replicates: VarianceComponent | None = None
    """Iterations of a simulation, or studies."""

    def compute_margins(self) -> Floats:
        """Half-widths of the means' 95% CIs. NaN if unknown."""
        parts = [part.mean_variances if part else None for part in (self.subjects, self.replicates)]
        if not any(parts):
            return np.full(len(self.means), np.nan)
        variance, df = sum_variances(parts[0], parts[1])
        return np.sqrt(variance) * compute_t_quantile(df)


def compute_t_quantile(df: Floats) -> Floats:
    """For two-sided 95% CIs."""
    return -stdtrit(np.where(df > 0, df, np.nan), ALPHA / 2)


def compute_comparison_level(covariance: Floats, weights: Floats | float = 1.0) -> float:
    """The p for which one-sided tests at levels p * `weights` have a family-wise level of ALPHA.

    The normal statistics are simulated. Those without variance are ignored.
    """
    errors = np.sqrt(np.diag(covariance))
    varies = errors > 0
    if varies.sum() < 2:
        return ALPHA
    correlation = covariance[np.ix_(varies, varies)] / np.outer(errors[varies], errors[varies])
    root = np.linalg.cholesky(correlation + 1e-9 * np.eye(varies.sum()))  # it may be singular
    tails = ndtr(root @ make_generator(0, "dunnett").standard_normal((len(root), _MAXIMUM_DRAWS)))
    weights = np.broadcast_to(weights, len(errors))[varies, None]
    return float(np.quantile((np.array([tails, 1 - tails]) / weights).min(axis=1), ALPHA))


def sum_variances(
    subjects: Variances | None, replicates: Variances | None, allowance: float = TRAINING_ALLOWANCE
) -> Variances:
    """The total of the components, at least one of which must be known."""
    if subjects is None:
        assert replicates is not None
        return replicates
    within, within_df = subjects
    if replicates is None:
        return (1 + allowance) * within, within_df
    # Studies differ by at least their subjects' noise, even if a few happen to agree.
    between, between_df = replicates
    between, training = np.maximum(between, within), allowance * within
    with np.errstate(divide="ignore", invalid="ignore"):  # Satterthwaite's approximation
        fraction = np.where(between > 0, between / (between + training), 1)
        df = 1 / (fraction**2 / between_df + (1 - fraction) ** 2 / within_df)
    return between + training, df


def estimate_means(matrix: ScoreMatrix) -> Estimates:
    """Each method's mean value, over the conditions where it has one."""
    present = ~np.isnan(matrix.means)
    weights = present / np.maximum(present.sum(axis=0), 1)
    means = average_present(matrix.means, axis=0)
    if not matrix.run.has_cohorts:
        values = matrix.get_iteration_values()
        iterations = None if values is None else _resample_iterations(values, weights)
        return Estimates(means, None, iterations)
    subjects = _resample_subjects(matrix, weights)
    if subjects is None or len(matrix.studies) < STUDIES_TO_GENERALIZE:
        return Estimates(means, subjects)
    return Estimates(means, subjects, _resample_studies(matrix, matrix.means, weights))


def estimate_oriented_means(matrix: ScoreMatrix, condition_weights: Floats) -> Estimates:
    """Each method's weighted mean oriented score. `matrix` must have no missing mean.

    A missing iteration counts as the worst method's.
    """
    values, means = matrix.get_iteration_values(), matrix.means
    if values is not None:
        values = _impute_worst_score(values, matrix)
        means = average_present(values, axis=2)
    scores = matrix.to_oriented_score(means)
    weights = np.broadcast_to(condition_weights[:, None] / condition_weights.sum(), means.shape)
    slopes, totals = weights * matrix.compute_slope(means), (weights * scores).sum(axis=0)
    if matrix.run.has_cohorts:
        studies = _resample_studies(matrix, scores, weights) if len(matrix.studies) > 1 else None
        return Estimates(totals, _resample_subjects(matrix, slopes), studies)
    if values is None:
        return Estimates(totals, None, _bound_iterations(matrix, slopes))
    return Estimates(totals, None, _resample_iterations(values, slopes))


def _impute_worst_score(values: Floats, matrix: ScoreMatrix) -> Floats:
    if not np.isnan(values).any():
        return values
    scores = np.stack(
        [matrix.to_oriented_score(layer) for layer in np.moveaxis(values, 2, 0)], axis=2
    )
    worst = np.nan_to_num(scores, nan=np.inf).argmin(axis=1, keepdims=True)
    return np.where(np.isnan(values), np.take_along_axis(values, worst, axis=1), values)


def _resample_iterations(values: Floats, weights: Floats) -> VarianceComponent:
    """An iteration is resampled whole: its conditions may share random draws."""
    counts = (~np.isnan(values)).sum(axis=2)
    residuals = np.nan_to_num(values - average_present(values, axis=2)[:, :, None])
    scale = weights / np.sqrt(np.maximum(counts * (counts - 1), 1))
    deviations = np.einsum("cm,cmi->mi", scale, residuals)
    min_counts = np.where(counts > 0, counts, values.shape[2]).min(axis=0)
    # A few rejections, all 0 or all 1, are not free of error: one could have been different.
    steps = np.diff(np.unique(values[~np.isnan(values)].round(DIGITS)))
    step = steps.min() if len(steps) else 0.0
    floor = (step * (np.abs(weights) / np.maximum(counts, 1)).max(axis=0)) ** 2
    return VarianceComponent(deviations @ deviations.T, min_counts - 1.0, floor)


def _resample_subjects(matrix: ScoreMatrix, weights: Floats) -> VarianceComponent | None:
    methods = matrix.methods
    covariance, df = np.zeros((len(methods), len(methods))), np.zeros(len(methods))
    covered, indices = 0, pd.Index(matrix.conditions)
    for study in compute_influences(matrix.run):
        if matrix.metric.name not in study.by_metric:
            return None
        rows = indices.get_indexer(study.conditions)
        used = np.flatnonzero(rows >= 0)
        influence = study.by_metric[matrix.metric.name][np.ix_(used, methods)]
        deviations = np.einsum("cm,cms->ms", weights[rows[used]], influence)
        covariance += deviations @ deviations.T
        df += study.size.df * (weights[rows[used]] != 0).any(axis=0)
        covered += len(used)
    return VarianceComponent(covariance, df) if covered == len(matrix.conditions) else None


def _resample_studies(matrix: ScoreMatrix, scores: Floats, weights: Floats) -> VarianceComponent:
    """The jackknife of the weighted means: leave out one study at a time."""
    test, count = matrix.get_column("test"), len(matrix.studies)
    kept = np.array([matrix.exclude_study(study) for study in matrix.studies])
    with np.errstate(invalid="ignore"):
        without = (kept @ (weights * np.nan_to_num(scores)) / (kept @ weights)).T
    tested = np.sum([weights[test == study].any(axis=0) for study in matrix.studies], axis=0)
    deviations = np.nan_to_num(without - average_present(without, axis=1)[:, None])
    covariance = deviations @ deviations.T * (count - 1) / count
    return VarianceComponent(covariance, np.maximum(tested - 1.0, 0))


def _bound_iterations(matrix: ScoreMatrix, weights: Floats) -> VarianceComponent:
    """From summary.csv alone: as if methods were unpaired, and conditions fully correlated."""
    sds, counts = (matrix.get_summary(column) for column in ("sd", "iterations"))
    errors = (np.abs(weights) * np.nan_to_num(sds) / np.sqrt(counts)).sum(axis=0)
    return VarianceComponent(np.diag(errors**2), counts.min(axis=0) - 1)
