"""The cells of a plan, as far as the checkpoints have them, in a few bytes each."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normbench.data.table import Mask
from normbench.store import checkpoints
from normbench.store.checkpoints import Record, RecordLocation
from normbench.store.manifest import Manifest, Plan, get_timestamp

_MAX_NOTICES = 20


class CellStatus(NamedTuple):
    """What a cell holds besides numbers. A run has few distinct ones, so they are interned."""

    status: str
    reason: str = ""
    notices: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()


class ResultStore:
    """Arrays of conditions x iterations x methods. Cells outside the plan are ignored."""

    def __init__(self, plan: Plan, directory: Path) -> None:
        self.plan = plan
        self.metrics = [metric.name for metric in plan.manifest.metrics]
        self.labels = [method.label for method in plan.manifest.methods]
        self.condition_labels = [["" if v is None else str(v) for v in row] for row in plan.labels]
        self.values = np.full((*plan.shape, len(self.metrics)), np.nan)
        self.statuses = [CellStatus("missing")]
        self.status_indices = np.zeros(plan.shape, np.int32)
        self.locations: list[RecordLocation] = []
        self.location_indices = np.zeros(plan.shape, np.int32)
        """For the cells that have further tables."""
        self.control_records: dict[str, Record] = {}
        self.corrupt_paths: list[Path] = []
        self._seconds = 0.0
        self._directory = directory
        self._conditions = {keys: index for index, keys in enumerate(plan.conditions)}
        self._methods = {key: index for index, key in enumerate(plan.methods)}
        self._interned: dict[CellStatus, int] = {}
        self._offsets: dict[Path, int] = {}
        self.read_checkpoints()

    def read_checkpoints(self) -> None:
        """Read the records that were written since the last call."""
        self.corrupt_paths = []
        for path in checkpoints.list_checkpoints(self._directory, self.plan.experiment.token):
            size, offset = path.stat().st_size, self._offsets.get(path, 0)
            if offset < size:
                for record in checkpoints.read_records(path, offset):
                    self._add_record(record)
                    offset = self._offsets[path] = record.location.end
            if offset < size or size == 0:
                self.corrupt_paths.append(path)

    def _add_record(self, record: Record) -> None:
        if record.point.startswith(checkpoints.CONTROL_PREFIX):
            if self.control_records.setdefault(record.point, record).has_failure:
                self.control_records[record.point] = record
            return
        if record.iteration > self.plan.manifest.iterations:
            return
        added_count = 0
        for cell in record.cells:
            condition = self._conditions.get((record.point, cell.part))
            method = self._methods.get(cell.method)
            if condition is None or method is None:
                continue
            index = (condition, record.iteration - 1, method)
            if self.statuses[self.status_indices[index]].status in ("done", "skipped"):
                continue
            added_count += 1
            status = CellStatus(cell.status, cell.reason, tuple(cell.notices), tuple(cell.tables))
            if status not in self._interned:
                self._interned[status] = len(self.statuses)
                self.statuses.append(status)
            self.status_indices[index] = self._interned[status]
            self.values[index] = [cell.values.get(metric, np.nan) for metric in self.metrics]
            if cell.tables:
                if not self.locations or self.locations[-1] is not record.location:
                    self.locations.append(record.location)
                self.location_indices[index] = len(self.locations) - 1
        self._seconds += record.seconds * added_count / len(record.cells)

    def select_cells(self, *statuses: str) -> Mask:
        return np.array([entry.status in statuses for entry in self.statuses])[self.status_indices]

    def select_cells_with_table(self, name: str) -> Mask:
        return np.array([name in entry.tables for entry in self.statuses])[self.status_indices]

    @property
    def is_complete(self) -> bool:
        """Whether every cell has been tried."""
        return bool(self.status_indices.all())

    def build_manifest(self) -> Manifest:
        """Build the manifest that describes these cells once all result files are written."""
        progress = {
            "complete": self.is_complete,
            "cells_done": int(np.count_nonzero(self.status_indices)),
            "cells_failed": int(self.select_cells("failed").sum()),
            "tables": self.list_tables(),
            "notices": self._count_notices(),
            "finished": get_timestamp() if self.is_complete else None,
            "cpu_seconds": round(self._seconds, 1),
        }
        return self.plan.manifest.model_copy(update=progress)

    def list_tables(self) -> list[str]:
        return sorted({name for entry in self.statuses for name in entry.tables})

    def _count_notices(self) -> dict[str, dict[str, int]]:
        """By method, its most frequent notices and the number of cells that gave each."""
        notices = {}
        for method, label in enumerate(self.labels):
            counts: Counter[str] = Counter()
            indices, cell_counts = np.unique(self.status_indices[:, :, method], return_counts=True)
            for index, count in zip(indices.tolist(), cell_counts.tolist(), strict=True):
                counts.update(dict.fromkeys(self.statuses[index].notices, count))
            ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
            if omitted := ordered[_MAX_NOTICES:]:
                total = sum(count for _, count in omitted)
                ordered[_MAX_NOTICES:] = [(f"{len(omitted):,} other notices.", total)]
            if ordered:
                notices[label] = dict(ordered)
        return notices
