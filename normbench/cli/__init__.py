"""The command line. Only `main` prints errors and exits."""

import io
import os
import re
import shlex
import sys

from normbench.errors import InputError, NormbenchError

option_flags: dict[str, str] = {}
"""The running command's options, by parameter name."""


def format_parameters(message: str) -> str:
    """Spell each `name` or `name=value` of a message as the running command's option.

    A name that the command has no option for is a key of its spec, and is spelled as one.
    """

    def format_match(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in option_flags:
            return match[0] if value is None else f"`{name}: {value}`"
        return option_flags[name] + ("" if value is None else f" {shlex.quote(value)}")

    return re.sub(r"`(\w+)(?:=([^`]*))?`", format_match, message)


def main() -> None:
    """Run a command. Exit status: 0 done, 2 bad input or usage, 130 interrupted, 1 otherwise."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected one may have a legacy encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from normbench.cli.app import app

        app(prog_name="normbench")
    except NormbenchError as error:
        _exit_with_error(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        _exit_with_error(f"{prefix}{error.strerror or error}", 1)
    except MemoryError as error:
        _exit_with_error(f"out of memory. {error}", 1)
    except KeyboardInterrupt:
        sys.exit(130)


def _exit_with_error(message: str, status: int) -> None:
    if os.environ.get("NORMBENCH_DEBUG"):
        raise  # the traceback, for maintainers and plugin authors
    print(f"error: {format_parameters(message)}", file=sys.stderr)
    sys.exit(status)
