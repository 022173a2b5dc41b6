"""Multiclass and continuous outcomes."""

import json

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Lasso
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from normbench.data.dataset import Outcome
from normbench.errors import InputError, NotApplicable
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

BUILT_IN = [
    (name, kind) for name in MODELS for kind in find_model(name).supports if kind != "binary"
]
SCIKIT_LEARN = [
    ("GaussianNB", "multiclass"),
    ("RidgeClassifier", "multiclass"),
    ("LinearRegression", "continuous"),
]


def simulate_samples(seed, kind, sample_count=120):
    """Class k raises taxon k; the continuous outcome follows taxa 0 and 1."""
    values = np.random.default_rng(seed).random((6, sample_count))
    if kind == "continuous":
        return values, Outcome("age", 20 + 40 * values[0] + 20 * values[1])
    classes = np.arange(sample_count) % 3
    values[classes, np.arange(sample_count)] += 0.6
    return values, Outcome("stage", classes.astype(float), ("control", "adenoma", "CRC"))


def fit_model(name, values, outcome, studies=None):
    model = find_model(name, Classifier(trees=110, tuning="none"))
    return model.fit(TrainingContext(outcome, None, 7, studies), values)


def compute_score(scores, outcome):
    if not outcome.levels:
        return spearmanr(scores, outcome.values).statistic
    return roc_auc_score(outcome.values, scores.T, multi_class="ovr")


@pytest.mark.parametrize(("name", "kind"), BUILT_IN + SCIKIT_LEARN)
def test_predictions_and_importances(name, kind):
    fitted, (values, outcome) = (
        fit_model(name, *simulate_samples(0, kind)),
        simulate_samples(1, kind),
    )
    scores = fitted.predict_scores(values)
    if outcome.levels:
        np.testing.assert_allclose(scores.sum(axis=0), np.ones(120))
        assert (scores.argmax(axis=0) == outcome.values).mean() > 0.75
    else:
        assert r2_score(outcome.values, scores) > 0.8
    permutation, expected = make_generator(3, "importance").permutation(120), []
    for taxon in range(len(values)):
        permuted = values.copy()
        permuted[taxon] = values[taxon, permutation]
        permuted_scores = fitted.predict_scores(permuted)
        expected.append(compute_score(scores, outcome) - compute_score(permuted_scores, outcome))
    importances = compute_importances(fitted, values, outcome, 3, permutation_count=1)
    np.testing.assert_allclose(importances, expected, atol=1e-12)


@pytest.mark.parametrize(("name", "kind"), BUILT_IN)
def test_state_round_trip(name, kind):
    fitted, values = fit_model(name, *simulate_samples(0, kind)), simulate_samples(1, kind)[0]
    fields, arrays = fitted.to_state()
    restored = restore_model(json.loads(json.dumps(fields)), arrays)
    np.testing.assert_array_equal(restored.predict_scores(values), fitted.predict_scores(values))


@pytest.mark.parametrize(
    ("kind", "class_count"),
    [("multiclass", 2), ("multiclass", 0), ("continuous", 3), ("continuous", 10**9)],
)
def test_leaves_outside_the_stored_outcome_are_refused(kind, class_count):
    fields, arrays = fit_model("forest", *simulate_samples(0, kind)).to_state()
    with pytest.raises(InputError, match="stored model is damaged"):
        restore_model(fields | {"class_count": class_count}, arrays)


@pytest.mark.parametrize("name", [*MODELS, "GaussianNB", "RidgeClassifier"])
def test_class_absent_from_training_scores_zero(name):
    values, outcome = simulate_samples(0, "multiclass")
    kept = outcome.values != 1
    fitted = fit_model(
        name, values[:, kept], Outcome("stage", outcome.values[kept], outcome.levels)
    )
    scores = fitted.predict_scores(values[:, kept])
    assert scores[1].max() < 1e-3
    assert (scores.argmax(axis=0) == outcome.values[kept]).mean() > 0.8


@pytest.mark.parametrize("name", ["balanced_forest", "ridge", "ensemble"])
def test_study_aware_models_ignore_a_shift_of_one_study(name):
    (values, outcome), studies = simulate_samples(0, "continuous"), np.arange(120) % 2
    values[5] += studies
    shifted = Outcome("age", outcome.values + 30 * (studies - 0.5))
    expected, scores = (
        fit_model(name, values, item, studies).predict_scores(values) for item in (outcome, shifted)
    )
    np.testing.assert_allclose(scores, expected, atol=1e-9)


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"logistic"}))
def test_constant_outcome_is_predicted_as_constant(name):
    values = simulate_samples(0, "continuous")[0]
    scores = fit_model(name, values, Outcome("age", np.full(120, 0.1))).predict_scores(values)
    np.testing.assert_allclose(scores, 0.1)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("logistic", "continuous"), ("GaussianNB", "continuous"), ("SVR", "multiclass")],
)
def test_unsupported_outcome_is_not_applicable(name, kind):
    with pytest.raises(NotApplicable, match=f"{name} cannot predict a {kind} outcome"):
        fit_model(name, *simulate_samples(0, kind))


def test_balanced_bags_balance_the_classes_present_in_each_study():
    studies = np.repeat([0, 1, 2], [9, 5, 3])
    classes = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 0, 0, 2, 2, 2, 1, 1, 1])
    bags = ForestTrainer(classes, None, 0, strata=studies, class_count=3).get_bags(0, None)
    counts = {tuple(np.bincount(3 * studies + classes, bag, minlength=9)) for bag in bags}
    assert counts == {(2, 2, 2, 2, 0, 2, 0, 0, 0)}


def test_least_squares_lasso_path_matches_scikit_learn():
    values, outcome = simulate_samples(0, "continuous")
    features = StandardScaler().fit_transform(values.T)
    path = LassoPath(features.T.copy(), outcome.values, np.ones(120, bool), is_logistic=False)
    for penalty in (8, 1, 0.1):
        path.solve_at(penalty)
        expected = Lasso(penalty, tol=1e-10).fit(features, outcome.values)
        np.testing.assert_allclose(path.logits, expected.predict(features), atol=1e-3)
