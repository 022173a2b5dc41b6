"""What the runner needs to know about a scenario, which makes the data."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from normbench.data.dataset import OutcomeType
from normbench.seeds import compute_digest
from normbench.settings import Settings

Value = str | int | float
Labels = Mapping[str, Value]
"""Values of condition columns in the result files, such as {"ep": 0.1, "ed": 1.02}."""

SettingsT = TypeVar("SettingsT", bound=Settings)
DataT = TypeVar("DataT")


@dataclass(frozen=True)
class Point:
    """A grid point or a training cohort. With an iteration it identifies a work item."""

    labels: Labels
    parameters: Mapping[str, Any]
    """Plain JSON values. With the scenario's other settings they determine the data."""
    parts: Sequence[Labels] = ({},)
    """The further labels of each condition that the work item scores, such as its test cohorts."""


class Scenario(ABC, Generic[SettingsT, DataT]):
    """Makes the data of each work item as a pure function of the point and the iteration.

    Creating one reads and checks all of its inputs. It is then pickled to the workers, which
    need no files.
    """

    settings_type: ClassVar[type[Settings]]
    """The top-level keys of a spec that this scenario owns."""
    tasks: ClassVar[tuple[str, ...]]
    """The tasks that can score its data; the first is the default."""
    replicates: ClassVar[str] = "iterations"
    """What varies independently: `iterations` in simulations, `subjects` in real cohorts."""

    outcome_type: OutcomeType = "binary"
    revision: int = 0
    """Raised when the data of the same settings change, so that stored values are not reused."""

    def __init__(self, settings: SettingsT, seed: int) -> None:
        self.settings = settings
        self.seed = seed

    @abstractmethod
    def list_points(self) -> Sequence[Point]:
        """Every point, in the order of the result files."""

    @abstractmethod
    def make_data(self, point: Point, iteration: int) -> DataT:
        """The data of one work item. Iterations count from 1."""

    def make_permuted_data(self, point: Point, iteration: int) -> DataT:
        """Like `make_data`, with the outcome permuted alike at every point of an iteration."""
        raise NotImplementedError

    @abstractmethod
    def list_input_files(self) -> Sequence[Path]:
        """The files that were read, so that a change in one is noticed."""

    def export_data(self, data: DataT, directory: Path) -> None:
        """Write a simulated work item's tables and their truth into an existing directory."""

    def write_index(self, exported: Sequence[Path], directory: Path) -> None:
        """Write into `directory` whatever ties the exported work items together."""

    def get_details(self) -> Mapping[str, Any]:
        """Plain facts about the data for run.json and the report."""
        return {}

    def get_notes(self) -> Sequence[str]:
        """What a reader of the results must know about these data, in whole sentences."""
        return ()


def format_slug(labels: Labels, iteration: int) -> str:
    """A work item's name, safe for a file.

    >>> format_slug({"ep": 0.1, "effect": "fold(1/3)"}, 2)
    'ep0.1_effectfold-1-3-_i2'
    """
    words = [re.sub(r"[^\w.]", "-", f"{key}{value}") for key, value in labels.items()]
    short = [
        word if len(word) <= 40 else f"{word[:30]}-{compute_digest(word)[:8]}" for word in words
    ]
    return "_".join([*short, f"i{iteration}"])
