"""RSim's statistic against plain, dense evaluations of its definitions."""

from itertools import permutations
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata, spearmanr

from normbench import memo
from normbench.data.dataset import Dataset
from normbench.data.table import Table
from normbench.methods.scaling import rsim_similarity
from normbench.methods.scaling.rsim_similarity import (
    compute_median_order_correlation,
    compute_median_spearman,
    compute_sparse_ranks,
)
from normbench.pipeline import parse_method


def draw_counts(seed, taxa, samples, positive):
    rng = np.random.default_rng(seed)
    counts = rng.geometric(0.3, (taxa, samples)) * (rng.random((taxa, samples)) < positive)
    counts[np.arange(taxa), rng.integers(samples, size=taxa)] += 1
    return counts.astype(float)


def compute_dense_medians(counts):
    ranks = rankdata(counts, axis=1) - (counts.shape[1] + 1) / 2
    zeros = (counts == 0).astype(float)
    both, others = zeros @ zeros.T, zeros.sum(axis=1) - 1
    covariances = ranks @ ranks.T + both * (np.outer(others, others) / 12 + (both - 1) / 6)
    scales = np.sqrt(np.outer(covariances.diagonal(), covariances.diagonal()))
    return np.median(covariances / np.where(scales > 0, scales, 1), axis=1)


tables = st.builds(
    draw_counts,
    st.integers(0, 99),
    st.integers(1, 700),
    st.integers(2, 40),
    st.sampled_from([0, 0.05, 0.5, 1]),
)


@given(tables)
def test_default_statistic_equals_its_formula(counts):
    assert compute_median_spearman(compute_sparse_ranks(counts)) == pytest.approx(
        compute_dense_medians(counts), abs=1e-9
    )


@pytest.mark.parametrize("max_bytes", [rsim_similarity.MAX_CACHED_BYTES, 0])
@given(counts=tables, step=st.sampled_from([1, -3]))
def test_authors_statistic_correlates_sorting_permutations(max_bytes, counts, step):
    taxa = np.arange(len(counts))[::step]
    correlations = np.atleast_2d(np.corrcoef(np.argsort(counts[taxa], axis=1, kind="stable")))
    memo.clear_caches()
    with patch.object(rsim_similarity, "MAX_CACHED_BYTES", max_bytes):
        medians = compute_median_order_correlation(compute_sparse_ranks(counts), taxa)
    assert medians == pytest.approx(np.median(correlations, axis=1), abs=1e-12)


@pytest.mark.parametrize(("variant", "included_count"), [("authors", 200), ("scripts", 300)])
def test_only_scripts_variant_includes_absent_taxa(variant, included_count):
    counts = np.vstack([draw_counts(4, 200, 60, 0.01), np.zeros((100, 60))])
    counts[0] += 1  # no sample may be empty
    table = Table(counts, tuple(f"t{n}" for n in range(300)), tuple(f"s{n}" for n in range(60)))
    method = parse_method(f"rsim:variant={variant}:eta=0.5")
    scores = method.normalize(Dataset(table)).reference_scores
    orders = np.argsort(counts[:included_count], axis=1, kind="stable")
    assert scores[:included_count] == pytest.approx(np.median(np.corrcoef(orders), axis=1))
    assert np.isnan(scores[included_count:]).all()


@pytest.mark.parametrize("samples", [585, 586, 587, 3000])
def test_statistics_stay_exact_beyond_single_precision(samples):
    counts = draw_counts(1, 20, samples, 0.1)
    ranks = compute_sparse_ranks(counts)
    expected = np.median(np.corrcoef(np.argsort(counts, axis=1, kind="stable")), axis=1)
    medians = compute_median_order_correlation(ranks, np.arange(20))
    assert medians == pytest.approx(expected, abs=1e-12)
    assert compute_median_spearman(ranks) == pytest.approx(compute_dense_medians(counts), abs=1e-9)


def test_statistic_without_zeros_is_spearman():
    counts = draw_counts(2, 30, 25, 1)
    expected = np.median(spearmanr(counts, axis=1).statistic, axis=1)
    assert compute_median_spearman(compute_sparse_ranks(counts)) == pytest.approx(
        expected, abs=1e-9
    )


def test_statistic_averages_over_every_shared_order_of_the_zeros():
    counts = np.array([[0.0, 0, 0, 4, 1], [0, 2, 0, 0, 2], [0, 0, 0, 0, 7], [3, 0, 1, 5, 0]])
    covariances = sum(
        np.cov(rankdata(np.where(counts > 0, counts, order), axis=1))
        for order in permutations(range(-5, 0))
    )
    deviations = np.sqrt(covariances.diagonal())
    expected = np.median(covariances / np.outer(deviations, deviations), axis=1)
    assert compute_median_spearman(compute_sparse_ranks(counts)) == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize("method", ["rsim", "rsim:variant=authors:eta=0.5"])
def test_memoized_result_is_not_aliased(method):
    def normalize_counts(counts):
        table = Table(counts, tuple(map(str, range(200))), tuple(map(str, range(60))))
        return parse_method(method).normalize(Dataset(table))

    counts = draw_counts(4, 200, 60, 0.01)
    counts[0] += 1
    memo.clear_caches()
    first = normalize_counts(counts)
    scores, members = first.reference_scores.copy(), first.reference_set.copy()
    first.reference_scores[:], first.reference_set[:] = 0, False
    assert normalize_counts(counts[::-1]).reference_scores == pytest.approx(scores[::-1])
    again = normalize_counts(counts)
    assert (again.reference_scores == scores).all()
    assert (again.reference_set == members).all()
