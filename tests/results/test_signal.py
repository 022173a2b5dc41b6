"""The test of signal, against enumerated permutations and runs without signal."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from normbench.evaluation.permutation import compute_null_deviations
from normbench.evaluation.recommendation import (
    Recommendation,
    compute_recommendation,
    decide_signal,
)
from normbench.evaluation.score_matrix import build_score_matrix
from normbench.evaluation.signal import compute_null_covariance, estimate_signal
from normbench.evaluation.uncertainty import compute_comparison_level
from normbench.report.terminal import format_run
from tests.results.synthetic_runs import make_metric_rows, make_run, simulate_cohort_run


def compute_auc(cases, scores):
    return np.mean(np.sign(scores[cases][:, None] - scores[~cases]) + 1) / 2


METRICS = {
    "binary": lambda y, scores: compute_auc(y == 1, scores[0]),
    "multiclass": lambda y, scores: np.mean([compute_auc(y == k, scores[k]) for k in set(y)]),
    "continuous": lambda y, scores: np.corrcoef(stats.rankdata([y, scores[0]], axis=1))[0, 1],
}


def assert_permutation_covariance(kind, labelings, subjects):
    """Two methods with tied scores, and two iterations."""
    shape = (4 if kind == "multiclass" else 1, 2, 2, len(subjects))
    scores = np.random.default_rng(0).integers(0, 5, shape).astype(float)
    values = [
        [np.mean([METRICS[kind](y, scores[:, m, i]) for i in range(2)]) for y in labelings]
        for m in range(2)
    ]
    deviations = compute_null_deviations(scores, labelings[0], subjects, kind)
    np.testing.assert_allclose(deviations @ deviations.T, np.cov(values, ddof=0))


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    ("kind", "labels"),
    [("binary", [0, 0, 0, 1, 1]), ("multiclass", [0, 0, 1, 3, 3]), ("continuous", [1, 2, 2, 5, 9])],
)
def test_the_covariance_is_that_of_all_permutations_of_subjects(kind, labels, repeats):
    labelings = np.repeat([*set(permutations(labels))], repeats, axis=1)
    assert_permutation_covariance(kind, labelings, np.repeat(np.arange(5), repeats))


def test_paired_samples_are_permuted_within_their_subject():
    labelings = np.reshape([*product([(0, 1), (1, 0)], repeat=4)], (-1, 8))
    assert_permutation_covariance("binary", labelings, np.repeat(np.arange(4), 2))


@pytest.mark.parametrize("correlation", [0, 0.7, 1])
def test_weighted_levels_have_a_family_wise_level_of_five_percent(correlation):
    covariance, weights = correlation + (1 - correlation) * np.eye(4), np.array([1, 1, 0.5, 0.5])
    limits = stats.norm.isf(weights * compute_comparison_level(covariance, weights))
    normal = stats.multivariate_normal(cov=covariance, allow_singular=True, seed=0)
    assert 1 - normal.cdf(limits) == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize(
    ("sizes", "pairwise"),
    [([40, 40], True), ([20, 40, 80], True), ([20, 20, 30, 30, 300], False), ([30] * 8, False)],
)
def test_the_variance_is_that_of_refitting_a_linear_model_to_permuted_labels(sizes, pairwise):
    rng, trial_count, indices = np.random.default_rng(0), 3000, range(len(sizes))
    features = [x - x.mean(axis=0) for x in (rng.normal(size=(size, 100)) for size in sizes)]
    labels = [rng.permuted(np.tile(np.arange(n) % 2, (trial_count, 1)), axis=1) for n in sizes]
    directions = [y @ x for y, x in zip(labels, features, strict=True)]
    pairs = permutations(indices, 2) if pairwise else product(["others"], indices)
    aucs, rows, tables = [], [], []
    for train, test in pairs:
        direction = directions[train] if pairwise else sum(directions) - directions[test]
        scores, size = direction @ features[test].T, sizes[test]
        rank_sums = (stats.rankdata(scores, axis=1) * labels[test]).sum(axis=1)
        aucs.append(0.5 + (rank_sums - size * (size + 1) / 4) / (size / 2) ** 2)
        keys = {"train": str(train), "test": str(test), "iteration": 1, "method": "tss"}
        ids = [f"{test}-{index}" for index in range(size)]
        rows.append(keys | {"metric": "auc", "value": aucs[-1][0]})
        columns = {"sample": ids, "subject": ids, "label": labels[test][0], "score": scores[0]}
        tables.append(pd.DataFrame(keys | columns))
    predictions = {"predictions": pd.concat(tables, ignore_index=True)}
    run = make_run(
        pd.DataFrame(rows), tables=predictions, scenario="cohorts", replicates="subjects"
    )
    variance = compute_null_covariance(build_score_matrix(run, run.get_metric())).item()
    assert variance == pytest.approx(np.mean(aucs, axis=0).var(), rel=0.15)


def test_one_cross_validated_study_has_twice_the_mann_whitney_variance():
    run = simulate_cohort_run(np.random.default_rng(0), {"tss": 0.5}, "a", subjects=100)
    row = estimate_signal(run, ["tss"]).iloc[0]
    expected = stats.norm.isf(0.05) * np.sqrt(2 * 101 / (12 * 50 * 50))
    assert row["mean"] - row["ci_low"] == pytest.approx(expected)


@pytest.mark.parametrize(("subjects", "has_signal"), [(100, True), (20, None)])
def test_without_predictions_class_sizes_serve_only_for_independent_samples(subjects, has_signal):
    rows = pd.DataFrame({"train": "others", "test": [*"abc"], "iteration": 1, "method": "tss"})
    studies = [{"study": x, "cases": 50, "controls": 50, "subjects": subjects} for x in "abc"]
    fields = {"scenario": "cohorts", "replicates": "subjects", "details": {"studies": studies}}
    run = make_run(rows.assign(metric="auc", value=0.58), **fields)
    assert compute_recommendation(run).has_signal is has_signal


def test_a_perfect_auc_of_three_cases_and_three_controls_is_no_signal():
    ids = [*"uvwxyz"]
    keys = {"train": "a", "test": "a", "iteration": 1, "method": "tss"}
    columns = {"sample": ids, "subject": ids, "label": [0, 0, 0, 1, 1, 1], "score": np.arange(6.0)}
    rows, tables = [keys | {"metric": "auc", "value": 1.0}], pd.DataFrame(keys | columns)
    fields = {"scenario": "cohorts", "replicates": "subjects"}
    run = make_run(pd.DataFrame(rows), tables={"predictions": tables}, **fields)
    output = format_run(run, compute_recommendation(run))
    assert "should not be used" in output and "AUC 1.000 (90% CI 0.408 to 1.000)" in output


def make_borderline_result(observed, permuted):
    """`permuted` is permutations x candidates. The closed form finds no signal, by a little."""
    rows = pd.DataFrame(permuted, columns=["tss", "new"]).rename_axis("permutation").reset_index()
    table = rows.melt("permutation", var_name="method").assign(metric="auc")
    constants = {"metric": "auc", "chance": 0.5, "ci_low": 0.49, "ci_high": 0.7, "borderline": True}
    signal = pd.DataFrame({"mean": observed} | constants, ["tss", "new"])
    run = make_run(make_metric_rows(np.ones((1, 1, 1)), ["tss"]), tables={"permutations": table})
    return decide_signal(Recommendation("auc", signal=signal), run)


@pytest.mark.parametrize("permutation_count", [19, 99])
def test_five_percent_of_exchangeable_scores_have_signal(permutation_count):
    scores = np.random.default_rng(0).normal(0.5, 0.05, (permutation_count + 1, 2))
    results = [
        make_borderline_result(observed, np.delete(scores, index, axis=0))
        for index, observed in enumerate(scores)
    ]
    assert np.mean([result.has_signal for result in results]) == 0.05
    assert all(x.has_signal == (x.permutation_test.p_value <= 0.05) for x in results)


@pytest.mark.parametrize(("value", "has_signal"), [(0.59, True), (0.6, False), (np.nan, False)])
def test_a_tied_or_missing_permuted_score_counts_against_signal(value, has_signal):
    permuted = [[0.5, 0.5]] * 18 + [[0.5, value]]
    assert make_borderline_result([0.6, 0.55], permuted).has_signal is has_signal
