"""Tables with a column of ids: R's, DADA2's, ampliseq's, mothur's, BIOM's text export."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from normbench.data.numerals import is_number_like
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.io import headings
from normbench.io.axes import Features, ReadContext, get_series, has_samples_in_rows
from normbench.io.headings import is_id_heading, normalize_heading
from normbench.io.lineages import extract_lineages
from normbench.io.matrix import Matrix, ReadOptions
from normbench.io.numbers import read_numbers
from normbench.io.taxa import is_taxon_id, is_taxon_name
from normbench.io.text_table import TextTable

_NOT_WORDS = frozenset({"", "na", "nan", "null", "none", "inf", "nd", "div0", "value", "ref"})
_MAX_VARIABLE_COUNT = 500


def read_plain(table: TextTable, context: ReadContext) -> Matrix:
    """Read either orientation. Rows or columns of sample metadata become `variables`."""
    _check_header(table, context.sample_ids)
    annotations = _find_annotation_columns(table, context.sample_ids)
    id_column = _find_id_column(table, annotations, context.sample_ids)
    annotations.discard(id_column)
    numeric = [i for i in range(1, len(table.header)) if i not in annotations and i != id_column]
    if not numeric:
        raise InputError(
            f"{table.name}: no column holds counts; the columns are {format_names(table.header)}."
        )
    [ids], names = table.get_columns([id_column]), [table.header[index] for index in numeric]
    matrix = Matrix(table.name, table.format, np.empty(0), ids, names, table.header[id_column])
    has_variables = not all(_is_annotation_name(table.header[index]) for index in annotations)
    if has_samples_in_rows(matrix, context, has_variables):
        return _read_sample_rows(table, id_column, annotations, context)
    variables = _find_variable_rows(table, ids, numeric, context)
    taxa = table.with_rows(row for index, row in enumerate(table.rows) if index not in variables)
    matrix = parse_matrix(taxa, id_column, numeric, context.options)
    if has_samples_in_rows(matrix, context):
        return _read_sample_rows(table, id_column, annotations, context)
    if named := [table.header[index] for index in sorted(annotations) if table.header[index]]:
        listing = format_names(named, max_count=20)
        log_notice(f"{table.name}: read as annotations, not as counts: {listing}.")
    if lineages := extract_lineages(taxa, sorted(annotations)):
        matrix = replace(matrix, taxonomy=dict(zip(matrix.rows, lineages, strict=True)))
    matrix = attach_variables(matrix, {ids[index]: cells for index, cells in variables.items()})
    return _replace_class_header(matrix)


def read_mothur(table: TextTable, options: ReadOptions) -> Matrix | None:
    """Read a .shared file, which has a row for each sample and clustering threshold."""
    start = [*map(normalize_heading, table.header[:3])]
    if len(table.header) <= 3 or start[:2] != ["label", "group"] or not start[2].startswith("num"):
        return None
    label, *others = dict.fromkeys(row.first for row in table.rows)
    table = table.with_rows(row for row in table.rows if row.first == label)
    if others:
        log_notice(f"{table.name}: read the label {label!r}, and left out {format_names(others)}.")
    matrix = parse_matrix(table, 1, range(3, len(table.header)), options, "F")
    return matrix.transpose_axes().with_tool("mothur shared")


def parse_matrix(
    table: TextTable,
    id_column: int,
    numeric: Sequence[int],
    options: ReadOptions,
    order: Literal["C", "F"] = "C",
) -> Matrix:
    """`order` is F for a matrix that will be transposed, which then needs no copy."""
    if not (numeric and table.rows):
        raise InputError(f"{table.name}: the table has metadata but no counts.")
    return Matrix(
        name=table.name,
        format=table.format,
        values=read_numbers(table, numeric, options.decimal, order),
        rows=table.get_columns([id_column])[0],
        columns=[table.header[index] for index in numeric],
        corner=table.header[id_column],
        lines=[row.line for row in table.rows],
    )


def attach_variables(matrix: Matrix, variables: Mapping[str, Sequence[str]]) -> Matrix:
    variables = {name.strip(): cells for name, cells in variables.items() if name.strip()}
    if variables:
        names = format_names(variables, max_count=40)
        log_notice(f"{matrix.name}: read as sample metadata, not as taxa: {names}.")
    return replace(matrix, variables=variables)


def _read_sample_rows(
    table: TextTable, id_column: int, annotations: set[int], context: ReadContext
) -> Matrix:
    positions = [index for index in range(len(table.header)) if index != id_column]
    text_indices = {i for i, position in enumerate(positions) if position in annotations | {0}}
    features = Features([table.header[position] for position in positions])
    variables = features.find_variables(
        table.get_columns([id_column])[0],
        lambda index: table.get_columns([positions[index]])[0],
        text_indices,
        context,
        are_columns=True,
    )
    numeric = [position for index, position in enumerate(positions) if index not in variables]
    matrix = parse_matrix(table, id_column, numeric, context.options, "F").transpose_axes()
    matrix = replace(matrix, format=f"{table.format}, samples in rows")
    return attach_variables(matrix, {features.names[i]: cells for i, cells in variables.items()})


def _find_variable_rows(
    table: TextTable, ids: Sequence[str], numeric: Sequence[int], context: ReadContext
) -> dict[int, Sequence[str]]:
    def get_cells(index: int) -> list[str]:
        cells = table.rows[index].cells
        return [cells[position] for position in numeric]

    features, text_indices = Features(ids), set[int]()
    # Rows of words are variables only above the taxa; elsewhere they are invalid cells.
    for index in range(min(len(ids) - 1, _MAX_VARIABLE_COUNT) if len(numeric) > 1 else 0):
        if features.is_taxon(index) or index > 3 * len(text_indices) + 3:
            break
        if _has_only_words(get_cells(index)) and ids[index] != table.header[0]:
            text_indices.add(index)
    samples = [table.header[position] for position in numeric]
    if text_indices:  # every row above the last row of words is a variable
        text_indices = set(range(max(text_indices) + 1))
    return features.find_variables(samples, get_cells, text_indices, context, are_columns=False)


def _replace_class_header(matrix: Matrix) -> Matrix:
    """LEfSe's input starts with the row of classes, and has the sample ids in a later row."""
    if len(set(matrix.columns)) == len(matrix.columns) or is_id_heading(matrix.corner):
        return matrix
    for name, cells in matrix.variables.items():
        if len(set(cells)) == len(cells) and normalize_heading(name).endswith(("id", "sample")):
            variables = {matrix.corner or "class": matrix.columns, **matrix.variables}
            return replace(matrix, columns=cells, variables=variables, corner=name)
    return matrix


def _check_header(table: TextTable, sample_ids: Collection[str]) -> None:
    corner, *names = table.header
    if not corner and is_id_heading(names[0]) and names[0] not in sample_ids:
        if all(map(is_number_like, table.get_columns([1])[0])):
            raise InputError(
                f"{table.name}, line {table.rows[0].line}: the rows have one cell more than the "
                f"header, so {names[0]!r} would be a sample. Is a sample's name missing?"
            )
    elif corner and not is_id_heading(corner) and all(map(is_number_like, names)):
        has_id_row = any(is_id_heading(row.first) for row in table.rows[:3])
        if len(set(names)) < len(names) and names[0] not in sample_ids and not has_id_row:
            raise InputError(
                f"{table.name}: the header is missing: the first row, {corner!r}, holds counts.\n"
                "Add a row with the samples' names."
            )
        if names[0] not in sample_ids:
            log_notice(f"{table.name}: the numbers in the row {corner!r} are read as column names.")


def _find_annotation_columns(table: TextTable, sample_ids: Collection[str]) -> set[int]:
    """Find the columns of words, and those that their heading shows to hold no counts."""
    first, last = table.rows[0].cells, table.rows[-1].cells
    candidates = [
        index
        for index, heading in enumerate(table.header)
        if index and heading not in sample_ids
        if _is_annotation_name(heading)
        or not (is_number_like(first[index]) or is_number_like(last[index]))
    ]
    if len(candidates) > _MAX_VARIABLE_COUNT:  # invalid rows; parsing will name the cell
        candidates = [index for index in candidates if _is_annotation_name(table.header[index])]
    columns = zip(candidates, table.get_columns(candidates), strict=True)
    return {index for index, cells in columns if _is_annotation(table.header[index], cells)}


def _is_annotation_name(heading: str) -> bool:
    return headings.ANNOTATION.fullmatch(normalize_heading(heading)) is not None


def _is_annotation(heading: str, cells: list[str]) -> bool:
    if headings.NUMERIC_ANNOTATION.fullmatch(normalize_heading(heading)):
        return True
    if _is_annotation_name(heading):
        return sum(map(is_number_like, cells)) < len(cells) / 2
    if not heading.strip() and not any(map(str.strip, cells)):
        return True
    # A single word is an invalid cell, unless the heading says otherwise.
    is_word_expected = len(cells) > 1 or is_id_heading(heading)
    return is_word_expected and not is_taxon_id(heading) and _has_only_words(cells)


def _has_only_words(cells: Sequence[str]) -> bool:
    """Cells that are all blank or NA are invalid counts, not words."""
    return not any(map(is_number_like, cells)) and any(
        normalize_heading(cell) not in _NOT_WORDS for cell in cells
    )


def _find_id_column(table: TextTable, annotations: set[int], sample_ids: Collection[str]) -> int:
    """Return the first column, unless it holds row numbers, a variable or counts."""
    corner, [first] = table.header[0], table.get_columns([0])
    named = [index for index in sorted(annotations) if is_id_heading(table.header[index])]
    is_numeric, is_unique = all(map(is_number_like, first)), len(set(first)) == len(first)
    is_row_number = all(map(str.isdecimal, first)) and not corner
    is_row_number |= all(cell == str(number) for number, cell in enumerate(first, 1))
    for index in named if is_row_number or not (is_unique or is_numeric) else ():
        is_sample_id = headings.SAMPLE_ID.fullmatch(normalize_heading(table.header[index]))
        [ids] = table.get_columns([index])
        is_better = (is_sample_id and not is_id_heading(corner)) or (index == 1 and not corner)
        if is_better and len(set(ids)) == len(ids):
            return index
    if not normalize_heading(corner) or is_id_heading(corner):
        return 0
    if 2 * sum(map(is_number_like, first)) <= len(first):
        return 0
    if is_numeric and named and not (is_row_number or _is_annotation_name(corner)):
        raise InputError(
            f"{table.name}: the first column, {corner!r}, holds numbers, which may be ids or "
            f"counts.\nMove {table.header[named[0]]!r} to the front if it has the ids, or name the "
            "first column 'id'."
        )
    series = get_series(corner)
    is_sibling = series not in (None, "#") and series == get_series(table.header[1])
    if is_sibling or corner in sample_ids or all(map(is_taxon_name, table.header[:2])):
        raise InputError(
            f"{table.name}: there is no column of ids: the first, {corner!r}, holds counts like "
            "the others.\nAdd a first column with an id for each row."
        )
    return 0
