"""Workers on this machine.

They are loky processes, which import nothing of the calling script. Each has its own pipe and one
work item at a time: unlike in loky's executor, a crash then identifies its work item and affects
no other. Even one job gets a worker, so that a crash or a long compiled call never keeps the
parent from flushing or from stopping.
"""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection, wait

import psutil
from loky.backend import resource_tracker as loky_tracker
from loky.backend.process import LokyProcess

from normbench.errors import NormbenchError
from normbench.runner.pool import MAX_CRASHES, Pool, Reply, WorkerCrash
from normbench.runner.worker import SINGLE_THREAD_ENVIRONMENT, WorkerContext, WorkItem


class _Worker:
    def __init__(self) -> None:
        self.pipe, child_pipe = Pipe()
        # Not get_context("loky"): the copy in joblib, which scikit-learn imports, replaces it.
        self.process = LokyProcess(
            target=_run_worker, args=(child_pipe, os.getpid()), env=SINGLE_THREAD_ENVIRONMENT
        )
        self.process.start()
        child_pipe.close()
        self.is_ready = False
        self.item: WorkItem | None = None

    def send(self, message: object) -> None:
        with suppress(OSError):  # it has exited, which the next read reports
            self.pipe.send(message)

    def terminate(self) -> str:
        """Kill the process and its descendants, and return the cause of its exit."""
        if self.process.exitcode is None:
            with suppress(psutil.Error):
                process = psutil.Process(self.process.pid)
                for member in (*process.children(recursive=True), process):
                    with suppress(psutil.Error):
                        member.kill()
        self.process.join()
        self.pipe.close()
        status = self.process.exitcode or 0
        if status == -9:
            return "killed, perhaps for lack of memory"
        return (status < 0 and signal.strsignal(-status)) or f"exit status {status}"


class LocalPool(Pool):
    def __init__(self, job_count: int) -> None:
        self._job_count = job_count
        self._workers: list[_Worker] = []
        self._startup_failure_count = 0

    def start(self, context: WorkerContext) -> None:
        self._payload = context.serialize()
        context.compile_kernels()  # or each worker would compile for itself

    def has_capacity(self) -> bool:
        return sum(worker.item is not None for worker in self._workers) < self._job_count

    def submit(self, item: WorkItem) -> None:
        worker = next((worker for worker in self._workers if worker.item is None), None)
        if worker is None:
            with _block_sigint():
                worker = _Worker()
                self._workers.append(worker)
        worker.item = item
        if worker.is_ready:
            worker.send(item)

    def collect_replies(self, timeout: float) -> list[Reply]:
        readable = wait([worker.pipe for worker in self._workers], timeout)
        workers = [worker for worker in self._workers if worker.pipe in readable]
        return list(filter(None, map(self._receive_message, workers)))

    def _receive_message(self, worker: _Worker) -> Reply | None:
        try:
            kind, content = worker.pipe.recv()
        except (EOFError, OSError):
            return self._handle_worker_exit(worker)
        if kind == "started":
            worker.send(self._payload)
        elif kind == "ready":
            worker.is_ready, self._startup_failure_count = True, 0
            worker.send(worker.item)
        elif kind == "error":
            raise NormbenchError(f"A worker could not be initialized: {content}")
        elif worker.item:
            item, worker.item = worker.item, None
            return item, content
        return None

    def _handle_worker_exit(self, worker: _Worker) -> Reply | None:
        cause = worker.terminate()
        self._workers.remove(worker)
        if worker.item is None:
            return None
        if worker.is_ready:
            return worker.item, WorkerCrash(cause)
        self._startup_failure_count += 1
        if self._startup_failure_count >= MAX_CRASHES * self._job_count:
            raise NormbenchError(f"The workers exit before they start any work ({cause}).")
        self.submit(worker.item)
        return None

    @property
    def is_ready(self) -> bool:
        """Whether a worker has been initialized."""
        return any(worker.is_ready for worker in self._workers)

    def measure_memory(self) -> int:
        """Sum the workers' resident bytes."""
        total = 0
        for worker in self._workers:
            with suppress(psutil.Error):
                total += psutil.Process(worker.process.pid).memory_info().rss
        return total

    def close(self) -> None:
        while self._workers:
            self._workers.pop().terminate()


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Start processes with SIGINT blocked: a terminal sends it to all; the parent handles it."""
    if sys.platform == "win32":
        yield
        return
    for tracker in (resource_tracker, loky_tracker):
        tracker.ensure_running()  # starting one, as a first worker would, unblocks the signal
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _run_worker(pipe: Connection, parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # standard output is for data, whatever a plugin prints
    threading.Thread(target=_exit_if_parent_exits, args=(parent_pid,), daemon=True).start()
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError):  # the parent has exited
        pipe.send(("started", None))
        payload = pipe.recv()
        try:
            context = WorkerContext.deserialize(payload)
        except Exception as error:
            pipe.send(("error", f"{type(error).__name__}: {error}"))
            return
        del payload
        pipe.send(("ready", None))
        while True:
            pipe.send(("record", context.compute_record(pipe.recv())))


def _exit_if_parent_exits(parent_pid: int) -> None:
    """A parent that gets SIGKILL cannot stop its workers."""
    while os.getppid() == parent_pid if os.name == "posix" else psutil.pid_exists(parent_pid):
        time.sleep(0.2)
    os._exit(1)
