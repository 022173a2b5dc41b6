"""The permutation test of signal, for which the models are refitted. See docs/results.md."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from normbench.data.table import Floats
from normbench.evaluation.outcomes import get_class_counts
from normbench.evaluation.score_matrix import DIGITS
from normbench.evaluation.uncertainty import ALPHA
from normbench.store.reader import Run

_LARGE_SAMPLE_COUNT = 1000


def get_permutation_count(run: Run) -> int:
    """Both counts attain ALPHA exactly. The smaller one bounds the time that large data take."""
    sample_count = sum(sum(get_class_counts(row)) for row in run.manifest.details["studies"])
    return 99 if sample_count <= _LARGE_SAMPLE_COUNT else 19


@dataclass(frozen=True)
class PermutationTest:
    """The highest mean score of `labels`, against the same under permuted outcomes.

    With b of m permutations at least as high, p = (b + 1) / (m + 1) (Phipson and Smyth 2010,
    Stat Appl Genet Mol Biol 9:39).

    >>> PermutationTest(["tss"], 0.6, np.linspace(0.4, 0.6, 99)).p_value
    0.02
    """

    labels: list[str]
    observed: float
    permuted: Floats

    @classmethod
    def from_table(cls, table: pd.DataFrame, signal: pd.DataFrame) -> Self:
        """From permutations.csv.gz. A missing score counts against signal."""
        rows = table[table["metric"] == signal["metric"].iloc[0]]
        labels = [label for label in signal.index if (table["method"] == label).any()]
        maxima = rows["value"].astype(float).fillna(np.inf).groupby(rows["permutation"]).max()
        observed = signal.loc[labels, "mean"].max()
        return cls(labels, round(observed, DIGITS), maxima.to_numpy().round(DIGITS))

    @property
    def exceedance_count(self) -> int:
        return int((self.permuted >= self.observed).sum())

    @property
    def p_value(self) -> float:
        """It is a p-value only if the permutations did not stop early."""
        return (self.exceedance_count + 1) / (len(self.permuted) + 1)

    @property
    def is_significant(self) -> bool:
        return self.can_be_significant(len(self.permuted))

    def can_be_significant(self, permutation_count: int) -> bool:
        return (self.exceedance_count + 1) / (permutation_count + 1) <= ALPHA

    def apply_limits(self, signal: pd.DataFrame) -> pd.DataFrame:
        """Give `labels` the limits of this test, if it is significant."""
        if not self.is_significant:
            return signal
        signal, chance = signal.copy(), signal["chance"].iloc[0]
        critical_value = np.sort(self.permuted)[-int(ALPHA * (len(self.permuted) + 1))]
        margins = np.array([-1, 1]) * max(critical_value - chance, 0)
        limits = signal.loc[self.labels, ["mean"]].to_numpy() + margins
        signal.loc[self.labels, ["ci_low", "ci_high"]] = limits.clip(2 * chance - 1, 1)
        return signal
