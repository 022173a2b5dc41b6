"""Time and peak memory of the commands on a BIOM table of 200,000 taxa x 10,000 samples.

`python -m benchmarks.bench_sparse DIRECTORY [SCALE] [PATTERN]` keeps the files, divides both
axes by SCALE, and runs only the commands that match the regular expression PATTERN.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.harness import measure_peak_megabytes, print_table
from normbench.data.table import Table
from normbench.data.values import to_sparse
from normbench.io import write_records, write_table
from normbench.io.formats.biom import format_json
from normbench.io.matrix import Matrix

_TAXON_COUNT, _SAMPLE_COUNT, _DENSITY = 200_000, 10_000, 0.002
_METHODS = ("none", "tss", "uq", "med", "css", "tmm", "tmmwsp", "rle", "med_deseq", "uq_edger")
_RANK_SIZES = {"p": 40, "c": 120, "o": 360, "f": 1080, "g": 4320}


def write_inputs(scale: int) -> None:
    """Prevalence follows a power law; richness and depth vary; 1 taxon in 20 differs in cases."""
    rng = np.random.default_rng(1)
    shape = taxon_count, sample_count = _TAXON_COUNT // scale, _SAMPLE_COUNT // scale
    weights = (np.arange(taxon_count) + 150.0) ** -1.3
    richness = rng.lognormal(0, 0.5, sample_count)
    draw_count = int(1.14 * _DENSITY * scale * taxon_count * sample_count)  # some draws repeat
    rows = rng.choice(taxon_count, draw_count, p=weights / weights.sum())
    columns = rng.choice(sample_count, draw_count, p=richness / richness.sum())
    is_case = rng.random(sample_count) < 0.5
    log_means = rng.normal(2, 1, taxon_count)[rows] + rng.normal(0, 0.5, sample_count)[columns]
    log_means += (rows % 20 == 0) * is_case[columns]
    counts = np.ceil(rng.lognormal(log_means, 1.5))
    values = to_sparse((counts, (rng.permutation(taxon_count)[rows], columns)), shape)
    taxa = tuple(rng.bytes(16).hex() for _ in range(taxon_count))
    samples = tuple(f"S{number}" for number in range(sample_count))
    taxonomy = {
        taxon: ("d__Bacteria", *(f"{r}__Clade{genus % size}" for r, size in _RANK_SIZES.items()))
        for taxon, genus in zip(taxa, rng.integers(4320, size=taxon_count).tolist(), strict=True)
    }
    write_table(Table(values, taxa, samples, taxonomy=taxonomy), "hdf5.biom")
    matrix = Matrix("table", "", values, taxa, samples, taxonomy=taxonomy)
    Path("json.biom").write_bytes(format_json(matrix))
    groups, studies = np.where(is_case, "case", "control"), rng.choice([*"ABCD"], sample_count)
    records = zip(samples, groups.tolist(), studies.tolist(), strict=True)
    write_records(("sample", "group", "study"), records, "samples.tsv")


def list_commands(scale: int) -> Iterator[str]:
    labelled = "hdf5.biom --metadata samples.tsv"
    yield from ("inspect hdf5.biom", "inspect json.biom", f"inspect {labelled}")
    yield f"inspect {labelled} --where study=A,B"
    yield "inspect hdf5.biom --min-total 1000 --min-depth 5000 --min-taxa 200"
    for method in (*_METHODS, "rarefy"):
        yield f"normalize hdf5.biom --method {method} --out out.biom"
    yield "normalize hdf5.biom --method tss --out out.tsv.gz"
    test = f"test differential {labelled} --outcome group --study study"
    yield from (test, f"{test} --method tmm", f"{test} --method tss --sum-by genus")
    yield (
        f"compare {labelled} --outcome group --study study --min-samples {500 // scale} "
        "--methods tss,clr --out comparison --overwrite"
    )


def measure_command(command: str) -> tuple[str, float | str, float | str]:
    start = time.perf_counter()
    try:
        megabytes = measure_peak_megabytes([sys.executable, "-m", "normbench", *command.split()])
    except subprocess.CalledProcessError:
        return f"`{command}`", "failed", "failed"
    return f"`{command}`", time.perf_counter() - start, megabytes


def main(directory: str = "", scale: str = "1", pattern: str = "") -> None:
    with tempfile.TemporaryDirectory() as temporary, chdir(directory or temporary):
        if not Path("samples.tsv").exists():
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                pool.submit(write_inputs, int(scale)).result()
        commands = filter(re.compile(pattern).search, list_commands(int(scale)))
        title = f"{_TAXON_COUNT // int(scale):,} taxa x {_SAMPLE_COUNT // int(scale):,} samples"
        header = ("command", "seconds", "peak MB of a process")
        print_table(title, header, map(measure_command, commands))


if __name__ == "__main__":
    main(*sys.argv[1:])
