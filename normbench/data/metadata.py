"""Sample metadata, joined to tables by id."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from normbench.data.numerals import (
    GAP,
    detect_decimal_mark,
    is_number_like,
    normalize_numerals,
    to_number,
)
from normbench.data.table import Floats, Table
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names, suggest_name

# The spellings of spreadsheets and statistics packages, and INSDC's terms, which QIIME 2 uses.
_MISSING = re.compile(
    r"|#?n/?a|<na>|nan|null|not[ _](provided|collected|applicable|available)|missing(:.*)?"
    r"|restricted[ _]access"
)
_MISSING_NUMBER = frozenset({"unknown", "unspecified", "n.a.", "n.d.", "nd", "-", "--", ".", "?"})
_PUNCTUATION = re.compile(r"[\W_]+")
_ID_HEADING = re.compile(r"id|sample|name|code|run|accession|specimen|library")
DAY_AND_MONTH = re.compile(r"\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(-\d+)?")
"""How a spreadsheet writes an id that it took for a date."""
_DATE = re.compile(rf"{DAY_AND_MONTH.pattern}|\d{{4}}-\d\d-\d\d")


def normalize_heading(heading: str) -> str:
    """
    >>> normalize_heading("#OTU ID")
    'otuid'
    """
    folded = heading.casefold()
    return folded if folded.isalnum() else _PUNCTUATION.sub("", folded)


def fold_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def fold_level(text: str) -> str:
    """pandas writes 1 as 1.0 in a column with a missing value; 01 and 1.10 may be ids.

    >>> fold_level(" Case"), fold_level("1.0"), fold_level("01"), fold_level("1.10")
    ('case', '1', '01', '1.10')
    """
    folded = fold_text(text)
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", folded) if folded.endswith("0") else folded


@dataclass(frozen=True, eq=False)
class Metadata:
    name: str
    rows: Mapping[str, int]
    """Each sample's position in the columns."""
    cells: Mapping[str, Sequence[str]]
    """Each column's cells, as written."""
    categorical: frozenset[str] = field(default_factory=frozenset)
    """Columns that the file declares not to be numeric."""

    @property
    def samples(self) -> tuple[str, ...]:
        return tuple(self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.cells)

    def find_column(self, name: str) -> str:
        """The column of that name, whatever its case and spacing."""
        matches = [column for column in self.cells if column == name.strip()] or [
            column for column in self.cells if fold_text(column) == fold_text(name)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{self.name}: the column {name!r} may be any of {format_names(matches)}."
            )
        if not matches:
            hint = suggest_name(name, self.cells)
            raise InputError(f"{self.name}: there is no column {name!r}. {hint}")
        return matches[0]

    def find_level(self, column: str, level: str) -> str:
        """Return that level as `get_values` spells it."""
        column = self.find_column(column)
        levels = self._get_levels(column)
        if fold_level(level) not in levels:
            raise InputError(
                f"{self.name}: the column {column!r} has no level {level!r}; "
                f"it has {format_names(levels.values(), max_count=20) or 'no values'}."
            )
        return levels[fold_level(level)]

    def get_values(
        self, column: str, samples: Sequence[str], missing_ok: bool = False
    ) -> tuple[str, ...]:
        """Each sample's level. With `missing_ok`, a sample without a row or a value has ''."""
        column = self.find_column(column)
        if not missing_ok:
            self._require_rows(samples)
        levels = self._get_levels(column)
        cells = self.get_cells(column, samples)
        values = tuple(levels.get(fold_level(cell), "") for cell in cells)
        if not missing_ok and "" in values:
            blank = [sample for sample, value in zip(samples, values, strict=True) if not value]
            raise InputError(
                f"{self.name}: {len(blank)} of {len(samples)} samples have no value in the column "
                f"{column!r}: {format_names(blank)}.\nFill these cells in (NA counts as empty), or "
                "leave the samples out."
            )
        self._log_merged_spellings(column, cells, values)
        return values

    def get_covariate(self, column: str, samples: Sequence[str]) -> Floats | tuple[str, ...]:
        """Numbers if the column is numeric, and its levels otherwise."""
        column = self.find_column(column)
        values = self.get_values(column, samples)
        if column in self.categorical:
            return values
        words = [value for value in dict.fromkeys(values) if not is_number_like(value)]
        if words:
            if len(set(values)) - len(words) > max(5, 4 * len(words)):
                raise InputError(
                    f"{self.name}: the column {column!r} holds numbers, but also "
                    f"{format_names(words)}.\n"
                    "Make every cell a number, or every cell a word if these are groups."
                )
            return values
        mark = detect_decimal_mark(GAP.join(self.cells[column]))
        if mark is None and (marked := [v for v in values if "," in v or "." in v]):
            log_notice(
                f"{self.name}: in {column!r}, {marked[0]!r} is read as having three decimals."
            )
            mark = marked[0][-4]
        numbers = [to_number(normalize_numerals(value, mark or ".")) for value in values]
        if None in numbers:
            index = numbers.index(None)
            raise InputError(
                f"{self.name}: {values[index]!r}, the {column!r} of {samples[index]!r}, is not a "
                f"number in a column whose decimal mark is {mark or '.'!r}."
            )
        return np.array(numbers)

    def select_samples(self, table: Table, where: Mapping[str, Sequence[str]]) -> Table:
        """The samples that have one of the given levels in every given column."""
        if not where:
            return table
        keep = np.ones(len(table.samples), dtype=bool)
        for column, levels in where.items():
            requested = {self.find_level(column, level) for level in levels}
            keep &= [value in requested for value in self.get_values(column, table.samples, True)]
        rule = " and ".join(f"{column}={','.join(levels)}" for column, levels in where.items())
        unlisted = self.find_unlisted(table.samples)
        if not keep.any() or self._find_date_ids(table.samples):
            self._require_rows(table.samples)
        if not keep.any():
            raise InputError(f"{table.name}: no sample has {rule} in {self.name}.")
        if unlisted:
            names = format_names(unlisted)
            log_notice(f"{table.name}: left out for having no row in {self.name}: {names}.")
        if keep.all():
            return table
        log_notice(f"{table.name}: kept the {keep.sum()} of {len(keep)} samples with {rule}.")
        return table.take_samples(keep)

    def list_possible_ids(self) -> set[str]:
        """List the sample ids, and the values of every other column that could hold them."""
        return set(self.rows).union(*self._index_id_columns().values())

    def align_ids(self, samples: Sequence[str], log: bool = True) -> Self:
        """Index the rows by another column, if that has the table's ids and the current has not."""
        min_count = min(len(samples), len(self.rows)) / 2
        if len(samples) - len(self.find_unlisted(samples)) >= min_count:
            return self
        indices, ids = self._index_id_columns(), {sample.strip() for sample in samples}
        column = max(indices, key=lambda name: len(ids & indices[name].keys()), default=None)
        if column is None or len(ids & indices[column].keys()) <= min_count:
            return self
        if log:
            log_notice(f"{self.name}: the table's sample ids are in the column {column!r}.")
        return replace(self, rows=indices[column])

    def _index_id_columns(self) -> dict[str, dict[str, int]]:
        """Index each column of distinct values. Numbers count only under a heading like an id's."""
        indices = {}
        for column, cells in self.cells.items():
            rows = {cell.strip(): row for row, cell in enumerate(cells) if cell.strip()}
            if len(rows) == sum(bool(cell.strip()) for cell in cells) and (
                _ID_HEADING.search(column.casefold()) or not any(map(is_number_like, rows))
            ):
                indices[column] = rows
        return indices

    def _find_date_ids(self, samples: Sequence[str]) -> list[str]:
        """Find the ids that are dates in only one of the files, while other ids are not."""
        unmatched = set(self.rows).symmetric_difference(sample.strip() for sample in samples)
        dates = sorted(filter(_DATE.fullmatch, unmatched))
        return dates if len(dates) < len(unmatched) else []

    def _get_levels(self, column: str) -> dict[str, str]:
        """Return each level's most frequent spelling, by its folded form."""
        levels: dict[str, str] = {}
        for cell, _ in Counter(map(str.strip, self.cells[column])).most_common():
            if not _MISSING.fullmatch(level := fold_level(cell)):
                levels.setdefault(level, cell)
        numbers = {level: cell for level, cell in levels.items() if level not in _MISSING_NUMBER}
        is_numeric = len(numbers) > 1 and all(map(is_number_like, numbers))
        return numbers if is_numeric and column not in self.categorical else levels

    def get_cells(self, column: str, samples: Sequence[str]) -> list[str]:
        rows = map(self._get_row, samples)
        return ["" if row is None else self.cells[column][row] for row in rows]

    def _get_row(self, sample: str) -> int | None:
        return self.rows.get(sample, self.rows.get(sample.strip()))

    def find_unlisted(self, samples: Sequence[str]) -> list[str]:
        return [sample for sample in samples if self._get_row(sample) is None]

    def _require_rows(self, samples: Sequence[str]) -> None:
        unlisted = self.find_unlisted(samples)
        if not unlisted:
            return
        # R turns S-1 into S.1 and 1 into X1; a spreadsheet turns 007 into 7.
        spellings = {normalize_heading(name).lstrip("x0"): name for name in self.rows}
        near = spellings.get(normalize_heading(unlisted[0]).lstrip("x0"))
        hint = f"its ids are like {format_names(self.rows, max_count=3)}"
        if near:
            hint = f"it has {near!r}"
        elif dates := self._find_date_ids(samples):
            hint = f"a spreadsheet may have turned ids into dates such as {dates[0]!r}"
        raise InputError(
            f"{self.name}: {len(unlisted)} of {len(samples)} samples have no row: "
            f"{format_names(unlisted)}.\nIds must match exactly, and {hint}. Add the rows, or "
            "leave these samples out (`where` keeps only listed samples)."
        )

    def _log_merged_spellings(self, column: str, cells: list[str], values: tuple[str, ...]) -> None:
        pairs = dict.fromkeys(zip(map(str.strip, cells), values, strict=True))
        merged = [
            f"{cell!r} as {value!r}"
            for cell, value in pairs
            if value and cell != value and not is_number_like(value)
        ]
        if merged:
            log_notice(f"{self.name}: in the column {column!r}, read {', '.join(merged[:10])}.")
