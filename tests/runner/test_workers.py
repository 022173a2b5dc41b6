"""Failures, crashes and signals, with real processes."""

import os
import random
import re
import resource
import signal
import time

import pandas as pd
import psutil
import pytest

from normbench.parallel import resolve_job_count


def have_exited(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


def count_calls(fixture):
    calls = fixture.directory / "calls"
    return len(calls.read_text().splitlines()) if calls.exists() else 0


def test_two_jobs_give_the_same_bytes_on_one_thread_each(fixture, reference, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    fixture.run_spec(jobs=2)
    assert fixture.read_file() == reference.read_file()
    calls = fixture.pop_calls()
    assert len({process for process, _ in calls}) == 2
    assert {threads for _, threads in calls} == {1}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_the_default_jobs_follow_cpu_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert resolve_job_count(None) == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_failed_cell_is_recorded_and_then_retried(fixture, reference, cli):
    fixture.set_mode("raise")
    result = cli("run", fixture.spec, "--out", fixture.out, "--jobs", 1)
    assert result.status == 1
    assert "1 model fit failed" in result.err
    assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d tiny: 36 model fits", result.err)
    assert all(text in result.out for text in ("tss", "bmc", str(fixture.out)))
    assert fixture.read_file("failures.csv").endswith(
        b"\n0,1.02,1,probe,failed,probe failed: RuntimeError: no luck\n"
    )
    assert (fixture.out / "ranks.csv").exists()
    assert "1 failed" in cli("status", fixture.out).out
    fixture.pop_calls()
    fixture.set_mode("")
    assert fixture.run_spec().failed_count == 0
    assert len(fixture.pop_calls()) == 1
    assert fixture.read_file() == reference.read_file()


def test_a_skip_is_no_failure_and_is_not_retried(fixture):
    fixture.set_mode("skip")
    assert fixture.run_spec("iterations=1").failed_count == 0
    fixture.run_spec("iterations=1")
    assert len(fixture.pop_calls()) == 4
    assert fixture.read_file("failures.csv").count(b"probe,skipped,not for these") == 4


def test_a_dead_worker_is_replaced(fixture, reference):
    fixture.set_mode("die once")
    assert fixture.run_spec().failed_count == 0
    assert fixture.read_file() == reference.read_file()


def test_only_the_method_that_keeps_killing_its_worker_fails(fixture, reference):
    fixture.set_mode("die")
    assert fixture.run_spec().failed_count == 1
    [failure] = pd.read_csv(fixture.out / "failures.csv").itertuples()
    assert failure.method == "probe"
    assert "kept killing its worker" in failure.reason
    expected = [r for r in reference.read_file().splitlines() if b"0,1.02,1,probe" not in r]
    assert fixture.read_file().splitlines() == expected


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_an_interruption_keeps_what_is_finished(fixture, send, number):
    fixture.set_mode("hang")
    # A test runner in the background ignores Ctrl-C, and its children would inherit that.
    run = fixture.start_run(
        "--jobs", 1, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    fixture.wait_until(lambda: count_calls(fixture) == 4)
    descendants = run.children(recursive=True)
    send(run.pid, number)
    _, err = run.communicate(timeout=120)
    assert (run.returncode, "Traceback" in err) == (130, False)
    assert fixture.count_done_cells() == 3 * 3
    fixture.wait_until(lambda: have_exited(descendants))


def test_killed_runs_resume_to_the_same_bytes(fixture, reference):
    """Set NORMBENCH_KILLS for a longer trial."""
    rng = random.Random(0)
    fixture.set_mode("slow")
    for _ in range(int(os.environ.get("NORMBENCH_KILLS", 2))):
        fixture.pop_calls()
        run = fixture.start_run("--jobs", 1)
        fixture.wait_until(lambda run=run: count_calls(fixture) >= 2 or run.poll() is not None)
        time.sleep(rng.uniform(0, 1))
        if run.poll() is None:
            descendants = run.children(recursive=True)
            run.kill()
            fixture.wait_until(lambda descendants=descendants: have_exited(descendants))
    assert fixture.count_done_cells() > 0
    fixture.set_mode("")
    fixture.run_spec()
    assert fixture.read_file() == reference.read_file()


def test_a_full_disk_damages_nothing(completed, reference):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    run = completed.start_run("--iterations", 12, "--jobs", 1, preexec_fn=limit_file_size)
    _, err = run.communicate(timeout=300)
    assert (run.returncode, "cannot write there" in err, "Traceback" in err) == (1, True, False)
    assert completed.read_file() == reference.read_file()
    assert not list(completed.out.rglob(".*"))
    completed.pop_calls()
    completed.run_spec()
    assert (completed.pop_calls(), completed.read_file()) == ([], reference.read_file())


def test_a_run_stops_when_another_overwrites_its_directory(fixture):
    fixture.set_mode("slow")
    first = fixture.start_run("--jobs", 1, "--iterations", 1000)
    fixture.wait_until(lambda: count_calls(fixture))
    fixture.run_spec("seed=2", "methods=[tss]", "iterations=1", overwrite=True)
    second = fixture.read_file()
    _, err = first.communicate(timeout=120)
    assert (first.returncode, "overwritten by another run" in err) == (1, True)
    fixture.run_spec("seed=2", "methods=[tss]", "iterations=1")
    assert fixture.read_file() == second
