"""The closed-form test of whether any candidate scores above chance. See docs/results.md."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from normbench.data.table import Floats
from normbench.evaluation.influence import compute_influences, get_study_sizes
from normbench.evaluation.outcomes import CHANCE, get_class_counts, get_signal_metric
from normbench.evaluation.ranking import get_intervals
from normbench.evaluation.score_matrix import (
    DIGITS,
    ScoreMatrix,
    average_present,
    build_score_matrix,
)
from normbench.evaluation.uncertainty import (
    compute_comparison_level,
    compute_t_quantile,
    estimate_means,
)
from normbench.store.reader import Run

BORDERLINE_LEVEL = 0.15
"""Refitting cannot make a candidate significant whose own closed-form p-value is well above 0.12,
which is what 0.05 becomes if the variance is overstated twofold."""


def estimate_signal(run: Run, primary: list[str]) -> pd.DataFrame:
    """The mean scores with the limits that test them against chance; empty if there are none.

    Without signal, some `ci_low` exceeds chance with probability ALPHA. Each `primary` candidate,
    named before the data were seen, has the level that all the others have together.
    `borderline` marks a result without signal that refitting the primary ones could change.
    """
    if (name := get_signal_metric(run)) is None:
        return pd.DataFrame()
    matrix = build_score_matrix(run, run.get_metric(name))
    matrix = matrix.select_methods([*np.array(matrix.labels)[~np.isnan(matrix.means).all(axis=0)]])
    if not matrix.labels:
        return pd.DataFrame()
    means, is_primary = average_present(matrix.means, axis=0), np.isin(matrix.labels, primary)
    if (covariance := compute_null_covariance(matrix)) is not None:
        errors, df = np.sqrt(np.diag(covariance)), np.full(len(means), np.inf)
    else:  # independence is conservative for positively correlated scores
        (errors, df), covariance = _estimate_errors(matrix), np.eye(len(means))
    weights = np.where(is_primary, 1, 1 / max((~is_primary).sum(), 1))
    levels = weights * compute_comparison_level(covariance, weights)
    margins = np.outer([1, -1], errors * stdtrit(df, levels))
    low, high = (means + margins).round(DIGITS).clip(2 * CHANCE[name] - 1, 1)
    columns = {"mean": means, "ci_low": low, "ci_high": high, "primary": is_primary}
    is_near = is_primary & (means + errors * stdtrit(df, BORDERLINE_LEVEL) > CHANCE[name])
    constants = {
        "metric": name,
        "chance": CHANCE[name],
        "by_permutation": np.isinf(df).all(),
        "borderline": run.has_cohorts and is_near.any() and not (low > CHANCE[name]).any(),
    }
    return pd.DataFrame(columns | constants, matrix.labels).dropna()


def is_borderline(signal: pd.DataFrame) -> bool:
    return not signal.empty and bool(signal["borderline"].all())


def compute_null_covariance(matrix: ScoreMatrix) -> Floats | None:
    """Of the methods' mean scores under permuted labels; None if the run cannot give it.

    Two studies that train each other's models have correlated scores. For a model that is linear
    in the labels, the correlation is the geometric mean of their shares of each other's training.
    """
    if not (deviations := _sum_null_deviations(matrix)):
        return None
    errors = np.array([np.linalg.norm(values, axis=1) for values in deviations])
    shares = _compute_training_shares(matrix)
    reciprocal = np.einsum("km,kl,lm->m", errors, np.sqrt(shares * shares.T), errors)
    inflation = np.sqrt(1 + reciprocal / np.maximum((errors**2).sum(axis=0), 10.0**-DIGITS))
    return sum(values @ values.T for values in deviations) * np.outer(inflation, inflation)


def _sum_null_deviations(matrix: ScoreMatrix) -> list[Floats]:
    """Each test study's term of the means, as methods x terms; empty if one is unknown.

    Without predictions the class sizes bound its variance, if each sample is a subject. The
    methods then count as independent.
    """
    run, present = matrix.run, ~np.isnan(matrix.means)
    if not run.has_cohorts or not set(matrix.studies) <= set(sizes := get_study_sizes(run)):
        return []
    weights = np.zeros((len(run.conditions), len(matrix.methods)))
    weights[matrix.conditions] = present / present.sum(axis=0)
    if influences := {study.name: study for study in compute_influences(run)}:
        return [
            np.einsum("cm,cms->ms", weights[x.conditions], x.null_deviations[:, matrix.methods])
            for x in (influences[name] for name in matrix.studies)
        ]
    rows = run.manifest.details["studies"]
    if any(sum(get_class_counts(row)) != row.get("subjects") for row in rows):
        return []
    test = run.conditions["test"].to_numpy()
    return [
        np.diag(weights[test == name].sum(axis=0) * np.sqrt(sizes[name].null_variance))
        for name in matrix.studies
    ]


def _compute_training_shares(matrix: ScoreMatrix) -> Floats:
    """Test x training studies. A cross-validated study trains its own models."""
    names, sizes = np.array(matrix.studies), get_study_sizes(matrix.run)
    information = np.array([1 / sizes[name].variance_factor for name in matrix.studies])
    train, test = (matrix.get_column(name)[:, None] == names for name in ("train", "test"))
    is_pooled = ~train.any(axis=1, keepdims=True)
    by_condition = np.where(is_pooled, ~test * information, train)
    by_condition /= np.maximum(by_condition.sum(axis=1, keepdims=True), 10.0**-DIGITS)
    return (test / test.sum(axis=0)).T @ by_condition


def _estimate_errors(matrix: ScoreMatrix) -> tuple[Floats, Floats]:
    """The means' standard errors and degrees of freedom, from a simulation's iterations.

    Without metrics.csv or predictions.csv.gz they come from ranks.csv, with its fewest df.
    """
    if replicates := estimate_means(matrix).replicates:
        variances, df = replicates.mean_variances
        return np.sqrt(variances), df
    run = matrix.run
    count = max(len(matrix.studies), 5) if run.has_cohorts else run.manifest.iterations
    df = np.full(len(matrix.labels), count - 1.0)
    margins = np.abs(get_intervals(matrix) - average_present(matrix.means, axis=0)).max(axis=0)
    return margins / compute_t_quantile(df), df
