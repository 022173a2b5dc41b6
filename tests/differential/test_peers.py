"""The published per-taxon tests against their R packages' outputs and direct formulas."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from normbench.errors import NotApplicable, collect_notices
from normbench.methods.scaling.edger import compute_tmm_sizes
from normbench.stats.design import Design, make_design
from normbench.stats.peers import ancom, ancombc, edger, edger_kernels
from normbench.stats.peers.regression import Regression
from normbench.stats.taxon_test import find_test

PEERS = ["linda", "linda_microbiomestat", "rdb", "ancom", "ancombc", "edger"]


@cache
def load_inputs(directory):
    """The joined table and its designs by name."""
    names = ("train.tsv.gz", "test.tsv.gz")
    tables = [pd.read_csv(directory / name, sep="\t", index_col=0) for name in names]
    counts = pd.concat(tables, axis=1, sort=False).fillna(0).astype(float)
    samples = pd.read_csv(directory / "samples.tsv", sep="\t")
    cases, batch = samples.condition == "case", samples.batch != samples.batch[0]
    designs = {"condition": make_design(cases), "batch": make_design(batch)}
    designs |= {"spiked": designs["condition"], "adjusted": make_design(cases, studies=batch)}
    if directory.name == "16s":
        frame = pd.read_csv(directory / "covariates.tsv", sep="\t")
        covariates = np.column_stack([frame.age, pd.get_dummies(frame.group)]).astype(float)
        designs |= {
            "adjusted": make_design(cases, covariates),
            "numeric": make_design(frame.outcome),
        }
    return counts, designs


@pytest.fixture(params=["crc", "16s"])
def reference(request, external):
    """A function from an output's name to (counts, design, expected rows) for each design."""
    counts, designs = load_inputs(external / "reference" / request.param)

    def list_cases(name):
        path = external / "reference" / "extended" / request.param / f"{name}.tsv.gz"
        cases = []
        for key, rows in pd.read_csv(path, sep="\t").groupby("design"):
            values = counts.to_numpy(copy=True)
            if key == "spiked":
                values[::4, designs[key].cases] *= 20
            if "taxon" in rows:
                rows = rows.set_index("taxon").reindex(counts.index)
            cases.append((values, designs[key], rows))
        assert len(cases) >= 2
        return cases

    return list_cases


@pytest.mark.parametrize("name", ["linda", "linda_microbiomestat"])
def test_linda_matches_r(reference, name):
    for counts, design, expected in reference(name):
        results = find_test(name).run(counts, design)
        scale = 1 if design.is_binary else design.outcome.std(ddof=1)  # R standardizes numbers
        assert_allclose(results.effect * scale, expected.effect, atol=1e-6)
        assert_allclose(results.standard_error * scale, expected.standard_error, atol=1e-6)
        assert_allclose(results.p_value, expected.p_value, rtol=1e-6)
        assert_allclose(results.q_value, expected.q_value, rtol=1e-6)


def test_rdb_matches_r(reference):
    for counts, design, expected in reference("rdb"):
        for name, mode in (("rdb", "fdr"), ("rdb_fwer", "fwer")):
            results = find_test(name).run(counts, design)
            assert_array_equal(results.find_discoveries(0.05), expected[f"{mode}_05"])
            assert_array_equal(results.find_discoveries(0.1), expected[f"{mode}_10"])


def test_ancom_matches_r(reference):
    for counts, design, expected in reference("ancom"):
        results, tested = find_test("ancom").run(counts, design), expected.dropna()
        assert_array_equal(results.statistic, expected.w_bh_10)
        assert_array_equal(
            results.find_discoveries(0.05), expected.w_bh_05 > 0.7 * (len(tested) - 1)
        )
        logs, regression = (
            np.log1p(counts[results.statistic >= 0]),
            Regression(design.build_matrix()),
        )
        for adjustment in ("bh", "holm"):
            w = ancom.count_rejected_ratios(logs, regression, 0.05, adjustment)
            assert_array_equal(w, tested[f"w_{adjustment}_05"])
        t = np.sqrt(ancom.prepare_pairwise_statistics(logs, regression)(slice(None)))
        p_values = 2 * stats.t.sf(t, regression.degrees_of_freedom)
        assert_allclose(p_values.sum(axis=1), tested.p_value_sum, rtol=1e-8)


def test_ancombc_matches_r(reference):
    for counts, design, expected in reference("ancombc"):
        results = find_test("ancombc").run(counts, design)
        assert_allclose(results.effect, expected.effect, atol=1e-4)
        assert_allclose(results.standard_error, expected.standard_error, atol=1e-8, rtol=0)
        assert_allclose(results.p_value, expected.p_value, rtol=1e-4)


def test_ancombc_biases_give_r_sampling_fractions(reference):
    for counts, design, expected in reference("ancombc_fractions"):
        logs, matrix = np.log1p(counts[(counts > 0).mean(axis=1) >= 0.1]), design.build_matrix()
        regression = Regression(matrix)
        residuals = regression.compute_residuals(logs)
        variances = regression.contrasts**2 @ (residuals - residuals.mean(axis=0)).T ** 2
        biases = [*map(ancombc.estimate_bias, regression.contrasts @ logs.T, variances)]
        assert_allclose(residuals.mean(axis=0) + matrix @ biases, expected.log_fraction, atol=1e-4)


def test_edger_matches_r(reference):
    for counts, design, expected in reference("edger"):
        results = find_test("edger").run(counts, design)
        assert_allclose(results.effect, expected.effect, atol=1e-5)
        assert_allclose(results.p_value, expected.p_value, rtol=5e-3)
        fit = edger.run_exact_test(counts, design.cases, compute_tmm_sizes(counts))
        assert_allclose(fit.dispersions, expected.dispersion, rtol=1e-3)


@pytest.fixture
def implanted():
    """40 overdispersed taxa; in the 30 cases, taxa 0 and 1 rise and taxon 2 falls 20-fold."""
    rng, cases = np.random.default_rng(1), np.arange(60) >= 30
    means = (
        rng.lognormal(4, 0.5, (40, 1)) * rng.lognormal(0, 0.3, 60) * rng.gamma(4, 0.25, (40, 60))
    )
    means[:3, cases] *= [[20], [20], [0.05]]
    return rng.poisson(means) * 1.0, cases


@pytest.mark.parametrize("name", PEERS)
def test_implanted_taxa_are_found_in_any_order(implanted, name):
    counts, cases = implanted
    counts.flags.writeable = False
    results = find_test(name).run(counts, make_design(cases))
    assert results.find_discoveries(0.01)[:3].all()
    assert results.find_discoveries(0.01)[3:].sum() <= 2
    assert_array_equal(np.sign(results.effect[:3]), [1, 1, -1])
    mirrored = find_test(name).run(counts[::-1, ::-1], make_design(~cases[::-1]))
    assert_allclose(mirrored.effect[::-1], -results.effect, atol=1e-4)


@pytest.mark.parametrize("name", PEERS)
@given(seed=st.integers(0, 10**6), taxon_count=st.integers(0, 6), scale=st.sampled_from([1, 1e7]))
def test_degenerate_table_is_refused_or_has_valid_p_values(name, seed, taxon_count, scale):
    counts = np.random.default_rng(seed).poisson(0.8, (taxon_count, 6)) * float(scale)
    try:
        with collect_notices(), np.errstate(divide="raise", invalid="raise"):
            results = find_test(name).run(counts, make_design([0, 0, 0, 1, 1, 1]))
            assert results.find_discoveries(0.1).shape == (taxon_count,)
    except NotApplicable as error:
        assert name in str(error)
    else:
        assert not ((results.q_value < 0) | (results.q_value > 1)).any()


def test_proportions_are_refused_where_a_read_is_the_unit(implanted):
    counts, cases = implanted
    proportions, design = counts / counts.sum(axis=0), make_design(cases)
    for name in ("ancom", "ancombc", "edger"):
        with pytest.raises(NotApplicable, match="relative abundances"):
            find_test(name).run(proportions, design)
    for name in ("linda", "rdb"):
        fractions, percentages = (find_test(name).run(proportions * k, design) for k in (1, 100))
        assert_allclose(fractions.effect, percentages.effect, atol=1e-6)
        assert fractions.find_discoveries(0.01)[:3].all()


def test_outcome_that_equals_the_study_is_refused(implanted):
    counts, cases = implanted
    with pytest.raises(NotApplicable, match="must vary"):
        find_test("linda").run(counts, make_design(cases, studies=cases))


def test_ancom_equals_pairwise_t_tests(implanted):
    counts, cases = implanted
    ratios = np.log1p(counts)[:, None] - np.log1p(counts)
    p_values = np.nan_to_num(
        stats.ttest_ind(ratios[..., cases], ratios[..., ~cases], axis=2)[1], nan=1
    )
    expected = (stats.false_discovery_control(p_values, axis=1) < 0.1).sum(axis=1)
    assert_array_equal(find_test("ancom").run(counts, make_design(cases)).statistic, expected)


def test_ancom_memory_is_below_one_matrix_of_pairs():
    counts = np.random.default_rng(1).poisson(20, (4000, 8)) * 1.0
    tracemalloc.start()
    find_test("ancom").run(counts, Design(np.arange(8) % 2.0))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4000**2 * 8 * 0.7


def test_gamma_quantile_mapping_matches_scipy():
    rng = np.random.default_rng(1)
    shapes = np.exp(rng.uniform(-9, 8, 2000))
    new_shapes = shapes * np.exp(rng.uniform(-3, 3, 2000))
    tails = np.exp(rng.uniform(-30, 0, 2000)) * np.minimum(shapes, 1)
    for invert in (special.gammainccinv, special.gammaincinv):
        values, expected = invert(shapes, tails), invert(new_shapes, tails)
        arguments = np.array([values, shapes, new_shapes, special.gammaln(new_shapes)]).T
        mapped = [edger_kernels.map_gamma_quantile(*row) for row in arguments[values > 1e-8]]
        assert_allclose(mapped, expected[values > 1e-8], rtol=1e-5, atol=1e-9)


def test_edger_p_value_is_a_beta_binomial_tail_at_equal_library_sizes(implanted):
    counts, cases = np.floor(implanted[0][3:] / 10), implanted[1]
    fit = edger.run_exact_test(counts, cases, np.full(60, 1e4))
    smaller = np.minimum(counts @ cases, counts @ ~cases)
    tails = stats.betabinom.cdf(
        smaller, counts.sum(axis=1).astype(int), *[30 / fit.dispersions] * 2
    )
    assert_allclose(fit.p_value, np.minimum(2 * tails, 1), rtol=1e-8)
