"""`python -m benchmarks.atlas prior|evaluate|figure [DIR]`: results on the atlas of real problems.

prior     Derive the shipped prior, normbench/evaluation/atlas_prior.json.
evaluate  Print each problem's nested gain, with that problem left out of the prior.
figure    Draw docs/atlas.png, and print each candidate's mean gain on the binary problems.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import print_table
from normbench.evaluation.atlas import BASELINE, PRIOR_PATH, PRIORS, derive_atlas_prior
from normbench.evaluation.outcomes import get_outcome_type
from normbench.evaluation.recommendation import compute_recommendation
from normbench.report import style
from normbench.report.rank_plots import make_row_axes
from normbench.store.reader import Run, open_run

ROOT = Path(__file__).parents[1]
REFERENCE = "log@lasso"


def open_problems(directory: Path) -> dict[str, Run]:
    runs = (open_run(path) for path in sorted(directory.glob("atlas-*")))
    return {run.manifest.name.removeprefix("atlas-"): run for run in runs}


def compute_mean_scores(problems: dict[str, Run]) -> pd.DataFrame:
    """Candidates x problems: the mean over held-out studies."""
    columns = {
        name: pd.Series(run.get_summary_matrix(run.get_metric().name).mean(axis=0), run.methods)
        for name, run in problems.items()
    }
    return pd.DataFrame(columns).dropna()


def write_prior(problems: dict[str, Run], exclude: list[str], path: Path) -> None:
    runs = [run for name, run in problems.items() if name not in exclude]
    kinds = sorted({get_outcome_type(run) for run in runs})
    path.write_bytes(
        PRIORS.dump_json({kind: derive_atlas_prior(runs, kind) for kind in kinds}) + b"\n"
    )


def select_problems(problems: dict[str, Run], kind: str) -> dict[str, Run]:
    return {name: run for name, run in problems.items() if get_outcome_type(run) == kind}


def evaluate_problems(problems: dict[str, Run], kind: str) -> None:
    scores, rows = compute_mean_scores(problems), {}
    for name, run in select_problems(problems, kind).items():
        prior = derive_atlas_prior([other for other in problems.values() if other is not run], kind)
        result, baseline = compute_recommendation(run, prior=prior), scores.loc[BASELINE, name]
        rows[name] = {
            "tss": baseline,
            "nested gain": result.nested_gain,
            f"over {REFERENCE}": result.nested_gain + baseline - scores.loc[REFERENCE, name],
            "with no prior": compute_recommendation(run, prior="none").nested_gain,
            "recommended": result.recommended,
            "signal": "yes" if result.has_signal else "no",
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["mean"] = table.mean(numeric_only=True)
    cells = table.fillna("").map(lambda x: f"{x:z.3f}" if isinstance(x, float) else x)
    print_table(
        f"Each {kind} problem left out of its own prior", ("problem", *table), cells.itertuples()
    )


@style.apply_style()
def draw_gains(problems: dict[str, Run], path: Path) -> None:
    scores = compute_mean_scores(problems)
    gains = scores - scores.loc[BASELINE]
    gains = gains.loc[gains.mean(axis=1).sort_values(ascending=False).index]
    figure, axes = make_row_axes(list(gains.index))
    axes.axvline(0, color="black", linewidth=0.8)
    rows = np.arange(len(gains))
    for index, (name, values) in enumerate(gains.items()):
        axes.plot(
            values, rows, ls="none", ms=3.5, alpha=0.8, label=name, **style.get_group_style(index)
        )
    axes.plot(gains.mean(axis=1), rows, "|", color="black", ms=11, mew=2, label="mean")
    axes.set_xlabel(f"gain in mean held-out AUC over {BASELINE} with a random forest")
    figure.legend(loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=130)
    means, wins = gains.mean(axis=1).map("{:+z.3f}".format), (gains > 0).sum(axis=1)
    header = ("candidate", "mean gain", "problems with a gain")
    print_table("Mean over the problems", header, zip(gains.index, means, wins, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("prior", "evaluate", "figure"))
    parser.add_argument("directory", nargs="?", type=Path, default=ROOT / "results" / "published")
    parser.add_argument("--exclude", action="append", default=[], help="a problem; for prior")
    parser.add_argument("--out", type=Path, help="another file to write")
    arguments = parser.parse_args()
    problems = open_problems(arguments.directory)
    if unknown := set(arguments.exclude) - set(problems):
        parser.error(f"--exclude: {arguments.directory} has no problem {min(unknown)!r}")
    if arguments.action == "prior":
        write_prior(problems, arguments.exclude, arguments.out or PRIOR_PATH)
    elif arguments.action == "evaluate":
        for kind in sorted({get_outcome_type(run) for run in problems.values()}):
            evaluate_problems(problems, kind)
    else:
        draw_gains(
            select_problems(problems, "binary"), arguments.out or ROOT / "docs" / "atlas.png"
        )


if __name__ == "__main__":
    main()
