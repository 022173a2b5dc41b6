"""The layout of a result directory, and every write to it."""

import gzip
import re
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import SoftFileLease, Timeout

from normbench.errors import InputError, NormbenchError, log, log_notice
from normbench.formatting import format_names
from normbench.store.cells import ResultStore
from normbench.store.checkpoints import CheckpointWriter, list_checkpoints, write_bytes
from normbench.store.experiment import list_differences
from normbench.store.integrity import compute_checksum
from normbench.store.manifest import CONTROL_TABLES, MAIN_TABLES, NUMERICAL_PACKAGES, Manifest, Plan
from normbench.store.reader import Run, open_run
from normbench.store.tables import (
    CHECKS_HEADER,
    ControlKey,
    ResultTable,
    build_control_tables,
    build_tables,
    write_table,
)

LOCK_NAME = ".normbench.lock"
LEASE_SECONDS = 10.0
_EVALUATION_FILES = ("ranks.csv", "recommendation.json", "report.html")
_RESERVED_NAMES = (
    *(f"{name}.csv" for name in (*MAIN_TABLES, *CONTROL_TABLES)),
    *_EVALUATION_FILES,
    *("spec.yaml", "run.json", "predictions.csv.gz", "checkpoints", "figures"),
)
_INPUTS_NAME = "inputs"  # where `compare` stores DataFrames before the run starts
_TEMPORARY_PATTERN = re.compile(r"\..+\.[0-9a-f]{12}\.tmp")  # as `write_atomically` names them
_TEMPORARY_MAX_AGE_SECONDS = 3600


class ResultDirectory:
    """Writes to everything but the checkpoints are serialized by `hold_lock`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self._plan_path = self.checkpoints / "plan.json.gz"
        self._shards_path = self.checkpoints / "shards.txt"

    def read_plan(self) -> Plan | None:
        """Read the plan of the latest run; None if it is missing or corrupt."""
        errors = (FileNotFoundError, NotADirectoryError, gzip.BadGzipFile, EOFError, zlib.error)
        with suppress(*errors, ValueError):
            return Plan.model_validate_json(gzip.decompress(self._plan_path.read_bytes()))
        return None

    def read_shard_count(self) -> int | None:
        """Read N of the latest `shard=I/N`."""
        with suppress(FileNotFoundError, ValueError):
            return int(self._shards_path.read_text()) or None
        return None

    def read_manifest(self) -> Manifest | None:
        """Read run.json or, if that is missing or corrupt, its copy in the plan."""
        try:
            return open_run(self.path).manifest
        except InputError:
            plan = self.read_plan()
            return plan.manifest if plan else None

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Hold a lease, which needs no flock on a network disk and expires if its job is killed."""
        lease = SoftFileLease(self.path / LOCK_NAME, lease_duration=LEASE_SECONDS)
        try:
            with self._wrap_write_errors():
                try:
                    lease.acquire(timeout=2)
                except Timeout:
                    log.info(f"Waiting for another normbench process that writes in {self.path}.")
                    lease.acquire()
            yield
        finally:
            lease.release()

    def validate_plan(self, plan: Plan, overwrite: bool) -> Plan:
        """Refuse a directory with other content, or return the plan that resumes its run."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file. `out` needs a directory.")
        # Listed first: a shard that starts at this moment writes run.json before anything else.
        names = sorted({entry.name for entry in self.path.glob("[!.]*")} - {_INPUTS_NAME})
        stored = self.read_manifest()
        if stored is None:
            self._reject_foreign_files(names, overwrite)
        if stored is None or overwrite:
            return plan
        previous, changes = stored.experiment, ["it has no record of its settings"]
        if previous is None or (changes := list_differences(previous, plan.experiment)):
            raise InputError(
                f"{self.path} holds the results of a different experiment:\n"
                + "".join(f"  - {change}\n" for change in changes)
                + "Use another `out`, or `overwrite` to discard them."
            )
        datasets = previous.datasets | plan.experiment.datasets
        experiment = previous.model_copy(update={"datasets": datasets})
        resumed = {"experiment": experiment, "started": stored.started}
        return plan.model_copy(update={"manifest": plan.manifest.model_copy(update=resumed)})

    def _reject_foreign_files(self, names: list[str], overwrite: bool) -> None:
        if conflicts := [name for name in names if name.casefold() in _RESERVED_NAMES]:
            raise InputError(
                f"{self.path}: holds {format_names(conflicts)}, but no run.json that this "
                "normbench can read, so it does not replace them. Use another `out`, or move them."
            )
        if names and not overwrite:
            raise InputError(
                f"{self.path}: is not a result directory, and holds {format_names(names, 5)}. Use "
                "another `out`, or `overwrite` to write the results beside these files."
            )

    def open_store(self, plan: Plan, overwrite: bool, shard_count: int | None) -> ResultStore:
        """Record `plan` as the directory's current one, and return its stored cells."""
        # Most of the reading precedes the lock, which a whole job array may be waiting for.
        store = ResultStore(self.validate_plan(plan, overwrite), self.checkpoints)
        with self._wrap_write_errors():
            self.path.mkdir(parents=True, exist_ok=True)
        with self.hold_lock(), self._wrap_write_errors():
            plan = self.validate_plan(plan, overwrite)
            if plan.manifest != store.plan.manifest:
                store = ResultStore(plan, self.checkpoints)
            if overwrite:
                self._clear_results()
            else:
                self._log_upgrades(plan)
            self._write_plan(store)
            if shard_count and shard_count != self.read_shard_count():
                write_bytes(self._shards_path, f"{shard_count}\n".encode())
        return store

    def _log_upgrades(self, plan: Plan) -> None:
        stored = self.read_manifest()
        for package in NUMERICAL_PACKAGES if stored else ():
            old, new = stored and stored.versions.get(package), plan.manifest.versions[package]
            if old != new:
                log_notice(
                    f"{self.path} was started with {package} {old}, and this is {new}. Its stored "
                    "values are kept, but may differ from those of a new run."
                )

    def _write_plan(self, store: ResultStore) -> None:
        """Earlier result tables stay until they are replaced."""
        content, previous = store.plan.model_dump_json(), self.read_plan()
        if previous and previous.model_dump_json() == content and (self.path / "run.json").exists():
            return
        stored = self.read_manifest()
        checksums = stored.get_checksums() if stored else {}
        manifest = store.build_manifest()
        self._write_manifest(manifest, complete=False, finished=None, checksums=checksums)
        self.checkpoints.mkdir(exist_ok=True)
        write_bytes(self.path / "spec.yaml", store.plan.spec_yaml.encode())
        write_bytes(self._plan_path, gzip.compress(content.encode(), 4, mtime=0))

    def _write_manifest(self, manifest: Manifest, **changes: Any) -> None:
        content = manifest.model_copy(update=changes).model_dump_json(indent=1)
        write_bytes(self.path / "run.json", content.encode() + b"\n")

    def _require_manifest(self, plan: Plan) -> Manifest:
        stored = self.read_manifest()
        if not (stored and stored.experiment and stored.experiment.token == plan.experiment.token):
            raise NormbenchError(
                f"{self.path} was emptied or overwritten by another run while this one was "
                "writing to it. This one has stopped."
            )
        return stored

    def flush_checkpoint(self, writer: CheckpointWriter, plan: Plan) -> None:
        self._require_manifest(plan)
        with self._wrap_write_errors():
            writer.flush()

    def write_results(self, store: ResultStore) -> Run:
        """Write the cells' tables, and return them as a `Run`. The caller holds the lock.

        run.json says that the run is unfinished until `mark_complete`.
        """
        with self._wrap_write_errors():
            stored = self._require_manifest(store.plan)
            store.read_checkpoints()
            self._write_plan(store)
            previous, tables = stored.get_checksums(), build_tables(store)
            run = Run(self.path, store.build_manifest().model_copy(update={"checksums": previous}))
            self._write_tables(run, tables)
            write_bytes(self.path / "spec.yaml", store.plan.spec_yaml.encode())
            if run.manifest.checksums != previous:  # what was derived from the old tables is stale
                self._remove_evaluation()
                self._remove_tables(run.manifest, previous.keys() - tables)
            elif stored.complete:
                run.manifest.finished = stored.finished
            self._write_manifest(run.manifest, complete=False, finished=None)
            self._remove_temporary_files()
        return run

    def write_controls(self, run: Run, store: ResultStore, keys: Sequence[ControlKey]) -> None:
        """Write the controls' tables, and add them to `run`. The caller holds the lock."""
        tables = build_control_tables(store, keys)
        run.manifest.tables += [name for name in tables if name not in CONTROL_TABLES]
        current = {*MAIN_TABLES, *run.manifest.tables, *tables}
        with self._wrap_write_errors():
            self._remove_tables(run.manifest, run.manifest.get_checksums().keys() - current)
            self._write_tables(run, tables)

    def mark_complete(self, run: Run) -> None:
        with self._wrap_write_errors():
            self._write_manifest(run.manifest)

    def refresh_results(self, write_ranks: Callable[[Run], object]) -> None:
        """Update an unfinished run's tables from its checkpoints, and call `write_ranks`.

        It needs none of the run's inputs, and is safe while the run continues.
        """
        if open_run(self.path).manifest.complete or self.read_plan() is None:
            return
        try:
            with self.hold_lock(), self._wrap_write_errors():
                if not open_run(self.path).manifest.complete and (plan := self.read_plan()):
                    write_ranks(self.write_results(ResultStore(plan, self.checkpoints)))
        except _DirectoryWriteError as error:
            log_notice(
                f"{self.path}: its result files cannot be brought up to date ({error.__cause__}), "
                "so they are used as they were last written. To see more, work on a copy."
            )

    def _write_tables(self, run: Run, tables: dict[str, ResultTable]) -> None:
        paths = {name: self._get_table_path(name) for name in tables}
        for name, path in paths.items():
            if path.exists() and not self._owns_table(run.manifest, name):
                raise InputError(
                    f"{path}: was not written by this run, which needs that name. Move the file "
                    "and run again; all computed values are kept."
                )
        # The names are recorded first, so that the files of a killed job are known as its own.
        checksums = run.manifest.get_checksums() | dict.fromkeys(tables, "")
        self._write_manifest(run.manifest, complete=False, finished=None, checksums=checksums)
        for name, path in paths.items():
            run.set_table(name, write_table(path, tables[name], run.get_column_types(name)))
            checksums[name] = compute_checksum(path)
        run.manifest.checksums = dict(sorted(checksums.items()))

    def _owns_table(self, manifest: Manifest, name: str) -> bool:
        """Whether normbench wrote this existing table, which may since have been damaged."""
        if name == "checks":  # the first release did not record whether it wrote one
            header = ",".join(CHECKS_HEADER).encode()
            with self._get_table_path(name).open("rb") as file:
                if not header.startswith(file.read(len(header))):
                    return False
        return name.isidentifier() and name in manifest.get_checksums()

    def _get_table_path(self, name: str) -> Path:
        is_plain = name in (*MAIN_TABLES, *CONTROL_TABLES)
        return self.path / f"{name}.csv{'' if is_plain else '.gz'}"

    def _remove_tables(self, manifest: Manifest, names: Collection[str]) -> None:
        for name in names:
            if (path := self._get_table_path(name)).exists() and self._owns_table(manifest, name):
                path.unlink()
        checksums = manifest.get_checksums()
        manifest.checksums = {name: checksums[name] for name in checksums if name not in names}

    def _remove_evaluation(self) -> None:
        for name in _EVALUATION_FILES:
            (self.path / name).unlink(missing_ok=True)

    def _remove_temporary_files(self) -> None:
        """Remove the partial files of killed jobs, but none that may still be in use."""
        for path in (*self.path.glob(".*.tmp"), *self.checkpoints.glob(".*.tmp")):
            with suppress(OSError):
                age = time.time() - path.stat().st_mtime
                if _TEMPORARY_PATTERN.fullmatch(path.name) and age > _TEMPORARY_MAX_AGE_SECONDS:
                    path.unlink()

    def _clear_results(self) -> None:
        """Delete the results and checkpoints that normbench wrote here, except run.json."""
        stored = self.read_manifest()
        if stored is None:
            return
        # Without its experiment, a partly cleared directory cannot be resumed.
        self._write_manifest(stored, complete=False, experiment=None)
        # Earlier releases ran each control as a nested run.
        nested = [ResultDirectory(path) for path in self.checkpoints.glob("checks/*/")]
        for directory in filter(ResultDirectory.read_manifest, nested):
            directory._clear_results()
            (directory.path / "run.json").unlink()
        records = (self._plan_path, self._shards_path, self.path / "spec.yaml")
        for path in (*records, *list_checkpoints(self.checkpoints)):
            path.unlink(missing_ok=True)
        self._remove_evaluation()
        self._remove_tables(stored, stored.get_checksums())
        self._write_manifest(stored, complete=False, experiment=None)
        for path in (*(d.path for d in nested), self.checkpoints / "checks", self.checkpoints):
            with suppress(OSError):  # it is not empty
                path.rmdir()

    @contextmanager
    def _wrap_write_errors(self) -> Iterator[None]:
        """Explain a full disk or a read-only directory."""
        try:
            yield
        except OSError as error:
            raise _DirectoryWriteError(
                f"{self.path}: cannot write there: {error.strerror or error}.\nThe stored results "
                "are intact. Free some space, change the permissions or use another `out`."
            ) from error


class _DirectoryWriteError(NormbenchError):
    """The result directory is full or read-only."""
