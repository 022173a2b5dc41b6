"""Limits on the size of a file that is read."""

from normbench.data.memory import check_memory, check_table_memory, format_size
from normbench.errors import InputError

__all__ = ["check_file_memory", "check_memory", "check_table_memory", "check_unpacked_size"]

MAX_UNPACKED_BYTES = 8 * 10**9


def check_file_memory(name: str, size: float) -> None:
    """Check for the bytes, their text and the cells cut from it."""
    check_memory(name, f"reading {format_size(size)}", 3 * size)


def check_unpacked_size(name: str, size: float) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name}: this archive unpacks to about {format_size(size)}, and the limit is "
            f"{format_size(MAX_UNPACKED_BYTES)}.\nIf it really holds a table, unpack it yourself."
        )
    check_file_memory(name, size)
