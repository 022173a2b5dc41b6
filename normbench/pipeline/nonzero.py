"""Per-sample statistics of a table's positive entries, which are often only 2% of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from normbench.data.values import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class NonzeroEntries:
    """Some entries of a table, sample by sample and in row order within each sample."""

    rows: Indices
    columns: Indices
    values: Floats
    sample_count: int
    """The table's number of samples."""

    @classmethod
    def from_dense(cls, table: Floats) -> Self:
        return cls.from_flat_indices(np.flatnonzero(table > 0), table)

    @classmethod
    def from_flat_indices(cls, indices: Indices, table: Floats) -> Self:
        """The entries at these ascending positions of the flattened table."""
        sample_count = table.shape[1]
        rows = indices // sample_count
        return cls.from_coordinates(
            rows, indices - rows * sample_count, table.take(indices), sample_count
        )

    @classmethod
    def from_coordinates(
        cls, rows: Indices, columns: Indices, values: Floats, sample_count: int
    ) -> Self:
        """Group entries by sample, keeping their order within each."""
        order = columns.astype(np.min_scalar_type(sample_count)).argsort(
            kind="stable"
        )  # a radix sort
        return cls(rows[order], columns[order], values[order], sample_count)

    @cached_property
    def sizes(self) -> Indices:
        """Each sample's number of entries."""
        return np.bincount(self.columns, minlength=self.sample_count)

    @cached_property
    def starts(self) -> Indices:
        """Sample j's entries are starts[j]:starts[j + 1]."""
        return np.concatenate([[0], self.sizes.cumsum()])

    @cached_property
    def offsets(self) -> Indices:
        """Each entry's position within its sample."""
        return np.arange(len(self.columns)) - self.starts[self.columns]

    @cached_property
    def ascending(self) -> Floats:
        """The values, sorted within each sample, and then one infinity."""
        values = np.append(self.values, np.inf)
        for start, stop in pairwise(self.starts.tolist()):
            values[start:stop].sort()
        return values

    def check_bounds(self, taxon_count: int) -> None:
        """Validate entries from a file before a kernel, which checks no index, reads them."""
        rows = self.rows
        if not (
            rows.shape == self.values.shape == self.columns.shape
            and 0 <= rows.min(initial=0) <= rows.max(initial=0) < taxon_count
            and self.sizes.max() <= taxon_count
        ):
            raise ValueError("the stored entries are out of bounds")

    def to_padded(self) -> Floats:
        """One row for each sample: its values, then infinity."""
        padded = np.full((self.sample_count, self.sizes.max(initial=1)), np.inf)
        padded[self.columns, self.offsets] = self.values
        return padded

    def take_entries(self, mask: Mask) -> Self:
        index = np.flatnonzero(mask)
        return type(self)(
            self.rows[index], self.columns[index], self.values[index], self.sample_count
        )

    def to_dense(self, values: Floats, fill_value: float | Floats, taxon_count: int) -> Floats:
        """A table with these values at the entries, and elsewhere one value for each sample."""
        table = np.full((taxon_count, self.sample_count), fill_value)
        table[self.rows, self.columns] = values
        return table

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=values)

    def sum_by_sample(self, values: Floats | Mask) -> Floats:
        """For each sample, the sum of one number for each entry."""
        return np.bincount(self.columns, values, minlength=self.sample_count).astype(np.float64)

    def compute_quantiles(self, level: float | Floats, zeros: int | Indices = 0) -> Floats:
        """Each sample's quantile (R's default), counting that many zeros as well.

        Several levels, as a column, give a row each. No sample may be without entries.
        """
        position = 1 + (self.sizes + zeros - 1) * level
        below = np.floor(position)
        low, high = (
            self.get_order_statistic(index - zeros) for index in (below, np.ceil(position))
        )
        fraction = position - below
        return np.where(low == high, low, (1 - fraction) * low + fraction * high)

    def get_order_statistic(self, rank: Floats) -> Floats:
        """Each sample's entry of this rank from 1; lower ranks are the zeros."""
        offsets = np.maximum(rank.astype(np.intp) - 1, 0)
        values = self.ascending[np.where(offsets < self.sizes, self.starts[:-1] + offsets, -1)]
        return np.where(rank > 0, values, 0.0)
