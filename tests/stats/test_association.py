from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from normbench.errors import NotApplicable
from normbench.stats.distances import centre_distances, compute_distances
from normbench.stats.linear import make_design_columns
from normbench.stats.mirkat import make_kernel, run_mirkat, run_permutation_mirkat
from normbench.stats.permanova import run_permanova
from normbench.stats.weighted_chi2 import weighted_chi2_sf


def compute_centred(values, metric="euclidean"):
    return centre_distances(compute_distances(values, metric))


def copy_kernel(centred):
    return make_kernel(centred.copy())


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def reference(external):
    """R's inputs by name, the samples' variables, and a reader of its results."""

    def read_reference(name):
        return pd.read_csv(external / "reference" / "16s" / name, sep="\t", index_col=0)

    counts = (
        read_reference("train.tsv.gz").join(read_reference("test.tsv.gz"), how="outer").fillna(0)
    )
    tss = counts / counts.sum()
    logs = np.log(tss.where(tss > 0, 0.65 * tss[tss > 0].min().min()))
    tables = {"counts": counts, "tss": tss, "clr": logs - logs.mean()}
    tables["conqur"] = read_reference("single/conqur.tsv.gz")
    variables = (
        read_reference("samples.tsv").join(read_reference("covariates.tsv")).loc[counts.columns]
    )
    return {name: table.to_numpy() for name, table in tables.items()}, variables, read_reference


def test_permanova_matches_vegan(reference, rng):
    tables, variables, read_reference = reference
    for row in read_reference("stats/permanova.tsv").itertuples():
        centred = compute_centred(tables[row.Index], row.distance)
        result = run_permanova(centred, variables[row.term].tolist(), 4999, rng)
        assert (result.statistic, result.r2) == pytest.approx((row.F, row.R2), rel=1e-8)
        assert abs(result.p_value - row.p) <= 4 * np.sqrt(row.p * (1 - row.p) * 2 / 5000) + 1 / 4999


def test_mirkat_matches_the_r_package(reference):
    tables, variables, read_reference = reference
    adjustments = {
        "none": None,
        "batch+age": np.column_stack(
            [make_design_columns(variables.batch.tolist()), variables.age]
        ),
    }
    for row in read_reference("stats/mirkat.tsv").itertuples():
        centred = compute_centred(tables[row.Index], row.distance)
        y = variables[row.y].tolist()
        result = run_mirkat(
            copy_kernel(centred), y, adjustments[row.adjust], binary=row.type == "binary"
        )
        assert result.p_value == pytest.approx(row.p, abs=2e-6)


@pytest.mark.parametrize("groups", [2, 5, 20])
def test_permanova_in_one_dimension_is_the_analysis_of_variance(rng, groups):
    values, labels = rng.normal(size=130), rng.integers(groups, size=130)
    expected = stats.f_oneway(*(values[labels == group] for group in range(groups)))
    result = run_permanova(compute_centred(values[None]), labels.astype(str), 1999, rng)
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.p_value == pytest.approx(expected.pvalue, abs=0.05)


@pytest.mark.parametrize("noise", [0, 1e-6, 1])
def test_permanova_counts_every_tie_with_the_observed_order(rng, noise):
    labels = np.array([0, 0, 0, 1, 1, 1])
    values = labels + noise * rng.normal(size=6)
    observed = abs(values @ (labels - 0.5))
    exact = np.mean([abs(values @ order) > observed - 1e-9 for order in permutations(labels - 0.5)])
    result = run_permanova(compute_centred(values[None]), labels, 9999, rng)
    assert result.p_value == pytest.approx(exact, abs=0.02)


def test_strata_give_the_sign_flipping_test(rng):
    differences = rng.normal(0.5, 1, 8)
    before = rng.normal(0, 5, 8)
    centred = compute_centred(np.concatenate([before, before + differences])[None])
    y, subjects = np.repeat([0, 1], 8), np.tile(np.arange(8), 2)
    flipped = abs(np.array(list(product([1, -1], repeat=8))) @ differences)
    exact = np.mean(flipped >= flipped[0] - 1e-12)
    assert run_permanova(centred, y, 9999, rng, subjects).p_value == pytest.approx(exact, abs=0.02)
    result = run_permutation_mirkat(
        copy_kernel(centred), y, 9999, rng, binary=True, strata=subjects
    )
    assert result.p_value == pytest.approx(exact - 1 / 256, abs=0.02)  # ties count one half


@pytest.mark.parametrize("slope", [0, 0.5, 5])
def test_mirkat_in_one_dimension_is_pearsons_test_however_small_p_is(rng, slope):
    values = rng.normal(size=80)
    y = slope * values + rng.normal(size=80)
    result = run_mirkat(make_kernel(compute_centred(values[None]), is_euclidean=True), y)
    assert result.p_value == pytest.approx(stats.pearsonr(values, y).pvalue, rel=1e-7, abs=0)


@pytest.mark.parametrize("binary", [False, True])
def test_mirkat_by_permutation_agrees_with_the_formula_under_confounding(rng, binary):
    age = rng.normal(size=(150, 1))
    y = age[:, 0] + rng.normal(size=150)
    y = y > 0 if binary else y
    centred = compute_centred(rng.normal(size=(10, 150)) + age.T)
    assert run_mirkat(copy_kernel(centred), y, binary=binary).p_value < 1e-6
    expected = run_mirkat(copy_kernel(centred), y, age, binary)
    result = run_permutation_mirkat(copy_kernel(centred), y, 4999, rng, age, binary)
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.p_value == pytest.approx(expected.p_value, abs=0.1)


@pytest.mark.parametrize(("above", "below"), [(1, 1), (1, 2000), (3, 7), (400, 2), (300, 300)])
@pytest.mark.parametrize("f", [1e-6, 0.3, 1, 4])
def test_weighted_chi_squares_against_the_f_distribution(above, below, f):
    weights, degrees = np.array([1 / above, -f / below]), np.array([above, below])
    assert weighted_chi2_sf(weights, degrees) == pytest.approx(
        stats.f.sf(f, above, below), rel=1e-7, abs=0
    )


def test_degenerate_designs_are_refused(rng):
    centred, y = compute_centred(rng.normal(size=(3, 12))), np.repeat([0, 1], 6)
    partly = np.repeat([1.0, 0.0], [3, 9])[:, None]
    for covariates, message in [(np.arange(12.0)[:, None], "separate"), (partly, "separate")]:
        with pytest.raises(NotApplicable, match=message):
            run_mirkat(copy_kernel(centred), y, covariates, binary=True)
    with pytest.raises(NotApplicable, match="nothing to test"):
        run_mirkat(copy_kernel(centred), y, 2.0 * y[:, None])
    for term in (np.ones(12), list("abcdefghijkl")):
        with pytest.raises(NotApplicable, match="varies"):
            run_permanova(centred, term, 9, rng)


@pytest.mark.parametrize("level_count", [2, 4])
def test_adjusted_permanova_in_one_dimension_is_the_sequential_anova(rng, level_count):
    study, age = np.repeat([0, 1, 2], 40), rng.normal(size=120)
    labels = np.where(rng.random(120) < 0.4, study % 2, rng.integers(level_count, size=120))
    frame = pd.DataFrame({"v": rng.normal(study + age), "study": study, "age": age, "x": labels})
    models = [smf.ols(f"v ~ C(study) + age{term}", frame).fit() for term in ("", " + C(x)")]
    statistic, p_value, _ = models[1].compare_f_test(models[0])
    covariates = np.column_stack([make_design_columns(study.astype(str)), age])
    centred = compute_centred(frame["v"].to_numpy()[None])
    result = run_permanova(centred, labels.astype(str), 1999, rng, study, covariates)
    r2 = models[1].rsquared - models[0].rsquared
    assert (result.statistic, result.r2) == pytest.approx((statistic, r2))
    assert result.p_value == pytest.approx(p_value, abs=0.05)
