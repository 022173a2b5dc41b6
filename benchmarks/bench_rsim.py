"""RSim against a dense numpy evaluation of docs/rsim.md, and on a very large table."""

import sys
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    get_external_path,
    make_timer,
    measure_peak_megabytes,
    print_table,
    time_interleaved,
)
from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Table
from normbench.io import load_table
from normbench.memo import clear_caches
from normbench.pipeline import parse_method

LARGE_SHAPE = 100_000, 1_000


def compute_dense_medians(counts: Floats) -> Floats:
    from scipy.stats import rankdata

    ranks = (rankdata(counts, axis=1) - (counts.shape[1] + 1) / 2).astype(np.float32)
    zeros = (counts == 0).astype(np.float32)
    both, others = zeros @ zeros.T, zeros.sum(axis=1) - 1
    correlations = ranks @ ranks.T
    correlations += both * (np.outer(others, others / 12) + (both - 1) / 6)
    scales = 1 / np.sqrt(np.diag(correlations))
    correlations *= scales
    correlations *= scales[:, None]
    return np.median(correlations, axis=1, overwrite_input=True)


def run_dense_rsim(counts: Floats) -> None:
    """Run only the two passes over pairs of taxa, omitting the cheap steps after them."""
    medians = compute_dense_medians(counts)
    compute_dense_medians(counts[(medians > 0.8) | (medians >= np.median(medians))])


def normalize(table: Table, method: str = "rsim") -> None:
    clear_caches()
    parse_method(method).normalize(Dataset(table))


def normalize_sparse_table(taxa: int, samples: int) -> None:
    """98% zeros, spread evenly: the hard case, in which no two taxa have the same ranks."""
    rng = np.random.default_rng(1)
    counts = np.zeros((taxa, samples))
    indices = rng.integers(counts.size, size=counts.size // 50)
    counts.flat[indices] = rng.geometric(0.1, len(indices))
    with threadpool_limits(1):
        normalize(Table(counts, tuple(map(str, range(taxa))), tuple(map(str, range(samples)))))


def measure_real_table() -> list[tuple[object, ...]]:
    path = get_external_path("data", "he", "counts.tsv.gz")
    if path is None:
        return [("rsim", None, None, None, None)]
    methods = "rsim", "rsim:variant=authors"
    command = [sys.executable, "-m", "normbench", "normalize", path, "--method"]
    # First, while this process is small: a child's peak memory starts at its parent's.
    megabytes = {method: measure_peak_megabytes([*command, method]) for method in methods}
    table = load_table(path).drop_absent_taxa()
    timers = {method: make_timer(partial(normalize, table, method)) for method in methods}
    with threadpool_limits(1):
        seconds = time_interleaved(
            timers | {"dense": make_timer(partial(run_dense_rsim, table.values))}
        )
    peers = (seconds["dense"], seconds["dense"] / seconds["rsim"]), ("", "")
    return [
        (method, seconds[method], *peer, megabytes[method])
        for method, peer in zip(methods, peers, strict=True)
    ]


def measure_large_table(taxa: int, samples: int) -> tuple[object, ...]:
    code = f"import benchmarks.bench_rsim as b; b.normalize_sparse_table({taxa}, {samples})"
    start = time.perf_counter()
    megabytes = measure_peak_megabytes([sys.executable, "-c", code])
    return taxa, samples, time.perf_counter() - start, megabytes


def main() -> None:
    parse_method("rsim").compile_kernels()
    print_table(
        "RSim at 98% zeros, one core, whole process",
        ["taxa", "samples", "seconds", "peak MB"],
        [measure_large_table(*LARGE_SHAPE)],
    )
    print_table(
        "RSim on the he dataset, one core",
        ["method", "seconds", "dense float32 numpy", "speedup", "command's peak MB"],
        measure_real_table(),
    )
