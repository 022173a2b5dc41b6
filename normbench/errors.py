"""The errors that normbench raises on purpose, and notices, which do not stop it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("normbench")
_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class NormbenchError(Exception):
    """A failure whose message is written for the user. The command exits with status 1."""


class InputError(NormbenchError, ValueError):
    """Bad input or usage. The command exits with status 2."""


class NotApplicable(InputError):
    """A method cannot apply to this table: an error in `normalize`, a skip in a run."""


def log_notice(message: str) -> None:
    """Tell the user something that they should know, such as which samples were left out."""
    collected = _collected.get()
    if collected is None:
        log.warning(message)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Gather distinct notices in a list instead of showing them."""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)
