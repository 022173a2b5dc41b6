"""The list of commands. Each has a module with an `app`, imported only when it is needed."""

import logging
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from normbench import __version__
from normbench.cli import format_parameters, option_flags
from normbench.errors import log

COMMANDS = (
    "compare",
    "train",
    "predict",
    "normalize",
    "inspect",
    "test",
    "run",
    "rank",
    "report",
    "status",
    "init",
    "simulate",
    "methods",
    "fetch",
)


class _LazyCommandGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"normbench.cli.{cmd_name}")
        command = typer.main.get_command(module.app)
        command.name = cmd_name
        if ctx.invoked_subcommand is None:
            option_flags.clear()
            option_flags.update(
                {
                    name: flag
                    for parameter in command.params
                    for flag in parameter.opts[:1]
                    if flag.startswith("--")
                    for name in (parameter.name, flag[2:].replace("-", "_"))
                    if name
                }
            )
        return command


class _NoticeHandler(logging.Handler):
    """Writes to whatever standard error is now, which a progress bar may have redirected."""

    def emit(self, record: logging.LogRecord) -> None:
        print(format_parameters(record.getMessage()), file=sys.stderr, flush=True)


def make_command_app() -> typer.Typer:
    """The `app` of a command's module."""
    return typer.Typer(add_completion=False, rich_markup_mode=None, no_args_is_help=True)


app = typer.Typer(
    cls=_LazyCommandGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"normbench {__version__}")
        raise typer.Exit


@app.callback()
def _configure_logging(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find out how to normalize and analyse your microbiome cohorts, then do it."""
    log.handlers = [_NoticeHandler()]
    log.setLevel(logging.INFO)
