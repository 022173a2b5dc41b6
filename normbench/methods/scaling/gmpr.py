"""Geometric mean of pairwise ratios."""

from dataclasses import replace
from operator import itemgetter
from typing import ClassVar

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import log_notice
from normbench.methods.scaling.relative import compute_geometric_mean
from normbench.methods.scaling.totals import Scaling
from normbench.pipeline.base import CountsNeeded, Model
from normbench.pipeline.data import MethodInput, Normalized
from normbench.pipeline.nonzero import NonzeroEntries


class PairwiseRatios(Scaling):
    """Geometric mean of a sample's median ratios to the other samples.

    r_jk = median of c_j / c_k over the taxa with 2 or more reads in both, if there are 4 such
    taxa; r_kj = 1 / r_jk, as in GUniFrac. s_j = the geometric mean of r_jk over k, j included.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("gmpr", [[2, 8], [3, 12], [4, 16], [5, 20]])[0].round(6).tolist()
    [4.0, 4.0]
    """

    name = "gmpr"
    citation = "Chen et al. (2018), PeerJ 6:e4600"
    needs_counts: ClassVar[CountsNeeded] = "reads"
    sees_new_taxa = True
    holds_profiles = True
    min_shared_taxa: ClassVar[int] = 4
    reciprocal: ClassVar[bool] = True
    """Whether r_kj is 1 / r_jk, rather than a median of its own."""

    def filter_entries(self, entries: NonzeroEntries) -> NonzeroEntries:
        return entries.with_values(np.floor(entries.values)).take_entries(entries.values >= 2)

    def compile_kernels(self) -> None:
        entries = NonzeroEntries.from_dense(np.ones((1, 1)))
        self._compute_sizes(entries, entries, taxon_count=1, within=True)

    def normalize(self, data: MethodInput) -> Normalized:
        return self._fit_table(data, within=True)[1]

    def fit_transform(self, data: MethodInput) -> tuple[Model, Normalized]:
        return self._fit_table(data, within=False)

    def _fit_table(self, data: MethodInput, within: bool) -> tuple[Model, Normalized]:
        entries = self.filter_entries(data.nonzero)
        sizes, partnerless = self._compute_sizes(entries, entries, len(data.taxa), within)
        per_read = _compute_factor_per_read(data, sizes, partnerless)
        model = {"rows": entries.rows, "columns": entries.columns, "counts": entries.values}
        model_sizes = {"sample_count": entries.sample_count, "factor_per_read": per_read}
        return model | model_sizes, self._scale_samples(data, sizes, partnerless, per_read)

    def transform(self, data: MethodInput, model: Model) -> Normalized:
        entries, taxon_count = self.filter_entries(data.nonzero), len(data.taxa)
        partners = NonzeroEntries(*itemgetter("rows", "columns", "counts", "sample_count")(model))
        partners.check_bounds(taxon_count)
        sizes, partnerless = self._compute_sizes(entries, partners, taxon_count, within=False)
        return self._scale_samples(data, sizes, partnerless, model["factor_per_read"])

    def _compute_sizes(
        self, entries: NonzeroEntries, partners: NonzeroEntries, taxon_count: int, within: bool
    ) -> tuple[Floats, Mask]:
        from normbench.methods.scaling.gmpr_kernel import average_log_ratios

        means, partnerless = average_log_ratios(
            (entries.starts, entries.rows, entries.values),
            (partners.starts, partners.rows, partners.values),
            taxon_count,
            self.min_shared_taxa,
            within,
            self.reciprocal,
        )
        return np.exp(means), partnerless

    def _scale_samples(
        self, data: MethodInput, sizes: Floats, partnerless: Mask, per_read: float
    ) -> Normalized:
        if partnerless.any():
            log_notice(
                f"{self.name}: {partnerless.sum()} of {len(partnerless)} samples of {data.name} "
                f"have no partner that shares {self.min_shared_taxa} taxa, and are scaled by their "
                f"totals: {data.format_samples(partnerless)}."
            )
        output = data.scaled_by(np.where(partnerless, data.totals * per_read, sizes))
        return replace(output, partnerless=partnerless)


class OriginalPairwiseRatios(PairwiseRatios):
    """gmpr as its authors first published it.

    r_jk = median of c_j / c_k over the taxa present in both, if there are 10 such taxa. Each
    direction has its own median, so the order of the samples is irrelevant.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("gmpr_original", [[1, 4]] * 10)[0].round(6).tolist()
    [2.0, 2.0]
    """

    name = "gmpr_original"
    needs_counts = "no"
    min_shared_taxa = 10
    reciprocal = False

    def filter_entries(self, entries: NonzeroEntries) -> NonzeroEntries:
        return entries


def _compute_factor_per_read(data: MethodInput, sizes: Floats, partnerless: Mask) -> float:
    if partnerless.all():
        return 1 / compute_geometric_mean(data.totals)
    return compute_geometric_mean((sizes / data.totals)[~partnerless])
