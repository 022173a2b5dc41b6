"""`normbench.run`, and the stored directory that every later release must open."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

import normbench

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import normbench

print("started")
metrics = ThreadPoolExecutor().submit(normbench.run, "tiny.yaml", jobs=1, iterations=1).result()
print(sorted(set(metrics["method"])))
"""


def test_run_works_in_a_thread_of_an_unguarded_script(fixture):
    (fixture.directory / "script.py").write_text(SCRIPT)
    result = subprocess.run(
        [sys.executable, "script.py"],
        cwd=fixture.directory,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout == "started\n['bmc', 'probe', 'tss']\n", result.stderr
    assert (fixture.directory / "results" / "tiny" / "report.html").exists()


def test_run_returns_the_metrics_file(completed):
    metrics = normbench.run(completed.out / "spec.yaml", out=completed.out)
    assert completed.pop_calls() == []
    expected = pd.read_csv(completed.out / "metrics.csv", converters={"value": float})
    pd.testing.assert_frame_equal(metrics, expected, check_exact=True)


@pytest.fixture
def format_1(stored_run, tmp_path):
    """Written by normbench 0.1.0. Never write it again: add a directory for a new format."""
    return shutil.copytree(stored_run / "result", tmp_path / "result")


def test_format_1_opens(format_1, cli):
    assert cli("status", format_1).out.startswith("format-1: complete\n36 of 36")
    ranked = cli("rank", format_1, "--format", "csv")
    assert (ranked.status, "format-1,auc,tss," in ranked.out) == (0, True)
    assert cli("report", format_1).status == 0
    assert "bmc" in (format_1 / "report.html").read_text()


def test_format_1_resumes_without_recomputing_cells(stored_run, tmp_path, fixture, caplog):
    fixture.out = shutil.copytree(stored_run, tmp_path / "copy") / "result"
    fixture.spec = fixture.out / "spec.yaml"
    with caplog.at_level("INFO", "normbench"):
        fixture.run_spec()
    assert "36 stored; nothing to compute" in caplog.text
    for name in ("metrics.csv", "summary.csv", "failures.csv"):
        assert fixture.read_file(name) == (stored_run / "result" / name).read_bytes()
    keys = ["check", "method", "metric"]
    expected = pd.read_csv(stored_run / "result" / "checks.csv", index_col=keys)
    assert set(expected.index) <= set(pd.read_csv(fixture.out / "checks.csv", index_col=keys).index)


def test_format_1_checkpoints_give_its_tables(format_1, cli):
    tables = [format_1 / name for name in ("metrics.csv", "failures.csv", "predictions.csv.gz")]
    expected = [pd.read_csv(path, dtype=str) for path in tables]
    for path in tables:
        path.unlink()
    manifest = format_1 / "run.json"
    manifest.write_text(manifest.read_text().replace('"complete": true', '"complete": false'))
    assert cli("rank", format_1).status == 0
    for path, table in zip(tables, expected, strict=True):
        pd.testing.assert_frame_equal(pd.read_csv(path, dtype=str), table)
