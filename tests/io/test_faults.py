"""Small files that were once misread or refused, each with its expected outcome."""

import csv
import json
import shutil
from pathlib import Path

import pytest

FAULTS = Path(__file__).parent / "faults"
CHECKS = json.loads((FAULTS / "checks.json").read_text())


@pytest.mark.parametrize("check", CHECKS, ids=[check["case"] for check in CHECKS])
def test_fault_case(cli, check, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FAULTS / check["case"], tmp_path / "case"))
    result = cli(*check["args"])
    assert result.status == check["exit"], result.err
    assert [name for name in check.get("stderr_contains", []) if name not in result.err] == []
    separator = "\t" if check["args"][0] == "normalize" else ","
    header, *rows = [*csv.reader(result.out.splitlines(), delimiter=separator)] or [[]]
    actual = {"samples": header[1:], "taxa_count": len(rows)}
    if "total" in check:
        actual["total"] = pytest.approx(sum(float(cell) for row in rows for cell in row[1:]))
    assert {key: check.get(key, value) for key, value in actual.items()} == actual
