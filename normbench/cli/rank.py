"""normbench rank"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from normbench.cli.app import make_command_app

app = make_command_app()


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class Prior(StrEnum):
    atlas = "atlas"
    none = "none"


@app.command()
def rank(
    directories: Annotated[
        list[Path], Argument(metavar="DIR...", help="Result directories, or their parents.")
    ],
    metric: Annotated[
        str | None, Option(metavar="NAME", help="What to rank on [default: the task's first].")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Rank within each value of a condition, such as ep or test."),
    ] = None,
    prior: Annotated[
        Prior | None,
        Option(case_sensitive=False, help="Of the recommendation [default: the run's own]."),
    ] = None,
    output_format: Annotated[
        Format, Option("--format", case_sensitive=False, help="csv and json omit the verdict.")
    ] = Format.table,
) -> None:
    """Rank the methods of every run under these directories, and give a verdict."""
    from normbench.workflows.rank import rank_directories

    print(rank_directories(directories, metric, by, prior, output_format), end="")
