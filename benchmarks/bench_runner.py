"""The runner: what a second job gains, what it costs itself, and a run of a million cells."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import make_timer, measure_peak_megabytes, print_table

SCENARIO = Path(__file__).parents[1] / "configs" / "scenario2.yaml"
RUN = [sys.executable, "-m", "normbench", "run", str(SCENARIO)]
MILLION = ["--iterations", "2900"]  # x 15 grid points x 23 methods

# The real runner, ranking and report around work items that cost nothing.
STUB_RUN = """import sys, numpy, normbench.spec as s
from normbench.workflows.run import run_spec
from normbench.tasks.base import CellResult
from normbench.tasks.prediction import Prediction
from normbench.scenarios.heterogeneity import BatchEffect

class NoData(BatchEffect):
    def make_data(self, point, iteration): pass

class NoModel(Prediction):
    def score(self, data, methods):
        names, rng = [metric.name for metric in self.metrics], numpy.random.default_rng()
        values = lambda: dict(zip(names, rng.random(len(names)).tolist()))
        return {method.label: [CellResult({}, values())] for method in methods}

s.SCENARIOS["batch"], s.TASKS["prediction"] = "__main__:NoData", "__main__:NoModel"
spec = s.load_spec(sys.argv[1], iterations=2900)
run_spec(spec, sys.argv[2], jobs=2)"""


def time_run(*arguments: object) -> float:
    command = [*RUN, *map(str, arguments)]
    return make_timer(partial(subprocess.run, command, check=True, capture_output=True))()


def main(iterations: int = 10) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        planning = time_run(*MILLION, "--dry-run", "--out", directory / "none")  # also compiles
        serial, parallel = (
            time_run("--iterations", iterations, "--jobs", jobs, "--out", directory / str(jobs))
            for jobs in (1, 2)
        )
        scoring = json.loads((directory / "1" / "run.json").read_text())["cpu_seconds"]
        command = [sys.executable, "-c", STUB_RUN, SCENARIO, directory / "million"]
        megabytes = measure_peak_megabytes(command)
    rows = [
        ("1 job, the whole command (s)", serial),
        ("2 jobs (s)", parallel),
        ("speedup", serial / parallel),
        ("overhead with 1 job: start, checkpoints, report (%)", 100 * (1 - scoring / serial)),
        ("--dry-run of a million cells (s)", planning),
        ("peak memory of a million cells, report included (MB)", megabytes),
    ]
    print_table(f"Scenario 2, {iterations} iterations", ["measure", "value"], rows)
