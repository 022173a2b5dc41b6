"""Side-by-side timing, shared by all benchmarks."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.data.table import Floats

Timer = Callable[[], float]
"""Runs the workload once and returns the elapsed seconds."""


def make_timer(workload: Callable[[], object]) -> Timer:
    def measure_seconds() -> float:
        start = time.perf_counter()
        workload()
        return time.perf_counter() - start

    return measure_seconds


def time_interleaved(timers: Mapping[str, Timer], rounds: int = 3) -> dict[str, float]:
    """Return each timer's minimum, alternating the timers so that clock drift affects all."""
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            times[name].append(timer())
    return {name: min(seconds) for name, seconds in times.items()}


def run_command(*arguments: object) -> None:
    """Run `normbench` in a new process."""
    command = [sys.executable, "-m", "normbench", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True)
    if result.returncode:
        raise RuntimeError(f"{arguments}: {result.stderr.decode()}")


def run_rscript(code: str, *arguments: object) -> str:
    """Run R code and return what it prints."""
    command = ["Rscript", "-e", code, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@cache
def has_r(package: str) -> bool:
    if shutil.which("Rscript") is None:
        return False
    return run_rscript(f'cat(nzchar(system.file(package = "{package}")))') == "TRUE"


def get_external_path(*parts: str) -> Path | None:
    """A path under NORMBENCH_TEST_DATA, or None where that is not set."""
    directory = os.environ.get("NORMBENCH_TEST_DATA")
    return Path(directory, *parts) if directory else None


def measure_peak_megabytes(command: Sequence[object]) -> float:
    """The peak resident memory of a command."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage.ru_maxrss / 1024


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, row by row. None is an absent peer."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_format_cell, row))} |", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "absent" if value is None else str(value)


def evaluate_in_r(code: str, **matrices: NDArray[Any]) -> list[float]:
    """Run R code that sees these matrices by name, and return the numbers that it prints.

    R times itself, so its start-up and reading the matrices do not count.
    """
    with tempfile.TemporaryDirectory() as directory:
        lines = []
        for name, matrix in matrices.items():
            np.asarray(matrix, float).tofile(path := Path(directory, name))
            values = f'readBin("{path}", "double", {matrix.size})'
            lines.append(f"{name} <- matrix({values}, {len(matrix)}, byrow = TRUE)")
        Path(directory, "script.R").write_text("\n".join([*lines, code]))
        output = run_rscript("source(commandArgs(TRUE))", Path(directory, "script.R"))
    return list(map(float, output.splitlines()[-1].split()))


def make_r_timer(
    package: str, workload: str, setup: str = "", **matrices: NDArray[Any]
) -> Timer | None:
    """None where the package is absent. The first call, which loads code, is not timed."""
    code = f"""suppressMessages(library({package})); {setup}
        once <- function() {{ t0 <- Sys.time(); {workload}; as.numeric(Sys.time() - t0, "secs") }}
        seconds <- once(); if (seconds < 2) seconds <- once(); cat("\\n", seconds)"""
    return (lambda: evaluate_in_r(code, **matrices)[0]) if has_r(package) else None


def make_sparse_counts(taxa: int, samples: int, density: float) -> Floats:
    """Simulate a few common taxa and many rare ones, each present in at least one sample."""
    rng = np.random.default_rng(1)
    prevalence = rng.random((taxa, 1)) ** (1 / density - 1)
    present = rng.random((taxa, samples)) < prevalence
    present[np.arange(taxa), rng.integers(samples, size=taxa)] = True
    return np.ceil(rng.lognormal(2, 2, (taxa, samples))) * present
