"""Scaling by sizes that are then divided by their average over the training samples."""

from dataclasses import replace
from typing import Any

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import NotApplicable, log_notice
from normbench.formatting import suggest_name
from normbench.methods.scaling.totals import Scaling
from normbench.pipeline.base import Model
from normbench.pipeline.data import MethodInput, Normalized


def compute_geometric_mean(values: Floats) -> float:
    return float(np.exp(np.log(values).mean()))


class RelativeScaling(Scaling):
    """x = c / (size / average training size)."""

    sees_new_taxa = True

    def fit_reference(self, data: MethodInput) -> Any:
        return None

    def compute_sizes(self, data: MethodInput, reference: Any) -> Floats:
        raise NotImplementedError

    def average_sizes(self, sizes: Floats) -> float:
        return float(sizes.mean())

    def scale_samples(self, data: MethodInput, sizes: Floats, model: Model) -> Normalized:
        return data.scaled_by(sizes, unit=model["average_size"])

    def fit_transform(self, data: MethodInput) -> tuple[Model, Normalized]:
        reference = self.fit_reference(data)
        sizes = self.compute_sizes(data, reference)
        model = {"reference": reference, "average_size": self.average_sizes(sizes)}
        return model, self.scale_samples(data, sizes, model)

    def transform(self, data: MethodInput, model: Model) -> Normalized:
        return self.scale_samples(data, self.compute_sizes(data, model["reference"]), model)


class MedianOfRatios(RelativeScaling):
    """Median of ratios to each taxon's geometric mean where present.

    g_i = mean of ln c over the samples that have taxon i; s = exp(median of ln c - g over the
    sample's taxa), divided by its mean. The RSim paper calls this MED.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("med_deseq", [[1, 3], [2, 6]]).round(6).tolist()
    [[2.0, 2.0], [4.0, 4.0]]
    """

    name = "med_deseq"
    citation = "Anders and Huber (2010), Genome Biology 11:R106"

    def fit_reference(self, data: MethodInput) -> Floats:
        """Each taxon's log geometric mean; NaN for one without reads."""
        entries, taxon_count = data.nonzero, len(data.taxa)
        sums = np.bincount(entries.rows, np.log(entries.values), minlength=taxon_count)
        present = np.bincount(entries.rows, minlength=taxon_count)
        means = np.full(taxon_count, np.nan)
        return np.divide(sums, self.count_samples(data, present), out=means, where=present > 0)

    def count_samples(self, data: MethodInput, present: Any) -> Any:
        return present

    def compute_sizes(self, data: MethodInput, reference: Floats) -> Floats:
        entries = data.nonzero
        means = np.concatenate([reference, np.full(len(data.taxa) - data.known_count, np.nan)])
        ratios = entries.with_values(np.log(entries.values) - means[entries.rows])
        ratios = ratios.take_entries(~np.isnan(ratios.values))
        if not ratios.sizes.all():
            raise NotApplicable(
                f"{data.name}: {self.name} has no factor for samples without reads in any "
                f"training taxon: {data.format_samples(ratios.sizes == 0)}."
            )
        return np.exp(ratios.compute_quantiles(0.5))


class RelativeLogExpression(MedianOfRatios):
    """DESeq2's median of ratios, in its form for tables with zeros.

    g_i = (sum of ln c over taxon i's positive counts) / n; s = exp(median of ln c - g over the
    sample's taxa), divided by its geometric mean. DESeq2 calls this `poscounts`.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("rle", [[1, 4], [2, 8]]).round(6).tolist()
    [[2.0, 2.0], [4.0, 4.0]]
    """

    name = "rle"
    citation = "Love et al. (2014), Genome Biology 15:550"
    needs_counts = "reads"  # a zero counts as 1 in g, which among proportions is the largest value

    def count_samples(self, data: MethodInput, present: Any) -> int:
        return len(data.samples)

    def average_sizes(self, sizes: Floats) -> float:
        return compute_geometric_mean(sizes)


class EdgerUpperQuartile(RelativeScaling):
    """edgeR's upper quartile of the counts plus 1, zeros included.

    s = (Q(all m counts, 0.75) + 1) N / (N + m), divided by its mean. The RSim paper calls this
    UQ. Where three quarters of a sample are zero it hardly changes the counts.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("uq_edger", [[1, 3], [1, 3]]).round(6).tolist()
    [[2.0, 2.0], [2.0, 2.0]]
    """

    name = "uq_edger"
    citation = "Robinson et al. (2010), Bioinformatics 26:139"
    needs_counts = "reads"

    def compute_sizes(self, data: MethodInput, reference: None) -> Floats:
        entries = data.nonzero
        # A new sample counts its own new taxa, not those of the samples that came with it.
        taxon_count = data.known_count + data.count_new_taxa()
        quartiles = entries.compute_quantiles(0.75, zeros=taxon_count - entries.sizes)
        return (quartiles + 1) * data.totals / (data.totals + taxon_count)


class _ByReferenceSet(RelativeScaling):
    """The reference is a set of taxa, and a sample's size is its reads in them."""

    def compute_sizes(self, data: MethodInput, reference: Mask) -> Floats:
        return data.sum_reads(reference)

    def scale_samples(self, data: MethodInput, sizes: Floats, model: Model) -> Normalized:
        members, average = model["reference"], model["average_size"]
        if not average:
            raise NotApplicable(f"{data.name}: {self.name}'s reference taxa have no reads.")
        if not sizes.all():
            log_notice(
                f"{self.name}: samples without reads in the reference set are left unscaled: "
                f"{data.format_samples(sizes == 0)}."
            )
        output = data.scaled_by(np.where(sizes > 0, sizes, average), unit=average)
        return replace(output, reference_set=members)


class SpikeIn(_ByReferenceSet):
    """Divide each sample by its reads of a taxon added in a known amount.

    s = the count of `taxon`, divided by its mean.

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("spikein:taxon=0", [[1, 3], [5, 6]]).tolist()
    [[2.0, 2.0], [10.0, 4.0]]
    """

    name = "spikein"
    citation = "Stämmler et al. (2016), Microbiome 4:28"
    complexity = 2

    taxon: str

    def fit_reference(self, data: MethodInput) -> Mask:
        if self.taxon not in data.taxa:
            raise NotApplicable(
                f"{data.name} has no reads of the spike-in {self.taxon!r}. "
                f"{suggest_name(self.taxon, data.taxa)}"
            )
        return np.arange(len(data.taxa)) == data.taxa.index(self.taxon)

    def compute_sizes(self, data: MethodInput, reference: Mask) -> Floats:
        reads = super().compute_sizes(data, reference)
        if not reads.all():
            raise NotApplicable(
                f"{data.name}: these samples have no reads of the spike-in {self.taxon!r}: "
                f"{data.format_samples(reads == 0)}."
            )
        return reads


class Oracle(_ByReferenceSet):
    """Scale by the taxa that a simulation left unchanged.

    s = the reads outside the truly differential taxa, divided by its mean; 1 where there are
    none. Real tables do not identify those taxa, so it is an upper bound and is never ranked.

    >>> from normbench.pipeline import parse_method
    >>> from normbench.data.dataset import Dataset
    >>> from normbench.data.table import Table
    >>> table = Table(np.array([[1.0, 3.0], [9.0, 3.0]]), ("steady", "bloom"), ("a", "b"))
    >>> parse_method("oracle").normalize(Dataset(table, differential=["bloom"])).factors.tolist()
    [0.5, 1.5]
    """

    name = "oracle"
    citation = "Yuan and Wang (2023), PLOS Computational Biology 19:e1011447"
    ranked = False

    def fit_reference(self, data: MethodInput) -> Mask:
        if data.differential is None:
            raise NotApplicable(
                "oracle needs the truly differential taxa, which only a simulation can give it."
            )
        return np.array([taxon not in data.differential for taxon in data.taxa])
