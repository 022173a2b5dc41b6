"""The dry run: counting the work, and timing a sample of it."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import psutil

from normbench.formatting import format_count
from normbench.parallel import resolve_job_count
from normbench.progress import format_duration, format_fits
from normbench.runner.execution import RunOptions
from normbench.runner.local import LocalPool
from normbench.runner.plan import PendingWorkItems, Shard
from normbench.runner.pool import run_work_items
from normbench.runner.worker import WorkerContext, WorkItem
from normbench.scenarios.base import Point
from normbench.store.cells import ResultStore
from normbench.store.directory import ResultDirectory
from normbench.store.manifest import Plan

_MIN_ITEMS, _MAX_ITEMS = 5, 12
_MIN_SECONDS = 3.0
_TIMEOUT_SECONDS = 30.0
# What ranking and the report add to the process that finishes a run.
_REPORT_BYTES = 200e6
_BYTES_PER_VALUE = 100


@dataclass
class _Measurement:
    item_count: int = 0
    cell_count: int = 0
    seconds: float = 0.0
    startup_seconds: float = 0.0
    worker_bytes: int = 0


def estimate_run(
    plan: Plan,
    context: WorkerContext,
    points: Sequence[Point],
    directory: ResultDirectory,
    options: RunOptions,
) -> list[str]:
    """Describe the work that a `Runner` would do, with its time and memory. Writes nothing."""
    store = ResultStore(directory.validate_plan(plan, options.overwrite), directory.checkpoints)
    pending = PendingWorkItems(store, points, Shard())
    factors = map(format_count, plan.shape, ("condition", "iteration", "method"))
    lines = [
        f"{plan.manifest.name}: {' x '.join(factors)} = {format_fits(plan.manifest.cells_total)}",
        f"To compute: {_format_work(pending)}, into {directory.path}",
    ]
    if shard := options.shard:
        pending = PendingWorkItems(store, points, shard)
        lines.append(f"Shard {shard.number}/{shard.count}: {_format_work(pending)}")
    if pending:
        lines += _format_costs(_measure_items(pending, context), pending, store, options)
    return lines


def _format_work(pending: PendingWorkItems) -> str:
    return f"{format_fits(pending.cell_count)} in {format_count(len(pending), 'work item')}"


def _format_costs(
    sample: _Measurement, pending: PendingWorkItems, store: ResultStore, options: RunOptions
) -> list[str]:
    jobs = min(resolve_job_count(options.jobs), len(pending))
    cpu_seconds = sample.seconds / sample.cell_count * pending.cell_count
    seconds = sample.startup_seconds + cpu_seconds / len(pending) * math.ceil(len(pending) / jobs)
    parent_bytes = psutil.Process().memory_info().rss
    parent_bytes += _REPORT_BYTES + _BYTES_PER_VALUE * store.values.size
    qualifier = "about" if sample.item_count else "more than"
    scope = " per shard" if options.shard else ""
    basis = (
        f"from scoring {format_count(sample.item_count, 'work item')}"
        if sample.item_count
        else f"since a work item was still running after {format_duration(sample.seconds)}"
    )
    return [
        f"Time{scope}: {qualifier} {format_duration(seconds)} on {format_count(jobs, 'job')} "
        f"({format_duration(cpu_seconds)} on one), {basis}",
        f"Memory{scope}: {qualifier} {_format_size(parent_bytes + jobs * sample.worker_bytes)} "
        f"({_format_size(sample.worker_bytes)} for each job, {_format_size(parent_bytes)} for the "
        "main process)",
    ]


def _measure_items(pending: PendingWorkItems, context: WorkerContext) -> _Measurement:
    """Score a sample of the work items in one worker."""
    sample = _Measurement()
    with closing(LocalPool(1)) as pool:
        pool.start(context)
        start_time = time.monotonic()
        for finished in run_work_items(_sample_items(pending), context, pool, poll_interval=0.02):
            sample.worker_bytes = max(sample.worker_bytes, pool.measure_memory())
            if not sample.startup_seconds:
                sample.startup_seconds = time.monotonic() - start_time if pool.is_ready else 0.0
                continue
            elapsed = time.monotonic() - start_time - sample.startup_seconds
            for item, _ in finished:
                sample.item_count += 1
                sample.cell_count += item.cell_count
                sample.seconds = elapsed
            if sample.item_count >= _MIN_ITEMS and elapsed > _MIN_SECONDS:
                break
            if elapsed > _TIMEOUT_SECONDS:  # the running work item counts as just finished
                sample.cell_count += next(_sample_items(pending)).cell_count
                sample.seconds = elapsed
                break
    return sample


def _sample_items(pending: PendingWorkItems) -> Iterator[WorkItem]:
    """Sample across the grid, whose points may differ a hundredfold in cost.

    A stride of the golden ratio aliases with the period of no grid.
    """
    point_count = min(len(pending), len(pending.points))
    fractions = (step * (math.sqrt(5) - 1) / 2 % 1 for step in range(1, 2 * _MAX_ITEMS))
    indices = [int(fraction * point_count) for fraction in fractions]
    indices += range(min(len(pending), _MAX_ITEMS))
    return map(pending.__getitem__, list(dict.fromkeys(indices))[:_MAX_ITEMS])


def _format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{round(size / 1e6, -1):.0f} MB"
