"""mmuphin, plsda_batch, percentile and sample_rank against independent evaluations."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import percentileofscore, rankdata
from sklearn.cross_decomposition import PLSRegression

from normbench import Normalizer, NotApplicable, normalize

SAMPLES = [f"s{number:02}" for number in range(90)]
METADATA = pd.DataFrame(
    {"run": np.repeat([*"abc"], 30), "status": ["control", "case", "case"] * 30}, SAMPLES
)
LABELLED = {"batch": "run", "covariate": "status"}


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    means = np.geomspace(3000, 30, 25) * rng.lognormal(0, 0.7, (3, 25)).repeat(30, axis=0)
    means[METADATA.status == "case", 5] *= 4
    values = rng.poisson(means * rng.gamma(6, 1 / 6, means.shape)) * (rng.random((90, 25)) < 0.85)
    return pd.DataFrame(values, SAMPLES, [f"t{number:02}" for number in range(25)])


def compute_batch_spread(table):
    """The typical sd, across the batches, of a taxon's mean log proportion where present."""
    logs = np.log(table.where(table > 0).div(table.sum(axis=1), axis=0))
    return logs.groupby(METADATA.run).mean().std().mean()


def test_mmuphin_removes_batch_shifts_and_keeps_zeros_and_totals(counts):
    output = normalize(counts, METADATA, method="tss+mmuphin", **LABELLED)
    assert ((output > 0) == (counts > 0)).all(axis=None)
    np.testing.assert_allclose(output.sum(axis=1), 1)
    assert compute_batch_spread(output) < compute_batch_spread(counts) / 5
    effects = []
    for table in (output, normalize(counts, method="tss")):
        means = np.log(table.t05[table.t05 > 0]).groupby([METADATA.status, METADATA.run]).mean()
        effects.append((means["case"] - means["control"]).mean())
    assert effects[0] == pytest.approx(effects[1], rel=0.1)


def test_frozen_mmuphin_maps_new_batch_to_training(counts):
    fitted = Normalizer("mmuphin")
    training = fitted.fit_transform(counts[:60], batch=METADATA.run[:60])
    output = pd.concat([training, fitted.transform(counts[60:], batch=METADATA.run[60:])])
    assert (output % 1 == 0).all(axis=None)
    assert compute_batch_spread(output) < compute_batch_spread(counts) / 5


def test_mmuphin_reports_taxon_of_one_batch(counts, caplog):
    counts.loc[METADATA.run != "b", "t07"] = 0
    normalize(counts, METADATA, method="mmuphin", batch="run")
    assert "left 1 of 25 taxa" in caplog.text and "'t07'" in caplog.text


def test_plsda_batch_equals_residuals_of_scikit_learn_pls(counts):
    logs = np.log(counts + 1)
    ratios = logs.sub(logs.mean(axis=1), axis=0).to_numpy()
    indicators = pd.get_dummies(METADATA.run, dtype=float)[:70]
    pls = PLSRegression(2, tol=1e-24, max_iter=10_000).fit(ratios[:70], indicators)
    expected = ratios - pls.inverse_transform(pls.transform(ratios)) + ratios[:70].mean(axis=0)
    fitted = Normalizer("plsda_batch")
    training = fitted.fit_transform(counts[:70], batch=METADATA.run[:70])
    new = fitted.transform(counts[70:], batch=METADATA.run[70:])
    np.testing.assert_allclose(pd.concat([training, new]), expected, atol=1e-8)


def test_percentile_equals_scipy(counts):
    output = normalize(counts, METADATA, method="percentile:zeros=tied", **LABELLED)
    randomized = normalize(counts, METADATA, method="percentile", **LABELLED)
    proportions = normalize(counts, method="tss")
    for _, batch in proportions.groupby(METADATA.run):
        controls = batch[METADATA.status[batch.index] == "control"]
        expected = [percentileofscore(controls[name], batch[name], "mean") for name in batch]
        np.testing.assert_allclose(output.loc[batch.index].T, expected)
    pd.testing.assert_frame_equal(randomized[counts > 0], output[counts > 0])
    assert randomized[counts == 0].t00.nunique() > output[counts == 0].t00.nunique()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("percentile", {"batch": "run"}, "cannot be used in prediction"),
        ("percentile:control=healthy", LABELLED, "'case', 'control', and no 'healthy'"),
        ("percentile", LABELLED | {"batch": ["run", "status"]}, "'a/case' has no 'control'"),
        ("plsda_batch:balance=false", {"batch": "run"}, "needs a `covariate`"),
    ],
)
def test_missing_labels_are_rejected(counts, method, options, message):
    with pytest.raises(NotApplicable, match=message):
        normalize(counts, METADATA, method=method, **options)


def test_sample_rank_equals_scipy(counts):
    ranks = rankdata(counts, axis=1)
    expected = ranks / np.linalg.norm(ranks, axis=1, keepdims=True)
    np.testing.assert_allclose(normalize(counts, method="sample_rank"), expected)
