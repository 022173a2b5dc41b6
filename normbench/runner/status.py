"""The progress of a run, read from its directory alone, while it may still be running."""

from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from normbench.progress import format_duration, format_fits
from normbench.runner.plan import assign_shards
from normbench.store.cells import ResultStore
from normbench.store.directory import ResultDirectory
from normbench.store.manifest import Manifest
from normbench.store.reader import open_run


@dataclass(frozen=True)
class RunStatus:
    manifest: Manifest
    """With the cells that the checkpoints hold now. `complete` says that the files have them."""
    shard_count: int | None = None
    missing_shards: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        run = self.manifest
        remaining_count = run.cells_total - run.cells_done
        lines = [
            f"{run.name}: {'complete' if run.complete else 'unfinished'}",
            f"{run.cells_done:,} of {format_fits(run.cells_total)} done "
            f"({run.cells_done * 100 // max(run.cells_total, 1)}%), {run.cells_failed:,} failed",
        ]
        if run.cpu_seconds and run.cells_done:
            remaining = format_duration(run.cpu_seconds / run.cells_done * remaining_count)
            suffix = f", about {remaining} to go" if remaining_count else ""
            lines.append(f"CPU time: {format_duration(run.cpu_seconds)}{suffix}")
        if self.missing_shards:
            ranges = format_ranges(self.missing_shards)
            lines.append(f"Missing shards (of {self.shard_count}): {ranges}")
        if not run.complete:
            lines.append("Unless it is still running, run the same command again to finish it.")
        elif run.cells_failed:
            lines.append("failures.csv has the reasons. Running again retries what failed.")
        return "\n".join(lines)


def format_ranges(numbers: list[int]) -> str:
    """Format numbers as `sbatch --array` takes them.

    >>> format_ranges([1, 2, 3, 5, 7, 8])
    '1-3,5,7-8'
    """
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def get_status(path: Path) -> RunStatus:
    """Writes nothing."""
    manifest, directory = open_run(path).manifest, ResultDirectory(path)
    if manifest.complete or (plan := directory.read_plan()) is None:
        return RunStatus(manifest)
    store, shard_count = ResultStore(plan, directory.checkpoints), directory.read_shard_count()
    manifest = store.build_manifest().model_copy(update={"complete": False, "finished": None})
    if shard_count is None:
        return RunStatus(manifest)
    missing = assign_shards(plan, shard_count)[store.select_cells("missing").any(axis=2)]
    return RunStatus(manifest, shard_count, np.unique(missing).tolist())
