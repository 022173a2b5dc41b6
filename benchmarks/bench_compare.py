"""The CPU time of `compare` with its defaults, against release 0.1.0 with its own.

python -m benchmarks.bench_compare [PROBLEM...]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import get_external_path, print_table

ROOT = Path(__file__).parents[1]
RELEASE_COMMIT = "795f207"
PROBLEMS = ("adenoma", "ibd4", "crc10")


def measure_compare(source: Path, problem: str, *options: str) -> tuple[float, float]:
    """The CPU seconds of all its processes, and the elapsed ones."""
    data, start = get_external_path("data", "atlas", problem), time.perf_counter()
    command = [sys.executable, "-m", "normbench", "compare", data / "counts.tsv.gz", *options]
    command += ["--metadata", data / "samples.tsv", "--outcome", "outcome", "--study", "study"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"PYTHONPATH": str(source)}
        subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return cpu_seconds, time.perf_counter() - start


def iter_rows(release: Path, problems: Sequence[str]) -> Iterator[list[object]]:
    for source in (release, ROOT):  # compiles the kernels
        measure_compare(source, PROBLEMS[0], "--set", "classifier.trees=1")
    for problem in problems:
        release_seconds = measure_compare(release, problem)[0]
        cpu_seconds, seconds = measure_compare(ROOT, problem)
        yield [problem, seconds, cpu_seconds, release_seconds, cpu_seconds / release_seconds]


def main(*problems: str) -> None:
    if get_external_path():
        with tempfile.TemporaryDirectory() as release:
            command = ["git", "-C", ROOT, "archive", RELEASE_COMMIT]
            archive = subprocess.run(command, check=True, capture_output=True).stdout
            subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
            header = ("problem", "elapsed", "CPU", "CPU of 0.1.0", "ratio")
            print_table("compare: seconds", header, iter_rows(Path(release), problems or PROBLEMS))


if __name__ == "__main__":
    main(*sys.argv[1:])
