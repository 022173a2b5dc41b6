"""Spec files: what is refused before any work, and the shipped ones."""

from pathlib import Path

import pytest

import normbench
from normbench.spec import load_spec

CONFIGS = Path(__file__).parents[2] / "configs"
GOOD = "scenario: population\niterations: 1\nmethods: [tss]\ngrid: {ep: [0], ed: [1.02]}\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GOOD + "iteratons: 3\n", ["line 5", "iteratons", "'iterations'"]),
        (GOOD + "iterations: 3\n", ["line 5", "iterations"]),
        (GOOD.replace("tss", "tsss"), ["line 3", "tsss", "'tss'"]),
        (GOOD.replace("ep: [0]", "ep: [2]"), ["line 4", "ep"]),
        (GOOD.replace("population", "populaton"), ["line 1", "'population'"]),
        (GOOD + "templates: {train: {counts: no.tsv}, test: {counts: no.tsv}}\n", ["no.tsv"]),
        (GOOD + "classifier: {name: SVC, params: {CC: 1}}\n", ["line 5", "CC"]),
        (GOOD + "simulation: {disease_taxa: [Nobody, Prevotella_copri]}\n", ["Nobody"]),
        (GOOD + "grid: [\n", ["spec.yaml"]),
        (
            GOOD.replace("[0]", str([0.001 * n for n in range(999)])).replace(": 1", ": 999999"),
            ["limit"],
        ),
    ],
    ids=range(10),
)
def test_a_bad_spec_stops_before_any_work(text, words, cli, tmp_path):
    (tmp_path / "spec.yaml").write_text(text)
    done = cli("run", tmp_path / "spec.yaml", "--out", tmp_path / "out")
    assert (done.status, (tmp_path / "out").exists()) == (2, False)
    assert [word for word in words if word not in done.err] == []


def test_set_and_sweeps(tmp_path):
    (tmp_path / "spec.yaml").write_text(GOOD)
    overrides = ["simulation.depth=1e4", "methods=[{name: RSim, eta: [0.01, 0.1]}, TMM+log]"]
    spec = load_spec(tmp_path / "spec.yaml", overrides)
    assert [chain.label for chain in spec.methods] == ["rsim", "rsim:eta=0.1", "tmm+log"]
    assert spec.make_scenario().list_points()[0].parameters["depth"] == 10_000


def test_init_writes_every_shipped_spec_and_each_is_valid(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("counts.tsv", "samples.tsv"):
        Path(name).touch()
    names = cli("init", "--list").out.split()
    assert len(names) == len(list(CONFIGS.rglob("*.yaml")))
    for name in names:
        assert cli("init", name).status == 0
        spec = load_spec(Path(name.replace("/", "-") + ".yaml"))
        assert spec.name.startswith("paper-") == name.startswith("paper/")
    assert cli("init", "quickstart").status == 2


def test_version(cli):
    assert cli("--version").out == f"normbench {normbench.__version__}\n"
