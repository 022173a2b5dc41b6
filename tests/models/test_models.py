import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from normbench.errors import InputError, collect_notices
from normbench.models import (
    MODELS,
    Classifier,
    TrainingContext,
    compute_importances,
    find_model,
    restore_model,
)
from normbench.models.forest.trainer import ForestTrainer
from normbench.models.lasso_solver import LassoPath
from normbench.seeds import make_generator

SETTINGS = Classifier(trees=130, tuning="none")
STUDY_AWARE = ["balanced_forest", "ridge", "ensemble"]


def simulate_samples(seed, taxon_count=25, sample_count=90):
    """Taxa 0 to 2 are higher in cases. Half of the other values are zero."""
    rng = np.random.default_rng(seed)
    cases = np.arange(sample_count) % 5 < 2
    values = rng.random((taxon_count, sample_count))
    values[3:] *= rng.random(values[3:].shape) < 0.5
    values[:3] += np.array([[0.6], [0.4], [0.3]]) * cases
    return values, cases


def fit_model(name, values, cases, studies=None, groups=None, presence_counts=None):
    context = TrainingContext(cases, groups, 7, studies, presence_counts)
    return find_model(name, SETTINGS).fit(context, values)


@pytest.mark.parametrize("name", MODELS)
def test_model_predicts_new_samples_independently(name):
    fitted, (values, cases) = fit_model(name, *simulate_samples(0)), simulate_samples(1)
    scores = fitted.predict_scores(values)
    assert roc_auc_score(cases, scores) > 0.85
    assert 0 <= scores.min() < 0.5 < scores.max() <= 1
    assert fitted.predict_scores(values[:, [4]]) == pytest.approx(scores[4], abs=1e-12)
    with pytest.raises(ValueError, match="expected 25 rows"):
        fitted.predict_scores(values[:-1])


@pytest.mark.parametrize("name", MODELS)
def test_state_round_trip_gives_identical_scores(name, tmp_path):
    fitted, values = fit_model(name, *simulate_samples(0)), simulate_samples(1)[0]
    fields, arrays = fitted.to_state()
    np.savez(tmp_path / "arrays.npz", **arrays)
    with np.load(tmp_path / "arrays.npz", allow_pickle=False) as stored:
        restored = restore_model(json.loads(json.dumps(fields)), stored)
    np.testing.assert_array_equal(restored.predict_scores(values), fitted.predict_scores(values))


def make_ensemble_state():
    """One tree that votes case if taxon 1 > 0.5 and taxon 0 <= 2, and the logit 2 x0 - 1."""
    return {"kind": "ensemble", "taxon_count": 2, "mtry": 1}, {
        "split_taxa": np.array([1, 0], np.uint32),
        "split_thresholds": np.array([0.5, 2.0]),
        "links": np.array([0, -1, 1, -2, -1], np.int32),
        "coefficients": np.array([2.0, 0.0]),
        "intercept": np.array([-1.0]),
    }


def test_stored_field_names_and_meaning_are_stable():
    scores = restore_model(*make_ensemble_state()).predict_scores(
        np.array([[1, 1, 3], [0, 1, 1.0]])
    )
    np.testing.assert_allclose(scores, expit([-0.5, 1.5, 1.5]))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("kind", "boosting"),
        ("kind", ["forest"]),
        ("taxon_count", 3),
        ("taxon_count", "2"),
        ("links", None),
        ("links", np.array([0, -1, 2, -2, -1], np.int32)),
        ("links", np.array([0, -1, 1, -3, -1], np.int32)),
        ("links", np.array([0, 1, 1, -2, -1], np.int32)),
        ("links", np.array([-1, -1, 1, 0, -1], np.int32)),
        ("links", np.array([-1, 1, -2, -1], np.int32)),
        ("links", np.array([0, -1, 1, -2, -1], float)),
        ("split_taxa", np.array([2, 0], np.uint32)),
        ("split_taxa", np.array([[1, 0]], np.uint32)),
        ("split_thresholds", np.array([0.5])),
        ("coefficients", np.array([np.nan, 0])),
        ("intercept", np.array([])),
    ],
)
def test_damaged_state_is_refused(key, value):
    fields, arrays = make_ensemble_state()
    damaged = fields if key in fields else arrays
    damaged[key] = value
    if value is None:
        del damaged[key]
    with pytest.raises(InputError, match="stored model is damaged"):
        restore_model(fields, arrays)


@pytest.mark.parametrize("taxon_count", [12, 200])
def test_ridge_matches_closed_form(taxon_count):
    (values, cases), new = simulate_samples(0, taxon_count), simulate_samples(1, taxon_count)[0]
    studies, presence_counts = np.arange(90) // 23, np.arange(taxon_count)[::-1]
    kept = values[presence_counts >= 3].T
    means, scales = kept.mean(axis=0), kept.std(axis=0) + np.median(kept.std(axis=0))
    X, y = (kept - means) / scales, cases - [cases[studies == study].mean() for study in studies]
    penalty = 10 * np.trace(X.T @ X) / len(y) * np.eye(X.shape[1])
    predictions = (
        (new[presence_counts >= 3].T - means) / scales @ np.linalg.solve(X.T @ X + penalty, X.T @ y)
    )
    ridge, forest, ensemble = (
        fit_model(name, values, cases, studies, None, presence_counts).predict_scores(new)
        for name in ("ridge", "balanced_forest", "ensemble")
    )
    np.testing.assert_allclose(ridge, expit(4 * predictions), rtol=1e-9)
    np.testing.assert_allclose(ensemble, expit(4 * ((forest + 0.5 + predictions) / 2 - 0.5)))


def test_lasso_path_matches_scikit_learn():
    values, cases = simulate_samples(0)
    features, training = StandardScaler().fit_transform(values.T), np.arange(90) < 70
    path = LassoPath(features.T.copy(), cases, training, is_logistic=True)
    for penalty in (0.2, 0.05, 0.02):
        path.solve_at(penalty)
        expected = LogisticRegression(
            C=1 / (70 * penalty), l1_ratio=1, solver="saga", tol=1e-8, max_iter=10_000
        ).fit(features[training], cases[training])
        np.testing.assert_allclose(path.coefficients, expected.coef_[0], atol=5e-3)
        np.testing.assert_allclose(path.logits, expected.decision_function(features), atol=2e-2)


def test_lasso_folds_keep_subjects_together():
    """With random labels, only copies of a sample in other folds reward a dense model."""
    values = np.random.default_rng(0).normal(size=(150, 40)).repeat(4, axis=1)
    subjects = np.arange(160) // 4
    grouped, ungrouped = (
        np.count_nonzero(fit_model("lasso", values, subjects % 2 == 0, groups=groups).coefficients)
        for groups in (subjects, None)
    )
    assert 5 <= grouped < ungrouped / 2


def test_logistic_matches_scikit_learn():
    (values, cases), new = simulate_samples(0), simulate_samples(1)[0]
    model = find_model("logistic", Classifier(name="logistic", params={"C": "0.1"}))
    scores = model.fit(TrainingContext(cases, None, 0), values).predict_scores(new)
    expected = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(values.T, cases)
    np.testing.assert_allclose(scores, expected.predict_proba(new.T)[:, 1], rtol=1e-12)


@given(st.integers(0, 999))
def test_balanced_bags_draw_the_smaller_subject_count_of_each_class(seed):
    rng = np.random.default_rng(seed)
    subjects = np.r_[0, 1, rng.integers(2, 30, size=60)]
    studies, cases = subjects // 8, np.r_[True, False, rng.random(30) < 0.3][subjects]
    bags = ForestTrainer(cases, subjects, seed, strata=studies).get_bags(0, None)
    for study in np.unique(studies):
        classes = [(studies == study) & mask for mask in (cases, ~cases)]
        expected = min(len(set(subjects[mask])) for mask in classes)
        assert {*bags[:, classes[0]].sum(axis=1), *bags[:, classes[1]].sum(axis=1)} == {expected}


@pytest.mark.parametrize("name", ["forest", *STUDY_AWARE])
def test_only_study_aware_models_ignore_a_marker_of_the_study(name):
    studies = np.arange(400) // 200
    cases = (np.arange(400) % 10 == 0) ^ (studies == 1)
    values = np.random.default_rng(0).random((10, 400))
    values[0] = studies
    fitted, new = fit_model(name, values, cases, studies), np.random.default_rng(1).random((9, 300))
    low, high = (fitted.predict_scores(np.vstack([[study] * 300, new])) for study in (0, 1))
    assert (high - low).mean() > 0.6 if name == "forest" else abs((high - low).mean()) < 0.1


@pytest.mark.parametrize("name", STUDY_AWARE)
@pytest.mark.parametrize("tuning", ["none", "oob", "cv"])
def test_training_studies_with_one_class(name, tuning):
    (values, cases), (new, new_cases) = simulate_samples(0), simulate_samples(1)
    model = find_model(name, Classifier(trees=30, tuning=tuning))
    for studies, expected in (
        (~cases & (np.arange(90) < 30), "A training study has only one class"),
        (cases, "No training study has more than one class"),
    ):
        with collect_notices() as notices:
            fitted = model.fit(TrainingContext(cases, np.arange(90) // 2, 0, studies), values)
        assert roc_auc_score(new_cases, fitted.predict_scores(new)) > 0.85
        assert [notice[: len(expected)] for notice in notices] == [expected]


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_linear_model_without_usable_taxa_is_constant(name):
    cases = np.arange(6) % 2 == 0
    values = np.array([np.full(6, 0.1), np.arange(6) == 0])
    fitted = fit_model(name, values, cases, presence_counts=np.array([6, 1]))
    assert fitted.predict_scores(np.eye(2)).tolist() == [0.5, 0.5]


def test_candidates_share_trees_without_changing_scores(monkeypatch):
    (values, cases), new = simulate_samples(0), simulate_samples(1)[0]
    expected = fit_model("ensemble", np.sqrt(values), cases).predict_scores(new)
    context = TrainingContext(cases, None, 7)
    for name in ("forest", "balanced_forest"):
        find_model(name, SETTINGS).fit(context, values)
    monkeypatch.delattr("normbench.models.forest.trees.build_trees")
    fitted = find_model("ensemble", SETTINGS).fit(context, np.sqrt(values))
    np.testing.assert_array_equal(fitted.predict_scores(new), expected)


@pytest.mark.parametrize("name", [*MODELS, "GaussianNB"])
def test_importances_match_brute_force(name):
    fitted, (values, cases) = fit_model(name, *simulate_samples(0)), simulate_samples(1)
    rng, expected = make_generator(3, "importance"), np.zeros(len(values))
    auc = roc_auc_score(cases, fitted.predict_scores(values))
    for permutation in (rng.permutation(90), rng.permutation(90)):
        for taxon in range(len(values)):
            permuted = values.copy()
            permuted[taxon] = values[taxon, permutation]
            scores = fitted.predict_scores(permuted)
            differences = scores[cases, None] - scores[~cases]
            expected[taxon] += (auc - np.mean(np.sign(differences) + 1) / 2) / 2
    importances = compute_importances(fitted, values, cases, 3, permutation_count=2)
    np.testing.assert_allclose(importances, expected, atol=1e-12)
    assert importances.argmax() == 0


def test_scikit_learn_instance_is_cloned_seeded_and_not_saved():
    values, cases = simulate_samples(0)
    estimator = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_features=1))
    model = pickle.loads(pickle.dumps(find_model(estimator)))
    first, second = (model.fit(TrainingContext(cases, None, 0), values) for _ in range(2))
    np.testing.assert_array_equal(first.predict_scores(values**2), second.predict_scores(values**2))
    assert not hasattr(estimator[-1], "tree_")
    assert model.revision == find_model(estimator).revision
    assert model.revision != find_model(estimator.set_params(standardscaler=None)).revision
    assert not model.can_save
    with pytest.raises(InputError, match="Pipeline cannot be saved"):
        first.to_state()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ensembel", "unknown classifier 'ensembel'.*ensemble"),
        ("sklearn.cluster.KMeans", "not a scikit-learn classifier"),
        (StandardScaler(), "expected a scikit-learn classifier or regressor instance"),
        (LogisticRegression, "expected a scikit-learn classifier or regressor instance"),
    ],
)
def test_invalid_model_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        find_model(name)


def test_settings_apply_only_to_models_that_take_them():
    classifier = Classifier(name="logistic", params={"C": 2})
    assert find_model("GaussianNB", classifier).description == "GaussianNB()"
    assert Classifier(name="Ensemble", trees=5).model_dump()["trees"] == 5
    for block in ({"name": "ridge", "trees": 5}, {"name": "lasso", "params": {"C": 1}}):
        with pytest.raises(ValidationError, match="takes no settings"):
            Classifier(**block)


def test_import_loads_neither_numba_nor_scikit_learn():
    code = "import sys, normbench.models as m; m.find_model('ensemble'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "normbench.models.lasso" in modules
    assert not {"numba", "sklearn", "scipy"} & set(modules)
