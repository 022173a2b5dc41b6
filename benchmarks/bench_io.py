"""Reading and writing a large TSV beside pandas."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow

from benchmarks.harness import make_sparse_counts, make_timer, print_table, time_interleaved
from normbench.data.table import Table
from normbench.io import load_table, write_table

TABLES = (  # taxa, kind, density, are samples in rows
    (2_000, "counts", 0.1, False),
    (2_000, "proportions", 0.1, False),
    (20_000, "counts", 0.1, False),
    (20_000, "counts", 0.1, True),
    (20_000, "proportions", 0.1, False),
    (2_000, "counts", 0.9, False),
    (2_000, "proportions", 0.9, False),
)


def iter_rows(directory: Path, sample_count: int = 2_000) -> Iterator[list[object]]:
    for taxa, kind, density, is_transposed in TABLES:
        values = make_sparse_counts(taxa, sample_count, density)
        values = values.astype(int) if kind == "counts" else values / values.sum(axis=0)
        frame = pd.DataFrame(values).add_prefix("s").add_prefix("t", axis=0)
        frame = frame.T if is_transposed else frame
        table = Table(frame.to_numpy(float).copy(), tuple(frame.index), tuple(frame.columns))
        path = directory / "table.tsv"
        read = partial(load_table, path, samples_in_rows=is_transposed)
        jobs: dict[str, tuple[Callable[[], object], ...]] = {
            "write": (partial(write_table, table, path), partial(frame.to_csv, path, sep="\t")),
            "read": (read, partial(pd.read_csv, path, sep="\t", index_col=0)),
        }
        for job, (normbench_job, pandas_job) in jobs.items():
            timers = {"pandas": make_timer(pandas_job), "normbench": make_timer(normbench_job)}
            pandas_seconds, seconds = time_interleaved(
                timers, rounds=3 if job == "read" else 1
            ).values()
            yield [
                "{} {:,} x {:,} {}, {:.0%} zeros".format(job, *frame.shape, kind, 1 - density),
                seconds,
                pandas_seconds,
                pandas_seconds / seconds,
            ]


def main() -> None:
    pyarrow.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            "TSV files: seconds",
            ["job", "normbench", "pandas", "speedup"],
            iter_rows(Path(directory)),
        )
