"""pandas DataFrames and SciPy sparse matrices, with samples in rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from normbench.data.memory import check_table_memory
from normbench.data.numerals import GAP, format_number, to_number
from normbench.data.table import Table
from normbench.data.values import Values, is_sparse, to_sparse, transpose_values
from normbench.errors import InputError, log_notice
from normbench.io.axes import Features, ReadContext, explain_transposition
from normbench.io.formats.plain import attach_variables
from normbench.io.headings import SAMPLE_ID, normalize_heading
from normbench.io.matrix import Matrix
from normbench.io.text_table import Row, TextTable


def convert_counts(frame: Any, context: ReadContext) -> Matrix:
    if is_sparse(frame):
        return _convert_sparse_matrix(frame, context)
    frame = _check_frame(frame, "counts")
    id_columns = [name for name in frame if SAMPLE_ID.fullmatch(normalize_heading(str(name)))]
    if id_columns and frame.index.dtype.kind == "i" and frame.index.name is None:
        frame = frame.set_index(id_columns[0])
    names, samples = _format_cells(frame.columns), _format_cells(frame.index)
    ids = Matrix("counts", "DataFrame", np.empty(0), names, samples)
    if not context.options.samples_in_rows and explain_transposition(ids, context.sample_ids):
        log_notice("counts: read with samples in columns, because its ids show that.")
        frame, names, samples = _transpose_frame(frame), samples, names

    def get_cells(index: int) -> list[str]:
        return _format_cells(frame.iloc[:, index])

    text_indices = {
        index
        for index, dtype in enumerate(frame.dtypes)
        if dtype.kind not in "iufb" and all(to_number(cell) is None for cell in get_cells(index))
    }
    variables = Features(names).find_variables(samples, get_cells, text_indices, context, True)
    indices = [index for index in range(len(names)) if index not in variables]
    values = _extract_values(frame.iloc[:, indices] if variables else frame)
    matrix = Matrix("counts", "DataFrame", values, [names[index] for index in indices], samples)
    return attach_variables(matrix, {names[index]: cells for index, cells in variables.items()})


def has_sparse_values(source: Any) -> bool:
    """Whether this is a SciPy sparse matrix, or a DataFrame with a sparse column."""
    dtypes = source.dtypes if hasattr(source, "columns") else ()
    return is_sparse(source) or any(map(_is_sparse_dtype, dtypes))


def check_joinable(sources: Sequence[Any]) -> None:
    if len(sources) > 1 and any(map(is_sparse, sources)):
        raise InputError(
            "Sparse matrices have no ids to join them by. Stack them, or pass sparse DataFrames."
        )


def _is_sparse_dtype(dtype: Any) -> bool:
    """pandas also has sparse columns that omit another value, such as NaN."""
    fill_value = getattr(dtype, "fill_value", None)
    return isinstance(fill_value, int | float | np.number) and fill_value == 0


def extract_sparse_values(frame: Any) -> "Values | None":
    """Return a DataFrame's transposed values if all of its columns are sparse."""
    dtypes = frame.dtypes.tolist()
    if not (dtypes and all(map(_is_sparse_dtype, dtypes))):
        return None
    arrays = [column.array for _, column in frame.items()]
    parts = [array.sp_values for array in arrays], [array.sp_index.indices for array in arrays]
    starts = np.cumsum([0, *map(len, parts[0])])
    return to_sparse((*map(np.concatenate, parts), starts), frame.shape[::-1])


def _extract_values(frame: Any) -> Values:
    if (values := extract_sparse_values(frame)) is not None:
        return values
    if has_sparse_values(frame):
        advice = "Give every numeric column a sparse dtype with the fill value 0."
        check_table_memory("counts", frame.shape[1], frame.shape[0], advice=advice)
    try:
        return frame.to_numpy(dtype=float, na_value=np.nan, copy=True).T
    except (TypeError, ValueError) as error:
        raise InputError(f"counts: the DataFrame has a non-numeric cell: {error}.") from error


def _transpose_frame(frame: Any) -> Any:
    values = extract_sparse_values(frame)
    return frame.T if values is None else make_frame(values, frame.columns, frame.index)


def _convert_sparse_matrix(source: Any, context: ReadContext) -> Matrix:
    """The taxa are numbered from 0. So are the samples, unless there is metadata."""
    if source.ndim != 2 or source.dtype.kind == "c":
        raise InputError("counts: a sparse matrix must be real, and samples x taxa.")
    samples: Sequence[str] = [*map(str, range(source.shape[0]))]
    if context.metadata:
        metadata = context.metadata[0]
        if len(metadata.samples) != len(samples):
            raise InputError(
                f"counts: the sparse matrix has {len(samples):,} rows, and {metadata.name} has "
                f"{len(metadata.samples):,}.\nIts rows must be the metadata's samples, in order. "
                "To match them by id, pass a sparse DataFrame."
            )
        samples = metadata.samples
    taxa = [*map(str, range(source.shape[1]))]
    return Matrix("counts", "sparse matrix", to_sparse(source.T), taxa, samples)


def make_frame(values: Values, index: Any, columns: Any, copy: bool = True) -> Any:
    """Return a DataFrame of `values`, with sparse columns if they are sparse."""
    import pandas as pd

    if not is_sparse(values):
        return pd.DataFrame(values, index, columns, copy=copy)
    frame = pd.DataFrame.sparse.from_spmatrix(values, index, columns)
    return frame if _is_sparse_dtype(frame.dtypes.iloc[0]) else frame.fillna(0)


def make_sparse_like(source: Any, values: Values) -> Any:
    """Return sparse `values` as CSR, in the interface of `source`: matrix or array."""
    from scipy.sparse import csr_array, csr_matrix, isspmatrix

    return (csr_matrix if isspmatrix(source) else csr_array)(values)


def export_values(table: Table, sparse: bool) -> Values:
    """Return samples x taxa."""
    if sparse:
        return transpose_values(to_sparse(table.matrix))
    if is_sparse(table.matrix):
        advice = "Pass `sparse=True` for sparse columns."
        check_table_memory(table.name, len(table.taxa), len(table.samples), "a DataFrame", advice)
    return table.values.T


def convert_metadata(frame: Any) -> TextTable:
    """Return the cells as a file would hold them, with the index as the first column."""
    frame = _check_frame(frame, "metadata")
    columns = [frame.index, *(column for _, column in frame.items())]
    types = ["categorical" if column.dtype == "category" else "" for column in columns[1:]]
    rows = [["#q2:types", *types], *zip(*map(_format_cells, columns), strict=True)]
    index_name = "" if frame.index.name in (None, *frame.columns) else str(frame.index.name)
    header = [index_name, *_format_cells(frame.columns)]
    numbered = [Row(number, GAP.join(row)) for number, row in enumerate(rows)]
    return TextTable("metadata", "DataFrame", header, numbered, {})


def _check_frame(frame: Any, parameter: str) -> Any:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise InputError(f"`{parameter}` takes a path or a DataFrame, not {type(frame).__name__}.")
    if frame.empty:
        raise InputError(f"{parameter}: the DataFrame has no values.")
    frame = pd.DataFrame(frame)
    return frame.set_axis(frame.index.to_flat_index()).set_axis(
        frame.columns.to_flat_index(), axis=1
    )


def _format_cells(series: Any) -> list[str]:
    return [
        "" if is_missing else format_number(value) if isinstance(value, float) else str(value)
        for value, is_missing in zip(series.tolist(), series.isna(), strict=True)
    ]
