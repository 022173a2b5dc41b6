"""The compiled kernel that builds trees, depth first."""

from typing import Any

import numpy as np

from normbench.compiled import compile_kernel
from normbench.models.forest.candidates import (
    TaxonKeys,
    Workspace,
    draw_integer,
    get_layout,
    select_among_all,
    select_among_drawn,
)
from normbench.models.forest.keys import (
    MAX_LABEL,
    WEIGHT,
    WEIGHT_BITS,
    get_sample,
    get_tag_bits,
    has_wide_tags,
)
from normbench.models.forest.simd import MAX_LANES, inline_kernel


@inline_kernel
def _partition_members(
    matrix: TaxonKeys, taxon: int, cut: int, members: Any, workspace: Workspace
) -> tuple[int, int]:
    """Move members below the rank `cut` to the front; return their count and highest rank."""
    ranks, taxon_stride, sample_stride = get_layout(matrix, len(members))
    ranks, scratch = ranks.flat, workspace.scratch
    left, highest = 0, np.uint64(0)
    for index in range(len(members)):
        member = members[index]
        sample = np.intp(get_sample(workspace.rows, member))
        excess = np.intp(ranks[np.uintp(taxon * taxon_stride + sample * sample_stride)]) - cut
        members[np.uintp(left)] = scratch[np.uintp(index - left)] = member
        left -= excess >> 63
        highest = max(highest, np.uint64(excess))  # negative ones wrap to the top
    for index in range(len(members) - left):
        members[np.uintp(left + index)] = scratch[index]
    return left, np.intp(highest) + cut


@inline_kernel
def _sum_weights(members: Any) -> tuple[int, int]:
    """The weight of all members, and (for narrow tags) that of the cases."""
    weight = cases = 0
    for index in range(len(members)):
        count = members[index] & WEIGHT
        weight += count
        cases += count & -(members[index] >> WEIGHT_BITS & 1)
    return weight, cases


@inline_kernel
def _initialize_root(bag: Any, targets: Any, keys: Any, members: Any) -> tuple[int, int, int]:
    """Fill the root's `members`; return their count, weight and (for narrow tags) cases."""
    size = 0
    for sample in range(len(bag)):
        count, is_case = np.intp(bag[sample]), (targets[sample] > 0) & (not has_wide_tags(keys))
        member = sample << get_tag_bits(keys) | is_case << WEIGHT_BITS
        while count > WEIGHT:  # exceeds the tag's weight bits
            members[size] = member | WEIGHT
            size += 1
            count -= WEIGHT
        members[np.uintp(size)] = member | count
        size += count > 0
    weight, cases = _sum_weights(members[:size])
    return size, weight, cases


@inline_kernel
def _label_members(keys: Any, members: Any, targets: Any, class_weights: Any) -> tuple[int, float]:
    """Write the labels of wide tags; return their weighted sum, and the target units per label.

    A continuous target is quantized over the node's own range, so the precision increases with
    depth. The unit is 0 if the node is pure.
    """
    low, high = np.inf, -np.inf
    for member in members:
        target = targets[get_sample(keys, member)]
        low, high = min(low, target), max(high, target)
    if class_weights is not None:
        class_weights[:, MAX_LANES] = 0
    total, span = 0, high - low if high > low else 1.0
    for index, member in enumerate(members):
        sample, count = member >> get_tag_bits(keys), member & WEIGHT
        if class_weights is None:
            label = np.intp((targets[np.uintp(sample)] - low) / span * MAX_LABEL + 0.5)
        else:
            label = np.intp(targets[np.uintp(sample)])
            class_weights[label, MAX_LANES] += count
        members[index] = sample << get_tag_bits(keys) | label << WEIGHT_BITS | count
        total += count * (label << WEIGHT_BITS)
    unit = span / (MAX_LABEL << WEIGHT_BITS) if class_weights is None else 1.0
    return total, unit * (high > low)


@inline_kernel
def _push_node(
    stack: Any, depth: int, start: int, stop: int, weight: int, cases: int, link: int
) -> int:
    for field, value in enumerate((start, stop, weight, cases, link)):
        stack[depth, field] = value
    return depth + 1


@inline_kernel
def _classify_leaf(weight: int, cases: int, state: Any) -> int:
    """The majority of two classes; a tie is broken at random."""
    is_case = draw_integer(state, np.intp(2)) == 1 if 2 * cases == weight else 2 * cases > weight
    return np.intp(is_case)


@inline_kernel
def _make_wide_leaf(
    keys: Any,
    members: Any,
    targets: Any,
    class_weights: Any,
    state: Any,
    leaf_values: Any,
    next_leaf: int,
) -> int:
    """The majority class, with ties broken at random, or `next_leaf` set to the mean target."""
    if class_weights is None:
        mean, weight = 0.0, 0
        for member in members:  # a running mean is exact for equal targets
            weight += member & WEIGHT
            mean += (targets[get_sample(keys, member)] - mean) * ((member & WEIGHT) / weight)
        leaf_values[next_leaf] = mean
        return next_leaf
    else:
        majority, tie_count = 0, 1
        for index in range(1, len(class_weights)):
            margin = class_weights[index, MAX_LANES] - class_weights[majority, MAX_LANES]
            tie_count = 1 if margin > 0 else tie_count + (margin == 0)
            if margin >= 0 and draw_integer(state, tie_count) == 0:
                majority = index
        return majority


@compile_kernel(_nrt=False)
def build_trees(
    matrix: TaxonKeys,
    targets: Any,
    bags: Any,
    mtry: int,
    score_all: bool,
    workspace: Workspace,
    splits: Any,
    links: Any,
    leaf_values: Any,
) -> int:
    """Build one tree per bag (see `TreeStructures`), and return the number of splits."""
    split_count, leaf_count, keys = 0, 0, workspace.rows
    stack, state, class_weights = workspace.stack, workspace.state, workspace.class_weights
    for tree in range(len(bags)):
        size, weight, cases = _initialize_root(bags[tree], targets, keys, workspace.members)
        depth = _push_node(stack, np.intp(0), np.intp(0), size, weight, cases, tree)
        while depth:
            depth -= 1
            node = stack[depth]
            start, stop, weight, cases, link = node[0], node[1], node[2], node[3], node[4]
            members = workspace.members[start:stop]
            if has_wide_tags(keys):
                total, unit = _label_members(keys, members, targets, class_weights)
            else:
                total, unit = cases, np.float64(0 < cases < weight)
            if unit == 0:
                taxon, cut, gain = -1, 0, 0.0
            elif score_all:
                taxon, cut, gain = select_among_all(matrix, mtry, members, weight, total, workspace)
            else:
                taxon, cut, gain = select_among_drawn(
                    matrix, mtry, members, weight, total, workspace
                )
            if taxon < 0:
                if has_wide_tags(keys):
                    leaf = _make_wide_leaf(
                        keys, members, targets, class_weights, state, leaf_values, leaf_count
                    )
                else:
                    leaf = _classify_leaf(weight, cases, state)
                links[link] = -1 - leaf
                leaf_count += 1
                continue
            cut >>= get_tag_bits(keys)
            size, highest = _partition_members(matrix, taxon, np.intp(cut), members, workspace)
            if 2 * size < len(members):
                left, left_cases = _sum_weights(members[:size])
            else:
                right, right_cases = _sum_weights(members[size:])
                left, left_cases = weight - right, cases - right_cases
            workspace.impurity_decreases[taxon] += gain * unit**2 / weight
            splits[split_count, 0] = taxon
            splits[split_count, 1] = highest
            splits[split_count, 2] = cut
            links[link], link, middle = split_count, len(bags) + 2 * split_count, start + size
            split_count += 1
            depth = _push_node(
                stack, depth, middle, stop, weight - left, cases - left_cases, link + 1
            )
            depth = _push_node(stack, depth, start, middle, left, left_cases, link)
    return split_count
