"""Workers of a dask.distributed cluster. They need normbench, but none of the run's files."""

import secrets
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from normbench import __version__
from normbench.errors import InputError, NormbenchError
from normbench.progress import log_progress
from normbench.runner.pool import Pool, Reply, WorkerCrash
from normbench.runner.worker import WorkerContext, WorkItem

try:
    import distributed
except ImportError as error:
    raise InputError(
        "`scheduler` needs dask.distributed. Install it here and on the workers with: "
        "pip install 'normbench[dask]'"
    ) from error

_CONNECT_SECONDS = 5
_POLL_SECONDS = 2.0
_PAUSE_TIMEOUT_SECONDS = 60.0


class _WorkerContextPlugin(distributed.WorkerPlugin):
    """The scheduler sends this to each worker once, also to those that join later."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self.version = __version__
        self.contexts: dict[int, WorkerContext] = {}
        """One for each thread, since methods need not be thread-safe."""


def _compute_record(plugin_name: str, item: WorkItem) -> bytes:
    plugin: Any = distributed.get_worker().plugins[plugin_name]
    if plugin.version != __version__:
        raise NormbenchError(f"it has normbench {__version__}, not {plugin.version}")
    thread = threading.get_ident()
    if thread not in plugin.contexts:
        plugin.contexts[thread] = WorkerContext.deserialize(plugin.payload)
    return plugin.contexts[thread].compute_record(item)


def _get_cluster_state(dask_scheduler: Any) -> tuple[int, int, bool, set[str]]:
    """On the scheduler: count the usable threads and the paused workers.

    Also return whether a paused worker is still computing, and the keys that are queued on one.
    """
    workers = dask_scheduler.workers.values()
    paused = [worker for worker in workers if worker.status.name == "paused"]
    thread_count = sum(worker.nthreads for worker in workers if worker.status.name == "running")
    executing = {task.key for worker in paused for task in worker.executing}
    assigned = {task.key for worker in paused for task in worker.processing}
    return thread_count, len(paused), bool(executing & assigned), assigned - executing


class ClusterPool(Pool):
    def __init__(self, address: str) -> None:
        self._address = address
        self._name = f"normbench-{secrets.token_hex(8)}"
        self._running: dict[Any, WorkItem] = {}
        self._finished: SimpleQueue[Any] = SimpleQueue()
        self._thread_count: int | None = None
        self._poll_time = self._active_time = 0.0
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False, name=self._name
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"`scheduler`: no Dask scheduler answers at {address!r} ({error}).\n"
                "Start one with `dask scheduler`, add workers with `dask worker ADDRESS`, and "
                "give the address that it prints, such as tcp://HOST:8786."
            ) from error

    def start(self, context: WorkerContext) -> None:
        try:
            self._client.register_plugin(_WorkerContextPlugin(context.serialize()), name=self._name)
        except Exception as error:
            raise self._make_environment_error(error) from error
        self._active_time = time.monotonic()
        self._poll_workers()

    def _poll_workers(self) -> None:
        """Dask pauses a worker that is short of memory, and may never resume it."""
        try:
            state = self._client.run_on_scheduler(_get_cluster_state)
        except Exception as error:
            raise self._make_disconnect_error() from error
        thread_count, paused_count, is_computing, stalled_keys = state
        self._poll_time = time.monotonic()
        if thread_count or is_computing or not paused_count:
            self._active_time = self._poll_time
        elif self._poll_time - self._active_time > _PAUSE_TIMEOUT_SECONDS:
            raise NormbenchError(
                f"Dask has paused every worker of {self._address} for lack of memory. Finished "
                "work is saved: restart the workers with a higher --memory-limit, and run again."
            )
        if thread_count == 0 and self._thread_count != 0:
            advice = f"Start some with: dask worker {self._address}"
            log_progress(f"Waiting for workers. {'All are paused.' if paused_count else advice}")
        self._thread_count = thread_count
        for future in [f for f in self._running if thread_count and f.key in stalled_keys]:
            self.submit(self._running.pop(future))
            future.cancel()

    def has_capacity(self) -> bool:
        # No more than can run: Dask attributes a crash to the work items that queue there as well.
        return len(self._running) < (self._thread_count or 1)

    def submit(self, item: WorkItem) -> None:
        try:
            future = self._client.submit(_compute_record, self._name, item, pure=False)
        except Exception as error:
            raise self._make_disconnect_error() from error
        self._running[future] = item
        future.add_done_callback(self._finished.put)

    def collect_replies(self, timeout: float) -> list[Reply]:
        if time.monotonic() - self._poll_time > _POLL_SECONDS:
            self._poll_workers()
        try:
            future = self._finished.get(timeout=timeout)
        except Empty:
            return []
        if future not in self._running:  # it was resubmitted
            return []
        if future.cancelled():
            raise self._make_disconnect_error()
        try:
            reply = future.result(timeout=timeout + _CONNECT_SECONDS)
        except TimeoutError:  # its worker exited before the transfer, and Dask starts it again
            future.add_done_callback(self._finished.put)
            return []
        except distributed.KilledWorker as error:
            reply = WorkerCrash("reported by Dask", error.allowed_failures + 1)
        except Exception as error:
            if future.cancelled():
                raise self._make_disconnect_error() from error
            raise self._make_environment_error(error) from error
        return [(self._running.pop(future), reply)]

    def _make_disconnect_error(self) -> NormbenchError:
        return NormbenchError(
            f"The Dask scheduler at {self._address} has gone. What was finished is saved: "
            "run again, with or without a scheduler, to resume."
        )

    def _make_environment_error(self, error: Exception) -> NormbenchError:
        return NormbenchError(
            f"The Dask cluster at {self._address} cannot run this: {error}\n"
            f"Its scheduler and workers need normbench {__version__} and the same Python."
        )

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(Exception):  # it was never registered, or the scheduler has just gone
                self._client.unregister_worker_plugin(self._name)
        with suppress(TimeoutError):
            self._client.close(timeout=2)
