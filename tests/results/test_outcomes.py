"""CIs and signal for multiclass and continuous outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from normbench.evaluation.influence import SAMPLE_INFLUENCES
from normbench.evaluation.ranking import rank_run
from normbench.evaluation.recommendation import compute_recommendation
from normbench.evaluation.score_matrix import build_score_matrix
from normbench.evaluation.uncertainty import estimate_means
from normbench.report.verdict import format_headline
from normbench.tasks.base import Metric
from tests.results.synthetic_runs import make_run


def average_over_classes(metric):
    return lambda y, scores: np.mean([metric(y == k, scores[k]) for k in np.unique(y)])


REFERENCES = {
    ("continuous", "spearman"): lambda y, scores: stats.spearmanr(y, scores[0]).statistic,
    ("continuous", "rmse"): lambda y, scores: metrics.root_mean_squared_error(y, scores[0]),
    ("continuous", "mae"): lambda y, scores: metrics.mean_absolute_error(y, scores[0]),
    ("continuous", "r2"): lambda y, scores: metrics.r2_score(y, scores[0]),
    ("multiclass", "auc"): average_over_classes(metrics.roc_auc_score),
    ("multiclass", "auprc"): average_over_classes(metrics.average_precision_score),
    ("multiclass", "accuracy"): lambda y, scores: np.mean(y == scores.argmax(axis=0)),
    ("multiclass", "balanced_accuracy"): lambda y, scores: metrics.recall_score(
        y, scores.argmax(axis=0), labels=np.unique(y), average="macro"
    ),
}


@pytest.mark.parametrize(("kind", "name"), REFERENCES)
def test_influences_are_the_derivatives_of_the_reference_metric(kind, name):
    # Both have ties, and class 2 of the four is absent.
    labels, copies = np.array([0, 1, 3, 0, 1, 3, 3, 1]), 500
    scores = np.random.default_rng(0).random((4 if kind == "multiclass" else 1, 8)).round(1)
    repeated = np.repeat(np.arange(8), copies)
    samples = [repeated, *(np.append(repeated, index) for index in range(8))]
    base, *changed = (REFERENCES[kind, name](labels[rows], scores[:, rows]) for rows in samples)
    expected = copies * (np.array(changed) - base)
    actual = SAMPLE_INFLUENCES[kind](scores, labels.astype(float))[name]
    np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())


def simulate_continuous_run(slopes, size=100):
    rng, rows, tables = np.random.default_rng(0), [], []
    for study in "abc":
        labels, ids = rng.normal(size=size), [f"{study}{index}" for index in range(size)]
        for method, slope in slopes.items():
            scores = slope * labels + rng.normal(size=size)
            keys = {"train": "others", "test": study, "iteration": 1, "method": method}
            rows.append(keys | {"metric": "spearman", "value": stats.spearmanr(labels, scores)[0]})
            columns = {"sample": ids, "subject": ids, "label": labels, "score": scores}
            tables.append(pd.DataFrame(keys | columns))
    return make_run(
        pd.DataFrame(rows),
        [Metric("spearman", "higher")],
        {"predictions": pd.concat(tables, ignore_index=True)},
        scenario="cohorts",
        replicates="subjects",
        details={"outcome_type": "continuous"},
    )


def test_an_unrelated_continuous_prediction_has_no_signal():
    run = simulate_continuous_run({"tss": 0, "clr": 0})
    variances = estimate_means(build_score_matrix(run, run.get_metric())).subjects.covariance
    np.testing.assert_allclose(np.diag(variances), 1 / (3 * 99), rtol=0.25)
    rows = rank_run(run, run.get_metric()).rows
    assert ((rows["ci_low"] < 0) & (rows["ci_high"] > 0)).all()
    headline = format_headline(run, compute_recommendation(run))
    assert headline.startswith("The model should not be used")
    assert "tss has Spearman correlation" in headline


def test_a_better_continuous_prediction_is_recommended():
    result = compute_recommendation(simulate_continuous_run({"tss": 0.3, "clr": 1.5}))
    assert (result.recommended, result.significant, result.has_signal) == ("clr", ["clr"], True)
