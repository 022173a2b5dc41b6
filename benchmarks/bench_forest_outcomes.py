"""The multiclass and regression forests against the peers, on the atlas and on one thread."""

from collections.abc import Iterator

import numpy as np

from benchmarks.bench_forest import COLUMNS, Problem, iter_rows
from benchmarks.harness import get_external_path, print_table
from normbench.io import load_table, read_metadata

CLASS_COUNTS = {"crc_stage": 3, "age": 0, "bmi": 0}


def iter_splits(name: str, by_study: bool) -> Iterator[Problem]:
    """Hold out each study in turn, or once a fifth of the samples."""
    table = load_table(get_external_path("data", "atlas", name, "counts.tsv.gz"))
    metadata = read_metadata(get_external_path("data", "atlas", name, "samples.tsv"))
    outcome, studies = (
        np.array(metadata.get_values(key, table.samples)) for key in ("outcome", "study")
    )
    class_count = CLASS_COUNTS[name]
    targets = np.unique(outcome, return_inverse=True)[1] if class_count else outcome.astype(float)
    study_masks = [studies == study for study in np.unique(studies)]
    for test in study_masks if by_study else [np.arange(len(targets)) % 5 == 0]:
        values = (table.values / table.totals)[table.values[:, ~test].any(axis=1)].T
        yield Problem(
            name, 1000, values[~test], targets[~test], values[test], targets[test], class_count
        )


def main() -> None:
    if get_external_path():
        rows = iter_rows(next(iter_splits(name, by_study=False)) for name in CLASS_COUNTS)
        print_table("Seconds to fit and predict", [*COLUMNS, "score (sd)", "peers' score"], rows)
