"""Stored values are reused exactly when they are still right."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from normbench.errors import InputError
from normbench.scenarios.base import Scenario
from normbench.store import checkpoints, experiment
from normbench.workflows import rank


def split_rows(content):
    return set(content.splitlines()[1:])


def test_result_files_have_the_documented_shape(reference):
    metrics = pd.read_csv(reference.out / "metrics.csv")
    assert list(metrics) == ["ep", "ed", "iteration", "method", "metric", "value"]
    assert (metrics["metric"] == "auc").sum() == 4 * 3 * 3
    keys = ["ep", "ed", "method", "metric"]
    expected = metrics.groupby(keys)["value"].agg(["mean", "std", "count"])
    summary = pd.read_csv(reference.out / "summary.csv").set_index(keys).sort_index()
    assert list(summary) == ["mean", "sd", "iterations"]
    np.testing.assert_allclose(summary, expected, atol=1e-12)
    assert reference.read_file("failures.csv") == b"ep,ed,iteration,method,status,reason\n"
    manifest = json.loads(reference.read_file("run.json"))
    assert (manifest["complete"], manifest["cells_done"], manifest["cells_total"]) == (True, 36, 36)
    assert len(reference.list_checkpoints()) == 1


def test_a_second_run_computes_and_changes_nothing(completed, reference):
    completed.run_spec()
    assert completed.pop_calls() == []
    for name in ("metrics.csv", "summary.csv", "run.json", "spec.yaml"):
        assert completed.read_file(name) == reference.read_file(name)


def test_extending_a_run_computes_only_what_is_new(completed, reference):
    result = completed.run_spec("iterations=4", "grid.ep=[0.4, 0.2, 0.0]", "methods=[blom, probe]")
    assert len(completed.pop_calls()) == 6 * 4 - 4 * 3
    assert result.manifest.cells_done == 6 * 4 * 2
    before = {row for row in split_rows(reference.read_file()) if b"probe" in row}
    assert before < split_rows(completed.read_file())


def test_shrinking_a_run_loses_nothing(completed, reference):
    completed.run_spec("iterations=1", "methods=[probe]", "grid.ep=[0.2]")
    assert split_rows(completed.read_file()) == {
        row
        for row in split_rows(reference.read_file())
        if row.startswith(b"0.2,") and b",1,probe" in row
    }
    completed.run_spec()
    assert completed.read_file() == reference.read_file()
    assert completed.pop_calls() == []


def test_values_are_reused_under_other_condition_columns(completed):
    completed.run_spec("grid={cases: [8], ed: [1.06], ep: [0.2]}")
    assert completed.pop_calls() == []
    assert completed.read_file().startswith(
        b"cases,ed,ep,iteration,method,metric,value\n8,1.06,0.2,1,"
    )


def test_an_edited_plugin_recomputes_only_its_method(completed, reference, caplog):
    plugin = completed.directory / "probe.py"
    plugin.write_text(plugin.read_text().replace("** 0.5", "* 0 + 1"))
    with caplog.at_level("INFO", "normbench"):
        completed.run_spec()
    assert "24 stored; computing 12" in caplog.text
    changed = split_rows(completed.read_file()) - split_rows(reference.read_file())
    assert changed
    assert all(b"probe" in row for row in changed)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=2", "seed was 1 and is now 2"),
        ("classifier.params.C=2", "classifier.params.C was not set and is now 2"),
        ("simulation.cases=9", "simulation.cases was 8 and is now 9"),
        ("pairing=frozen", 'pairing was "study" and is now "frozen"'),
    ],
)
def test_a_changed_setting_stops_the_run(completed, reference, cli, override, message):
    result = cli("run", completed.spec, "--out", completed.out, "--set", override)
    assert result.status == 2
    assert message in result.err
    assert completed.read_file("run.json") == reference.read_file("run.json")


def test_another_version_stops_the_run(completed, monkeypatch):
    monkeypatch.setattr(experiment, "__version__", "99.0")
    with pytest.raises(InputError, match=r"is now 99\.0"):
        completed.run_spec()


def test_a_truncated_checkpoint_is_recomputed(completed, reference, caplog):
    [checkpoint] = completed.list_checkpoints()
    checkpoint.write_bytes(checkpoint.read_bytes()[:-5])
    (completed.out / "checkpoints" / "plan.json.gz").write_bytes(b"\x1f\x8b")
    completed.run_spec()
    assert len(completed.pop_calls()) == 1
    assert "is damaged" in caplog.text
    assert completed.read_file() == reference.read_file()


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_never_yields_a_wrong_record(reference, tmp_path, fraction, truncate):
    [original] = reference.list_checkpoints()
    content = bytearray(original.read_bytes())
    offset = int(fraction * len(content))
    content[offset] ^= 0x10
    damaged = tmp_path / original.name
    damaged.write_bytes(content[:offset] if truncate else content)
    expected, actual = (
        list(checkpoints.read_records(original)),
        list(checkpoints.read_records(damaged)),
    )
    assert len(actual) >= sum(record.location.end <= offset for record in expected)
    assert [r.cells for r in actual] == [r.cells for r in expected[: len(actual)]]


def test_checkpoints_roll_over_to_new_files(fixture, reference, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_FILE_BYTES", 1500)
    fixture.run_spec()
    assert 1 < len(fixture.list_checkpoints()) < 12
    assert fixture.read_file() == reference.read_file()


def test_new_key_blocks_resuming_only_when_it_is_not_the_default(completed):
    manifest = json.loads(completed.read_file("run.json"))
    del manifest["experiment"]["settings"]["pairing"]
    (completed.out / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="pairing was not set"):
        completed.run_spec("pairing=frozen")
    assert completed.run_spec("pairing=study").manifest.started == manifest["started"]
    assert completed.pop_calls() == []


def test_prior_changes_no_stored_value(completed, reference, cli, monkeypatch):
    priors = []
    monkeypatch.setattr(rank, "write_evaluation", lambda run, _: priors.append(run.spec["prior"]))
    for options in (["--prior", "None"], []):
        assert cli("run", completed.spec, "--out", completed.out, *options).status == 0
    assert (priors, completed.pop_calls()) == (["none", "atlas"], [])
    assert completed.read_file() == reference.read_file()
    result = cli("run", completed.spec, "--out", completed.out, "--prior", "flat")
    assert (result.status, "'atlas' or 'none'" in result.err) == (2, True)


def test_a_revised_scenario_stops_the_run(completed, monkeypatch):
    monkeypatch.setattr(Scenario, "revision", 2)
    with pytest.raises(InputError, match="the scenario was revised"):
        completed.run_spec()
