"""Damaged tables, interrupted publishing, controls, and users' own files."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from normbench.errors import InputError
from normbench.runner.local import LocalPool
from normbench.spec import load_spec
from normbench.store.reader import find_runs, open_run
from normbench.workflows import run as workflow

PUBLISHED = Path(__file__).parents[2] / "results" / "published"
USER_CHECKS = "sample,passed\nS1,yes\n"


def drop_last_row(content):
    return b"".join(content.splitlines(keepends=True)[:-1])


def truncate_last_number(content):
    return content[:-2]


def edit_first_value(content):
    return content.replace(b",auc,0.", b",auc,0.0", 1)


DAMAGE = pytest.mark.parametrize("damage", [drop_last_row, truncate_last_number, edit_first_value])


def apply_damage(path, damage):
    content = path.read_bytes()
    assert damage(content) != content
    path.write_bytes(damage(content))


def assert_refused(cli, directory):
    result = cli("rank", directory)
    assert (result.status, result.out, "truncated or edited" in result.err) == (2, "", True)


@DAMAGE
@pytest.mark.parametrize("name", ["metrics.csv", "summary.csv"])
def test_damaged_table_is_refused_until_a_rerun(completed, reference, cli, name, damage):
    apply_damage(completed.out / name, damage)
    assert_refused(cli, completed.out)
    completed.run_spec()
    assert completed.pop_calls() == []
    assert completed.read_file(name) == reference.read_file(name)


@DAMAGE
@pytest.mark.parametrize("name", ["metrics.csv", "summary.csv"])
def test_damaged_table_without_checksum_is_refused(stored_run, tmp_path, cli, name, damage):
    directory = shutil.copytree(stored_run / "result", tmp_path / "result")
    apply_damage(directory / name, damage)
    assert_refused(cli, directory)


@DAMAGE
def test_damaged_published_summary_without_checksum_is_refused(tmp_path, cli, damage):
    directory = shutil.copytree(PUBLISHED / "paper-ibd", tmp_path / "copy")
    manifest = json.loads((directory / "run.json").read_text()) | {"checksums": None}
    (directory / "run.json").write_text(json.dumps(manifest))
    apply_damage(directory / "summary.csv", damage)
    assert_refused(cli, directory)


def test_intact_published_summaries_need_no_checksum():
    for run in map(open_run, find_runs([PUBLISHED])):
        run.manifest.checksums = None
        assert set(run.summary["method"]) <= set(run.methods)


def test_compression_and_crlf_are_not_damage(completed):
    expected = open_run(completed.out).summary
    content = completed.read_file("summary.csv").replace(b"\n", b"\r\n")
    (completed.out / "summary.csv.gz").write_bytes(gzip.compress(content))
    (completed.out / "summary.csv").unlink()
    pd.testing.assert_frame_equal(open_run(completed.out).summary, expected)


def test_run_is_complete_only_after_its_report(completed, cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    stale_paths = [completed.out / name for name in ("report.html", "recommendation.json")]
    for path in stale_paths:
        path.write_text("of three iterations")
    monkeypatch.setattr(workflow.rank, "write_evaluation", raise_interrupt)
    assert cli("run", completed.spec, "--out", completed.out, "--iterations", 2).status == 130
    assert not any(path.exists() for path in stale_paths)
    assert cli("rank", completed.out).status == 0
    assert not open_run(completed.out).manifest.complete
    completed.run_spec("iterations=2")
    assert open_run(completed.out).manifest.complete


def test_user_checks_file_is_neither_read_nor_deleted(completed):
    (completed.out / "checks.csv").write_text(USER_CHECKS)
    completed.run_spec("iterations=2")
    assert open_run(completed.out).read_table("checks") is None
    assert (completed.out / "checks.csv").read_text() == USER_CHECKS


@pytest.fixture(scope="module")
def cohort_run(stored_run, tmp_path_factory):
    """A new run of the stored cohorts: its `RunResult`, and the number of pools it started."""
    root = shutil.copytree(stored_run, tmp_path_factory.mktemp("cohorts") / "root")
    pools, start = [], LocalPool.start
    spec = load_spec(root / "result" / "spec.yaml", ["classifier=logistic", "methods=[bmc]"], 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workflow.rank, "write_evaluation", lambda *_: None)
        patch.setattr(LocalPool, "start", lambda *args: (pools.append(args[0]), start(*args)))
        return workflow.run_spec(spec, root / "result", jobs=1, overwrite=True), len(pools)


@pytest.fixture
def cohort_copy(cohort_run, fixture, tmp_path, monkeypatch):
    """A copy of that run, in which no worker can start."""
    fixture.out = shutil.copytree(cohort_run[0].directory.parent, tmp_path / "root") / "result"
    fixture.spec = fixture.out / "spec.yaml"
    monkeypatch.setattr(LocalPool, "start", lambda *_: pytest.fail("a pool was started"))
    return fixture


def test_controls_share_the_pool_and_average_their_conditions(cohort_run):
    result, pool_count = cohort_run
    assert pool_count == 1
    checks = pd.read_csv(result.directory / "checks.csv", index_col=[0, 1, 2])["value"]
    rows = pd.read_csv(result.directory / "checks_by_condition.csv")
    groups = rows.groupby(["check", "method", "metric"])["value"]
    assert groups.count()["shuffled", "bmc", "auc"] == 6
    pd.testing.assert_series_equal(checks.sort_index(), groups.mean())


def test_tables_in_memory_equal_those_on_disk(cohort_run):
    in_memory, on_disk = cohort_run[0].run, open_run(cohort_run[0].directory)
    assert in_memory.manifest.model_dump_json() == on_disk.manifest.model_dump_json()
    assert {"metrics", "predictions", "checks"} < on_disk.manifest.checksums.keys()
    for name in on_disk.manifest.checksums:
        expected = on_disk.read_table(name)
        pd.testing.assert_frame_equal(in_memory.read_table(name), expected, check_exact=True)


def test_controls_are_restored_without_recomputing(cohort_copy):
    expected = cohort_copy.read_file("checks.csv")
    apply_damage(cohort_copy.out / "checks.csv", drop_last_row)
    with pytest.raises(InputError, match="truncated or edited"):
        open_run(cohort_copy.out).read_table("checks")
    cohort_copy.run_spec()
    assert cohort_copy.read_file("checks.csv") == expected


def test_user_checks_file_is_not_overwritten(cohort_copy):
    (cohort_copy.out / "checks.csv").write_text(USER_CHECKS)
    with pytest.raises(InputError, match=r"checks\.csv: was not written by this run"):
        cohort_copy.run_spec()
    assert (cohort_copy.out / "checks.csv").read_text() == USER_CHECKS


def test_cohort_results_move_with_their_inputs(cohort_copy, cohort_run, cli):
    elsewhere = shutil.copytree(cohort_copy.out.parent / "data", cohort_copy.out.parent / "moved")
    result = cohort_copy.run_spec("data.counts=[../moved/counts.tsv]")
    assert result.manifest.checksums == cohort_run[0].manifest.checksums

    with (elsewhere / "counts.tsv").open("a") as counts:
        counts.write("\n")
    result = cli("run", cohort_copy.spec, "--out", cohort_copy.out)
    assert result.status == 2
    assert "the content of counts.tsv (data.counts) has changed" in result.err
