"""The result tables, streamed from a `ResultStore` in the plan's order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, pairwise, product
from math import isnan
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from normbench.data.table import Floats
from normbench.io import write_records
from normbench.store import checkpoints
from normbench.store.cells import ResultStore
from normbench.tasks.base import PERMUTED_CONTROL

CHECKS_HEADER = ("check", "method", "metric", "value")
_CHUNK_ROWS = 100_000
_CONVERSION_ROWS = 2000

Row = Sequence[Any]


class ResultTable(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Row]


class ControlKey(NamedTuple):
    """One control at one point."""

    name: str
    point: str
    record: str
    """Its key in `ResultStore.control_records`."""


def build_tables(store: ResultStore) -> dict[str, ResultTable]:
    """Return metrics, summary, failures and the task's further tables, with lazy rows."""
    columns = store.plan.manifest.condition_columns
    cell = [*columns, "iteration", "method"]
    summary = [*columns, "method", "metric", "mean", "sd", "iterations"]
    further = {name: _iterate_blocks(store, name) for name in store.list_tables()}
    return {
        "metrics": ResultTable([*cell, "metric", "value"], _iterate_metrics(store)),
        "summary": ResultTable(summary, _iterate_summary(store)),
        "failures": ResultTable([*cell, "status", "reason"], _iterate_failures(store)),
    } | {name: _join_blocks(cell, blocks) for name, blocks in further.items()}


def build_control_tables(store: ResultStore, keys: Sequence[ControlKey]) -> dict[str, ResultTable]:
    """Return the tables that only the controls have."""
    permutations = [key for key in keys if key.name == PERMUTED_CONTROL]
    checks = [key for key in keys if key.name != PERMUTED_CONTROL]
    tables = _build_check_tables(store, checks) if checks else {}
    if permutations:
        tables["permutations"] = build_permutation_table(store, permutations)
    return tables


def build_permutation_table(store: ResultStore, keys: Sequence[ControlKey]) -> ResultTable:
    """Return each permutation's means over the conditions that have a value; None without any."""
    values = defaultdict[tuple[int, str, str], list[float]](list)
    for record in (store.control_records[key.record] for key in keys):
        for cell, metric in product(record.cells, store.metrics):
            value = cell.values.get(metric, np.nan)
            values[record.iteration, cell.method, metric] += [] if isnan(value) else [value]
    rows = [(*key, fmean(present) if present else None) for key, present in values.items()]
    return ResultTable(("permutation", "method", "metric", "value"), rows)


def _build_check_tables(store: ResultStore, keys: Sequence[ControlKey]) -> dict[str, ResultTable]:
    plan, rows = store.plan, list[Row]()
    labels = dict(zip(plan.conditions, store.condition_labels, strict=True))
    values, blocks = defaultdict(list), defaultdict(list)
    read_tables, main_tables = lru_cache(1)(checkpoints.read_tables), store.list_tables()
    for name, point, record_key in keys:
        record = store.control_records[record_key]
        for cell in record.cells:
            condition = labels[point, cell.part]
            if cell.status != "done":
                reason = f"{cell.status}: {' '.join(cell.reason.splitlines())}"
                rows.append((name, *condition, cell.method, None, None, reason))
            for metric in store.metrics:
                if not isnan(value := cell.values.get(metric, np.nan)):
                    rows.append((name, *condition, cell.method, metric, value, None))
                    values[name, cell.method, metric].append(value)
            for table in (table for table in cell.tables if table not in main_tables):
                block = read_tables(record.location)[cell.method, cell.part][table]
                blocks[table].append(((*condition, record.iteration, cell.method), block))
    columns = plan.manifest.condition_columns
    header = ["check", *columns, "method", "metric", "value", "reason"]
    cell_columns = [*columns, "iteration", "method"]
    return {
        "checks": ResultTable(CHECKS_HEADER, [(*key, fmean(v)) for key, v in values.items()]),
        "checks_by_condition": ResultTable(header, rows),
    } | {name: _join_blocks(cell_columns, iter(blocks[name])) for name in sorted(blocks)}


def write_table(path: Path, table: ResultTable, types: dict[str, Any]) -> pa.Table:
    """Write the CSV file, and return the same rows with the column `types` that a reader uses."""

    def convert_chunk(rows: list[Row]) -> pa.Table:
        columns = zip(*rows, strict=True) if rows else [()] * len(table.header)
        arrays = map(_convert_column, columns, map(types.get, table.header))
        return pa.table(list(arrays), names=list(table.header))

    def iterate_rows(rows: Iterator[Row]) -> Iterator[Row]:
        while chunk := list(islice(rows, _CONVERSION_ROWS)):
            chunks.append(convert_chunk(chunk))
            yield from chunk

    chunks: list[pa.Table] = []
    write_records(table.header, iterate_rows(iter(table.rows)), path)
    return pa.concat_tables(chunks or [convert_chunk([])], promote_options="permissive")


def _convert_column(values: Sequence[Any], dtype: Any) -> pa.Array:
    if dtype is None or not pa.types.is_dictionary(dtype):
        return pa.array(values, dtype, from_pandas=True)
    return pa.array(values).cast(pa.string()).fill_null("").dictionary_encode()


def _iterate_selected(mask: Any, *arrays: Any) -> Iterator[tuple[Any, ...]]:
    """Yield the indices of each true entry of `mask`, then its value in each of `arrays`."""
    flat = mask.reshape(-1)
    for start in range(0, flat.size, _CHUNK_ROWS):
        offsets = np.flatnonzero(flat[start : start + _CHUNK_ROWS])
        indices = np.unravel_index(start + offsets, mask.shape)
        columns = (*indices, *(array[indices] for array in arrays))
        yield from zip(*(column.tolist() for column in columns), strict=True)


def _iterate_metrics(store: ResultStore) -> Iterator[Row]:
    labels, methods, values = store.condition_labels, store.labels, store.values
    for condition, iteration, method, metric, value in _iterate_selected(~np.isnan(values), values):
        yield (*labels[condition], iteration + 1, methods[method], store.metrics[metric], value)


def _iterate_summary(store: ResultStore) -> Iterator[Row]:
    step = max(1, _CHUNK_ROWS // store.values[0].size)
    for start in range(0, len(store.values), step):
        moments = _compute_moments(store.values[start : start + step])
        for offset, method, metric, mean, sd, count in _iterate_selected(moments[2] > 0, *moments):
            keys = (*store.condition_labels[start + offset], store.labels[method])
            yield (*keys, store.metrics[metric], mean, sd if count > 1 else None, count)


def _compute_moments(values: Floats) -> tuple[Floats, Floats, Any]:
    """Compute mean, sample standard deviation and count over the iterations that have a value."""
    # With iterations last, a sum has the same rounding whichever other methods there are.
    values = np.ascontiguousarray(np.moveaxis(values, 1, -1))
    present = ~np.isnan(values)
    counts = present.sum(axis=-1)
    with np.errstate(all="ignore"):
        means = np.where(present, values, 0).sum(axis=-1) / counts
        squares = np.where(present, (values - means[..., None]) ** 2, 0).sum(axis=-1)
        return means, np.sqrt(squares / (counts - 1)), counts


def _iterate_failures(store: ResultStore) -> Iterator[Row]:
    mask = store.select_cells("skipped", "failed")
    for condition, iteration, method, index in _iterate_selected(mask, store.status_indices):
        status, reason, *_ = store.statuses[index]
        keys = (*store.condition_labels[condition], iteration + 1, store.labels[method])
        yield (*keys, status, " ".join(reason.splitlines()))


def _iterate_blocks(store: ResultStore, name: str) -> Iterator[tuple[Row, Any]]:
    """Yield each cell's keys and its block of a further table, reading each record once."""
    plan, arrays = store.plan, (store.select_cells_with_table(name), store.location_indices)
    read_tables = lru_cache(len(store.labels))(checkpoints.read_tables)
    for start, end in pairwise([*plan.point_starts, len(plan.conditions)]):
        point_arrays = (array[start:end].transpose(1, 0, 2) for array in arrays)
        for iteration, part, method, location in _iterate_selected(*point_arrays):
            keys = (plan.methods[method], plan.conditions[start + part][1])
            block = read_tables(store.locations[location])[keys][name]
            labels = store.condition_labels[start + part]
            yield (*labels, iteration + 1, store.labels[method]), block


def _join_blocks(key_columns: Sequence[str], blocks: Iterator[tuple[Row, Any]]) -> ResultTable:
    first = next(blocks)
    columns = list(first[1])
    rows = (
        (*keys, *row)
        for keys, block in chain([first], blocks)
        for row in zip(*(block[column] for column in columns), strict=True)
    )
    # A grid key may have the name of one of the task's columns.
    header = [f"{column}_value" if column in key_columns else column for column in columns]
    return ResultTable([*key_columns, *header], rows)
