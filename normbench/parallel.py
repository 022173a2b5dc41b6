"""Threads for kernels that release the GIL. The thread count never changes a result."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from normbench.errors import InputError
from normbench.progress import track_step

MAX_JOBS = 1024
_BLAS_VARIABLE = "OPENBLAS_NUM_THREADS"
_MIN_PRODUCT_ROWS, _MIN_PRODUCT_SIZE = 256, 1 << 23  # rows and multiplications of one BLAS call
Item = TypeVar("Item")
Result = TypeVar("Result")
_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=1)


def resolve_job_count(jobs: int | None, name: str = "jobs") -> int:
    """Return `jobs`, or by default the cores that the affinity mask and the cgroup allow."""
    from loky import cpu_count

    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"`{name}`: expected a number from 1 to {MAX_JOBS}, found {jobs}.")
    return jobs or cpu_count()


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Give `map_in_threads` this many threads; None and -1 mean all cores.

    BLAS gets one thread, since its rounding depends on its thread count. Split a large product
    with `multiply_matrices` or `map_in_threads`.
    """
    token = _thread_count.set(None if n_jobs in (None, -1) else resolve_job_count(n_jobs, "n_jobs"))
    try:
        with _blas_limit.acquire():
            yield
    finally:
        _thread_count.reset(token)


class _BlasLimit:
    """The limit is process-wide, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock, self._caller_count, self._stack = threading.Lock(), 0, ExitStack()

    @contextmanager
    def acquire(self) -> Iterator[None]:
        with self._lock:
            if not self._caller_count:
                self._stack.enter_context(_limit_blas())
            self._caller_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._caller_count -= 1
                if not self._caller_count:
                    self._stack.close()


_blas_limit = _BlasLimit()


@contextmanager
def _limit_blas() -> Iterator[None]:
    """SciPy's own OpenBLAS may load later, and then reads its thread count from the environment."""
    counts = {library.filepath: library.num_threads for library in _find_blas(len(sys.modules))}
    variable = os.environ.get(_BLAS_VARIABLE)
    os.environ[_BLAS_VARIABLE] = "1"
    for library in _find_blas(len(sys.modules)):
        library.set_num_threads(1)
    try:
        yield
    finally:
        os.environ.pop(_BLAS_VARIABLE, None)
        os.environ.update({} if variable is None else {_BLAS_VARIABLE: variable})
        for library in _find_blas(len(sys.modules)):
            library.set_num_threads(counts.get(library.filepath, max(counts.values(), default=1)))


@lru_cache(1)
def _find_blas(module_count: int) -> list[Any]:
    """The search takes milliseconds, and only an import can change its result."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def get_thread_count() -> int:
    return _thread_count.get() or resolve_job_count(None)


def split_range(size: int, step: int) -> list[slice]:
    """
    >>> split_range(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    step = max(step, 1)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def multiply_matrices(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """Return `left @ right`, with blocks of the rows of `left` in threads."""
    product = np.empty((len(left), *right.shape[1:]), np.result_type(left, right))
    blocks = split_range(len(left), max(_MIN_PRODUCT_ROWS, _MIN_PRODUCT_SIZE // (right.size + 1)))
    map_in_threads(lambda rows: np.matmul(left[rows], right, out=product[rows]), blocks)
    return product


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], title: str = ""
) -> list[Result]:
    """Return `function` of each item, in order; a `title` shows the progress of a slow step.

    Outside `use_threads`, and within another call's `function`, the items run serially. The
    items must not depend on the thread count, or rounding would.
    """
    items = list(items)
    thread_count = min(get_thread_count(), len(items)) if len(items) > 1 else 1
    context = copy_context()  # threads inherit the collector of notices and numpy's error state
    context.run(_thread_count.set, 1)
    with track_step(title, len(items)) if title else nullcontext(lambda: None) as add_progress:

        def run_item(item: Item) -> Result:
            result = context.copy().run(function, item) if thread_count > 1 else function(item)
            add_progress()
            return result

        if thread_count <= 1:
            return [*map(run_item, items)]
        with ThreadPoolExecutor(thread_count) as pool:
            return [*pool.map(run_item, items)]  # an exception cancels the pending items
