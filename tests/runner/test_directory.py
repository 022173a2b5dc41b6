"""Ownership and locking of the directory, and what is refused before any write."""

import errno
import os
import shutil
import socket
import subprocess
import sys
import threading

import pytest

from normbench.store import directory as layout
from normbench.store.directory import ResultDirectory


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "grid.ep=[2]"], "ep"),
        (["--set", "methods=[tsss]"], "tsss"),
        (["--set", "templates.test.counts=absent.tsv"], "absent.tsv"),
        (["--shard", "0/3"], "I from 1"),
        (["--shard", "4/3"], "I from 1"),
        (["--shard", "2"], "I/N"),
        (["--shard", "1/2", "--overwrite"], "cannot go with --shard"),
        (["--jobs", "0"], "--jobs"),
        (["--iterations", "1000000"], "12,000,000 model fits"),
    ],
)
def test_bad_input_writes_nothing(fixture, cli, arguments, message):
    result = cli("run", fixture.spec, "--out", fixture.out, *arguments)
    assert (result.status, message in result.err, fixture.out.exists()) == (2, True, False)


def test_a_directory_of_other_files_is_refused(fixture, cli):
    fixture.out.mkdir()
    (fixture.out / "thesis.docx").write_text("mine")
    before = read_tree(fixture.out)
    result = cli("run", fixture.spec, "--out", fixture.out)
    assert (result.status, "thesis.docx" in result.err, read_tree(fixture.out)) == (2, True, before)
    assert cli("run", fixture.spec, "--out", fixture.out / "thesis.docx").status == 2


@pytest.mark.parametrize("name", ["metrics.csv", "spec.yaml", "run.json", "figures/mine.png"])
def test_overwrite_never_replaces_what_others_wrote(fixture, cli, name):
    (fixture.out / name).parent.mkdir(parents=True)
    (fixture.out / name).write_text("{}")
    before = read_tree(fixture.out)
    assert cli("run", fixture.spec, "--out", fixture.out, "--overwrite").status == 2
    assert read_tree(fixture.out) == before


def test_overwrite_discards_only_its_own(completed, reference):
    out = completed.out
    shutil.copytree(reference.out, out / "checkpoints" / "checks" / "shuffled")
    user_files = [
        out / name for name in ("checks.csv", "checkpoints/mine.jsonl.gz", "figures/mine.png")
    ]
    for path in user_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    completed.run_spec("seed=2", "iterations=1", overwrite=True)
    assert len(completed.pop_calls()) == 4
    assert all(path.read_text() == "mine" for path in user_files)
    assert not (out / "checkpoints" / "checks").exists()
    assert not (out / "checkpoints" / reference.list_checkpoints()[0].name).exists()


def test_stale_lock_and_temporary_files_are_removed(completed, reference, monkeypatch):
    monkeypatch.setattr(layout, "LEASE_SECONDS", 0.2)
    (completed.out / layout.LOCK_NAME).write_text(f"another-node {os.getpid()} 0")  # as in 0.1.0
    old, recent = (completed.out / f".metrics.csv.{digit * 12}.tmp" for digit in "01")
    old.touch(), recent.touch()
    os.utime(old, (0, 0))
    completed.run_spec()
    assert completed.read_file() == reference.read_file()
    assert [path.name for path in completed.out.glob(".*")] == [recent.name]


@pytest.mark.parametrize(("host", "lease_seconds"), [(None, 3600.0), ("another-node", 0.3)])
def test_lock_of_a_killed_job_is_taken_over(tmp_path, monkeypatch, host, lease_seconds):
    monkeypatch.setattr(layout, "LEASE_SECONDS", lease_seconds)
    script = (
        "import filelock, os, sys\n"
        f"lease = filelock.SoftFileLease(sys.argv[1], lease_duration={lease_seconds})\n"
        "lease.acquire()\nos._exit(0)"
    )
    path = tmp_path / layout.LOCK_NAME
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert socket.gethostname() in path.read_text()
    path.write_text(path.read_text().replace(socket.gethostname(), host or socket.gethostname()))
    with ResultDirectory(tmp_path).hold_lock():
        assert str(os.getpid()) in path.read_text()
    assert not list(tmp_path.iterdir())


def test_lock_is_exclusive(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def increment_counter():
        for _ in range(20):
            with ResultDirectory(tmp_path).hold_lock():
                counter.write_text(str(int(counter.read_text()) + 1))

    threads = [threading.Thread(target=increment_counter) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counter.read_text() == "80"


@pytest.fixture
def make_read_only(monkeypatch):
    """Permissions do not bind root, so the first write of any command is mocked to fail."""

    def raise_read_only(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    return lambda: monkeypatch.setattr(layout.SoftFileLease, "acquire", raise_read_only)


def test_a_read_only_directory_is_explained(completed, cli, make_read_only):
    before = read_tree(completed.out)
    make_read_only()
    result = cli("run", completed.spec, "--out", completed.out, "--iterations", 4)
    assert result.status == 1
    assert "cannot write there: Read-only file system" in result.err
    assert read_tree(completed.out) == before


def test_ranking_a_read_only_unfinished_run_logs_a_notice(completed, cli, make_read_only):
    manifest = completed.out / "run.json"
    manifest.write_text(manifest.read_text().replace('"complete": true', '"complete": false'))
    make_read_only()
    result = cli("rank", completed.out)
    assert result.status == 0
    assert "cannot be brought up to date" in result.err


def test_a_dry_run_estimates_and_writes_nothing(fixture, cli):
    arguments = ("--iterations", 100_000, "--shard", "2/8", "--jobs", 2, "--dry-run")
    result = cli("run", fixture.spec, "--out", fixture.out, *arguments)
    assert result.status == 0
    assert "= 1,200,000 model fits" in result.out
    assert "Shard 2/8: 150,000 model fits in 50,000 work items" in result.out
    assert "Time per shard: about" in result.out
    assert "Memory per shard: about" in result.out
    assert 1 <= len(fixture.pop_calls()) <= 12
    assert not fixture.out.exists()


def test_a_dry_run_counts_only_what_is_missing(completed, cli):
    before = read_tree(completed.out)
    result = cli("run", completed.spec, "--out", completed.out, "--dry-run")
    assert "To compute: 0 model fits" in result.out
    assert read_tree(completed.out) == before
