import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from normbench import ForestClassifier, InputError, Normalizer, read_table
from normbench.pipeline import SETS


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    counts = rng.poisson(np.geomspace(500, 1, 20) * rng.uniform(0.5, 2, (80, 1)))
    counts[:, 3] *= 1 + 2 * y
    index, columns = [f"s{i}" for i in range(80)], [f"t{i}" for i in range(20)]
    return pd.DataFrame(counts, index, columns), y


def test_grid_search_selects_method(study):
    pipeline = make_pipeline(Normalizer(), ForestClassifier(50, random_state=0))
    search = GridSearchCV(pipeline, {"normalizer__method": ["tmm+log", "presence"]}).fit(*study)
    assert search.best_params_ == {"normalizer__method": "tmm+log"}
    assert search.best_score_ > 0.9


def test_batches_are_routed_through_cross_validation(study):
    counts, y = study
    batch = np.arange(80) // 2 % 2
    counts.loc[batch == 1, "t3"] *= 3  # as large as the disease's effect
    with sklearn.config_context(enable_metadata_routing=True):
        bmc = Normalizer("bmc").set_fit_request(batch=True).set_transform_request(batch=True)
        pipeline = make_pipeline(bmc, LogisticRegression())
        scores = cross_val_score(pipeline, counts, y, cv=2, params={"batch": batch})
    assert scores.mean() > 0.95


def test_labels_are_kept_and_taxa_matched_by_name(study, caplog):
    counts = study[0].assign(never=0)
    fitted = pickle.loads(pickle.dumps(Normalizer("tss").fit(counts)))
    new = fitted.transform(pd.DataFrame({"new": [5], "t1": [3], "t0": [2]}, index=["x"]))
    assert list(new.columns) == list(study[0].columns) == list(fitted.get_feature_names_out())
    assert new.loc["x"].tolist() == [0.2, 0.3] + [0] * 18
    assert "50.0% of the reads" in caplog.text


@pytest.mark.parametrize("method", ["tmm+log", "rsim", "rarefy", "blom", "bmc"])
def test_normalizer_equals_cli(study, method, cli, tmp_path):
    train, new = study[0][:50], study[0][50:]
    for name, frame in (("train.tsv", train), ("new.tsv", new)):
        frame.T.to_csv(tmp_path / name, sep="\t")
    out = tmp_path / "out.tsv"
    options = ["--method", method, "--reference", tmp_path / "train.tsv", "--out", out]
    assert cli("normalize", tmp_path / "new.tsv", *options).status == 0
    expected = read_table(out, allow_negative=True)
    fitted = Normalizer(method).fit(read_table(tmp_path / "train.tsv"))
    np.testing.assert_array_equal(fitted.transform(new), expected)
    np.testing.assert_array_equal(
        Normalizer(method).fit(train.to_numpy()).transform(new.to_numpy()), expected
    )


def test_a_series_of_batches_is_matched_by_id(study):
    counts = study[0]
    batch = pd.Series(["a"] * 30 + ["b"] * 50, counts.index)
    results = [Normalizer("bmc").fit_transform(counts, batch=b) for b in (batch, batch[::-1])]
    pd.testing.assert_frame_equal(*results)
    with pytest.raises(InputError, match="no batch label for 's0'"):
        Normalizer("bmc").fit(counts, batch=batch[1:])


def test_invalid_input_error_names_sample(study):
    counts = study[0]
    with pytest.raises(InputError, match="at least 10 samples"):
        Normalizer("bmc").fit(counts).transform(counts[:1])
    with pytest.raises(ValueError, match="expecting 20 features"):
        Normalizer().fit(counts.to_numpy()).transform(np.ones((1, 3)))
    counts.loc["s4", "t2"] = -1
    with pytest.raises(InputError, match="'t2' in sample 's4'"):
        Normalizer().fit(counts)


@pytest.mark.parametrize("method", ["tss", "clr"])
def test_scikit_learn_estimator_checks_pass(method):
    results = check_estimator(Normalizer(method), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert [item["check_name"] for item in results if item["status"] == "failed"] == []


def test_empty_sample_is_nan_and_does_not_affect_fit(study, caplog):
    counts = study[0]
    expected = Normalizer("tmm+std").fit_transform(counts.drop("s4"))
    counts.loc["s4"] = 0
    normalizer = Normalizer("tmm+std")
    for output in (normalizer.fit_transform(counts), normalizer.transform(counts)):
        assert output.loc["s4"].isna().all()
        pd.testing.assert_frame_equal(output.drop("s4"), expected)
    assert "NaN: 's4'" in caplog.text


@pytest.mark.parametrize("as_index", [False, True])
def test_batch_column_reaches_transform_under_roc_auc(study, as_index):
    counts, y = study
    batch = np.where(np.arange(80) // 2 % 2, "a", "b")
    counts.loc[batch == "a", "t3"] *= 9  # larger than the disease's effect
    X = counts.assign(run=batch)
    X = X.set_index("run", append=True) if as_index else X
    pipeline = make_pipeline(Normalizer("bmc", batch_column="run"), LogisticRegression())
    grid = {"normalizer__method": ["log", "bmc"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise").fit(X, y)
    assert search.best_params_ == {"normalizer__method": "bmc"}
    assert search.best_score_ > 0.99
    fitted = search.best_estimator_[0]
    assert list(fitted.get_feature_names_out()) == list(counts.columns)
    expected = Normalizer("bmc").fit_transform(counts, batch=batch)
    np.testing.assert_allclose(fitted.transform(X), expected, atol=1e-12)


def test_missing_batches_in_transform_are_rejected(study):
    fitted = Normalizer("bmc").fit(study[0], batch=np.arange(80) % 2)
    with pytest.raises(InputError, match=r"fitted on 2 batches.*batch_column"):
        fitted.transform(study[0])


@pytest.mark.parametrize("method", [name for name in SETS["all"] if name != "combat_seq"])
def test_pickle_holds_no_ids_and_only_declared_profiles(study, method):
    counts = study[0].rename(lambda name: f"patient_{name}").sort_index().sort_index(axis=1)
    normalizer = Normalizer(method)
    output = normalizer.fit_transform(counts, batch=np.arange(80) % 2)
    stored = pickle.dumps(normalizer)
    assert b"patient_" not in stored
    for table in (counts, output):
        taxon = table["t0"].to_numpy(float)
        assert np.ptp(taxon) == 0 or taxon.tobytes() not in stored
    has_profile = any(row[row > 1][:2].tobytes() in stored for row in counts.to_numpy(float))
    is_declared = normalizer.pipeline_.holds_profiles == [method]
    assert is_declared == method.startswith(("tmm", "gmpr"))
    assert has_profile == is_declared or method == "conqur"  # its quantiles are counts too


@pytest.mark.parametrize("method", ["rarefy", "npn", "combat"])
def test_fit_is_independent_of_row_and_column_order(study, method):
    counts, batch = study[0], pd.Series(["a"] * 40 + ["b"] * 40, study[0].index)
    expected = Normalizer(method).fit_transform(counts, batch=batch)
    actual = Normalizer(method).fit_transform(counts.iloc[::-1, ::-1], batch=batch)
    pd.testing.assert_frame_equal(actual.iloc[::-1, ::-1], expected, check_exact=True)
