"""Logarithms, and what stands in for zero."""

from typing import Literal

import numpy as np

from normbench.data.table import Floats
from normbench.pipeline.base import ABUNDANCES, Method, Model
from normbench.pipeline.data import MethodInput

PSEUDO_COUNT_FACTOR = 0.65
_PRIOR_COUNT = 2


def compute_pseudo_count(data: MethodInput) -> float:
    """What every zero of a table becomes: 0.65 times its smallest positive value."""
    return PSEUDO_COUNT_FACTOR * data.min_positive


class Log(Method):
    """Natural log of the proportions.

    x = ln p, where every zero of p becomes 0.65 times the table's smallest positive p.

    >>> from normbench.pipeline import normalize_array
    >>> np.exp(normalize_array("log", [[0], [1], [4]])).round(6).ravel().tolist()
    [0.13, 0.2, 0.8]
    """

    name = "log"
    family = "transformation"
    citation = "Martín-Fernández et al. (2003), Mathematical Geology 35:253"
    complexity = 2
    takes = ABUNDANCES
    works_on = "proportions"
    gives = "log"
    sees_new_taxa = True

    def fit(self, data: MethodInput) -> Model:
        return {"pseudo_count": compute_pseudo_count(data)}

    def transform(self, data: MethodInput, model: Model) -> Floats:
        return data.apply_elementwise(
            lambda values: np.log(np.maximum(values, model["pseudo_count"]))
        )


class CentredLogRatio(Method):
    """Centred log-ratio: logs minus their mean in the sample.

    x = log - (mean of log over the taxa). In a pair both means run over the training taxa.

    >>> from normbench.pipeline import normalize_array
    >>> np.exp(normalize_array("clr", [[1], [4]])).round(6).ravel().tolist()
    [0.5, 2.0]
    """

    name = "clr"
    family = "transformation"
    citation = "Aitchison (1982), Journal of the Royal Statistical Society B 44:139"
    complexity = 2
    takes = ABUNDANCES
    works_on = "log"
    gives = "log"
    sees_new_taxa = False

    def transform(self, data: MethodInput, model: None) -> Floats:
        return data.values - data.totals / len(data.taxa)


class RobustCentredLogRatio(Method):
    """Centred log-ratio of the positive counts; zeros stay 0.

    x = ln c - (mean of ln c over the sample's positive counts). It needs no pseudo-count, but a
    zero then looks like a taxon of middling abundance.

    >>> from normbench.pipeline import normalize_array
    >>> np.exp(normalize_array("rclr", [[0], [1], [4]])).round(6).ravel().tolist()
    [1.0, 0.5, 2.0]
    """

    name = "rclr"
    family = "transformation"
    citation = "Martino et al. (2019), mSystems 4:e00016-19"
    complexity = 2
    takes = ABUNDANCES
    gives = "log"

    def transform(self, data: MethodInput, model: None) -> Floats:
        entries = data.nonzero
        # Relative to the largest, so that a sample of equal counts gives exact zeros.
        logs = np.log(entries.values / data.values.max(axis=0)[entries.columns])
        means = entries.sum_by_sample(logs) / np.maximum(entries.sizes, 1)
        return entries.to_dense(logs - means[entries.columns], 0.0, len(data.taxa))


class LogCountsPerMillion(Method):
    """edgeR's log2 counts per million, with a prior count of 2.

    x = log2(1e6 (c + a) / (N + 2a)) with a = 2 N / mean(N), after zeros have become 0.65 times
    the smallest count. `zeros=one` makes them 1 instead; `zeros=keep` is plain edgeR.

    >>> from normbench.pipeline import normalize_array
    >>> (2 ** normalize_array("logcpm", [[1], [5]])).round().ravel().tolist()
    [300000.0, 700000.0]
    """

    name = "logcpm"
    family = "transformation"
    citation = "Robinson et al. (2010), Bioinformatics 26:139"
    complexity = 2
    gives = "log"
    needs_counts = "reads"
    sees_new_taxa = True

    zeros: Literal["fill", "one", "keep"] = "fill"

    def fit(self, data: MethodInput) -> Model:
        zero = compute_pseudo_count(data) if self.zeros == "fill" else float(self.zeros == "one")
        return {"pseudo_count": zero, "mean_total": float(self._fill_zeros(data, zero)[1].mean())}

    def transform(self, data: MethodInput, model: Model) -> Floats:
        zero, mean_total = model["pseudo_count"], model["mean_total"]
        counts, totals = self._fill_zeros(data, zero)
        prior = _PRIOR_COUNT / mean_total  # a / N, the same for all, so equal fractions still tie

        def to_log_cpm(proportions: Floats) -> Floats:
            return np.log2((proportions + prior) * (1e6 / (1 + 2 * prior)))

        entries = data.nonzero
        positive = to_log_cpm(counts / totals[entries.columns])
        return entries.to_dense(positive, to_log_cpm(zero / totals), len(data.taxa))

    def _fill_zeros(self, data: MethodInput, zero: float) -> tuple[Floats, Floats]:
        """The positive counts, and the totals with the training taxa's zeros filled."""
        entries = data.nonzero
        counts = np.maximum(entries.values, zero if self.zeros == "fill" else 0)
        zeros = data.known_count - entries.sum_by_sample(entries.rows < data.known_count)
        return counts, entries.sum_by_sample(counts) + zeros * zero
