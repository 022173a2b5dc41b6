"""The records of a result directory: run.json, and the plan that is kept with the checkpoints."""

from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from platform import python_version
from typing import Any

from pydantic import BaseModel, Field

from normbench import __version__
from normbench.scenarios.base import Value
from normbench.tasks.base import Metric

FORMAT_VERSION = 1
MAIN_TABLES = ("metrics", "summary", "failures")
CONTROL_TABLES = ("checks", "checks_by_condition")
NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn")


class MethodRecord(BaseModel):
    label: str
    family: str
    """scaling, transformation, batch correction, chain, ...: figures group by it."""
    needs_batch: bool
    """It cannot normalize one sample alone."""
    complexity: int
    """Among methods that score alike, the lowest is recommended."""
    citations: list[str] = []
    ranked: bool = True
    """False for the oracle."""


class Experiment(BaseModel):
    """All that a stored value depends on, besides its own condition, iteration and method."""

    token: str
    """Random for each new or overwritten directory; the prefix of its checkpoints' names."""
    version: str
    settings: dict[str, Any]
    """By dotted key. A file is represented by its name and checksum, so that it may move."""
    datasets: dict[str, str]
    """SHA-256 of the input files that the spec does not name by path."""
    default_keys: frozenset[str] = Field(frozenset(), exclude=True)
    """The `settings` that have their default. An earlier release may not have stored them."""


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    scenario: str
    task: str
    replicates: str
    """`iterations` or `subjects`: what uncertainty resamples."""
    details: dict[str, Any] = {}
    """From the scenario and the task, such as `pairing` and a description of the `classifier`."""
    condition_columns: list[str]
    metrics: list[Metric]
    methods: list[MethodRecord]
    seed: int
    iterations: int
    complete: bool
    """Every cell was tried, and the tables, the controls and the report are written."""
    cells_done: int
    cells_total: int
    """A cell is one method on one condition in one iteration."""
    cells_failed: int = 0
    """Among `cells_done`. The next run tries them again."""
    tables: list[str] = []
    """The further result files, such as `predictions` for predictions.csv.gz."""
    notes: list[str] = []
    """From the scenario: what a reader must know, such as that its templates are synthetic."""
    notices: dict[str, dict[str, int]] = {}
    """By method: what it reported (such as a fall-back), and in how many cells."""
    versions: dict[str, str] = {}
    inputs: dict[str, str] = {}
    """SHA-256 of each input, by its path from the result directory (a dataset's: NAME/FILE)."""
    started: str = ""
    finished: str | None = None
    cpu_seconds: float = 0.0
    experiment: Experiment | None = None
    published: bool = False
    """It is one of the project's published summaries, which are not pooled with users' runs."""
    checksums: dict[str, str] | None = None
    """By name, the tables that the run wrote, with `compute_checksum` of each.

    A checksum is empty while its table is being replaced. The first release stored none.
    """

    def get_checksums(self) -> dict[str, str]:
        """Return `checksums`; for the first release, the tables that it may have written."""
        if self.checksums is not None:
            return self.checksums
        checks = ["checks"] if self.replicates == "subjects" else []
        return dict.fromkeys([*MAIN_TABLES, *self.tables, *checks], "")


class Plan(BaseModel):
    """The cells that a spec requests, in a form that needs none of the input files."""

    manifest: Manifest
    """run.json before any cell is done."""
    spec_yaml: str
    methods: list[str]
    """The checkpoint keys of the candidates, in the order of `manifest.methods`."""
    conditions: list[tuple[str, str]]
    """The checkpoint keys of each condition's point and part. Those of one point are adjacent."""
    labels: list[list[Value | None]]
    """Each condition's values of `manifest.condition_columns`."""

    @property
    def experiment(self) -> Experiment:
        assert self.manifest.experiment is not None
        return self.manifest.experiment

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.conditions), self.manifest.iterations, len(self.methods)

    @cached_property
    def point_starts(self) -> list[int]:
        """The index of the first condition of each point."""
        points = [point for point, _ in self.conditions]
        return [i for i, point in enumerate(points) if i == 0 or point != points[i - 1]]


def get_versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in (*NUMERICAL_PACKAGES, "pandas")}
    return {"normbench": __version__, "python": python_version()} | packages


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
