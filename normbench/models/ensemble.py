"""The mean of a balanced forest and ridge regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from normbench.data.table import Floats, Indices
from normbench.models.base import (
    Arrays,
    FittedModel,
    Model,
    State,
    TrainingContext,
    require_valid_state,
)
from normbench.models.forest import BalancedForest
from normbench.models.linear import FittedLinearModel, Ridge, to_logit_scale


@dataclass(frozen=True)
class FittedEnsemble(FittedModel):
    """The raw score is the mean of the members' scores on the logit scale of `linear`."""

    forest: FittedModel
    linear: FittedLinearModel

    kind = "ensemble"

    @property
    def taxon_count(self) -> int:
        return self.linear.taxon_count

    @property
    def class_count(self) -> int:
        return self.linear.class_count

    def _average_members(self, forest_scores: Floats, logits: Floats) -> Floats:
        deviations = forest_scores - 1 / self.class_count if self.class_count else forest_scores
        return (to_logit_scale(deviations, self.class_count) + logits) / 2

    def predict_raw(self, values: Floats) -> Floats:
        return self._average_members(
            self.forest.predict_raw(values), self.linear.predict_raw(values)
        )

    def predict_permuted(self, values: Floats, permutation: Indices) -> Floats:
        members = self.forest, self.linear
        return self._average_members(
            *(item.predict_permuted(values, permutation) for item in members)
        )

    def to_scores(self, raw_scores: Floats) -> Floats:
        return self.linear.to_scores(raw_scores)

    def to_state(self) -> State:
        fields, arrays = self.forest.to_state()
        return fields | {"kind": self.kind}, arrays | self.linear.to_state()[1]

    @classmethod
    def from_state(cls, fields: Mapping[str, Any], arrays: Arrays) -> Self:
        from normbench.models.forest.trainer import Forest

        forest = Forest.from_state(fields, arrays)
        linear = FittedLinearModel.from_state(fields, arrays)
        require_valid_state(forest.taxon_count == linear.taxon_count, "its taxon counts differ")
        return cls(forest, linear)


class Ensemble(Model):
    """The mean m of `BalancedForest`'s score and `Ridge`'s raw score, 0.5 + x'b.

    The score is expit(4 (m - 0.5)), softmax(K m) for K classes, and m for a continuous outcome.
    The trees are shared with `balanced_forest`.
    """

    name = "ensemble"
    citation = f"{BalancedForest.citation}; {Ridge.citation}"
    complexity = 2
    setting_keys = BalancedForest.setting_keys
    revision = f"{BalancedForest.revision}.{Ridge.revision}.1"

    @property
    def description(self) -> str:
        forest, ridge = BalancedForest(self.settings), Ridge(self.settings)
        return f"the mean of {forest.description}, and {ridge.description}"

    def fit(self, context: TrainingContext, values: Floats) -> FittedEnsemble:
        forest, ridge = BalancedForest(self.settings), Ridge(self.settings)
        return FittedEnsemble(forest.fit(context, values), ridge.fit(context, values))

    def compile_kernels(self, kind: str = "binary") -> None:
        BalancedForest(self.settings).compile_kernels(kind)
