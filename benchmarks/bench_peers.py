"""The published per-taxon tests and thinned_lm against R, on 500 samples.

MicrobiomeStat is on conda-forge, not in Debian. Pass that environment's Rscript as the argument,
or it is looked up in the default R. Neither has packages for RDB, ANCOM or ANCOM-BC.
With the argument `compare`, it times `compare --task differential` instead.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import harness
from normbench.data.table import Floats
from normbench.stats.design import make_design
from normbench.stats.taxon_test import find_test

SAMPLE_COUNT = 500
_EDGER = """y <- calcNormFactors(DGEList(counts, group = groups$case))
    topTags(exactTest(estimateTagwiseDisp(estimateCommonDisp(y))), n = Inf)"""
_LINDA = 'linda(counts, groups, "~case", verbose = FALSE)'
_SETUP = """rownames(counts) <- paste0("t", seq_len(nrow(counts)))
    groups <- data.frame(case = factor(seq_len(ncol(counts)) %% 2))"""
R_CALLS = {
    "edger": ("edgeR", _EDGER),
    "linda_microbiomestat": ("MicrobiomeStat", _LINDA),
    "linda": ("MicrobiomeStat", _LINDA.replace(")", ", is.winsor = FALSE)")),
    "thinned_lm": ("MicrobiomeStat", _LINDA),
    "rdb": None,
    "ancom": None,
    "ancombc": None,
}


def measure_r_call(package: str, call: str, counts: Floats, rscript: Path | None) -> float | None:
    path = os.environ["PATH"]
    if rscript and package == "MicrobiomeStat":
        path = os.pathsep.join([str(rscript.parent), path])
    with patch.dict(os.environ, PATH=path):
        timer = harness.make_r_timer(package, call, _SETUP, counts=counts)
        return timer and timer()


def measure_tests(taxon_count: int, rscript: Path | None) -> Iterator[Sequence[object]]:
    """Every test gets all taxa, of which a fifth of the counts are positive."""
    counts = harness.make_sparse_counts(taxon_count, SAMPLE_COUNT, 0.2)
    design = make_design(np.arange(1, SAMPLE_COUNT + 1) % 2)
    r_seconds = {
        call: measure_r_call(*call, counts, rscript)
        for call in dict.fromkeys(R_CALLS.values())
        if call
    }
    for name, call in R_CALLS.items():
        test = find_test(name)
        test.run(counts[:100], design).find_discoveries(0.1)  # loads code, as R has
        timer = harness.make_timer(lambda test=test: test.run(counts, design).find_discoveries(0.1))
        seconds, peer_seconds = min(timer() for _ in range(3)), r_seconds.get(call)
        yield (
            name,
            taxon_count,
            seconds,
            call and call[0],
            peer_seconds,
            peer_seconds and peer_seconds / seconds,
        )


def measure_comparison(size: int) -> Sequence[object]:
    """Time `compare --task differential` with its defaults, from process start, on two cores."""
    samples = pd.Index([f"s{index}" for index in range(size)], name="sample")
    counts = pd.DataFrame(harness.make_sparse_counts(size, size, 0.3).T.astype(int), samples)
    metadata = pd.DataFrame({"status": np.resize(["case", "control"], size)}, samples)
    with TemporaryDirectory() as directory:
        counts.add_prefix("t").T.to_csv(Path(directory, "counts.csv"))
        metadata.to_csv(Path(directory, "samples.csv"))
        options = "--metadata samples.csv --outcome status --task differential --jobs 2"
        command = [sys.executable, "-m", "normbench", "compare", "counts.csv", *options.split()]
        start = time.perf_counter()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        return size, size, time.perf_counter() - start


def main(rscript: Path | None = None, taxon_counts: Sequence[int] = (500, 16_000)) -> None:
    header = ("test", "taxa", "seconds", "R package", "R seconds", "speedup")
    rows = (row for count in taxon_counts for row in measure_tests(count, rscript))
    harness.print_table(f"Per-taxon tests, {SAMPLE_COUNT} samples", header, rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["compare"]:
        header = ("samples", "taxa", "seconds")
        harness.print_table("compare --task differential", header, [measure_comparison(1000)])
    else:
        main(*map(Path, sys.argv[1:2]))
