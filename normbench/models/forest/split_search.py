"""The best split of each column in a table of keys, whose rows are a node's samples."""

from typing import Any

import numpy as np

from normbench.models.forest.keys import WEIGHT, WEIGHT_BITS, get_tag_mask, has_wide_tags
from normbench.models.forest.simd import (
    MAX_LANES,
    convert_vector,
    has_true_lane,
    inline_kernel,
    internal_kernel,
    load_vector,
    make_zeros,
    select_lanes,
    store_vector,
    to_floats,
)
from normbench.models.forest.sorting import sort_columns

CANNOT_SPLIT = -1.0


@inline_kernel
def _accumulate_classes(
    class_weights: Any, label: Any, count: Any, right: Any, weight: int, lanes: int
) -> Any:
    """Move one row to the right side, and return (sW - Sw)^2 summed over the classes.

    The terms sW - Sw add up to 0, so the node's last class needs no running sum.
    """
    squares = excess_sum = make_zeros(class_weights, lanes)
    remaining = np.float32(weight)
    for index in range(len(class_weights)):
        total, offset = class_weights[index, MAX_LANES], index * class_weights.shape[1]
        if total == remaining:
            break
        if total:
            right_sum = load_vector(class_weights, offset, lanes)
            right_sum = select_lanes(label == index << WEIGHT_BITS, right_sum + count, right_sum)
            store_vector(class_weights, offset, right_sum)
            excess = right_sum * weight - right * total
            squares, excess_sum = squares + excess * excess, excess_sum + excess
            remaining -= total
    return squares + excess_sum * excess_sum


@internal_kernel
def find_best_splits(
    rows: Any,
    unsorted_end: int,
    weight: int,
    total: int,
    class_weights: Any,
    gains: Any,
    cuts: Any,
    first: int,
    lanes: int,
) -> None:
    """Each column's best split, written to `gains` and `cuts` from `first` on.

    `unsorted_end` is the end offset of `rows`, or -1 if they are already sorted.

    With a weight w of W, and a label sum s of S, on the right, the sum of squares decreases by
    (sW - Sw)^2 / (w (W - w)) / W. On 0/1 labels that is the Gini criterion; for several classes
    it is summed over their indicators. Samples of the lowest rank are never on the right, so
    `rows` may omit them.
    """
    if unsorted_end >= 0:
        sort_columns(rows, unsorted_end, lanes)
    right = right_sum = zeros = make_zeros(gains, lanes)
    if class_weights is not None:
        for index in range(len(class_weights)):
            store_vector(class_weights, index * class_weights.shape[1], zeros)
    tag_mask = get_tag_mask(rows)
    all_weight, best = zeros + weight, zeros + CANNOT_SPLIT
    # Keys as wide as the floats, since converting masks between two widths is slow.
    key = cut = convert_vector(load_vector(rows, 0, lanes), cuts)
    position = 0
    while has_true_lane(load_vector(rows, position, lanes) & ~tag_mask > 0):
        position += lanes
        below = convert_vector(load_vector(rows, position, lanes), cuts)
        count, label = to_floats(key & WEIGHT), key & (tag_mask - WEIGHT)
        right = right + count
        if class_weights is not None:
            squares = _accumulate_classes(class_weights, label, count, right, weight, lanes)
        else:
            if has_wide_tags(rows):
                right_sum = right_sum + count * to_floats(label)
            else:
                right_sum = right_sum + select_lanes(label > 0, count, 0)
            excess = right_sum * all_weight - right * total
            squares = excess * excess
        is_cut = key > (below | tag_mask)
        if has_wide_tags(rows):  # with nothing on the left, rounding can leave `squares` above 0
            is_cut = is_cut & (all_weight > right)
        gain = select_lanes(is_cut, squares, np.nan) / (right * (all_weight - right))  # or 0 / 0
        best, cut = select_lanes(gain > best, gain, best), select_lanes(gain > best, key, cut)
        key = below
    store_vector(gains, first, best)
    store_vector(cuts, first, cut)
