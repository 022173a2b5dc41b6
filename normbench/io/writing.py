"""Writing tables, in the format that the file's extension names."""

import gzip
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

from normbench.data.table import Table
from normbench.errors import InputError
from normbench.formatting import format_names
from normbench.io.atomic import write_atomically
from normbench.io.formats import biom, text_writer, xlsx

Inputs = Iterable[Path | str | None]
Writers = dict[str, Callable[..., None]]
_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def _make_text_writers(write: Callable[..., None]) -> Writers:
    return {
        extension + compression: partial(write, separator=separator)
        for extension, separator in _SEPARATORS.items()
        for compression in ("", ".gz")
    }


TABLE_WRITERS: Writers = {
    **_make_text_writers(text_writer.write_table),
    ".xlsx": xlsx.write_table,
    ".biom": biom.write_table,
}
RECORD_WRITERS: Writers = {
    **_make_text_writers(text_writer.write_records),
    ".xlsx": xlsx.write_records,
}


def check_output(path: Path | str | None, inputs: Inputs = (), records: bool = False) -> None:
    """Refuse, before any work, a path that `write_table` (or `write_records`) would refuse."""
    if path is None or str(path) == "-":
        return
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: this is a directory; give the name of a file.")
    for source in inputs:
        if path.is_file() and _is_same_file(source, path):
            raise InputError(f"{path}: this is an input, and would be lost. Write to another file.")
    _get_writer(path, RECORD_WRITERS if records else TABLE_WRITERS, ".tsv")
    directory = next(parent for parent in path.resolve().parents if parent.exists())
    if not _is_stream(path) and not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise InputError(f"{path}: cannot write in {directory}.")


def write_table(table: Table, path: Path | str | None, inputs: Inputs = ()) -> None:
    """Write taxa in rows, at full precision; TSV on standard output if there is no path."""
    check_output(path, inputs)
    with _open_output(path) as file:
        _get_writer(path, TABLE_WRITERS, ".tsv")(table, file)


def write_records(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    path: Path | str | None,
    inputs: Inputs = (),
) -> None:
    """Write a small table of results; CSV on standard output. None and NaN are empty cells."""
    check_output(path, inputs, records=True)
    with _open_output(path) as file:
        _get_writer(path, RECORD_WRITERS, ".csv")(header, rows, file)


def _is_same_file(source: object, path: Path) -> bool:
    """`source` may be missing, a DataFrame, or "-" with standard input redirected from a file."""
    with suppress(OSError):
        if isinstance(source, str | Path):
            status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else Path(source).stat()
            return os.path.samestat(status, path.stat())
    return False


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def _get_writer(path: Path | str | None, writers: Writers, default: str) -> Callable[..., None]:
    for extension, write in writers.items():
        if str(path).lower().endswith(extension):
            return write
    if path is None or str(path) == "-" or _is_stream(Path(path)):
        return writers[default]
    raise InputError(f"{path}: the extension names the format; use one of {format_names(writers)}.")


@contextmanager
def _open_output(path: Path | str | None) -> Iterator[IO[bytes]]:
    if path is None or str(path) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif str(path).lower().endswith(".gz"):
        # Without a name or a time inside, equal tables give equal files.
        with write_atomically(path) as file, gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
            yield cast(IO[bytes], packed)
    else:
        with write_atomically(path) as file:
            yield file
