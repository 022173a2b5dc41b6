"""The integers that the tree kernels sort.

A *key* is a sample's rank in a taxon, then a *tag* of its label and three bits for its bootstrap
weight. A node's *members* are sample indices with the same tag. For two classes the label has one
bit, and keys are unsigned. Otherwise the tag is *wide* and keys are signed: the label has 2 bits
in int16, and 16 in larger keys. The dtype therefore selects the outcome's branches at compile time.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from normbench.models.forest.simd import inline_kernel

WEIGHT_BITS, WEIGHT = 3, 0b111
MAX_LABEL = 2**16 - 1
_LABEL_BITS = {"uint16": 1, "uint32": 1, "int16": 2, "int32": 16, "int64": 16}
_MAX_SHORT_KEY_SAMPLES = 2**12  # the rank bits beside a tag in uint16 and in int32
_MAX_INT16_SAMPLES, _MAX_INT16_CLASSES = 2**10, 4


def choose_key_dtype(sample_count: int, class_count: int) -> Any:
    """The narrowest key that holds a rank and a tag, since sorting time grows with the width."""
    if 2 < class_count <= _MAX_INT16_CLASSES and sample_count <= _MAX_INT16_SAMPLES:
        return np.int16
    dtypes = (np.uint16, np.uint32) if class_count == 2 else (np.int32, np.int64)
    return dtypes[sample_count > _MAX_SHORT_KEY_SAMPLES]


def get_tag_bits(keys: Any) -> int:
    return WEIGHT_BITS + _LABEL_BITS[str(keys.dtype)]


@overload(get_tag_bits, jit_options={"forceinline": True})
def _overload_tag_bits(keys):  # type: ignore[no-untyped-def]  # numba compares the signatures
    bit_count = get_tag_bits(keys)
    return lambda keys: bit_count


@inline_kernel
def get_tag_mask(keys: Any) -> int:
    return (1 << get_tag_bits(keys)) - 1


@inline_kernel
def has_wide_tags(keys: Any) -> bool:
    return get_tag_bits(keys) > WEIGHT_BITS + 1


@inline_kernel
def get_sample(keys: Any, member: int) -> Any:
    """Unsigned, so that indexing needs no check for a negative index."""
    return np.uintp(member >> get_tag_bits(keys))
