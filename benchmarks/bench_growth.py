"""What ten times the samples, taxa or iterations costs, from Python and from the command line."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import normbench
from benchmarks.harness import (
    make_sparse_counts,
    make_timer,
    print_table,
    run_command,
    time_interleaved,
)
from normbench.errors import collect_notices
from normbench.memo import clear_caches

SHAPES = (1000, 200), (1000, 2000), (10_000, 200)  # taxa, samples
METHODS = "tss", "tmm", "css", "gmpr", "rsim", "blom", "vst", "combat", "conqur"


def make_counts(taxa: int, samples: int) -> pd.DataFrame:
    return (
        pd.DataFrame(make_sparse_counts(taxa, samples, 0.1).T)
        .add_prefix("t")
        .add_prefix("s", axis=0)
    )


def normalize(method: str, counts: pd.DataFrame) -> None:
    clear_caches()
    normbench.Normalizer(method).fit_transform(counts, batch=np.arange(len(counts)) % 2)


def fit_forest(counts: pd.DataFrame) -> None:
    normbench.ForestClassifier(random_state=0).fit(counts, np.arange(len(counts)) % 2)


def measure_row(name: str, jobs: list[Callable[[], object]]) -> list[object]:
    first, *others = time_interleaved(
        {str(n): make_timer(job) for n, job in enumerate(jobs)}, 2
    ).values()
    return [name, first, *(seconds / first for seconds in others)]


def iter_rows(directory: Path) -> Iterator[list[object]]:
    frames = [make_counts(*shape) for shape in SHAPES]
    for method in METHODS:
        yield measure_row(
            f'Normalizer("{method}")', [partial(normalize, method, f) for f in frames]
        )
    yield measure_row("ForestClassifier", [partial(fit_forest, counts) for counts in frames])
    paths = [directory / f"{number}.tsv" for number in range(len(frames))]
    for counts, path in zip(frames, paths, strict=True):
        counts.T.to_csv(path, sep="\t")
    jobs = [partial(run_command, "normalize", path, "--method", "tmm+log") for path in paths]
    yield measure_row("normalize --method tmm+log", jobs)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, collect_notices():
        header = ["job", "seconds", "x with 10 times the samples", "x with 10 times the taxa"]
        print_table("From 1,000 taxa x 200 samples", header, iter_rows(Path(directory)))
        spec = Path(__file__).parents[1] / "configs" / "quickstart.yaml"
        run = partial(
            run_command, "run", spec, "--out", f"{directory}/out", "--overwrite", "--iterations"
        )
        header = ["job", "seconds", "x with 10 times the iterations"]
        print_table(
            "From 2 iterations", header, [measure_row("run", [partial(run, 2), partial(run, 20)])]
        )
