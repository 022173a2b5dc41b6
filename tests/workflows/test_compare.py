"""`compare`, from the command line and from Python."""

import gc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import normbench

TREES = ["classifier.trees=100"]


def test_compare_reads_once_and_reports_controls(cohorts, cli, monkeypatch):
    paths = []
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: paths.append(path) or read_bytes(path))
    result = cli(*cohorts.make_arguments())
    assert result.status == 0, result.err
    assert [path.name for path in paths].count("counts.csv") == 1
    assert result.out.split()[:5] == ["study", "cases", "(ill)", "controls", "(control)"]
    assert set(cohorts.read_result("metrics.csv")["train"]) == {"others"}
    checks = cohorts.read_result("checks.csv").set_index(["check", "method", "metric"])["value"]
    assert checks["shuffled", "tss", "auc"] == pytest.approx(0.5, abs=0.15)
    assert checks["cases_10", "bmc", "sensitivity"] > checks["cases_90", "bmc", "sensitivity"]

    class Root(normbench.Method):
        name = "root"

        def transform(self, data, model):
            return np.sqrt(data.values / data.totals)

    comparison = normbench.compare(
        cohorts.counts.T,
        cohorts.metadata,
        outcome="status",
        study="study",
        methods=["tss", "clr", "bmc", Root()],
        overrides=TREES,
        jobs=1,
    )
    metrics = comparison.metrics[comparison.metrics["method"] != "root"]
    assert metrics["value"].tolist() == pytest.approx(cohorts.read_result("metrics.csv")["value"])
    assert set(comparison.ranking["method"]) == {"tss", "clr", "bmc", "root"}
    assert len(comparison.predictions) == 4 * 160
    assert comparison.recommendation.recommended in repr(comparison)
    assert "&lt;svg" in comparison._repr_html_()
    directory = comparison.directory
    del comparison
    gc.collect()
    assert not directory.exists()


@pytest.mark.parametrize(("studies", "condition_count"), [("007", 1), ("007,held out", 2)])
def test_design_follows_the_number_of_studies(cohorts, cli, studies, condition_count):
    options = "--where", f"study={studies}", "--set", "classifier={name: logistic}"
    assert cli(*cohorts.make_arguments(*options)).status == 0
    pairs = cohorts.read_result("metrics.csv")[["train", "test"]].drop_duplicates()
    is_within = condition_count == 1
    assert (len(pairs), (pairs["train"] == pairs["test"]).all()) == (condition_count, is_within)
    assert cohorts.read_result("failures.csv")["method"].tolist() == ["bmc"] * is_within


def test_classifier_can_be_set_by_name(cohorts):
    from normbench.workflows.compare import plan_comparison

    counts, metadata = cohorts.write_files()
    options = {"outcome": "status", "study": "study"}
    for overrides, expected in [
        ([], {"name": "forest", "tuning": "none"}),
        (["classifier.tuning=oob"], {"name": "forest", "tuning": "oob"}),
        (["classifier.name=logistic"], {"name": "logistic"}),
    ]:
        spec = plan_comparison([counts], metadata, overrides=overrides, **options)[0]
        assert expected.items() <= spec.dump(Path())["classifier"].items()


@pytest.mark.parametrize("options", [["--case", "UC", "--case", "CD"], ["--case", "UC,CD"]])
def test_several_case_levels_are_merged(cohorts, cli, options):
    cohorts.metadata["status"] = ["control", "CD", "control", "UC"] * 40
    # An invalid shard stops the command after it has shown the cohorts.
    result = cli(*cohorts.make_arguments(*options, "--shard", "0/0"))
    assert "cases (UC,CD)" in result.out
    assert result.out.splitlines()[3].split() == ["007", "20", "20", "40"]


@pytest.mark.parametrize(
    ("rows", "level", "words"),
    [(slice(None, None, 2), "mild", ["'mild'", "--case"]), (None, None, ["'s159'", "--where"])],
)
def test_invalid_metadata_error_suggests_option(cohorts, cli, rows, level, words):
    if rows is None:
        cohorts.metadata = cohorts.metadata[:-1]
    else:
        cohorts.metadata.iloc[rows, 1] = level
    result = cli(*cohorts.make_arguments())
    assert (result.status, [word for word in words if word not in result.err]) == (2, [])


def test_python_errors_name_parameters(cohorts):
    with pytest.raises(normbench.InputError, match="`study=study`, or `study=none`"):
        normbench.compare(pd.concat([cohorts.counts.T, cohorts.metadata], axis=1), outcome="status")
