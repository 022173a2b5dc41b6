"""Each workflow as a command and as a Python function on DataFrames, on 300 and 10,000 samples.

python -m benchmarks.bench_workflows [PATTERN]
"""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import normbench
from benchmarks.bench_scale import TAXON_COUNT, write_inputs
from benchmarks.harness import make_timer, print_table, run_command
from normbench.errors import collect_notices

SAMPLE_COUNTS = 300, 10_000
_LABELS = {"outcome": "group", "study": "study", "subject": "none"}

Job = tuple[str, list[str], Callable[[], object]]


def iter_jobs(sample_count: int) -> Iterator[Job]:
    """A name, the command's arguments, and the equivalent call. Later jobs read earlier output."""
    table, samples = f"counts{sample_count}.tsv", f"samples{sample_count}.tsv"
    counts, metadata = normbench.read_table(table), pd.read_csv(samples, sep="\t", index_col=0)

    def make_job(name: str, command: str, flags: str = "", **options: Any) -> Job:
        function = getattr(normbench, command.replace(" ", "_"))
        arguments = [*command.split(), table, "--metadata", samples, *flags.split()]
        arguments += [f"--{key}={value}" for key, value in options.items()]
        if command == "compare":
            options["overrides"] = re.findall(r"--set (\S+)", flags)
        return name, arguments, partial(function, counts, metadata, **options)

    run, model = f"run{sample_count}", f"model{sample_count}.nbm"
    flags = f"--set classifier.trees=100 --out {run} --overwrite"
    yield make_job("compare", "compare", flags, methods="tss,log@ensemble,log@lasso", **_LABELS)
    train = ["train", f"--from={run}", "--method=log@ensemble", f"--out={model}"]
    yield "train", train, partial(normbench.train, run, "log@ensemble")
    for name, method in (("predict", "predict"), ("normalize", "normalize_table")):
        yield (
            f"{name} --model",
            [name, table, f"--model={model}"],
            lambda method=method: getattr(normbench.load_model(model), method)(counts),
        )
    for method in ("sample_rank", "mmuphin", "plsda_batch"):
        batch = {} if method == "sample_rank" else {"batch": "study"}
        yield make_job(f"normalize --method {method}", "normalize", method=method, **batch)
    for test in ("thinned_lm", "linda", "ancombc", "ancom", "rdb", "edger"):
        options = _LABELS | {"test": test, "study": "study" if test == "thinned_lm" else "none"}
        yield make_job(f"test differential --test {test}", "test differential", **options)
    yield make_job("test differential --report", "test differential", report="report", **_LABELS)
    yield make_job("test association", "test association", method="clr", **_LABELS)
    yield make_job("inspect --method bmc", "inspect", method="bmc", **_LABELS)
    options = _LABELS | {"task": "differential", "iterations": 1, "study": "none"}
    yield make_job("compare --task differential", "compare", "--out tests --overwrite", **options)


def iter_rows(pattern: str) -> Iterator[list[object]]:
    for small, large in zip(*map(iter_jobs, SAMPLE_COUNTS), strict=True):
        if re.search(pattern, small[0]):
            run_command(*small[1])  # compiles the kernels
            small[2]()  # loads them
            jobs = [job for x in (small, large) for job in (partial(run_command, *x[1]), x[2])]
            yield [f"`{small[0]}`", *(make_timer(job)() for job in jobs)]


def main(pattern: str = "") -> None:
    with tempfile.TemporaryDirectory() as directory, chdir(directory), collect_notices():
        for sample_count in SAMPLE_COUNTS:
            write_inputs(Path(), sample_count)
        header = [f"{name}, {n:,}" for n in SAMPLE_COUNTS for name in ("command", "Python")]
        title = f"Seconds by the number of samples, with {TAXON_COUNT:,} taxa"
        print_table(title, ["workflow", *header], iter_rows(pattern))


if __name__ == "__main__":
    main(*sys.argv[1:])
