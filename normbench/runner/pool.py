"""The interface of a worker pool, and the one policy for scheduling, retrying and stopping."""

import math
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from normbench.progress import log_progress
from normbench.runner.worker import WorkerContext, WorkItem
from normbench.tasks.base import CellResult

MAX_CRASHES = 3
_SIGNAL_DEBOUNCE_SECONDS = 3.0
_DEFAULT_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


@dataclass(frozen=True)
class WorkerCrash:
    """A worker exited while it was computing a work item."""

    cause: str
    worker_count: int = 1
    """A Dask scheduler reports only after it has tried several."""


Reply = tuple[WorkItem, bytes | WorkerCrash]


class Pool(ABC):
    """Workers that turn work items into checkpoint records."""

    @abstractmethod
    def start(self, context: WorkerContext) -> None:
        """Set the context of all work items."""

    @abstractmethod
    def has_capacity(self) -> bool:
        """Whether another work item could start now."""

    @abstractmethod
    def submit(self, item: WorkItem) -> None: ...

    @abstractmethod
    def collect_replies(self, timeout: float) -> list[Reply]:
        """Return the finished work items, waiting up to `timeout` seconds for the first."""

    @abstractmethod
    def close(self) -> None:
        """Stop at once, whatever is running. It may be called again."""


def run_work_items(
    items: Iterable[WorkItem], context: WorkerContext, pool: Pool, poll_interval: float = 0.25
) -> Iterator[list[tuple[WorkItem, bytes]]]:
    """Yield the finished work items with their records, at least once per `poll_interval`."""
    queue, retry_queue = iter(items), deque[WorkItem]()
    running_count = 0
    finished: list[tuple[WorkItem, bytes]] = []
    while True:
        while pool.has_capacity() and (
            item := retry_queue.popleft() if retry_queue else next(queue, None)
        ):
            pool.submit(item)
            running_count += 1
        yield finished  # only now, so that no worker waits for the disk
        if not running_count:
            return
        finished = []
        for item, reply in pool.collect_replies(poll_interval):
            running_count -= 1
            if isinstance(reply, bytes):
                finished.append((item, reply))
            elif retries := _plan_retries(item, reply):
                retry_queue.extend(retries)
            else:
                reason = f"it kept killing its worker ({reply.cause})"
                failure = CellResult({}, status="failed", reason=reason)
                finished.append((item, context.encode_failure(item, failure)))


def _plan_retries(item: WorkItem, crash: WorkerCrash) -> list[WorkItem]:
    """Split a work item by candidate, so that only the one that crashes is recorded as failed."""
    crash_count = item.crash_count + crash.worker_count
    if item.crash_count and crash_count >= MAX_CRASHES:
        return []
    if not item.crash_count:
        labels = {**item.point.labels, "iteration": item.iteration}
        location = ", ".join(f"{column} {value}" for column, value in labels.items())
        log_progress(f"A worker died ({crash.cause}) at {location}. Retrying.")
    groups = [item.candidates] if item.control else [(index,) for index in item.candidates]
    return [replace(item, candidates=group, crash_count=crash_count) for group in groups]


@contextmanager
def handle_shutdown_signals() -> Iterator[None]:
    """Make SIGINT and SIGTERM raise KeyboardInterrupt, unless the program has its own handlers.

    `timeout` and `make` forward a signal that the process also gets directly, so repeats are
    debounced: they would interrupt the flush that the first one started.
    """
    last_time = -math.inf

    def raise_interrupt(*_: object) -> None:
        nonlocal last_time
        if time.monotonic() - last_time > _SIGNAL_DEBOUNCE_SECONDS:
            last_time = time.monotonic()
            raise KeyboardInterrupt

    defaults = _DEFAULT_HANDLERS if threading.current_thread() is threading.main_thread() else {}
    numbers = [number for number in defaults if signal.getsignal(number) == defaults[number]]
    for number in numbers:
        signal.signal(number, raise_interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, defaults[number])
