"""`normbench simulate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from normbench.cli.app import make_command_app
from normbench.cli.run import Iterations, Overrides
from normbench.errors import log

app = make_command_app()


@app.command()
def simulate(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A spec with a simulated scenario.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty directory.")],
    iterations: Iterations = None,
    overrides: Overrides = None,
) -> None:
    """Write a spec's simulated tables and their truth, for use in other tools."""
    from normbench.spec import load_spec
    from normbench.workflows.simulate import write_simulations

    directories = write_simulations(load_spec(spec, overrides or (), iterations), out)
    log.info(f"Wrote {len(directories)} simulations to {out}, starting with {directories[0].name}.")
