"""A real Dask cluster, on the loopback interface only."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

distributed = pytest.importorskip("distributed")

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def start_scheduler(fixture):
    record = fixture.directory / "scheduler.json"
    arguments = ("scheduler", *PRIVATE, "--port", 0, "--scheduler-file", record)
    process = fixture.spawn_module("dask", *arguments, stderr=subprocess.DEVNULL)
    fixture.wait_until(lambda: record.exists() and record.read_text().rstrip().endswith("}"))
    return process, json.loads(record.read_text())["address"]


def start_worker(fixture, address, *options):
    arguments = ("worker", address, *PRIVATE, "--nthreads", 1, "--no-nanny", *options)
    return fixture.spawn_module(
        "dask", *arguments, "--local-directory", fixture.directory, stderr=subprocess.DEVNULL
    )


def wait_for_worker(address, worker_count):
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(worker_count, timeout=300)


def test_paused_and_lost_workers_give_the_same_bytes(fixture, reference, cli, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    fixture.set_mode("slow")
    scheduler, address = start_scheduler(fixture)
    # A worker over its memory limit is paused at once. It stays in the cluster from here on.
    start_worker(fixture, address, "--memory-limit", "10MB")
    with monkeypatch.context() as patch:
        patch.setattr("normbench.runner.cluster._PAUSE_TIMEOUT_SECONDS", 0.1)
        patch.setattr("normbench.runner.cluster._POLL_SECONDS", 0.2)
        result = cli("run", fixture.spec, "--out", fixture.out, "--scheduler", address)
    assert (result.status, "paused every worker" in result.err) == (1, True)
    fixture.pop_calls()

    first_worker = start_worker(fixture, address)
    wait_for_worker(address, 1)  # paused ones are not counted
    calls = []

    def has_computed(worker, items):
        calls.extend(fixture.pop_calls())
        return [process for process, _ in calls].count(worker.pid) >= items

    def replace_worker():
        fixture.wait_until(lambda: has_computed(first_worker, 3))
        first_worker.kill()
        (fixture.directory / "probe.py").rename(
            fixture.directory / "hidden"
        )  # workers read no input file
        return start_worker(fixture, address)

    with ThreadPoolExecutor(1) as background:
        replacement = background.submit(replace_worker)
        assert fixture.run_spec(scheduler=address).failed_count == 0
    assert has_computed(replacement.result(), 1)
    assert {threads for _, threads in calls} == {1}
    assert fixture.read_file() == reference.read_file()

    def stop_scheduler():
        fixture.wait_until(lambda: has_computed(replacement.result(), 3))
        scheduler.kill()

    (fixture.directory / "hidden").rename(fixture.directory / "probe.py")
    calls.clear()
    with ThreadPoolExecutor(1) as background:
        background.submit(stop_scheduler)
        result = cli(
            "run", fixture.spec, "--out", fixture.out, "--iterations", 99, "--scheduler", address
        )
    assert (result.status, "has gone" in result.err) == (1, True)
    assert fixture.count_done_cells() > 36


def test_work_item_queued_on_a_paused_worker_is_resubmitted(fixture, monkeypatch):
    from normbench.runner import cluster

    def set_paused(dask_worker):
        dask_worker.status = distributed.core.Status.paused

    context = SimpleNamespace(serialize=bytes, compute_record=str.encode)
    monkeypatch.setattr(cluster.WorkerContext, "deserialize", lambda _: context)
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.05)
    options = {"processes": False, "memory_limit": 0, "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
        closing(cluster.ClusterPool(local.scheduler_address)) as pool,
    ):
        pool.start(context)
        [worker] = local.workers.values()
        worker.state.running = False  # it has paused, and the scheduler does not know yet
        pool.submit("item")
        fixture.wait_until(lambda: worker.state.ready)
        client.run(set_paused)
        local.scale(2)
        assert fixture.wait_until(lambda: pool.collect_replies(0.05), 30) == [("item", b"item")]


def test_no_scheduler_is_a_clear_error(fixture, cli, monkeypatch):
    monkeypatch.setattr("normbench.runner.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:  # ours, and not listening
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        result = cli("run", fixture.spec, "--out", fixture.out, "--scheduler", address)
    assert (result.status, "dask scheduler" in result.err, fixture.out.exists()) == (2, True, False)


def test_a_missing_extra_is_a_clear_error(fixture, cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "normbench.runner.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = cli("run", fixture.spec, "--out", fixture.out, "--scheduler", "unused")
    assert (result.status, "normbench[dask]" in result.err, fixture.out.exists()) == (
        2,
        True,
        False,
    )
