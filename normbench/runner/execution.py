"""Computing the cells that a result directory lacks, and then the controls, in one pool."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from normbench.errors import InputError, NormbenchError, log_notice
from normbench.formatting import format_count
from normbench.parallel import resolve_job_count, split_range
from normbench.progress import format_fits, log_progress, track_progress
from normbench.runner.local import LocalPool
from normbench.runner.plan import PendingWorkItems, Shard, assign_shards
from normbench.runner.pool import Pool, run_work_items
from normbench.runner.worker import WorkerContext, WorkItem, compute_key
from normbench.scenarios.base import Point
from normbench.store.checkpoints import CheckpointWriter
from normbench.store.directory import ResultDirectory
from normbench.store.manifest import Plan
from normbench.store.tables import ControlKey, ResultTable, build_permutation_table
from normbench.tasks.base import PERMUTED_CONTROL, Control

_PERMUTATIONS_PER_BATCH = 8  # not the job count, on which no result may depend


@dataclass(frozen=True)
class RunOptions:
    """How to run. None of these changes a value."""

    jobs: int | None = None
    overwrite: bool = False
    shard: Shard | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        resolve_job_count(self.jobs)
        if self.overwrite and self.shard:
            raise InputError(
                "`overwrite` cannot go with `shard`: each shard would discard the others' work. "
                "Delete the directory before you submit the shards, or use another `out`."
            )


class Runner:
    """One process's part in a run. Creating it records the plan; it must be closed."""

    def __init__(
        self,
        plan: Plan,
        context: WorkerContext,
        points: Sequence[Point],
        directory: ResultDirectory,
        options: RunOptions,
        pool: Pool | None = None,
    ) -> None:
        self._context, self._points = context, points
        self._directory, self._options = directory, options
        directory.validate_plan(plan, options.overwrite)  # before any write, even the lock's
        self._pool, self._is_pool_started = pool or _create_pool(options), False
        try:
            shard_count = options.shard.count if options.shard else None
            self.store = directory.open_store(plan, options.overwrite, shard_count)
        except BaseException:
            self.close()
            raise
        self._writer = CheckpointWriter(directory.checkpoints, self.store.plan.experiment.token)

    def close(self) -> None:
        """Stop the workers."""
        self._pool.close()

    def compute_cells(self) -> None:
        """Compute this shard's missing and failed cells. Other shards' may still be missing."""
        pending = PendingWorkItems(self.store, self._points, self._options.shard or Shard())
        self._log_start(pending)
        with track_progress(pending.cell_count) as add_progress:
            self._compute_items(pending, add_progress)
        if not (self.store.is_complete or self._options.shard):
            raise self._make_lost_error()

    def compute_controls(self, controls: Sequence[Control]) -> list[ControlKey]:
        """Compute each control at each point, unless it is stored."""
        items = self._plan_control_items(controls)
        pending = self._list_pending(items)
        if cell_count := sum(item.cell_count for item in pending):
            log_progress(f"Controls: computing {format_fits(cell_count)}.")
            with track_progress(cell_count) as add_progress:
                self._compute_items(pending, add_progress)
        for name in self._collect_failures(items):
            log_notice(f"The control {name} failed; checks_by_condition.csv gives the reason.")
        return list(items)

    def compute_permutations(
        self, labels: Sequence[str], max_count: int, should_stop: Callable[[ResultTable], bool]
    ) -> list[ControlKey]:
        """Score `labels` on permuted outcomes, until `should_stop` accepts the table so far."""
        controls = [Control(PERMUTED_CONTROL, tuple(labels), n + 1) for n in range(max_count)]
        slices = split_range(max_count, _PERMUTATIONS_PER_BATCH)
        batches = [self._plan_control_items(controls[indices]) for indices in slices]
        cell_count = sum(item.cell_count for items in batches for item in self._list_pending(items))
        keys: list[ControlKey] = []
        with track_progress(cell_count) as add_progress:
            for items in batches:
                self._compute_items(self._list_pending(items), add_progress)
                keys += items
                failures = self._collect_failures(keys)
                if should_stop(build_permutation_table(self.store, keys)):
                    break
        for reason in failures.values():
            log_notice(f"A fit to a permuted outcome failed, and is left out: {reason}")
        return keys

    def _plan_control_items(self, controls: Sequence[Control]) -> dict[ControlKey, WorkItem]:
        indices = {label: index for index, label in enumerate(self.store.labels)}
        items = {}
        for control in controls:
            labels = dict.fromkeys(control.labels)
            candidates = tuple(indices[label] for label in labels if label in indices)
            for point in self._points:
                item = WorkItem(point, control.iteration, candidates, control.name)
                record_key = self._context.compute_record_key(item)
                items[ControlKey(control.name, compute_key(point.parameters), record_key)] = item
        return items

    def _list_pending(self, items: Mapping[ControlKey, WorkItem]) -> list[WorkItem]:
        records = self.store.control_records
        valid_keys = {key for key, record in records.items() if not record.has_failure}
        return [item for key, item in items.items() if key.record not in valid_keys]

    def _collect_failures(self, keys: Collection[ControlKey]) -> dict[str, str]:
        """Return one reason for each control that failed; raise if a record was lost."""
        records = self.store.control_records
        if any(key.record not in records for key in keys):
            raise self._make_lost_error()
        cells = ((key.name, cell) for key in keys for cell in records[key.record].cells)
        return {name: cell.reason for name, cell in cells if cell.status == "failed"}

    def count_failures(self) -> int:
        """Count the failed cells: all of a complete run, and otherwise this shard's."""
        failed, shard = self.store.select_cells("failed"), self._options.shard
        if shard and not self.store.is_complete:
            failed = failed[assign_shards(self.store.plan, shard.count) == shard.number]
        return int(failed.sum())

    def _log_start(self, pending: PendingWorkItems) -> None:
        store, options = self.store, self._options
        for path in () if store.is_complete else store.corrupt_paths:
            log_notice(f"{path} is damaged. The cells that it lost are computed again.")
        manifest, stored_count = store.plan.manifest, store.select_cells("done", "skipped").sum()
        shard = f", shard {options.shard.number}/{options.shard.count}" if options.shard else ""
        job_count = min(resolve_job_count(options.jobs), len(pending))
        workers = options.scheduler or format_count(job_count, "job")
        work = f"computing {pending.cell_count:,} on {workers}" if pending else "nothing to compute"
        total = format_fits(manifest.cells_total)
        log_progress(f"{manifest.name}{shard}: {total}, {stored_count:,} stored; {work}.")

    def _compute_items(
        self, items: PendingWorkItems | list[WorkItem], add_progress: Callable[[int], None]
    ) -> None:
        try:
            if items and not self._is_pool_started:
                self._pool.start(self._context)
                self._is_pool_started = True
            for finished in run_work_items(items, self._context, self._pool):
                for _, record in finished:
                    self._writer.add_record(record)
                add_progress(sum(item.cell_count for item, _ in finished))
                if self._writer.is_flush_due:
                    self._directory.flush_checkpoint(self._writer, self.store.plan)
        except KeyboardInterrupt:
            log_progress("Interrupted. Finished work is kept: run the same command to resume.")
            raise
        finally:
            if self._writer.is_dirty:
                self._directory.flush_checkpoint(self._writer, self.store.plan)
        # Every shard flushes before it reads, so at least the last one finds every cell.
        self.store.read_checkpoints()

    def _make_lost_error(self) -> NormbenchError:
        path = self._directory.checkpoints
        return NormbenchError(f"{path}: some checkpoints were lost during the run. Run it again.")


def _create_pool(options: RunOptions) -> Pool:
    if options.scheduler is None:
        return LocalPool(resolve_job_count(options.jobs))
    from normbench.runner.cluster import ClusterPool

    return ClusterPool(options.scheduler)
