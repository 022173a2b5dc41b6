"""Numbers as text, in the spellings of any locale."""

import re
from math import isfinite

GAP = "\0"
"""Separates the cells of a row; text never contains it."""
_NUMBER_LIKE = re.compile(r"\s*[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?%?\s*")
_MARKED_CELL = re.compile(r"(?<![^\0])[^\0.,]*+[.,][^\0]*")
AMBIGUOUS_NUMBER = re.compile(r"\s*-?[1-9]\d{0,2}[.,]\d{3}\s*")
SPACERS = " \xa0\u202f\u2009'\u2019"
_SWAP_MARKS = str.maketrans(".,", ",.")


def is_number_like(cell: str) -> bool:
    """Whether this is a number in the notation of any locale."""
    return _NUMBER_LIKE.fullmatch(cell) is not None


def detect_decimal_mark(text: str) -> str | None:
    """The decimal mark, by the first cell that shows it. 1.234 does not: it may be 1234.

    >>> detect_decimal_mark("0,125"), detect_decimal_mark("1,234,567"), detect_decimal_mark("1.234")
    (',', '.', None)
    """
    for match in _MARKED_CELL.finditer(text):
        cell = match[0]
        if is_number_like(cell) and not AMBIGUOUS_NUMBER.fullmatch(cell):
            last = cell[max(cell.rfind("."), cell.rfind(","))]
            return last if cell.count(last) == 1 else last.translate(_SWAP_MARKS)
    return None


def normalize_numerals(text: str, mark: str) -> str:
    """Cells with decimal points and no thousands separators; a misplaced mark stays invalid.

    >>> [normalize_numerals(*pair) for pair in [("1.234,5", ","), ("1 234", "."), ("1.5", ",")]]
    ['1234.5', '1234', '1,5']
    """
    if mark == ",":
        text = text.translate(_SWAP_MARKS)
    for spacer in "," + SPACERS:
        if spacer in text:
            grouped = rf"(?<![^\0]) *-?[1-9]\d{{0,2}}(?:{spacer}\d{{3}})+(?![\d,])"
            text = re.sub(grouped, lambda match: re.sub(r"[^-\d]", "", match[0]), text)
    return text


def to_number(cell: str) -> float | None:
    """The finite number that a normalized cell holds, if any."""
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if isfinite(number) and "_" not in cell else None


def format_number(value: float) -> str:
    """The shortest text that reads back exactly and cannot be taken for thousands.

    >>> format_number(3.0), format_number(0.1), format_number(1.125)
    ('3', '0.1', '1.1250')
    """
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and AMBIGUOUS_NUMBER.fullmatch(text) else text
