"""`normbench methods`"""

from typing import Annotated

from typer import Argument

from normbench.cli import options
from normbench.cli.app import make_command_app

app = make_command_app()
app.info.no_args_is_help = False


@app.command()
def methods(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[METHOD]...", help="Show the formula and parameters of these."),
    ] = None,
    plugins: options.Plugins = None,
) -> None:
    """List the methods, with what each needs and its source."""
    from normbench.pipeline import load_plugins
    from normbench.report import method_catalogue as catalogue

    load_plugins(plugins or [])
    print(catalogue.format_details(names) if names else catalogue.format_overview())
