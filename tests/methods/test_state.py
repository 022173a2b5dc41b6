"""Serializing a fitted pipeline without pickle."""

import json
from fractions import Fraction
from io import BytesIO

import numpy as np
import pytest

import normbench
from normbench.data.dataset import Dataset
from normbench.data.table import Table
from normbench.errors import NormbenchError
from normbench.methods import BatchMethod
from normbench.pipeline import registry, to_pipeline
from normbench.pipeline.state import from_state, to_state

METHODS = [name for name in registry.SETS["all"] if name != "combat_seq"]
CHAINS = ["spikein:taxon=t0", "oracle", "tmm+log+bmc", "rsim:eta=0.05+clr", "rarefy+vst+combat"]


def make_dataset(seed, rows):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(np.geomspace(2000, 0.5, 50)[:, None] * rng.gamma(2, 0.5, (50, 24)))
    taxa, samples = (
        tuple(f"{prefix}{n}" for n in range(size)) for prefix, size in (("t", 50), ("patient", 24))
    )
    table = Table(counts[rows].astype(float), taxa[rows], samples)
    return Dataset(table, ["patients 1", "patients 2"] * 12, differential=taxa[5:9])


TRAIN, TEST = make_dataset(1, slice(45)), make_dataset(2, slice(None, None, -1))


def fit_pipeline(method):
    return to_pipeline(method).fit_transform(TRAIN, seed=2**62 + 1)[0]


def save_and_load(fitted):
    state, arrays = to_state(fitted)
    text, file = json.dumps(state, allow_nan=False), BytesIO()
    assert "patient" not in text
    np.savez(file, allow_pickle=False, **arrays)
    file.seek(0)
    return from_state(json.loads(text), np.load(file, allow_pickle=False))


@pytest.mark.parametrize("method", METHODS + CHAINS)
def test_round_trip_is_bit_identical(method):
    fitted = fit_pipeline(method)
    loaded = save_and_load(fitted)
    assert loaded.label == method
    expected, actual = (pipeline.transform(TEST).table for pipeline in (fitted, loaded))
    assert (actual.taxa, actual.values.tobytes()) == (expected.taxa, expected.values.tobytes())


def test_stored_field_names_are_stable():
    """Model files hold these keys. Renaming one needs a new format, and a reader for the old."""
    expected = {
        "css": "level",
        "rarefy": "depth",
        "tmm": "reference average_size",
        "rle": "reference average_size",
        "gmpr": "rows columns counts sample_count factor_per_read",
        "rsim": "reference_set similarity pi0 read_fraction mean_size",
        "log": "pseudo_count",
        "logcpm": "pseudo_count mean_total",
        "vst": "mean_logs dispersion",
        "std": "mean inverse_sd",
        "rank": "sorted_values scores",
        "qn": "target",
        "fsqn": "sorted_values",
        "bmc": "",
        "limma": "mean",
        "combat": "mean variance",
        "conqur": "quantiles",
        "mmuphin": "mean variance",
        "plsda_batch": "offset mean projections effects",
    }
    models = {name: to_state(fit_pipeline(name))[0]["steps"][-1]["model"] for name in expected}
    assert {name: " ".join(model["dict"]) for name, model in models.items()} == expected


class Plain(normbench.Method):
    name = "plain"
    shift: float = 0.0

    def fit(self, data):
        return {"pair": (data.values.mean(axis=1), [np.float32(0.1), float("inf"), "text", None])}

    def transform(self, data, model):
        return data.values - model["pair"][0][:, None] + self.shift


class Opaque(Plain):
    name = "opaque"

    def fit(self, data):
        return super().fit(data) | {"ratio": Fraction(1, 3)}


class Halved(BatchMethod):
    name = "halved"

    def normalize(self, data):
        return data.values / 2 + data.values.mean()


@pytest.mark.parametrize("method", [Plain(shift=0.1), Halved()])
def test_plugin_with_plain_model_loads_once_registered(method, monkeypatch):
    fitted = fit_pipeline(method)
    with pytest.raises(normbench.InputError, match=f"'{method.name}', which is not built in"):
        save_and_load(fitted)
    monkeypatch.setattr(registry, "_plugins", {method.name: type(method)})
    loaded = save_and_load(fitted)
    assert repr(loaded.models) == repr(fitted.models)
    assert loaded.holds_profiles == (["halved"] if method.needs_batch else [])
    np.testing.assert_array_equal(*(p.transform(TEST).table.values for p in (loaded, fitted)))


def test_plugin_with_other_objects_is_rejected():
    with pytest.raises(normbench.InputError, match=r"'opaque' cannot be saved.*Fraction"):
        to_state(fit_pipeline(Opaque))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "upgrade"),
        ('"revision": 1', '"revision": 99', "newer gmpr"),
        ('"taxa"', '"rows"', "damaged"),
        ('"array"', '"pickle"', "damaged"),
        ("step0_1", "step9", "damaged"),
    ],
)
def test_invalid_state_is_rejected(old, new, message):
    state, arrays = to_state(fit_pipeline("gmpr"))
    with pytest.raises(normbench.InputError, match=message):
        from_state(json.loads(json.dumps(state).replace(old, new)), arrays)


def test_stored_indices_are_checked_before_kernel_runs():
    state, arrays = to_state(fit_pipeline("gmpr"))
    arrays["step0_0"] = arrays["step0_0"] + 1000
    with pytest.raises(NormbenchError, match="out of bounds"):
        from_state(state, arrays).transform(TEST)
