"""normbench report"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from normbench.cli.app import make_command_app

app = make_command_app()


@app.command()
def report(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="A result directory, or a parent of several.")
    ],
) -> None:
    """Rebuild a run's figures and report.html from its result files."""
    from normbench.workflows.rank import rebuild_reports

    for path in rebuild_reports(directory):
        print(path)
