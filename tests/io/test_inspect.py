"""`normbench inspect`, and its measures of batch effects."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from normbench import InputError
from normbench.workflows.inspect import inspect


@pytest.fixture(autouse=True)
def _use_few_trees(monkeypatch):
    monkeypatch.setattr("normbench.evaluation.batch_effects._TREE_COUNT", 20)


def simulate_studies(case_counts=(10, 20, 30), batch_effect=1.0):
    """Return counts, metadata, and the counts without the batch and without both effects."""
    rng = np.random.default_rng(0)
    study = np.repeat(range(3), 40)
    is_case = np.concatenate([np.arange(40) < count for count in case_counts])
    noise = rng.normal(0, 1.5, 30) + rng.normal(0, 1, (120, 30))
    disease = np.outer(is_case, rng.normal(0, 0.7, 30))
    batch = rng.normal(0, batch_effect, (3, 30))[study]
    samples = [f"s{number}" for number in range(120)]

    def sequence_samples(logs):
        proportions = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
        return pd.DataFrame(rng.multinomial(3000, proportions), samples).add_prefix("t")

    metadata = pd.DataFrame({"study": np.array([*"ABC"])[study], "ill": is_case * 1}, samples)
    tables = [*map(sequence_samples, (noise + disease + batch, noise + disease, noise))]
    return tables[0], metadata, *tables[1:]


def test_inspect_reports_what_was_read_and_left_out(cli, cases):
    stdout = cli("inspect", cases / "metaphlan-ranks/counts.tsv").out
    assert [text for text in ("MetaPhlAn", "percent", "UNCLASSIFIED") if text not in stdout] == []


def test_inspect_measures_distances_between_studies(cli, tmp_path):
    (tmp_path / "table.csv").write_text("sample,study,x,y\n1,a,9,1\n2,a,8,2\n3,c,3,7\n4,c,1,9\n")
    stdout = cli("inspect", tmp_path / "table.csv", "--study", "study").out
    assert "Mean distance: 0.150 within studies, 0.650 between them" in stdout


def test_inspect_gives_the_published_distances(external, cli):
    crc = external / "data/crc"
    options = ["--metadata", crc / "samples.tsv", "--study", "study"]
    stdout = cli("inspect", crc / "counts.tsv.gz", *options).out
    assert "7.87%" in stdout
    assert "0.901" in next(line for line in stdout.splitlines()[::-1] if "GuptaA_2019" in line)


def test_the_oracle_ranks_first_and_both_failures_are_exposed():
    counts, metadata, oracle, erased = simulate_studies()
    tables = {"erased": erased, "oracle": oracle}
    result = inspect(counts, metadata, study="study", outcome="ill", method="bmc", corrected=tables)
    measures = result.batch_effects.set_index("method")
    assert (result.recommendation, measures["score"].idxmax()) == ("oracle", "oracle")
    assert measures.loc["none", "study_auc"] > 0.95 > 0.65 > measures.loc["oracle", "study_auc"]
    assert (
        measures.loc["erased", "preservation"] < 0.2 < 0.9 < measures.loc["oracle", "preservation"]
    )
    # Centring zeroes the R2, yet the zeros' new values still identify the study.
    assert measures.loc["bmc", "study_r2"] < 1e-20 and measures.loc["bmc", "study_auc"] > 0.65
    assert measures.loc["bmc", "outcome_r2"] == pytest.approx(measures.loc["none", "outcome_r2"])
    assert "Study and ill are confounded: study explains 17%" in repr(result)


def test_the_measures_equal_their_definitions():
    counts, metadata, oracle, _ = simulate_studies()
    result = inspect(counts, metadata, study="study", outcome="ill", corrected=oracle)
    pseudo_count = 0.65 / 3000
    effects = []
    for table, row in zip((counts, oracle), result.batch_effects.itertuples(), strict=True):
        logs = np.log((table / 3000).clip(lower=pseudo_count))
        clr = logs.sub(logs.mean(axis=1), axis=0)
        squares = squareform(pdist(clr)) ** 2
        within = sum(squares[k : k + 40, k : k + 40].sum() / 80 for k in (0, 40, 80))
        assert row.study_r2 == pytest.approx(1 - within / (squares.sum() / 240))
        design = pd.get_dummies(metadata, columns=["study"]).astype(float)
        coefficients, residuals, *_ = np.linalg.lstsq(design, clr)
        assert row.outcome_r2 == pytest.approx(1 - residuals.sum() / within)
        effects.append(coefficients[0])
    assert row.effect_correlation == pytest.approx(np.corrcoef(effects)[0, 1])


def test_nothing_is_recommended_without_a_batch_effect_or_a_separable_outcome():
    options = {"study": "study", "outcome": "ill", "method": "bmc"}
    assert inspect(*simulate_studies((20, 20, 20), 0)[:2], **options).recommendation == "none"
    result = inspect(*simulate_studies((0, 40, 40))[:2], **options)
    assert result.recommendation is None and "does not vary within any study" in repr(result)


@pytest.mark.parametrize(
    ("case_counts", "is_flagged"), [((20, 20, 20), False), ((2, 20, 38), True)]
)
def test_a_permuted_covariate_exposes_created_effects(case_counts, is_flagged):
    counts, metadata, *_ = simulate_studies(case_counts)
    metadata["diagnosis"] = metadata["ill"].map({0: "no", 1: "yes"})
    options = {"study": "study", "outcome": "ill", "covariate": "diagnosis"}
    result = inspect(counts, metadata, method="limma", **options)
    # limma restores the studies' differences in prevalence: the variance inflation factor.
    factor = metadata["ill"].var(ddof=0) / metadata.groupby("study")["ill"].var(ddof=0).mean()
    assert result.batch_effects["inflation"][1] == pytest.approx(factor, rel=0.05)
    assert ("limma creates effects" in repr(result)) == is_flagged
    assert result.recommendation == ("none" if is_flagged else "limma")


def test_a_continuous_outcome_and_invalid_input():
    counts, metadata, oracle, _ = simulate_studies()
    metadata["dose"] = metadata["ill"] + np.linspace(0, 0.1, 120)
    result = inspect(counts, metadata, study="study", outcome="dose", corrected=oracle.iloc[1:, 1:])
    assert (result.recommendation, len(result.comparison.outcome)) == ("corrected", 119)
    with pytest.raises(InputError, match="has only 10 of the 120 samples"):
        inspect(counts, metadata, study="study", corrected=oracle[:10])
    with pytest.raises(InputError, match="pass `study=COLUMN`"):
        inspect(counts, metadata, outcome="ill")


def test_a_written_table_measures_like_its_method(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts, metadata, *_ = simulate_studies()
    counts.join(metadata.replace("A", "<b>$a_b$")).to_csv("all.csv", index_label="sample")
    cli("normalize", "all.csv", "--method", "combat", "--batch", "study", "--out", "combat.tsv")
    options = ["--study", "study", "--outcome", "ill", "--corrected", "combat.tsv", "--out", "out"]
    result = cli("inspect", "all.csv", "--method", "combat,fsqn", "--method", "log+tss", *options)
    assert result.status == 2 and "tss takes" in result.err
    result = cli("inspect", "all.csv", "--method", "combat,fsqn", *options)
    measures = pd.read_csv("out/batch_effects.csv", index_col="method")
    assert [*measures] == ["distance", "study_r2", "outcome_r2", "study_auc", "effect_correlation"]
    assert [*measures.index] == ["none", "combat", "fsqn", "combat.tsv"]
    assert measures.loc["combat"].tolist() == pytest.approx(measures.loc["combat.tsv"].tolist())
    assert f"PERMANOVA by study: R2 = {measures.loc['none', 'study_r2']:.2%}" in result.out

    references = pd.read_csv("out/reference_batches.csv").query("method == 'fsqn'")
    best = references.loc[references["score"].idxmax(), "reference_batch"]
    assert len(references) == 3 and f"Best reference batch for fsqn: {best} (" in result.out
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert (page.count("<figure"), "<b>" in page, "&lt;b&gt;$a_b$" in page) == (3, False, True)
    command = next(line for line in result.out.splitlines() if "normbench normalize" in line)
    assert cli(*shlex.split(command)[1:]).status == 0
    assert pd.read_csv("corrected.tsv", sep="\t", index_col=0).shape == (30, 120)


def test_repeated_subjects_do_not_reveal_the_study():
    counts, metadata, *_ = simulate_studies((20, 20, 20), 0)
    counts = pd.concat([counts, (counts + 1).rename(index=str.upper)])
    metadata = metadata.assign(patient=metadata.index)
    metadata = pd.concat([metadata, metadata.rename(index=str.upper)])
    detected, ignored = (
        inspect(counts, metadata, study="study", outcome="ill", subject=subject).batch_effects
        for subject in (None, "none")
    )
    assert detected["study_auc"][0] < 0.65 < ignored["study_auc"][0]
