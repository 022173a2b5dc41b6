"""`predict` repeats the benchmark, and checks new samples against the training data."""

from io import StringIO

import pandas as pd
import pytest

import normbench

METHODS = ["tss", "bmc", "rank", "combat", "none"]


@pytest.fixture(scope="module")
def trained(make_cohorts, tmp_path_factory):
    """A run on three studies, the fourth's counts, and its scores in a run on all four."""
    cohorts = make_cohorts(tmp_path_factory.mktemp("predict"))
    cohorts.metadata["run"] = ["r1"] * 20 + ["r2"] * 20 + ["r2"] * 20 + ["r1"] * 100
    files, directory = cohorts.write_files(), cohorts.directory / "three"
    options = {"outcome": "status", "study": "study", "batch": "run", "methods": METHODS}
    options |= {"overrides": ["classifier.trees=100"], "jobs": 1}
    predictions = normbench.compare(*files, **options).predictions.query("test == 'held out'")
    normbench.compare(
        *files, where={"study": ["<b>x</b>", "$a_b$", "007"]}, out=directory, **options
    )
    return directory, cohorts.counts.iloc[::-1, :119:-1], predictions


@pytest.fixture
def predict(trained, cli, tmp_path):
    def run_predict(counts, method, *options):
        counts.to_csv(tmp_path / "new.csv")
        result = cli(
            "predict", tmp_path / "new.csv", "--from", trained[0], "--method", method, *options
        )
        return pd.read_csv(StringIO(result.out)) if result.status == 0 else None, result.err

    return run_predict


def get_expected(trained, method):
    return trained[2][trained[2]["method"] == method]["score"].tolist()[::-1]


@pytest.mark.parametrize("method", METHODS)
def test_predict_repeats_the_benchmark(trained, predict, method):
    scores, _ = predict(trained[1], method)
    assert list(scores) == ["sample", "score", "call", "unseen_share"]
    assert scores["score"].tolist() == pytest.approx(get_expected(trained, method), abs=1e-12)
    assert set(scores.query("score > 0.5")["call"]) == {"ill"}


def test_transposed_table_is_recognized_by_its_taxa(trained, predict):
    assert predict(trained[1].T, "tss")[0]["score"].tolist() == get_expected(trained, "tss")


def test_filtered_table_is_refused(trained, predict):
    scores, stderr = predict(trained[1].iloc[-10:], "tss")
    assert scores is None
    assert "has 10 of the 40 training taxa" in stderr
    assert len(predict(trained[1].iloc[-10:], "tss", "--allow-missing-taxa")[0]) == 40


def test_other_units_are_refused_where_they_matter(trained, predict):
    percentages = 100 * trained[1] / trained[1].sum()
    scores, stderr = predict(percentages, "none")
    assert (scores, "holds percentages" in stderr) == (None, True)
    scores, _ = predict(percentages, "tss")
    assert scores["score"].tolist() == pytest.approx(get_expected(trained, "tss"))
