"""Models that scikit-learn fits: `logistic`, a class by name, or a configured instance."""

import pkgutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from normbench.data.table import Floats
from normbench.errors import InputError, log_notice
from normbench.models.base import (
    Arrays,
    FittedModel,
    Model,
    State,
    TrainingContext,
    read_array,
    require_valid_state,
)
from normbench.models.linear import ABSENT_CLASS_LOGIT, FittedLinearModel, convert_logits
from normbench.settings import SettingValidationError

if TYPE_CHECKING:
    from normbench.models.classifiers import Classifier

_CATEGORICAL_KINDS = ("binary", "multiclass")


@dataclass(frozen=True)
class FittedEstimator(FittedModel):
    name: str
    estimator: Any
    feature_count: int
    level_count: int

    @property
    def taxon_count(self) -> int:
        return self.feature_count

    @property
    def class_count(self) -> int:
        return self.level_count

    def predict_raw(self, values: Floats) -> Floats:
        if not self.class_count:
            return np.array(self.estimator.predict(values.T), np.float64).reshape(1, -1)
        scores = np.zeros((self.class_count, values.shape[1]))
        scores[self.estimator.classes_] = self._predict_probabilities(values.T)
        return scores if self.class_count > 2 else scores[1:]

    def _predict_probabilities(self, samples: Floats) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(samples).T
        logits = self.estimator.decision_function(samples).T
        if logits.ndim == 1:
            return convert_logits(np.array([-logits, logits]), class_count=2)
        return convert_logits(logits, len(logits))

    def to_state(self) -> State:
        raise InputError(
            f"{self.name} cannot be saved: a model file holds no executable code, which a "
            "scikit-learn object needs. Choose a built-in model, such as `ensemble` or `logistic`."
        )


class EstimatorModel(Model):
    """An unfitted scikit-learn estimator. An unset `random_state` takes the training seed."""

    citation = "Pedregosa et al. (2011), Journal of Machine Learning Research 12:2825"
    complexity = 3
    can_save = False

    def __init__(self, settings: "Classifier", estimator: Any) -> None:
        from joblib import hash as hash_object
        from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

        super().__init__(settings)
        if not (
            isinstance(estimator, BaseEstimator)
            and (is_classifier(estimator) or is_regressor(estimator))
        ):
            raise InputError(
                f"expected a scikit-learn classifier or regressor instance (found {estimator!r})"
            )
        self.name, self._estimator = type(estimator).__name__, clone(estimator)
        has_scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
        if is_classifier(estimator) and not has_scores:
            raise InputError(f"{self.name} has neither predict_proba nor decision_function")
        self.revision = hash_object(self._estimator)

    @property
    def description(self) -> str:
        return " ".join(repr(self._estimator).split())

    @property
    def supports(self) -> tuple[str, ...]:
        from sklearn.base import is_regressor

        return ("continuous",) if is_regressor(self.make_estimator(seed=0)) else _CATEGORICAL_KINDS

    def make_estimator(self, seed: int) -> Any:
        from sklearn.base import clone

        estimator = clone(self._estimator)
        params = estimator.get_params()
        keys = [key for key in params if key.split("__")[-1] == "random_state"]
        return estimator.set_params(**{key: seed % 2**32 for key in keys if params[key] is None})

    def fit_estimator(self, context: TrainingContext, values: Floats) -> Any:
        from sklearn.utils.validation import has_fit_parameter

        self.validate_outcome(context.outcome)
        estimator = self.make_estimator(context.seed)
        targets = context.targets.astype(int if context.class_count else float)
        extra = {"groups": context.groups} if has_fit_parameter(estimator, "groups") else {}
        with warnings.catch_warnings(record=True, action="always") as caught:
            estimator.fit(values.T, targets, **extra)
        for warning in caught:
            log_notice(f"{self.name}: {str(warning.message).splitlines()[0]}")
        return estimator

    def fit(self, context: TrainingContext, values: Floats) -> FittedModel:
        return FittedEstimator(
            self.name, self.fit_estimator(context, values), len(values), context.class_count
        )


class EstimatorClassModel(EstimatorModel):
    """The scikit-learn class that `settings` names, with its `params`."""

    setting_keys = ("params",)

    def __init__(self, settings: "Classifier") -> None:
        self.settings, self.name = settings, settings.name

    @property
    def description(self) -> str:
        params = ", ".join(f"{key}={value!r}" for key, value in self.settings.params.items())
        return f"{self.name}({params})"

    def make_estimator(self, seed: int) -> Any:
        return self._set_params(_resolve_class(self.name)(), seed)

    def _set_params(self, estimator: Any, seed: int, **defaults: Any) -> Any:
        valid = estimator.get_params()
        for key in (key for key in self.settings.params if key not in valid):
            raise SettingValidationError(("params", key), "unknown key", valid)
        if "random_state" in valid:
            defaults["random_state"] = seed % 2**32
        return estimator.set_params(**defaults | self.settings.params)

    def validate_params(self) -> None:
        """scikit-learn validates parameters only in `fit`, so fit a small synthetic matrix."""
        estimator = self.make_estimator(seed=0)
        values = np.random.default_rng(0).random((40, 3))
        with warnings.catch_warnings(action="ignore"):
            try:
                estimator.fit(values, np.arange(40) % 2)
            except Exception as error:
                # Other errors may be caused by the synthetic matrix.
                if type(error).__name__ == "InvalidParameterError":
                    raise SettingValidationError(("params",), str(error)) from None


class Logistic(EstimatorClassModel):
    """scikit-learn's LogisticRegression after StandardScaler, kept as coefficients."""

    name = "logistic"
    complexity = 1
    can_save = True

    @property
    def description(self) -> str:
        return "logistic regression on standardized values"

    def make_estimator(self, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        estimator = self._set_params(LogisticRegression(), seed, max_iter=1000)
        return make_pipeline(StandardScaler(), estimator)

    @property
    def supports(self) -> tuple[str, ...]:
        return _CATEGORICAL_KINDS

    def fit(self, context: TrainingContext, values: Floats) -> FittedModel:
        scaler, estimator = self.fit_estimator(context, values)
        coefficients, intercepts = estimator.coef_, estimator.intercept_
        if context.class_count > 2:
            coefficients = np.zeros((context.class_count, len(values)))
            intercepts = np.where(context.outputs.any(axis=1), 0, ABSENT_CLASS_LOGIT)
            rows = estimator.classes_[-len(estimator.coef_) :]  # two classes have one row
            coefficients[rows], intercepts[rows] = estimator.coef_, estimator.intercept_
        return FittedLogistic(
            coefficients, intercepts, context.class_count, scaler.mean_, scaler.scale_
        )


@dataclass(frozen=True)
class FittedLogistic(FittedLinearModel):
    """A linear model of standardized values, evaluated with scikit-learn's rounding."""

    means: Floats
    scales: Floats

    kind = "logistic"

    @property
    def slopes(self) -> Floats:
        return self.coefficients / self.scales

    def predict_raw(self, values: Floats) -> Floats:
        standardized = (values.T - self.means) / self.scales
        return (standardized @ self.coefficients.T + self.intercepts).T

    def to_state(self) -> State:
        fields, arrays = super().to_state()
        return fields, arrays | {"means": self.means, "scales": self.scales}

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Arrays) -> Self:
        linear = FittedLinearModel.from_state(fields, arrays)
        means = read_array(arrays, "means", np.float64, linear.taxon_count)
        scales = read_array(arrays, "scales", np.float64, linear.taxon_count)
        require_valid_state((scales > 0).all(), "array scales is not positive")
        return cls(linear.coefficients, linear.intercepts, linear.class_count, means, scales)


def _resolve_class(name: str) -> type:
    """Resolve an estimator class by its import path or by its bare name in scikit-learn."""
    from sklearn.base import ClassifierMixin, RegressorMixin
    from sklearn.utils import all_estimators

    try:
        if "." in name:
            estimator_class = pkgutil.resolve_name(name)
        else:
            estimator_class = dict(all_estimators(["classifier", "regressor"]))[name]
    except (ImportError, AttributeError, KeyError, ValueError):
        raise UnknownClassError(list(dict(all_estimators("classifier")))) from None
    if not (
        isinstance(estimator_class, type)
        and issubclass(estimator_class, ClassifierMixin | RegressorMixin)
    ):
        raise SettingValidationError(
            ("name",), f"{name} is not a scikit-learn classifier or regressor"
        )
    try:
        estimator_class()
    except TypeError:
        reason = f"{name} wraps other estimators; subclass it with your own defaults"
        raise SettingValidationError(("name",), reason) from None
    return estimator_class


class UnknownClassError(LookupError):
    """No class has this name. Its argument lists scikit-learn's classifiers."""
