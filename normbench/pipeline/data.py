"""The input and the result of a method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from normbench.data.dataset import Covariate, Dataset
from normbench.data.memory import check_dense_memory
from normbench.data.table import Floats, Indices, Mask, Table
from normbench.data.values import (
    Values,
    build_values,
    count_nonzero,
    divide_columns,
    get_stored,
    is_sparse,
    join_columns,
    list_entries,
    sum_rows,
    take_columns,
    to_dense,
)
from normbench.errors import InputError, NormbenchError
from normbench.formatting import format_names, suggest_name
from normbench.pipeline.nonzero import NonzeroEntries

Scale = Literal["counts", "proportions", "scaled", "log", "scores"]
"""`proportions` is the output of tss: scaled, and summing to 1."""


@dataclass(frozen=True, eq=False)
class Normalized:
    """A normalized table. The other fields come from the last step that scales samples."""

    table: Table
    factors: Floats | None = None
    """The divisors s_j of x = c / s."""
    reported_factors: Floats | None = None
    """The factors as the method's source reports them: edgeR's for tmm, otherwise the divisors."""
    reference_set: Mask | None = None
    """The training taxa whose reads are the divisors."""
    reference_scores: Floats | None = None
    """Each training taxon's value of the statistic that selected the reference set."""
    partnerless: Mask | None = None
    """The samples that gmpr or gmpr_original scaled by their totals."""
    pi0: float | None = None
    """rsim's estimated proportion of non-differential taxa; None after its fallback to totals."""


@dataclass(frozen=True, eq=False)
class Batches:
    """Which batch each sample belongs to."""

    codes: Indices
    """For each sample, an index into `names`."""
    names: tuple[str, ...]
    reference: int | None = None
    """The code of the batch that the others are mapped to, if there is one."""
    column: str = "batch"
    """The name of the labels in messages."""

    @classmethod
    def from_labels(cls, labels: Sequence[str], column: str = "batch") -> Self:
        codes_by_name = {name: code for code, name in enumerate(dict.fromkeys(labels))}
        codes = np.array([codes_by_name[label] for label in labels], dtype=np.intp)
        return cls(codes, tuple(codes_by_name), column=column)

    @cached_property
    def members(self) -> list[Indices]:
        """The columns of each batch."""
        return [np.flatnonzero(self.codes == code) for code in range(len(self.names))]

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.names))

    def to_indicators(self) -> Floats:
        """Samples x batches, 1 where the sample is in the batch."""
        return np.eye(len(self.names))[self.codes]

    def expand_to_samples(self, by_batch: Floats) -> Floats:
        """From taxa x batches to taxa x samples."""
        return by_batch.take(self.codes, axis=1)

    def with_default_reference(self) -> Self:
        """With a reference: the one already chosen, or else the (first) largest batch."""
        if self.reference is not None:
            return self
        return replace(self, reference=int(self.sizes.argmax()))


@dataclass(frozen=True, eq=False)
class MethodInput:
    """The `data` argument of a method. It never holds the outcome that a run predicts."""

    matrix: Values
    """Taxa x samples, dense or sparse. No sample of counts is empty."""
    taxa: tuple[str, ...]
    samples: tuple[str, ...]
    batches: Batches
    """A table without batch labels is one batch."""
    known_count: int
    """The number of training taxa, which come first; any further rows are new taxa."""
    name: str = "table"
    scale: Scale = "counts"
    seed: int = 0
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    """Variables whose effect batch correction should keep: numbers, or levels as text."""
    differential: frozenset[str] | None = None
    """The truly differential taxa, which only a simulation knows."""
    shared_min_positive: float = np.inf
    """The smallest positive value of another table that shares this one's pseudo-count."""
    scaling: Normalized | None = None
    """The result of the last step that scaled the samples."""

    def __post_init__(self) -> None:
        if not is_sparse(self.matrix):
            object.__setattr__(self, "matrix", _make_read_only(self.matrix))

    @cached_property
    def values(self) -> Floats:
        """The dense array: float64, in C order, read-only."""
        check_dense_memory(self.name, self.matrix)
        return _make_read_only(to_dense(self.matrix))

    @classmethod
    def from_dataset(cls, dataset: Dataset, seed: int, reference_batch: str | None = None) -> Self:
        """Take the part of a dataset that a method may see."""
        table, labels, size = dataset.table, dataset.batches, len(dataset.table.samples)
        if labels is not None and len(labels) != size:
            raise InputError(f"{table.name}: {len(labels)} batch labels for {size} samples.")
        labels = [table.name] * size if labels is None else labels
        batches = Batches.from_labels(labels, dataset.batch_column)
        if reference_batch is not None:
            if reference_batch not in batches.names:
                hint = suggest_name(reference_batch, batches.names)
                raise InputError(f"{table.name} has no batch {reference_batch!r}. {hint}")
            batches = replace(batches, reference=batches.names.index(reference_batch))
        return cls(
            *(table.matrix, table.taxa, table.samples, batches, len(table.taxa), table.name),
            seed=seed,
            covariates=dict(dataset.covariates or {}),
            differential=None if dataset.differential is None else frozenset(dataset.differential),
        )

    @np.errstate(invalid="ignore")
    def to_result(self, original: Table) -> Normalized:
        """Return the values of the training taxa, with the taxonomy of the `original` table."""
        data = self.drop_new_taxa()
        if not np.isfinite(get_stored(data.matrix)).all():
            samples = data.format_samples(~np.isfinite((data.matrix * 0).sum(axis=0)))
            raise NormbenchError(f"{data.name}: the method gave no finite values for {samples}.")
        table = replace(original, matrix=data.matrix, taxa=data.taxa)
        return replace(self.scaling, table=table) if self.scaling else Normalized(table)

    @cached_property
    def totals(self) -> Floats:
        """Each sample's sum, in one order of addition: numpy's differs for a single column."""
        return self.matrix.sum(axis=0) if len(self.samples) > 1 else self.values.cumsum(axis=0)[-1]

    @cached_property
    def support(self) -> Indices:
        """The flat indices of the positive values."""
        return np.flatnonzero(self.values > 0)

    @cached_property
    def nonzero(self) -> NonzeroEntries:
        """The positive entries, sample by sample."""
        if is_sparse(self.matrix):
            return NonzeroEntries.from_coordinates(*list_entries(self.matrix), len(self.samples))
        return NonzeroEntries.from_flat_indices(self.support, self.values)

    @cached_property
    def min_positive(self) -> float:
        """The smallest positive value."""
        return float(self.values.take(self.support).min(initial=self.shared_min_positive))

    def apply_elementwise(self, function: Callable[[Floats], Floats]) -> Floats:
        """`function` of a non-negative table, evaluated only once for all of its zeros."""
        result = np.full(self.values.shape, function(np.zeros(1)))
        result.ravel()[self.support] = function(self.values.take(self.support))
        return result

    def sum_reads(self, taxa: Mask) -> Floats:
        """Each sample's reads in a subset of the training taxa."""
        return sum_rows(self.matrix[: self.known_count], taxa)

    def count_new_taxa(self) -> Indices:
        """Each sample's number of taxa that training lacked."""
        return count_nonzero(self.matrix[self.known_count :], axis=0)

    def replace_nonzero(self, values: Floats) -> Values:
        """Return the table with these values for the entries of `nonzero`."""
        entries, shape = self.nonzero, (len(self.taxa), len(self.samples))
        return build_values(shape, entries.rows, entries.columns, values, is_sparse(self.matrix))

    def scaled_by(self, sizes: Floats, unit: float = 1.0) -> Normalized:
        """x = c / sizes * unit."""
        return self.attach_factors(divide_columns(self.matrix, sizes, unit), sizes / unit)

    def attach_factors(self, values: Values, factors: Floats) -> Normalized:
        """Build the result of a method that reports size factors."""
        table = Table(values, self.taxa[: values.shape[0]], self.samples, self.name)
        return Normalized(table, factors, factors)

    def format_samples(self, mask: ArrayLike) -> str:
        """These samples' ids, for a message."""
        return format_names(self.samples[column] for column in np.flatnonzero(mask))

    def encode_covariates(self) -> dict[str, Floats]:
        """Each covariate's design columns: itself, or indicators against its first sorted level.

        Refuses covariates that the batches and the other covariates already determine.
        """
        design = self.batches.to_indicators()
        blocks: dict[str, Floats] = {}
        for name, covariate in self.covariates.items():
            block = _encode_covariate(covariate)
            if not block.size or not np.ptp(block):
                raise InputError(f"the covariate {name!r} is the same for every sample.")
            design = np.hstack([design, (block - block.mean(axis=0)) / block.std(axis=0)])
            if np.linalg.matrix_rank(design) < design.shape[1]:
                raise InputError(
                    f"the columns {format_names([self.batches.column, *blocks])} and {name!r} are "
                    f"confounded: removing the batch effect would remove that of {name!r} too.\n"
                    "A covariate can be kept only if it varies within batches."
                )
            blocks[name] = block
        return blocks

    def with_values(self, values: Values, scale: Scale) -> Self:
        """The next step's input. `values` may lack the new taxa."""
        taxa = self.taxa[: np.shape(values)[0]]
        return replace(self, matrix=values, taxa=taxa, scale=scale, shared_min_positive=np.inf)

    def drop_new_taxa(self) -> Self:
        if self.known_count == len(self.taxa):
            return self
        return self.with_values(self.matrix[: self.known_count], self.scale)

    def with_all_taxa_known(self) -> Self:
        count = len(self.taxa)
        return self if self.known_count == count else replace(self, known_count=count)

    def take_batch(self, code: int) -> Self:
        """The samples of one batch."""
        if len(self.batches.names) == 1:
            return self
        columns = self.batches.members[code]
        labels = [self.batches.names[code]] * len(columns)
        return replace(
            self,
            matrix=take_columns(self.matrix, columns),
            samples=tuple(self.samples[column] for column in columns),
            batches=Batches.from_labels(labels, self.batches.column),
            name=f"batch {labels[0]!r} of {self.name}",
            covariates={
                name: _take_covariate(item, columns) for name, item in self.covariates.items()
            },
        )

    def concatenate_samples(self, new: "MethodInput") -> Self:
        """These samples, then `new`'s, whose batches stay apart and whose new taxa are 0 here."""
        parts = [self.matrix, new.matrix]
        rows = [np.arange(part.shape[0]) for part in parts]
        values = join_columns(parts, rows, len(new.taxa), any(map(is_sparse, parts)))
        names = self.batches.names + new.batches.names
        codes = np.concatenate([self.batches.codes, new.batches.codes + len(self.batches.names)])
        return replace(
            self,
            matrix=values,
            taxa=new.taxa,
            known_count=len(new.taxa),
            samples=self.samples + new.samples,
            name=f"{self.name} with {new.name}",
            batches=replace(self.batches, codes=codes, names=names),
            scaling=None,
            covariates={
                name: _concatenate_covariate(name, item, new)
                for name, item in self.covariates.items()
            },
        )


def _make_read_only(values: Floats) -> Floats:
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view


def _encode_covariate(covariate: Covariate) -> Floats:
    if isinstance(covariate, np.ndarray):
        return covariate[:, None]
    levels, codes = np.unique(covariate, return_inverse=True)
    return np.eye(len(levels))[codes, 1:]


def _take_covariate(covariate: Covariate, columns: Indices) -> Covariate:
    if isinstance(covariate, np.ndarray):
        return covariate[columns]
    return tuple(covariate[column] for column in columns)


def _concatenate_covariate(name: str, values: Covariate, new: MethodInput) -> Covariate:
    new_values = new.covariates.get(name)
    if isinstance(values, np.ndarray) and isinstance(new_values, np.ndarray):
        return np.concatenate([values, new_values])
    if isinstance(values, tuple) and isinstance(new_values, tuple):
        return values + new_values
    kind = "numbers" if isinstance(values, np.ndarray) else "levels"
    raise InputError(f"{new.name}: the covariate {name!r} is needed here too, as {kind}.")
