"""`normbench status`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from normbench.cli.app import make_command_app

app = make_command_app()


@app.command()
def status(directory: Annotated[Path, Argument(metavar="DIR", help="A result directory.")]) -> None:
    """Show how much of a run is done, and which shards are missing."""
    from normbench.runner.status import get_status

    print(get_status(directory))
