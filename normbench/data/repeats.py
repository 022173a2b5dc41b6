"""Finding samples that are not independent: copies, and repeated samples of one subject."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Indices, Table
from normbench.data.values import list_entries, to_dense, transpose_values
from normbench.errors import InputError, collect_notices, log_notice
from normbench.formatting import format_list, format_names

_SUBJECT_COLUMN = re.compile(
    r"(host)?(subject|patient|participant|individual|person|volunteer|mouse|animal)"
    r"(id|name|number|no|code)?|(host|donor)id|donor|subj(id)?"
)
_MIN_PURITY = 0.8
_MAX_CHANCE_RATE = 0.4  # above it, the groups are a few categories, such as disease subtypes
_MIN_EXCESS_RATE = 0.25
_MIN_LOG_ODDS = np.log(1e4)
_MAX_QUERIES, _MAX_TAXA = 400, 1000


def find_subject_column(dataset: Dataset, across_studies: bool) -> tuple[str, str] | None:
    """Return a metadata column that identifies repeated subjects, and the evidence for it.

    Either the column is named like a subject id and repeats a value, or its groups have one
    outcome each and a sample's nearest neighbour is in its group far more often than by chance.
    """
    metadata, samples = dataset.metadata, dataset.table.samples
    if metadata is None:
        return None
    get_profiles = cache(lambda: _compute_profiles(dataset.table))
    strata = _encode_strata(dataset)
    matches = []
    for column in metadata.columns:
        with collect_notices():  # on the spelling of columns that the user did not ask for
            values = np.array(metadata.get_values(column, samples, missing_ok=True))
        is_named = _SUBJECT_COLUMN.fullmatch(re.sub(r"[\W_]+", "", column.casefold()))
        groups = _encode_labels(values, None if is_named and across_studies else dataset.studies)
        sizes = np.where(values == "", 0, np.bincount(groups)[groups])
        if is_named and sizes.max() > 1:
            return column, f"{str(values[sizes.argmax()])!r} has {sizes.max()}"
        queries = _select_queries(dataset, groups, sizes, strata)
        if len(queries) and (match := _test_neighbours(get_profiles(), queries, groups, strata)):
            matches.append((match[0] - match[1], groups.max(), column, match))
    if not matches:
        return None
    *_, column, (observed, expected) = max(matches)
    return column, (
        f"its groups have one outcome each, and the most similar profile is from the same group "
        f"for {observed:.0%} of their samples, against {expected:.0%} by chance"
    )


def _encode_labels(*columns: Any) -> Indices:
    """One code for each distinct combination of these columns' values; None is skipped."""
    codes: dict[object, int] = {}
    rows = zip(*(np.asarray(item).tolist() for item in columns if item is not None), strict=True)
    return np.array([codes.setdefault(row, len(codes)) for row in rows])


def _encode_strata(dataset: Dataset) -> Indices:
    """Samples of one study, batch and class resemble each other without being one subject."""
    classes = dataset.outcome.values if dataset.outcome and dataset.outcome.levels else None
    return _encode_labels(dataset.study_labels, dataset.batches, classes)


def _select_queries(dataset: Dataset, groups: Indices, sizes: Indices, strata: Indices) -> Indices:
    """The samples with a group member in their stratum; none unless groups have one outcome."""
    repeated = sizes > 1
    if dataset.outcome and repeated.any():
        cells = _encode_labels(groups, dataset.outcome.values)
        if (np.bincount(cells)[cells] == sizes)[repeated].mean() < _MIN_PURITY:
            return np.empty(0, np.intp)
    cells = _encode_labels(groups, strata)
    cell_sizes = np.bincount(cells)[cells]
    queries = np.flatnonzero(
        repeated & (cell_sizes > 1) & (cell_sizes < np.bincount(strata)[strata])
    )
    return queries[:: max(1, -(-len(queries) // _MAX_QUERIES))]


def _compute_profiles(table: Table) -> Floats:
    """Samples x taxa: centred log abundances of the most prevalent taxa, with unit norm."""
    rows = np.argsort(-table.occurrences, kind="stable")[:_MAX_TAXA]
    logs = np.log1p(1e4 * to_dense(table.matrix[rows]) / np.maximum(table.totals, 1e-300)).T
    logs -= logs.mean(axis=0)
    return logs / np.maximum(np.linalg.norm(logs, axis=1, keepdims=True), 1e-300)


def _test_neighbours(
    profiles: Floats, queries: Indices, groups: Indices, strata: Indices
) -> tuple[float, float] | None:
    """The observed and the chance rate of nearest neighbours in the same group, if they differ."""
    eligible = strata[queries, None] == strata
    eligible[np.arange(len(queries)), queries] = False
    same_group = eligible & (groups[queries, None] == groups)
    nearest = np.where(eligible, profiles[queries] @ profiles.T, -np.inf).argmax(axis=1)
    observed = float((groups[nearest] == groups[queries]).mean())
    expected = float((same_group.sum(axis=1) / eligible.sum(axis=1)).mean())
    if expected > _MAX_CHANCE_RATE or observed < max(2 * expected, expected + _MIN_EXCESS_RATE):
        return None
    # Chernoff's bound on the binomial tail. Neighbours are often mutual, so half of them count.
    divergence = observed * np.log(observed / expected)
    divergence += (1 - observed) * np.log(max(1 - observed, 1e-300) / (1 - expected))
    return (observed, expected) if len(queries) / 2 * divergence > _MIN_LOG_ODDS else None


def resolve_identical_samples(dataset: Dataset, drop: bool) -> Dataset:
    """Refuse copies of a sample under different subjects or, with `drop`, keep one of each.

    If the copies disagree on the outcome, it is unknown, and none of them is kept.
    """
    table, subjects = dataset.table, dataset.subject_ids
    copies = [
        group for group in _group_copies(table) if len({subjects[index] for index in group}) > 1
    ]
    if not copies:
        return dataset
    names = [" = ".join(repr(table.samples[index]) for index in group) for group in copies]
    if not drop:
        raise InputError(
            f"{table.name}: samples of different subjects have identical counts: "
            f"{format_list(names, max_count=10)}.\nA model would be tested on its own training "
            "samples. Pass `drop_identical` to keep one of each, or give them one `subject`."
        )
    keep = np.ones(len(table.samples), dtype=bool)
    for group in copies:
        is_conflict = dataset.outcome is not None and np.ptp(dataset.outcome.values[group]) > 0
        keep[group if is_conflict else group[1:]] = False
    log_notice(
        f"Left out {(~keep).sum()} samples with the counts of another (every copy, where their "
        f"outcomes differ): {format_names(np.array(table.samples)[~keep], max_count=None)}."
    )
    return dataset.take_samples(keep)


def _group_copies(table: Table) -> list[Sequence[int]]:
    """Groups of equal columns, other than those so sparse that they may agree by chance."""
    groups: dict[bytes, list[int]] = defaultdict(list)
    entries, ends = list_entries(transpose_values(table.matrix))[1:], table.richness.cumsum()[:-1]
    for index, (rows, values) in enumerate(zip(*(np.split(a, ends) for a in entries), strict=True)):
        if (values == np.floor(values)).all():
            # Two Poisson counts with mean c agree with probability about 1 / sqrt(4 pi c).
            log_odds = np.log(4 * np.pi * values).sum() / 2 - 2 * np.log(len(table.samples))
        else:
            log_odds = np.inf
        if len(values) > 2 and log_odds > _MIN_LOG_ODDS:
            groups[rows.tobytes() + values.tobytes()].append(index)
    return [group for group in groups.values() if len(group) > 1]
