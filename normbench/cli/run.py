"""`normbench run`, and the options and output that `compare` shares with it."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from normbench.cli.app import make_command_app
from normbench.cli.options import add_options
from normbench.errors import NormbenchError

if TYPE_CHECKING:
    from normbench.workflows.run import RunResult

app = make_command_app()

Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="The result directory [default: results/NAME]."),
]
Jobs = Annotated[
    int | None,
    Option("--jobs", metavar="N", help="Worker processes [default: the cores available]."),
]
Iterations = Annotated[
    int | None, Option("--iterations", min=1, metavar="N", help="Replace the spec's iterations.")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Replace a setting: dotted key, YAML. Repeatable."),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Check the spec, estimate time and memory, and write nothing.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Discard the directory's results first.")]
ShardOption = Annotated[
    str | None, Option("--shard", metavar="I/N", help="Do only the Ith of N parts, I from 1.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
RUN_OPTIONS: dict[str, tuple[Any, Any]] = {
    "out": (Out, None),
    "jobs": (Jobs, None),
    "iterations": (Iterations, None),
    "overrides": (Overrides, None),
    "dry_run": (DryRun, False),
    "overwrite": (Overwrite, False),
    "shard": (ShardOption, None),
    "scheduler": (Scheduler, None),
}
add_run_options = partial(add_options, RUN_OPTIONS)


@app.command()
@add_run_options
def run(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A YAML file; `init` writes one.")],
    prior: Annotated[
        str | None, Option(metavar="atlas|none", help="Replace the recommendation's prior.")
    ] = None,
    **run_options: Any,
) -> None:
    """Run an experiment, or resume or extend one, and rank its methods."""
    from normbench.spec import load_spec

    overrides = [*(run_options.pop("overrides") or ()), *([f"prior={prior}"] if prior else ())]
    loaded = load_spec(spec, overrides, run_options.pop("iterations"))
    from normbench.workflows.run import run_spec  # after the spec's errors, which need less

    print_result(run_spec(loaded, **run_options))


def print_result(result: "RunResult") -> None:
    """Print the estimate, the ranking or a shard's state. Then raise if any cell failed."""
    from normbench.progress import format_fits, log_progress
    from normbench.report.terminal import format_run
    from normbench.workflows.run import format_failures

    if result.estimate:
        print("\n".join(result.estimate))
    elif result.run and result.recommendation:
        print(format_run(result.run, result.recommendation))
        print(f"\nResults are in {result.directory}")
    else:
        remaining = format_fits(result.manifest.cells_total - result.manifest.cells_done)
        log_progress(
            f"This shard is done. The run is unfinished: other shards have {remaining} left, and "
            f"the last of them will write the results in {result.directory}."
        )
    if result.failed_count:
        raise NormbenchError(format_failures(result))
