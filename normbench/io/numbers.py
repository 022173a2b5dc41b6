"""Parsing the cells of a text table as numbers."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from itertools import chain
from typing import Literal

import numpy as np

from normbench.data.memory import check_memory, check_table_memory
from normbench.data.numerals import (
    AMBIGUOUS_NUMBER,
    GAP,
    detect_decimal_mark,
    is_number_like,
    normalize_numerals,
)
from normbench.data.values import Floats, Indices, Values, prefers_sparse, to_sparse
from normbench.errors import InputError, log_notice
from normbench.io.fields import find_nonzero_fields, parse_fields
from normbench.io.text_table import TextTable
from normbench.progress import track_step

ARROW_FROM_CELLS = 100_000
"""Python converts about this many numbers in the time that importing pyarrow takes."""

_BLOCK_CHARACTERS = 1 << 17  # a block's temporaries stay in the processor's cache
_SPARSE_FROM_CELLS = 1 << 26  # 512 MB; below it, a method that needs dense values converts nothing
_MARKS = {"point": ".", "comma": ","}
_ZERO = re.compile(r" ?0(\.0{1,20})?([eE]\+00)?")
_Block = tuple[Indices, Floats]


def read_numbers(
    table: TextTable, positions: Sequence[int], decimal: str | None, order: Literal["C", "F"] = "C"
) -> Values:
    """These columns as a matrix; any cell that is not a finite number is an error.

    A huge table that is mostly zeros is sparse, and any other is dense in memory `order`.
    """
    shape = (len(table.rows), len(positions))
    blocks = _iter_nonzero_cells(table, positions, decimal)
    collected, entry_count = [], 0
    with closing(blocks):  # ends the progress display before an error is printed
        if shape[0] * shape[1] >= _SPARSE_FROM_CELLS:
            for indices, numbers in blocks:
                collected.append((indices, numbers.copy()))  # a view keeps twice the memory
                if not prefers_sparse(shape, entry_count := entry_count + len(indices)):
                    break
            else:
                check_memory(table.name, f"its {entry_count:,} nonzero values", 40 * entry_count)
                return _build_sparse(shape, collected)
        check_table_memory(table.name, *shape)
        return _build_dense(shape, chain(collected, blocks), order)


def _build_sparse(shape: tuple[int, int], blocks: list[_Block]) -> Values:
    indices, numbers = map(np.concatenate, zip(*blocks, strict=True))
    blocks.clear()
    row_starts = indices.searchsorted(np.arange(shape[0] + 1) * shape[1])
    indices %= shape[1]
    return to_sparse((numbers, indices, row_starts), shape)


def _build_dense(
    shape: tuple[int, int], blocks: Iterable[_Block], order: Literal["C", "F"]
) -> Floats:
    values = np.zeros(shape, order=order)
    flat = values.reshape(-1, order=order)
    for indices, numbers in blocks:
        if order == "F":
            rows = indices // shape[1]
            flat[(indices - rows * shape[1]) * shape[0] + rows] = numbers
        else:
            flat[indices] = numbers
    return values


def _iter_nonzero_cells(
    table: TextTable, positions: Sequence[int], decimal: str | None
) -> Generator[_Block, None, None]:
    """Yield each block's row-major indices and numbers. Zeros may be omitted."""
    if decimal is not None and decimal.casefold() not in _MARKS:
        raise InputError(f"the decimal mark is 'point' or 'comma', not {decimal!r}.")
    size = sum(len(row.text) for row in table.rows)
    step = 1 + _BLOCK_CHARACTERS * len(table.rows) // (size + 1)
    starts = range(0, len(table.rows), step)
    parts = [table.with_rows(table.rows[start : start + step]) for start in starts]
    mark = _MARKS[decimal.casefold()] if decimal else _detect_table_mark(parts, positions)
    zero = _detect_zero_spelling(table, positions, mark)
    with track_step(f"Reading {table.name}", len(parts)) as add_progress:
        for start, part in zip(starts, parts, strict=True):
            text = normalize_numerals(GAP.join(part.get_block(positions)), mark)
            fields = find_nonzero_fields(text, zero)
            numbers = parse_fields(fields, len(fields.indices) * len(parts) >= ARROW_FROM_CELLS)
            if not (is_valid := np.isfinite(numbers)).all():
                row, column = divmod(int(fields.indices[is_valid.argmin()]), len(positions))
                raise _make_cell_error(part, row, positions[column], mark)
            yield fields.indices + start * len(positions), numbers
            add_progress()


def _detect_zero_spelling(table: TextTable, positions: Sequence[int], mark: str) -> str | None:
    """The text of a zero, such as 0.0, if it is common enough to skip. It affects only speed."""
    sample = table.with_rows(table.rows[:: 1 + len(table.rows) // 20])
    text = GAP.join(row[len(row) // 2 :][:300] for row in sample.get_block(positions))
    counts = Counter(normalize_numerals(text, mark).split(GAP))
    [(cell, count)] = counts.most_common(1)
    return cell if _ZERO.fullmatch(cell) and 4 * count > counts.total() else None


def _detect_table_mark(parts: list[TextTable], positions: Sequence[int]) -> str:
    ambiguous = None
    for part in parts:
        marked = part.with_rows(row for row in part.rows if "." in row.text or "," in row.text)
        for row, text in zip(marked.rows, marked.get_block(positions), strict=True):
            if "." not in text and "," not in text:
                continue
            if mark := detect_decimal_mark(text):
                return mark
            cells = filter(AMBIGUOUS_NUMBER.fullmatch, text.split(GAP))
            ambiguous = ambiguous or next(((row.line, cell) for cell in cells), None)
    if ambiguous:
        _resolve_ambiguous_decimal(parts[0], *ambiguous)
    return "."


def _resolve_ambiguous_decimal(table: TextTable, line: int, cell: str) -> None:
    location = f"{table.name}, line {line}"
    if "." in cell and table.format == "CSV":  # where the comma is decimal, CSV has semicolons
        log_notice(f"{location}: the point in {cell!r} and the like is read as a decimal point.")
        return
    raise InputError(
        f"{location}: {cell!r} may be {re.sub('[.,]', '', cell)} or a number with three decimals, "
        "and no other cell shows which.\nSave the table without thousands separators, or name its "
        "decimal mark: `decimal=point` or `decimal=comma`."
    )


def _make_cell_error(table: TextTable, row_index: int, column: int, mark: str) -> InputError:
    row = table.rows[row_index]
    if table.short_rows.get(row.line, column + 1) <= column:
        return table.make_short_row_error(row.line)
    return InputError(
        f"{table.name}, line {row.line}: the cell of {row.first!r} in column "
        f"{table.header[column]!r} {_describe_invalid_cell(row.cells[column], mark)}"
    )


def _describe_invalid_cell(cell: str, mark: str) -> str:
    if not cell.strip():
        return "is empty.\nIf the taxon was not seen there, write 0."
    if "%" in cell:
        return f"is {cell[:60]!r}.\nSave percentages as plain numbers, without the % sign."
    if is_number_like(cell):
        return f"is {cell[:60]!r}, which is not a number in a table whose decimal mark is {mark!r}."
    return f"is {cell[:60]!r}, which is not a number."
