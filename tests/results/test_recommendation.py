"""The decision, its tests and the verdict, on runs whose truth is known."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from normbench.evaluation.atlas import AtlasPrior
from normbench.evaluation.comparison import Gains, estimate_gains, find_significant_gains
from normbench.evaluation.importance import summarize_importances
from normbench.evaluation.posterior import OUTLIER_PROBABILITY, NormalPrior, compute_posterior
from normbench.evaluation.ranking import rank_run
from normbench.evaluation.recommendation import compute_recommendation
from normbench.evaluation.score_matrix import build_score_matrix
from normbench.report.terminal import format_ranking, format_run
from normbench.report.verdict import format_headline
from normbench.tasks.base import Metric
from tests.results.synthetic_runs import (
    make_metric_rows,
    make_run,
    simulate_cohort_run,
    simulate_grid_run,
    write_run,
)

FROZEN = {"pairing": "frozen", "classifier_name": "forest"}
PRIOR = AtlasPrior(
    problems=[*"abcdefgh"],
    candidates=["tss@forest", "clr@forest", "log@ridge"],
    mean=[0, -0.01, 0.04],
    covariance=np.diag([0, 0.005**2, 0.005**2]).tolist(),
    unknown_sd=0.03,
)


def make_study_run(aucs, tables=None, **details):
    """Leave-one-study-out AUCs, by candidate and study."""
    table = pd.DataFrame(aucs).rename_axis(index="test", columns="method")
    rows = table.stack().reset_index(name="value").assign(train="others", iteration=1, metric="auc")
    return make_run(rows, tables=tables, scenario="cohorts", replicates="subjects", details=details)


@pytest.mark.parametrize(
    ("means", "recommended", "significant", "start"),
    [
        ({"tss": 0.7, "clr": 0.7, "bmc": 0.9}, "bmc", ["bmc"], "Use bmc: its expected gain"),
        ({"tss": 0.7, "clr": 0.9, "bmc": 0.901}, "clr", ["bmc", "clr"], "Use clr:"),
        ({"tss": 0.7, "clr": 0.7, "bmc": 0.7}, "tss", [], "Use tss: no candidate is expected"),
        ({"tss": 0.5, "clr": 0.5, "bmc": 0.9}, "bmc", ["bmc"], "Use bmc:"),
        ({"tss": 0.5, "clr": 0.5, "bmc": 0.5}, "tss", [], "The model should not be used"),
        ({"clr": 0.7, "bmc": 0.6}, "clr", [], "Use clr: no candidate"),
        ({"tss": 0.7}, "tss", [], "Use tss: it is the only candidate"),
    ],
)
def test_the_simplest_of_the_best_is_recommended(means, recommended, significant, start):
    run = simulate_grid_run(means, iterations=30)
    result = compute_recommendation(run)
    assert (result.recommended, sorted(result.significant)) == (recommended, significant)
    assert result.recommended_per_sample != "bmc"
    assert format_headline(run, result).startswith(start)
    true_gain = means[recommended] - means[result.baseline]
    assert result.expected_gain == pytest.approx(true_gain, abs=0.003)


def test_one_iteration_gives_a_recommendation_without_a_ci():
    result = compute_recommendation(simulate_grid_run({"tss": 0.7, "clr": 0.8}, iterations=1))
    assert (result.recommended, result.ci_low, result.has_signal) == ("clr", None, None)


def test_identical_perfect_scores_recommend_the_baseline():
    result = compute_recommendation(simulate_grid_run(dict.fromkeys(["tss", "a", "b"], 1), noise=0))
    assert (result.recommended, result.significant, result.has_signal) == ("tss", [], True)


def test_a_candidate_that_lacks_a_condition_is_excluded():
    values = np.array([[0.6, 0.65, np.nan], [0.8, 0.85, 0.99]])[:, :, None]
    run = make_run(make_metric_rows(values, ["tss", "log", "bmc"]))
    result = compute_recommendation(run)
    assert result.recommended == "log"
    assert "skipped or failed: bmc (in 1 of 2 conditions)" in format_run(run, result)


def test_an_erratic_method_does_not_hide_a_gain_among_the_others():
    means = {"tss": 0.7, "uq": 0.7, "med": 0.7, "log": 0.7, "bmc": 0.73, "vst": 0.4}
    noise = np.array([0.01] * 5 + [0.5])[:, None]
    result = compute_recommendation(simulate_grid_run(means, noise=noise))
    assert (result.recommended, result.significant) == ("bmc", ["bmc"])


@pytest.mark.parametrize(("count", "critical"), [(1, 1.64), (2, 1.92), (5, 2.23), (9, 2.42)])
def test_critical_values_are_those_of_dunnetts_table(count, critical):
    def is_significant(statistic):
        covariance = (1 + np.eye(count)) / 2
        gains = Gains(["a"] * count, np.full(count, statistic), covariance, np.full(count, 1e6))
        return find_significant_gains(gains).all()

    assert is_significant(critical + 0.03)
    assert not is_significant(critical - 0.03)


def test_the_posterior_matches_numerical_integration():
    observed, noise = np.array([0.08, 0.01]), np.array([[4, 2], [2, 3]]) * 1e-4
    prior = NormalPrior(np.array([0.01, 0.0]), np.array([[2, 1], [1, 2]]) * 1e-4)
    posterior = compute_posterior(Gains(["a", "b"], observed, noise, np.full(2, 1e9)), [prior])

    axis = np.linspace(-0.1, 0.2, 601)
    grid, normal = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1), stats.multivariate_normal
    wide = prior.covariance + np.diag([0.08**2, 0])
    density = (1 - OUTLIER_PROBABILITY) * normal(prior.mean, prior.covariance).pdf(grid)
    density += OUTLIER_PROBABILITY * normal(prior.mean, wide).pdf(grid)
    marginal = (density * normal(observed, noise).pdf(grid)).sum(axis=1)
    marginal /= marginal.sum()
    assert posterior.means[0] == pytest.approx(marginal @ axis, abs=1e-6)
    upper = np.interp(0.975, marginal.cumsum() - marginal / 2, axis)
    assert posterior.compute_quantiles(0.975)[0] == pytest.approx(upper, abs=1e-4)


def test_small_studies_weigh_less():
    sizes = [{"study": name, "cases": n, "controls": n} for name, n in (("a", 300), ("b", 10))]
    run = make_study_run({"tss": {"a": 0.7, "b": 0.7}, "clr": {"a": 0.8, "b": 0.6}}, studies=sizes)
    [gain] = estimate_gains(build_score_matrix(run, run.get_metric()), "tss").values
    assert 0.04 < gain < 0.1


def test_the_nested_gain_does_not_reward_a_win_in_the_held_out_study():
    # Each candidate wins only in one study, so it is chosen only where it then loses.
    aucs = {"tss": {"a": 0.7, "b": 0.7}, "x": {"a": 0.9, "b": 0.6}, "y": {"a": 0.65, "b": 0.9}}
    assert compute_recommendation(make_study_run(aucs)).nested_gain == pytest.approx(-0.075)


def test_the_prior_decides_a_close_comparison_and_data_overrule_it():
    def get_recommendation(clr, subjects, prior):
        aucs = {"tss": 0.7, "clr": clr, "log@ridge": 0.7, "unknown": 0.6}
        run = simulate_cohort_run(np.random.default_rng(0), aucs, "abc", subjects, details=FROZEN)
        return compute_recommendation(run, prior=prior)

    assert get_recommendation(0.71, 100, PRIOR).recommended == "log@ridge"
    assert get_recommendation(0.9, 400, PRIOR).recommended == "clr"
    assert get_recommendation(0.71, 100, "none").prior == "exchangeable"


@pytest.mark.parametrize(
    ("options", "metric", "expected"),
    [
        ({}, "auc", "atlas"),
        ({"studies": "ab", "pairwise": True}, "auc", "atlas"),
        ({}, "accuracy", "exchangeable"),
        ({"pairwise": True}, "auc", "exchangeable"),
        ({"studies": "a"}, "auc", "exchangeable"),
        ({"details": FROZEN | {"pairing": "study"}}, "auc", "exchangeable"),
        ({"details": FROZEN | {"classifier_name": "logistic"}}, "auc", "exchangeable"),
    ],
)
def test_the_atlas_applies_only_to_what_it_measured(options, metric, expected):
    options = {"studies": "abc", "details": FROZEN, "metrics": ("auc", "accuracy")} | options
    run = simulate_cohort_run(np.random.default_rng(0), {"tss": 0.7, "clr": 0.7}, **options)
    assert compute_recommendation(run, metric, PRIOR).prior == expected


@pytest.mark.parametrize("studies", ["a", "abcd"])
def test_equal_candidates_are_seldom_significant(studies):
    rng, aucs, trials = np.random.default_rng(0), dict.fromkeys(["tss", "a", "b"], 0.75), 40
    runs = (simulate_cohort_run(rng, aucs, studies, 60) for _ in range(trials))
    gains = (estimate_gains(build_score_matrix(run, run.get_metric()), "tss") for run in runs)
    errors = sum(find_significant_gains(gain).any() for gain in gains)
    assert errors <= stats.binom.ppf(0.99, trials, 0.05)


@pytest.mark.parametrize(
    ("rates", "recommended", "metric", "phrase"),
    [
        ([0.05, 0.1, 0.6], "clr", "sensitivity", "at least one condition for rsim, so"),
        ([0.5, 0.3, 0.6], "clr", "fdr", "No candidate controls the FDR"),
    ],
)
def test_the_most_sensitive_candidate_that_controls_the_fdr_is_recommended(
    rates, recommended, metric, phrase
):
    labels, noise = ["tss", "clr", "rsim"], np.random.default_rng(0).normal(0, 0.02, (2, 3, 20))
    # The FDR fails only in the second condition, which has no sensitivity.
    fdr = make_metric_rows(np.array([[0.05] * 3, rates])[:, :, None] + noise, labels, "fdr")
    power = np.array([[0.3, 0.5, 0.9], [np.nan] * 3])[:, :, None] + noise
    metrics = [Metric("fdr", "lower", nominal=0.1), Metric("sensitivity", "higher", guard="fdr")]
    rows = pd.concat([fdr, make_metric_rows(power, labels, "sensitivity")])
    run = make_run(rows, metrics, task="differential")
    result = compute_recommendation(run)
    assert (result.recommended, result.metric) == (recommended, metric)
    assert "rsim" not in result.significant
    assert phrase in format_run(run, result)


@pytest.mark.parametrize(
    ("check", "auc", "start"),
    [
        ("batch", 0.84, "The outcome is confounded with the batch"),
        ("shuffled", 0.8, "Labels shuffled within study and batch still give AUC 0.800"),
        ("depth", 0.85, "Read depth and richness alone predict the outcome with AUC 0.850"),
        ("confounder", 0.85, "The confounders alone (age) predict"),
        ("depth", 0.7, "Use "),
        ("batch", 0.56, "Use "),
        ("shuffled", 0.58, "Use "),
    ],
)
def test_a_control_is_the_headline_only_if_it_undermines_the_result(check, auc, start):
    options = {"checks": [(check, "tss", "auc", auc)], "details": {"confounders": ["age"]}}
    run = simulate_cohort_run(np.random.default_rng(0), {"tss": 0.88, "clr": 0.88}, "a", **options)
    output = format_run(run, compute_recommendation(run))
    assert f"Verdict: {start}" in output
    assert ("A control scores above chance" in output) == (auc == 0.7)


def test_without_signal_no_printed_ci_excludes_chance(cli, tmp_path):
    # The unadjusted CI of clr excludes 0.5, but it is one of 20 that were not named in advance.
    means = dict.fromkeys(["tss", *"abcdefghijklmnopqr"], 0.5) | {"clr": 0.51}
    values = np.array([*means.values()])[None, :, None] + np.tile([-0.01, 0.01], 5)
    write_run(make_run(make_metric_rows(values, [*means])), tmp_path)
    assert "clr,1,1,0.51,0.502" in cli("rank", tmp_path, "--format", "csv").out
    output = cli("rank", tmp_path).out
    assert "0.510  " in output and "0.496 to 0.524" in output
    assert "Verdict: The model should not be used" in output and "Next:" not in output


def test_signal_in_one_of_five_studies_counts():
    labels = np.arange(200) % 2
    ids = {"sample": np.arange(200).astype(str), "subject": np.arange(200).astype(str)}
    noise = np.arange(200) // 2 / 100  # each case ties with one control
    keys = {"train": "others", "iteration": 1, "method": "tss", "label": labels, **ids}
    shifts = {"a": 2, "b": 0, "c": 0, "d": 0, "e": 0}
    tables = [pd.DataFrame(keys | {"test": s, "score": noise + shifts[s] * labels}) for s in shifts]
    aucs = {"tss": {study: 0.5 + shift / 4 for study, shift in shifts.items()}}
    run = make_study_run(aucs, {"predictions": pd.concat(tables, ignore_index=True)})
    result, ranking = compute_recommendation(run), rank_run(run, run.get_metric())
    assert result.has_signal and ranking.rows["ci_low"].item() < 0.5
    # The margin is 1.645 sqrt(2 x 201 / (12 x 100 x 100) / 5 studies) = 0.0426.
    assert " 0.557 to 0.643" in format_ranking(ranking, result)


def test_the_terminal_shows_ten_candidates_with_the_baseline():
    means = {"tss": 0.6} | {f"m{number}": 0.7 + number / 100 for number in range(25)}
    run = simulate_grid_run(means)
    lines = format_run(run, compute_recommendation(run)).splitlines()
    assert [line.split()[0] for line in lines[2:12]] == [f"m{24 - i}" for i in range(9)] + ["tss"]
    assert len(lines) <= 20


def test_rank_gives_a_format_1_run_its_recommendation(cli, tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "runner/format-1", tmp_path / "old")
    output = cli("rank", stored / "result").out
    result = json.loads((stored / "result/recommendation.json").read_text())
    assert list(result)[:11] == [
        *("recommended", "recommended_per_sample", "baseline", "metric", "expected_gain"),
        *("ci_low", "ci_high", "probability_better", "significant", "nested_gain", "has_signal"),
    ]
    assert result["ci_low"] <= result["expected_gain"] <= result["ci_high"]
    assert result["recommended"] in output.partition("Verdict:")[2]


def test_importances_count_a_missing_taxon_as_zero():
    rows = [
        ("a", "x", 0.2, 0.1),
        ("b", "x", 0.0, -0.3),
        ("c", "x", 0.1, -0.1),
        ("a", "y", 0.6, 0.2),
    ]
    table = pd.DataFrame(rows, columns=["test", "taxon", "importance", "effect"])
    summary = summarize_importances(table.assign(train="others")).round(9)
    assert summary.to_numpy().tolist() == [["y", 0.2, "case", 1, 3], ["x", 0.1, "control", 2, 3]]


def test_unknown_classifier_widens_only_the_gains_of_other_models():
    aucs = {"tss": 0.6, "clr": 0.6, "log@ridge": 0.8}
    details = FROZEN | {"classifier_name": "logistic"}
    run = simulate_cohort_run(np.random.default_rng(0), aucs, "AB", details=details)
    prior = PRIOR.select_candidates(run, ["clr", "log@ridge"], "tss")
    covariance = np.median([component.covariance for component in prior], axis=0)
    assert np.sqrt(np.diag(covariance)) == pytest.approx([0.0425, 0.124], abs=0.001)


def test_the_prior_of_one_gain_has_the_tails_of_students_t():
    run = simulate_cohort_run(np.random.default_rng(0), {"tss": 0.6}, "AB", details=FROZEN)
    atlas = PRIOR.model_copy(update={"covariance": np.diag([0, 0.05**2, 0.05**2]).tolist()})
    sds = [part.covariance.item() ** 0.5 for part in atlas.select_candidates(run, ["clr"], "tss")]
    assert stats.norm.sf(0.1, scale=sds).mean() == pytest.approx(stats.t.sf(2, 7), abs=0.003)


def test_a_gain_that_contradicts_the_atlas_correlation_is_covered():
    # In the atlas the two gains are equal; here they are 0.06 and 0.
    covariance = np.pad(np.full((2, 2), 0.03**2), (1, 0)).tolist()
    atlas = PRIOR.model_copy(update={"mean": [0, 0, 0], "covariance": covariance})
    run = simulate_cohort_run(np.random.default_rng(0), {"tss": 0.6}, "AB", details=FROZEN)
    gains = Gains(["clr", "log@ridge"], np.array([0.06, 0]), 0.02**2 * np.eye(2), np.full(2, 100))
    posterior = compute_posterior(gains, atlas.select_candidates(run, gains.labels, "tss"))
    assert posterior.compute_quantiles(0.975)[0] > 0.06 and posterior.means[1] < 0.015
