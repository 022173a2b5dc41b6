import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from normbench.io import load_table, read_metadata
from normbench.models.forest.classifier import ForestClassifier, ForestRegressor
from normbench.models.forest.trainer import ForestTrainer


@parametrize_with_checks([ForestClassifier(20), ForestRegressor(20, tuning="oob")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def make_sparse_table(seed, taxa, samples, levels=6):
    rng = np.random.default_rng(seed)
    values = rng.integers(levels, size=(taxa, samples)) * (rng.random((taxa, samples)) < 0.5)
    cases = rng.random(samples) < 0.4
    return values.astype(float), cases


def make_targets(seed, sample_count, class_count):
    """Continuous targets are skewed and far from 0, which tests their quantization."""
    rng = np.random.default_rng(seed)
    if class_count:
        return rng.integers(class_count, size=sample_count).astype(float)
    return 1e6 + rng.lognormal(0, 2, sample_count)


def compute_squared_error(outputs, weights):
    means = np.average(outputs, axis=1, weights=weights)[:, None]
    return ((outputs - means) ** 2 @ weights).sum()


def compute_split_error(right, outputs, weights):
    return sum(compute_squared_error(outputs, weights * side) for side in (right, ~right))


def find_min_error(values, outputs, weights):
    values, outputs, weights = values[:, weights > 0], outputs[:, weights > 0], weights[weights > 0]
    outputs = outputs - np.average(outputs, axis=1, weights=weights)[:, None]
    sides = [row > cut for row in values for cut in np.unique(row)[:-1]]
    if not sides:
        return np.inf
    right_weights, right_sums = sides @ weights, sides @ (outputs * weights).T
    decreases = (right_sums**2).sum(axis=1) * (
        1 / right_weights + 1 / (weights.sum() - right_weights)
    )
    return compute_squared_error(outputs, weights) - decreases.max()


def assert_best_splits(values, targets, class_count, max_depth=np.inf):
    """With every taxon a candidate, each split must be as good as an exhaustive search's."""
    trainer = ForestTrainer(targets, None, 1, trees=1, mtry=len(values), class_count=class_count)
    forest, decreases = trainer.fit(values), np.zeros(len(values))
    outputs = np.eye(class_count)[targets.astype(int)].T if class_count > 2 else targets[None]
    trees = forest.blocks[0]
    stack = [(trees.links[0], trainer.get_bags(0, None)[0].astype(float), 0)]
    while stack:
        node, weights, depth = stack.pop()
        best, in_node = find_min_error(values, outputs, weights), weights > 0
        if node < 0:
            assert len(set(targets[in_node])) == 1 or best == np.inf
            if class_count:
                class_weights = np.bincount(targets.astype(int), weights)
                assert class_weights[-1 - node] == class_weights.max()
            else:
                expected = np.average(targets, weights=weights)
                assert trees.leaf_values[-1 - node] == pytest.approx(expected, rel=1e-12)
            continue
        row, threshold = values[trees.taxa[node]], trees.thresholds[node]
        right, node_error = row > threshold, compute_squared_error(outputs, weights)
        error = compute_split_error(right, outputs, weights)
        # Classes are exact to single precision; continuous targets to 16 bits of their range.
        assert error == pytest.approx(best, abs=(1e-6 if class_count else 1e-4) * node_error)
        assert threshold == (row[in_node & right].min() + row[in_node & ~right].max()) / 2
        decreases[trees.taxa[node]] += node_error - error
        if depth < max_depth:
            for link, side in zip(trees.links[1 + 2 * node :], (~right, right), strict=False):
                stack.append((link, weights * side, depth + 1))
    if max_depth == np.inf:
        np.testing.assert_allclose(forest.impurity_decreases, decreases, rtol=1e-2, atol=1e-9)


@pytest.mark.parametrize("class_count", [0, 2, 4])
@given(st.integers(0, 99), st.sampled_from([1, 5, 32, 33, 70]), st.integers(2, 80))
def test_splits_match_exhaustive_search(class_count, seed, taxa, samples):
    values = make_sparse_table(seed, taxa, samples)[0]
    assert_best_splits(values, make_targets(seed, samples, class_count), class_count)


@pytest.mark.parametrize("class_count", [0, 2])
@pytest.mark.parametrize(("taxa", "samples"), [(4, 4096), (4, 4097), (40, 4200)])
def test_splits_match_exhaustive_search_around_the_key_width_limit(taxa, samples, class_count):
    values = make_sparse_table(0, taxa, samples)[0]
    values[0] = np.arange(samples) if taxa == 4 else values[0] + 1
    assert_best_splits(
        values, make_targets(0, samples, class_count), class_count, max_depth=0 if taxa == 4 else 3
    )


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("sample_count", [40, 700])
def test_drawn_candidates_match_exhaustive_search(monkeypatch, sample_count, class_count):
    """Several batches of taxa of every prevalence, so that every way of reading keys is used."""
    monkeypatch.setattr("normbench.models.forest.trees._SCORE_ALL_FRACTION", 2)
    rng = np.random.default_rng(0)
    is_present = rng.random((150, sample_count)) < rng.random((150, 1)) ** 4
    values = 1.0 * rng.integers(9, size=is_present.shape) * is_present
    assert_best_splits(values, make_targets(0, sample_count, class_count), class_count)


def test_key_width_changes_no_multiclass_forest(monkeypatch):
    values, targets = make_sparse_table(0, 40, 1024)[0], make_targets(0, 1024, 4)
    values[0] = np.arange(1024)  # the highest rank that 16 bits hold

    def predict_scores():
        trainer = ForestTrainer(targets, None, 1, trees=10, class_count=4)
        return trainer.fit(values).predict_scores(values / 2)

    expected = predict_scores()
    monkeypatch.setattr("normbench.models.forest.keys._MAX_INT16_SAMPLES", 0)
    np.testing.assert_array_equal(predict_scores(), expected)


def test_more_candidates_are_drawn_where_none_can_split():
    values = np.zeros((200, 30))
    values[77] = cases = np.arange(30) % 2
    forest = ForestTrainer(cases == 1, None, seed=0, trees=50, mtry=1).fit(values)
    np.testing.assert_array_equal(forest.predict_scores(values), cases)


@pytest.mark.parametrize("mtry", [8, 64])
def test_tied_taxa_are_selected_uniformly(mtry):
    cases = np.arange(40) % 2 == 1
    values = np.tile(cases.astype(float), (64, 1))
    blocks = ForestTrainer(cases, None, seed=0, trees=6400, mtry=mtry).fit(values).blocks
    chosen = np.bincount(np.concatenate([block.taxa for block in blocks]), minlength=64)
    assert ((chosen - 100) ** 2 / 100).sum() < 120  # chi-square with 63 df, p = 2e-5


@pytest.mark.parametrize("tuning", ["none", "oob", "cv"])
def test_cached_trees_give_identical_scores(tuning):
    values, cases = make_sparse_table(1, 40, 60, levels=50)
    new = np.log1p(make_sparse_table(2, 40, 30, levels=50)[0])
    shared, unshared = (ForestTrainer(cases, None, 3, trees=150, tuning=tuning) for _ in range(2))
    shared.fit(values)
    votes = [trainer.fit(np.log1p(values)).predict_scores(new) for trainer in (shared, unshared)]
    np.testing.assert_array_equal(*votes)


def test_bags_and_folds_keep_subjects_together():
    subjects = np.repeat(np.arange(30), 3)
    trainer = ForestTrainer(subjects % 2 == 0, subjects, 0, tuning="cv")
    assert np.sum(trainer.folds, axis=0).tolist() == [1] * 90
    for fold, test_mask in enumerate(trainer.folds):
        bags = trainer.get_bags(0, fold)
        assert not bags[:, test_mask].any()
        assert not np.ptp(bags.reshape(100, 30, 3), axis=2).any()
        assert test_mask.reshape(30, 3).sum(axis=1).tolist().count(3) == 3


@pytest.mark.parametrize("tuning", ["oob", "cv"])
def test_tuning_selects_large_mtry_for_single_informative_feature(tuning):
    X = np.random.default_rng(0).normal(size=(80, 200))
    forest = ForestClassifier(200, tuning=tuning, random_state=0).fit(X, X[:, 5] > 0)
    assert forest.max_features_ in (101, 200)
    copy = pickle.loads(pickle.dumps(forest))
    np.testing.assert_array_equal(copy.predict_proba(X), forest.predict_proba(X))


def test_auc_on_real_cohorts_matches_scikit_learn(external):
    table = load_table(external / "data/crc/counts.tsv.gz")
    metadata = read_metadata(external / "data/crc/samples.tsv")
    X, y = (
        (table.values / table.totals).T,
        np.array(metadata.get_values("condition", table.samples)),
    )
    study = np.array(metadata.get_values("study", table.samples))
    differences = []
    for train in np.unique(study):
        values = X[:, X[study == train].any(axis=0)]
        aucs = []
        for estimator_class in (ForestClassifier, RandomForestClassifier):
            forest = estimator_class(1000, random_state=0).fit(
                values[study == train], y[study == train]
            )
            scores = forest.predict_proba(values)[:, 1]
            tests = [study == test for test in np.unique(study) if test != train]
            aucs.append([roc_auc_score(y[test], scores[test]) for test in tests])
        differences.extend(np.subtract(*aucs))
    assert len(differences) == 56
    assert abs(np.mean(differences)) < 0.01


@pytest.mark.parametrize(
    ("estimator_class", "level_count"),
    [(ForestClassifier, 2), (ForestClassifier, 3), (ForestRegressor, 6)],
)
def test_threads_change_no_result(estimator_class, level_count):
    X = make_sparse_table(3, 12, 80)[0].T
    first, second = (
        estimator_class(250, tuning="oob", random_state=0, n_jobs=n_jobs).fit(
            X, X[:, 4] % level_count
        )
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(
        *(item.forest_.predict_scores(X.T[:, ::-1] / 2) for item in (first, second))
    )
    np.testing.assert_array_equal(first.feature_importances_, second.feature_importances_)
    assert first.max_features_ > 2
    assert first.feature_importances_.argmax() == 4
    assert first.feature_importances_.sum() == pytest.approx(1)
