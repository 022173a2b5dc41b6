"""Normalizing a training and a test table as a pair. Only this module knows `pairing: study`.

Under it, each step has one of four modes:

- separate: each table is normalized alone. This is the default.
- learned: `fit` on the training table, then `transform`.
- add_on: the training output comes from that table alone, the test output from both together.
- joint: both outputs come from the tables together. This is the default of a `BatchMethod`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from normbench.data.dataset import Dataset
from normbench.data.table import Table
from normbench.data.values import are_equal
from normbench.pipeline.base import BatchMethod
from normbench.pipeline.data import MethodInput, Normalized
from normbench.pipeline.fitted import FittedPipeline, align_taxa, prepare_training
from normbench.pipeline.steps import Step

_METHODS_BY_MODE = {
    "separate": "study_rank percentile",
    "learned": "uq_edger spikein oracle rarefy rsim qn",
    "add_on": "tmm tmmwsp rle med_deseq std rank blom npn vst fsqn",
}
_MODES = {name: mode for mode, names in _METHODS_BY_MODE.items() for name in names.split()}
_PSEUDO_COUNT_METHODS = ("log", "logcpm")


class PairNormalizer(ABC):
    """A pipeline with its training table. Both outputs have exactly the training taxa."""

    @abstractmethod
    def normalize_pair(self, test: Dataset) -> tuple[Normalized, Normalized]:
        """Return the training and the test result."""

    def transform_pair(self, test: Dataset) -> tuple[Table, Table]:
        """Return their tables. The first is the same object until its values change."""
        train, new = self.normalize_pair(test)
        return train.table, new.table


@dataclass(frozen=True, eq=False)
class FrozenPairing(PairNormalizer):
    """Everything is learned from the training table, as a deployed model requires."""

    fitted: FittedPipeline
    training: Normalized

    def normalize_pair(self, test: Dataset) -> tuple[Normalized, Normalized]:
        return self.training, self.fitted.transform(test)


class StudyPairing(PairNormalizer):
    """Each step runs in its mode, so the test table can inform the result."""

    def __init__(
        self, steps: Sequence[Step], train: Dataset, seed: int, reference_batch: str | None
    ) -> None:
        self._steps, self._table = steps, train.table
        # The training side of the leading steps that no test table can change is computed once.
        self._inputs = [prepare_training(train, seed, reference_batch)]
        self._models: list[Any] = []
        for index, step in enumerate(steps):
            if _get_mode(step) == "joint" or self._needs_shared_pseudo_count(index):
                break
            model, data = _apply_to_training(step, self._inputs[-1])
            self._models.append(model)
            self._inputs.append(data)
        self._is_fixed = len(self._models) == len(steps)
        self._training = self._inputs[-1].to_result(train.table) if self._is_fixed else None

    def normalize_pair(self, test: Dataset) -> tuple[Normalized, Normalized]:
        train = self._inputs[-1]
        new = align_taxa(test, train.taxa, train.seed)
        for step, data, model in zip(self._steps, self._inputs, self._models, strict=False):
            new = _apply_to_test(step, data, model, new)
        for index in range(len(self._models), len(self._steps)):
            train, new = self._apply_to_both(index, train, new)
        if self._training is None or not (
            self._is_fixed or are_equal(self._training.table.matrix, train.matrix)
        ):
            self._training = train.to_result(self._table)
        return self._training, new.to_result(test.table)

    def _apply_to_both(
        self, index: int, train: MethodInput, new: MethodInput
    ) -> tuple[MethodInput, MethodInput]:
        step = self._steps[index]
        if _get_mode(step) == "joint":
            return _normalize_jointly(step, train, new)
        if self._needs_shared_pseudo_count(index):
            minimum = min(train.min_positive, new.min_positive)
            train, new = (replace(data, shared_min_positive=minimum) for data in (train, new))
        model, output = _apply_to_training(step, train)
        return output, _apply_to_test(step, train, model, new)

    def _needs_shared_pseudo_count(self, index: int) -> bool:
        """A later joint step would take two different values for zero as a batch effect."""
        later_modes = map(_get_mode, self._steps[index + 1 :])
        return self._steps[index].method.name in _PSEUDO_COUNT_METHODS and "joint" in later_modes


def _get_mode(step: Step) -> str:
    default = "joint" if isinstance(step.method, BatchMethod) else "separate"
    return step.method.pair_mode or _MODES.get(step.method.name, default)


def _apply_to_training(step: Step, train: MethodInput) -> tuple[Any, MethodInput]:
    is_learned = _get_mode(step) == "learned"
    return step.fit_transform(train) if is_learned else (None, step.normalize(train))


def _apply_to_test(step: Step, train: MethodInput, model: Any, new: MethodInput) -> MethodInput:
    if _get_mode(step) == "add_on":
        return _normalize_jointly(step, train, new)[1]
    return step.transform(new, model) if _get_mode(step) == "learned" else step.normalize(new)


def _normalize_jointly(
    step: Step, train: MethodInput, new: MethodInput
) -> tuple[MethodInput, MethodInput]:
    """Normalize the concatenated tables, and split the output."""
    new = step.validate_input(new)
    if new.scale in ("log", "scores"):  # zero would not mean absent in the training columns
        new = new.drop_new_taxa()
    joint = step.validate_input(train).concatenate_samples(new)
    joint = step.wrap_output(step.call_method(step.method.normalize, joint), joint)

    def take_part(part: MethodInput, columns: slice) -> MethodInput:
        output: Any = joint.matrix[: len(part.taxa), columns]
        if scaling := joint.scaling:
            assert scaling.factors is not None and scaling.reported_factors is not None
            output = part.attach_factors(output, scaling.factors[columns])
            output = replace(output, reported_factors=scaling.reported_factors[columns])
        return step.wrap_output(output, part)

    offset = len(train.samples)
    return take_part(train, slice(offset)), take_part(new, slice(offset, None))
