"""The forest as a scikit-learn classifier and regressor."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from normbench.data.table import Floats
from normbench.models.forest.trainer import ForestTrainer, Mtry, Tuning
from normbench.parallel import use_threads


class _ForestEstimator(BaseEstimator):
    def __init__(
        self,
        n_estimators: int = 1000,
        max_features: Mtry = "sqrt",
        tuning: Tuning | None = "none",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.tuning = tuning
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the forest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Labels such as subjects. Bootstrap samples and folds draw whole groups.
        """
        options = self._validate_settings()
        X, y = validate_data(self, X, y, dtype=np.float64)
        if groups is not None:
            groups = column_or_1d(groups)
            check_consistent_length(y, groups)
        targets, class_count = self._encode_targets(y)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        trainer = ForestTrainer(targets, groups, seed, *options, class_count=class_count)
        with use_threads(effective_n_jobs(self.n_jobs)):
            self.forest_ = trainer.fit(X.T)
        self.max_features_ = self.forest_.mtry
        decreases = np.asarray(self.forest_.impurity_decreases)
        self.feature_importances_ = decreases / (decreases.sum() or 1)
        return self

    def _encode_targets(self, y: Any) -> tuple[Floats, int]:
        raise NotImplementedError

    def _predict_scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        with use_threads(effective_n_jobs(self.n_jobs)):
            return self.forest_.predict_scores(X.T)

    def _validate_settings(self) -> tuple[int, Tuning, Mtry]:
        tuning = self.tuning or "none"
        if not (isinstance(self.n_estimators, Integral) and self.n_estimators >= 1):
            raise ValueError(f"n_estimators must be 1 or more (found {self.n_estimators!r})")
        if tuning not in ("none", "oob", "cv"):
            raise ValueError(f"tuning must be 'none', 'oob' or 'cv' (found {tuning!r})")
        if tuning != "none" and self.max_features != "sqrt":
            raise ValueError(f"tuning={tuning!r} chooses max_features; set only one of them")
        return int(self.n_estimators), tuning, _validate_mtry(self.max_features)


class ForestClassifier(ClassifierMixin, _ForestEstimator):
    """A random forest classifier (Breiman 2001): Gini splits, trees grown until pure.

    Parameters
    ----------
    n_estimators : int, default=1000
        The number of trees.
    max_features : int, float, "sqrt" or None, default="sqrt"
        The candidate features at each node: a count, a fraction, or None for all.
    tuning : {"none", "oob", "cv"}, default="none"
        Select `max_features` by out-of-bag or 10-fold accuracy instead.
    random_state : int, RandomState or None, default=None
        The seed of the bootstrap samples and the candidate features.
    n_jobs : int, optional
        Threads for fitting, 100 trees at a time, and for predicting; -1 uses all cores. It
        changes no result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    max_features_ : int
        The number of candidate features that was used.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total decrease in Gini impurity.

    Examples
    --------
    >>> X, y = [[0.1], [0.2], [0.3], [0.7], [0.8], [0.9]], 3 * ["control"] + 3 * ["CRC"]
    >>> ForestClassifier(random_state=0).fit(X, y).predict([[0.0], [1.0]]).tolist()
    ['control', 'CRC']
    """

    def _encode_targets(self, y: Any) -> tuple[Floats, int]:
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds only one class; the forest needs two.")
        return targets, len(self.classes_)

    def predict_proba(self, X: Any) -> Floats:
        """Return the fraction of trees that vote for each of `classes_`, one row per sample."""
        scores = self._predict_scores(X)
        return scores.T if scores.ndim == 2 else np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> Any:
        """Return the class with the most votes for each row of `X`."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


class ForestRegressor(RegressorMixin, _ForestEstimator):
    """A random forest regressor (Breiman 2001): least-squares splits, trees grown until pure.

    Parameters
    ----------
    n_estimators : int, default=1000
        The number of trees.
    max_features : int, float, "sqrt" or None, default="sqrt"
        The candidate features at each node: a count, a fraction, or None for all.
    tuning : {"none", "oob", "cv"}, default="none"
        Select `max_features` by out-of-bag or 10-fold squared error instead.
    random_state : int, RandomState or None, default=None
        The seed of the bootstrap samples and the candidate features.
    n_jobs : int, optional
        Threads, as in `ForestClassifier`.

    Attributes
    ----------
    max_features_ : int
        The number of candidate features that was used.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total decrease in squared error.

    Examples
    --------
    >>> X, y = 20 * [[0.1], [0.9]], 20 * [30, 60]
    >>> ForestRegressor(random_state=0).fit(X, y).predict([[0.0], [1.0]]).tolist()
    [30.0, 60.0]
    """

    def _encode_targets(self, y: Any) -> tuple[Floats, int]:
        return np.asarray(y, np.float64), 0

    def predict(self, X: Any) -> Floats:
        """Return the mean of the trees' leaf values for each row of `X`."""
        return self._predict_scores(X)


def _validate_mtry(value: Any) -> Mtry:
    if value is None:  # all features, as in scikit-learn's forests
        return 1.0
    if value == "sqrt":
        return None
    if isinstance(value, Integral) and int(value) >= 1:
        return int(value)
    if isinstance(value, Real) and 0 < float(value) <= 1:
        return float(value)
    raise ValueError(f"max_features must be a count, a fraction or 'sqrt' (found {value!r})")
