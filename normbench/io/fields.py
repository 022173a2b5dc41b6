"""Converting a block of number fields at once, with vector operations on its bytes.

pyarrow's CSV reader executes about 300 instructions for each cell, more than pandas' whole load,
and importing numba takes longer than reading most tables. So zeros are skipped by byte masks,
counts are converted in numpy, and only the other fields go to a correctly rounded parser.
"""

from typing import NamedTuple

import numpy as np

from normbench.data.numerals import GAP, to_number
from normbench.data.table import Floats, Indices

_WORD_BYTES = 8
_EACH_BYTE = 0x0101010101010101


class Fields(NamedTuple):
    """Fields of a block of text: the i-th is cell `indices[i]`, at `data[starts[i]:ends[i]]`."""

    data: bytes
    starts: Indices
    ends: Indices
    indices: Indices


def find_nonzero_fields(text: str, zero: str | None) -> Fields:
    """Find the cells whose text is not `zero`; with None, all cells.

    >>> fields = find_nonzero_fields(GAP.join(["0", "0", "10", "", "0", "0.0"]), "0")
    >>> fields.indices.tolist(), (fields.ends - fields.starts).tolist()
    ([2, 3, 5], [2, 0, 3])
    """
    stride = len(zero or "") + 1
    # The padding lets the comparisons, and the words of a field, extend past the last gap.
    padding = " " * max(stride, 2 * _WORD_BYTES)
    data = f"{GAP}{text}{GAP}{padding}".encode()
    codes = np.frombuffer(data, np.uint8)
    is_gap = codes == 0
    if zero is None:
        gaps = np.flatnonzero(is_gap)
        return Fields(data, gaps[:-1] + 1, gaps[1:], np.arange(len(gaps) - 1))
    precedes_zero = is_gap[:-stride] & is_gap[stride:]
    for offset, code in enumerate(zero.encode(), 1):
        precedes_zero &= codes[offset : offset - stride] == code
    is_gap[stride:-stride] ^= precedes_zero[stride:] & precedes_zero[:-stride]
    gaps = np.flatnonzero(is_gap)  # between two of them is one field or a run of zeros
    selected = np.flatnonzero(~precedes_zero.take(gaps[:-1]))
    starts, ends = gaps.take(selected), gaps[1:].take(selected)
    zero_bytes = starts.copy()
    zero_bytes[1:] -= ends[:-1]
    return Fields(data, starts + 1, ends, (zero_bytes // stride + 1).cumsum() - 1)


def parse_fields(fields: Fields, use_arrow: bool) -> Floats:
    """Return each field's number; that of an invalid field is not finite."""
    numbers = _parse_integers(fields) if len(fields.indices) else np.empty(0)
    if numbers is None and use_arrow:
        numbers = _parse_with_arrow(fields)
    if numbers is None:
        bounds = zip(fields.starts.tolist(), fields.ends.tolist(), strict=True)
        numbers = np.array([to_number(fields.data[i:j].decode()) for i, j in bounds], np.float64)
    return numbers


def _parse_integers(fields: Fields) -> Floats | None:
    """Convert each field as one 64-bit word. None unless all have 1 to 8 digits."""
    data, starts, ends, _ = fields
    lengths = ends - starts
    if b"." in data or lengths.min() < 1 or lengths.max() > _WORD_BYTES:
        return None
    # An unaligned gather executes twice the instructions of two aligned ones.
    aligned = np.frombuffer(data, "<u8", len(data) // _WORD_BYTES)
    first, shifts = starts >> 3, ((starts & 7) << 3).view(np.uint64)
    words = aligned.take(first) >> shifts | aligned[1:].take(first) << (64 - shifts)
    words ^= ord("0") * _EACH_BYTE
    words <<= ((_WORD_BYTES - lengths) << 3).view(np.uint64)  # drops the bytes after the field
    if words.view(np.uint8).max() > 9:
        return None
    # Each step combines adjacent groups of digits; the lower address has the leading ones.
    for digit_count, mask in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0xFFFFFFFF)):
        words *= (10**digit_count << 8 * digit_count) + 1
        words >>= 8 * digit_count
        words &= mask
    return words.view(np.int64).astype(np.float64)


def _parse_with_arrow(fields: Fields) -> Floats | None:
    """Cast the fields in place, as strings with a null between each two. None if one is invalid."""
    import pyarrow as pa
    import pyarrow.compute as pc

    offsets = np.column_stack([fields.starts, fields.ends])
    validity = b"\x55" * (offsets.size // 8 + 1)
    buffers = [*map(pa.py_buffer, (validity, offsets, fields.data))]
    strings = pa.Array.from_buffers(pa.large_string(), offsets.size - 1, buffers)
    if fields.data.find(b" ", 0, fields.ends[-1]) >= 0:
        strings = pc.ascii_trim(strings, " ")
    try:
        numbers = strings.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.frombuffer(numbers.buffers()[1], np.float64, len(numbers))[::2]
