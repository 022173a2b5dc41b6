"""Scaling each sample by a statistic of its own counts."""

import numpy as np

from normbench.errors import NotApplicable
from normbench.pipeline.base import Method, Model
from normbench.pipeline.data import MethodInput, Normalized
from normbench.pipeline.nonzero import NonzeroEntries

_INSTABILITY_THRESHOLD = 0.1
_LEVELS_PER_BLOCK = 32  # the search usually ends in the first block


class Scaling(Method):
    """A method that divides each sample by one number."""

    family = "scaling"
    keeps_sparse = True


class Unchanged(Scaling):
    """The counts as they are.

    x = c. Empty samples are kept too, so this converts a table between formats.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("none", [[0, 2], [0, 6]]).tolist()
    [[0.0, 2.0], [0.0, 6.0]]
    """

    name = "none"
    gives = "counts"
    complexity = 0
    keeps_empty_samples = True

    def transform(self, data: MethodInput, model: None) -> Normalized:
        return data.attach_factors(data.matrix, np.ones(len(data.samples)))


class TotalSum(Scaling):
    """Divide each sample by its total.

    x = c / N, which the other methods call p.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("tss", [[2], [6]]).tolist()
    [[0.25], [0.75]]
    """

    name = "tss"
    citation = "Dillies et al. (2013), Briefings in Bioinformatics 14:671"
    gives = "proportions"
    complexity = 1

    def transform(self, data: MethodInput, model: None) -> Normalized:
        return data.scaled_by(data.totals)


class UpperQuartile(Scaling):
    """Divide each sample by the upper quartile of its positive counts.

    x = c / Q(positive counts, 0.75). With the zeros, as in edgeR, it would mostly be 0.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("uq", [[0], [1], [3], [5]]).ravel().tolist()
    [0.0, 0.25, 0.75, 1.25]
    """

    name = "uq"
    citation = "Bullard et al. (2010), BMC Bioinformatics 11:94"
    complexity = 2

    def transform(self, data: MethodInput, model: None) -> Normalized:
        return data.scaled_by(data.nonzero.compute_quantiles(0.75))


class Median(Scaling):
    """Divide each sample by the median of its positive counts.

    x = c / median(positive counts).

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("med", [[0], [1], [4], [6]]).ravel().tolist()
    [0.0, 0.25, 1.0, 1.5]
    """

    name = "med"
    citation = TotalSum.citation
    complexity = 2

    def transform(self, data: MethodInput, model: None) -> Normalized:
        return data.scaled_by(data.nonzero.compute_quantiles(0.5))


class CumulativeSum(Scaling):
    """Divide each sample by the sum of its counts up to a quantile.

    x = 1000 c / S, where S sums the counts up to Q(positive counts, level). By default the level
    is where the samples' quantiles start to drift from their mean, and at least 0.5.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("css:level=0.5", [[1], [3], [20]]).ravel().tolist()
    [250.0, 750.0, 5000.0]
    """

    name = "css"
    citation = "Paulson et al. (2013), Nature Methods 10:1200"
    sees_new_taxa = True

    level: float | None = None

    def __post_init__(self) -> None:
        if self.level is not None and not 0 <= self.level <= 1:
            raise ValueError(f"level must be between 0 and 1, not {self.level:g}.")

    def fit(self, data: MethodInput) -> Model:
        if self.level is not None:
            return {"level": self.level}
        has_one_taxon = data.nonzero.sizes < 2
        if has_one_taxon.any():
            raise NotApplicable(
                f"{data.name}: css cannot estimate its level with a sample that has only one "
                f"taxon: {data.format_samples(has_one_taxon)}.\n"
                "Drop such samples with `min_taxa=2`, or give a level, as in css:level=0.5."
            )
        return {"level": _estimate_level(data.nonzero)}

    def transform(self, data: MethodInput, model: Model) -> Normalized:
        entries = data.nonzero
        counted = entries.values <= entries.compute_quantiles(model["level"])[entries.columns]
        return data.scaled_by(entries.sum_by_sample(entries.values * counted), unit=1000)


def _estimate_level(entries: NonzeroEntries) -> float:
    max_size = int(entries.sizes.max())
    for first in range(0, max_size - 1, _LEVELS_PER_BLOCK):
        steps = np.arange(first, min(first + _LEVELS_PER_BLOCK + 1, max_size))[:, None]
        levels = np.where(steps == max_size - 1, 1, steps * (1 / (max_size - 1)))
        mean_quantiles = entries.get_order_statistic(entries.sizes + 1.0 - max_size + steps).mean(
            axis=1, keepdims=True
        )
        drift = np.median(np.abs(mean_quantiles - entries.compute_quantiles(levels)), axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            unstable = np.abs(np.diff(drift)) / drift[1:] > _INSTABILITY_THRESHOLD
        if unstable.any():
            return max(0.5, (first + int(unstable.argmax()) + 1) / max_size)
    return 0.5
