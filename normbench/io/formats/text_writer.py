"""Writing TSV and CSV."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from normbench.data.numerals import format_number
from normbench.data.table import Floats, Table
from normbench.data.values import is_sparse
from normbench.io.numbers import ARROW_FROM_CELLS
from normbench.parallel import get_thread_count, map_in_threads
from normbench.progress import track_step

_ROWS_PER_BLOCK = 10_000
_DENSE_BLOCK_CELLS, _SPARSE_BLOCK_CELLS = 150_000, 2_000_000
_BLOCKS_PER_THREAD = 4


def write_table(table: Table, file: IO[bytes], separator: str) -> None:
    header = separator.join(_quote_id(name, separator) for name in ("taxon", *table.samples))
    file.write(f"{header}\n".encode())
    taxon_count, sample_count = table.matrix.shape
    format_rows, block_cells = _format_rows, _DENSE_BLOCK_CELLS
    if is_sparse(table.matrix):
        format_rows, block_cells = _format_sparse_rows, _SPARSE_BLOCK_CELLS
    elif taxon_count * sample_count >= ARROW_FROM_CELLS:
        format_rows = _format_with_arrow
    step = max(1, block_cells // max(1, sample_count))

    def format_block(start: int) -> bytes:
        rows = format_rows(table.matrix[start : start + step], separator)
        taxa = (
            (_quote_id(t, separator) + separator).encode() for t in table.taxa[start : start + step]
        )
        return b"".join(
            chain(*((taxon, row, b"\n") for taxon, row in zip(taxa, rows, strict=True)))
        )

    starts = iter(range(0, taxon_count, step))
    with track_step("Writing the table", -(-taxon_count // step)) as add_progress:
        while batch := [*islice(starts, _BLOCKS_PER_THREAD * get_thread_count())]:
            file.writelines(map_in_threads(format_block, batch))
            add_progress(len(batch))


def _quote_id(name: str, separator: str) -> str:
    """Unlike csv, quote the other separators too, so that the file's own can be detected."""
    # Tab-separated lineages stay unquoted, as the tools that read them expect.
    if re.search(r'[\t"\r\n]' if separator == "\t" else r'[\t"\r\n,;]', name):
        return '"' + name.replace('"', '""') + '"'
    return name


def write_records(
    header: Sequence[str], rows: Iterable[Sequence[object]], file: IO[bytes], separator: str
) -> None:
    lines = chain([header], rows)
    while block := list(islice(lines, _ROWS_PER_BLOCK)):
        file.write(format_records(block[0], block[1:], separator).encode(errors="backslashreplace"))


def format_records(
    header: Sequence[object], rows: Iterable[Sequence[object]], separator: str = ","
) -> str:
    """Format rows as CSV. Floats keep every digit; None and NaN are empty cells."""
    lines: list[str] = []
    # Before Python 3.13, csv quotes a carriage return only if the line terminator has one.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
    writer.writerows([c if c == c else None for c in row] for row in chain([header], rows))
    return "".join([line[:-2] + "\n" for line in lines])


def _format_rows(values: Floats, separator: str) -> list[bytes]:
    return [separator.join(map(format_number, row)).encode() for row in values.tolist()]


def _format_sparse_rows(values: Any, separator: str) -> list[bytes]:
    """Only the nonzero entries are formatted; the runs of zeros between them are copied."""
    zero, rows = f"{separator}0".encode(), []
    cells = [(separator + format_number(value)).encode() for value in values.data.tolist()]
    for start, stop in pairwise(values.indptr.tolist()):
        edges = pairwise([-1, *values.indices[start:stop].tolist(), values.shape[1]])
        runs = (zero * (right - left - 1) for left, right in edges)
        pieces = chain.from_iterable(zip(runs, [*cells[start:stop], b""], strict=True))
        rows.append(b"".join(pieces)[1:])
    return rows


def _format_with_arrow(values: Floats, separator: str) -> list[bytes]:
    import pyarrow as pa
    import pyarrow.compute as pc

    flat = values.ravel()
    if np.abs(flat).max() < 2**53 and ((whole := flat.astype(np.int64)) == flat).all():
        cells = pa.array(whole).cast(pa.string())
    else:
        cells = pa.array(flat).cast(pa.string())
    starts = np.arange(0, flat.size + 1, values.shape[1], dtype=np.int32)
    joined = pc.binary_join(pa.ListArray.from_arrays(starts, cells), separator)
    rows = joined.cast(pa.binary()).to_pylist()
    # One row from `format_number` shows a reader that the points are decimal.
    for row in np.flatnonzero((values != np.floor(values)).any(axis=1))[:1]:
        rows[row] = _format_rows(values[[row]], separator)[0]
    return rows
