"""A borderline signal is decided by refitting the models to permuted outcomes."""

import json

import numpy as np
import pandas as pd

from normbench.workflows.compare import plan_comparison


def make_arguments(cohorts, *options):
    """The second candidate costs the closed form half of its level."""
    return cohorts.make_arguments(*options, methods="log@ridge,rarefy+presence@ridge")


def read_permuted_aucs(cohorts):
    return cohorts.read_result("permutations.csv.gz").query("metric == 'auc'")["value"]


def read_observed_auc(cohorts):
    summary = cohorts.read_result("summary.csv")
    return summary.query("metric == 'auc' and method == 'log@ridge'")["mean"].mean()


def read_has_signal(cohorts):
    return json.loads((cohorts.directory / "out/recommendation.json").read_text())["has_signal"]


def test_weak_signal_is_found_and_stored(make_cohorts, tmp_path, cli):
    cohorts = make_cohorts(tmp_path, effect=0.64)
    result = cli(*make_arguments(cohorts))
    permuted = read_permuted_aucs(cohorts)
    observed = read_observed_auc(cohorts)
    count = (permuted >= observed - 1e-12).sum()
    sentence = f"{count} of 99 permuted outcomes scored as high (p = {(count + 1) / 100})"
    assert count < 5 and len(permuted) == 99 and read_has_signal(cohorts)
    assert abs(permuted.mean() - 0.5) < 3 * permuted.sem()
    assert "permuted" not in set(cohorts.read_result("checks.csv")["check"])
    assert sentence in " ".join(result.out.split())
    assert sentence in (tmp_path / "out/report.html").read_text()
    margin = np.sort(permuted)[-5] - 0.5
    ranking = " ".join(cli("rank", tmp_path / "out").out.split())
    assert sentence in ranking and f"{observed - margin:.3f} to {observed + margin:.3f}" in ranking

    (tmp_path / "out/permutations.csv.gz").unlink()
    ranking = " ".join(cli("rank", tmp_path / "out").out.split())
    assert "should not be used" in ranking and "spec again" in ranking
    checkpoints = sorted((tmp_path / "out/checkpoints").iterdir())
    assert cli(*make_arguments(cohorts)).out == result.out
    assert read_permuted_aucs(cohorts).equals(permuted)
    assert sorted((tmp_path / "out/checkpoints").iterdir()) == checkpoints


def test_permutations_stop_once_signal_is_excluded(make_cohorts, tmp_path, cli):
    cohorts = make_cohorts(tmp_path, effect=0.57)
    result = cli(*make_arguments(cohorts, "--jobs", 2))
    permuted = read_permuted_aucs(cohorts)
    observed = read_observed_auc(cohorts)
    assert (permuted[:-8] >= observed).sum() < 5 <= (permuted >= observed).sum()
    assert len(permuted) < 99 and read_has_signal(cohorts) is False
    assert "should not be used" in result.out and "p =" not in result.out


def test_permutation_keeps_subjects_and_batches_and_serves_every_split(cohorts):
    indices = np.arange(160)
    cohorts.metadata["subject"] = indices // 4 * 2 + indices % 2
    cohorts.metadata["run"] = np.where(indices // 4 % 2, "a", "b")
    counts, metadata = cohorts.write_files()
    columns = {"outcome": "status", "study": "study", "subject": "subject", "batch": "run"}
    scenario = plan_comparison([counts], metadata, **columns)[1]

    def collect_labels(iteration):
        splits = [
            scenario.make_permuted_data(x, iteration).splits[0] for x in scenario.list_points()
        ]
        parts = [part for split in splits for part in (split.train, *split.tests)]
        labels = pd.concat(pd.Series(part.cases, part.table.samples) for part in parts)
        assert (labels.groupby(level=0).nunique() == 1).all()
        return labels.groupby(level=0).first()

    first, second = collect_labels(1), collect_labels(2)
    table = cohorts.metadata.assign(real=cohorts.metadata["status"] == "ill", permuted=first)
    totals = table.groupby(["study", "run"])[["real", "permuted"]].sum()
    assert totals["real"].equals(totals["permuted"])
    assert (table.groupby("subject")["permuted"].nunique() == 1).all()
    assert 0.3 < (first == second).mean() < 0.7 and 0.3 < (first == table["real"]).mean() < 0.7
