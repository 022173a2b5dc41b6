"""Each method's time against its R package on a table with batches, and their peak memory."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import (
    get_external_path,
    make_r_timer,
    make_timer,
    measure_peak_megabytes,
    print_table,
    time_interleaved,
)
from normbench.data.dataset import Dataset
from normbench.errors import collect_notices
from normbench.io import load_dataset
from normbench.pipeline import SETS, parse_method

SETUP = """batch <- factor(batch); dimnames(x) <- list(seq_len(nrow(x)), seq_len(ncol(x)))
    by <- function(s) t(t(x) / s)
    tss <- function() by(colSums(x))
    logs <- function() { p <- tss(); p[p == 0] <- 0.65 * min(p[p > 0]); log(p) }
    ranks <- function() t(apply(tss(), 1, rank, ties.method = "random"))"""
R_PEERS = {
    "tss": ("base", "tss()"),
    "uq": ("base", "by(apply(x, 2, function(v) quantile(v[v > 0], 0.75)))"),
    "med": ("base", "by(apply(x, 2, function(v) median(v[v > 0])))"),
    "css": ("metagenomeSeq", "MRcounts(cumNorm(newMRexperiment(x)), norm = TRUE)"),
    "tmm": ("edgeR", "cpm(x, lib.size = colSums(x) * calcNormFactors(x))"),
    "tmmwsp": ("edgeR", 'cpm(x, lib.size = colSums(x) * calcNormFactors(x, method = "TMMwsp"))'),
    "rle": ("DESeq2", 'by(estimateSizeFactorsForMatrix(x, type = "poscounts"))'),
    "gmpr": ("GUniFrac", "by(GMPR(x))"),
    "clr": ("base", "scale(logs(), scale = FALSE)"),
    "log": ("base", "logs()"),
    "ast": ("base", "asin(sqrt(tss()))"),
    "std": ("base", "t(scale(t(tss())))"),
    "rank": ("base", "ranks()"),
    "blom": ("base", "qnorm((ranks() - 3 / 8) / (ncol(x) + 1 / 4))"),
    "npn": ("huge", 'huge.npn(t(tss()), npn.func = "truncation", verbose = FALSE)'),
    "logcpm": ("edgeR", "cpm(replace(x, x == 0, 0.65 * min(x[x > 0])), log = TRUE)"),
    "vst": ("DESeq2", 'varianceStabilizingTransformation(pmax(x, 1), fitType = "mean")'),
    "qn": ("preprocessCore", "normalize.quantiles(logs())"),
    "bmc": ("base", "l <- logs(); l - t(rowsum(t(l), batch) / tabulate(batch))[, batch]"),
    "limma": ("limma", "removeBatchEffect(logs(), batch)"),
    "combat": ("sva", "ComBat(logs(), batch)"),
    "combat_seq": ("sva", "ComBat_seq(x, batch)"),
    "hellinger": ("vegan", 'decostand(x, "hellinger", MARGIN = 2)'),
    "presence": ("vegan", 'decostand(x, "pa")'),
    "rclr": ("vegan", 'decostand(x, "rclr", MARGIN = 2)'),
    "sample_rank": ("base", "r <- apply(x, 2, rank); t(t(r) / sqrt(colSums(r^2)))"),
}
RECORDED_ONLY = ("fsqn", "conqur")  # Debian has neither package
WITHOUT_PEER = ("mmuphin", "plsda_batch")  # nor these, and no time is recorded


def load_benchmark_dataset(name: str) -> Dataset:
    directory = (
        get_external_path("reference", "crc") if name == "pair" else get_external_path("data", name)
    )
    assert directory is not None
    files = ["train.tsv.gz", "test.tsv.gz"] if name == "pair" else ["counts.tsv.gz"]
    data = load_dataset([directory / file for file in files], directory / "samples.tsv", min_taxa=2)
    assert data.metadata is not None
    column = {"pair": "batch", "ibd": "study", "vangay": "condition"}[name]
    return Dataset(data.table, data.metadata.get_values(column, data.table.samples))


def iter_rows(data: Dataset, recorded: dict[str, float]) -> Iterator[list[object]]:
    batch = np.unique(data.batch_labels, return_inverse=True)[1]
    for name in [*R_PEERS, *recorded, *WITHOUT_PEER]:
        own_timer = make_timer(partial(parse_method(name).normalize, data))
        seconds = time_interleaved({"ours": own_timer}, rounds=3 if own_timer() > 0.05 else 20)[
            "ours"
        ]
        r_seconds: float | None
        if name in recorded:
            peer, r_seconds = "recorded elsewhere: indicative", recorded[name]
        elif name in WITHOUT_PEER:
            peer, r_seconds = "none available", None
        else:
            peer, r_code = R_PEERS[name]
            timer = make_r_timer(peer, r_code, SETUP, x=data.table.values, batch=batch)
            r_seconds = timer() if timer else None
        yield [
            name,
            peer,
            1000 * seconds,
            r_seconds and 1000 * r_seconds,
            r_seconds and r_seconds / seconds,
        ]


def normalize_with_all(name: str) -> None:
    with collect_notices():
        data = load_benchmark_dataset(name)
        for method in SETS["all"]:
            parse_method(method).normalize(data)


def measure_peak_memory(name: str) -> float:
    code = f"import benchmarks.bench_methods as b; b.normalize_with_all({name!r})"
    return measure_peak_megabytes([sys.executable, "-c", code])


def main() -> None:
    if not get_external_path():
        print_table("Methods", ["NORMBENCH_TEST_DATA"], [[None]])
        return
    peaks = ([name, measure_peak_memory(name)] for name in ("ibd", "vangay"))
    print_table("Every method in turn, in one process", ["dataset", "peak MB"], peaks)
    times = pd.read_csv(get_external_path("reference", "r_times.tsv"), sep="\t", index_col=0)[
        "cpu_seconds"
    ]
    for name, recorded in (("pair", dict(times[list(RECORDED_ONLY)])), ("vangay", {})):
        with collect_notices():
            data = load_benchmark_dataset(name)
            title = "Methods on {}, {:,} taxa x {} samples".format(name, *data.table.values.shape)
            print_table(
                title,
                ["method", "peer", "normbench (ms)", "R (ms)", "speedup"],
                iter_rows(data, recorded),
            )
