"""`python -m benchmarks.differential_tables RUN_DIR...` prints docs/differential.md's tables."""

import sys
from pathlib import Path

import pandas as pd

from benchmarks import harness
from normbench.evaluation.recommendation import compute_recommendation
from normbench.store.reader import Run, open_run


def summarize_candidates(run: Run) -> pd.DataFrame:
    """Each candidate's highest FDR, starred where it is too high, and its mean sensitivity."""
    candidates = compute_recommendation(run).candidates
    highest = pd.Series(run.get_summary_matrix("fdr").max(axis=0), run.methods)[candidates.index]
    stars = candidates["eligible"].map({True: "", False: "*"})
    name = run.manifest.name.removeprefix("differential-")
    return pd.DataFrame(
        {
            f"{name}: highest FDR": highest.map("{:.2f}".format) + stars,
            f"{name}: sensitivity": candidates["mean"].map("{:.2f}".format),
        }
    )


def show_frame(title: str, frame: pd.DataFrame) -> None:
    harness.print_table(title, ["", *map(str, frame.columns)], frame.itertuples())


def main() -> None:
    runs = [open_run(Path(directory)) for directory in sys.argv[1:]]
    candidates = pd.concat(map(summarize_candidates, runs), axis=1)
    show_frame("Candidates", candidates.loc[runs[0].methods])
    rows = pd.concat([run.summary.astype(dict.fromkeys(run.conditions, str)) for run in runs])
    fdr, sensitivity = (rows[rows["metric"] == name] for name in ("fdr", "sensitivity"))
    for title, selected, columns, statistic in (
        ("Highest FDR by design", fdr, "groups", "max"),
        ("Mean sensitivity by design", sensitivity, "groups", "mean"),
        ("Highest FDR by effect", fdr, "effect", "max"),
        ("Mean sensitivity by effect", sensitivity, "effect", "mean"),
    ):
        table = selected.pivot_table(
            "mean", "method", columns, statistic, observed=True, sort=False
        )
        show_frame(title, table.map("{:.2f}".format))


if __name__ == "__main__":
    main()
