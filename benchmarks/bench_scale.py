"""Commands on many samples: time, peak memory, and one thread against two.

python -m benchmarks.bench_scale [SCALE] [PATTERN]
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import print_table

TAXON_COUNT, STUDY_COUNT = 1000, 10
SMALL, MEDIUM, LARGE = 2000, 6000, 20_000
ASSOCIATION = "test association --outcome group"
POOLED = "--study none --subject none"
DIFFERENTIAL = f"test differential --outcome group {POOLED}"

Row = tuple[object, ...]

# A command, the sizes that it runs at with two threads, and the one at which it also runs with one.
COMMANDS = [
    (f"{ASSOCIATION} --method clr {POOLED}", (SMALL, MEDIUM, LARGE), MEDIUM),
    (
        f"{ASSOCIATION} --method tss --distance bray --adjust age {POOLED}",
        (SMALL, MEDIUM, LARGE),
        LARGE,
    ),
    (
        f"{ASSOCIATION} --method tss --distance manhattan --study study --subject person",
        (SMALL, MEDIUM),
        MEDIUM,
    ),
    ("inspect --study study", (SMALL, MEDIUM, LARGE), LARGE),
    ("inspect --study study --outcome group --subject none --method bmc,fsqn", (MEDIUM,), MEDIUM),
    ("normalize --method gmpr", (SMALL, MEDIUM, LARGE), MEDIUM),
    (DIFFERENTIAL, (LARGE,), LARGE),
    (f"{DIFFERENTIAL} --test edger", (LARGE,), LARGE),
]


def write_inputs(directory: Path, sample_count: int) -> None:
    """Simulate counts with about 88% zeros, latent gradients, studies and paired samples."""
    rng, index = np.random.default_rng(1), np.arange(sample_count)
    studies = index // 2 % STUDY_COUNT
    loadings = rng.normal(size=(TAXON_COUNT, 20)) / np.arange(1, 21) ** 0.7
    logs = loadings @ rng.normal(size=(20, sample_count))
    logs += rng.normal(0, 0.4, (TAXON_COUNT, STUDY_COUNT))[:, studies]
    logs += rng.normal(-5.5, 3, (TAXON_COUNT, 1)) + rng.normal(0, 2, logs.shape)
    logs[:5] = rng.normal(4, 1, (5, sample_count))
    samples = [f"s{sample}" for sample in index]
    taxa = [f"t{taxon}" for taxon in range(TAXON_COUNT)]
    counts = pd.DataFrame(rng.poisson(np.exp(logs.clip(max=9))), taxa, samples)
    counts.to_csv(directory / f"counts{sample_count}.tsv", sep="\t", index_label="taxon")
    columns = {
        "group": np.where(index % 2, "case", "control"),
        "study": [f"study{study}" for study in studies],
        "person": [f"p{sample // 2}" for sample in index],
        "age": rng.normal(50, 10, sample_count).round(1),
    }
    path = directory / f"samples{sample_count}.tsv"
    pd.DataFrame(columns, samples).to_csv(path, sep="\t", index_label="sample")


def run_command(
    directory: Path, command: str, sample_count: int, job_count: int
) -> tuple[float, float, bytes]:
    """Return the seconds, the peak resident memory in GB, and the output."""
    inputs = [f"counts{sample_count}.tsv", "--metadata", f"samples{sample_count}.tsv"]
    arguments = [*shlex.split(command), *inputs, "--jobs", str(job_count)]
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", "normbench", *arguments],
            cwd=directory,
            stdout=output,
            stderr=errors,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command}: {errors.read().decode()}")
        return seconds, usage.ru_maxrss * 1024 / 1e9, output.read()


def generate_rows(directory: Path, scale: float, pattern: str) -> Iterator[Row]:
    for command, sizes, compared_size in COMMANDS:
        if pattern not in command:
            continue
        run_command(directory, command, int(SMALL * scale), 2)  # compiles the kernels
        for size in sizes:
            seconds, gigabytes, output = run_command(directory, command, int(size * scale), 2)
            comparison: Row = ("", "")
            if size == compared_size:
                serial_seconds, _, expected = run_command(directory, command, int(size * scale), 1)
                if output != expected:
                    raise RuntimeError(f"{command}: the output depends on --jobs")
                comparison = (serial_seconds, serial_seconds / seconds)
            yield f"`{command}`", int(size * scale), seconds, gigabytes, *comparison


def main(scale: float = 1.0, pattern: str = "") -> None:
    header = ("command", "samples", "2 threads (s)", "peak GB", "1 thread (s)", "speedup")
    with tempfile.TemporaryDirectory() as name:
        sizes = [int(size * scale) for size in (SMALL, MEDIUM, LARGE)]
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
            list(pool.map(write_inputs, [Path(name)] * len(sizes), sizes))
        title = f"Many samples, {TAXON_COUNT:,} taxa; outputs are identical for both thread counts"
        print_table(title, header, generate_rows(Path(name), scale, pattern))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:2]), *sys.argv[2:3])
