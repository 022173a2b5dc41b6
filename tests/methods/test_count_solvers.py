"""The numerical parts of vst, combat_seq and conqur against scipy and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize_scalar
from scipy.stats import nbinom

from normbench.methods.batch import combat_seq_model
from normbench.methods.batch.combat_seq_model import (
    compute_cdf,
    compute_quantile,
    estimate_batch_dispersions,
    fit_regression,
)
from normbench.methods.batch.conqur_matching import LEVELS
from normbench.methods.batch.quantile_regression import fit_quantile_regression
from normbench.methods.transforms.vst_dispersion import estimate_dispersions
from normbench.parallel import use_threads

seeds = st.integers(0, 999)


def draw_counts(rng, mu, phi):
    return rng.negative_binomial(1 / phi, 1 / (1 + phi * mu)).astype(float)


def maximize_likelihood(counts, means):
    """The maximum of the Cox-Reid adjusted likelihood; `means` gives the fit at a dispersion."""

    def compute_loss(log_phi):
        phi = np.exp(log_phi)
        mu = means(phi)
        likelihood = nbinom.logpmf(counts, 1 / phi, 1 / (1 + phi * mu)).sum()
        return 0.5 * np.log((mu / (1 + phi * mu)).sum()) - likelihood

    return np.exp(minimize_scalar(compute_loss, bounds=(-8, 3)).x)


@pytest.mark.parametrize(("mean", "phi"), [(6, 1.0), (40, 0.3), (100, 2.0)])
def test_vst_dispersion_is_near_the_likelihoods_maximum(mean, phi):
    rng = np.random.default_rng(1)
    factors = rng.lognormal(0, 0.3, 60)
    counts = np.maximum(draw_counts(rng, mean * factors, phi), 1)
    expected = maximize_likelihood(counts, lambda _: (counts / factors).mean() * factors)
    assert estimate_dispersions(counts[None], factors)[0] == pytest.approx(expected, rel=0.01)


def test_vst_keeps_the_moment_estimate_of_huge_counts():
    """DESeq2 asks for a gain of a millionth of a log-likelihood that grows with the counts."""
    counts = draw_counts(np.random.default_rng(1), np.full(60, 1e7), 0.05)
    expected = (counts.var(ddof=1) - counts.mean() * 60 / 59) / counts.mean() ** 2
    assert estimate_dispersions(counts[None], np.ones(60))[0] == pytest.approx(expected, rel=1e-9)


def test_combat_seq_dispersions_are_near_the_likelihoods_maxima():
    rng = np.random.default_rng(2)
    counts = draw_counts(
        rng, rng.lognormal(3, 1, (12, 1)) * np.ones(40), rng.uniform(0.2, 2, (12, 1))
    )
    expected = [
        maximize_likelihood(row, lambda _, row=row: np.full(40, row.mean())) for row in counts
    ]
    actual = estimate_batch_dispersions(counts, np.ones(40), np.zeros(40, dtype=int), levels=1)
    assert actual == pytest.approx(expected, rel=0.03)  # the spline only interpolates


@pytest.mark.parametrize("phi", [1e-4, 0.5, 5])
def test_negative_binomial_regression(phi):
    rng = np.random.default_rng(3)
    design = np.column_stack([np.arange(60) < 25, np.arange(60) >= 25, np.arange(60) % 2]) * 1.0
    sizes = rng.lognormal(8, 1, 60)
    counts = draw_counts(rng, sizes * np.exp(design @ [-6, -2, 1]), phi)
    family = sm.families.NegativeBinomial(alpha=phi)
    expected = sm.GLM(counts, design, family, offset=np.log(sizes)).fit(tol=1e-13).params
    actual = fit_regression(counts[None], design, sizes, np.full((1, 2), phi))[0]
    assert actual == pytest.approx(expected, abs=1e-5)


@given(seeds)
def test_negative_binomial_cdf(seed):
    rng = np.random.default_rng(seed)
    mu, phi = 10 ** rng.uniform(-2, 5, 50), 10 ** rng.uniform(-4, 2, 50)
    counts = draw_counts(rng, mu, phi)
    expected = nbinom.cdf(counts, 1 / phi, 1 / (1 + phi * mu))
    assert compute_cdf(counts, mu, phi) == pytest.approx(expected, rel=1e-8)


def test_combat_seq_is_independent_of_blocks_and_threads(monkeypatch):
    rng = np.random.default_rng(4)
    counts = draw_counts(rng, rng.lognormal(4, 2, (30, 1)) * np.ones(24), 0.5) + 1
    arguments = (counts, np.arange(24) % 3, np.arange(24) % 2)
    expected = combat_seq_model.adjust_counts(*arguments)
    monkeypatch.setattr(combat_seq_model, "_BLOCK_CELLS", 100)
    with use_threads(3):
        assert np.array_equal(combat_seq_model.adjust_counts(*arguments), expected)


@given(seeds)
def test_negative_binomial_quantile(seed):
    rng = np.random.default_rng(seed)
    probability, mu, phi = (
        rng.random(50),
        10 ** rng.uniform(-2, 6, 50),
        10 ** rng.uniform(-6, 2, 50),
    )
    assert (
        compute_quantile(probability, mu, phi)
        == nbinom.ppf(probability, 1 / phi, 1 / (1 + phi * mu))
    ).all()


@given(seeds, st.integers(6, 60), st.booleans())
def test_quantile_regression_reaches_the_least_check_loss(seed, samples, tied):
    rng = np.random.default_rng(seed)
    position = np.arange(samples)
    design = np.column_stack([np.ones(samples), position % 2, rng.permutation(position) / samples])
    response = rng.geometric(0.2, samples) + (0.0 if tied else rng.random(samples))
    fits = fit_quantile_regression(design, response, LEVELS)
    for k in (0, 49, 99, rng.integers(199), 198):
        level, residuals = LEVELS[k], response - design @ fits[k]
        dual = linprog(-response, A_eq=design.T, b_eq=np.zeros(3), bounds=(level - 1, level))
        assert residuals @ (level - (residuals < 0)) == pytest.approx(-dual.fun, abs=1e-7)
