"""Excel workbooks."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from io import BytesIO
from itertools import chain
from math import isfinite
from typing import IO, Any
from zipfile import ZipFile

from normbench.data.metadata import DAY_AND_MONTH
from normbench.data.numerals import format_number
from normbench.data.table import Table
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names, suggest_name
from normbench.io.files import File, wrap_parse_errors
from normbench.io.limits import check_unpacked_size
from normbench.io.text_table import GAP, MAX_SHEET_ROWS, Row, TextRows, collect_rows
from normbench.progress import track_step

_MAX_COLUMNS, _MAX_CHARACTERS = 16_384, 32_767
_EMPTY_CELL = re.compile(rb'<(?:\w+:)?c r="[^>]*+(?<=/)>')
_EMPTY_ROW = re.compile(rb"<(?:\w+:)?row\b[^>]*+(?:(?<=/)>|></(?:\w+:)?row>)")
_NUMBER_PAIR = re.compile(r"\d{1,4}[-/]\d{1,4}")


def is_workbook(file: File) -> bool:
    return "xl/workbook.xml" in file.list_members()


def read_rows(file: File, sheet: str | None) -> TextRows:
    from openpyxl import load_workbook

    dates: set[str] = set()
    with wrap_parse_errors(file.name, "xlsx file"):
        book = load_workbook(_strip_empty_cells(file), read_only=True, data_only=True)
        chosen = _choose_sheet(file.name, book.worksheets, sheet)
        rows = collect_rows(file.name, _iter_rows(chosen, dates))
    return TextRows(file.name, f"xlsx, sheet {chosen.title!r}", rows, dates)


def _strip_empty_cells(file: File) -> BytesIO:
    """Formatting whole columns leaves a million empty rows, which openpyxl would parse."""
    stripped = BytesIO()
    with file.open_archive() as archive, ZipFile(stripped, "w") as copy:
        size = sum(member.file_size for member in archive.infolist())
        check_unpacked_size(file.name, size)
        # Every cell has its own address, so a real sheet compresses about tenfold.
        if size > max(10**8, 100 * len(file.data)):
            raise ValueError(f"it unpacks to {size // len(file.data)} times its size")
        for name in dict.fromkeys(archive.namelist()):
            content = archive.read(name)
            if name.startswith("xl/worksheets/"):
                content = _EMPTY_ROW.sub(b"", _EMPTY_CELL.sub(b"", content))
            copy.writestr(name, content)
    return stripped


def check_date_ids(
    name: str, ids: Sequence[str], dates: Collection[str], sample_ids: Collection[str]
) -> None:
    """Refuse ids that a spreadsheet turned into dates. Samples may also be named by their dates."""
    converted = [
        id_
        for id_ in ids
        if (id_ in dates or DAY_AND_MONTH.fullmatch(id_)) and id_ not in sample_ids
    ]
    if not converted:
        return
    message = (
        f"{name}: the ids {format_names(converted, max_count=3)} are dates. A spreadsheet turns "
        "ids such as 1-2 or MAR1 into dates, and the original cannot be recovered."
    )
    is_minority = converted[0] in dates and 2 * len(converted) <= len(ids)
    if is_minority or any(map(_NUMBER_PAIR.fullmatch, ids)):
        raise InputError(f"{message}\nFormat the cells as text and enter the ids again.")
    log_notice(message)


def _choose_sheet(name: str, sheets: list[Any], requested: str | None) -> Any:
    titles = [sheet.title for sheet in sheets]
    if requested is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == requested.strip().casefold():
                return sheet
        raise InputError(
            f"{name}: there is no sheet {requested!r}. {suggest_name(requested, titles)}"
        )
    visible = (sheet for sheet in sheets if sheet.sheet_state == "visible")
    tables = (
        sheet for sheet in visible if any(row.filled_width > 1 for row in _iter_rows(sheet, set()))
    )
    chosen = next(tables, sheets[0])
    if others := [title for title in titles if title != chosen.title]:
        log_notice(
            f"{name}: read the sheet {chosen.title!r}, not {format_names(others)} (see `sheet`)."
        )
    return chosen


def _iter_rows(sheet: Any, dates: set[str]) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_SHEET_ROWS:
            raise ValueError("more rows than a sheet can have")
        yield Row(number, GAP.join([_format_cell(cell, dates) for cell in cells]))


def _format_cell(cell: Any, dates: set[str]) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return format_number(value)
    if isinstance(value, int):  # the format 000 shows the number 7 as the id 007
        pattern = cell.number_format
        return str(value) if pattern.strip("0") else str(value).zfill(len(pattern))
    if isinstance(value, datetime):
        dates.add(text := str(value).removesuffix(" 00:00:00"))
        return text
    return "" if value is None else str(value)


def write_table(table: Table, file: IO[bytes]) -> None:
    if len(table.taxa) >= MAX_SHEET_ROWS or len(table.samples) >= _MAX_COLUMNS:
        raise InputError(
            f"a sheet holds {MAX_SHEET_ROWS:,} rows and {_MAX_COLUMNS:,} columns, too few for "
            f"{len(table.taxa):,} taxa and {len(table.samples):,} samples. Write TSV or BIOM."
        )
    _check_texts([*table.taxa, *table.samples])
    rows = ([taxon, *row.tolist()] for taxon, row in zip(table.taxa, table.values, strict=True))
    with track_step("Writing the table"):
        _write_workbook(["taxon", *table.samples], rows, file)


def write_records(header: Sequence[str], rows: Iterable[Sequence[object]], file: IO[bytes]) -> None:
    rows = list(rows)
    _check_texts(cell for cell in chain(header, *rows) if isinstance(cell, str))
    _write_workbook(header, rows, file)


def _check_texts(texts: Iterable[str]) -> None:
    for text in texts:
        illegal = any((c < " " and c not in "\t\n") or c in "\ufffe\uffff" for c in text)
        if illegal or len(text) > _MAX_CHARACTERS:
            raise InputError(f"an xlsx cell cannot hold the id {text[:60]!r}. Write TSV or BIOM.")


def _write_workbook(
    header: Sequence[str], rows: Iterable[Sequence[object]], file: IO[bytes]
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("normbench")

    def make_cell(value: object) -> Any:
        if not isinstance(value, str | float):
            return value
        if isinstance(value, float) and float(f"{value:.16g}") == value and isfinite(value):
            return value
        # Left to itself, openpyxl makes a formula of =1+1 and rounds to 16 digits.
        typed = WriteOnlyCell(sheet, str(value))
        typed.data_type = "n" if isinstance(value, float) and isfinite(value) else "s"
        return typed if value == value else None

    for row in chain([header], rows):
        sheet.append([make_cell(value) for value in row])
    book.save(file)
