"""Progress of a run or a step: a bar on a terminal, and timestamped lines in a log."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from normbench.errors import log
from normbench.formatting import format_count

_STEP_DELAY_SECONDS = 3.0
_display_lock = threading.Lock()


def log_progress(message: str) -> None:
    timestamp = "" if sys.stderr.isatty() else time.strftime("%Y-%m-%d %H:%M:%S ")
    log.info(timestamp + message)


def format_fits(cell_count: int) -> str:
    return format_count(cell_count, "model fit")


def format_duration(seconds: float) -> str:
    """
    >>> [format_duration(seconds) for seconds in (42, 600, 9000, 400_000)]
    ['42 s', '10 min', '2.5 h', '4.6 days']
    """
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:,.1f} days"


class _ProgressCounter:
    def __init__(self, total: int, title: str = "") -> None:
        self.total, self.title = total, title
        self.count = 0
        self.start_time = self._update_time = time.monotonic()

    def add(self, count: int = 1) -> None:
        if count:
            self.count += count
            self._update_time = time.monotonic()

    def __str__(self) -> str:
        if not self.total:
            return f"{self.title} ({format_duration(time.monotonic() - self.start_time)} so far)"
        percent = f"{self.count * 100 // self.total}%"
        text = f"{self.count:,} of {format_fits(self.total)} ({percent})"
        text = f"{self.title}: {percent}" if self.title else text
        if not 0 < self.count < self.total:
            return text
        remaining = (self._update_time - self.start_time) / self.count * (self.total - self.count)
        return f"{text}, about {format_duration(remaining)} left"


@contextmanager
def track_progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each number of newly finished cells, zero included."""
    counter = _ProgressCounter(total)
    with _acquire_display(), (_show_bar if total and _has_bar() else _log_lines)(counter) as add:
        yield add


@contextmanager
def track_step(title: str, total: int = 0) -> Iterator[Callable[..., None]]:
    """Show a step once it has taken 3 seconds, unless an enclosing step or run is shown.

    Yields a function to call with each number of finished units (by default 1) out of `total`.
    Without a `total`, the elapsed time is shown.
    """
    counter, is_finished = _ProgressCounter(total, title), threading.Event()

    def display() -> None:
        if not is_finished.wait(_STEP_DELAY_SECONDS):
            with (_show_bar if _has_bar() else _log_lines)(counter) as add_progress:
                while not is_finished.wait(0.1):
                    add_progress(0)

    with _acquire_display() as is_outermost:
        if not (is_outermost and log.isEnabledFor(logging.INFO)):
            yield counter.add
            return
        thread = threading.Thread(target=display, daemon=True)
        thread.start()
        try:
            yield counter.add
        finally:
            is_finished.set()
            thread.join()


def _has_bar() -> bool:
    return sys.stderr.isatty() and log.isEnabledFor(logging.INFO)


@contextmanager
def _acquire_display() -> Iterator[bool]:
    is_acquired = _display_lock.acquire(blocking=False)
    try:
        yield is_acquired
    finally:
        if is_acquired:
            _display_lock.release()


@contextmanager
def _log_lines(counter: _ProgressCounter) -> Iterator[Callable[[int], None]]:
    log_time = -math.inf if counter.title else counter.start_time  # a step was already delayed

    def add_progress(cell_count: int) -> None:
        nonlocal log_time
        counter.add(cell_count)
        now = time.monotonic()
        interval = min(max(10.0, (now - counter.start_time) / 10), 600.0)  # bounds a long log
        if now - log_time >= interval or (cell_count and counter.count == counter.total):
            log_progress(str(counter))
            log_time = now

    yield add_progress


@contextmanager
def _show_bar(counter: _ProgressCounter) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.fields[counter]}", markup=False)  # a title may hold a file name
    columns = (BarColumn(), text) if counter.title else (TimeElapsedColumn(), BarColumn(), text)
    with Progress(
        *columns,
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=2,
        transient=bool(counter.title),
    ) as bar:
        task = bar.add_task("", total=counter.total or None, counter=counter)

        def add_progress(cell_count: int) -> None:
            counter.add(cell_count)
            bar.update(task, completed=counter.count)

        yield add_progress
