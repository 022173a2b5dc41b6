"""A sorting network that orders every column of a table at once, without a branch on the data."""

from typing import Any

import numpy as np

from normbench.models.forest.simd import (
    inline_kernel,
    load_vector,
    make_zeros,
    select_lanes,
    store_vector,
)

PADDING_ROWS = 8  # `sort_columns` overwrites this many rows after the end
_MAX_OFFSET = np.iinfo(np.intp).max


@inline_kernel
def _sort_pair(a: Any, b: Any) -> Any:
    return select_lanes(a > b, a, b), select_lanes(a > b, b, a)


@inline_kernel
def _merge_four(a: Any, b: Any, c: Any, d: Any) -> Any:
    (a, c), (b, d) = _sort_pair(a, c), _sort_pair(b, d)
    return _sort_pair(a, b) + _sort_pair(c, d)


@inline_kernel
def _sort_four(four: Any) -> Any:
    (a, b), (c, d) = _sort_pair(four[0], four[1]), _sort_pair(four[2], four[3])
    (a, c), (b, d) = _sort_pair(a, c), _sort_pair(b, d)
    b, c = _sort_pair(b, c)
    return a, b, c, d


@inline_kernel
def _merge_eight(upper: Any, lower: Any, mirror: bool) -> Any:
    """Three stages of a bitonic merge, in registers."""
    if mirror:
        (a, b, c, d), (e, f, g, h) = _mirror_four(upper, lower)
    else:
        (a, e), (b, f), (c, g), (d, h) = _sort_pairs(upper, lower)
    return _merge_four(a, b, c, d), _merge_four(e, f, g, h)


@inline_kernel
def _load_four(rows: Any, first: int, stride: int, end: int, lanes: int) -> Any:
    """Row `end` is a sentinel of zeros, which sort last; larger offsets are clamped to it."""
    return (
        load_vector(rows, min(first, end), lanes),
        load_vector(rows, min(first + stride, end), lanes),
        load_vector(rows, min(first + 2 * stride, end), lanes),
        load_vector(rows, min(first + 3 * stride, end), lanes),
    )


@inline_kernel
def _store_four(rows: Any, first: int, stride: int, end: int, four: Any) -> None:
    store_vector(rows, min(first, end), four[0])
    store_vector(rows, min(first + stride, end), four[1])
    store_vector(rows, min(first + 2 * stride, end), four[2])
    store_vector(rows, min(first + 3 * stride, end), four[3])


@inline_kernel
def _merge_rows(
    rows: Any, upper: int, lower: int, stride: int, end: int, mirror: bool, lanes: int
) -> None:
    high, low = _merge_eight(
        _load_four(rows, upper, stride, end, lanes),
        _load_four(rows, lower, stride, end, lanes),
        mirror,
    )
    _store_four(rows, upper, stride, end, high)
    _store_four(rows, lower, stride, end, low)


@inline_kernel
def _merge_pass(rows: Any, end: int, block: int, mirror: bool, lanes: int) -> None:
    """Leaves each eighth of every block no smaller than the next."""
    stride = block >> 3
    start = 0
    while start + (block >> 1 if mirror else 0) < end:
        for offset in range(0, min(stride, end - start), lanes):
            upper = start + offset
            lower = start + 4 * stride + (stride - lanes - offset if mirror else offset)
            if lower + 3 * stride < end:  # the compiler removes the clamping from this call
                _merge_rows(rows, upper, lower, stride, np.intp(_MAX_OFFSET), mirror, lanes)
            else:
                _merge_rows(rows, upper, lower, stride, end, mirror, lanes)
        start += block


@inline_kernel
def _sort_eight(rows: Any, first: int, lanes: int) -> Any:
    upper = _load_four(rows, first, lanes, np.intp(_MAX_OFFSET), lanes)
    lower = _load_four(rows, first + 4 * lanes, lanes, np.intp(_MAX_OFFSET), lanes)
    (a, b, c, d), (e, f, g, h) = _sort_four(upper), _sort_four(lower)
    (a, e), (b, f), (c, g), (d, h) = _sort_pairs((a, b, c, d), (e, f, g, h))
    (c, e), (d, f) = _sort_pair(c, e), _sort_pair(d, f)
    (b, c), (d, e), (f, g) = _sort_pair(b, c), _sort_pair(d, e), _sort_pair(f, g)
    return (a, b, c, d), (e, f, g, h)


@inline_kernel
def _store_eight(rows: Any, first: int, eight: Any, lanes: int) -> None:
    _store_four(rows, first, lanes, np.intp(_MAX_OFFSET), eight[0])
    _store_four(rows, first + 4 * lanes, lanes, np.intp(_MAX_OFFSET), eight[1])


@inline_kernel
def _mirror_four(upper: Any, lower: Any) -> Any:
    (a, h), (b, g), (c, f), (d, e) = _sort_pairs(upper, (lower[3], lower[2], lower[1], lower[0]))
    return (a, b, c, d), (e, f, g, h)


@inline_kernel
def _sort_pairs(upper: Any, lower: Any) -> Any:
    return (
        _sort_pair(upper[0], lower[0]),
        _sort_pair(upper[1], lower[1]),
        _sort_pair(upper[2], lower[2]),
        _sort_pair(upper[3], lower[3]),
    )


@inline_kernel
def sort_columns(rows: Any, end: int, lanes: int) -> None:
    """Batcher's bitonic sort, largest first. Offsets count elements, `lanes` per row."""
    eight = 8 * lanes
    for row in range(PADDING_ROWS):
        store_vector(rows, end + row * lanes, make_zeros(rows, lanes))
    for first in range(0, end, 2 * eight):
        upper = _sort_eight(rows, first, lanes)
        if first + eight < end:
            lower = _sort_eight(rows, first + eight, lanes)
            (a, d), (b, c) = _mirror_four(upper[0], lower[1]), _mirror_four(upper[1], lower[0])
            _store_eight(rows, first + eight, _merge_eight(c, d, np.bool_(False)), lanes)
            upper = _merge_eight(a, b, np.bool_(False))
        _store_eight(rows, first, upper, lanes)
    size = 2 * eight
    while size < end:
        size *= 2
        _merge_pass(rows, end, size, np.bool_(True), lanes)
        block = size >> 3
        while block > lanes:
            _merge_pass(rows, end, max(block, eight), np.bool_(False), lanes)
            block >>= 3
