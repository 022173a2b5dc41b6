"""A compiled random forest (Breiman 2001). numba loads at the first fit."""

from typing import TYPE_CHECKING

import numpy as np

from normbench.data.table import Floats, Indices
from normbench.models.base import Model, TrainingContext

if TYPE_CHECKING:
    from normbench.models.forest.trainer import Forest


class RandomForest(Model):
    """Trees on bootstrap samples of the subjects; the score is the mean of their outputs."""

    name = "forest"
    citation = "Breiman (2001), Machine Learning 45:5"
    complexity = 0
    setting_keys = ("trees", "tuning", "mtry")
    default_mtry = "sqrt"

    @property
    def description(self) -> str:
        mtry = {
            "oob": "mtry chosen by out-of-bag accuracy",
            "cv": "mtry chosen by 10-fold cross-validation",
            "none": f"mtry {self.settings.mtry or self.default_mtry}",
        }[self.settings.tuning]
        return f"a random forest of {self.settings.trees} trees ({mtry})"

    def get_targets(self, context: TrainingContext) -> tuple[Floats, Indices | None]:
        """The training targets, and the strata within which to balance the classes, if any."""
        return context.targets, None

    def fit(self, context: TrainingContext, values: Floats) -> "Forest":
        from normbench.models.forest.trainer import ForestTrainer

        options = self.settings.trees, self.settings.tuning, self.settings.mtry or self.default_mtry
        targets, strata = self.get_targets(context)
        key = self.name, repr(options)  # as text, because mtry 1 differs from 1.0
        if key not in context.cache:
            context.cache[key] = ForestTrainer(
                targets, context.subjects, context.seed, *options, strata, context.class_count
            )
        return context.cache[key].fit(values)

    def compile_kernels(self, kind: str = "binary") -> None:
        from normbench.models.forest.trainer import ForestTrainer

        values = np.array([[0.0, 1.0]])
        class_count = {"continuous": 0, "binary": 2, "multiclass": 3}[kind]
        trainer = ForestTrainer(values[0], None, seed=0, trees=1, class_count=class_count)
        trainer.fit(values).predict_scores(values)


class BalancedForest(RandomForest):
    """The forest, with each tree drawing as many cases as controls from every study.

    The number is the smaller of the study's two subject counts, so that the study itself does
    not predict the class in any bootstrap sample. With more classes, those present in the study
    are balanced. A continuous outcome is instead shifted to the overall mean in every study.
    """

    name = "balanced_forest"
    citation = f"{RandomForest.citation}; Chen, Liaw and Breiman (2004), UC Berkeley report 666"
    complexity = 1
    default_mtry = "2 sqrt"  # selected by benchmarks/bench_models.py

    @property
    def description(self) -> str:
        return f"{super().description} trained on outcomes balanced within each study"

    def get_targets(self, context: TrainingContext) -> tuple[Floats, Indices | None]:
        if context.class_count:
            return context.targets, context.get_strata()
        return context.center_outputs()[0] + context.targets.mean(), None
