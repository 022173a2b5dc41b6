"""Reading sample metadata."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from normbench.data.metadata import Metadata, fold_level, fold_text, normalize_heading
from normbench.errors import InputError
from normbench.io.files import format_sources, list_sources, read_file
from normbench.io.formats import frame, read_rows
from normbench.io.headings import SAMPLE_ID, is_id_heading
from normbench.io.text_table import TextTable, make_text_table

_SUBJECT = re.compile(r"subj|host|patient|participant|individual|person|donor|mouse|animal|volunt")


def load_metadata(sources: Any) -> Metadata | None:
    """Read and merge paths, DataFrames or `Metadata` objects; None if there are none."""
    return merge_metadata([read_metadata(source) for source in list_sources(sources)])


def read_metadata(source: Any) -> Metadata:
    """Read a DataFrame, or a TSV, CSV or xlsx file, with one row for each sample."""
    if isinstance(source, Metadata):
        return source
    if isinstance(source, str | Path):
        table = make_text_table(read_rows(read_file(source)), numeric=False)
    else:
        table = frame.convert_metadata(source)
    directives = (row for row in table.rows if normalize_heading(row.first).startswith("q2types"))
    types = next((row.cells for row in directives), [])
    table = table.with_rows(
        row for row in table.rows if not _is_comment(table, row.line, row.first)
    )
    if not table.rows:
        raise InputError(f"{table.name}: there are no rows below the header.")
    columns = table.get_columns(range(len(table.header)))
    names = [heading.strip() for heading in table.header]
    cells: dict[str, Sequence[str]] = {}
    for name, column in zip(names, columns, strict=True):
        if name and cells.setdefault(name, column) != column:
            raise InputError(f"{table.name}: two different columns are named {name!r}.")
    declared = (
        name
        for name, kind in zip(names, types, strict=False)
        if normalize_heading(kind) == "categorical"
    )
    ids = columns[_find_id_column(names, columns)]
    return Metadata(table.name, _index_rows(table, ids), cells, frozenset(declared))


def _is_comment(table: TextTable, line: int, first: str) -> bool:
    return first.lower().startswith("#q2:") or (first.startswith("#") and line in table.short_rows)


def _find_id_column(names: list[str], columns: list[list[str]]) -> int:
    """Choose without the table's ids; `Metadata.align_ids` corrects the choice with them."""
    first, heading = columns[0], normalize_heading(names[0])
    named = [i for i, name in enumerate(names) if SAMPLE_ID.fullmatch(normalize_heading(name))]
    unique = [i for i, cells in enumerate(columns) if len(set(cells) - {""}) == len(cells)]
    is_doubtful = all(map(str.isdecimal, first)) or _SUBJECT.match(heading)
    if named and (0 not in unique or (is_doubtful and named[0] in unique)):
        return named[0]
    is_variable = 2 * len(set(first)) <= len(first) and heading and not is_id_heading(heading)
    return unique[0] if unique and is_variable else 0


def _index_rows(table: TextTable, ids: list[str]) -> dict[str, int]:
    spellings = Counter(sample.strip() for sample in set(ids))
    rows: dict[str, int] = {}
    for index, (sample, row) in enumerate(zip(ids, table.rows, strict=True)):
        if not sample.strip():
            raise InputError(f"{table.name}, line {row.line}: a row has values but no sample id.")
        # Spaces around an id count only where they tell two samples apart.
        earlier = rows.setdefault(
            sample if spellings[sample.strip()] > 1 else sample.strip(), index
        )
        if table.rows[earlier].text != row.text:
            raise InputError(
                f"{table.name}, line {row.line}: duplicate sample id {sample!r}, with other values "
                f"than on line {table.rows[earlier].line}."
            )
    return rows


def parse_where(rules: Mapping[str, Any] | Iterable[str] | str | None) -> dict[str, list[str]]:
    """Return the levels by column. A level that holds a comma goes in double quotes.

    >>> parse_where(['study=A, B', 'site="gut, upper"'])
    {'study': ['A', 'B'], 'site': ['gut, upper']}
    """
    if isinstance(rules, Mapping):
        return {column: [*map(str, list_sources(levels))] for column, levels in rules.items()}
    where: dict[str, list[str]] = {}
    for rule in [rules] if isinstance(rules, str) else rules or ():
        column, _, listed = rule.partition("=")
        levels = [part.strip().strip('"') for part in re.findall(r'\s*"[^"]*"|[^,]+', listed)]
        if not column.strip() or not any(levels):
            raise InputError(f"{rule!r} is not of the form COLUMN=LEVEL or COLUMN=LEVEL,LEVEL.")
        same = next(
            (name for name in where if fold_text(name) == fold_text(column)), column.strip()
        )
        where.setdefault(same, []).extend(filter(None, levels))
    return where


def merge_metadata(parts: Sequence[Metadata], defaults: Sequence[Metadata] = ()) -> Metadata | None:
    """Unite samples and columns. `parts` must agree; `defaults` only fill their empty cells."""
    sources = [*parts, *defaults]
    if len(sources) < 2:
        return sources[0] if sources else None
    samples = dict.fromkeys(sample for part in sources for sample in part.samples)
    rows = {sample: row for row, sample in enumerate(samples)}
    spellings: dict[str, str] = {}
    cells: dict[str, list[str]] = {}
    categorical = set()
    for part in sources:
        for column, own in part.cells.items():
            name = spellings.setdefault(column.casefold(), column)
            merged = cells.setdefault(name, [""] * len(rows))
            if column in part.categorical:
                categorical.add(name)
            for sample, row in part.rows.items():
                earlier, cell = merged[rows[sample]], own[row].strip()
                if earlier and cell and part in parts and fold_level(earlier) != fold_level(cell):
                    raise InputError(
                        f"{part.name}: the {column!r} of {sample!r} is {cell!r}, but an earlier "
                        f"metadata file says {earlier!r}."
                    )
                merged[rows[sample]] = earlier or cell
    name = format_sources([part.name for part in sources])
    return Metadata(name, rows, cells, frozenset(categorical))
