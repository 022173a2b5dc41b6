"""What evaluation needs to know about a prediction run's kind of outcome."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from normbench.store.reader import Run

CHANCE = {"auc": 0.5, "spearman": 0.0}
"""The metrics that can show signal, with their value without any. Each is at most 1."""


@dataclass(frozen=True)
class StudySize:
    """How a test study's size bears on the sampling error of its scores."""

    variance_factor: float
    """Proportional to a score's variance."""
    null_variance: float
    """Of the AUC or Spearman's correlation without signal; for several classes, an upper bound."""
    df: int

    @classmethod
    def from_counts(cls, counts: Iterable[int]) -> "StudySize":
        """From the subjects in each class. A continuous outcome has one count."""
        sizes = np.array([count for count in counts if count])
        total = sizes.sum()
        if len(sizes) == 1:
            return cls(1 / total, 1 / max(total - 1, 1), int(total) - 1)
        factor = float((1 / sizes + 1 / (total - sizes)).mean())
        return cls(factor, factor * (total + 1) / (12 * total), int(sizes.min()) - 1)


def get_outcome_type(run: Run) -> str:
    """`binary`, `multiclass` or `continuous`. The first releases had only the first."""
    return str(run.manifest.details.get("outcome_type", "binary"))


def get_class_counts(study: Mapping[str, Any]) -> list[int]:
    """The samples of each class in a row of `details["studies"]`, between its name and subjects."""
    return [*study.values()][1:-1]


def get_signal_metric(run: Run) -> str | None:
    return next(filter(run.has_metric, CHANCE), None)


def get_auc_scale(metric: str) -> float:
    """The change in `metric` that corresponds to 1 in AUC, by their ranges above chance."""
    return (1 - CHANCE[metric]) / (1 - CHANCE["auc"])


def list_score_columns(run: Run) -> list[str]:
    """The columns of predictions.csv.gz that hold a sample's prediction."""
    if get_outcome_type(run) != "multiclass":
        return ["score"]
    return [f"score_{index}" for index in range(len(run.manifest.details["levels"]))]
