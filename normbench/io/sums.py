"""Rows and columns that are computed from the others, recognized by their values."""

import re
from collections.abc import Collection, Sequence
from itertools import product, takewhile

import numpy as np

from normbench.data.values import (
    Mask,
    Values,
    compute_maxima,
    count_nonzero,
    get_stored,
    sum_rows,
    to_dense,
)
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.io.axes import Features
from normbench.io.headings import TOTALS, normalize_heading
from normbench.io.lineages import LEVELS, Lineage, locate_rank, parse_level, split_lineage
from normbench.io.matrix import Matrix
from normbench.io.taxa import is_taxon_id

_MIN_DIGITS = 8
"""This many digits must agree before a sum is not attributed to chance."""
_MAX_SUMMARY_COUNT = 4
_SPACED_COLUMN_COUNT = 64
_SUMMARY_NAME = re.compile(r"sum|total|mean|average", re.IGNORECASE)
_METAPHLAN_CLADE = re.compile(r"[kd]__[^|;]*\|[a-z]__.*", re.IGNORECASE)


@np.errstate(all="ignore")
def drop_summaries(matrix: Matrix, sample_ids: Collection[str]) -> Matrix:
    """Drop the rows and columns that hold totals, means, standard deviations or prevalences."""
    keep = ~_find_summaries(matrix, (), "row")
    matrix = matrix.filter_rows(keep.tolist(), "rows that summarize the others")
    keep = ~_find_summaries(matrix.transpose_axes(), sample_ids, "column")
    return matrix.filter_columns(keep.tolist(), "columns that summarize the others")


def _find_summaries(matrix: Matrix, sample_ids: Collection[str], axis_name: str) -> Mask:
    names, values, features = matrix.rows, matrix.values, Features(matrix.rows)

    def is_candidate(index: int) -> bool:
        name = names[index]
        return not (name in sample_ids or is_taxon_id(name) or features.is_in_series(index))

    # A few columns with large values screen each hypothesis, and all columns confirm it.
    spaced = values[:, :: 1 + values.shape[1] // _SPACED_COLUMN_COUNT]
    sampled = to_dense(spaced[:, np.argsort(spaced.sum(axis=0))[-4:]])
    top, bottom = (
        [*takewhile(is_candidate, range(len(names))[::step][:_MAX_SUMMARY_COUNT])]
        for step in (1, -1)
    )
    sizes = product(range(len(top) + 1), range(len(bottom) + 1))
    hypotheses = [sorted({*top[:first], *bottom[:last]}) for first, last in sizes]
    hypotheses.append([*filter(is_candidate, [int(sampled.sum(axis=1).argmax())])])
    is_summary = np.zeros(len(names), dtype=bool)
    for indices in sorted(filter(None, hypotheses), key=len, reverse=True):
        min_digits = 2 if any(_SUMMARY_NAME.search(names[i]) for i in indices) else _MIN_DIGITS
        if _count_digits(sampled, indices) >= 0 and _count_digits(values, indices) >= min_digits:
            is_summary[indices] = True
            break

    is_named = np.array([normalize_heading(n) in TOTALS and n not in sample_ids for n in names])
    if (is_named & ~is_summary).any() and not is_named.all():
        # A total stays above the sum when some of the rows that it counted were deleted since.
        floor = 0.99 * sum_rows(values, ~(is_named | is_summary))
        for index in np.flatnonzero(is_named & ~is_summary).tolist():
            is_summary[index] = (to_dense(values[[index]]) >= floor).all()
            if not is_summary[index]:
                log_notice(
                    f"{matrix.name}: kept the {axis_name} {names[index]!r}, which is not the sum "
                    "of the others."
                )
    return is_summary


def _count_digits(values: Values, indices: Sequence[int]) -> float:
    """Count the digits in which the best of these rows equals a statistic of the other rows.

    The result is -1 unless each of them equals one.
    """
    others = values[np.delete(np.arange(values.shape[0]), indices)]
    if (count := others.shape[0]) < 2:
        return -1
    totals, prevalences = others.sum(axis=0), count_nonzero(others, axis=0)
    variances = ((others * others).sum(axis=0) - totals**2 / count).clip(0) / (count - 1)
    statistics = (totals, totals / count, prevalences, np.sqrt(variances))
    digits = []
    for row in to_dense(values[list(indices)]):
        unit = next((10.0**-n for n in range(9) if (row.round(n) == row).all()), 1e-9)
        tolerance = 0.501 * unit + (1e-4 * np.abs(row) if unit < 1 else 0)
        if not any((np.abs(row - statistic) <= tolerance).all() for statistic in statistics):
            return -1
        # A value that also equals its largest term, or repeats another value, is no evidence.
        is_derived = (prevalences > 1) & (np.abs(compute_maxima(others, axis=0) - row) > tolerance)
        digits.append(np.log10(1 + np.unique(np.abs(row[is_derived])) / unit).clip(max=4).sum())
    # Among multiples of one profile, one is often the sum or the mean of others.
    return 0 if (values.shape[1] > 1 and _is_rank_one(others)) or not min(digits) else max(digits)


def _is_rank_one(values: Values) -> bool:
    rows, columns = (np.flatnonzero(count_nonzero(values, axis)) for axis in (1, 0))
    if np.count_nonzero(get_stored(values)) < len(rows) * len(columns):
        return False
    block = to_dense(values[rows][:, columns])
    return np.allclose(block * block.sum(), np.outer(block.sum(axis=1), block.sum(axis=0)))


def select_rank(matrix: Matrix, level: str | None) -> Matrix:
    """Keep one rank of a table whose rows include their descendants, as a profiler's do."""
    has_lineage_ids = any(";" in row or "|" in row for row in matrix.rows)
    if not (has_lineage_ids or matrix.taxonomy or level):
        return matrix
    lineages = [
        split_lineage(row) if has_lineage_ids else matrix.taxonomy.get(row, (row,))
        for row in matrix.rows
    ]
    is_cumulative, is_subtotal = _find_subtotals(matrix, lineages, has_lineage_ids)
    if level is None and not is_cumulative:
        return matrix.filter_rows((~is_subtotal).tolist(), "sums of their descendants")

    def mark_rows(rank: str) -> list[bool]:
        indices = locate_rank(matrix.name, lineages, rank)
        return [indices.get(lineage) == len(lineage) - 1 for lineage in lineages]

    present = (rank for rank in LEVELS[-2::-1] if any(mark_rows(rank)))
    rank = parse_level(level, "level") if level else next(present, "species")
    keep = mark_rows(rank)
    if not is_cumulative:
        indices = locate_rank(matrix.name, lineages, rank)
        if not any(keep) or any(index < len(lineage) - 1 for lineage, index in indices.items()):
            raise InputError(
                f"{matrix.name}: `level` selects rows from a profile of all ranks, and this table "
                f"has no rows that sum a {rank}. Its ids are like {matrix.rows[0]!r}."
            )
    if not any(keep):
        raise InputError(
            f"{matrix.name}: no row is of rank {rank}. "
            f"Set `level` to one of {format_names(present)}."
        )
    return matrix.filter_rows(keep, f"{keep.count(False)} rows of other ranks than {rank}")


def _find_subtotals(
    matrix: Matrix, lineages: Sequence[Lineage], has_lineage_ids: bool
) -> tuple[bool, Mask]:
    """Return whether all ancestors include their descendants, and which rows are exact sums."""
    values, is_subtotal = matrix.values, np.zeros(len(lineages), dtype=bool)
    rows = {lineage: index for index, lineage in enumerate(lineages)}
    if len(rows) < 0.9 * len(lineages):  # ASVs share their lineages
        return False, is_subtotal
    children: dict[int, list[int]] = {}
    for index, lineage in enumerate(lineages):
        ancestors = (lineage[:depth] for depth in range(len(lineage) - 1, 0, -1))
        if ancestor := next(filter(rows.__contains__, ancestors), None):
            children.setdefault(rows[ancestor], []).append(index)
    if not children:
        return False, is_subtotal
    stored = get_stored(values)
    unit = 0 if (stored == stored.round()).all() else min(stored[stored > 0].min(initial=1), 0.01)
    exact_digits, excess_count, cell_count = [], 0, 0
    for parent, indices in children.items():
        own, total = values[[parent]].sum(axis=0), values[indices].sum(axis=0)
        tolerance = 1e-3 * own + unit * (len(indices) + 1) / 2
        excess_count += bool((total > 1.01 * own + tolerance).any())
        cell_count += int(np.count_nonzero(total))
        if total.any() and (np.abs(total - own) <= tolerance).all():
            exact_digits.append(np.log10(1 + np.abs(own) / (unit or 1)).clip(max=3).sum())
            is_subtotal[parent] = exact_digits[-1] >= _MIN_DIGITS
    is_exact = 2 * len(exact_digits) > len(children) and sum(exact_digits) >= 3
    # Reads that stop at an ancestor, or filtered descendants, leave it above the sum.
    is_bounded = (
        has_lineage_ids
        and excess_count <= 0.1 * len(children)
        and (
            (len(children) >= 3 and (cell_count >= 20 or sum(exact_digits) >= 3))
            or any(map(_METAPHLAN_CLADE.fullmatch, matrix.rows))
        )
    )
    return is_exact or is_bounded or _has_equal_rank_totals(values, lineages), is_subtotal


def _has_equal_rank_totals(values: Values, lineages: Sequence[Lineage]) -> bool:
    """Whether each rank was rescaled to one total, so that children need not sum to a parent."""
    depths = np.array([len(lineage) for lineage in lineages])
    totals = np.array([sum_rows(values, depths == depth) for depth in np.unique(depths)])
    return len(totals) > 2 and bool(totals.any()) and np.allclose(totals, totals[0], rtol=2e-3)
