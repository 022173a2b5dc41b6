"""Linear models: feature scaling, the fitted coefficients, and ridge regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.models.base import (
    Arrays,
    FittedModel,
    Model,
    State,
    TrainingContext,
    count_outputs,
    read_array,
    read_class_count,
    require_valid_state,
)

MIN_PRESENCE_COUNT = 3
ABSENT_CLASS_LOGIT = -30.0


def to_logit_scale(deviations: Floats, class_count: int) -> Floats:
    """Convert deviations from equal class probabilities to logits, to first order.

    The slope of expit at 0 is 1/4, and that of softmax among K classes is 1/K. The predictions
    of a continuous outcome are unchanged.
    """
    return deviations * {0: 1, 2: 4}.get(class_count, class_count)


def convert_logits(logits: Floats, class_count: int) -> Floats:
    """The scores of raw scores on the scale of `to_logit_scale`."""
    from scipy.special import expit, softmax

    if class_count > 2:
        return softmax(logits, axis=-2)
    return expit(logits) if class_count else logits


@dataclass(frozen=True)
class FittedLinearModel(FittedModel):
    """The raw scores (logits, for classes) are `intercepts` + `coefficients` @ values."""

    coefficients: Floats
    """Outputs x taxa."""
    intercepts: Floats
    level_count: int

    kind = "linear"

    @property
    def taxon_count(self) -> int:
        return self.coefficients.shape[1]

    @property
    def class_count(self) -> int:
        return self.level_count

    @property
    def slopes(self) -> Floats:
        """The change in each output per unit of each taxon."""
        return self.coefficients

    def predict_raw(self, values: Floats) -> Floats:
        # Unlike BLAS, einsum rounds identical samples identically, so that they remain tied.
        products = [np.einsum("t,ts->s", row, values) for row in self.coefficients]
        return self.intercepts[:, None] + products

    def to_scores(self, raw_scores: Floats) -> Floats:
        return convert_logits(raw_scores, self.class_count)

    def predict_permuted(self, values: Floats, permutation: Indices) -> Floats:
        changes = self.slopes.T[:, :, None] * (values[:, permutation] - values)[:, None]
        return self.predict_raw(values) + changes

    def to_state(self) -> State:
        arrays = {"coefficients": self.coefficients.ravel(), "intercept": self.intercepts}
        return self.get_common_fields(), arrays

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Arrays) -> Self:
        class_count = read_class_count(fields)
        intercepts = read_array(arrays, "intercept", np.float64, count_outputs(class_count))
        coefficients = read_array(arrays, "coefficients", np.float64)
        is_valid = len(coefficients) % len(intercepts) == 0
        require_valid_state(is_valid, "array coefficients has classes of unequal length")
        return cls(coefficients.reshape(len(intercepts), -1), intercepts, class_count)


class ScaledFeatures:
    """The varying taxa present in 3 or more samples, as (x - mean) / (sd + median sd).

    Adding the median keeps a nearly constant taxon from being inflated to unit variance.
    """

    def __init__(self, context: TrainingContext, values: Floats) -> None:
        self._class_count = context.class_count
        self._is_kept = np.ptp(values, axis=1) > 0
        if context.presence_counts is not None:
            self._is_kept &= context.presence_counts >= MIN_PRESENCE_COUNT
        self.values = np.ascontiguousarray(values[self._is_kept], np.float64)
        self._means, self._scales = self.values.mean(axis=1), self.values.std(axis=1)
        if len(self.values):
            self._scales += np.median(self._scales)
        self.values -= self._means[:, None]
        self.values /= self._scales[:, None]

    def to_model(self, scaled_coefficients: Floats, intercepts: Floats) -> FittedLinearModel:
        """Convert coefficients (outputs x scaled features) to a model of the original values."""
        coefficients = np.zeros((len(intercepts), len(self._is_kept)))
        coefficients[:, self._is_kept] = kept = scaled_coefficients / self._scales
        intercepts = intercepts - [row @ self._means for row in kept]
        return FittedLinearModel(coefficients, intercepts, self._class_count)


class Ridge(Model):
    """Ridge regression of the outcome, centred within each study, on `ScaledFeatures`.

    b = (X'X + 10 trace(X'X) / n I)^-1 X'y, and the score is expit(4 x'b). Because y is centred
    within studies and X is not, directions that separate the studies are penalized. K classes
    have one b each, and the scores softmax(K x'b). A continuous outcome is its mean plus x'b.

    >>> from normbench.models import find_model
    >>> context = TrainingContext(np.array([False, False, True, True]), None, seed=0)
    >>> fitted = find_model("ridge").fit(context, np.array([[0.0, 0.0, 2.0, 2.0]]))
    >>> fitted.predict_scores(np.array([[0.0, 1.0, 2.0]])).round(3).tolist()
    [0.361, 0.5, 0.639]
    """

    name = "ridge"
    citation = "Hoerl and Kennard (1970), Technometrics 12:55"
    complexity = 1
    relative_penalty = 10.0

    @property
    def description(self) -> str:
        return "ridge regression of the outcome, centred within each study, on scaled values"

    def fit(self, context: TrainingContext, values: Floats) -> FittedLinearModel:
        features, outputs = ScaledFeatures(context, values), context.center_outputs()
        coefficients = [
            _solve_ridge(features.values, row, self.relative_penalty) for row in outputs
        ]
        if context.class_count > 2:
            intercepts = np.where(context.outputs.any(axis=1), 0, ABSENT_CLASS_LOGIT)
        else:
            intercepts = np.array([0.0 if context.class_count else context.targets.mean()])
        return features.to_model(
            to_logit_scale(np.array(coefficients), context.class_count), intercepts
        )


def _solve_ridge(features: Floats, targets: Floats, relative_penalty: float) -> Floats:
    """Solve the normal equations by conjugate gradients, without forming X'X.

    The penalty bounds the condition number by 1 + n / `relative_penalty`, so few iterations are
    needed, each linear in the size of `features`.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    penalty = relative_penalty * np.vdot(features, features) / len(targets)
    operator = LinearOperator(
        (len(features), len(features)),
        matvec=lambda vector: features @ (vector @ features) + penalty * vector,
        dtype=np.float64,
    )
    return cg(operator, features @ targets, rtol=1e-12)[0]
