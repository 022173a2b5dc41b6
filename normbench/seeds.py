"""Random streams that depend only on the seed, a purpose string and their inputs."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def _to_canonical(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return _to_canonical(value.tolist())
    if isinstance(value, float) and value.is_integer():
        return int(value)  # 0 and 0.0 are one value
    if isinstance(value, Mapping):
        return {str(key): _to_canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_canonical(item) for item in value]
    return value


def compute_digest(*identity: Any) -> str:
    """A hash of plain values that is the same in every process and on every machine.

    >>> compute_digest({"ep": 0}) == compute_digest({"ep": 0.0})
    True
    """
    text = json.dumps(_to_canonical(identity), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def derive_seed(seed: int, purpose: str, *identity: Any) -> int:
    """A 63-bit seed for one purpose; `identity` holds only what determines its input."""
    return int(compute_digest(seed, purpose, *identity)[:16], 16) >> 1


def make_generator(seed: int, purpose: str, *identity: Any) -> np.random.Generator:
    """The random stream of `derive_seed`."""
    return np.random.default_rng(derive_seed(seed, purpose, *identity))
