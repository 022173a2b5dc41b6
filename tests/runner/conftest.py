import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from normbench.runner.status import get_status
from normbench.spec import load_spec
from normbench.workflows import run as workflow

SPEC = {
    "name": "tiny",
    "scenario": "population",
    "iterations": 3,
    "methods": ["tss", "bmc", "probe"],
    "plugins": ["probe.py"],
    "grid": {"ep": [0, 0.2], "ed": [1.02, 1.06]},
    "simulation": {"controls": 8, "cases": 8},
    "classifier": "logistic",
}

# Logs each item that it scores, and injects the fault that the file `mode` beside it names.
PROBE = """
import os, time
from pathlib import Path

import threadpoolctl

from normbench import Method, NotApplicable


class Probe(Method):
    name = "probe"
    pair_mode = "learned"

    def fit(self, data):
        directory = Path(os.environ["PROBE_DIRECTORY"])
        threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        with (directory / "calls").open("a") as calls:
            print(os.getpid(), threads, file=calls)
        mode = (directory / "mode").read_text()
        is_target = data.name == "TARGET"
        if mode == "raise" and is_target:
            raise RuntimeError("no\\nluck")
        if mode == "skip":
            raise NotApplicable("not for these")
        if mode == "die once":
            (directory / "mode").write_text("")
        if mode == "die once" or (mode == "die" and is_target):
            os.kill(os.getpid(), 9)
        if mode == "slow":
            time.sleep(0.4)
        if mode == "hang" and len((directory / "calls").read_text().splitlines()) > 3:
            time.sleep(600)

    def transform(self, data, model):
        return (data.values / data.totals) ** 0.5
"""


class RunFixture:
    """A directory with a tiny spec, and ways to run it."""

    def __init__(self, directory):
        self.directory = directory
        self.spec = directory / "tiny.yaml"
        self.out = directory / "out"
        self.spec.write_text(yaml.safe_dump(SPEC, sort_keys=False))
        self.set_mode("")
        self.processes = []
        (directory / "probe.py").write_text(PROBE.replace("TARGET", "train_ep0_ed1.02_i1"))

    def set_mode(self, mode):
        (self.directory / "mode").write_text(mode)

    def pop_calls(self):
        """The (process, BLAS threads) of each item that the probe saw since the last call."""
        path = self.directory / "calls"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return [tuple(map(int, line.split())) for line in lines]

    def run_spec(self, *overrides, jobs=1, **options):
        """Run without the report, which takes most of a tiny run's time."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(workflow.rank, "write_evaluation", lambda *_: None)
            spec = load_spec(self.spec, overrides)
            return workflow.run_spec(spec, self.out, jobs=jobs, **options)

    def read_file(self, name="metrics.csv"):
        return (self.out / name).read_bytes()

    def list_checkpoints(self):
        return sorted(self.out.glob("checkpoints/*.jsonl.gz"))

    def count_done_cells(self):
        return get_status(self.out).manifest.cells_done if (self.out / "run.json").exists() else 0

    def spawn_module(self, *arguments, **options):
        process = psutil.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            cwd=self.directory,
            text=True,
            **{"stderr": subprocess.PIPE} | options,
        )
        self.processes.append(process)
        return process

    def start_run(self, *arguments, **options):
        return self.spawn_module(
            "normbench", "run", self.spec, "--out", self.out, *arguments, **options
        )

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, 9)
            process.communicate()

    @staticmethod
    def wait_until(condition, timeout=300):
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.05)
        return result


@pytest.fixture
def fixture(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE_DIRECTORY", str(tmp_path))
    fixture = RunFixture(tmp_path)
    yield fixture
    fixture.close()


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The result directory of the tiny spec, run once without interruption."""
    fixture = RunFixture(tmp_path_factory.mktemp("undisturbed"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBE_DIRECTORY", str(fixture.directory))
        fixture.run_spec()
    return fixture


@pytest.fixture
def completed(fixture, reference):
    """A fixture whose run is complete."""
    shutil.copytree(reference.out, fixture.out)
    return fixture


@pytest.fixture(scope="session")
def stored_run():
    return Path(__file__).parent / "format-1"
