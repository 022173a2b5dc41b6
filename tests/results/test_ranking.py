"""Rankings and their uncertainty, on runs whose truth is known."""

from io import StringIO
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scikit_posthocs import posthoc_nemenyi_friedman
from scipy import stats

from normbench.evaluation.comparison import estimate_gains
from normbench.evaluation.ranking import rank_run, run_friedman_test
from normbench.evaluation.recommendation import compute_recommendation
from normbench.evaluation.score_matrix import build_score_matrix
from normbench.evaluation.uncertainty import estimate_means
from tests.results.synthetic_runs import (
    make_metric_rows,
    make_run,
    simulate_cohort_run,
    simulate_grid_run,
    write_run,
)


def test_ties_share_a_rank_and_a_missing_value_ranks_last(cli, tmp_path):
    values = np.array([[0.9, 0.9, 0.6], [0.5, np.nan, 0.7]])[:, :, None]
    write_run(make_run(make_metric_rows(values, ["tss", "log", "bmc"])), tmp_path)
    ranks = pd.read_csv(StringIO(cli("rank", tmp_path, "--format", "csv").out), index_col="method")
    assert ranks["mean_rank"].to_dict() == {"tss": 1.75, "bmc": 2, "log": 2.25}
    assert ranks["failures"].to_dict() == {"tss": 0, "bmc": 0, "log": 1}


def test_each_experiment_weighs_the_same_overall(cli, tmp_path):
    write_run(simulate_grid_run({"tss": 0.9, "bmc": 0.6}, conditions=9, name="a"), tmp_path / "a")
    write_run(
        simulate_grid_run({"tss": 0.6, "bmc": 0.9, "clr": 0.7}, conditions=1, name="b"),
        tmp_path / "b",
    )
    ranks = pd.read_csv(StringIO(cli("rank", tmp_path, "--format", "csv").out))
    assert ranks.query("experiment == 'overall'")["mean_rank"].tolist() == [1.5, 1.5]
    assert "left out: clr." in cli("rank", tmp_path).out


def test_friedman_and_nemenyi_match_other_libraries():
    run = simulate_grid_run({"tss": 0.7, "log": 0.705, "clr": 0.71, "bmc": 0.72}, 12, 1)
    ours, blocks = (
        run_friedman_test(build_score_matrix(run, run.get_metric())),
        run.get_summary_matrix("auc"),
    )
    assert (ours.statistic, ours.p_value) == pytest.approx(stats.friedmanchisquare(*blocks.T))
    # Demsar's Table 5 gives q = 2.569 for four methods.
    assert ours.critical_difference == pytest.approx(2.569 * (4 * 5 / (6 * 12)) ** 0.5, abs=1e-3)
    ranks = np.array([*ours.mean_ranks.values()])
    apart = np.abs(ranks[:, None] - ranks) > ours.critical_difference
    np.testing.assert_array_equal(apart, posthoc_nemenyi_friedman(blocks) < 0.05)
    assert apart.any()


def test_copies_of_a_sample_do_not_narrow_an_interval():
    def compute_error(repeats):
        run = simulate_cohort_run(
            np.random.default_rng(0), {"tss": 0.7, "clr": 0.8}, "ab", repeats=repeats
        )
        return estimate_gains(build_score_matrix(run, run.get_metric()), "tss").errors

    assert compute_error(5) == pytest.approx(compute_error(1))


def test_an_auc_s_variance_is_that_of_a_bootstrap_over_subjects():
    run = simulate_cohort_run(np.random.default_rng(0), {"tss": 0.75}, "a", subjects=300)
    labels, scores = run.read_table("predictions")[["label", "score"]].to_numpy().T
    groups = scores[labels == 1], scores[labels == 0]

    def compute_auc(cases, controls, axis):
        return stats.mannwhitneyu(cases, controls, axis=axis).statistic / 150**2

    spread = stats.bootstrap(
        groups, compute_auc, n_resamples=3000, method="basic", rng=0
    ).standard_error
    variance = estimate_means(build_score_matrix(run, run.get_metric())).subjects.covariance.item()
    assert variance**0.5 == pytest.approx(spread, rel=0.05)


def test_pairwise_cis_use_the_subjects_that_each_condition_tests():
    # Subjects 0 to 9 are in studies a and b, so they are tested only on the model of c.
    rng, rows, tables, deviations = np.random.default_rng(0), [], [], np.zeros((2, 3, 40))
    labels = np.arange(40) % 2
    for train, test in permutations("abc", 2):
        tested = np.arange(10 * ({train, test} == {"a", "b"}), 40)
        subjects = [str(i) if i < 10 and test != "c" else f"{test}{i}" for i in tested]
        for index, method in enumerate(["tss", "clr"]):
            scores, cases = labels[tested] + rng.normal(size=len(tested)), labels[tested] == 1
            wins = scores[cases][:, None] > scores[~cases]
            study = deviations[index, "abc".index(test)]  # DeLong's placements, over 6 conditions
            study[tested[cases]] += (wins.mean(axis=1) - wins.mean()) / cases.sum() / 6
            study[tested[~cases]] += (wins.mean(axis=0) - wins.mean()) / (~cases).sum() / 6
            keys = {"train": train, "test": test, "iteration": 1, "method": method}
            rows.append(keys | {"metric": "auc", "value": wins.mean()})
            columns = {"sample": [f"{test}{i}" for i in tested], "subject": subjects}
            tables.append(pd.DataFrame(keys | columns | {"label": labels[tested], "score": scores}))
    predictions = {"predictions": pd.concat(tables, ignore_index=True)}
    run = make_run(
        pd.DataFrame(rows), tables=predictions, scenario="cohorts", replicates="subjects"
    )
    expected = np.einsum("mki,nki->mn", deviations, deviations) * 20 / 19
    matrix = build_score_matrix(run, run.get_metric())
    np.testing.assert_allclose(estimate_means(matrix).subjects.covariance, expected)
    ranks = rank_run(run, run.get_metric()).rows.set_index("method").loc[["tss", "clr"]]
    margins = stats.t.isf(0.025, 3 * 19) * np.sqrt(2 * np.diag(expected))
    np.testing.assert_allclose(ranks["ci_high"] - ranks["mean_value"], margins)
    assert compute_recommendation(run).has_signal


def test_iterations_that_test_different_cases_have_a_sampling_error():
    # As with `test_case_share`: each iteration keeps all 40 controls and half of the 40 cases.
    run = simulate_cohort_run(np.random.default_rng(0), {"tss": 0.5}, "a", subjects=80)
    table = run.read_table("predictions")
    halves = [table[table.index % 4 != 2 * i - 1].assign(iteration=i) for i in (1, 2)]
    values = run.read_table("metrics")
    thinned = make_run(
        pd.concat([values, values.assign(iteration=2)], ignore_index=True),
        tables={"predictions": pd.concat(halves, ignore_index=True)},
        scenario="cohorts",
        replicates="subjects",
    )
    actual, expected = (
        estimate_means(build_score_matrix(x, x.get_metric())).subjects.covariance.item()
        for x in (thinned, run)
    )
    assert actual == pytest.approx(expected, rel=0.05)
    assert compute_recommendation(thinned).has_signal is False
