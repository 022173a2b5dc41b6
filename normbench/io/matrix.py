"""A table as its file has it, before its ids are validated, and the options of reading it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from normbench.data.values import Values, take_columns, take_rows, transpose_values
from normbench.errors import log_notice
from normbench.formatting import format_names


@dataclass(frozen=True)
class ReadOptions:
    samples_in_rows: bool = False
    sheet: str | None = None
    """The sheet of an xlsx file; by default its first visible one."""
    level: str | None = None
    """The rank to read from a profile of all ranks; by default species."""
    rename_duplicates: bool = False
    min_depth: float = 0
    min_taxa: int = 0
    min_total: float = 0
    """Drop the taxa with fewer reads in all selected samples together."""
    min_samples: int = 0
    """Drop the taxa that are present in fewer of the selected samples."""
    decimal: str | None = None
    """`point` or `comma`, for a file whose numbers do not show which is the decimal mark."""
    allow_negative: bool = False
    """For reading back normalized values, such as logs."""


@dataclass(frozen=True)
class Matrix:
    """A reader returns it with taxa in rows."""

    name: str
    format: str
    values: Values
    rows: Sequence[str]
    columns: Sequence[str]
    corner: str = ""
    """The heading over the ids, which often identifies the tool that wrote the file."""
    lines: Sequence[int] = ()
    """Each row's line, in a text file or a sheet."""
    taxonomy: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    variables: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The sample metadata that the file holds: for each variable, one cell per column."""
    is_rank_selected: bool = False
    """Whether the reader has applied `ReadOptions.level` itself."""

    @property
    def has_values(self) -> bool:
        return all(self.values.shape)

    def transpose_axes(self) -> Self:
        values = transpose_values(self.values)
        swapped = replace(self, values=values, rows=self.columns, columns=self.rows)
        return replace(swapped, lines=(), taxonomy={}, variables={})

    def filter_rows(self, keep: Sequence[bool], description: str) -> Self:
        """Drop the other rows, with a notice that calls them `description`."""
        if all(keep):
            return self
        self._log_dropped(self.rows, keep, description)
        rows, lines = [*compress(self.rows, keep)], [*compress(self.lines, keep)]
        values = take_rows(self.values, np.flatnonzero(keep))
        return replace(self, values=values, rows=rows, lines=lines)

    def filter_columns(self, keep: Sequence[bool], description: str) -> Self:
        if all(keep):
            return self
        self._log_dropped(self.columns, keep, description)
        return replace(
            self,
            values=take_columns(self.values, np.flatnonzero(keep)),
            columns=[*compress(self.columns, keep)],
            variables={name: [*compress(cells, keep)] for name, cells in self.variables.items()},
        )

    def with_tool(self, tool: str) -> Self:
        return replace(self, format=f"{tool} ({self.format})")

    def format_location(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}" if self.lines else self.name

    def _log_dropped(self, ids: Sequence[str], keep: Sequence[bool], description: str) -> None:
        dropped = (name for name, is_kept in zip(ids, keep, strict=True) if not is_kept)
        log_notice(f"{self.name}: left out {description}: {format_names(dropped, max_count=3)}.")


def derive_sample_name(file_name: str) -> str:
    """Name the only sample of a file that gives it no name.

    >>> derive_sample_name("reports/S1.kreport.gz")
    'S1'
    """
    return Path(file_name.removesuffix(".gz")).stem
