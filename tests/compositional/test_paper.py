"""The RSim paper's experiments on real data, against values computed from their definitions."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from normbench.spec import load_spec

PAPER = Path(__file__).parents[2] / "configs" / "paper"


@pytest.fixture(autouse=True)
def datasets(external, monkeypatch):
    monkeypatch.setenv("NORMBENCH_DATA", str(external / "data"))


def score_first_condition(name, *overrides):
    spec = load_spec(PAPER / f"rsim-{name}.yaml", overrides)
    scenario = spec.make_scenario()
    data = scenario.make_data(scenario.list_points()[0], 1)
    return data, [cell for (cell,) in spec.make_task().score(data, spec.methods).values()]


def test_spike_in():
    _, (authors, _, *baselines) = score_first_condition("s4")
    biases = [round(cell.values["bias"], 4) for cell in baselines]
    assert biases == [0.2809, 0.2532, 0.2550, 0.2323, 0.2520, 0.2496, 0.2360]
    assert 0.17 < authors.values["bias"] < 0.21  # random; R gives 0.18 to 0.20


def test_discoveries_between_deep_and_shallow_palms():
    data, cells = score_first_condition("6", "methods=[none, tss, uq_edger]")
    assert data.group.tolist() == [1] * 253 + [2] * 90
    assert len(data.table.taxa) == 16455
    proportions = np.array([cell.tables["calls"]["called"] for cell in cells])
    assert proportions[:, [0, 4, 9]].round(4).tolist() == [
        [0.0578, 0.0786, 0.0941],
        [0.0181, 0.0305, 0.0402],
        [0.0337, 0.0481, 0.0599],
    ]


def test_deep_against_shallow_in_one_population():
    data, (raw, tss) = score_first_condition("3c-p", "methods=[none, tss]")
    assert np.bincount(data.group).tolist() == [575, 32, 40]
    assert raw.values["permanova_p"] < 0.001
    assert tss.values["permanova_p"] == pytest.approx(0.05, abs=0.012)


def test_clade_taxon_count():
    data, _ = score_first_condition("5r", "methods=none", "simulation.keep_rows=true")
    assert len(data.table.taxa) == 1040


@pytest.fixture
def run_vangay_test(external, cli):
    def run_test(kind, *options, metadata=None):
        directory = external / "data/vangay"
        metadata = ["--metadata", metadata or directory / "samples.tsv"]
        result = cli("test", kind, directory / "counts.tsv.gz", *metadata, *options)
        return pd.read_csv(StringIO(result.out), index_col=0)

    return run_test


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        *{"none": 0.3591, "css": 0.1929, "med_deseq": 0.2734, "tmm": 0.5806}.items(),
        *{"tss": 0.1319, "uq_edger": 0.1670, "gmpr_original": 0.0298}.items(),
    ],
)
def test_bmi_in_one_population(run_vangay_test, external, method, expected, tmp_path):
    metadata = pd.read_csv(external / "data/vangay/samples.tsv", sep="\t", dtype=str, index_col=0)
    if method == "gmpr_original":  # the paper leaves out the samples without a partner
        metadata.loc[[f"12080.TFS.{n:03}" for n in (4, 5, 6)], "bmi"] = None
    metadata.to_csv(tmp_path / "samples.csv")
    options = ["--outcome", "bmi", "--subset", "condition=KarenThai", "--method", method]
    results = run_vangay_test("association", *options, metadata=tmp_path / "samples.csv")
    assert round(results.loc["mirkat", "p_value"], 4) == expected
