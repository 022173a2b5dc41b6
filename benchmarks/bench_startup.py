"""Start-up time, and compilation time on first use."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import Timer, make_timer, print_table, time_interleaved

SMALL_TABLE = Path(__file__).parents[1] / "tests" / "cases" / "sample-ids" / "counts.tsv"
COMPILE = """import normbench.models.classifiers, normbench.pipeline
normbench.models.classifiers.Classifier().make_model().compile_kernels()
for chain in normbench.pipeline.expand_methods(["all"]): chain.compile_kernels()"""


def make_python_timer(*arguments: object, **variables: str) -> Timer:
    command, env = [sys.executable, *map(str, arguments)], os.environ | variables
    return make_timer(partial(subprocess.run, command, env=env, check=True, capture_output=True))


def main() -> None:
    timers = {
        "import pandas": make_python_timer("-c", "import pandas"),
        "--help": make_python_timer("-m", "normbench", "--help"),
        "normalize --method tss": make_python_timer(
            "-m", "normbench", "normalize", SMALL_TABLE, "--method", "tss"
        ),
    }
    seconds = time_interleaved(timers, rounds=7)
    rows = (
        [name, elapsed, elapsed / seconds["import pandas"]] for name, elapsed in seconds.items()
    )
    print_table("Start-up", ["command", "seconds", "relative to importing pandas"], rows)
    with tempfile.TemporaryDirectory() as cache:
        timer = make_python_timer("-c", COMPILE, NUMBA_CACHE_DIR=cache)
        rows = ([which, timer()] for which in ("first", "second"))
        print_table("Compiling the forest and every method", ["run", "seconds"], rows)
