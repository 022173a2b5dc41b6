from itertools import combinations, product

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from normbench.errors import NotApplicable
from normbench.stats.design import make_design
from normbench.stats.linear import make_design_columns
from normbench.stats.taxon_test import adjust_p_values, find_test

TESTS = ("lm", "welch", "wilcoxon", "pearson", "spearman")


def run_test(values, y, test, covariates=None, subjects=None):
    return find_test(test).run(values, make_design(y, covariates, subjects=subjects))


def make_table(samples, tied):
    rng = np.random.default_rng(samples)
    shape = (25, samples)
    return rng.poisson(2, shape).astype(float) if tied else rng.lognormal(size=shape)


def assert_same_test(result, expected):
    np.testing.assert_allclose(result.statistic, expected.statistic, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(result.p_value, expected.pvalue, rtol=1e-9)


@pytest.mark.parametrize(
    ("samples", "tied", "method"),
    [(21, False, "exact"), (21, True, "asymptotic"), (150, False, "asymptotic")],
)
def test_two_groups_against_scipy(samples, tied, method):
    values, is_case = make_table(samples, tied), np.arange(samples) % 3 == 0
    groups = values[:, is_case], values[:, ~is_case]
    assert_same_test(
        run_test(values, is_case, "welch"), stats.ttest_ind(*groups, axis=1, equal_var=False)
    )
    assert_same_test(
        run_test(values, is_case, "wilcoxon"), stats.mannwhitneyu(*groups, axis=1, method=method)
    )


@pytest.mark.parametrize(
    ("pairs", "tied", "method"),
    [(12, False, "exact"), (20, True, "asymptotic"), (60, False, "asymptotic")],
)
def test_pairs_against_scipy(pairs, tied, method):
    values = make_table(2 * pairs, tied)
    order = np.random.default_rng(0).permutation(2 * pairs)
    y, subjects = np.repeat([1, 0], pairs)[order], np.tile(np.arange(pairs), 2)[order]
    groups = values[:, :pairs], values[:, pairs:]
    for test in ("welch", "pearson"):
        result = run_test(values[:, order], y, test, subjects=subjects)
        assert_same_test(result, stats.ttest_rel(*groups, axis=1))
    result = run_test(values[:, order], y, "wilcoxon", subjects=subjects)
    options = {"axis": 1, "method": method, "correction": True}
    np.testing.assert_allclose(result.p_value, stats.wilcoxon(*groups, **options).pvalue)
    greater = stats.wilcoxon(*groups, alternative="greater", **options)
    assert np.array_equal(result.statistic, greater.statistic)


@pytest.mark.parametrize("test", ["pearson", "spearman"])
def test_correlations_against_scipy(test):
    y, *rows = make_table(40, tied=True)
    result = run_test(np.array(rows), y, test)
    expected = [tuple(getattr(stats, f"{test}r")(row, y)) for row in rows]
    np.testing.assert_allclose(
        np.column_stack([result.effect, result.p_value]), expected, atol=1e-12
    )


def test_partial_correlation_is_the_linear_models_test():
    y, age, *rows = make_table(40, tied=False)
    sites = make_design_columns(list("abcd") * 10)
    result = run_test(np.array([*rows, 3 * age]), y, "pearson", np.column_stack([age, sites]))
    expected = [sm.OLS(row, np.column_stack([y, age, sites])).fit().pvalues[0] for row in rows]
    np.testing.assert_allclose(result.p_value, [*expected, np.nan])


@pytest.mark.parametrize("test", TESTS)
def test_constant_rows_have_no_p_value_even_with_rounding_noise(test):
    counts = np.arange(1.0, 41)
    values = np.tile([np.zeros(40), counts / (counts / 0.7), counts], (2500, 1))
    p = run_test(values, counts > 20, test).p_value
    assert np.array_equal(np.isnan(p), np.tile([True, True, False], 2500))
    assert np.isnan(run_test(values[:2], counts > 20, test).p_value).all()


@pytest.mark.parametrize("test", TESTS)
def test_a_constant_outcome_is_refused(test):
    with pytest.raises(NotApplicable):
        run_test(make_table(10, tied=False), np.full(10, 0.1), test)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_benjamini_hochberg_against_scipy_and_without_nan(p):
    result = adjust_p_values(np.array([np.nan, *p]))
    np.testing.assert_allclose(result, [np.nan, *stats.false_discovery_control(p)], atol=1e-300)


def test_van_elteren_matches_the_permutation_moments_and_the_rank_sum_test():
    values, is_case, strata = make_table(14, tied=True), np.arange(14) % 3 == 0, np.arange(14) // 8
    scores = np.hstack(
        [stats.rankdata(part, axis=1) / (part.shape[1] + 1) for part in np.split(values, [8], 1)]
    )
    selections = product(combinations(range(8), 3), combinations(range(8, 14), 2))
    null = np.array([scores[:, [*first, *second]].sum(axis=1) for first, second in selections])
    expected = (scores @ is_case - null.mean(axis=0)) / null.std(axis=0)
    result = find_test("wilcoxon").run(values, make_design(is_case, studies=strata))
    np.testing.assert_allclose(result.statistic, expected, atol=1e-12)
    np.testing.assert_allclose(result.p_value, 2 * stats.norm.sf(abs(expected)))


def test_lm_controls_the_error_rate_on_sparse_taxa_in_unequal_groups():
    rng, design = np.random.default_rng(0), make_design(np.arange(115) < 15)
    trials = rng.lognormal(0, 1, (40, 200, 115)) * (rng.random((40, 200, 115)) < 0.2)
    rates = {
        name: np.mean([find_test(name).run(t, design).find_discoveries(0.1).any() for t in trials])
        for name in ("lm", "welch")
    }
    assert rates["lm"] <= 0.1 < 0.5 < rates["welch"]
