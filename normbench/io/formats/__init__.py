"""The file formats. A new one is a function, and its entry in one of these tuples.

Each function returns None for input that is not of its format.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from normbench.errors import InputError
from normbench.io.axes import ReadContext, has_samples_in_rows
from normbench.io.files import File, read_file
from normbench.io.formats import biom, frame, kraken, plain, profiles, text, xlsx
from normbench.io.matrix import Matrix
from normbench.io.text_table import TextRows, make_text_table

FILE_READERS = (biom.read_biom, biom.read_artifact)
"""(File) -> Matrix, for files that store ids and numbers as such."""
ROW_READERS = (kraken.read_report,)
"""(TextRows, ReadOptions) -> Matrix, for text or sheets without a header."""
TABLE_READERS = (kraken.read_bracken, profiles.read_metaphlan_sample, plain.read_mothur)
"""(TextTable, ReadOptions) -> Matrix, for text or sheets whose columns are special."""
ROW_FILTERS = (profiles.filter_metaphlan, profiles.filter_humann, profiles.filter_motus)
"""(Matrix) -> Matrix, for tools whose rows are not all taxa."""


def read_rows(file: File, sheet: str | None = None) -> TextRows:
    if xlsx.is_workbook(file):
        return xlsx.read_rows(file, sheet)
    if sheet is not None:
        raise InputError(f"{file.name}: `sheet` is for xlsx files, and this is not one.")
    return text.read_rows(file)


def read_matrix(source: Any, context: ReadContext) -> Matrix:
    """Read a path or a DataFrame, with taxa in rows."""
    if not isinstance(source, str | Path):
        return frame.convert_counts(source, context)
    file = read_file(source)
    for read_stored in FILE_READERS:
        if matrix := read_stored(file):
            if not (matrix.has_values and has_samples_in_rows(matrix, context)):
                return matrix
            return replace(matrix.transpose_axes(), format=f"{matrix.format}, samples in rows")
    rows = read_rows(file, context.options.sheet)
    for read_headerless in ROW_READERS:
        if matrix := read_headerless(rows, context.options):
            return matrix
    table = profiles.drop_messages(make_text_table(rows, numeric=True))
    for read_special in TABLE_READERS:
        if matrix := read_special(table, context.options):
            return matrix
    matrix = plain.read_plain(table, context)
    for ids in (matrix.rows, matrix.columns):
        xlsx.check_date_ids(matrix.name, ids, rows.dates, context.sample_ids)
    return matrix


def filter_rows(matrix: Matrix) -> Matrix:
    """Drop the rows that the tool which wrote the table does not mean as taxa."""
    return next(filter(None, (apply_filter(matrix) for apply_filter in ROW_FILTERS)), matrix)
