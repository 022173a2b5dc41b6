"""Memoization by the arguments' content, since parameter sweeps repeat much work."""

from collections.abc import Callable
from hashlib import sha256
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

_caches: list[LRUCache[Any, Any]] = []


def memoize(max_size: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Cache a function of positional integers and arrays. Callers share its results."""
    _caches.append(LRUCache(max_size))
    return cached(_caches[-1], lambda *arguments: tuple(map(_hash_content, arguments)), Lock())


def clear_caches() -> None:
    for cache in _caches:
        cache.clear()


def _hash_content(value: Any) -> object:
    """Hash an integer, a dense array or a compressed sparse one."""
    if isinstance(value, int):
        return value
    parts = [value] if isinstance(value, np.ndarray) else [value.indptr, value.indices, value.data]
    return value.shape, *(sha256(np.ascontiguousarray(part).data).digest() for part in parts)
