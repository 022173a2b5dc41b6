"""The loader of every command: read, join, select, filter and validate."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import combinations, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.metadata import Metadata
from normbench.data.table import Mask, Table, concatenate_tables
from normbench.data.values import find_cell, get_stored, is_sparse
from normbench.errors import InputError, log_notice
from normbench.formatting import format_names
from normbench.io.axes import ReadContext, extract_variables
from normbench.io.files import format_sources, list_sources
from normbench.io.formats import filter_rows, read_matrix
from normbench.io.formats.frame import check_joinable, export_values, make_frame
from normbench.io.lineages import split_lineage
from normbench.io.matrix import Matrix, ReadOptions
from normbench.io.metadata import merge_metadata, parse_where, read_metadata
from normbench.io.provenance import PRESERVED_KEY, read_preserved_covariates
from normbench.io.sums import drop_summaries, select_rank
from normbench.io.taxa import LINEAGE_ID, check_shared_taxa, match_taxa
from normbench.progress import track_step

if TYPE_CHECKING:
    import pandas as pd

_RENAME_HINT = "Give each sample its own name, or pass `rename_duplicates` to number them."


def load_dataset(
    counts: Any, metadata: Any = None, where: Any = None, **table_options: Any
) -> Dataset:
    """Read, join, select, filter and validate the input of a command.

    `counts` and `metadata` are each a path, a DataFrame with samples in rows, a loaded object, or
    a sequence of these; `counts` may be a SciPy sparse matrix. The result's
    metadata includes the variables that the tables hold.
    `where` maps metadata columns to the levels to keep, or lists COLUMN=A,B rules.
    `table_options` are the fields of `ReadOptions`.
    """
    options, rules = ReadOptions(**table_options), parse_where(where)
    parts = [read_metadata(source) for source in list_sources(metadata)]
    sample_ids = frozenset().union(*(part.list_possible_ids() for part in parts))
    table, embedded = _read_tables(list_sources(counts), ReadContext(options, parts, sample_ids))
    merged = merge_metadata([part.align_ids(table.samples) for part in parts], embedded)
    if rules:
        if merged is None:
            raise InputError(
                f"`where` names a metadata column, and {table.name} has none: pass `metadata`."
            )
        table = merged.select_samples(table, rules)
    return Dataset(_filter_table(table, options, bool(rules)), metadata=merged)


def _filter_table(table: Table, options: ReadOptions, is_selection: bool) -> Table:
    if depth := options.min_depth:
        table = _drop_samples(table, table.totals < depth, f"fewer than {depth:g} reads")
    if count := options.min_taxa:
        table = _drop_samples(table, table.richness < count, f"fewer than {count} taxa")
    if total := options.min_total:
        reason = f"with fewer than {total:g} reads in all"
        table = _drop_taxa(table, table.matrix.sum(axis=1) < total, reason)
    if count := options.min_samples:
        reason = f"that are present in fewer than {count} samples"
        table = _drop_taxa(table, table.occurrences < count, reason)
    if is_selection and table.occurrences.any():
        table = _drop_taxa(table, table.occurrences == 0, "without reads in the selected samples")
    return table


def load_table(counts: Any, metadata: Any = None, **table_options: Any) -> Table:
    return load_dataset(counts, metadata, **table_options).table


def read_table(path: Path | str, *, sparse: bool = False, **options: Any) -> "pd.DataFrame":
    """Read a count table of any supported format.

    Parameters
    ----------
    path : path
        The table, or "-" for standard input.
    sparse : bool, default False
        Return sparse columns, as a large BIOM table needs.
    **options
        As on the command line: `samples_in_rows`, `sheet`, `level`, `rename_duplicates`,
        `min_depth`, `min_taxa`, `min_total`, `min_samples` and `decimal`. `allow_negative`
        admits normalized values.

    Returns
    -------
    pandas.DataFrame
        The values as float64, with samples in rows and taxa in columns.

    Raises
    ------
    InputError
        If the file cannot be read or is not a valid table.
    """
    import pandas as pd

    table = load_table(path, **options)
    samples, taxa = pd.Index(table.samples, name="sample"), pd.Index(table.taxa, name="taxon")
    frame = make_frame(export_values(table, sparse), samples, taxa, copy=False)
    if covariates := read_preserved_covariates(path):
        frame.attrs[PRESERVED_KEY] = covariates
    return frame


def _read_tables(sources: Sequence[Any], context: ReadContext) -> tuple[Table, list[Metadata]]:
    """Join the tables on their taxa, and return the metadata that they hold."""
    if not sources:
        raise InputError("`counts` names no table.")
    check_joinable(sources)
    parts = []
    # A single file's reader shows its own progress.
    progress = track_step("Reading the tables", len(sources))
    with progress if len(sources) > 1 else nullcontext(lambda: None) as add_progress:
        for source in sources:
            parts.append(_read_source(source, context))
            add_progress()
    tables, variables = zip(*parts, strict=True)
    table = tables[0] if len(tables) == 1 else _join_tables(tables, context.options)
    samples, embedded = iter(table.samples), []
    for part, cells in zip(tables, variables, strict=True):
        rows = {next(samples): row for row in range(len(part.samples))}
        if cells:
            embedded.append(Metadata(part.name, rows, cells))
    return table, embedded


def _read_source(source: Any, context: ReadContext) -> tuple[Table, Any]:
    if isinstance(source, Table):
        return source, {}
    matrix = read_matrix(source, context)
    _check_ids(matrix)
    if is_finite := np.isfinite(matrix.values.sum()):
        matrix = extract_variables(drop_summaries(matrix, context.sample_ids))
    _check_values(matrix, context.options.allow_negative, is_finite)
    matrix = filter_rows(matrix)
    if not matrix.rows:
        raise InputError(f"{matrix.name}: no taxa are left.")
    if not matrix.is_rank_selected:
        matrix = select_rank(matrix, context.options.level)
    _check_duplicates(matrix, context.options.rename_duplicates)
    lineages = matrix.taxonomy or {
        taxon: split_lineage(taxon)
        for taxon in matrix.rows
        if ";" in taxon or "__" in taxon[:3] or ("|" in taxon and LINEAGE_ID.fullmatch(taxon))
    }
    table = Table(
        matrix=matrix.values if is_sparse(matrix.values) else np.ascontiguousarray(matrix.values),
        taxa=tuple(matrix.rows),
        samples=_number_duplicates(matrix.name, matrix.columns),
        name=matrix.name,
        taxonomy={taxon: lineages[taxon] for taxon in matrix.rows if lineages.get(taxon)},
        format=matrix.format,
    )
    return table, matrix.variables


@track_step("Joining the tables")
def _join_tables(parts: Sequence[Table], options: ReadOptions) -> Table:
    """A taxon that a table lacks has zero counts there."""
    tables, taxa = [], dict[str, None]()
    for part in parts:
        tables.append(match_taxa(part, list(taxa)))
        taxa |= dict.fromkeys(tables[-1].taxa)
    for first, second in combinations(tables, 2):
        # Two of many single-sample profiles may well share no taxon.
        is_related = first is tables[0] and not set(first.taxa).isdisjoint(second.taxa)
        if len(tables) == 2 or is_related or len(first.samples) + len(second.samples) > 2:
            check_shared_taxa(first, second)
    if len(units := {infer_units(table): table.name for table in tables}) > 1:
        listing = "; ".join(f"{name} holds {unit}" for unit, name in units.items())
        log_notice(f"the tables are in different units: {listing}.")
    name = format_sources([table.name for table in tables])
    samples = [sample for table in tables for sample in table.samples]
    if (duplicates := _find_duplicates(samples)) and not options.rename_duplicates:
        sources = " and ".join(table.name for table in tables if duplicates[0] in table.samples)
        raise InputError(
            f"duplicate sample names in {sources}: {format_names(duplicates)}.\n{_RENAME_HINT}"
        )
    return replace(concatenate_tables(tables, name), samples=_number_duplicates(name, samples))


def infer_units(table: Table) -> str:
    """Tell counts, proportions, percentages and other abundances apart."""
    largest = table.totals.max()
    if table.is_integer:
        return "counts"
    # Rounding raises a total a little; leaving out unassigned reads lowers it by any amount.
    if largest <= 1.02:
        return "proportions"
    if largest <= 102 and (np.median(table.totals) > 50 or table.taxonomy):
        return "percentages"
    return "non-integer abundances"


def _drop_samples(table: Table, is_dropped: Mask, reason: str) -> Table:
    if is_dropped.all():
        raise InputError(
            f"{table.name}: every sample has {reason}, so none would be left. "
            f"The largest total is {table.totals.max():g}."
        )
    if not is_dropped.any():
        return table
    names = [table.samples[index] for index in np.flatnonzero(is_dropped)]
    log_notice(
        f"{table.name}: dropped {len(names)} of {len(table.samples)} samples with {reason}: "
        f"{format_names(names, max_count=None)}."
    )
    return table.take_samples(~is_dropped)


def _drop_taxa(table: Table, is_dropped: Any, reason: str) -> Table:
    if is_dropped.all():
        raise InputError(f"{table.name}: there are only taxa {reason}.")
    if not is_dropped.any():
        return table
    log_notice(
        f"{table.name}: left out {is_dropped.sum()} of {len(table.taxa)} taxa {reason}: "
        f"{format_names(compress(table.taxa, is_dropped), max_count=3)}."
    )
    table = table.take_taxa(~is_dropped)
    lineages = {taxon: table.taxonomy[taxon] for taxon in table.taxa if taxon in table.taxonomy}
    return replace(table, taxonomy=lineages)


def _check_ids(matrix: Matrix) -> None:
    if not matrix.has_values:
        raise InputError(f"{matrix.name}: the table has no values.")
    for index, name in enumerate(matrix.rows):
        if not name.strip():
            raise InputError(f"{matrix.format_location(index)}: taxon {index + 1} has no id.")
    for index, name in enumerate(matrix.columns):
        if not name.strip():
            raise InputError(f"{matrix.name}: sample {index + 1} has no name.")


def _check_values(matrix: Matrix, allow_negative: bool, is_finite: bool) -> None:
    minimum = np.finfo(float).min if allow_negative else 0
    if is_finite and get_stored(matrix.values).min(initial=0) >= minimum:
        return
    if cell := find_cell(matrix.values, lambda values: ~np.isfinite(values) | (values < minimum)):
        row, column, value = cell
        raise InputError(
            f"{matrix.format_location(row)}: the cell of {matrix.rows[row]!r} in the sample "
            f"{matrix.columns[column]!r} is {value:g}.\n"
            "Counts are finite and never negative. Was this table transformed already?"
        )


def _find_duplicates(ids: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(ids).items() if count > 1]


def _check_duplicates(matrix: Matrix, rename_duplicates: bool) -> None:
    if duplicates := _find_duplicates(matrix.rows):
        second = matrix.rows.index(duplicates[0], matrix.rows.index(duplicates[0]) + 1)
        raise InputError(
            f"{matrix.format_location(second)}: duplicate taxon ids: {format_names(duplicates)}.\n"
            "Give each its own id, or add up those that are one taxon."
        )
    if (duplicates := _find_duplicates(matrix.columns)) and not rename_duplicates:
        raise InputError(
            f"{matrix.name}: duplicate sample names: {format_names(duplicates)}.\n{_RENAME_HINT}"
        )


def _number_duplicates(source: str, samples: Sequence[str]) -> tuple[str, ...]:
    """The first of each name keeps it; later ones become NAME_2, NAME_3 and so on."""
    taken, counts, names = set(samples), Counter[str](), []
    for sample in samples:
        counts[sample] += 1
        while counts[sample] > 1 and f"{sample}_{counts[sample]}" in taken:
            counts[sample] += 1
        names.append(sample if counts[sample] == 1 else f"{sample}_{counts[sample]}")
        taken.add(names[-1])
    if renamed := [name for name, old in zip(names, samples, strict=True) if name != old]:
        log_notice(f"{source}: repeated sample names were numbered: {format_names(renamed)}.")
    return tuple(names)
