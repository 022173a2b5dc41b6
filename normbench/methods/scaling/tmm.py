"""Trimmed mean of M-values, as in edgeR, with and without singleton pairing."""

from dataclasses import replace

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.data.values import to_dense
from normbench.errors import log_notice
from normbench.methods.scaling.relative import RelativeScaling, compute_geometric_mean
from normbench.pipeline.base import Model
from normbench.pipeline.data import MethodInput, Normalized
from normbench.pipeline.nonzero import NonzeroEntries

_RATIO_TRIM = 0.3
_ABUNDANCE_TRIM = 0.05


class TrimmedMean(RelativeScaling):
    """edgeR's trimmed mean of log ratios to a reference sample.

    Over the taxa shared with the reference, M = log2(p / p_ref). Without the outer 30% of M and
    5% of the mean log abundance, F = 2^(mean of M, weighted by its inverse variance), divided by
    its geometric mean. x = 1e6 c / (N F).

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("tmm", [[1, 2], [3, 6]]).tolist()
    [[250000.0, 250000.0], [750000.0, 750000.0]]
    """

    name = "tmm"
    citation = "Robinson and Oshlack (2010), Genome Biology 11:R25"
    holds_profiles = True

    def fit_reference(self, data: MethodInput) -> Model:
        column = self.select_reference_sample(data)
        counts = to_dense(data.matrix[:, [column]]).ravel()
        return {"counts": counts, "total": float(data.totals[column])}

    def select_reference_sample(self, data: MethodInput) -> int:
        entries = data.nonzero
        present = np.count_nonzero(np.bincount(entries.rows))
        quartiles = entries.compute_quantiles(0.75, zeros=present - entries.sizes) / data.totals
        if np.median(quartiles) < 1e-20:
            return _find_richest_sample(entries)
        return int(np.abs(quartiles - quartiles.mean()).argmin())

    def compute_sizes(self, data: MethodInput, reference_sample: Model) -> Floats:
        reference = _pad_counts(reference_sample["counts"], data)
        pairs = data.nonzero.take_entries(reference[data.nonzero.rows] > 0)
        own, own_total = pairs.values, data.totals[pairs.columns]
        other, other_total = reference[pairs.rows], reference_sample["total"]
        # Exactly edgeR's expressions: rounding decides which values tie at the trimming bounds.
        p, q = own / own_total, other / other_total
        ratios = pairs.with_values(np.log2(p / q))
        abundances = pairs.with_values((np.log2(p) + np.log2(q)) / 2)
        variances = (own_total - own) / own_total / own
        variances += (other_total - other) / other_total / other
        kept = _mask_untrimmed(ratios, _RATIO_TRIM) & _mask_untrimmed(abundances, _ABUNDANCE_TRIM)
        return _compute_factors(data, ratios, variances, kept)

    def average_sizes(self, sizes: Floats) -> float:
        return compute_geometric_mean(sizes)

    def scale_samples(self, data: MethodInput, sizes: Floats, model: Model) -> Normalized:
        factors = sizes / model["average_size"]
        return replace(data.scaled_by(data.totals * factors, unit=1e6), reported_factors=factors)


class TrimmedMeanWithSingletons(TrimmedMean):
    """tmm that also pairs up the taxa present on one side only.

    The counts found only in the sample and those found only in the reference are matched, largest
    with largest, and join the shared taxa. The reference has the largest sum of sqrt(c).

    >>> from normbench.pipeline import normalize_array
    >>> normalize_array("tmmwsp", [[1, 2], [3, 0], [0, 6]]).tolist()
    [[250000.0, 250000.0], [750000.0, 0.0], [0.0, 750000.0]]
    """

    name = "tmmwsp"
    citation = "Robinson et al. (2010), Bioinformatics 26:139"
    needs_counts = "reads"  # it adds half a read to break ties

    def select_reference_sample(self, data: MethodInput) -> int:
        return _find_richest_sample(data.nonzero)

    def compute_sizes(self, data: MethodInput, reference_sample: Model) -> Floats:
        reference = _pad_counts(reference_sample["counts"], data)
        pairs = _match_singletons(data, reference)
        own, own_total = pairs.values, data.totals[pairs.columns]
        other, other_total = reference[pairs.rows], reference_sample["total"]
        p, q = own / own_total, other / other_total
        ratios = pairs.with_values(np.log2(p / q))
        abundances = pairs.with_values(0.5 * np.log2(p * q))
        shrunk = np.log2(((own + 0.5) / (own_total + 0.5)) / ((other + 0.5) / (other_total + 0.5)))
        kept = _mask_untrimmed(ratios, _RATIO_TRIM, shrunk)
        kept &= _mask_untrimmed(abundances, _ABUNDANCE_TRIM, np.zeros_like(shrunk))
        return _compute_factors(
            data, ratios, (1 - p) / p / own_total + (1 - q) / q / other_total + 1e-6, kept
        )


def _pad_counts(counts: Floats, data: MethodInput) -> Floats:
    return np.concatenate([counts, np.zeros(len(data.taxa) - len(counts))])


def _find_richest_sample(entries: NonzeroEntries) -> int:
    return int(entries.sum_by_sample(np.sqrt(entries.values)).argmax())


def _match_singletons(data: MethodInput, reference: Floats) -> NonzeroEntries:
    """Each sample's counts, with the reference's row that each is paired with."""
    entries = data.nonzero
    in_reference = reference[entries.rows] > 0
    shared, own_only = entries.take_entries(in_reference), entries.take_entries(~in_reference)
    largest_first = np.argsort(-reference, kind="stable")
    # A sample with k entries finds its partners among the reference's k largest counts, so its
    # entry at offset i can stand for the reference's count of rank i.
    is_missing = entries.offsets < np.count_nonzero(reference)
    ranks = largest_first.argsort()[shared.rows]
    is_missing[(entries.starts[shared.columns] + ranks)[ranks < entries.sizes[shared.columns]]] = (
        False
    )
    missing = replace(entries, rows=entries.offsets).take_entries(is_missing)
    partners = missing.take_entries(missing.offsets < own_only.sizes[missing.columns])
    counts = own_only.ascending[own_only.starts[partners.columns + 1] - 1 - partners.offsets]
    return NonzeroEntries.from_coordinates(
        np.concatenate([shared.rows, largest_first[partners.rows]]),
        np.concatenate([shared.columns, partners.columns]),
        np.concatenate([shared.values, counts]),
        shared.sample_count,
    )


def _mask_untrimmed(entries: NonzeroEntries, trim: float, tie_break: Floats | None = None) -> Mask:
    """Which entries remain once each sample has lost the fraction `trim` at either end.

    Ties share their mean rank, or are ordered by `tie_break` and then as they come. Only those
    at the two bounds need a rank.
    """
    first = np.floor(entries.sizes * trim) + 1
    last = entries.sizes + 1 - first
    low, high = (entries.get_order_statistic(rank)[entries.columns] for rank in (first, last))
    kept = (low < entries.values) & (entries.values < high)
    for bound in (low, high):
        is_tied = entries.values == bound
        tied, indices = entries.take_entries(is_tied), np.flatnonzero(is_tied)
        ranks = entries.sum_by_sample(entries.values < bound)[tied.columns]
        if tie_break is None:
            ranks += (tied.sizes[tied.columns] + 1) / 2
        else:
            indices = indices[np.lexsort((tie_break[indices], tied.columns))]
            ranks += tied.offsets + 1
        kept[indices] = (first[tied.columns] <= ranks) & (ranks <= last[tied.columns])
    return kept


def _compute_factors(
    data: MethodInput, ratios: NonzeroEntries, variances: Floats, kept: Mask
) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = np.where(kept, 1 / variances, 0)
        means = ratios.sum_by_sample(ratios.values * weights) / ratios.sum_by_sample(weights)
    differs = ratios.sum_by_sample(np.abs(ratios.values) >= 1e-6) > 0
    if (undefined := (differs | (ratios.sizes == 0)) & ~np.isfinite(means)).any():
        log_notice(
            f"{undefined.sum()} samples of {data.name} share too few taxa with the reference "
            f"sample for a trimmed mean, and get F = 1: {data.format_samples(undefined)}."
        )
    return np.where(differs & np.isfinite(means), 2**means, 1.0)
