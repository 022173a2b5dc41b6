"""`python -m benchmarks.gains RUN_DIR --over METHOD` prints each method's paired gain over one."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from normbench.errors import InputError
from normbench.evaluation.atlas import BASELINE
from normbench.evaluation.comparison import estimate_gains
from normbench.evaluation.score_matrix import ScoreMatrix, build_score_matrix
from normbench.evaluation.uncertainty import compute_t_quantile
from normbench.store.reader import open_run


def compute_gains(matrix: ScoreMatrix, over: str) -> pd.DataFrame:
    """Unlike the recommendation's: no prior, equal weights for studies, and unadjusted CIs."""
    if over not in matrix.labels:
        raise InputError(f"{matrix.run.directory}: has no scores of {over}.")
    rows = []
    for label in (label for label in matrix.labels if label != over):
        pair = matrix.select_methods([label, over])
        pair = pair.select_conditions(~np.isnan(pair.means).any(axis=1))
        gain = estimate_gains(pair, over, weight_studies=False)
        [value], [margin] = gain.values, gain.errors * compute_t_quantile(gain.df)
        rows.append((label, value, value - margin, value + margin))
    table = pd.DataFrame(rows, columns=["method", "gain", "ci_low", "ci_high"])
    return table.sort_values("gain", ascending=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN_DIR")
    parser.add_argument("--over", default=BASELINE, metavar="METHOD")
    parser.add_argument("--metric", help="default: the task's first")
    arguments = parser.parse_args()
    try:
        run = open_run(arguments.run)
        table = compute_gains(
            build_score_matrix(run, run.get_metric(arguments.metric)), arguments.over
        )
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
