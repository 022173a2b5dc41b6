"""Lists, counts and tables as text, for messages and the terminal."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def format_names(names: Iterable[object], max_count: int | None = 10) -> str:
    """List ids in a message.

    >>> format_names(["a", "b", "c"], max_count=2)
    "'a', 'b' and 1 more"
    """
    texts = [repr(str(name)) for name in names]
    shown = texts[:max_count]
    hidden = len(texts) - len(shown)
    return ", ".join(shown) + (f" and {hidden} more" if hidden else "")


def suggest_name(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a mistyped one.

    >>> suggest_name("iteration", ["iterations", "seed"])
    "Did you mean 'iterations'?"
    """
    by_folded = {option.casefold(): option for option in valid}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {format_names(by_folded.values(), max_count=40)}."


def format_list(names: Sequence[str], max_count: int = 30) -> str:
    """
    >>> format_list(["a", "b", "c"]), format_list(["a", "b", "c"], max_count=1)
    ('a, b and c', 'a and 2 more')
    """
    shown = [
        *names[:max_count],
        *([f"{len(names) - max_count} more"] if len(names) > max_count else []),
    ]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def format_count(count: int, noun: str) -> str:
    """
    >>> format_count(1, "study"), format_count(2, "study"), format_count(1200, "cell")
    ('1 study', '2 studies', '1,200 cells')
    """
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def escape_control_characters(text: str) -> str:
    r"""Spell out control characters in users' names, so that they cannot steer a terminal.

    >>> print(escape_control_characters("a\x1b[2J"))
    a\x1b[2J
    """
    controls = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}
    return text.translate(controls)


def format_table(columns: dict[str, list[str]]) -> list[str]:
    """The first column to the left, the others to the right."""
    padded = []
    for index, (header, cells) in enumerate(columns.items()):
        width = max(map(len, [header, *cells]))
        pad = str.rjust if index else str.ljust
        padded.append([pad(cell, width) for cell in (header, "-" * width, *cells)])
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
