"""From a spec to its plan, and from the plan to the work items of a shard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.errors import InputError, collect_notices, log_notice
from normbench.pipeline.candidate import Candidate
from normbench.runner.worker import WorkerContext, WorkItem, compute_key
from normbench.scenarios.base import Point, Scenario
from normbench.spec import Spec
from normbench.store.cells import ResultStore
from normbench.store.experiment import compute_input_checksums, identify_experiment
from normbench.store.manifest import Manifest, MethodRecord, Plan, get_timestamp, get_versions

MAX_CELLS = 10_000_000
MAX_SHARDS = 100_000


@dataclass(frozen=True)
class Shard:
    """The `number`th of `count` equal partitions of the work items, from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """
        >>> Shard.parse("2/8")
        Shard(number=2, count=8)
        """
        number, _, count = (part.strip() for part in text.partition("/"))
        is_valid = number.isdecimal() and count.isdecimal() and len(text) < 20
        if not (is_valid and 1 <= int(number) <= int(count) <= MAX_SHARDS):
            raise InputError(
                f"`shard`: expected I/N, with I from 1 to N and N up to {MAX_SHARDS:,}, "
                f"such as 3/8; found {text!r}."
            )
        return cls(int(number), int(count))


def assign_shards(plan: Plan, shard_count: int) -> NDArray[np.int32]:
    """Return the shard number of each of conditions x iterations, whatever is already stored.

    Work items are assigned round-robin, offset by one point in each iteration, so that an
    expensive point does not always go to the same shard.
    """
    point_count = len(plan.point_starts)
    point = np.arange(point_count, dtype=np.int32)[:, None]
    iteration = np.arange(plan.manifest.iterations, dtype=np.int32)
    numbers = (iteration * point_count + (point + iteration) % point_count) % shard_count + 1
    return np.repeat(numbers, np.diff([*plan.point_starts, len(plan.conditions)]), axis=0)


class PendingWorkItems:
    """The work items of a shard that have missing or failed cells."""

    def __init__(self, store: ResultStore, points: Sequence[Point], shard: Shard) -> None:
        self.points = points
        cells = store.select_cells("missing", "failed")
        cells[assign_shards(store.plan, shard.count) != shard.number] = False
        self._mask = np.logical_or.reduceat(cells, store.plan.point_starts, axis=0)
        # Ordered by iteration, so that an unfinished run covers the conditions evenly.
        self._indices = np.flatnonzero(self._mask.any(axis=2).T)
        part_counts = np.array([len(point.parts) for point in points])
        self.cell_count = int(part_counts @ self._mask.sum(axis=(1, 2)))

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> WorkItem:
        iteration, point = divmod(int(self._indices[index]), len(self.points))
        candidates = np.flatnonzero(self._mask[point, iteration]).tolist()
        return WorkItem(self.points[point], iteration + 1, tuple(candidates))

    def __iter__(self) -> Iterator[WorkItem]:
        return map(self.__getitem__, range(len(self)))


def make_plan(
    spec: Spec,
    directory: Path,
    scenario: Scenario[Any, Any] | None = None,
    notices: Sequence[str] = (),
) -> tuple[Plan, WorkerContext, Sequence[Point]]:
    """Enumerate the cells, reading the inputs unless `scenario` is given. Nothing is written.

    `notices` are those that building `scenario` gave.
    """
    with collect_notices() as new_notices:
        scenario, task = scenario or spec.make_scenario(), spec.make_task()
    task.set_outcome_type(scenario.outcome_type)
    for notice in new_notices:
        log_notice(notice)
    points, context = scenario.list_points(), WorkerContext(scenario, task, spec.methods)
    cell_count = _count_cells(sum(len(point.parts) for point in points), spec)
    labels = [{**point.labels, **part} for point in points for part in point.parts]
    columns = list(dict.fromkeys(column for row in labels for column in row))
    inputs = compute_input_checksums(spec, scenario.list_input_files(), directory)
    revisions = {"scenario": scenario.revision, "task": task.revision}
    manifest = Manifest(
        name=spec.name,
        scenario=spec.scenario,
        task=spec.task,
        replicates=scenario.replicates,
        details={**scenario.get_details(), **task.get_details()},
        condition_columns=columns,
        metrics=list(task.metrics),
        methods=list(map(_describe_candidate, spec.methods)),
        seed=spec.seed,
        iterations=spec.iterations,
        complete=False,
        cells_done=0,
        cells_total=cell_count,
        notes=list(dict.fromkeys([*scenario.get_notes(), *notices, *new_notices])),
        versions=get_versions(),
        inputs=inputs,
        started=get_timestamp(),
        experiment=identify_experiment(spec, inputs, revisions, directory),
    )
    plan = Plan(
        manifest=manifest,
        spec_yaml=spec.to_yaml(directory),
        methods=list(context.keys.values()),
        conditions=[keys for point in points for keys in _list_condition_keys(point)],
        labels=[[row.get(column) for column in columns] for row in labels],
    )
    return plan, context, points


def _count_cells(condition_count: int, spec: Spec) -> int:
    cell_count = condition_count * spec.iterations * len(spec.methods)
    if cell_count > MAX_CELLS:
        raise InputError(
            f"{spec.name}: {condition_count:,} conditions x {spec.iterations:,} iterations x "
            f"{len(spec.methods):,} methods are {cell_count:,} model fits; the limit is "
            f"{MAX_CELLS:,}.\nUse a smaller grid or fewer iterations, or split the spec."
        )
    return cell_count


def _list_condition_keys(point: Point) -> list[tuple[str, str]]:
    point_key = compute_key(point.parameters)
    return [(point_key, compute_key(part)) for part in point.parts]


def _describe_candidate(candidate: Candidate) -> MethodRecord:
    record = MethodRecord.model_validate(candidate.method, from_attributes=True)
    return record.model_copy(update={"label": candidate.label, "complexity": candidate.complexity})
