"""ComBat-seq's negative-binomial model, with variance mu + phi mu^2, for many taxa at once."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betainc, gammaincinv, gammaln

from normbench.data.table import Floats, Indices, Mask
from normbench.methods.batch import combat_seq_kernels as kernels
from normbench.parallel import map_in_threads
from normbench.stats.splines import find_spline_peaks

MIN_READS = 5
"""A taxon informs a batch's dispersion if it has this many reads there."""
PRIOR_COUNT = 1e-4
MIN_DISPERSION = 1e-8  # below this the likelihood is Poisson's plus rounding noise
GRID = np.linspace(-6, 6, 11)
_BLOCK_CELLS = 1 << 17  # a block's temporaries stay in the processor's cache


def adjust_counts(counts: Floats, batches: Indices, conditions: Indices) -> Floats:
    """Move counts to their batch-free distribution. Every taxon has reads in every batch.

    Batches and conditions are numbered from 0; condition 0 is the baseline.
    """
    sizes, levels = counts.sum(axis=0), conditions.max() + 1
    members = batches[:, None] == np.arange(batches.max() + 1)
    design = np.hstack([members, conditions[:, None] == np.arange(1, levels)]).astype(np.float64)

    def estimate_dispersions(own: Mask) -> Floats:
        return estimate_batch_dispersions(counts[:, own], sizes[own], conditions[own], levels)

    by_batch: list[Floats] = map_in_threads(estimate_dispersions, members.T, "Fitting dispersions")
    phi = np.column_stack(by_batch)
    step = max(1, _BLOCK_CELLS // len(sizes))
    blocks = map_in_threads(
        lambda rows: _adjust_block(counts[rows], design, sizes, phi[rows], batches),
        (slice(start, start + step) for start in range(0, len(counts), step)),
        "Adjusting counts",
    )
    return np.vstack(blocks)


def _adjust_block(
    counts: Floats, design: Floats, sizes: Floats, phi: Floats, batches: Indices
) -> Floats:
    rows, columns = np.nonzero(counts > 1)
    log_rates = fit_regression(counts, design, sizes, phi) @ design.T
    mu = np.exp(log_rates[rows, columns]) * sizes[columns]
    effects = _estimate_batch_effects(counts, design, sizes, phi, np.bincount(batches) / len(sizes))
    probability = compute_cdf(counts[rows, columns] - 1, mu, phi[rows, batches[columns]])
    ordinary = probability <= 1 - 1e-4  # outliers stay as they are
    rows, columns = rows[ordinary], columns[ordinary]
    free_mu = mu[ordinary] * np.exp(-effects)[rows, batches[columns]]
    adjusted = counts.copy()
    adjusted[rows, columns] = 1 + compute_quantile(
        probability[ordinary], free_mu, phi.mean(axis=1)[rows]
    )
    return adjusted


def _estimate_batch_effects(
    counts: Floats, design: Floats, sizes: Floats, phi: Floats, weights: Floats
) -> Floats:
    """Each batch's log fold change from the taxon's average level, damped by a prior count.

    The package fits a second time with that level in the offset. This only shifts the batch
    coefficients, so one fit is enough.
    """
    prior = PRIOR_COUNT / sizes.mean()
    levels = fit_regression(counts + prior * sizes, design, sizes, phi)[:, : len(weights)]
    average = np.exp(levels @ weights) / (1 + 2 * prior)
    return levels - np.log(average + 2 * prior)[:, None]


def estimate_batch_dispersions(
    counts: Floats, sizes: Floats, conditions: Indices, levels: int
) -> Floats:
    """The maximum of each taxon's adjusted profile likelihood near the batch's common dispersion.

    Taxa with few reads get the common one, and so do all if the batch cannot fit the conditions.
    """
    per_taxon = len(np.unique(conditions)) == levels < len(conditions)
    groups = [conditions == level for level in range(levels)] if per_taxon else [conditions >= 0]
    informative = counts.sum(axis=1) >= MIN_READS
    profiles = [_Profile(counts[informative][:, group], sizes[group]) for group in groups]

    def sum_likelihoods(phi: float) -> Floats:
        return np.sum([profile(max(phi, MIN_DISPERSION)) for profile in profiles], axis=0)

    search = minimize_scalar(
        lambda root: -sum_likelihoods(root**4).sum(),
        bounds=(0, np.sqrt(2)),
        options={"xatol": 1e-5},
    )
    dispersions = np.full(len(counts), search.x**4)
    if per_taxon:
        heights = np.column_stack([sum_likelihoods(search.x**4 * 2**power) for power in GRID])
        dispersions[informative] *= 2 ** find_spline_peaks(heights, GRID)
    return np.maximum(dispersions, MIN_DISPERSION)


class _Profile:
    """The Cox-Reid adjusted profile likelihood in one group of samples, up to a constant."""

    def __init__(self, counts: Floats, sizes: Floats) -> None:
        self.has_reads = np.asarray(counts.any(axis=1))
        self.counts, self.sizes = np.ascontiguousarray(counts[self.has_reads]), sizes
        rows, columns = np.nonzero(self.counts > 0)
        self.positives, self.inverse_sizes = self.counts[rows, columns], 1 / sizes[columns]
        self.lengths = np.bincount(rows)
        self.distinct, self.which = np.unique(self.positives, return_inverse=True)
        self.log_factorials = gammaln(self.distinct + 1)
        # Each fit starts from that of the previous dispersion.
        self.log_rates = np.log((self.counts / sizes).mean(axis=1, keepdims=True))

    def __call__(self, phi: float) -> Floats:
        result = np.zeros(len(self.has_reads))
        if not len(self.counts):
            return result
        bounds, dispersions = np.array([0, len(self.sizes)]), np.full_like(self.log_rates, phi)
        kernels.fit_coefficients(
            self.counts, self.sizes, bounds, np.ones((1, 1)), dispersions, self.log_rates
        )
        rates = np.exp(self.log_rates[:, 0])
        inverse_odds = np.repeat(1 / (phi * rates), self.lengths) * self.inverse_sizes
        gammas = gammaln(self.distinct + 1 / phi) - gammaln(1 / phi) - self.log_factorials
        positive_terms = gammas.take(self.which) - self.positives * np.log1p(inverse_odds)
        result[self.has_reads] = kernels.sum_zero_likelihoods(rates, self.sizes, phi)
        result[self.has_reads] += np.add.reduceat(
            positive_terms, self.lengths.cumsum() - self.lengths
        )
        return result


def fit_regression(counts: Floats, design: Floats, sizes: Floats, phi: Floats) -> Floats:
    """Each taxon's maximum-likelihood coefficients, for means `sizes * exp(design @ b)`.

    `phi` has a row per taxon and a column per batch; `design` starts with the batches' indicators.
    """
    order = np.lexsort(design.T)
    starts = np.flatnonzero(np.diff(design[order], axis=0, prepend=np.nan).any(axis=1))
    patterns, batch_count = design[order[starts]], phi.shape[1]
    coefficients = np.zeros((len(counts), design.shape[1]))
    coefficients[:, :batch_count] = np.log((counts / sizes).mean(axis=1, keepdims=True))
    kernels.fit_coefficients(
        counts.take(order, axis=1),
        sizes[order],
        np.append(starts, len(order)),
        patterns,
        phi.take(patterns[:, :batch_count].argmax(axis=1), axis=1),
        coefficients,
    )
    return coefficients


def compute_cdf(counts: Floats, mu: Floats, phi: Floats) -> Floats:
    """The probability of at most `counts`."""
    probability: Floats = kernels.sum_probabilities(counts, np.full(len(mu), np.inf), mu, phi)[1]
    is_large = np.isnan(probability)
    probability[is_large] = _compute_beta_cdf(counts[is_large], mu[is_large], phi[is_large])
    return probability


def _compute_beta_cdf(counts: Floats, mu: Floats, phi: Floats) -> Floats:
    return betainc(1 / phi, counts + 1, 1 / (1 + phi * mu))


def compute_quantile(probability: Floats, mu: Floats, phi: Floats) -> Floats:
    """The least count at which the CDF reaches `probability`.

    >>> compute_quantile(np.array([0.4, 0.8]), np.ones(2), np.ones(2)).tolist()  # CDF 1/2, 3/4, 7/8
    [0.0, 2.0]
    """
    probability = probability * (1 - 1e-14)  # so that rounding cannot push a count past its own CDF
    counts: Floats = kernels.sum_probabilities(np.full(len(mu), np.inf), probability, mu, phi)[0]
    is_large = np.isnan(counts)
    counts[is_large] = _search_quantile(probability[is_large], mu[is_large], phi[is_large])
    return counts


def _search_quantile(probability: Floats, mu: Floats, phi: Floats) -> Floats:
    """Search exponentially from the gamma distribution with the same two moments, then bisect."""
    scale = 1 + phi * mu
    probe = np.floor(scale * gammaincinv(mu / scale, probability))
    lower, upper = np.full(len(mu), -1.0), np.full(len(mu), np.inf)
    active, stride = np.arange(len(mu)), 1.0
    while len(active):
        reached = ~(_compute_beta_cdf(probe, mu[active], phi[active]) < probability[active])
        upper[active[reached]], lower[active[~reached]] = probe[reached], probe[~reached]
        low, high = lower[active], upper[active]
        middle = np.floor((low + high) / 2)
        probe = np.where(reached, np.maximum(middle, high - stride), np.fmin(middle, low + stride))
        undecided = (low < probe) & (probe < high)
        active, probe, stride = active[undecided], probe[undecided], 2 * stride
    return upper
