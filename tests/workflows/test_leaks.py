"""Input that would let a model see its test samples is refused, or handled."""

import numpy as np
import pandas as pd
import pytest


def read_auc(cohorts, method="tss"):
    summary = cohorts.read_result("summary.csv").query("metric == 'auc'")
    return summary.loc[summary["method"] == method, "mean"].mean()


def repeat_subjects(cohorts, column, subject_count=80, repeat_count=4):
    """Each subject has its own profile, and an outcome that is unrelated to it."""
    rng = np.random.default_rng(1)
    subjects = np.repeat(np.arange(subject_count), repeat_count)
    logs = rng.normal(4, 1, (40, subject_count))[:, subjects]
    logs += rng.normal(0, 0.5, logs.shape)
    status = np.array(["control", "ill"])[subjects % 2]
    columns = {"study": "one", "status": status, "age": subjects % 7, column: subjects}
    cohorts.metadata = pd.DataFrame(columns, [f"s{index}" for index in range(len(subjects))])
    cohorts.counts = pd.DataFrame(
        rng.poisson(np.exp(logs)), cohorts.counts.index, cohorts.metadata.index
    )


@pytest.mark.parametrize(
    ("column", "subject_count", "repeat_count"),
    [("patient_id", 80, 4), ("subject_accession", 40, 2), ("cage", 8, 10)],
)
def test_repeated_subjects_are_refused(cohorts, cli, column, subject_count, repeat_count):
    repeat_subjects(cohorts, column, subject_count, repeat_count)
    result = cli(*cohorts.make_arguments())
    assert (result.status, f"--subject {column}," in result.err) == (2, True)


def test_subject_column_removes_the_leak(cohorts, cli):
    repeat_subjects(cohorts, "donor_code")
    cli(*cohorts.make_arguments("--subject", "none", methods="tss"))
    assert read_auc(cohorts) > 0.9
    cli(*cohorts.make_arguments("--subject", "donor_code", "--overwrite", methods="tss"))
    assert read_auc(cohorts) == pytest.approx(0.5, abs=0.2)  # two standard errors for 80 subjects


def test_groups_without_similar_profiles_are_not_subjects(cohorts):
    from normbench.scenarios.source import CohortSource

    indices = np.arange(160)
    cohorts.metadata["pair"] = indices // 4 * 2 + indices % 2
    cohorts.metadata["subtype"] = np.where(indices % 2, indices % 4, 0)
    cohorts.counts.loc["t0":"t4", indices % 4 == 1] *= 50  # a subtype with its own profile
    counts, metadata = cohorts.write_files()
    source = CohortSource(counts=counts, metadata=metadata, outcome="status", study="study")
    assert source.load_cohorts().subjects is None


def test_identical_samples_are_refused_or_dropped(cohorts, cli):
    cohorts.counts[["s040", "s043"]] = cohorts.counts[["s000", "s002"]].to_numpy()
    result = cli(*cohorts.make_arguments())
    assert result.status == 2
    assert "'s000' = 's040' and 's002' = 's043'" in result.err
    assert "--drop-identical" in result.err
    assert cli(*cohorts.make_arguments("--drop-identical", methods="tss")).status == 0
    tested = set(cohorts.read_result("predictions.csv.gz")["sample"])
    assert set(cohorts.counts) - tested == {"s040", "s002", "s043"}  # the last two disagree


def test_test_labels_change_no_score(cohorts, cli):
    def predict_held_out():
        options = "--overwrite", "--set", "pairing=study"
        cli(*cohorts.make_arguments(*options, methods="tmm,combat,conqur"))
        return cohorts.read_result("predictions.csv.gz").query("test == 'held out'")

    before = predict_held_out()
    cohorts.metadata.iloc[120:, 1] = ["ill", "control"] * 20
    after = predict_held_out()
    assert before["score"].tolist() == after["score"].tolist()
    assert before["label"].tolist() == (1 - after["label"]).tolist()


def test_confounding_with_the_batch_is_the_headline(make_cohorts, tmp_path, cli):
    cohorts = make_cohorts(tmp_path, effect=0)
    cohorts.metadata["run"], cohorts.metadata["study"] = cohorts.metadata["study"], "one"
    prevalence = np.repeat([0.1, 0.9, 0.1, 0.9], 40)
    is_case = np.random.default_rng(2).random(160) < prevalence
    cohorts.metadata["status"] = np.where(is_case, "ill", "control")
    result = cli(*cohorts.make_arguments("--batch", "run", methods="tss,bmc,combat"))
    checks = cohorts.read_result("checks.csv").query("metric == 'auc'")
    aucs = checks.set_index(["check", "method"])["value"]
    assert min(read_auc(cohorts), aucs["shuffled", "tss"], aucs["batch", "batch"]) > 0.75
    assert "confounded" in result.out
    assert cohorts.read_result("failures.csv").empty  # a fold holds only 8 samples of each run


def test_table_corrected_for_the_outcome_is_refused(cohorts, cli):
    arguments = cohorts.make_arguments()
    options = "--metadata", "samples.csv", "--batch", "study", "--covariate", "status"
    cli("normalize", "counts.csv", "--method", "combat_seq", *options, "--out", "corrected.csv")
    arguments[1] = "corrected.csv"
    result = cli(*arguments)
    assert (result.status, "'status'" in result.err) == (2, True)
