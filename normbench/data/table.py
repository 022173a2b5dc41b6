"""Counts with their taxon and sample ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from normbench.data.memory import check_dense_memory, check_table_memory
from normbench.data.values import (
    Floats,
    Indices,
    Mask,
    Values,
    count_nonzero,
    get_stored,
    is_sparse,
    join_columns,
    prefers_sparse,
    reindex_rows,
    take_columns,
    take_rows,
    to_dense,
)
from normbench.errors import InputError
from normbench.formatting import format_names

Selection = Indices | Mask | Sequence[int]


@dataclass(frozen=True, eq=False)
class Table:
    """A float64 matrix with taxa in rows and samples in columns. Never mutated."""

    matrix: Values
    """Dense or sparse. Everything but `values` keeps a sparse one sparse."""
    taxa: tuple[str, ...]
    samples: tuple[str, ...]
    name: str = "table"
    """What messages call this table: its file or study."""
    taxonomy: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Lineages from the highest rank down, by taxon id, where the file had them."""
    format: str = ""
    """The format of the file that it was read from."""

    def __post_init__(self) -> None:
        if self.matrix.shape != (len(self.taxa), len(self.samples)):
            raise ValueError(f"{self.name}: the ids do not fit values of shape {self.matrix.shape}")

    @cached_property
    def values(self) -> Floats:
        """The dense array. Raises InputError if it would not fit in memory."""
        check_dense_memory(self.name, self.matrix)
        return to_dense(self.matrix)

    @cached_property
    def totals(self) -> Floats:
        """Each sample's reads."""
        return self.matrix.sum(axis=0)

    @cached_property
    def richness(self) -> Indices:
        """Each sample's number of taxa."""
        return count_nonzero(self.matrix, axis=0)

    @cached_property
    def occurrences(self) -> Indices:
        """Each taxon's number of samples."""
        return count_nonzero(self.matrix, axis=1)

    @cached_property
    def is_integer(self) -> bool:
        """Whether every value is an integer."""
        stored = get_stored(self.matrix)
        return bool((stored == np.floor(stored)).all())

    def with_values(self, values: Values) -> Self:
        return replace(self, matrix=values)

    def take_samples(self, selection: Selection) -> Self:
        columns = np.arange(len(self.samples))[selection]
        samples = _take_ids(self.samples, columns)
        return replace(self, matrix=take_columns(self.matrix, columns), samples=samples)

    def take_taxa(self, selection: Selection) -> Self:
        rows = np.arange(len(self.taxa))[selection]
        return replace(self, matrix=take_rows(self.matrix, rows), taxa=_take_ids(self.taxa, rows))

    def drop_absent_taxa(self) -> Self:
        return self if self.occurrences.all() else self.take_taxa(self.occurrences > 0)

    def reindex_taxa(self, taxa: Sequence[str]) -> Self:
        """This table on exactly these rows; a taxon that it lacks has zero counts."""
        taxa = tuple(taxa)
        if taxa == self.taxa:
            return self
        position = {taxon: row for row, taxon in enumerate(self.taxa)}
        rows = np.array([position.get(taxon, -1) for taxon in taxa], dtype=np.intp)
        return replace(self, matrix=reindex_rows(self.matrix, rows), taxa=taxa)

    def require_reads(self) -> None:
        """Refuse samples whose counts are all zero."""
        empty = _take_ids(self.samples, np.flatnonzero(self.totals == 0))
        if empty:
            raise InputError(
                f"{self.name}: {len(empty)} of {len(self.samples)} samples have no reads: "
                f"{format_names(empty)}.\n"
                "A sample whose counts are all zero cannot be normalized.\nDrop them with "
                "`min_depth=1`, or check that the table has taxa in rows and samples in columns."
            )


def concatenate_tables(tables: Sequence[Table], name: str) -> Table:
    """The samples of several tables on the union of their taxa, in order of appearance."""
    positions: dict[str, int] = {}
    rows = [
        np.array([positions.setdefault(taxon, len(positions)) for taxon in table.taxa], np.intp)
        for table in tables
    ]
    samples = tuple(sample for table in tables for sample in table.samples)
    parts, shape = [table.matrix for table in tables], (len(positions), len(samples))
    sparse = any(map(is_sparse, parts)) or prefers_sparse(shape, sum(map(np.count_nonzero, parts)))
    if not sparse:
        check_table_memory(name, *shape)
    return Table(
        matrix=join_columns(parts, rows, len(positions), sparse),
        taxa=tuple(positions),
        samples=samples,
        name=name,
        taxonomy={k: v for table in reversed(tables) for k, v in table.taxonomy.items()},
        format=" + ".join(dict.fromkeys(table.format for table in tables)),
    )


def _take_ids(ids: tuple[str, ...], positions: NDArray[Any]) -> tuple[str, ...]:
    return tuple(ids[position] for position in positions.tolist())
