"""Reading and decompressing a file or standard input."""

import gzip
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from normbench.errors import InputError, NormbenchError
from normbench.io.limits import check_file_memory, check_unpacked_size

_UNPACK_STEP = 2**26


@dataclass(frozen=True)
class File:
    name: str
    data: bytes

    def open_archive(self) -> ZipFile:
        with wrap_parse_errors(self.name, "zip archive (xlsx or qza)"):
            return ZipFile(BytesIO(self.data))

    def list_members(self) -> list[str]:
        """The names inside a zip archive; none for another kind of file."""
        return self.open_archive().namelist() if self.data.startswith(b"PK\x03\x04") else []


def list_sources(sources: Any) -> list[Any]:
    """List the items of an argument that may be None, one item or a collection."""
    if sources is None:
        return []
    return list(sources) if isinstance(sources, list | tuple | set | frozenset) else [sources]


def format_sources(names: Sequence[str]) -> str:
    """Name several files that are read as one."""
    return " + ".join(names) if len(names) <= 3 else f"{names[0]} + {len(names) - 1} more files"


def read_file(path: Path | str) -> File:
    """`-` is standard input. Gzip is recognised by content, whatever the extension."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read()
        else:
            check_file_memory(name, Path(path).stat().st_size)
            data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from error
    if data.startswith(b"\x1f\x8b"):
        data = _decompress_gzip(name, data)
    if not data:
        raise InputError(f"{name}: the file is empty.")
    return File(name, data)


def _decompress_gzip(name: str, data: bytes) -> bytes:
    packed, parts = BytesIO(data), []
    with wrap_parse_errors(name, "gzip file"), gzip.open(packed) as stream:
        while part := stream.read(_UNPACK_STEP):
            parts.append(part)
            # Gzip records its size only modulo 4 GiB, so project it from the fraction read so far.
            check_unpacked_size(name, sum(map(len, parts)) * len(data) / packed.tell())
    return b"".join(parts)


@contextmanager
def wrap_parse_errors(name: str, kind: str) -> Iterator[None]:
    """Wrap a format's library: on a damaged file these raise nearly every kind of exception."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (NormbenchError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{name}: not a readable {kind}; it may be truncated or damaged ({str(error)[:200]})."
        ) from error
