"""The cells of a text file or a sheet under their header, before they are interpreted."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from normbench.data.numerals import GAP, is_number_like
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.io.headings import is_id_heading

MAX_SHEET_ROWS = 1_048_576
_FILLER = GAP + " \t\xa0"
_SAMPLED_ROW_COUNT = 200


class Row(NamedTuple):
    """Cells stay in one string, since a string for each would take ten times the memory."""

    line: int
    text: str

    @property
    def cells(self) -> list[str]:
        return self.text.split(GAP)

    @property
    def first(self) -> str:
        end = self.text.find(GAP)
        return self.text if end < 0 else self.text[:end]

    @property
    def width(self) -> int:
        return _count_cells(self.text)

    @property
    def filled_width(self) -> int:
        """The width without empty cells at the end."""
        return _count_cells(self.text.rstrip(_FILLER))

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number_like, self.cells[1:]))


def _count_cells(text: str) -> int:
    if len(text) < 500:  # beyond this, numpy's vector loop repays its call overhead
        return text.count(GAP) + 1
    codes = np.frombuffer(text.encode(errors="replace"), np.uint8)
    return len(codes) - int(np.count_nonzero(codes)) + 1


@dataclass(frozen=True)
class TextTable:
    """Every row is as wide as the header."""

    name: str
    format: str
    header: list[str]
    rows: list[Row]
    short_rows: dict[int, int]
    """By line, how many cells a row had before it was padded."""

    def with_rows(self, rows: Iterable[Row]) -> Self:
        return replace(self, rows=list(rows))

    def get_columns(self, positions: Sequence[int]) -> list[list[str]]:
        """These columns' cells. Rows are split only as far as needed, from either end."""
        if list(positions) == [0]:
            return [[row.first for row in self.rows]]
        width = len(self.header)
        left = max((index + 1 for index in positions if index < width / 2), default=0)
        right = max((width - index for index in positions if index >= width / 2), default=0)
        offsets = [index if index < width / 2 else index - width for index in positions]
        columns: list[list[str]] = [[] for _ in positions]
        for _, text in self.rows if positions else ():
            cells = text.split(GAP, left)[:left] + text.rsplit(GAP, right)[1:]
            for column, offset in zip(columns, offsets, strict=True):
                column.append(cells[offset])
        return columns

    def get_block(self, positions: Sequence[int]) -> list[str]:
        """Each row's text for these columns, which are in ascending order."""
        before, after = positions[0], len(self.header) - 1 - positions[-1]
        texts = [row.text.split(GAP, before)[-1].rsplit(GAP, after)[0] for row in self.rows]
        if positions[-1] - before + 1 == len(positions):
            return texts
        rows = (text.split(GAP) for text in texts)
        return [GAP.join([cells[index - before] for index in positions]) for cells in rows]

    def make_short_row_error(self, line: int) -> InputError:
        return _make_ragged_error(self.name, line, self.short_rows[line], len(self.header))


class TextRows(NamedTuple):
    """The rows of a text file or a sheet that are not blank."""

    name: str
    format: str
    rows: list[Row]
    dates: Collection[str] = ()
    """The text of the cells that a sheet stores as dates."""


def collect_rows(name: str, rows: Iterable[Row]) -> list[Row]:
    """Drop blank rows. A sheet exported as CSV may end in a million of them."""
    filled, blank_count = [], 0
    for row in rows:
        if row.text.strip(_FILLER):
            filled.append(row)
        elif (blank_count := blank_count + 1) > MAX_SHEET_ROWS:
            raise InputError(f"{name}: more than {MAX_SHEET_ROWS:,} lines are blank.")
    if not filled:
        raise InputError(f"{name}: the file is empty.")
    return filled


def make_text_table(text: TextRows, numeric: bool) -> TextTable:
    """Find the header among the rows. `numeric` says that the cells under it are mostly numbers."""
    name, filled = text.name, _strip_margin(text.rows)
    start = _find_header(name, filled, numeric)
    body = [row for row in filled[start + 1 :] if not _is_comment(row)]
    if not body:
        raise InputError(f"{name}: there are no rows below the header, line {filled[start].line}.")
    header = _get_header_cells(filled[start], body)
    fitted, short_rows = [], {}
    for row in body:
        extra = row.width - len(header)
        if extra < 0:
            short_rows[row.line] = row.width
            row = Row(row.line, row.text + GAP * -extra)
        elif extra > 0:
            if row.filled_width > len(header):
                raise _make_ragged_error(name, row.line, row.filled_width, len(header))
            row = Row(row.line, row.text.rsplit(GAP, extra)[0])
        fitted.append(row)
    return TextTable(name, text.format, header, fitted, short_rows)


def _make_ragged_error(name: str, line: int, cells: int, expected: int) -> InputError:
    return InputError(
        f"{name}, line {line}: the header has {expected} cells and this row has {cells}.\n"
        "The file may be truncated, a name may hold the separator, or this is not a row of data."
    )


def _strip_margin(rows: list[Row]) -> list[Row]:
    """Drop the empty columns to the left of a table."""
    if not rows or not all(row.text.startswith(GAP) or row.filled_width == 1 for row in rows):
        return rows
    indents = [len(row.text) - len(row.text.lstrip(GAP)) for row in rows]
    margin = min((n for row, n in zip(rows, indents, strict=True) if n and row.text), default=0)
    return [Row(row.line, row.text[min(n, margin) :]) for row, n in zip(rows, indents, strict=True)]


def _is_comment(row: Row) -> bool:
    """A row that starts with # and has values is data: an id may start so."""
    return (
        row.text.startswith("#")
        and (row.filled_width == 1 or row.first.startswith("# "))
        and (not row.has_numbers)
    )


def _find_header(name: str, rows: list[Row], numeric: bool) -> int:
    plain = [row for row in rows if not row.text.startswith("#")] or rows
    widths = Counter(row.filled_width for row in plain[:_SAMPLED_ROW_COUNT])
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    if width == 1:
        raise InputError(
            f"{name}, line {plain[0].line}: found a single column, starting with "
            f"{plain[0].first[:60]!r}.\nColumns must be separated by tabs, commas or semicolons."
        )
    start = 0
    while start + 1 < len(rows) and _is_title(rows[start], rows[start + 1], width, numeric):
        start += 1
    titles = [row for row in rows[:start] if not row.text.startswith("#")]
    if titles and titles[-1].filled_width > 1 and not _is_header_like(rows[start], numeric):
        raise _make_ragged_error(name, rows[start].line, rows[start].width, titles[-1].filled_width)
    if titles:
        log_notice(
            f"{name}: skipped above the header: {format_names(row.first[:60] for row in titles)}."
        )
    return start


def _is_title(row: Row, below: Row, width: int, numeric: bool) -> bool:
    """Whether a row is a title or a comment, above a table that is mostly `width` cells wide."""
    filled = row.filled_width
    if filled < width - 1 or filled == 1 < row.width:
        return True
    if filled > 1 and is_id_heading(row.first):  # MetaPhlAn has "#SampleID" above "#clade_name"
        return (
            row.text[0] == below.text[0] == "#"
            and below.filled_width > filled
            and is_id_heading(below.first)
        )
    if row.text.startswith("#"):
        return filled < width or below.text.startswith("#") or _is_header_like(below, numeric)
    # R's header is one cell short too.
    return (
        filled < width
        and (below.filled_width < width or _is_header_like(below, numeric))
        and (numeric or filled == 1 or _is_header_like(below, numeric))
    )


def _is_header_like(row: Row, numeric: bool) -> bool:
    return not row.first.strip() or is_id_heading(row.first) or (numeric and not row.has_numbers)


def _get_header_cells(header: Row, body: list[Row]) -> list[str]:
    header = Row(header.line, header.text.replace(f"{GAP}HUMAnN v", " HUMAnN v", 1))
    cells = header.cells[: header.filled_width]
    sample = body[:_SAMPLED_ROW_COUNT]
    longer = [row for row in sample if row.width > header.width]
    if len(longer) > len(sample) / 2 and max(row.filled_width for row in longer) > len(cells):
        return ["", *cells]  # R writes no heading over its row names
    return header.cells[: max(len(cells), *(row.filled_width for row in sample))]
