"""Continuous and multiclass outcomes, from `compare` to `predict`."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn import metrics

import normbench

OPTIONS = {"study": "study", "overrides": ["classifier.trees=100"], "jobs": 1}


def get_held_out(comparison, label):
    query = f"test == 'held out' and method == '{label}'"
    values = comparison.metrics.query(query).set_index("metric")["value"]
    return comparison.predictions.query(query), values.to_dict()


def read_control(comparison, check, metric):
    checks = pd.read_csv(comparison.directory / "checks.csv")
    return checks.query("check == @check and metric == @metric")["value"].mean()


def test_continuous_outcome(cohorts, tmp_path):
    proportions = cohorts.counts / cohorts.counts.sum()
    signal = np.log(proportions.loc["t3"] + 1e-4).groupby(cohorts.metadata["study"])
    cohorts.metadata["age"] = (50 + 10 * signal.transform(lambda x: x - x.mean())).round(1)
    cohorts.metadata.loc["s001", "age"] = np.nan
    files = cohorts.write_files()
    comparison = normbench.compare(*files, outcome="age", methods="tss,bmc@ensemble", **OPTIONS)
    rows, values = get_held_out(comparison, "bmc@ensemble")
    truth, predicted = rows["label"], rows["score"]
    expected = {
        "spearman": spearmanr(truth, predicted).statistic,
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
    }
    assert values == pytest.approx(expected)
    assert values["spearman"] > 0.8
    assert set(cohorts.counts) - set(comparison.predictions["sample"]) == {"s001"}
    assert read_control(comparison, "shuffled", "spearman") == pytest.approx(0, abs=0.25)
    comparison.train("bmc@ensemble").save(tmp_path / "model.nbm")
    new = normbench.load_model(tmp_path / "model.nbm").predict(cohorts.counts.T[120:])
    assert list(new) == ["sample", "prediction", "unseen_share"]
    assert np.abs(new["prediction"] - truth.to_numpy()).mean() < values["mae"]  # now trained on


def test_multiclass_outcome_with_a_class_absent_from_a_study(cohorts, tmp_path):
    is_third = (np.arange(160) % 4 == 2) & (np.arange(160) < 120)
    cohorts.metadata.loc[is_third, "status"] = "adenoma"
    cohorts.counts.loc["t12":"t16", is_third] *= 8
    files = cohorts.write_files()
    comparison = normbench.compare(*files, outcome="status", methods="tss,log@ensemble", **OPTIONS)
    rows, values = get_held_out(comparison, "log@ensemble")
    aucs = [metrics.roc_auc_score(rows["label"] == k, rows[f"score_{k}"]) for k in (0, 2)]
    calls = rows[["score_0", "score_1", "score_2"]].to_numpy().argmax(axis=1)
    assert values["auc"] == pytest.approx(np.mean(aucs))
    assert values["accuracy"] == pytest.approx(metrics.accuracy_score(rows["label"], calls))
    assert read_control(comparison, "shuffled", "auc") == pytest.approx(0.5, abs=0.15)
    comparison.train("log@ensemble").save(tmp_path / "model.nbm")
    new = normbench.load_model(tmp_path / "model.nbm").predict(cohorts.counts.T)
    assert list(new)[1:5] == ["score_control", "score_adenoma", "score_ill", "call"]
    assert new.iloc[:, 1:4].sum(axis=1).to_numpy() == pytest.approx(1)
    assert (new["call"] == cohorts.metadata["status"].to_numpy()).mean() > 0.9


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (np.arange(160) % 4, [], "--outcome-type multiclass or --outcome-type continuous"),
        ([">89", *range(159)], [], "of 's000' is '>89'"),
        ([7] * 160, ["--outcome-type", "continuous"], "is constant"),
        (np.arange(160) // 40 * 1.5, ["--outcome-type", "continuous"], "varies within no study"),
        (np.arange(160), ["--outcome-type", "multiclass"], "the limit is 20 classes"),
        (np.arange(160), ["--outcome-type", "continuous", "--case", "1"], "make a binary outcome"),
    ],
)
def test_unusable_outcome_names_the_cause(cohorts, cli, values, options, words):
    cohorts.metadata["status"] = values
    result = cli(*cohorts.make_arguments(*options))
    assert (result.status, words in result.err) == (2, True), result.err
