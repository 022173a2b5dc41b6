"""RSim: scaling by a reference set of taxa chosen by rank similarity. See docs/rsim.md."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import log_notice
from normbench.methods.scaling.totals import Scaling
from normbench.pipeline.base import Model
from normbench.pipeline.data import MethodInput, Normalized
from normbench.seeds import make_generator

if TYPE_CHECKING:
    from scipy.sparse import csr_array
import math

from normbench.data.table import Indices
from normbench.errors import NotApplicable


class RSim(Scaling):
    """Divide by the reads in a reference set of taxa that look non-differential.

    x = c / f, where f is a sample's reads in the set over their mean. The set holds the taxa
    whose median rank correlation with all taxa is highest, as many as keep the estimated fraction
    of differential ones below `eta`; those above `gamma` give the null distribution.

    The default variant does not depend on the order of the samples, and so differs from the
    authors' R package, which `variant=authors` follows. `variant=scripts` follows the code of
    their paper, in which taxa without reads take part too.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("rsim", [[1, 2, 3], [2, 4, 6], [3, 6, 9], [900, 10, 5]])[0].tolist()
    [2.0, 2.0, 2.0]
    """

    name = "rsim"
    citation = "Yuan and Wang (2023), PLOS Computational Biology 19:e1011447"
    complexity = 4
    sees_new_taxa = True

    eta: float = 0.01
    gamma: float = 0.8
    variant: Literal["invariant", "authors", "scripts"] = "invariant"

    def __post_init__(self) -> None:
        for key, value in (("eta", self.eta), ("gamma", self.gamma)):
            if not 0 <= value < 1:
                raise ValueError(f"{key} must be at least 0 and below 1, not {value:g}.")

    def fit(self, data: MethodInput) -> Model:
        from normbench.methods.scaling.rsim_similarity import compute_sparse_ranks

        ranks = compute_sparse_ranks(data.values)
        used = (np.diff(ranks.indptr) > 0) | (self.variant == "scripts")
        if self.variant == "invariant":
            selection = _select_invariant_set(ranks[used], self.eta, self.gamma)
        else:
            rng = make_generator(data.seed, "rsim")
            selection = _select_authors_set(ranks, np.flatnonzero(used), self.eta, self.gamma, rng)
        if selection.pi0 is None:
            log_notice(
                "rsim fell back to total-sum scaling: the taxa's ranks are too weakly correlated "
                "to show which taxa differ, as is usual in dense or filtered tables."
            )
        members, similarity = used.copy(), np.full(len(used), np.nan)
        members[used], similarity[used] = selection.members, selection.similarity
        model: Model = {"reference_set": members, "similarity": similarity, "pi0": selection.pi0}
        sizes = _sum_reference_reads(data, model)
        model["read_fraction"] = sizes.sum() / data.totals.sum()
        if self.variant == "invariant":
            sizes = self._impute_sizes(sizes, data, model)
        return model | {"mean_size": sizes.mean()}

    def transform(self, data: MethodInput, model: Model) -> Normalized:
        reads = _sum_reference_reads(data, model)
        if not reads.all():
            treatment = "scaled by their totals" if self.variant == "invariant" else "left unscaled"
            log_notice(
                f"rsim: samples without reads in the reference set are {treatment}: "
                f"{data.format_samples(reads == 0)}."
            )
        return replace(
            data.scaled_by(self._impute_sizes(reads, data, model) / model["mean_size"]),
            reference_set=model["reference_set"],
            reference_scores=model["similarity"],
            pi0=model["pi0"],
        )

    def _impute_sizes(self, reads: Floats, data: MethodInput, model: Model) -> Floats:
        if self.variant == "invariant":
            return np.where(reads > 0, reads, data.totals * model["read_fraction"])
        return np.where(reads > 0, reads, model["mean_size"])

    def compile_kernels(self) -> None:
        from normbench.methods.scaling import rsim_similarity

        ranks = rsim_similarity.compute_sparse_ranks(np.eye(8))
        if self.variant == "invariant":
            rsim_similarity.compute_median_spearman(ranks)
        else:
            rsim_similarity.compute_median_order_correlation(ranks, np.arange(8))


def _sum_reference_reads(data: MethodInput, model: Model) -> Floats:
    if model["pi0"] is None:  # the fallback to total-sum scaling
        return data.totals
    return data.sum_reads(model["reference_set"])


@dataclass(frozen=True)
class ReferenceSet:
    similarity: Floats
    """Each taxon's M."""
    members: Mask
    pi0: float | None
    """The estimated fraction of non-differential taxa; None if the table holds no evidence."""


def _select_invariant_set(ranks: "csr_array", eta: float, gamma: float) -> ReferenceSet:
    """The default rule, for taxa that all have reads. docs/rsim.md gives its steps."""
    from normbench.methods.scaling.rsim_similarity import compute_median_spearman

    similarity = compute_median_spearman(ranks)
    majority = np.sort(similarity)[::-1][len(similarity) // 2]
    if majority < min(0.5, gamma):
        return ReferenceSet(similarity, np.ones(len(similarity), dtype=bool), None)
    is_candidate = (similarity > gamma) | (similarity >= majority)
    levels, candidates = similarity[is_candidate], ranks[is_candidate]
    null = levels if is_candidate.all() else compute_median_spearman(candidates)
    observed, expected = (
        _compute_fraction_at_least(similarity, levels),
        _compute_fraction_at_least(null, levels),
    )
    pi0 = min(1.0, _fit_slope(observed, expected))
    threshold = levels[1 - pi0 * expected / observed < eta].min(initial=majority)
    threshold = min(threshold, _find_covering_threshold(candidates, levels))
    return ReferenceSet(similarity, similarity >= threshold, pi0)


def _select_authors_set(
    ranks: "csr_array", taxa: Indices, eta: float, gamma: float, rng: np.random.Generator
) -> ReferenceSet:
    """The rule of the authors' R package and of their paper's scripts, among these taxa."""
    from normbench.methods.scaling.rsim_similarity import compute_median_order_correlation

    if ranks.shape[1] < 2:
        raise NotApplicable("the authors' rsim needs two or more samples.")
    similarity = compute_median_order_correlation(ranks, taxa)
    candidates = np.flatnonzero(similarity > gamma)
    if len(candidates) < 4:
        raise NotApplicable(
            f"the authors' rsim needs 4 taxa with a median correlation above gamma={gamma:g} "
            f"and found {len(candidates)}. Lower gamma, or use the default variant."
        )
    halves = [
        rng.choice(candidates, len(candidates) // 2, replace=False)
        for _ in range(max(3, math.ceil(200 / len(candidates))))
    ]
    null = np.concatenate([compute_median_order_correlation(ranks, taxa[half]) for half in halves])
    levels = similarity[candidates]
    pi0 = _fit_slope(
        _compute_fraction_above(similarity, levels), _compute_fraction_above(null, levels)
    )
    order = np.argsort(-similarity, kind="stable")
    sizes = np.arange(1, len(order) + 1)
    errors = 1 - pi0 * len(order) * _compute_fraction_above(null, similarity[order]) / sizes
    size = sizes[errors < eta].max(initial=0)
    if size < 5:
        raise NotApplicable(
            f"the authors' rsim needs 5 reference taxa and found {size} at eta={eta:g}. "
            "Raise eta, or use the default variant."
        )
    members = np.zeros(len(order), dtype=bool)
    members[order[:size]] = True
    return ReferenceSet(similarity, members, pi0)


def _compute_fraction_at_least(values: Floats, levels: Floats) -> Floats:
    return (len(values) - np.searchsorted(np.sort(values), levels, "left")) / len(values)


def _compute_fraction_above(values: Floats, levels: Floats) -> Floats:
    return (len(values) - np.searchsorted(np.sort(values), levels, "right")) / len(values)


def _fit_slope(observed: Floats, expected: Floats) -> float:
    """Least squares through the origin, summed so that the taxa's order cannot matter."""
    divisor = math.fsum(expected * expected)
    return math.fsum(observed * expected) / divisor if divisor else 1.0


def _find_covering_threshold(candidates: "csr_array", levels: Floats) -> float:
    """The highest threshold that leaves reads to every sample with reads in the candidates."""
    best = np.full(candidates.shape[1], -np.inf)
    np.maximum.at(best, candidates.indices, np.repeat(levels, np.diff(candidates.indptr)))
    return best[np.isfinite(best)].min()
