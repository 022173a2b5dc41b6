"""The multiclass and regression forests' leave-one-study-out scores against scikit-learn's.

Both have 1000 trees and mtry sqrt(p). The signal is weak, so one seed's score varies by about 0.01.
"""

import math
from collections.abc import Iterator

import numpy as np

from benchmarks.bench_forest import Problem
from benchmarks.bench_forest_outcomes import CLASS_COUNTS, iter_splits
from benchmarks.harness import get_external_path, print_table

SEED_COUNT = 4


def compute_mean_score(splits: list[Problem], library: str, repeat: int) -> float:
    scores = []
    for index, split in enumerate(splits):
        mtry, seed = math.isqrt(split.train.shape[1]), repeat * len(splits) + index
        scores.append(split.compute_score(split.time_estimator(library, mtry, seed)[1]))
    return float(np.mean(scores))


def iter_rows() -> Iterator[list[str]]:
    for name in CLASS_COUNTS:
        splits, row = list(iter_splits(name, by_study=True)), [name]
        for library in ("normbench", "scikit-learn"):
            scores = [compute_mean_score(splits, library, repeat) for repeat in range(SEED_COUNT)]
            row.append(f"{np.mean(scores):.4f} ({np.std(scores, ddof=1):.4f})")
        yield row


def main() -> None:
    if get_external_path():
        title = f"AUC or Spearman's correlation: mean (sd) of {SEED_COUNT} seeds"
        print_table(title, ["problem", "normbench", "scikit-learn"], iter_rows())
