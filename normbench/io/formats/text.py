"""Reading TSV and CSV."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from normbench.errors import InputError, log_notice
from normbench.io.files import File
from normbench.io.limits import check_memory
from normbench.io.text_table import GAP, Row, TextRows, collect_rows

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "mac_roman"]  # by preference
_FORMATS = {
    "\t": "TSV",
    ";": "CSV with semicolons",
    ",": "CSV",
    " ": "text with spaces",
    "|": "text with bars",
}
_SAMPLED_LINE_COUNT = 100
_QUOTED = re.compile(r'"[^"]*"')
_BYTES_PER_ROW = 200
_BLOCK_BYTES = 1 << 17


def read_rows(file: File) -> TextRows:
    encoding = _detect_encoding(file.data)
    data = file.data if encoding == "utf_8" else file.data.decode(encoding).encode()
    line_count = int(sum(np.count_nonzero(block == ord("\n")) for block in _iter_blocks(data)))
    check_memory(file.name, f"its {line_count:,} lines", _BYTES_PER_ROW * line_count)
    if (offset := data.find(0)) >= 0:
        raise InputError(
            f"{file.name}, line {len(data[: offset + 1].splitlines())}: this is binary data, not a "
            "table that normbench reads (TSV, CSV, xlsx, BIOM or qza, gzipped or not)."
        )
    if encoding in ("cp1252", "mac_roman"):
        log_notice(
            f"{file.name}: not UTF-8, so read as {encoding}. If names look wrong, save as UTF-8."
        )
    separator = _detect_separator([*islice(_iter_lines(data), _SAMPLED_LINE_COUNT)])
    rows = _iter_rows(file.name, _iter_lines(data, separator), separator)
    return TextRows(file.name, _FORMATS[separator], collect_rows(file.name, rows))


def _detect_encoding(data: bytes) -> str:
    if data.isascii():  # the library would decode a copy, and its import costs half a load of 8 MB
        return "utf_8"
    from charset_normalizer import from_bytes

    # Ids are not prose: no decoding is excluded for its characters, and preference decides,
    # because the library's own ranking misread 16 of 400 small tables with accented ids.
    matches = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    candidates = (encoding for match in matches for encoding in match.could_be_from_charset)
    return min(candidates, key=_ENCODINGS.index)


def _iter_blocks(data: bytes) -> Iterator[NDArray[np.uint8]]:
    """Yield views of whole lines that fit the processor's cache, without a byte order mark."""
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        yield np.frombuffer(data, np.uint8, end - start, start)
        start = end


def _iter_lines(data: bytes, separator: str = GAP) -> Iterator[str]:
    """Yield the lines of UTF-8 `data` with their ends, and with GAP for each `separator`.

    `TextIOWrapper` and `str.replace` execute 20 instructions for each byte, and this about 2.
    """
    for block in _iter_blocks(data):
        for line in BytesIO((block * (block != ord(separator)).view(np.uint8)).tobytes()):
            if (index := line.find(b"\r")) < 0 or line[index:] == b"\r\n":
                yield line.decode()
            else:
                yield from map(bytes.decode, line.splitlines(keepends=True))


def _detect_separator(head: list[str]) -> str:
    """Lineages hold semicolons and numbers hold commas, but only a separator fits the header."""
    lines = [line for line in _QUOTED.sub("q", "".join(head)).splitlines() if line.strip()]
    plain = [line for line in lines if not line.startswith("#")] or lines

    def score_separator(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max((counts[n] + counts[n - 1] for n in counts), default=0)

    common = [mark for mark in _FORMATS if 2 * sum(mark in line for line in plain) >= len(plain)]
    if "\t" in common:
        return "\t"
    usual = [mark for mark in "\t;," if score_separator(mark) > 1 or mark in common]
    return max(usual or common or "\t", key=score_separator)


def _iter_rows(name: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    numbered, comment_start = enumerate(lines, 1), "# ".replace(separator, GAP)
    for number, line in numbered:
        if number == 1 and line.replace(GAP, separator).rstrip() == f"sep={separator}":
            continue  # a hint for Excel
        if '"' in line and not line.startswith(comment_start):
            following = (line for _, line in numbered)
            yield Row(
                number, _parse_quoted_row(f"{name}, line {number}", line, following, separator)
            )
        else:
            yield Row(number, line.rstrip("\r\n"))


def _parse_quoted_row(location: str, line: str, following: Iterator[str], separator: str) -> str:
    def parse_cells(lines: Iterable[str]) -> str:
        restored = (line.replace(GAP, separator) for line in lines)
        return GAP.join(next(csv.reader(restored, delimiter=separator, strict=True)))

    # Most often only the id is quoted, and the numbers after it need no parser.
    bare = line.rstrip("\r\n")
    end = (bare + GAP).find(GAP, bare.rfind('"'))
    try:
        return parse_cells([bare[:end]]) + bare[end:]
    except csv.Error:
        if line.count('"') % 2 == 0:  # quotes that are part of a name: "Candidatus" Arthromitus
            return bare
    try:
        return parse_cells(chain([line], following))
    except csv.Error as error:
        raise InputError(f"{location}: a quotation mark is opened and not closed.") from error
