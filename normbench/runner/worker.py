"""A work item, and how a worker computes one."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from normbench.pipeline.candidate import Candidate
from normbench.scenarios.base import Point, Scenario
from normbench.seeds import compute_digest
from normbench.store.checkpoints import CONTROL_PREFIX, CellRecord, encode_record
from normbench.tasks.base import PERMUTED_CONTROL, CellResult, Task, capture_errors

SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")
} | {"VECLIB_MAXIMUM_THREADS": "1"}

Results = Mapping[str, list[CellResult]]
"""For each label, one result for each part of the point."""


def compute_key(values: Mapping[str, Any]) -> str:
    """Compute the checkpoint key of a point's parameters, or of a part's labels."""
    return compute_digest(values)[:20]


@dataclass(frozen=True)
class WorkItem:
    """One point in one iteration, with the candidates that it still lacks."""

    point: Point
    iteration: int
    candidates: tuple[int, ...]
    """Indices in the spec's methods."""
    control: str | None = None
    """The name of the control to score them in, instead of the task itself."""
    crash_count: int = 0

    @property
    def cell_count(self) -> int:
        return len(self.point.parts) * max(1, len(self.candidates))


class WorkerContext:
    """All that a worker needs besides the work items. It is sent to each worker once."""

    def __init__(
        self, scenario: Scenario[Any, Any], task: Task[Any, Any], candidates: Sequence[Candidate]
    ) -> None:
        self.scenario = scenario
        self.task = task
        self.candidates = candidates
        self.keys = {entry.label: f"{entry.label}@{entry.fingerprint}" for entry in candidates}
        """Each candidate's checkpoint key, by its label."""

    def compile_kernels(self) -> None:
        """Compile the kernels, or load them from the cache."""
        self.task.compile_kernels()
        for candidate in self.candidates:
            candidate.method.compile_kernels()
            if candidate.estimator:
                candidate.estimator.compile_kernels()

    def serialize(self) -> bytes:
        return cloudpickle.dumps(self)

    @staticmethod
    def deserialize(payload: bytes) -> "WorkerContext":
        """Initialize a worker. Sums depend on the number of threads, so there is always one."""
        for name, value in SINGLE_THREAD_ENVIRONMENT.items():  # for libraries not yet loaded
            if not name.startswith("NUMBA"):  # it refuses a change once it has been imported
                os.environ[name] = value
        context: WorkerContext = cloudpickle.loads(payload)
        context.compile_kernels()
        threadpool_limits(1)
        return context

    def compute_record_key(self, item: WorkItem) -> str:
        """A control is stored as a whole, so its key covers its candidates and parts too."""
        point_key = compute_key(item.point.parameters)
        if item.control is None:
            return point_key
        candidate_keys = [self.keys[label] for label in self._list_labels(item)]
        part_keys = list(map(compute_key, item.point.parts))
        name = item.control if item.iteration == 1 else f"{item.control} {item.iteration}"
        digest = compute_digest(name, point_key, part_keys, candidate_keys)
        return CONTROL_PREFIX + digest[:20]

    def compute_record(self, item: WorkItem) -> bytes:
        """Score a work item. Any error is part of its checkpoint record."""
        start_time = time.thread_time()
        candidates = [self.candidates[index] for index in item.candidates]
        common = CellResult({})
        with capture_errors(common):
            is_permuted = item.control == PERMUTED_CONTROL
            make_data = self.scenario.make_permuted_data if is_permuted else self.scenario.make_data
            data = make_data(item.point, item.iteration)
            if item.control is None or is_permuted:
                scored = self.task.score(data, candidates)
                results: Results = {entry.label: scored[entry.label] for entry in candidates}
            else:
                results = self.task.score_control(item.control, data, candidates)
        if common.status == "done":
            with capture_errors(common):
                self._validate_results(item, results)
                return self._encode_results(item, results, common, time.thread_time() - start_time)
        return self.encode_failure(item, common)

    def encode_failure(self, item: WorkItem, result: CellResult) -> bytes:
        """Encode a record in which every cell has the failure or skip of `result`."""
        parts = [CellResult(part, {}, result.status, result.reason) for part in item.point.parts]
        labels = self._list_labels(item) or [""]
        return self._encode_results(item, dict.fromkeys(labels, parts), result, 0.0)

    def _list_labels(self, item: WorkItem) -> list[str]:
        return [self.candidates[index].label for index in item.candidates]

    def _validate_results(self, item: WorkItem, results: Results) -> None:
        declared = {metric.name for metric in self.task.metrics}
        for parts in results.values():
            if [dict(result.part) for result in parts] != list(map(dict, item.point.parts)):
                raise ValueError("the task did not return one result for each part of the point")
            if unknown := {name for result in parts for name in result.values} - declared:
                raise ValueError(f"the task returned undeclared metrics: {sorted(unknown)}")

    def _encode_results(
        self, item: WorkItem, results: Results, common: CellResult, seconds: float
    ) -> bytes:
        part_keys = list(map(compute_key, item.point.parts))
        cells = [
            CellRecord(
                label if item.control else self.keys[label],
                part_key,
                result.status,
                result.reason,
                list(dict.fromkeys(common.notices + result.notices)),
                {name: float(value) for name, value in result.values.items()},
                list(result.tables),
            )
            for label, parts in results.items()
            for part_key, result in zip(part_keys, parts, strict=True)
        ]
        tables = [result.tables for parts in results.values() for result in parts]
        return encode_record(self.compute_record_key(item), item.iteration, seconds, cells, tables)
