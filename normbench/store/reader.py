"""Reading a result directory."""

import json
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from pyarrow import csv
from pydantic import ValidationError

from normbench.data.table import Floats, Indices
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names, suggest_name
from normbench.store import integrity
from normbench.store.manifest import FORMAT_VERSION, Manifest
from normbench.tasks.base import Metric

_TEXT_COLUMNS = (
    *("experiment", "method", "metric", "status", "reason", "check"),
    *("sample", "subject", "taxon"),
)
_NUMERIC_COLUMNS = {
    "metrics": ("iteration", "value"),
    "summary": ("mean", "sd", "iterations"),
    "ranks": ("mean_rank", "median_rank", "mean_value", "ci_low", "ci_high"),
    "predictions": ("iteration", "label", "score"),
    "checks": ("value",),
    "checks_by_condition": ("value",),
    "permutations": ("permutation", "value"),
}
_KEY_COLUMNS = {
    "metrics": ("method", "metric"),
    "summary": ("method", "metric"),
    "ranks": ("method", "metric", "conditions", "failures"),
    "failures": ("method", "status", "reason"),
    "predictions": ("method", "sample", "subject"),
    "checks": ("check", "method", "metric"),
    "checks_by_condition": ("check", "method", "metric"),
    "permutations": ("method", "metric"),
}


class Run:
    """A run's results. Tables that are not in memory are read on first use; ids stay text."""

    def __init__(self, directory: Path, manifest: Manifest, **tables: pd.DataFrame) -> None:
        self.directory = directory
        self.manifest = manifest
        self.methods = [method.label for method in manifest.methods]
        self._tables: dict[str, pd.DataFrame | None] = dict(tables)
        self._row_indices: dict[str, tuple[Indices, Indices]] = {}

    def read_table(self, name: str) -> pd.DataFrame | None:
        """Return NAME.csv or NAME.csv.gz, with text as categories; None if there is neither."""
        if name not in self._tables:
            self._load_table(name)
        return self._tables[name]

    def _load_table(self, name: str) -> None:
        manifest, checksums = self.manifest, self.manifest.get_checksums()
        paths = [self.directory / f"{name}{suffix}" for suffix in (".csv", ".csv.gz")]
        path = next((path for path in paths if path.exists()), None)
        if path is None or name not in (*checksums, "ranks"):  # any other file is the user's
            if checksums.get(name) and not manifest.published:
                log_notice(f"{self.directory}: its {name} table was deleted, and is not used.")
            self._tables[name] = None
            return
        try:
            integrity.verify_file(path, checksums.get(name))
        except InputError:  # unless a run that is in progress has just replaced the table
            if open_run(self.directory).manifest.get_checksums().get(name) == checksums.get(name):
                raise
        self.set_table(name, self._parse_table(path, name))
        if manifest.complete and not checksums.get(name):
            integrity.verify_rows(path, name, manifest, self.read_table)

    def set_table(self, name: str, table: pa.Table) -> None:
        """Keep a table that has the types of `get_column_types`. This consumes it."""
        self._tables[name] = table.to_pandas(split_blocks=True, self_destruct=True)
        pa.default_memory_pool().release_unused()  # or it keeps several times the table's size

    def get_column_types(self, name: str) -> dict[str, pa.DataType]:
        text_columns = [*self.manifest.condition_columns, *_TEXT_COLUMNS]
        types = dict.fromkeys(text_columns, pa.dictionary(pa.int32(), pa.string()))
        return types | dict.fromkeys(_NUMERIC_COLUMNS.get(name, ()), pa.float64())

    def _parse_table(self, path: Path, name: str) -> pa.Table:
        try:  # not with pandas, which turns categories such as `007` into numbers
            table = csv.read_csv(
                path,
                parse_options=csv.ParseOptions(newlines_in_values=True),
                convert_options=csv.ConvertOptions(column_types=self.get_column_types(name)),
            )
        except (ValueError, OSError) as error:
            raise InputError(f"{path}: cannot be read: {error}") from error
        is_averaged = name in ("ranks", "checks", "permutations")
        conditions = [] if is_averaged else self.manifest.condition_columns
        required = [*conditions, *_KEY_COLUMNS.get(name, ()), *_NUMERIC_COLUMNS.get(name, ())]
        if missing := [column for column in required if column not in table.column_names]:
            raise InputError(f"{path}: lacks the columns {format_names(missing)}.")
        return table

    @cached_property
    def summary(self) -> pd.DataFrame:
        summary = self.read_table("summary")
        if summary is None:
            raise InputError(
                f"{self.directory}: has no summary.csv. Run its spec again to write it."
            )
        return summary

    @cached_property
    def spec(self) -> dict[str, Any]:
        """spec.yaml as plain values; empty if the directory has none."""
        path = self.directory / "spec.yaml"
        try:
            spec = yaml.safe_load(path.read_bytes()) if path.exists() else None
        except yaml.YAMLError as error:
            raise InputError(f"{path}: cannot be read: {error}") from error
        return spec if isinstance(spec, dict) else {}

    @property
    def has_cohorts(self) -> bool:
        """Whether its replicates are subjects and studies, not iterations."""
        return self.manifest.replicates == "subjects"

    def has_metric(self, name: str) -> bool:
        return any(metric.name == name.casefold() for metric in self.manifest.metrics)

    def get_metric(self, name: str | None = None) -> Metric:
        """A metric by its name, or else the task's first."""
        metrics = {metric.name: metric for metric in self.manifest.metrics}
        if name is None:
            return self.manifest.metrics[0]
        if not self.has_metric(name):
            raise InputError(
                f"{self.directory}: has no metric {name!r}. {suggest_name(name, metrics)}"
            )
        return metrics[name.casefold()]

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """One row for each condition that has any value, in the order of the files."""
        columns = self.manifest.condition_columns
        if not columns:
            return pd.DataFrame(index=range(min(1, len(self.summary))))
        return self.summary[columns].drop_duplicates().reset_index(drop=True)

    def locate_rows(self, rows: pd.DataFrame) -> tuple[Indices, Indices]:
        """Return each row's index in `conditions` and in `methods`, or -1."""
        method = _get_indices(rows["method"], pd.Index(self.methods))
        codes, condition = np.zeros(len(self.conditions), np.intp), np.zeros(len(rows), np.intp)
        for column, values in self.conditions.items():  # a column at a time, so nothing overflows
            levels = values.cat.categories
            codes, combined = pd.factorize(codes * len(levels) + values.array.codes)
            level = _get_indices(rows[column], levels)
            condition = np.where(level < 0, -1, condition * len(levels) + level)
            condition = pd.Index(combined).get_indexer(condition)
        return condition, method

    def locate_table(self, name: str) -> tuple[Indices, Indices]:
        """Apply `locate_rows` to a whole table."""
        if name not in self._row_indices:
            self._row_indices[name] = self.locate_rows(self.read_table(name))
        return self._row_indices[name]

    def get_summary_matrix(self, metric: str, column: str = "mean") -> Floats:
        """A column of summary.csv as conditions x methods, NaN where there is no value."""
        rows = self.summary["metric"].array == metric
        shape = (len(self.conditions), len(self.methods))
        indices = [index[rows] for index in self.locate_table("summary")]
        return _scatter_values(shape, indices, self.summary[column].to_numpy()[rows])

    def get_metric_array(self, metric: str) -> Floats | None:
        """metrics.csv as conditions x methods x iterations; None if the directory has none."""
        values = self.read_table("metrics")
        if values is None:
            return None
        rows = values[values["metric"].array == metric]
        iteration, iterations = pd.factorize(rows["iteration"].to_numpy(), sort=True)
        shape = (len(self.conditions), len(self.methods), len(iterations))
        indices = [*self.locate_rows(rows), iteration]
        return _scatter_values(shape, indices, rows["value"].to_numpy())


def _get_indices(text: pd.Series, labels: pd.Index) -> Indices:
    return labels.get_indexer(text.array.categories)[text.array.codes]


def _scatter_values(shape: tuple[int, ...], indices: Sequence[Indices], values: Floats) -> Floats:
    array = np.full(shape, np.nan)
    usable = np.isfinite(values) & np.all([index >= 0 for index in indices], axis=0)
    array[tuple(index[usable] for index in indices)] = values[usable]
    return array


def open_run(directory: Path | str) -> Run:
    """Open a directory that `run` or `compare` wrote."""
    path = Path(directory, "run.json")
    if not path.is_file():
        raise InputError(f"{directory}: not a result directory: it has no run.json.")
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: is corrupt: {error}") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, and this normbench reads up to "
            f"{FORMAT_VERSION}. Upgrade normbench to read these results."
        )
    try:
        return Run(Path(directory), Manifest.model_validate(content))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: is not normbench's record: {key}: {first['msg']}.") from error


def find_runs(directories: Sequence[Path]) -> list[Path]:
    """Every result directory at or under these directories, once each."""
    runs_by_path: dict[Path, Path] = {}
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"{directory}: no such directory.")
        runs = list(_walk_runs(directory))
        if not runs:
            raise InputError(f"{directory}: holds no results: there is no run.json in or under it.")
        for run in runs:
            runs_by_path.setdefault(run.resolve(), run)
    return list(runs_by_path.values())


def _walk_runs(top: Path) -> Iterator[Path]:
    visited = set()  # symlinks are followed, to results on another disk, but never in a cycle
    for directory, children, files in os.walk(top, followlinks=True):
        visited.add(Path(directory).resolve())
        is_run = "run.json" in files
        children[:] = [
            child
            for child in sorted(children)
            if not (is_run and child == "checkpoints")
            and Path(directory, child).resolve() not in visited
        ]
        if is_run:
            yield Path(directory)
