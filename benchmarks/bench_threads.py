"""Both forests and `train` on one thread and on two, with a check that the results are equal."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import normbench
from benchmarks.bench_scale import write_inputs
from benchmarks.harness import make_timer, print_table, run_command, time_interleaved
from normbench.parallel import map_in_threads, use_threads

_TABLE, _METADATA = "counts3000.tsv", "samples3000.tsv"


def measure_row(name: str, compute: Callable[[int], Any]) -> list[object]:
    results = {}
    timers = {
        str(n_jobs): make_timer(lambda n_jobs=n_jobs: results.update({n_jobs: compute(n_jobs)}))
        for n_jobs in (1, 2)
    }
    serial_seconds, seconds = time_interleaved(timers).values()
    np.testing.assert_array_equal(results[1], results[2])
    return [name, serial_seconds, seconds, serial_seconds / seconds]


def predict_with_forest(forest: type, X: Any, y: Any, n_jobs: int) -> Any:
    return forest(random_state=0, n_jobs=n_jobs).fit(X[:2400], y[:2400]).predict(X[2400:])


def train_importances(n_jobs: int) -> str:
    """The run lacks this candidate, so its held-out scores and importances are computed."""
    outputs = "--out=model.nbm", "--importance=taxa.csv"
    run_command("train", "--from=run", "--method=log@ensemble", *outputs, f"--jobs={n_jobs}")
    return Path("taxa.csv").read_text()


def multiply_independently(n_jobs: int) -> Any:
    """Work without a serial part, which shows what the machine's two cores can give."""
    matrix = np.random.default_rng(1).random((500, 500))
    with use_threads(n_jobs):
        return map_in_threads(lambda _: (matrix @ matrix)[0, 0], range(300))


def iter_rows() -> Iterator[list[object]]:
    yield measure_row("independent matrix products", multiply_independently)
    X, y = normbench.read_table(_TABLE).to_numpy(), np.random.default_rng(1).normal(size=3000)
    for forest, targets in ((normbench.ForestClassifier, y > 0), (normbench.ForestRegressor, y)):
        yield measure_row(f"`{forest.__name__}`", partial(predict_with_forest, forest, X, targets))
    options = {"outcome": "group", "study": "study", "subject": "none", "methods": "log@ridge"}
    where = {"study": ["study0", "study1", "study2"]}
    normbench.compare(_TABLE, _METADATA, out="run", where=where, **options)
    yield measure_row("`train --importance`", train_importances)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_inputs(Path(), 3000)
        header = ("job", "1 thread", "2 threads", "speedup")
        print_table("Seconds, with identical results", header, iter_rows())
