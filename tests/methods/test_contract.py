"""The suite that every registered method joins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import normbench
from normbench.errors import InputError
from normbench.pipeline import SETS, find_method, normalize_array
from normbench.pipeline.registry import BUILT_IN

NEEDED = {"spikein": "spikein:taxon=t0"}
CHAINS = ["tmm+log+bmc", "rsim+clr", "rarefy+vst+combat", "gmpr+blom", "conqur+tss+ast"]


@pytest.mark.parametrize("method", [NEEDED.get(name, name) for name in BUILT_IN] + CHAINS)
def test_method_satisfies_contract(method):
    normbench.check_method(method)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_method_is_documented_with_an_example(name):
    assert ">>>" in find_method(name).__doc__


class Noisy(normbench.Method):
    name = "noisy"

    def transform(self, data, model):
        return data.values + np.random.default_rng().random()


class Centred(normbench.Method):
    name = "centred"

    def transform(self, data, model):
        return data.values - data.values.mean(axis=1, keepdims=True)


class Infinite(normbench.Method):
    name = "infinite"

    def transform(self, data, model):
        return np.where(data.values > 0, data.values, -np.inf)


class Stateful(normbench.Method):
    name = "stateful"

    def fit(self, data):
        return []

    def transform(self, data, model):
        model.append(data.name)
        return data.values * len(model)


@pytest.mark.parametrize(
    ("method", "requirement"),
    [
        (Noisy, "same seed"),
        (Centred, "other new samples"),
        (Infinite, "finite value"),
        (Stateful, "nor the model"),
    ],
)
def test_check_method_reports_violation(method, requirement):
    with pytest.raises(AssertionError, match=requirement):
        normbench.check_method(method)


@pytest.mark.parametrize("name", SETS["all"])
@given(arrays(float, (6, 8), elements=st.sampled_from([0, 0, 0, 1, 2, 7, 300, 3e9])))
def test_output_is_finite_or_input_is_rejected(name, counts):
    counts[0] += 1
    try:
        values = normalize_array(name, counts, batches=list("aaaabbbb"))
    except InputError as error:
        assert name in str(error)
    else:
        assert np.isfinite(values).all()


@pytest.mark.parametrize(
    ("chain", "same"), [("tss+log+bmc", "bmc"), ("tmm+bmc", "tmm+log+bmc"), ("tss+ast", "ast")]
)
def test_a_chain_does_only_the_missing_preparation(chain, same):
    counts = np.random.default_rng(0).poisson(3, (30, 8))
    results = [normalize_array(name, counts, list("aaaabbbb")) for name in (chain, same)]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("chain", ["log+tmm", "tmm+ast", "clr+vst", "std+log"])
def test_scale_mismatch_in_chain_is_rejected(chain):
    with pytest.raises(InputError, match=r"takes .*, but .* gives"):
        normalize_array(chain, [[1, 2], [3, 4]])
