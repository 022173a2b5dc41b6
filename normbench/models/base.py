"""The interfaces of a model, of its training set and of the fitted result."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from normbench.data.dataset import Outcome
from normbench.data.table import Floats, Indices, Mask
from normbench.errors import InputError, NotApplicable, log_notice

if TYPE_CHECKING:
    from normbench.models.classifiers import Classifier

MAX_CLASS_COUNT = 1000

Arrays = Mapping[str, np.ndarray]
State = tuple[dict[str, Any], dict[str, np.ndarray]]
"""JSON-serializable fields, and named numeric arrays. The names are stored in model files."""


class TrainingContext:
    """The labels of one training set, and the work that its candidates share.

    Parameters
    ----------
    outcome : Outcome or ndarray of bool
        The training samples' outcome; a mask marks the cases of a binary one.
    groups : array-like or None
        Each sample's subject. None means that no subject is repeated.
    seed : int
    studies : array-like, optional
        Each sample's study. By default all samples are from one study.
    presence_counts : ndarray of int, optional
        For each row of the values to be fitted, the number of training samples with a positive
        raw count. By default no taxon is treated as rare.
    """

    def __init__(
        self,
        outcome: Outcome | Mask,
        groups: Indices | Sequence[str] | None,
        seed: int,
        studies: Indices | Sequence[str] | None = None,
        presence_counts: Indices | None = None,
    ) -> None:
        self.outcome = outcome = to_outcome(outcome)
        self.targets, self.class_count = np.array(outcome.values, np.float64), len(outcome.levels)
        self.groups, self.seed, self.presence_counts = groups, seed, presence_counts
        sample_count = len(self.targets)
        self.subjects = _encode_labels(np.arange(sample_count) if groups is None else groups)
        self._studies = _encode_labels(np.zeros(sample_count) if studies is None else studies)
        self.cache: dict[object, Any] = {}
        """Intermediate results that models share, such as forest trainers."""

    @cached_property
    def outputs(self) -> Floats:
        """Outputs x samples: the targets, or with more than two classes their indicators."""
        return encode_outputs(self.outcome)

    def get_strata(self) -> Indices:
        """The codes of the studies within which outcomes are compared."""
        is_varying = [
            np.ptp(self.targets[self._studies == code]) > 0 for code in np.unique(self._studies)
        ]
        unit = "class" if self.class_count else "outcome value"
        if not any(is_varying):
            log_notice(
                f"No training study has more than one {unit}, so study-aware models pool the "
                "studies and cannot separate the outcome from the study."
            )
            return np.zeros_like(self._studies)
        if not all(is_varying):
            log_notice(
                f"A training study has only one {unit}. Study-aware models compare outcomes "
                "within studies, so it contributes no such comparison."
            )
        return self._studies

    def center_outputs(self) -> Floats:
        """`outputs` minus their means in each of `get_strata()`."""
        strata = self.get_strata()
        means = np.array([np.bincount(strata, row) for row in self.outputs]) / np.bincount(strata)
        return self.outputs - means[:, strata]


def to_outcome(outcome: Outcome | Mask) -> Outcome:
    if isinstance(outcome, Outcome):
        return outcome
    return Outcome("outcome", np.asarray(outcome, bool).astype(np.float64), ("control", "case"))


def count_outputs(class_count: int) -> int:
    return class_count if class_count > 2 else 1


def encode_outputs(outcome: Outcome) -> Floats:
    values = np.array(outcome.values, np.float64, ndmin=2)
    if outcome.kind != "multiclass":
        return values
    return (values == np.arange(len(outcome.levels))[:, None]).astype(np.float64)


def _encode_labels(labels: Any) -> Indices:
    return np.unique(labels, return_inverse=True)[1]


class FittedModel(ABC):
    """A model fitted to one normalized matrix. Every matrix is taxa x samples."""

    kind: ClassVar[str]
    """The stored name of this class."""

    @property
    @abstractmethod
    def taxon_count(self) -> int: ...

    @property
    @abstractmethod
    def class_count(self) -> int:
        """0 for a continuous outcome."""

    @abstractmethod
    def predict_raw(self, values: Floats) -> Floats:
        """Outputs x samples, before `to_scores`: one output, or one per class from three up."""

    def to_scores(self, raw_scores: Floats) -> Floats:
        """Map raw scores, whose last two axes are outputs and samples, to scores."""
        return raw_scores

    def predict_scores(self, values: Floats) -> Floats:
        """Predict each sample.

        Returns
        -------
        ndarray
            For a binary outcome, scores from 0 to 1, where above 0.5 predicts a case. For a
            continuous one, the predicted values. Otherwise classes x samples, summing to 1.
        """
        self.validate_values(values)
        scores = self.to_scores(self.predict_raw(values))
        return scores if self.class_count > 2 else scores[0]

    def predict_permuted(self, values: Floats, permutation: Indices) -> Floats:
        """Taxa x outputs x samples: the raw scores after each taxon alone is permuted.

        This default predicts once per taxon; subclasses exploit their structure.
        """
        raw_scores = np.tile(self.predict_raw(values), (len(values), 1, 1))
        permuted = np.array(values)
        for taxon in np.flatnonzero((values != values[:, permutation]).any(axis=1)):
            permuted[taxon] = values[taxon, permutation]
            raw_scores[taxon] = self.predict_raw(permuted)
            permuted[taxon] = values[taxon]
        return raw_scores

    def validate_values(self, values: Floats) -> None:
        if values.ndim != 2 or len(values) != self.taxon_count:
            raise ValueError(f"values has shape {values.shape}; expected {self.taxon_count} rows")

    def get_common_fields(self) -> dict[str, Any]:
        return {"kind": self.kind, "class_count": self.class_count}

    @abstractmethod
    def to_state(self) -> State:
        """The parameters, for `restore_model`. They contain no sample's id or profile."""

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Arrays) -> Self:
        """The inverse of `to_state`. Raises `InputError` if the state is invalid."""
        raise NotImplementedError


class Model(ABC):
    """A classifier that follows a normalization: the MODEL of `METHOD@MODEL`."""

    name: str
    citation: str
    complexity: int
    """Among candidates with nearly equal scores, the lowest total is recommended."""
    revision: int | str = 1
    """Increment it when results change, so that checkpoints are not reused."""
    setting_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of the `classifier` block that apply to this model."""
    can_save: ClassVar[bool] = True

    @property
    def supports(self) -> tuple[str, ...]:
        """The kinds of outcome that `fit` accepts."""
        return ("binary", "multiclass", "continuous")

    def __init__(self, settings: "Classifier") -> None:
        self.settings = settings

    @property
    @abstractmethod
    def description(self) -> str:
        """A noun phrase for the report, with the settings."""

    @abstractmethod
    def fit(self, context: TrainingContext, values: Floats) -> FittedModel:
        """Fit a taxa x samples matrix of finite values."""

    def validate_outcome(self, outcome: Outcome) -> None:
        if outcome.kind not in self.supports:
            raise NotApplicable(f"{self.name} cannot predict a {outcome.kind} outcome")

    def validate_params(self) -> None:  # noqa: B027  (optional hook)
        """Raise `SettingValidationError` for invalid `params`, before any work starts."""

    def compile_kernels(self, kind: str = "binary") -> None:  # noqa: B027  (optional hook)
        """Compile in the parent process, so that workers load the kernels from the cache."""


def require_valid_state(condition: Any, reason: str) -> None:
    if not condition:
        raise InputError(f"the stored model is damaged: {reason}")


def read_array(arrays: Arrays, name: str, dtype: type, size: int | None = None) -> Any:
    """A copy of a stored one-dimensional array, validated for type, size and finite values."""
    require_valid_state(name in arrays, f"array {name} is missing")
    array = np.asarray(arrays[name])
    is_valid = array.ndim == 1 and np.can_cast(array.dtype, dtype, "equiv")
    require_valid_state(is_valid, f"array {name} is not a vector of {np.dtype(dtype)}")
    require_valid_state(size in (None, len(array)), f"array {name} should have {size} elements")
    require_valid_state(np.isfinite(array).all(), f"array {name} has values that are not finite")
    return array.astype(dtype)


def read_class_count(fields: Mapping[str, Any]) -> int:
    count = fields.get("class_count", 2)  # the first model files were all binary
    is_valid = type(count) is int and (count == 0 or 2 <= count <= MAX_CLASS_COUNT)
    require_valid_state(is_valid, f"class_count is {count!r}")
    return count


def read_count(fields: Mapping[str, Any], name: str) -> int:
    value = fields.get(name)
    require_valid_state(type(value) is int and value > 0, f"{name} is not a positive integer")
    return fields[name]
