"""Finished work items on disk.

A checkpoint is `TOKEN-TIME-RANDOM.jsonl.gz`: a series of gzip members, one for each work item, so
that each has its own checksum and corruption loses only the records from there on. A member holds
two JSON lines: the cells, and their further tables, which are parsed only when written out.

Only the process that names a file writes it, and only by replacing it with a longer version that
begins with the same bytes. So there are no locks, and an offset in a file stays valid.
"""

import gzip
import json
import re
import secrets
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from normbench.errors import NormbenchError
from normbench.io import write_atomically

NAME_PATTERN = re.compile(r"[0-9a-f]{8}-\d+-[0-9a-f]{8}\.jsonl\.gz")
CONTROL_PREFIX = "control:"
"""Starts the `point` key of a control's record, whose cells name their methods by label."""
MAX_FILE_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 13

Tables = Mapping[str, Mapping[str, Sequence[Any]]]


class CellRecord(NamedTuple):
    """One candidate on one part of a work item."""

    method: str
    part: str
    status: str
    reason: str
    notices: list[str]
    values: dict[str, float]
    tables: list[str]


class RecordLocation(NamedTuple):
    path: Path
    start: int
    end: int


@dataclass(frozen=True)
class Record:
    point: str
    iteration: int
    seconds: float
    cells: list[CellRecord]
    location: RecordLocation

    @property
    def has_failure(self) -> bool:
        return any(cell.status == "failed" for cell in self.cells)


def encode_record(
    point: str,
    iteration: int,
    seconds: float,
    cells: Sequence[CellRecord],
    tables: Sequence[Tables],
) -> bytes:
    """Encode a work item's results; `tables` has one entry for each cell."""
    header = {"point": point, "iteration": iteration, "seconds": round(seconds, 4), "cells": cells}
    lines = (header, tables if any(tables) else [])
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    return gzip.compress(text.encode(), compresslevel=4, mtime=0)


def list_checkpoints(directory: Path, token: str = "*") -> list[Path]:
    """List an experiment's checkpoints, oldest first."""
    return sorted(p for p in directory.glob(f"{token}-*") if NAME_PATTERN.fullmatch(p.name))


def read_records(path: Path, start: int = 0) -> Iterator[Record]:
    """Yield the records from offset `start` up to the end of the file or the first corrupt one."""
    content = path.read_bytes()
    while member := _decompress_member(content, start):
        text, end = member
        header = json.loads(text[: text.index(b"\n")])
        cells = list(map(CellRecord._make, header.pop("cells")))
        yield Record(**header, cells=cells, location=RecordLocation(path, start, end))
        start = end


def read_tables(location: RecordLocation) -> dict[tuple[str, str], Tables]:
    """Read a record's further tables, by the keys of method and part."""
    with location.path.open("rb") as file:
        file.seek(location.start)
        member = _decompress_member(file.read(location.end - location.start), 0)
    if not member:
        raise NormbenchError(f"{location.path}: changed while it was being read. Try again.")
    header, tables = map(json.loads, member[0].splitlines())
    keys = [(cell.method, cell.part) for cell in map(CellRecord._make, header["cells"])]
    return dict(zip(keys, tables, strict=True))


def _decompress_member(content: bytes, start: int) -> tuple[bytes, int] | None:
    """Return the text and the end offset of the gzip member at `start`; None if it is corrupt."""
    decompressor = zlib.decompressobj(wbits=31)
    pieces = []
    while not decompressor.eof:
        chunk = content[start : start + _CHUNK_BYTES]
        start += len(chunk)
        if not chunk:
            return None
        try:
            pieces.append(decompressor.decompress(chunk))
        except zlib.error:
            return None
    return b"".join(pieces), start - len(decompressor.unused_data)


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as file:
        file.write(content)


class CheckpointWriter:
    """Buffers one process's records and writes them to few files."""

    def __init__(self, directory: Path, token: str) -> None:
        self._directory = directory
        self._token = token
        self._start_time = self._flush_time = time.monotonic()
        self._start_file()

    def _start_file(self) -> None:
        name = f"{self._token}-{time.time_ns()}-{secrets.token_hex(4)}.jsonl.gz"
        # One assignment, so that an interruption cannot pair an old name with new content.
        self._path, self._content, self._flushed_size = self._directory / name, bytearray(), 0

    def add_record(self, record: bytes) -> None:
        self._content += record

    @property
    def is_dirty(self) -> bool:
        return len(self._content) > self._flushed_size

    @property
    def is_flush_due(self) -> bool:
        """SIGKILL may lose 1% of the elapsed time, but no more than 30 seconds."""
        now = time.monotonic()
        interval = min(max(1.0, (now - self._start_time) / 100), 30.0)
        is_full = len(self._content) >= MAX_FILE_BYTES
        return self.is_dirty and (is_full or now - self._flush_time >= interval)

    def flush(self) -> None:
        write_bytes(self._path, bytes(self._content))
        self._flushed_size, self._flush_time = len(self._content), time.monotonic()
        if self._flushed_size >= MAX_FILE_BYTES:
            self._start_file()
