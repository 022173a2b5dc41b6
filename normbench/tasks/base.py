"""What the runner needs to know about a task, which scores normalized data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal

from normbench.errors import NormbenchError, NotApplicable, collect_notices
from normbench.scenarios.base import DataT, Labels, SettingsT, Value
from normbench.settings import Settings

if TYPE_CHECKING:
    from normbench.pipeline.candidate import Candidate


@dataclass(frozen=True)
class Metric:
    """A score, and how methods are ranked on it."""

    name: str
    better: Literal["higher", "lower", "nearer_zero", "unranked"]
    nominal: float | None = None
    """Makes this an error rate: means at or below this level tie."""
    guard: str | None = None
    """Makes this a power: a method ranks last where the named error rate is too high.

    A rejection rate names itself: it is a power where the condition column `signal` is `on`,
    and an error rate, with its `nominal` level, where it is `off`.
    """


@dataclass
class CellResult:
    """What one method gave on one condition of a work item. Plain values, stored as JSON."""

    part: Labels
    """One of the point's `parts`."""
    values: dict[str, float] = field(default_factory=dict)
    status: Literal["done", "skipped", "failed"] = "done"
    reason: str = ""
    notices: list[str] = field(default_factory=list)
    tables: dict[str, dict[str, list[Value]]] = field(default_factory=dict)
    """Columns of further result files, by name: `predictions` goes to predictions.csv.gz."""


@dataclass(frozen=True)
class Selection:
    """The labels that a recommendation singles out."""

    best: str
    recommended: str | None
    best_batch: str | None


@dataclass(frozen=True)
class Control:
    """A control experiment. Its mean metrics are the rows of checks.csv with this `name`."""

    name: str
    labels: tuple[str, ...] = ()
    """The run's own methods that it needs."""
    iteration: int = 1


PERMUTED_CONTROL = "permuted"
"""The task itself, on another permutation of the outcome in each iteration."""


@contextmanager
def capture_errors(*results: CellResult) -> Iterator[None]:
    """Record a method's notices, skip or failure in its results, and let the others go on."""
    with collect_notices() as notices:
        try:
            yield
        except (Exception, SystemExit) as error:
            is_expected = isinstance(error, NormbenchError)
            for result in results:
                result.values, result.tables = {}, {}
                result.status = "skipped" if isinstance(error, NotApplicable) else "failed"
                result.reason = str(error) if is_expected else f"{type(error).__name__}: {error}"
    for result in results:
        result.notices += [notice for notice in notices if notice not in result.notices]


class Task(ABC, Generic[SettingsT, DataT]):
    """Scores candidates on a work item's data. No candidate's result depends on another."""

    settings_type: ClassVar[type[Settings]]
    """The top-level keys of a spec that this task owns."""
    metrics: tuple[Metric, ...]
    """The first is the one that ranks by default."""

    revision: int = 0
    """Raised when the scores of the same settings change, so that stored values are not reused."""

    def __init__(self, settings: SettingsT) -> None:
        self.settings = settings

    @abstractmethod
    def score(
        self, data: DataT, candidates: Sequence["Candidate"]
    ) -> Mapping[str, list[CellResult]]:
        """For each method's label, one result for each of the point's parts, in their order."""

    def set_outcome_type(self, outcome_type: str) -> None:
        """Choose the `metrics` for the scenario's outcome, before any cell is planned."""

    def expand_candidates(self, items: Sequence[Any]) -> list["Candidate"]:
        """Parse the `methods` of a spec. A task with models or tests also reads METHOD@NAME."""
        from normbench.pipeline import expand_methods
        from normbench.pipeline.candidate import Candidate

        return [Candidate(method) for method in expand_methods(items)]

    def plan_controls(self, selection: Selection) -> Sequence[Control]:
        """The control experiments that show what a complete run's recommendation is worth."""
        return ()

    def score_control(
        self, name: str, data: DataT, candidates: Sequence["Candidate"]
    ) -> Mapping[str, list[CellResult]]:
        """Like `score`, for a control on iteration 1. It may return labels of its own."""
        raise NotImplementedError(name)

    def compile_kernels(self) -> None:
        """Compile what `score` needs, once in the parent before any worker starts."""

    def get_details(self) -> Mapping[str, Any]:
        """Plain facts for run.json and the report, such as the classifier and the pairing."""
        return {}
