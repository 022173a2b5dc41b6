import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.stats.meta_analysis import combine_effects

from normbench.errors import collect_notices
from normbench.stats.design import make_design
from normbench.stats.meta_analysis import pool_effects
from normbench.stats.thinned_lm import ThinnedLinearModelTest
from normbench.stats.thinning import ThinnedCounts


def simulate_counts(rng, depths, fold_changes=1.0, taxon_count=100):
    abundances = np.geomspace(1, 1e-3, taxon_count)[rng.permutation(taxon_count), None]
    abundances = abundances * rng.lognormal(0, 0.7, (taxon_count, len(depths))) * fold_changes
    return rng.poisson(depths * abundances / abundances.sum(axis=0)).astype(float)


def test_thinned_values_match_the_binomial_sum():
    counts, rates = np.array([0, 1, 2, 3, 17, 950, 40_000]), np.array([1e-6, 0.03, 0.5, 0.999, 1])
    thinned = ThinnedCounts(np.tile(counts[:, None], len(rates)).astype(float))
    expected = [
        [stats.binom.pmf(np.arange(c + 1), c, q) @ np.log1p(np.arange(c + 1)) for q in rates]
        for c in counts
    ]
    np.testing.assert_allclose(thinned.compute_values(rates)[thinned.indices], expected, rtol=2e-6)


@pytest.mark.parametrize("name", ["crc", "16s"])
def test_matches_the_reference_outputs(external, name):
    def read_table(path):
        return pd.read_csv(external / "reference" / path, sep="\t", index_col=0)

    counts = read_table(f"{name}/train.tsv.gz").join(read_table(f"{name}/test.tsv.gz"), how="outer")
    values, samples = counts.fillna(0).to_numpy(), read_table(f"{name}/samples.tsv")
    cases, batches = samples["condition"] == "case", samples["batch"].tolist()
    designs = {
        "condition": make_design(cases),
        "stratified": make_design(cases, studies=batches),
        "batch": make_design(samples["batch"] != batches[0]),
    }
    if name == "16s":
        variables = read_table("16s/covariates.tsv").loc[counts.columns]
        age = variables[["age"]].to_numpy(float)
        designs["numeric"] = make_design(variables["outcome"], age, batches)
    for label, design in designs.items():
        tested = design.find_prevalent_taxa(values, 0.1)
        expected = read_table(f"extended/{name}/thinned_lm.tsv.gz").loc[label].set_index("taxon")
        expected = expected.loc[counts.index[tested]]
        shift = expected["shift"].iloc[0]
        result = ThinnedLinearModelTest(shift).run(values, design, tested)
        np.testing.assert_allclose(result.effect, expected["coefficient"], atol=1e-5, rtol=0)
        np.testing.assert_allclose(result.p_value, expected["p_value"], rtol=1e-4)
        details = ThinnedLinearModelTest().run(values, design, tested).details
        assert details["shift"] == pytest.approx(shift, abs=1e-3 / np.ptp(design.outcome))


@pytest.mark.parametrize(
    ("group_sizes", "depth_ratio"), [((50, 50), 0.002), ((8, 120), 0.05), ((15, 100), 1)]
)
def test_depth_alone_gives_few_discoveries(group_sizes, depth_ratio):
    rng, x = np.random.default_rng(0), np.repeat([1, 0], group_sizes)
    trials = (simulate_counts(rng, 50_000 * depth_ratio**x) for _ in range(30))
    results = [ThinnedLinearModelTest().run(counts, make_design(x)) for counts in trials]
    count = sum(result.find_discoveries(0.1).any() for result in results)
    assert count <= stats.binom.ppf(0.99, 30, 0.1)


def test_shift_is_not_displaced_when_two_fifths_of_the_taxa_increase():
    rng, x, changed = np.random.default_rng(0), np.arange(100) % 2, np.arange(100) < 40
    proportions = []
    for _ in range(20):
        counts = simulate_counts(rng, np.full(100, 30_000), np.where(changed[:, None], 4.0**x, 1))
        discoveries = ThinnedLinearModelTest().run(counts, make_design(x)).find_discoveries(0.1)
        assert discoveries[changed].mean() > 0.9
        proportions.append(np.mean(~changed[discoveries]))
    assert np.mean(proportions) < 0.1


def test_taxon_in_one_small_group_is_no_more_significant_than_its_presence():
    counts = simulate_counts(np.random.default_rng(0), np.full(8, 1e6))
    counts[0] = [5000] * 4 + [0] * 4
    result = ThinnedLinearModelTest().run(counts, make_design([1] * 4 + [0] * 4))
    assert result.p_value[0] == pytest.approx(stats.fisher_exact([[4, 0], [0, 4]]).pvalue)


def test_repeating_each_sample_within_its_subject_adds_no_evidence():
    x, test = np.arange(40) % 2, ThinnedLinearModelTest(shift=0)
    counts = simulate_counts(np.random.default_rng(0), np.full(40, 1e6))
    counts[0] += counts.sum(axis=0).max() - counts.sum(axis=0)  # equal quantiles of depth
    design = make_design(np.tile(x, 3), subjects=np.tile(np.arange(40), 3))
    expected = test.run(counts, make_design(x)).p_value
    np.testing.assert_allclose(test.run(np.tile(counts, 3), design).p_value, expected)


def test_effects_are_relative_with_few_taxa():
    counts = simulate_counts(np.random.default_rng(0), np.full(20, 1e4), taxon_count=9)
    with collect_notices() as notices:
        result = ThinnedLinearModelTest().run(counts, make_design(np.arange(20) % 2))
    assert result.details["shift"] == 0
    assert "relative abundance" in notices[0]


@pytest.mark.parametrize("tau", [0, 0.3, 5])
def test_pooling_maximizes_the_restricted_likelihood(tau):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.1, 1, 7)
    y = rng.normal(1, np.hypot(errors, tau))

    def compute_deviance(tau2):  # of the contrasts with the first study, which lack the mean
        covariance = np.diag(errors[1:] ** 2 + tau2) + errors[0] ** 2 + tau2
        return -stats.multivariate_normal.logpdf(y[1:] - y[0], cov=covariance)

    tau2 = optimize.minimize_scalar(compute_deviance, bounds=(0, 200), options={"xatol": 1e-9}).x
    effects = np.array([[*y, np.nan], [1, *[np.nan] * 7]])
    pooled = np.array(pool_effects(effects, np.tile([*errors, 1], (2, 1))))
    expected = combine_effects(y, errors**2 + tau2, use_t=True)
    interval = expected.conf_int(use_t=True)[2]
    weights = errors**-2
    typical_variance = 6 * weights.sum() / (weights.sum() ** 2 - weights @ weights)
    np.testing.assert_allclose(pooled[:3, 0], [expected.mean_effect_fe, *interval], rtol=1e-5)
    np.testing.assert_allclose(pooled[4:, 0], [tau2, tau2 / (tau2 + typical_variance)], atol=1e-5)
    assert np.isnan(pooled[:, 1]).all()
