"""Users' own methods, from a file and from an installed package."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from normbench import read_table
from normbench.pipeline import expand_methods, registry

PLUGIN = """
import normbench

class Root(normbench.Method):
    name = "root"
    degree: float = 2

    def transform(self, data, model):
        return data.values ** (1 / self.degree)
"""
SQUARES, ROOTS = "taxon\ta\tb\nt1\t4\t9\n", "taxon\ta\tb\nt1\t2\t3\n"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_plugins", {})
    (tmp_path / "my_roots.py").write_text(PLUGIN)
    (tmp_path / "t.tsv").write_text(SQUARES)
    yield tmp_path
    sys.modules.pop("my_roots", None)


def test_a_plugin_file_has_parameters_and_is_listed(cli):
    normalize = ["normalize", "t.tsv", "--plugin", "my_roots.py", "--method"]
    assert cli(*normalize, "root").out == ROOTS
    assert cli(*normalize, "ROOT:degree=1").out == SQUARES
    assert "degree=2" in cli("methods", "--plugin", "my_roots.py").out


def test_an_installed_package_adds_a_method(cli, directory, monkeypatch):
    (info := directory / "my_roots-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-roots\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[normbench.methods]\nroot = my_roots:Root\n")
    monkeypatch.syspath_prepend(directory)
    assert cli("normalize", "t.tsv", "--method", "root").out == ROOTS


@pytest.mark.parametrize(
    ("source", "reason"),
    [("def", "SyntaxError"), ("", "no subclass"), (PLUGIN.replace('"root"', '"tss"'), "built in")],
)
def test_invalid_plugin_error_names_file(cli, directory, source, reason):
    (directory / "bad.py").write_text(source)
    result = cli("normalize", "t.tsv", "--plugin", "bad.py", "--method", "tss")
    assert (result.status, "bad.py" in result.err, reason in result.err) == (2, True, True)


def test_documented_r_plugin_equals_tmm(cli, directory, cases):
    probe = ["Rscript", "-e", "library(edgeR)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("R with edgeR is not installed")
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text("utf-8")
    for language, name in (("r", "factors.R"), ("python", "in_r.py")):
        (directory / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    table = cases / "one-taxon-sample/counts.tsv"
    for method in ("in_r", "tmm"):
        cli("normalize", table, "--plugin", "in_r.py", "--method", method, "--out", f"{method}.tsv")
    np.testing.assert_allclose(read_table("in_r.tsv") * 1e6, read_table("tmm.tsv"))


def test_editing_an_unregistered_class_changes_its_fingerprint():
    def compute_fingerprint(source):
        exec(source, namespace := {"__name__": "__main__"})
        return expand_methods([namespace["Root"]])[0].fingerprint

    edited = PLUGIN.replace("1 / self", "2 / self")
    assert compute_fingerprint(PLUGIN) == compute_fingerprint(PLUGIN) != compute_fingerprint(edited)
