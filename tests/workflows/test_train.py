"""`train`, model files, and the commands that `compare` prints."""

import json
import shlex
import shutil
from io import StringIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import normbench

CANDIDATES = ["tss", "log@ensemble", "study_rank@ridge", "combat@logistic", "tmm@lasso"]
STORED = Path(__file__).with_name("model-format-1")


@pytest.fixture(scope="module")
def runs(make_cohorts, tmp_path_factory):
    """A comparison on three studies, the fourth's counts, and its scores in a run on all four."""
    cohorts = make_cohorts(tmp_path_factory.mktemp("train"))
    cohorts.metadata["run"] = (["r1"] * 20 + ["r2"] * 20) * 4
    cohorts.metadata["age"] = np.arange(160) % 2 * 10.0 + np.arange(160) % 7
    cohorts.metadata.loc["s003", "age"] = np.nan
    options = {"outcome": "status", "study": "study", "batch": "run", "confounders": ["age"]}
    options |= {"methods": CANDIDATES, "overrides": ["classifier.trees=100"], "jobs": 1}
    files = cohorts.write_files()
    everything = normbench.compare(*files, **options)
    where = {"study": ["<b>x</b>", "$a_b$", "007"]}
    three = normbench.compare(*files, where=where, out=cohorts.directory / "three", **options)
    return cohorts, three, everything.predictions.query("test == 'held out'")


@pytest.mark.parametrize("label", CANDIDATES)
def test_model_file_alone_repeats_the_benchmark(runs, cli, tmp_path, label):
    cohorts, three, predictions = runs
    path = tmp_path / "model.nbm"
    result = cli("train", "--from", three.directory, "--method", label, "--out", path)
    assert ("holds counts of training samples" in result.err) == label.startswith("tmm")
    with ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(sample.encode() in content for sample in cohorts.counts)
    model = normbench.load_model(path)
    scores = model.predict(cohorts.counts.iloc[::-1, :119:-1].T, cohorts.metadata, batch="run")
    expected = predictions[predictions["method"] == label]["score"].to_numpy()[::-1]
    assert scores["score"].to_numpy() == pytest.approx(expected, abs=1e-12)
    assert ((scores["call"] == "ill") == (scores["score"] > model.card.threshold)).all()
    if not model.card.needs_batch:
        alone = model.predict(cohorts.counts.iloc[:, [159]].T)
        assert alone["score"].item() == pytest.approx(expected[0], abs=1e-12)


def test_printed_commands_reproduce_the_benchmark(runs, cli, tmp_path, monkeypatch):
    """Every study has runs named r1 and r2, and `where` must not apply to new samples."""
    from normbench.report.commands import build_commands
    from normbench.store.reader import open_run

    cohorts, three, predictions = runs
    monkeypatch.chdir(tmp_path)
    cohorts.counts.iloc[:, 40:].to_csv("new_samples.tsv", sep="\t")
    cohorts.metadata.to_csv("new_metadata.tsv", sep="\t")
    lines = [item.line for item in build_commands(open_run(three.directory), "study_rank@ridge")]
    results = [cli(*shlex.split(line)[1:]) for line in lines]
    assert [result.status for result in results] == [0, 0, 0]
    expected = predictions.query("method == 'study_rank@ridge'")["score"].tolist()
    assert pd.read_csv(StringIO(results[1].out))["score"][80:].tolist() == pytest.approx(expected)
    training, new = (
        pd.read_csv(name, sep="\t", index_col=0)
        for name in ("normalized.tsv", "new_normalized.tsv")
    )
    pd.testing.assert_frame_equal(training.iloc[:, 40:], new.iloc[:, :80])


@pytest.mark.parametrize("label", ["log@ensemble", "clr@lasso"])
def test_thread_count_changes_no_trained_model(runs, cli, tmp_path, label):
    results = []
    for job_count in (1, 3):
        model, importance = tmp_path / f"{job_count}.nbm", tmp_path / f"{job_count}.csv"
        outputs = "--out", model, "--importance", importance
        cli("train", "--from", runs[1].directory, "--method", label, *outputs, "--jobs", job_count)
        scores = normbench.load_model(model).predict(runs[0].counts.T)
        results.append((scores.to_csv(), importance.read_text()))
    assert results[0] == results[1]


def test_importances_find_the_changed_taxa(runs, cli, tmp_path):
    outputs = "--out", tmp_path / "model.nbm", "--importance", tmp_path / "taxa.csv"
    for options in [(), ("--method", "clr@ridge")]:  # stored in the run, and computed afresh
        assert cli("train", "--from", runs[1].directory, *outputs, *options).status == 0
        top = pd.read_csv(tmp_path / "taxa.csv")[:3]
        assert set(top["taxon"]) <= {"t5", "t6", "t7", "t8", "t9"}
        assert top["agreeing_studies"].tolist() == [3, 3, 3]


def test_controls_score_what_they_see(runs):
    checks = pd.read_csv(runs[1].directory / "checks.csv").query("metric == 'auc'")
    aucs = checks.groupby("check")["value"].mean()
    assert aucs["confounder"] > 0.95
    assert aucs["batch"] == 0.5
    assert aucs["within"] > 0.75


def test_scikit_learn_instances_are_candidates_but_are_not_saved(cohorts, tmp_path):
    cohorts.metadata.iloc[120:, 1] = "ill"  # a study with one class trains, and is not tested
    models = [("log", LogisticRegression(C=0.01)), ("log", LogisticRegression(C=100))]
    comparison = normbench.compare(
        *cohorts.write_files(), outcome="status", study="study", methods=models, jobs=1
    )
    assert set(comparison.metrics["test"]) == {"<b>x</b>", "$a_b$", "007"}
    assert comparison.predictions.groupby("method")["score"].std().nunique() == 2
    model = comparison.train()
    assert model.card.sample_count == 160
    with pytest.raises(normbench.InputError, match=r"LogisticRegression.* cannot be saved"):
        model.save(tmp_path / "model.nbm")


def test_stored_model_file_gives_its_stored_scores(cli):
    for model in sorted(STORED.glob("*.nbm")):
        scores = pd.read_csv(StringIO(cli("predict", STORED / "new.tsv", "--model", model).out))
        pd.testing.assert_frame_equal(scores, pd.read_csv(model.with_suffix(".csv")))
    assert len(list(STORED.glob("*.nbm"))) == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("truncated", "damaged"),
        ("flipped", "damaged"),
        ("newer", "Upgrade normbench"),
        ("pickled", "damaged"),
        ("no rows", "damaged"),
    ],
)
def test_invalid_model_file_is_refused(cli, tmp_path, change, words):
    source, path = STORED / "log-ensemble.nbm", tmp_path / "model.nbm"
    with ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if change == "newer":
        members["model.json"] = json.dumps(
            json.loads(members["model.json"]) | {"format_version": 2}
        )
    elif change == "pickled":
        np.save(tmp_path / "rows.npy", np.array([{}]))
        members["model/rows.npy"] = (tmp_path / "rows.npy").read_bytes()
    elif change == "no rows":
        del members["model/rows.npy"]
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    data = path.read_bytes()
    changed = {
        "truncated": data[:-100],
        "flipped": data.replace(b'"threshold": 0', b'"threshold": 1'),
    }
    path.write_bytes(changed.get(change, data))
    result = cli("predict", STORED / "new.tsv", "--model", path)
    assert (result.status, words in result.err, "model.nbm" in result.err) == (2, True, True)


def test_train_replaces_only_a_model_file(runs, cli, tmp_path):
    path = shutil.copy(STORED / "new.tsv", tmp_path)
    result = cli("train", "--from", runs[1].directory, "--out", path)
    assert (result.status, Path(path).read_bytes()) == (2, (STORED / "new.tsv").read_bytes())
