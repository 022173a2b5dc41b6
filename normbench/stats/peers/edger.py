"""edgeR's exact test for two groups of negative binomial counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betainc, betaln, gammaln

from normbench.data.table import Floats, Mask
from normbench.parallel import map_in_threads, split_range
from normbench.progress import track_step
from normbench.stats.peers import edger_kernels as kernels
from normbench.stats.splines import find_spline_peaks

_GRID = np.linspace(-6, 6, 11)
_PRIOR_DEGREES_OF_FREEDOM = 10
_SPAN = 0.3
_LARGE_COUNT = 900
_BLOCK_CELLS = 1 << 17


class ExactTest(NamedTuple):
    log2_fold_change: Floats
    p_value: Floats
    dispersions: Floats
    common_dispersion: float


class _Group(NamedTuple):
    counts: Floats
    sizes: Floats

    def fit_rates(self, dispersions: Floats, prior_fraction: float = 0.0) -> Floats:
        """Estimate each taxon's count per read, after adding `prior_fraction` of each library."""
        prior_counts = prior_fraction * self.sizes
        sizes = self.sizes + 2 * prior_counts
        return self.map_rows(
            lambda rows: kernels.fit_rates(
                self.counts[rows], prior_counts, sizes, dispersions[rows]
            )
        )

    def map_counts(self, rates: Floats, common_size: float, dispersions: Floats) -> Floats:
        return self.map_rows(
            lambda rows: kernels.map_counts(
                self.counts[rows], rates[rows], self.sizes, common_size, dispersions[rows]
            )
        )

    def map_rows(self, function: Callable[[slice], Floats]) -> Floats:
        blocks = split_range(len(self.counts), _BLOCK_CELLS // len(self.sizes))
        return np.concatenate(map_in_threads(function, blocks))


@track_step("Running edgeR's exact test")
def run_exact_test(counts: Floats, is_case: Mask, sizes: Floats) -> ExactTest:
    """Run estimateCommonDisp, estimateTagwiseDisp and exactTest with their defaults.

    `sizes` are the effective library sizes. Counts are mapped to the geometric mean size, where
    the cases' sum, given a taxon's total, is beta-binomial under the null hypothesis.
    """
    pooled = _Group(np.array(counts, dtype=np.float64, order="C"), np.array(sizes, np.float64))
    groups = [
        _Group(pooled.counts.compress(mask, axis=1), pooled.sizes[mask])
        for mask in (~is_case, is_case)
    ]
    common_size = float(np.exp(np.log(sizes).mean()))
    common_dispersion = _estimate_common_dispersion(pooled, groups, common_size)
    dispersions = _estimate_dispersions(pooled, groups, common_size, common_dispersion)
    control_rates, case_rates = (
        group.fit_rates(dispersions, 0.125 / sizes.mean()) for group in groups
    )
    mapped = pooled.map_counts(pooled.fit_rates(dispersions), common_size, dispersions)
    members = np.array([~is_case, is_case], dtype=np.float64)
    p_values = _compute_p_values(members @ mapped.T, members.sum(axis=1)[:, None], dispersions)
    return ExactTest(np.log2(case_rates / control_rates), p_values, dispersions, common_dispersion)


def _build_likelihood(
    groups: list[_Group], common_size: float, dispersion: float, summed_rows: Mask | None = None
) -> Callable[[float], Floats]:
    """Equalize the libraries at `dispersion`, and return their conditional log likelihood.

    It is a function of the dispersion, with one value per taxon or their sum over `summed_rows`.
    """
    dispersions = np.full(len(groups[0].counts), dispersion)
    mapped = [
        group.map_counts(group.fit_rates(dispersions), common_size, dispersions) for group in groups
    ]
    highest = np.log(max(1, *(values.max() for values in mapped))) + 5 * kernels.NODE_SPACING
    nodes = np.exp(np.arange(kernels.LOWEST_NODE, highest, kernels.NODE_SPACING))
    weights = np.zeros((len(dispersions), len(nodes)))

    def accumulate_rows(rows: slice) -> Floats:
        return np.transpose(
            [kernels.accumulate_node_weights(m[rows], weights[rows]) for m in mapped]
        )

    totals = np.ascontiguousarray(groups[0].map_rows(accumulate_rows).T)
    sample_counts = np.array([[len(group.sizes)] for group in groups])
    if summed_rows is not None:
        weights, totals = summed_rows.astype(np.float64) @ weights, totals[:, summed_rows]

    def compute_likelihood(phi: float) -> Floats:
        of_samples = weights @ (gammaln(nodes + 1 / phi) - gammaln(1 / phi))
        of_groups = gammaln(totals + sample_counts / phi) - gammaln(sample_counts / phi)
        return of_samples - of_groups.sum(axis=0 if summed_rows is None else None)

    return compute_likelihood


def _estimate_common_dispersion(pooled: _Group, groups: list[_Group], common_size: float) -> float:
    def update_dispersion(dispersion: float) -> float:
        likelihood = _build_likelihood(groups, common_size, dispersion, informative)
        search = minimize_scalar(
            lambda fraction: -likelihood(fraction / (1 - fraction)),
            bounds=(1e-4, 100 / 101),
            options={"xatol": 1e-6},
        )
        return float(search.x / (1 - search.x))

    informative = pooled.counts.sum(axis=1) > 5
    return update_dispersion(update_dispersion(0.01))


def _estimate_dispersions(
    pooled: _Group, groups: list[_Group], common_size: float, common_dispersion: float
) -> Floats:
    """Shrink each taxon's likelihood toward the moving average over taxa of similar abundance."""
    taxon_count, sample_count = pooled.counts.shape
    likelihood = _build_likelihood(groups, common_size, common_dispersion)
    heights = np.column_stack([likelihood(common_dispersion * 2**power) for power in _GRID])
    heights -= heights.max(axis=1, keepdims=True)
    abundances = pooled.fit_rates(np.full(taxon_count, common_dispersion), 2 / pooled.sizes.mean())
    order = np.argsort(abundances, kind="stable")
    width, ranks = max(1, int(_SPAN * taxon_count)), np.arange(1, taxon_count + 1)
    starts, ends = np.clip([ranks - (width + 1) // 2, ranks + width // 2], 0, taxon_count)
    cumulative = np.pad(heights[order].cumsum(axis=0), ((1, 0), (0, 0)))
    averages = (cumulative[ends] - cumulative[starts]) / (ends - starts)[:, None]
    heights[order] += _PRIOR_DEGREES_OF_FREEDOM / (sample_count - 2) * averages
    return common_dispersion * 2 ** find_spline_peaks(heights, _GRID)


def _compute_p_values(sums: Floats, sample_counts: Floats, dispersions: Floats) -> Floats:
    """Double the smaller tail. `sums` and `sample_counts` have one row per group."""
    rounded = np.maximum(np.rint(sums), 0)
    is_large = rounded.min(axis=0) > _LARGE_COUNT
    tails = np.full(len(dispersions), 0.5)

    total = sums[:, is_large].sum(axis=0)
    mean = total / sample_counts.sum()
    shapes = sample_counts * mean / (1 + dispersions[is_large] * mean)
    tails[is_large] = betainc(shapes, shapes[::-1], (sums[:, is_large] + 0.5) / total).min(axis=0)

    is_lower = rounded * sample_counts.sum() < rounded.sum(axis=0) * sample_counts
    group, rows = np.nonzero(is_lower & ~is_large)
    k, rest = rounded[group, rows], rounded[1 - group, rows]
    a, b = (sample_counts[index, 0] / dispersions[rows] for index in (group, 1 - group))
    log_mass = betaln(k + a, rest + b) - betaln(a, b) - betaln(k + 1, rest + 1) - np.log1p(k + rest)
    tails[rows] = np.exp(log_mass) * kernels.sum_beta_binomial_tails(k, rest, a, b)
    return np.minimum(2 * tails, 1)
